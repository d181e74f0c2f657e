"""The one reader of a journal: it says what still stands. It does not load the SDK."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runs.origin import Origin
from runs.saved.effects import Effects
from runs.saved.entries import Change, Entry, changed_files, net_changes
from runs.saved.git_steps import GitStep, Objects, changes_anything
from runs.saved.messages import SavedConversation
from runs.saved.migrate import DAMAGE, FORMAT, migrate
from runs.saved.migrate import Record as Record
from runs.stop import Stop

_FIELDS: dict[str, dict[str, type | tuple[type, ...]]] = {
    "header": {"run": str, "workspace": str, "tools": str},
    "prompt": {"number": int, "text": str, "model": str, "conversation": bool, "plan": bool},
    "message": {"content": dict, "origin": str},
    "result": {"name": str, "response": dict, "seen": list, "failed": bool},
    "write": {"changes": list},
    "script": {"snapshot": str, "since": dict, "started": int, "continues": bool},
    "script_end": {"changes": list},
    "undo": {"prompts": list, "changes": list},
    "redo": {"prompts": list, "changes": list},
    "reversed": {"kind": str, "prompts": list},
    "git_step": {"differences": list, "objects": dict, "old_objects": dict},
    "git_apply": {"folder": str, "steps": list},
    "git_apply_end": {"folder": str, "applied": bool},
    "rewind": {"prompt": int, "undone": list},
    "rewind_reversed": {},
    "compact": {"summary": str, "messages": int},
    "shorten": {"messages": dict, "recap": str},
    "check": {"passed": bool},
    "end": {"status": str},
}
_BULKY = (b'{"type":"message"', b'{"type":"result"', b'{"type":"shorten"')
_DIGEST = re.compile("[0-9a-f]{64}")


@dataclass
class Prompt:
    number: int
    text: str
    model: str
    time: float
    check: Record | None = None
    status: str = "unfinished"
    is_plan: bool = False
    in_conversation: bool = False
    changes: list[Change] = field(default_factory=list)  # without generated folders
    effects: Effects = field(default_factory=Effects)
    git: list[GitStep] = field(default_factory=list)
    changed_at: float = 0
    open_script: Record | None = None  # a script that was running when we were killed
    undone: bool = False
    undo_has_ended: bool = False  # an undo did all it could, which may have been nothing
    left_files: list[str] = field(default_factory=list)  # that undo could not put these back
    killed_changes: list[Change] = field(default_factory=list)  # by commands that a kill ended

    @property
    def has_changes(self) -> bool:
        effects = self.effects
        others = (effects.runs_later, effects.git_directly, effects.shared)
        return bool(net_changes(effects.changes) or any(others) or changes_anything(self.git))


@dataclass
class Undo:
    """One undo, with all the attempts that it took."""

    prompts: list[int]
    changes: list[Change]
    time: float
    git: list[GitStep] = field(default_factory=list)  # what it changed in real repositories


@dataclass
class SavedRun:
    path: Path
    records: list[Record] = field(default_factory=list)
    prompts: list[Prompt] = field(default_factory=list)
    undos: list[Undo] = field(default_factory=list)  # not yet redone; the latest is last
    last_redone: Undo | None = None
    conversation: SavedConversation = field(default_factory=SavedConversation)
    # By file, "undo" or "redo": what has been done to it since the model's last prompt.
    reversed_since: dict[str, str] = field(default_factory=dict)
    # By git folder: the objects that its steps need, and those that they left behind.
    git_objects: dict[str, Objects] = field(default_factory=dict)
    git_old_objects: dict[str, Objects] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.path.stem

    def not_rewound(self) -> list[Prompt]:
        """The prompts that no rewind has taken out."""
        numbers = {m.prompt for m in self.conversation.messages if m.origin is Origin.PERSON}
        return [prompt for prompt in self.prompts if prompt.number in numbers]

    def to_redo(self) -> Record | None:
        """The record of the rewind that a redo would reverse, unless an undo came after it."""
        if not self.conversation.rewinds:
            return None
        record = self.conversation.rewinds[-1].record
        if self.undos and self.undos[-1].time > record["time"]:
            return None
        return record

    def latest_changing(self) -> Prompt | None:
        return next((each for each in reversed(self.prompts) if each.has_changes), None)

    def latest_standing(self) -> Prompt | None:
        """The latest prompt whose changes have not been undone."""
        standing = (p for p in reversed(self.prompts) if p.has_changes and not p.undo_has_ended)
        return next(standing, None)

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
        records = _read_records(saved, history)
    except OSError as error:
        raise Stop(f"cannot read {path}: {error.strerror}. Name a run from --history.") from None
    for record in migrate(records):
        try:
            add_record(saved, record)
        except DAMAGE:
            raise saved.damage(f"at line {record['line_number']}") from None
    if not saved.records:
        raise saved.damage("at line 1")
    saved.conversation.answer_open_calls()
    return saved


def _read_records(saved: SavedRun, history: bool) -> list[Record]:
    records = []
    with saved.path.open("rb") as file:
        _check_format(saved.path, file.readline(2**20))
        file.seek(0)
        for number, line in enumerate(file, 1):
            is_torn = not line.endswith(b"\n")  # the process died in mid-line
            if is_torn or (not history and line.startswith(_BULKY)):
                continue
            try:
                records.append(json.loads(line) | {"line_number": number})
            except DAMAGE:
                raise saved.damage(f"at line {number}") from None
    return records


def _entry_from(row: list[Any] | None) -> Entry | None:
    if row is None:
        return None
    entry = Entry(*row)
    well_typed = isinstance(entry.mode, int) and isinstance(entry.data, str)
    is_name = entry.kind in ("file", "secret") or (entry.kind == "generated" and entry.data)
    if not well_typed or (is_name and not _DIGEST.fullmatch(entry.data)):
        raise ValueError(row)
    return entry


def _check_format(path: Path, first_line: bytes) -> None:
    try:
        version = int(json.loads(first_line)["format"])
    except DAMAGE:
        raise Stop(f"{path} is damaged, or is no saved run: line 1 is not a header.") from None
    if version > FORMAT:
        raise Stop(
            f"{path} has format {version}, which is newer than the {FORMAT} that this Corral "
            "reads. Upgrade Corral to open it."
        )


def add_record(saved: SavedRun, record: Record) -> None:
    kind = record["type"]
    prompts = saved.prompts
    for name, expected in {"time": (int, float), **_FIELDS[kind]}.items():
        if not isinstance(record[name], expected):
            raise TypeError(name)
    for name in {"changes", "shared"} & record.keys():
        record[name] = [change_from(*row) for row in record[name]]
    saved.records.append(record)
    saved.conversation.add(record)
    if kind == "prompt":
        if not prompts or prompts[-1].number != record["number"]:
            prompts.append(Prompt(record["number"], record["text"], "", record["time"]))
        latest = prompts[-1]
        latest.model = record["model"]
        latest.check = record["check"]
        latest.status = "unfinished"
        latest.in_conversation = record["conversation"]
        latest.is_plan = record["plan"]
        saved.reversed_since.clear()
    elif kind in ("rewind", "rewind_reversed"):  # the conversation fits the files again
        saved.reversed_since.clear()
    elif kind == "end":
        prompts[-1].status = record["status"]
    elif kind == "script":
        prompts[-1].open_script = record
    elif kind in ("write", "script_end"):
        _add_changes(prompts[-1], record)
    elif kind == "git_step":
        _add_git_steps(saved, [GitStep.from_record(record)], record["time"])
        saved.git_objects.setdefault(record["folder"], {}).update(record["objects"])
        saved.git_old_objects.setdefault(record["folder"], {}).update(record["old_objects"])
    elif kind in ("git_apply", "git_apply_end"):
        _add_apply(saved, record)
    elif kind in ("undo", "redo", "reversed"):
        _add_reversal(saved, record)


def _add_changes(prompt: Prompt, record: Record) -> None:
    changes = record["changes"]
    if record["type"] == "script_end":
        prompt.open_script = None
        if "died" in record:
            prompt.killed_changes += changes
    effects = Effects.from_record(record)
    prompt.effects.add(effects)
    prompt.changes += [change for change in changes if not change.is_generated]
    if effects != Effects():
        prompt.changed_at = record.get("died") or record["time"]
        prompt.undo_has_ended = False


def _add_git_steps(saved: SavedRun, steps: list[GitStep], time: float) -> None:
    by_number = {prompt.number: prompt for prompt in saved.prompts}
    for step in steps:
        prompt = by_number[step.prompt]
        prompt.git.append(step)
        prompt.changed_at = time
        prompt.undo_has_ended = False


def _add_apply(saved: SavedRun, record: Record) -> None:
    """An apply is recorded ahead. Once it has ended, its steps replace those that were waiting."""
    is_applied = record["type"] == "git_apply_end" and record["applied"]
    for prompt in saved.prompts:
        kept = []
        for step in prompt.git:
            is_concerned = step.folder == record["folder"] and not step.undone
            if is_concerned and step.stage == "applying":
                if is_applied:
                    step.stage = "applied"
                    kept.append(step)
            elif not (is_concerned and is_applied and step.stage == "in_view"):
                kept.append(step)
            elif step.has_lost_work:
                kept.append(GitStep(step.prompt, step.folder, [], "applied", has_lost_work=True))
        prompt.git = kept
    if record["type"] == "git_apply":
        steps = [GitStep.from_record(each) for each in record["steps"]]
        for step in steps:
            step.stage = "applying"
        _add_git_steps(saved, steps, record["time"])


def _add_reversal(saved: SavedRun, record: Record) -> None:
    """An undo or redo is recorded ahead, and a `reversed` line tells that it got to its end."""
    kind = record["type"]
    numbers = record["prompts"]
    undos = saved.undos
    is_latest = bool(undos) and undos[-1].prompts == numbers
    if kind != "reversed":
        names = changed_files(record["changes"]) or ["some folders, or git"]
        saved.reversed_since |= dict.fromkeys(names, str(kind))
    if kind == "undo":
        if not is_latest:
            undos.append(Undo(numbers, [], 0))
        undos[-1].changes += record["changes"]
        undos[-1].git += map(GitStep.from_record, record["git"])
        undos[-1].time = record["time"]
    ended = record["kind"] if kind == "reversed" else None
    if ended == "redo" and is_latest:
        saved.last_redone = undos.pop()
    undone = {number for undo in undos for number in undo.prompts}
    for prompt in saved.prompts:
        if prompt.number in numbers:
            prompt.undone = prompt.number in undone
            if ended:
                prompt.undo_has_ended = ended == "undo" or prompt.undone
            elif kind == "redo":
                prompt.undo_has_ended = False
            if ended == "undo":
                prompt.left_files = list(record.get("left", ()))
            for step in prompt.git:
                step.undone = prompt.undone
                if ended == "undo" and not record.get("left_in_git"):
                    step.is_taken_back = True
                elif kind == "redo" and not any(prompt.number in u.prompts for u in undos[:-1]):
                    step.is_taken_back = False


def change_from(path: str, before: list[Any] | None, after: list[Any] | None) -> Change:
    if not isinstance(path, str) or "\0" in path or {"", ".", ".."} & set(path.split("/")):
        raise ValueError(path)
    return Change(path, _entry_from(before), _entry_from(after))
