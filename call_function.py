"""The tools that the model is offered, and the dispatcher that runs one call of them."""

from collections.abc import Callable

from google.genai import types

from functions.get_file_content import get_file_content, schema_get_file_content
from functions.get_files_info import get_files_info, schema_get_files_info
from functions.responding import respond
from functions.run_python_file import run_python_file, schema_run_python_file
from functions.tool_sets import BUILT_IN_READERS, ToolSet, build_tool_set
from functions.write_file import schema_write_file, write_file
from runs.run import Run, plain_run
from runs.tool_result import ToolResult

# The classic tools. To add one of your own, put its schema and its function here.
available_functions = types.Tool(
    function_declarations=[
        schema_get_files_info,
        schema_get_file_content,
        schema_write_file,
        schema_run_python_file,
    ]
)
function_map: dict[str, Callable[..., str | ToolResult]] = {
    "get_files_info": get_files_info,
    "get_file_content": get_file_content,
    "write_file": write_file,
    "run_python_file": run_python_file,
}

# Add your tool here if it changes nothing. Any other falls under approval and undo.
READ_ONLY = {*BUILT_IN_READERS}


def tool_set(run: Run) -> ToolSet:
    """The tools above, and those that --tools adds to them."""
    return build_tool_set(run, available_functions, function_map, READ_ONLY)


def call_function(
    function_call: types.FunctionCall, verbose: bool = False, run: Run | None = None
) -> types.Content:
    run = run or plain_run(verbose)
    name = function_call.name or ""
    tool = tool_set(run).tools.get(name)

    def act() -> ToolResult:
        if tool is None:
            return ToolResult(f"Unknown function: {name}", failed=True)
        # The working directory comes from us. The model never chooses it.
        return tool.call(run.working_directory, function_call.args or {}, run)

    return respond(function_call, tool, act, run)  # the result, saved and with secrets masked
