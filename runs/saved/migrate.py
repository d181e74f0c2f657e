"""Brings the records of older releases up to date. No other code knows an older format.

A run can be continued by one release after another, so its header does not tell the format of a
record. Each step goes by the record's own shape, and leaves a current record as it is.
"""

import contextlib
import re
from pathlib import Path
from typing import Any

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
                case "undo" | "redo" if "pending" not in record:
                    # Format 1 did not say when one had got to its end.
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
        self._is_answered = False
        self._is_of_format_1 = False

    def begin(self, record: Record) -> None:
        self._is_of_format_1 = "conversation" not in record
        record.setdefault("conversation", False)
        record.setdefault("plan", False)
        if check := record.setdefault("check", None):
            check.pop("original", None)  # the copy of a script, when only that script was guarded
            check.setdefault("line", None)
            check.setdefault("since", self._start_of_tests(record))
            check["tests"] = check.get("tests") or "keep"
        self._record = record
        self._is_answered = False

    def end(self, status: str) -> None:
        self._is_answered = status == "answered"
        # It may have been cancelled in a conversation, and such a prompt must not go on unasked.
        if self._is_of_format_1 and status == "interrupted":
            self._record["conversation"] = True

    def _start_of_tests(self, record: Record) -> int:
        """After an unfinished prompt, the tests still count as they were before that one."""
        earlier_check = self._record.get("check")
        if earlier_check and not self._is_answered:
            return int(earlier_check["since"])
        return int(record["number"])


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
