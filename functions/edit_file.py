from google.genai import types

from functions.tool import FILE_PATH, tool
from runs.run import Run, plain_run
from workspace.errors import ToolError
from workspace.line_ends import normalise
from workspace.paths import existing_file
from workspace.replacing import describe, replace
from workspace.writing import open_for_change, save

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


@tool(schema_edit_file)
def edit_file(
    working_directory: str,
    file_path: str,
    old_text: str,
    new_text: str,
    replace_all: bool = False,
    run: Run | None = None,
) -> str:
    run = run or plain_run()
    existing_file(working_directory, file_path, "write to")
    original = open_for_change(working_directory, file_path)
    if original.unreadable:
        raise ToolError(f'Cannot edit "{file_path}": {original.unreadable}')

    # The model knows the masked text alone, and must learn no more from what matches.
    edited, lines = replace(run.masker.mask(original.text), old_text, new_text, replace_all)
    text = run.masker.restore(edited, original.text)
    warning = save(original, text, run.gate)
    if run.seen and not run.seen.gap(original.path, normalise(original.text)):
        run.seen.written(original.path, normalise(text))
    return (
        f'Successfully edited "{file_path}" ({len(lines)} replaced, at {describe(lines)}){warning}'
    )
