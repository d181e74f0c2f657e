import os

from google.genai import types

from functions.tool import Effect, tool
from runs.instructions.skills_on_disk import file_of
from runs.run import Run
from workspace.errors import ToolError
from workspace.files.pages import read_page
from workspace.paths import list_names

schema_read_skill = types.FunctionDeclaration(
    name="read_skill",
    description="Get a skill's instructions, or with file_path another of its files.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "name": types.Schema(type=types.Type.STRING),
            "file_path": types.Schema(type=types.Type.STRING, description="Relative to the skill"),
            "start_line": types.Schema(type=types.Type.INTEGER),
            "offset": types.Schema(type=types.Type.INTEGER),
        },
        required=["name"],
    ),
)


@tool(schema_read_skill, Effect.READS)
def read_skill(
    working_directory: str,
    name: str,
    file_path: str = "",
    start_line: int = 1,
    offset: int = 0,
    *,
    run: Run,
) -> str:
    skill = run.skills.for_model(name)
    if file_path in ("", "SKILL.md") and start_line <= 1 and not offset:
        return run.skills.instructions(skill, run.window, run.masker, run.tell_once)
    file = file_of(skill, file_path or "SKILL.md")
    if os.path.isdir(file):
        return list_names(sorted(each.name + "/" * each.is_dir() for each in file.iterdir()))
    if not os.path.isfile(file):
        raise ToolError(f'The skill has no file "{file_path}". file_path="." lists its files')
    return read_page(file, start_line, offset, run.masker).report(file_path, run.tools)
