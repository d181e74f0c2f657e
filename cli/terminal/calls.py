"""Words a tool call for a person: what it acts on, and how it went."""

import json
import re
import shlex
from typing import Any, NamedTuple

import config
from cli.terminal.styles import counted

COMMAND_TOOLS = ("run_command", "run_python_file", "run_shell")
_READERS = ("get_file_content", "read_file")
_SEARCHES = ("search_files", "search_notes")
_STREAM_LABEL = re.compile(r"^STD(?:OUT|ERR):\n", re.MULTILINE)
_FOUND_LINE = re.compile(r"^(.+?)([:-])\d+\2 ", re.MULTILINE)  # with - it is only near a match
_TRUNCATED = re.compile(r'\[\.\.\.File ".*" truncated at \d+ characters\](?s:.*)')
_REMARK = re.compile(r"\n\[(?:The encoding|A byte that|A notebook)[^\n]*\]\Z")
_SUCCESS_LINES = 3  # enough for a test runner's summary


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
            return "Run", shlex.join(["python", *map(str, words)])
    pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in args.items())
    return name, " ".join(pairs)


def outcome(name: str, response: dict[str, str]) -> Outcome:
    text = "\n".join(response.values())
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
        files = [path for path, mark in _FOUND_LINE.findall(text) if mark == ":"]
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
        return Outcome(False, "exit 0", _last(streams, _SUCCESS_LINES))
    return Outcome(True, summary, _last(streams, config.FAILURE_LINES))


def _error(text: str) -> Outcome:
    return Outcome(True, "failed", _first(text.splitlines(), config.FAILURE_LINES))


def _first(lines: list[str], most: int) -> tuple[str, ...]:
    more = len(lines) - most
    return (*lines[:most], f"… {counted(more, 'more line')}") if more > 1 else tuple(lines)


def _last(streams: list[str], most: int) -> tuple[str, ...]:
    """The end of each stream, since the cause of a failure can be in either."""
    parts = [[line for line in stream.split("\n") if line.strip()] for stream in streams]
    kept: list[str] = []
    for lines in parts:
        others = sum(map(len, parts)) - len(lines)
        share = most - min(others, most // 2)
        earlier = len(lines) - share
        kept += [f"… {counted(earlier, 'earlier line')}", *lines[-share:]] if earlier > 1 else lines
    return tuple(kept)
