"""Brings the records of older releases up to date. No other code knows an older format.

A run can be continued by one release after another, so its header does not tell the format of a
record. Each step goes by the record's own shape, and leaves a current record as it is.
"""

import contextlib
import re
from pathlib import Path
from typing import Any

from runs.saved.git_steps import UNKNOWN
from workspace.quoting import command_of

Record = dict[str, Any]

FORMAT = 4
# What the code that reads a record raises when the record is damaged.
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

# Formats 1 and 2 did not save the kind of a tool, nor which instructions a message held.
_TOOL_KINDS = {
    "get_files_info": "read",
    "get_file_content": "read",
    "read_file": "read",
    "read_skill": "read",
    "search_files": "search",
    "search_notes": "search",
    "write_file": "edit",
    "edit_file": "edit",
    "run_python_file": "execute",
    "run_command": "execute",
    "run_shell": "execute",
}
_SKILL = r"\[Instructions of the (skill \S+)\. Its files .*?\n\[End of the skill\]"
_NESTED_INSTRUCTIONS = (
    r"\n\n\[Instructions (from [^\n]+), which win in its folder:\]\n.*?\n"
    r"(?=\Z|\n\n(?:\[Instructions from |The whole of |The part from line |Files in \"|@\S+ is not "
    r"|The task is done only |The user's next message ))"
)


def migrate(records: list[Record]) -> list[Record]:
    """A journal's records as this release would have written them. They are changed in place."""
    migrated = []
    latest = _LatestPrompt()
    git = _GitRecords()
    for record in records:
        migrated.append(record)
        with contextlib.suppress(*DAMAGE):  # the loader reports it, with its line number
            match record["type"]:
                case "prompt":
                    latest.begin(record)
                case "end":
                    latest.end(record["status"])
                case "message" if "origin" not in record:
                    _add_origin(record)
                case "result" if "failed" not in record:
                    _add_outcome(record)
                case "script":
                    record.setdefault("continues", False)
                case "check":
                    record.setdefault("summary", "")
                case "git" | "git_applied":
                    migrated[-1:] = git.migrate(record)
                case "undo" | "redo":
                    git.add_reversal(record)
                    if "pending" not in record:  # format 1 did not say when one got to its end
                        record["pending"] = True
                        ending = {"type": "reversed", "kind": record["type"], "changes": []}
                        migrated.append(record | ending)
    return migrated


def mark_as_continued(journal: Path) -> None:
    """Put our format in an older header, so that its release refuses what it could misread.

    One digit changes, so a kill cannot leave half a header.
    """
    with journal.open("r+b") as file:
        found = re.search(rb'"format": ?(\d)\b', file.readline())
        if found and int(found[1]) < FORMAT:
            file.seek(found.start(1))
            file.write(str(FORMAT).encode())


class _LatestPrompt:
    """Migrates `prompt` records, which in format 1 depend on how a prompt ended."""

    def __init__(self) -> None:
        self._record: Record = {}
        self._is_of_format_1 = False

    def begin(self, record: Record) -> None:
        self._is_of_format_1 = "conversation" not in record
        record.setdefault("conversation", False)
        record.setdefault("plan", False)
        if (check := record.setdefault("check", None)) and "commands" not in check:
            command = check.get("line") or command_of(check["arguments"])
            record["check"] = {"commands": [command], "tests": check.get("tests") or "keep"}
        self._record = record

    def end(self, status: str) -> None:
        # It may have been cancelled in a conversation, and such a prompt must not go on unasked.
        if self._is_of_format_1 and status == "interrupted":
            self._record["conversation"] = True


