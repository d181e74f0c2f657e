import os

from google.genai import types

from functions.tool import Effect, tool
from runs.instructions.skills_on_disk import file_of
from runs.run import Run
from runs.tool_result import ToolResult
from workspace.errors import ToolError
from workspace.files.pages import read_page
from workspace.paths import root_of
from workspace.wording import counted, list_names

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


@tool(schema_read_skill, Effect.READS, "read")
def read_skill(
    working_directory: str,
    name: str,
    file_path: str = "",
    start_line: int = 1,
    offset: int = 0,
    *,
    run: Run,
) -> ToolResult:
    skill = run.conversation.skills.for_model(name, run.transcript)
    if file_path in ("", "SKILL.md") and start_line <= 1 and not offset:
        text = run.conversation.skills.instructions(
            skill, run.transcript, run.masker, run.events.notice_once
        )
        return ToolResult(text, summary=counted(len(text.splitlines()), "line"))
    file = file_of(skill, file_path or "SKILL.md")
    if run.file_rules.hides(root_of(working_directory), file):
        raise ToolError(f'Cannot read "{file_path}" as the user has hidden it')
    if os.path.isdir(file):
        names = sorted(each.name + "/" * each.is_dir() for each in file.iterdir())
        return ToolResult(list_names(names), summary=counted(len(names), "file"))
    if not os.path.isfile(file):
        raise ToolError(f'The skill has no file "{file_path}". file_path="." lists its files')
    page = read_page(file, start_line, offset, run.masker)
    return ToolResult(page.report(file_path, run.conversation.tools), summary=page.summary)
