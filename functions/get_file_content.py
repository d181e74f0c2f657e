from google.genai import types

import config
from functions.tool import FILE_PATH, Effect, tool
from runs.run import Run
from workspace.errors import ToolError
from workspace.files.pages import read_page
from workspace.paths import resolve, suggestion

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


@tool(schema_get_file_content, Effect.READS)
def get_file_content(
    working_directory: str, file_path: str, start_line: int = 1, offset: int = 0, *, run: Run
) -> str:
    path = resolve(working_directory, file_path, "read")  # refuses a path outside the workspace
    if not path.is_file():
        hint = suggestion(working_directory, path)
        raise ToolError(f'File not found or is not a regular file: "{file_path}"{hint}')

    page = read_page(path, start_line, offset, config.MAX_CHARS, run.masker)
    run.seen.shown(path, page.text, page.start, to_end=not page.following)
    if not page.following:
        return page.shown
    next_line, next_offset = page.following
    return (
        f'{page.shown}[...File "{file_path}" truncated at {config.MAX_CHARS} characters]'
        f" Continue with start_line={next_line}, offset={next_offset}."
    )
