from google.genai import types

from functions.tool import FILE_PATH, tool
from runs.overwrite import refuse_blind_overwrite
from runs.run import Run, plain_run
from workspace.line_ends import normalise, usual_end, with_ends_of
from workspace.writing import open_for_change, save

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


@tool(schema_write_file)
def write_file(working_directory: str, file_path: str, content: str, run: Run | None = None) -> str:
    run = run or plain_run()
    original = open_for_change(working_directory, file_path)
    if run.seen:
        refuse_blind_overwrite(original, file_path, content, run.seen)

    text = run.masker.restore(content, original.text)
    text = with_ends_of(original.text, text, usual_end(original.text))
    warning = save(original, text, run.gate)
    if run.seen:
        run.seen.written(original.path, normalise(text).removeprefix("\ufeff"))
    return f'Successfully wrote to "{file_path}" ({len(content)} characters written){warning}'
