"""Words a tool call for a person: what it acts on, and how it went."""

import json
import re
from typing import Any, NamedTuple

import config
import prompts
from cli.terminal.styles import counted
from workspace.quoting import command_of

COMMAND_TOOLS = ("run_command", "run_python_file", "run_shell")
_READERS = ("get_file_content", "read_file", "read_skill")
_SEARCHES = ("search_files", "search_notes")
_STREAM_LABEL = re.compile(r"^STD(?:OUT|ERR):\n", re.MULTILINE)
_MATCH = re.compile(r"^(?!\d+- )(.+?):\d+: ", re.MULTILINE)  # "12- " starts a line near a match
_TRUNCATED = re.compile(r'\[\.\.\.File ".*" truncated at \d+ characters\](?s:.*)')
_REMARK = re.compile(r"\n\[(?:The encoding|A byte that|A notebook)[^\n]*\]\Z")
_SUCCESS_LINES = 3  # enough for a test runner's summary
_CAUSE_LINES = 3
_CAUSE = re.compile(r"\bFAIL|^\s*not ok \d|\bpanicked at|(?:\berror(?:\[\w+\])?|\w*Error):")
_PASSED = re.compile(r"\b[1-9]\d* pass(?:ed|ing)\b|^\W+pass [1-9]|\btests passed\b")
_FILLER = re.compile(r"\s*+(?:[-=_]{20,}\s*)?")  # a blank line or a ruler
STOPPED = "stopped"


class Outcome(NamedTuple):
    has_failed: bool
    summary: str
    lines: tuple[str, ...] = ()  # to show below it


def action(name: str, args: dict[str, Any]) -> tuple[str, str]:
    """A verb and what it acts on. The arguments are the model's, so they may be anything."""
    path = str(args.get("file_path") or args.get("path") or "")
    match name:
        case "get_files_info":
            return "List", str(args.get("directory") or ".")
        case "get_file_content" | "read_file":
            start, end = args.get("start_line") or 1, args.get("end_line")
            return "Read", f"{path}:{start}-{end or ''}" if end or start != 1 else path
        case "read_skill":
            return "Skill", f"{args.get('name') or ''} {path}".strip()
        case "write_file":
            return "Write", path
        case "edit_file":
            return "Edit", path
        case "search_files" | "search_notes":
            pattern = args.get("pattern") or args.get("query") or ""
            places = [str(args[key]) for key in ("directory", "glob") if args.get(key, ".") != "."]
            return "Search", f'"{pattern}"' + (f" in {' '.join(places)}" if places else "")
        case "run_command" | "run_shell":
            return "Run", str(args.get("command") or args.get("cmd") or "")
        case "run_python_file":
            words = args.get("args") or []
            script = ["-m", args["module"]] if args.get("module") else [path]
            words = [*script, *(words if isinstance(words, list) else [words])]
            return "Run", command_of(["python", *map(str, words)])
    pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in args.items())
    return re.sub(r"^mcp__(.+?)__", r"\1: ", name), " ".join(pairs)


def outcome(name: str, response: dict[str, str]) -> Outcome:
    text = "\n".join(response.values())
    if text in (prompts.INTERRUPTED, prompts.NOT_RUN):
        return Outcome(True, STOPPED)
    if name in COMMAND_TOOLS:
        return command_outcome(text, has_failed="error" in response)
    # A file that was read may itself start with "Error:".
    is_page = name in _READERS and (text.endswith("\n") or _TRUNCATED.search(text))
    if "error" in response or (text.startswith("Error:") and not is_page):
        return _error(text)
    lines = text.splitlines()
    if name in _READERS:
        page, cuts = _TRUNCATED.subn("", _REMARK.sub("", text))
        return Outcome(False, counted(len(page.splitlines()), "line") + ", more follow" * cuts)
    notes = tuple(line for line in lines if line.startswith("[") and line.endswith("]"))
    if name == "get_files_info":
        entries = sum(line.startswith("- ") for line in lines)
        return Outcome(False, counted(entries, "entry", "entries"), notes)
    if name in _SEARCHES:
        files = _MATCH.findall(text)
        found = f"{counted(len(files), 'match', 'matches')} in {counted(len(set(files)), 'file')}"
        if not files:
            return Outcome(False, "no matches", notes)
        # Nearly every search passes over something, which matters only if nothing was found.
        return Outcome(False, found, tuple(n for n in notes if not n.startswith("[Not searched")))
    if name in ("write_file", "edit_file"):
        return Outcome(False, "", tuple(lines[1:]))  # such as a warning of a syntax error
    return Outcome(False, "done", _first(lines, _SUCCESS_LINES))


def command_outcome(text: str, has_failed: bool = False) -> Outcome:
    """`text` is in the format of a script's result."""
    head, *streams = _STREAM_LABEL.split(text, maxsplit=2)
    if code := re.search(r"^Process exited with code (-?\d+)", head, re.MULTILINE):
        summary = f"failed, exit {code[1]}"
    elif head.startswith("Error: timed out"):
        summary = "timed out"
    elif has_failed or head.startswith("Error:"):
        return _error(text)
    else:
        return Outcome(False, "exit 0", _excerpt(streams, has_failed=False))
    return Outcome(True, summary, _excerpt(streams, has_failed=True))


def _error(text: str) -> Outcome:
    return Outcome(True, "failed", _first(text.splitlines(), config.FAILURE_LINES))


def _first(lines: list[str], most: int) -> tuple[str, ...]:
    more = len(lines) - most
    return (*lines[:most], f"… {counted(more, 'more line')}") if more > 1 else tuple(lines)


def _excerpt(streams: list[str], has_failed: bool) -> tuple[str, ...]:
    """Some of each stream, since the cause of a failure can be in either."""
    most = config.FAILURE_LINES if has_failed else _SUCCESS_LINES
    parts = [[line for line in each.split("\n") if not _FILLER.fullmatch(line)] for each in streams]
    kept: list[str] = []
    for lines in parts:
        others = sum(map(len, parts)) - len(lines)
        kept += _shortened(lines, most - min(others, most // 2), has_failed)
    return tuple(kept)


def _shortened(lines: list[str], most: int, has_failed: bool) -> list[str]:
    """The last lines, and wherever they stand, the first errors or the count of passed tests."""
    if len(lines) <= most + 1:
        return lines
    if has_failed:
        telling = [n for n, line in enumerate(lines) if _CAUSE.search(line)][:_CAUSE_LINES]
    else:
        telling = [n for n, line in enumerate(lines) if _PASSED.search(line)][-1:]
    shown = list(dict.fromkeys([*telling, *reversed(range(len(lines)))]))[:most]
    kept: list[str] = []
    following = 0
    for number in sorted(shown):
        if gap := number - following:
            kept.append("⋮" if kept else f"… {counted(gap, 'earlier line')}")
        kept.append(lines[number])
        following = number + 1
    return kept
