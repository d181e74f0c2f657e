from google.genai import types

import config
from functions.tool import FILE_PATH, Effect, tool
from runs.run import Run
from runs.schemas import with_arguments
from runs.tool_result import ToolResult
from workspace.files.images import is_image, read_image
from workspace.files.pages import open_as_shown, page_size, read_lines, read_page
from workspace.paths import name_in, refuse_if_no_file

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

_END_LINE = types.Schema(type=types.Type.INTEGER, description="The last line to read")


def full_schema(run: Run) -> types.FunctionDeclaration:
    """The full tool set reads more at once, and numbers the lines."""
    schema = with_arguments(
        schema_get_file_content,
        start_line=types.Schema(type=types.Type.INTEGER),
        end_line=types.Schema(type=types.Type.INTEGER),
        offset=types.Schema(
            type=types.Type.INTEGER, description="With start_line: characters to skip"
        ),
    )
    schema.description = (
        f"Read a text file, PDF or image, up to {page_size(run.window.limit)} characters a call. "
        "Each line's N| is its number, not its text."
    )
    return schema


@tool(with_arguments(schema_get_file_content, end_line=_END_LINE), Effect.READS, "read")
def get_file_content(
    working_directory: str,
    file_path: str,
    start_line: int = 1,
    offset: int = 0,
    end_line: int | None = None,
    *,
    run: Run,
) -> ToolResult:
    path = run.locate(working_directory, file_path, "read")  # refuses one outside the workspace
    refuse_if_no_file(working_directory, path, file_path)
    if run.traits.reads_images and is_image(path):
        image = read_image(path)
        text = f'"{file_path}" is an image of {image.description}. It follows these results.'
        return ToolResult(text, summary=image.description, images=(image,))
    masker = run.masker.for_file(name_in(working_directory, path))
    if run.traits.numbers_lines:
        source = open_as_shown(path, reads_pdf=True)
        page = read_lines(source, start_line, offset, end_line, masker, page_size(run.window.limit))
        text = page.with_numbers()
    else:
        page = read_page(path, start_line, offset, masker, end_line)  # MAX_CHARS, or that range
        text = page.report(file_path, run.conversation.tools)
    run.seen.shown(path, page.text, page.start, page.is_last)
    return ToolResult(text, summary=page.summary)
