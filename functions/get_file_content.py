from google.genai import types

import config
from functions.tool import FILE_PATH, tool
from runs.run import Run, plain_run
from workspace.errors import ToolError
from workspace.pages import read_page
from workspace.paths import existing_file

schema_get_file_content = types.FunctionDeclaration(
    name="get_file_content",
    description=f"Read a text file, up to {config.MAX_CHARS} characters a call.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "file_path": FILE_PATH,
            "start_line": types.Schema(type=types.Type.INTEGER, description="Default: 1"),
            "offset": types.Schema(
                type=types.Type.INTEGER, description="Characters to skip from that line's start"
            ),
        },
        required=["file_path"],
    ),
)


@tool(schema_get_file_content)
def get_file_content(
    working_directory: str,
    file_path: str,
    start_line: int = 1,
    offset: int = 0,
    run: Run | None = None,
) -> str:
    run = run or plain_run()
    path = existing_file(working_directory, file_path, "read")
    if start_line < 0 or offset < 0:
        raise ToolError("start_line and offset cannot be negative")

    page = read_page(path, start_line, offset, config.MAX_CHARS, run.masker)
    if run.seen:
        run.seen.shown(path, page.text, page.start, to_end=not page.following)
    if not page.following:
        return page.shown
    next_line, next_offset = page.following
    return (
        f'{page.shown}[...File "{file_path}" truncated at {config.MAX_CHARS} characters]'
        f" Continue with start_line={next_line}, offset={next_offset}."
    )
