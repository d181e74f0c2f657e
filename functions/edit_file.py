from google.genai import types

from functions.tool import FILE_PATH, Effect, tool
from runs.run import Run
from workspace.files.editing import edited
from workspace.files.replacing import describe
from workspace.files.writing import TextFile
from workspace.paths import existing_file

schema_edit_file = types.FunctionDeclaration(
    name="edit_file",
    description="Replace exact text in a file. old_text must occur once, unless replace_all.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "file_path": FILE_PATH,
            "old_text": types.Schema(type=types.Type.STRING),
            "new_text": types.Schema(type=types.Type.STRING),
            "replace_all": types.Schema(type=types.Type.BOOLEAN),
        },
        required=["file_path", "old_text", "new_text"],
    ),
)


@tool(schema_edit_file, Effect.GATED, "edit")
def edit_file(
    working_directory: str,
    file_path: str,
    old_text: str,
    new_text: str,
    replace_all: bool = False,
    *,
    run: Run,
) -> str:
    folder, name, gate = run.place_to_write(working_directory, file_path)
    path = existing_file(folder, name, "write to")
    file = TextFile.open(folder, path, name)
    text, lines = edited(file, old_text, new_text, replace_all, run.masker)
    warning = file.write(text, gate)
    if not run.seen.gap(path, file.shown):
        run.seen.written(path, text)
    return (
        f'Successfully edited "{file_path}" ({len(lines)} replaced, at {describe(lines)}){warning}'
    )