class _GitRecords:
    """In format 3, each `git` record held all that the view had and the repository lacked.

    A `git_applied` record held what was about to be written, and an empty `git` one followed it.
    """

    def __init__(self) -> None:
        self._views: list[Record] = []  # the `git` records
        self._waiting: list[Record] = []  # the steps that were made of them
        self._applied: list[Record] = []
        self._undos: list[list[int]] = []
        self._applying = ""  # the folder, between `git_applied` and the record after it

    def migrate(self, record: Record) -> list[Record]:
        folder = record["folder"]
        undone = {number for prompts in self._undos for number in prompts}
        standing = [r for r in self._views if r["folder"] == folder and r["prompt"] not in undone]
        old = {key: sides for key, *sides in standing[-1]["differences"]} if standing else {}
        waiting = [r for r in self._waiting if r["folder"] == folder and r["prompt"] not in undone]
        if record["type"] == "git_applied":
            self._applying = folder
            self._applied.append(record)
            return [record | {"type": "git_apply", "steps": _applied_steps(record, old, waiting)}]
        self._views.append(record)
        has_ended = self._applying == folder and not record["differences"]
        self._applying = ""
        if has_ended:
            self._waiting = [step for step in self._waiting if step not in waiting]
            return [record | {"type": "git_apply_end", "applied": True}]
        steps = [
            record | {"type": "git_step", "differences": _with_head(rows)}
            for rows in _steps_between(old, {key: sides for key, *sides in record["differences"]})
        ]
        self._waiting += steps
        return steps

    def add_reversal(self, record: Record) -> None:
        """An undo did not say what it changed in git: it took back all that had been applied."""
        prompts = record["prompts"]
        is_latest = self._undos[-1:] == [prompts]
        if record["type"] == "redo" and is_latest:
            self._undos.pop()
        elif record["type"] == "undo" and not is_latest:
            self._undos.append(prompts)
        if "git" not in record:
            record["git"] = []
            for each in reversed(self._applied):
                if each["prompt"] in prompts:
                    rows = [[key, after, before] for key, before, after in each["differences"]]
                    record["git"].append(each | {"differences": _with_head(rows)})


def _steps_between(old: dict[str, list[Any]], new: dict[str, list[Any]]) -> list[list[Any]]:
    """Both map a key to its value in the repository, and to that in the view."""
    dropped = []  # it is as in the repository again, or the person has changed it there
    made = []
    for key, (real, shown) in old.items():
        if real != shown and (key not in new or new[key][0] != real):
            dropped.append([key, shown, real])
    for key, (real, shown) in new.items():
        before = old[key][1] if key in old and old[key][0] == real else real
        if before != shown or key.endswith(("HEAD", "operation")):
            made.append([key, before, shown])
    if any(key in new for key, _, _ in dropped):
        return [dropped, made]
    heads = [[key, *sides] for key, sides in old.items() if key.endswith(("HEAD", "operation"))]
    unchanged = [row for row in heads if row[0] not in new and row[1] == row[2]]
    return [dropped + made + unchanged]


def _applied_steps(record: Record, shown: dict[str, Any], waiting: list[Record]) -> list[Record]:
    """Each prompt gets its own part of what was applied."""
    applied = {key for key, _, _ in record["differences"]}
    steps = []
    for step in waiting:
        rows = [row for row in step["differences"] if row[0] in applied or row[0] not in shown]
        steps.append(step | {"differences": rows})
    added = [row for row in record["differences"] if row[0] not in shown]
    return [*steps, record | {"differences": added}]


def _with_head(rows: list[Any]) -> list[Any]:
    """A commit that left the index as it was did not say on which branch it was made."""
    has_head = any(key.endswith("HEAD") for key, _, _ in rows)
    return rows if has_head or not rows else [*rows, ["HEAD", UNKNOWN, UNKNOWN]]


def _add_origin(message: Record) -> None:
    content = message["content"]
    if content.get("role") == "model":
        message["origin"] = "model"
    else:
        text = "".join(part.get("text", "") for part in content.get("parts", ()))
        message["origin"] = "corral"
        message["pinned"] = _instructions_in(text)


def _add_outcome(result: Record) -> None:
    text = "\n".join(result["response"].values())
    exited = re.match(r"Process exited with code (-?\d+)", text)
    code = int(exited[1]) if exited else None
    result["kind"] = _TOOL_KINDS.get(result["name"], "other")
    result["failed"] = bool(code) or text.startswith("Error:") or "error" in result["response"]
    result["exit_code"] = code
    result["summary"] = f"failed, exit {code}" if code else ""
    result["pinned"] = _instructions_in(text)


def _instructions_in(text: str) -> dict[str, str]:
    found = re.finditer(f"{_SKILL}|{_NESTED_INSTRUCTIONS}", text, re.DOTALL)
    return {match[1] or match[2]: match[0] for match in found}
