"""The record of a tool, and the decorator that lets a tool be called as a plain function."""

import functools
import inspect
import json
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any, NamedTuple

from google.genai import types

from runs.run import Run, plain_run
from runs.schemas import under_our_names, validate
from runs.stop import Stop
from workspace.errors import ToolError
from workspace.paths import root_of

Function = Callable[..., str]

# Without an example, small models invent absolute paths.
FILE_PATH = types.Schema(type=types.Type.STRING, description="A relative path, such as main.py")


class Effect(Enum):
    READS = "changes nothing"
    GATED = "takes each of its changes through the gate, which shows exactly what will happen"
    CONFINED = "is gated too, and in a read-only run the kernel keeps it from changing anything"
    CHANGES = "may change anything, so the whole call is approved and recorded"


class Tool(NamedTuple):
    schema: types.FunctionDeclaration
    function: Function
    effect: Effect
    is_offered: bool = True  # one that is not can still be called
    is_of_server: bool = False  # an MCP server checks its own arguments, and gets none of ours

    def is_allowed(self, run: Run) -> bool:
        if run.read_only and self.effect is Effect.CONFINED:
            return run.scripts.level(root_of(run.working_directory)).can_keep_read_only
        return self.effect is Effect.READS or not run.read_only

    def call(self, working_directory: str, args: Mapping[str, Any], run: Run) -> str:
        """Check the arguments and run the function. A failure becomes an "Error:" text."""
        name = self.schema.name
        try:
            if not self.is_allowed(run):
                raise ToolError(f"{name} is refused: this run is read-only")
            arguments = dict(args) if self.is_of_server else self._checked(args, run)
            if self.effect is not Effect.CHANGES:
                return self._run(working_directory, arguments, run)
            shown = json.dumps(arguments, ensure_ascii=False) if self.is_of_server else arguments
            with run.gate.calling(f"{name}({shown})"):
                return self._run(working_directory, arguments, run)
        except Stop:
            raise
        except (ToolError, UnicodeError) as error:
            return f"Error: {error}"
        except OSError as error:
            return f"Error: {name} failed: {error.strerror or error}"
        except Exception as error:  # a tool's bug is no reason to lose the run
            return f"Error: {name} failed: {type(error).__name__}: {error}"

    def _checked(self, args: Mapping[str, Any], run: Run) -> dict[str, Any]:
        is_lenient = run.tools == "full"
        return validate(self.schema, under_our_names(self.schema, args) if is_lenient else args)

    def _run(self, working_directory: str, arguments: dict[str, Any], run: Run) -> str:
        if self.is_of_server:
            return self.function(arguments)
        ours: dict[str, Any] = {"working_directory": working_directory}
        if "run" in inspect.signature(self.function).parameters and "run" not in arguments:
            ours["run"] = run
        return str(self.function(**ours, **arguments))


def tool(
    schema: types.FunctionDeclaration, effect: Effect = Effect.CHANGES
) -> Callable[[Function], Function]:
    """Called directly, the decorated function needs no `run`, and never raises on bad input."""

    def decorate(function: Function) -> Function:
        record = Tool(schema, function, effect)
        names = list(inspect.signature(function).parameters)

        @functools.wraps(function)
        def direct(*args: Any, **kwargs: Any) -> str:
            given = dict(zip(names, args, strict=False)) | kwargs
            run = given.pop("run", None) or plain_run()
            return record.call(given.pop("working_directory"), given, run)

        vars(direct)["tool"] = record
        return direct

    return decorate


def record_of(function: Function) -> Tool | None:
    """The record that @tool made for this function."""
    record: Tool | None = getattr(function, "tool", None)
    # functools.wraps copies the record to a user's wrapper, which may do anything.
    return record if record and record.function is getattr(function, "__wrapped__", None) else None
