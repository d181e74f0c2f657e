"""!COMMAND: the person's own command. It is neither confined nor undone, but it is masked."""

import os

import config
import prompts
from runs.events import Call, Result
from runs.run import Run
from runs.tool_result import ToolResult
from sandbox.processes import Launch, run_process
from workspace.paths import root_of

OWN_COMMAND_SECONDS = 3600  # of a !command that the person types
OWN_COMMAND = "!"  # in place of a tool's name


def run_own_command(line: str, run: Run) -> None:
    """The model gets the result with the next prompt."""
    words: list[str] | str = [os.environ.get("SHELL") or "/bin/sh", "-c", line]
    if os.name == "nt":
        words = f'"{os.environ.get("COMSPEC", "cmd.exe")}" /d /s /c "{line}"'
    variables = dict(os.environ)
    variables.pop("PYDANTIC_DISABLE_PLUGINS", None)  # Corral sets that for itself
    launch = Launch(words, str(root_of(run.working_directory)), variables, merges_output=True)
    run.events.emit(Call(OWN_COMMAND, {"command": line}, None, "execute"))
    outcome = run_process(launch, OWN_COMMAND_SECONDS, run.gate.watch)
    text = run.mask_for_model(outcome.report(config.MAX_CHARS, run.masker))
    how = ToolResult.of_command(text, outcome.code)
    run.transcript.add_text(prompts.OWN_COMMAND.format(command=line, output=text))
    run.events.emit(
        Result(OWN_COMMAND, {"result": text}, None, how.failed, how.exit_code, how.summary)
    )
