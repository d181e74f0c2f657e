"""What all tools share: arguments are checked first, and a failure becomes an "Error:" text."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec

from google.genai import types

from runs.schemas import validate
from workspace.errors import ToolError

P = ParamSpec("P")

# Without an example, small models invent absolute paths.
FILE_PATH = types.Schema(type=types.Type.STRING, description="A relative path, such as main.py")


def tool(schema: types.FunctionDeclaration) -> Callable[[Callable[P, str]], Callable[P, str]]:
    def decorate(function: Callable[P, str]) -> Callable[P, str]:
        names = list(inspect.signature(function).parameters)
        call: Callable[..., str] = function

        @functools.wraps(function)
        def checked(*args: P.args, **kwargs: P.kwargs) -> str:
            given = dict(zip(names, args, strict=False)) | kwargs
            ours = {name: given.pop(name) for name in ("working_directory", "run") if name in given}
            try:
                return call(**ours, **validate(schema, given))
            except (ToolError, UnicodeError) as error:
                return f"Error: {error}"
            except OSError as error:
                return f"Error: {function.__name__} failed: {error.strerror or error}"

        return checked

    return decorate
