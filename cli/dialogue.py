"""One prompt or /command after another, in one session. A terminal and an editor build on it."""

import difflib
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cli.console import Console
from cli.offered_commands import add_warnings
from cli.prompt_input import checked_prompt
from runs.events import End, Report, ending_for
from session.session import Session
from workspace.files.images import Image
from workspace.paths import root_of

# What to do in place of a command that people know from other agents.
_OF_OTHER_AGENTS = {
    "/init": 'Type "write an AGENTS.md for this project".',
    "/memory": "Edit the project's AGENTS.md or CLAUDE.md.",
    "/new": "Use /clear.",
    "/export": "Run `corral --show` for this run as Markdown.",
    "/permissions": "Use /approve and /allow.",
    **dict.fromkeys(("/context", "/status", "/stats"), "Use /usage."),
    **dict.fromkeys(("/doctor", "/hooks", "/mcp", "/config"), "Run `corral --doctor`."),
}


class Command(NamedTuple):
    run: Callable[["Dialogue", str], None]  # is given the text after the name
    summary: str
    argument: str = ""  # its name in /help; with none, the command takes no text
    choices: tuple[str, ...] = ()  # for completion


def is_command(text: str) -> bool:
    """A path such as /usr/bin/env can start a prompt."""
    return bool(re.match(r"\s*/[^\s/]*(\s|$)", text))


class Dialogue:
    tips = ""  # what /help shows below the commands

    def __init__(self, session: Session, console: Console, commands: dict[str, Command]) -> None:
        self.session = session
        self.console = console
        self.commands = commands
        self.exit_code: int | None = None  # set to end the conversation
        self.awaits_number = ""  # the /command whose list a number on the next line chooses from
        session.configure(in_conversation=True)

    def handle(self, text: str, images: Sequence[Image] = ()) -> None:
        try:
            self.take_line(text, images)
        except (Exception, KeyboardInterrupt) as failure:
            self.finish(ending_for(failure))

    def take_line(self, text: str, images: Sequence[Image]) -> None:
        awaited = self.awaits_number
        self.awaits_number = ""
        if awaited and re.fullmatch(r"\d+( \w+)?", text):
            text = f"{awaited} {text}"
        if is_command(text):
            self._run_command(text)
        elif text:
            self.work(checked_prompt(text), images)

    def work(self, prompt: str | None, images: Sequence[Image] = ()) -> End:
        end = self._prompt(prompt, images)
        end.undo = "/undo" if end.changed_files or end.git_applied else None
        end.resume = "/continue" if end.error and end.run else None
        settings = self.session.settings
        place = {"workspace": root_of(settings.workspace), "worktree": settings.worktree}
        given = {name: value for name, value in place.items() if value}
        add_warnings(end, given, self.session.state.root)
        self.finish(end)
        return end

    def offer(self, text: str) -> None:
        """Put the text where the person can edit it and send it."""
        self.say(f"The prompt was: {text}")

    def remind(self) -> None:
        """Show where a resumed run stands."""

    def _prompt(self, text: str | None, images: Sequence[Image]) -> End:
        return self.session.prompt(text, images)

    def say(self, text: str) -> None:
        self.session.events.emit(Report(text))

    def finish(self, end: End) -> None:
        self.console.finish(end)

    def _run_command(self, line: str) -> None:
        typed, *rest = line.split(maxsplit=1)
        name = {"/quit": "/exit", "/?": "/help", "/": "/help"}.get(typed.lower(), typed.lower())
        command = self.commands.get(typed) or self.commands.get(name)
        if command is None:
            near = difflib.get_close_matches(name, self.commands, n=1, cutoff=0.75)
            hint = f"Did you mean {near[0]}?" if near else "/help lists the commands."
            hint = _OF_OTHER_AGENTS.get(name, hint)
            self.say(f"There is no {typed}. {hint}")
        elif rest and not command.argument:
            self.say(f"{name} takes nothing after it, so nothing was done.")
        else:
            command.run(self, "".join(rest).strip())
