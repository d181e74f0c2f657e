"""Reads the permission rules and the hooks from one of Claude Code's settings files."""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from runs.stop import Stop
from runs.team import Hook
from workspace.errors import ToolError
from workspace.files.settings_text import parse_jsonc, read_settings_text
from workspace.files.text import plain_punctuation
from workspace.wording import counted, list_names, printable

# Each event, with the seconds that a hook gets unless it has a timeout of its own.
EVENTS = {
    "SessionStart": 600,
    "UserPromptSubmit": 30,
    "PreToolUse": 600,
    "PostToolUse": 600,
    "PostToolUseFailure": 600,
    "Stop": 600,
    "Notification": 30,
}
PROJECT_VARIABLE = re.compile(r"\$\{CLAUDE_PROJECT_DIR(?::?-[^}]*)?\}|\$CLAUDE_PROJECT_DIR\b")
_LIST_OF_NAMES = re.compile(r"[\w ,|-]*")


class ClaudeSettings(NamedTuple):
    rules: list[tuple[str, str]]  # "deny" or "ask", and the rule
    hooks: list[Hook]
    disables_hooks: bool
    skipped_hooks: list[str]  # each with the reason
    unused: list[str]  # what else the file holds


def read_claude_settings(path: Path, source: str) -> ClaudeSettings:
    """A file that cannot be read raises Stop, as it may hold rules that the person relies on."""
    top = _parsed(path)
    permissions = top.get("permissions") or {}
    if not isinstance(permissions, dict):
        raise _wrong(path, '"permissions" takes an object, such as {"deny": ["Read(./private)"]}')
    rules = []
    for effect in ("deny", "ask"):
        texts = permissions.get(effect) or []
        texts = [texts] if isinstance(texts, str) else texts
        if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
            raise _wrong(path, f'"{effect}" takes a list of rules, such as ["Read(./private)"]')
        rules += [(effect, text.strip()) for text in texts if text.strip()]

    hooks = []
    skipped = []
    for event, matcher, handler in _handlers(top.get("hooks") or {}):
        try:
            hooks.append(_hook(event, matcher, handler, source))
        except ValueError as problem:
            skipped.append(f"a {printable(event)} hook in {source}: {problem}")

    unused = []
    if isinstance(allowed := permissions.get("allow"), list) and allowed:
        unused.append(f"{counted(len(allowed), 'allow rule')} in {source}: --approve decides")
    others = [key for key in permissions if key not in ("deny", "ask", "allow")]
    others += [key for key in top if key not in ("permissions", "hooks", "disableAllHooks")]
    if others := [key for key in others if key[:1].isalpha()]:
        unused.append(f"other keys in {source}: {list_names(others, len(others))}")
    return ClaudeSettings(rules, hooks, top.get("disableAllHooks") is True, skipped, unused)


def fits(matcher: str, subject: str) -> bool:
    if matcher.strip() in ("", "*"):
        return True
    if _LIST_OF_NAMES.fullmatch(matcher):
        return subject in map(str.strip, re.split("[|,]", matcher))
    return re.search(matcher, subject) is not None


def _parsed(path: Path) -> dict[str, Any]:
    try:
        text = read_settings_text(path).rstrip()
    except ToolError as refusal:
        raise _wrong(path, f"it {refusal}") from None
    problem = 'it must hold one object, such as {"permissions": {}}'
    # Valid JSON is taken as written, since a command may hold curly quotes on purpose.
    for spelling in (text, plain_punctuation(text)):
        try:
            if isinstance(top := parse_jsonc(spelling or "{}"), dict):
                return top
        except json.JSONDecodeError as error:
            problem = f"this is not valid JSON, at line {error.lineno}: {error.msg}"
        except (ValueError, RecursionError):
            problem = "this is not JSON text"
    raise _wrong(path, f"{problem}. Mend it, as its rules cannot be read")


def _handlers(table: Any) -> Iterator[tuple[str, Any, Any]]:
    """Each with its event and matcher. What has the wrong shape is given as a handler."""
    for event, groups in table.items() if isinstance(table, dict) else [("listed", table)]:
        for group in groups if isinstance(groups, list) else [groups]:
            if isinstance(group, dict) and isinstance(group.get("hooks"), list):
                yield from ((event, group.get("matcher"), each) for each in group["hooks"])
            elif event[:1].isalpha():  # "_comment" is no event
                yield event, "", None


def _hook(event: str, matcher: Any, handler: Any, source: str) -> Hook:
    if not isinstance(handler, dict):
        raise ValueError('it is not in the form {"EVENT": [{"hooks": [{"command": "..."}]}]}')
    if event not in EVENTS:
        raise ValueError("Corral has no such event")
    if (kind := handler.get("type", "command")) != "command":
        raise ValueError(f"its type is {printable(str(kind))}, and Corral runs commands only")
    if handler.get("shell", "bash") != "bash":
        raise ValueError(f"its shell is {printable(str(handler['shell']))}, and Corral uses bash")
    command = handler.get("command")
    if not isinstance(command, str) or not command.strip():
        raise ValueError('it has no "command"')
    command = command.replace("\u00a0", " ")  # from a web page. A shell would not split at it
    if isinstance(arguments := handler.get("args"), list):
        command = " ".join(_quoted(str(word)) for word in (command, *arguments))
    if re.search("[\0\ud800-\udfff]", command):
        raise ValueError("its command holds a character that no program can be given")
    matcher = matcher or ""
    try:
        fits(matcher, "")
    except (re.error, AttributeError):
        raise ValueError("its matcher is no regular expression") from None
    try:
        seconds = float(handler.get("timeout") or EVENTS[event])
    except (TypeError, ValueError, OverflowError):
        seconds = 0
    if not seconds > 0:
        raise ValueError("its timeout is no number of seconds")
    condition = str(handler.get("if") or "")
    return Hook(event, matcher, command, seconds, source, condition, handler.get("async") is True)


def _quoted(word: str) -> str:
    """For a shell, which is still to fill in the project's folder."""
    pieces = (shlex.quote(piece) if piece else "" for piece in PROJECT_VARIABLE.split(word))
    return '"$CLAUDE_PROJECT_DIR"'.join(pieces) or "''"


def _wrong(path: Path, problem: str) -> Stop:
    return Stop(f"{path}: {problem}.", "usage")
