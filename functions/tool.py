"""The record of a tool, and the decorator that lets a tool be called as a plain function."""

import functools
import inspect
import json
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any, NamedTuple

from google.genai import types

from functions.other_agents import in_our_terms
from runs.run import Run, plain_run
from runs.schemas import json_schema, validate
from runs.stop import Stop
from runs.tool_result import DENIED, Kind, ToolResult
from workspace.errors import Denied, ToolError
from workspace.gate import Ruling
from workspace.paths import root_of

Function = Callable[..., str | ToolResult]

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
    kind: Kind = "other"
    is_of_server: bool = False  # an MCP server checks its own arguments, and gets none of ours

    def is_allowed(self, run: Run) -> bool:
        if run.read_only and self.effect is Effect.CONFINED:
            return run.scripts.can_keep_read_only(root_of(run.working_directory))
        return self.effect is Effect.READS or not run.read_only

    def call(self, working_directory: str, args: Mapping[str, Any], run: Run) -> ToolResult:
        """Check the arguments and run the function. A failure becomes an "Error:" text."""

        def with_hooks() -> ToolResult:
            checked = self._checked(args, run)

            def act(given: dict[str, Any], ruling: Ruling | None) -> ToolResult:
                arguments = checked if given is checked else self._checked(given, run)  # a hook's
                with run.gate.under(ruling):
                    return self._caught(lambda: self._approved(working_directory, arguments, run))

            return run.around_call(self.schema.name or "", checked, act)

        return self._caught(with_hooks)

    def _caught(self, act: Callable[[], object]) -> ToolResult:
        try:
            result = act()
            return result if isinstance(result, ToolResult) else ToolResult.from_text(str(result))
        except Stop:
            raise
        except Denied as refusal:
            return ToolResult(f"Error: {refusal}", failed=True, summary=DENIED)
        except (ToolError, UnicodeError) as error:
            problem = str(error)
        except OSError as error:
            problem = f"{self.schema.name} failed: {error.strerror or error}"
        except Exception as error:  # a tool's bug is no reason to lose the run
            problem = f"{self.schema.name} failed: {type(error).__name__}: {error}"
        return ToolResult(f"Error: {problem}", failed=True)

    def _checked(self, args: Mapping[str, Any], run: Run) -> dict[str, Any]:
        if not self.is_allowed(run):
            raise ToolError(f"{self.schema.name} is refused: this run is read-only")
        if self.is_of_server:
            return dict(args)
        if run.traits.takes_other_names:
            args = in_our_terms(json_schema(self.schema).get("properties", {}), args)
        return validate(self.schema, args)

    def _approved(self, working_directory: str, arguments: dict[str, Any], run: Run) -> object:
        if self.is_of_server:
            shown = json.dumps(arguments, ensure_ascii=False)
            with run.gate.calling(f"{self.schema.name}({shown})"):
                return self.function(arguments)
        ours: dict[str, Any] = {"working_directory": working_directory}
        if "run" in inspect.signature(self.function).parameters and "run" not in arguments:
            ours["run"] = run
        if self.effect is Effect.READS:
            run.gate.approve_reading(f"{self.schema.name}({arguments})")
        if self.effect is not Effect.CHANGES:
            return self.function(**ours, **arguments)
        with run.gate.calling(f"{self.schema.name}({arguments})"):
            return self.function(**ours, **arguments)


def tool(
    schema: types.FunctionDeclaration, effect: Effect = Effect.CHANGES, kind: Kind = "other"
) -> Callable[[Function], Callable[..., str]]:
    """Called directly, the decorated function needs no `run`, returns text, and never raises."""

    def decorate(function: Function) -> Callable[..., str]:
        record = Tool(schema, function, effect, kind)
        names = list(inspect.signature(function).parameters)

        @functools.wraps(function)
        def direct(*args: Any, **kwargs: Any) -> str:
            given = dict(zip(names, args, strict=False)) | kwargs
            run = given.pop("run", None) or plain_run()
            return record.call(given.pop("working_directory"), given, run).text

        vars(direct)["tool"] = record
        return direct

    return decorate


def record_of(function: Function) -> Tool | None:
    """The record that @tool made for this function."""
    record: Tool | None = getattr(function, "tool", None)
    # functools.wraps copies the record to a user's wrapper, which may do anything.
    return record if record and record.function is getattr(function, "__wrapped__", None) else None
