from google.genai import types

from functions.tool import Effect, tool
from runs.run import Run
from workspace.files.editing import edited
from workspace.files.numbering import refuse_line_numbers
from workspace.files.replacing import describe
from workspace.files.writing import TextFile
from workspace.paths import existing_file, name_in

schema_edit_file = types.FunctionDeclaration(
    name="edit_file",
    description="Replace exact text in a file. old_text must occur once, unless replace_all.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "file_path": types.Schema(type=types.Type.STRING),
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
    path = existing_file(folder, name, "write to", run.file_rules)
    file = TextFile.open(folder, path, name)
    if run.traits.numbers_lines:
        refuse_line_numbers(file_path, file.shown, old_text=old_text, new_text=new_text)
    masker = run.masker.for_file(name_in(working_directory, path))
    text, lines = edited(file, old_text, new_text, replace_all, masker)
    warning = file.write(text, gate)
    if not run.seen.gap(path, file.shown):
        run.seen.written(path, file.as_read(text))
    return (
        f'Successfully edited "{file_path}" ({len(lines)} replaced, at {describe(lines)}){warning}'
    )
