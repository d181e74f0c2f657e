from google.genai import types

import config
from functions.tool import Effect, tool
from runs.run import Run
from runs.tool_result import ToolResult
from workspace.errors import ToolError
from workspace.files.pages import read_page
from workspace.ops.runbooks import runbook_list
from workspace.paths import existing_file

schema_read_file = types.FunctionDeclaration(
    name="read_file",
    description="Read a runbook or another text file.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "path": types.Schema(type=types.Type.STRING, description="Its name, such as notes.md")
        },
        required=["path"],
    ),
)


@tool(schema_read_file, Effect.READS, "read")
def read_file(working_directory: str, path: str, *, run: Run) -> ToolResult:
    try:
        file = existing_file(working_directory, path, "read", run.file_rules)
    except ToolError as error:
        # This tool set has no listing, so a wrong guess must lead to the right name.
        raise ToolError(f"{error}\nRunbooks: {runbook_list(working_directory)}") from None
    page = read_page(file, 1, 0, run.masker)
    cut = f'[...File "{path}" truncated at {config.MAX_CHARS} characters] search_notes sees it all.'
    return ToolResult(page.shown + (cut if page.following else ""), summary=page.summary)
