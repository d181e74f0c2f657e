"""What a prompt that starts with /NAME brings: instructions, files, and commands' output."""

import prompts
from functions.run_command import run_command
from functions.tool import record_of
from runs.events import Call, Result
from runs.instructions.skills_on_disk import document_of
from runs.run import Run
from runs.stop import Stop
from session.attachments import Attachments
from workspace.errors import ToolError

_NOT_PLAIN = "the user's text in it has signs that a shell would act on. Run it yourself if needed."


def notes_of_skill(run: Run, prompt: str, room: int) -> list[str]:
    skills = run.conversation.skills
    if not (called := skills.called_by(prompt)):
        return []
    skill = called.skill
    tell = run.events.notice_once
    try:
        text = skills.instructions(skill, run.transcript, run.masker, tell, called.arguments)
        body = document_of(skill).body
    except ToolError as problem:
        raise Stop(f"{problem}.") from None
    attachments = Attachments(run)
    if skill.is_command:  # in a skill, a path starts at its own folder
        attachments.add_mentioned(called.arguments.fill(body), room)
    return [*attachments.notes, prompts.SKILL_CALLED.format(name=skill.name, text=text)]


def run_inline_commands(run: Run, prompt: str) -> None:
    """Each !`command` of the skill is approved, confined and recorded as one of the model's is."""
    skills = run.conversation.skills
    if not (called := skills.called_by(prompt)):
        return
    body = skills.with_folder(called.skill, document_of(called.skill).body)
    for command, is_safe in called.arguments.inline_commands(body):
        if is_safe:
            note = prompts.INLINE_OUTPUT.format(command=command, output=_output(run, command))
        else:
            run.events.notice(f"Not run, as your text could act in the shell: {command}")
            note = prompts.INLINE_NOT_RUN.format(command=command, reason=_NOT_PLAIN)
        run.transcript.post(note)


def _output(run: Run, command: str) -> str:
    run.gate.begin_call()
    run.events.emit(Call("run_command", {"command": command}, None, "execute"))
    tool = record_of(run_command)
    assert tool
    result = tool.call(run.working_directory, {"command": command}, run)
    result = result._replace(text=run.mask_for_model(result.text))
    run.events.emit(Result.of("run_command", result))
    return result.text
