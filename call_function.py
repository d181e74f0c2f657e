"""The tool sets, and the dispatcher that runs one call from the model."""

import inspect
from collections.abc import Callable
from typing import Any

from google.genai import types

from functions.edit_file import edit_file, schema_edit_file
from functions.get_file_content import get_file_content, schema_get_file_content
from functions.get_files_info import get_files_info, schema_get_files_info
from functions.read_file import read_file, schema_read_file
from functions.run_python_file import (
    run_python_file,
    schema_run_python_file,
    schema_run_python_file_or_module,
)
from functions.run_shell import run_shell, schema_run_shell
from functions.search_files import schema_search_files, search_files
from functions.search_notes import schema_search_notes, search_notes
from functions.write_file import schema_write_file, write_file
from runs.events import Call, Result
from runs.history import response_to
from runs.run import Run, plain_run
from runs.schemas import validate
from runs.stop import Stop
from workspace.errors import ToolError

# The classic tools. To add one of your own, put its schema and its function here.
available_functions = types.Tool(
    function_declarations=[
        schema_get_files_info,
        schema_get_file_content,
        schema_write_file,
        schema_run_python_file,
    ]
)
function_map: dict[str, Callable[..., str]] = {
    "get_files_info": get_files_info,
    "get_file_content": get_file_content,
    "write_file": write_file,
    "run_python_file": run_python_file,
}

FULL_ADDITIONS = [
    (schema_run_python_file_or_module, run_python_file),
    (schema_edit_file, edit_file),
    (schema_search_files, search_files),
]
OPS_TOOLS = [
    (schema_run_shell, run_shell),
    (schema_read_file, read_file),
    (schema_search_notes, search_notes),
]

# Any tool that is not named here is taken to change things.
READ_ONLY = {get_files_info, get_file_content, search_files, run_shell, read_file, search_notes}
# These ask and record by themselves, as they can say exactly what they are about to do.
GATED = {write_file, edit_file, run_python_file}

Tool = tuple[types.FunctionDeclaration, Callable[..., str]]


def tool_set(name: str) -> dict[str, Tool]:
    schemas = available_functions.function_declarations or []
    classic = [(each, function_map[each.name]) for each in schemas if each.name in function_map]
    sets: dict[str, list[Any]] = {
        "classic": classic,
        "full": [*classic, *FULL_ADDITIONS],
        "ops": OPS_TOOLS,
    }
    return {schema.name: (schema, function) for schema, function in sets[name]}


def offered_schemas(run: Run) -> list[types.FunctionDeclaration]:
    tools = tool_set(run.tools).values()
    return [schema for schema, function in tools if function in READ_ONLY or not run.read_only]


def call_function(
    function_call: types.FunctionCall, verbose: bool = False, run: Run | None = None
) -> types.Content:
    run = run or plain_run(verbose)
    name, args = function_call.name or "", function_call.args or {}
    run.events.emit(Call(name, args, function_call.id))

    changes_before = len(run.changes)
    if tool := tool_set(run.tools).get(name):
        key, text = "result", _run_tool(tool, args, run)
    else:
        key, text = "error", f"Unknown function: {name}"
    text += run.repeats.note(name, args, text, run.changes[changes_before:])

    response = {key: run.masker.mask(text).encode(errors="backslashreplace").decode()}
    run.events.emit(Result(name, response, function_call.id))
    return response_to(function_call, response)


def _run_tool(tool: Tool, args: dict[str, Any], run: Run) -> str:
    schema, function = tool
    try:
        if run.read_only and function not in READ_ONLY:
            raise ToolError(f"{schema.name} is refused: this run is read-only")
        arguments = validate(schema, args)
        injected: dict[str, Any] = {"working_directory": run.working_directory}
        if "run" in inspect.signature(function).parameters and "run" not in arguments:
            injected["run"] = run
        if function in READ_ONLY or function in GATED:
            return str(function(**injected, **arguments))
        run.gate.approve_command(f"{schema.name}({arguments})")
        with run.gate.running(seconds=None):
            return str(function(**injected, **arguments))
    except Stop:
        raise
    except ToolError as error:
        return f"Error: {error}"
    except Exception as error:  # a tool's bug is no reason to lose the run
        return f"Error: {schema.name} failed: {type(error).__name__}: {error}"
