"""Words a tool call for a person: what it acts on, and how it went."""

import itertools
import json
import re
from typing import Any, NamedTuple

from functions.other_agents import in_our_terms
from runs.events import Checked
from runs.tool_result import STOPPED, TIMED_OUT, Kind, ToolResult
from workspace.quoting import command_of
from workspace.wording import counted

FAILURE_LINES = 12  # kept on the screen after a failure
_STATUS = re.compile(r"Process exited with code -?\d+|Error: timed out after .*|No output produced")
_SUCCESS_LINES = 3  # enough for a test runner's summary
_CAUSE_LINES = 3
_CAUSE = re.compile(r"\bFAIL|^\s*not ok \d|\bpanicked at|(?:\berror(?:\[\w+\])?|\w*Error):")
_PASSED = re.compile(r"\b[1-9]\d* pass(?:ed|ing)\b|^\W+pass [1-9]|\btests passed\b")
_FILLER = re.compile(r"\s*+(?:[-=_]{20,}\s*)?|STDOUT:|STDERR:")  # a blank, a ruler or a label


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
            args = in_our_terms(("start_line", "end_line", "offset"), args)
            start = args.get("start_line") or 1
            end = args.get("end_line")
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
            if not pattern and places:
                return "Find", " ".join(places)
            return "Search", f'"{pattern}"' + (f" in {' '.join(places)}" if places else "")
        case "run_command" | "run_shell" | "!":
            return "Run", str(args.get("command") or args.get("cmd") or "")
        case "fetch_url":
            return "Fetch", str(args.get("url") or "")
        case "watch_job":
            return "Stop" if args.get("stop") else "Watch", f"job {args.get('job')}"
        case "run_python_file":
            words = args.get("args") or []
            words = [path, *(words if isinstance(words, list) else [words])]
            return "Run", command_of(["python", *map(str, words)])
    pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in args.items())
    return re.sub(r"^mcp__(.+?)__", r"\1: ", name), " ".join(pairs)


def outcome(kind: Kind, result: ToolResult, is_own: bool = False) -> Outcome:
    """The output of a command that `is_own`, typed by the person, is shown whole."""
    text, failed, summary, exit_code = result[:4]
    if summary == STOPPED:
        return Outcome(True, STOPPED)
    if is_own:
        return Outcome(failed, summary, tuple(_printed(text.splitlines())))
    if exit_code is not None or summary == TIMED_OUT or result.output_lines:
        printed = _printed(text.split("\n")[: result.output_lines])
        return Outcome(failed, summary, _excerpt(printed, failed))
    lines = text.splitlines()
    if failed:
        return Outcome(True, "failed", _first(lines, FAILURE_LINES))
    if kind == "read":
        return Outcome(False, summary or counted(len(lines), "line"))
    if kind == "search":
        notes = [line for line in lines if line.startswith("[") and line.endswith("]")]
        # Nearly every search passes over something, which matters only if nothing was found.
        if summary != "no matches":
            notes = [note for note in notes if not note.startswith("[Not searched")]
        return Outcome(False, summary or "done", tuple(notes))
    if kind == "edit":
        return Outcome(False, "", tuple(lines[1:]))  # such as a warning of a syntax error
    return Outcome(False, summary or "done", _first(lines, _SUCCESS_LINES))


def check_outcome(check: Checked) -> Outcome:
    printed = _printed(check.output.split("\n"))
    if check.passed:
        return Outcome(False, "passed", _excerpt(printed, has_failed=False))
    summary = "failed" if check.summary in ("", "exit 0") else check.summary
    return Outcome(True, summary, _excerpt(printed, has_failed=True))


def _first(lines: list[str], most: int) -> tuple[str, ...]:
    more = len(lines) - most
    return (*lines[:most], f"… {counted(more, 'more line')}") if more > 1 else tuple(lines)


def _printed(lines: list[str]) -> list[str]:
    """A command's result without its status, which the summary gives."""
    return list(itertools.dropwhile(_STATUS.fullmatch, lines))


def _excerpt(printed: list[str], has_failed: bool) -> tuple[str, ...]:
    """The last lines, and wherever they stand, the first errors or the count of passed tests."""
    most = FAILURE_LINES if has_failed else _SUCCESS_LINES
    lines = [line for line in printed if not _FILLER.fullmatch(line)]
    if len(lines) <= most + 1:
        return tuple(lines)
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
    return tuple(kept)
