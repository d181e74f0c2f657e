"""Reads a journal, without the SDK."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runs.saved.journal import FORMAT
from runs.stop import Stop
from workspace.undo.entries import Change, Entry, net_changes

Record = dict[str, Any]

_FIELDS: dict[str, dict[str, type | tuple[type, ...]]] = {
    "header": {"run": str, "workspace": str, "tools": str},
    "prompt": {"number": int, "text": str, "model": str},
    "message": {"content": dict},
    "result": {"name": str, "response": dict, "seen": list},
    "write": {"changes": list},
    "script": {"snapshot": str, "since": dict, "started": int},
    "script_end": {"changes": list},
    "undo": {"prompts": list, "changes": list},
    "redo": {"prompts": list, "changes": list},
    "compact": {"summary": str, "messages": int},
    "check": {"passed": bool},
    "end": {"status": str},
}
_BULKY = (b'{"type":"message"', b'{"type":"result"')
_DIGEST = re.compile("[0-9a-f]{64}")


@dataclass
class Prompt:
    number: int
    text: str
    model: str
    time: float
    check: Record | None = None
    status: str = "unfinished"
    changes: list[Change] = field(default_factory=list)
    changed_at: float = 0
    open_script: Record | None = None  # a script that was running when we were killed
    undone: bool = False


@dataclass
class SavedRun:
    path: Path
    records: list[Record] = field(default_factory=list)
    prompts: list[Prompt] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.path.stem

    def latest_changing(self) -> Prompt | None:
        return next((each for each in reversed(self.prompts) if net_changes(each.changes)), None)

    def last_time_of(self, kind: str) -> float:
        return max(
            (float(each["time"]) for each in self.records if each["type"] == kind), default=0
        )

    def damage(self, where: str) -> Stop:
        return Stop(f"{self.path} is damaged {where}. Mend it, or delete the run with --forget.")


def load(path: Path, history: bool = True) -> SavedRun:
    """`history=False` passes over the conversation, which is most of a journal."""
    saved = SavedRun(path)
    try:
        with path.open("rb") as file:
            _check_format(path, file.readline(2**20))
            file.seek(0)
            for number, line in enumerate(file, 1):
                if not history and line.startswith(_BULKY):
                    continue
                try:
                    if line.endswith(b"\n"):  # else the process died in mid-line
                        _add(saved, json.loads(line))
                except (ValueError, LookupError, TypeError, RecursionError):
                    raise saved.damage(f"at line {number}") from None
    except OSError as error:
        raise Stop(f"cannot read {path}: {error.strerror}. Name a run from --history.") from None
    if not saved.records:
        raise saved.damage("at line 1")
    return saved


def entry_from(row: list[Any] | None) -> Entry | None:
    if row is None:
        return None
    entry = Entry(*row)
    well_typed = isinstance(entry.mode, int) and isinstance(entry.data, str)
    if not well_typed or (entry.kind == "file" and not _DIGEST.fullmatch(entry.data)):
        raise ValueError(row)
    return entry


def _check_format(path: Path, first_line: bytes) -> None:
    try:
        version = int(json.loads(first_line)["format"])
    except (ValueError, LookupError, TypeError, RecursionError):
        raise Stop(f"{path} is damaged, or is no saved run: line 1 is not a header.") from None
    if version > FORMAT:
        raise Stop(
            f"{path} has format {version}, which is newer than the {FORMAT} that this Corral "
            "reads. Upgrade Corral to open it."
        )


def _add(saved: SavedRun, record: Record) -> None:
    kind, prompts = record["type"], saved.prompts
    for name, expected in {"time": (int, float), **_FIELDS[kind]}.items():
        if not isinstance(record[name], expected):
            raise TypeError(name)
    if "changes" in record:
        record["changes"] = [_change_from(*row) for row in record["changes"]]
    saved.records.append(record)
    if kind == "prompt":
        if not prompts or prompts[-1].number != record["number"]:
            prompts.append(Prompt(record["number"], record["text"], "", record["time"]))
        latest = prompts[-1]
        latest.model, latest.check = record["model"], record.get("check")
        latest.status = "unfinished"
    elif kind == "end":
        prompts[-1].status = record["status"]
    elif kind == "script":
        prompts[-1].open_script = record
    elif kind in ("write", "script_end"):
        if kind == "script_end":
            prompts[-1].open_script = None
        prompts[-1].changes += record["changes"]
        if record["changes"]:
            prompts[-1].changed_at = record.get("died") or record["time"]
    elif kind in ("undo", "redo"):
        for prompt in prompts:
            if prompt.number in record["prompts"]:
                prompt.undone = kind == "undo"


def _change_from(path: str, before: list[Any] | None, after: list[Any] | None) -> Change:
    if not isinstance(path, str) or "\0" in path or {"", ".", ".."} & set(path.split("/")):
        raise ValueError(path)
    return Change(path, entry_from(before), entry_from(after))
