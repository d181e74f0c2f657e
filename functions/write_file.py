import os

from google.genai import types

from functions.tool import FILE_PATH, Effect, tool
from runs.run import Run
from workspace.errors import ToolError
from workspace.files.numbering import refuse_line_numbers
from workspace.files.writing import TextFile
from workspace.paths import name_in, resolve

schema_write_file = types.FunctionDeclaration(
    name="write_file",
    description="Create a file, or replace all of a file that you have read.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "file_path": FILE_PATH,
            "content": types.Schema(type=types.Type.STRING, description="The whole new text"),
        },
        required=["file_path", "content"],
    ),
)


@tool(schema_write_file, Effect.GATED, "edit")
def write_file(working_directory: str, file_path: str, content: str, *, run: Run) -> str:
    folder, name, gate = run.place_to_write(working_directory, file_path)
    path = resolve(folder, name, "write to", rules=run.file_rules)  # refuses a closed path
    if path.is_dir() or file_path.endswith(("/", os.sep)):
        raise ToolError(f'Cannot write to "{file_path}" as it is a directory')

    file = TextFile.open(folder, path, name)
    masker = run.masker.for_file(name_in(working_directory, path))
    run.seen.refuse_blind_overwrite(file, content, masker)
    if run.traits.numbers_lines:
        refuse_line_numbers(file_path, file.shown, content=content)
    text = file.rewritten(content, masker)  # with the file's own line ends
    warning = file.write(text, gate)  # once approved, and with a copy kept for undo
    run.seen.written(path, file.as_read(text))
    return f'Successfully wrote to "{file_path}" ({len(content)} characters written){warning}'
