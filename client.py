"""Corral for Python programs: `corral.run(...)`. The wheel installs this as corral/__init__.py.

Corral runs as a process of its own, and this reads its --json events. So it shares no module
names, signals or keys with your program. This file must import nothing else of Corral's.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, TypedDict

__all__ = ["CorralError", "Event", "Result", "Usage", "UsageError", "run"]

Event = dict[str, Any]
Listener = Callable[[Event], object]
Value = str | int | float | os.PathLike[str]
Flag = Value | bool | Sequence[Value] | None

_LAUNCHER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "launcher.py")
_SECONDS_TO_STOP = 10  # then it is killed
_FOR_ONE_PROMPT = ("continue", "continue_", "resume", "rewind", "plan", "tries")


class CorralError(Exception):
    """Corral ended without a result, or could not show or undo a prompt's changes."""


class UsageError(CorralError, ValueError):
    """Corral refused the arguments. Nothing was run."""


class Usage(TypedDict):
    requests: int
    prompt_tokens: int
    response_tokens: int
    total_tokens: int
    cached_tokens: int
    cost_usd: float | None  # None: the model's price is unknown


class _Origin(NamedTuple):
    """How a result came about, so that its methods act on the same run."""

    current_folder: str  # relative paths start here, even if the caller has moved on
    workspace: str
    on_event: Listener | None
    flags: Mapping[str, Flag]


@dataclass(frozen=True)
class Result:
    """The fields of the `end` event. Its `undo` is `undo_command` here."""

    status: str
    answer: str | None
    error: str | None
    partial_answer: str | None
    output: Any
    run: str | None
    prompt: int | None
    model: str | None
    usage: Usage
    changed_files: list[str]
    changed_tests: list[str]
    weakened_tests: list[str]
    skipped_tests: list[str]
    removed_tests: list[str]
    line_counts: dict[str, list[int]]
    renamed: dict[str, str]
    git_applied: list[str]
    git_unapplied: list[str]
    warnings: list[str]
    went_without: list[dict[str, str]]
    proved_by: list[str]
    check_passed: bool | None
    seconds: float | None
    undo_command: str | None
    resume: str | None
    apply_git: str | None
    merge: str | None
    _origin: _Origin = field(repr=False, compare=False)

    @property
    def ok(self) -> bool:
        """There is an answer, and the check, if any, passed."""
        return self.status == "answered"

    def diff(self) -> str:
        """What this prompt changed."""
        reports = [event for event in self._act("--diff") if event["type"] == "report"]
        return "".join(report["text"] for report in reports if "diff" in report["data"])

    def undo(self) -> list[str]:
        """Take back this prompt's changes, and return the files that were put back."""
        events = self._act("--undo")
        return list(events[-1]["changed_files"]) if events else []

    def follow_up(self, prompt: str, on_event: Listener | None = None, **flags: Flag) -> "Result":
        """Go on with this run. Its flags and listener stay, unless you give others."""
        if self.run is None:
            raise CorralError(f"there is no run to follow up, as none started: {self.error}")
        origin = self._origin
        kept = {name: value for name, value in origin.flags.items() if name not in _FOR_ONE_PROMPT}
        flags = kept | flags | {"resume": self.run}
        return _prompt(prompt, origin._replace(on_event=on_event or origin.on_event, flags=flags))

    def _act(self, flag: str) -> list[Event]:
        if self.undo_command is None:  # nothing was changed
            return []
        events: list[Event] = []
        origin = self._origin._replace(on_event=events.append)
        words = [f"{flag}={self.run}:{self.prompt}"]
        if copy := origin.flags.get("worktree"):
            words.append(f"--worktree={copy}")
        end = _drive(words, "", origin)
        if end["status"] != "ok":
            notices = [event["text"] for event in events if event["type"] == "notice"]
            raise CorralError("\n".join([end["error"] or end["status"], *notices]))
        return events


def run(
    prompt: str,
    workspace: str | os.PathLike[str] = ".",
    on_event: Listener | None = None,
    **flags: Flag,
) -> Result:
    """Work on one prompt, and wait for its end. `on_event` gets each --json event as it happens.

    `max_iterations=5` means `--max-iterations 5`. True gives a flag alone, False and None leave it
    out, and a list repeats it. A run that fails is a Result too: see its `ok` and `error`.
    """
    return _prompt(prompt, _Origin(os.getcwd(), os.fspath(workspace), on_event, flags))


def _prompt(prompt: str, origin: _Origin) -> Result:
    if not isinstance(prompt, str):
        raise TypeError(f"the prompt must be a str, not {type(prompt).__name__}")
    if not (origin.on_event is None or callable(origin.on_event)):
        raise TypeError("on_event must be a function that takes one event")
    words = [word for name, value in origin.flags.items() for word in _words_for(name, value)]
    # On standard input, a prompt may have any length and may start with a dash.
    end = _drive(["-", *words], prompt, origin)
    known = {each.name: end[each.name] for each in fields(Result) if each.name in end}
    return Result(**known, undo_command=end["undo"], _origin=origin)


def _words_for(name: str, value: Flag) -> list[str]:
    flag = "--" + name.removesuffix("_").replace("_", "-")  # continue_, as `continue` is a keyword
    if flag in ("--help", "--version", "--workspace"):
        raise UsageError(f"{flag} cannot be given as a flag here")
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    words = []
    for each in value if isinstance(value, list | tuple) else [value]:
        if not isinstance(each, str | int | float | os.PathLike):
            kinds = "text, a number, a path, a bool or a list"
            raise TypeError(f"{name} must be {kinds}, not {type(each).__name__}")
        words.append(f"{flag}={os.fspath(each) if isinstance(each, os.PathLike) else each}")
    return words


def _drive(words: list[str], standard_input: str, origin: _Origin) -> Event:
    """Run Corral, and return its last `end` event."""
    command = [sys.executable, _LAUNCHER, "--json", f"--workspace={origin.workspace}", *words]
    # Files, as a pipe that fills up would block one side.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as errors:
        given.write(standard_input.encode("utf-8-sig", errors="replace"))
        given.seek(0)
        process = subprocess.Popen(
            command,
            cwd=origin.current_folder,
            stdin=given,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,  # so that Ctrl-C reaches it once, through us
        )
        last: Event = {}
        try:
            for line in process.stdout or ():
                if not line.endswith(b"\n"):  # it was killed in the middle of a line
                    break
                last = json.loads(line)
                if origin.on_event:
                    origin.on_event(json.loads(line))
            process.wait()
        finally:
            _stop(process)
        if last.get("type") != "end":
            errors.seek(0)
            said = errors.read().decode(errors="replace").strip()
            raise CorralError(f"Corral ended with code {process.returncode} and no result. {said}")
    if last["status"] == "usage":
        raise UsageError(last["error"])
    return last


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """On SIGTERM, Corral ends its commands and saves the run, so that it can be undone."""
    try:
        process.terminate()
        process.communicate(timeout=_SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        pass
    finally:  # also after a second Ctrl-C
        process.kill()
        process.wait()
