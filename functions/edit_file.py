from google.genai import types

from functions.tool import FILE_PATH, Effect, tool
from runs.run import Run
from workspace.errors import ToolError
from workspace.files.replacing import describe, replace
from workspace.files.text import normalise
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


@tool(schema_edit_file, Effect.GATED)
def edit_file(
    working_directory: str,
    file_path: str,
    old_text: str,
    new_text: str,
    replace_all: bool = False,
    *,
    run: Run,
) -> str:
    path = existing_file(working_directory, file_path, "write to")
    file = TextFile.open(working_directory, path, file_path)
    if file.unreadable:
        raise ToolError(f'Cannot edit "{file_path}": {file.unreadable}')

    # Matching is done on the masked text. Otherwise the model could guess a secret bit by bit.
    edited, lines = replace(run.masker.mask(file.text), old_text, new_text, replace_all)
    text = run.masker.restore(edited, file.text)
    warning = file.write(text, run.gate)
    if not run.seen.gap(path, normalise(file.text)):
        run.seen.written(path, text)
    return (
        f'Successfully edited "{file_path}" ({len(lines)} replaced, at {describe(lines)}){warning}'
    )
