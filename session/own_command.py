"""!COMMAND: the person's own command. It is neither confined nor undone, but it is masked."""

import os
from collections.abc import Callable

import config
import prompts
from runs.events import Call, Result
from runs.run import Run
from runs.tool_result import ToolResult
from sandbox.in_copy import variables_in_copy
from sandbox.output import Outcome
from sandbox.processes import Launch, run_process
from workspace.copies import copy_holding
from workspace.hard_links import make_all_private
from workspace.paths import root_of

OWN_COMMAND_SECONDS = 3600  # of a !command that the person types
OWN_COMMAND = "!"  # in place of a tool's name


# Runs a command where the person can see it and type into it.
OnTerminal = Callable[[Launch], Outcome]


def run_own_command(line: str, run: Run, on_terminal: OnTerminal | None) -> None:
    """The model gets the result with the next prompt."""
    words: list[str] | str = [os.environ.get("SHELL") or "/bin/sh", "-c", line]
    if os.name == "nt":
        words = f'"{os.environ.get("COMSPEC", "cmd.exe")}" /d /s /c "{line}"'
    variables = dict(os.environ)
    variables.pop("PYDANTIC_DISABLE_PLUGINS", None)  # Corral sets that for itself
    root = root_of(run.working_directory)
    if copy := copy_holding(root):  # nothing guards the dependencies that it shares
        make_all_private(copy.top)
        variables = variables_in_copy(variables, copy)
    launch = Launch(words, str(root), variables, merges_output=True)
    if on_terminal:
        outcome = on_terminal(launch)
    else:
        run.events.emit(Call(OWN_COMMAND, {"command": line}, None, "execute"))
        outcome = run_process(launch, OWN_COMMAND_SECONDS, run.gate.watch)
    text = run.mask_for_model(outcome.report(config.MAX_CHARS, run.masker))
    run.transcript.add_text(prompts.OWN_COMMAND.format(command=line, output=text))
    if not on_terminal:
        run.events.emit(Result.of(OWN_COMMAND, ToolResult.of_command(text, outcome.code)))
    elif outcome.code:
        run.events.notice(f"The command ended with code {outcome.code}.")
