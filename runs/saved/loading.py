"""The one reader of a journal: it says what still stands. It does not load the SDK."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from runs.origin import Origin
from runs.saved.effects import Effects
from runs.saved.entries import Change, change_from, changed_files, is_among, net_changes
from runs.saved.git_steps import GitStep, Objects, changes_anything
from runs.saved.messages import SavedConversation
from runs.saved.migrate import DAMAGE, FORMAT, migrate
from runs.saved.migrate import Record as Record
from runs.stop import Stop
from workspace.generated import is_cache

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
    undone_paths: set[str] = field(default_factory=set)  # by undos of some files alone
    redone_paths: set[str] = field(default_factory=set)  # files or folders, while it is `undone`

    def stands(self, path: str) -> bool:
        """Whether its change to this path has not been undone."""
        is_back = not self.undone or is_among(path, self.redone_paths)
        return is_back and path not in self.undone_paths

    @property
    def is_standing(self) -> bool:
        """Whether an undo would have something to do."""
        if not self.has_changes or self.undo_has_ended:
            return False
        if not self.undone_paths or changes_anything(self.git):
            return True
        return not self.undone_paths.issuperset(changed_files(self.effects.changes))

    @property
    def has_changes(self) -> bool:
        effects = self.effects
        others = (effects.runs_later, effects.git_directly, effects.shared)
        return bool(net_changes(effects.changes) or any(others) or changes_anything(self.git))


@dataclass
class Undo:
    """One undo, with all the attempts that it took."""

    prompts: list[int]
    only: list[str]  # the files and folders that it was limited to
    time: float = 0
    effects: Effects = field(default_factory=Effects)  # what it did to the files
    git: list[GitStep] = field(default_factory=list)  # what it changed in real repositories
    redone: set[str] = field(default_factory=set)  # the files and folders that are back again

    def undone_paths(self) -> set[str]:
        paths = set(self.effects.inside) | {change.path for change in self.effects.changes}
        return {path for path in paths if not is_among(path, self.redone)}

    def concerns(self, only: list[str]) -> bool:
        """Whether some of what it did to these files and folders is still undone."""
        paths = self.undone_paths()
        return any(is_among(p, only) for p in paths) or any(is_among(p, paths) for p in only)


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
        return next((each for each in reversed(self.prompts) if each.is_standing), None)

    def latest_undo(self, only: list[str]) -> Undo | None:
        """Among those that are not redone. With `only`, the latest that concerns those paths."""
        return next((u for u in reversed(self.undos) if not only or u.concerns(only)), None)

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
    for name in {"changes", "shared", "unclaimed"} & record.keys():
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
    if effects.changes or effects.runs_later or effects.git_directly or effects.shared:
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
    only = list(record.get("only", ()))
    undos = saved.undos
    ended = record["kind"] if kind == "reversed" else None
    if not ended:
        folders = [f"{name}/" for name in record.get("inside", ()) if not is_cache(name)]
        names = changed_files(record["changes"]) + folders
        saved.reversed_since |= dict.fromkeys(names or ["some folders, or git"], str(kind))
    latest = undos[-1] if undos and undos[-1].prompts == numbers else None
    is_partial = bool(only or (latest and latest.only and "redo" in (kind, ended)))
    if kind == "undo":
        if not latest or latest.only != only:
            undos.append(latest := Undo(numbers, only))
        latest.effects.add(Effects(record["changes"], inside=record.get("inside", {})))
        latest.git += map(GitStep.from_record, record["git"])
        latest.time = record["time"]
        latest.redone.clear()
    elif ended == "redo" and only:
        _add_partial_redo(saved, only)
    elif ended == "redo" and latest:
        saved.last_redone = undos.pop()
    for prompt in (each for each in saved.prompts if each.number in numbers):
        own = [undo for undo in undos if prompt.number in undo.prompts]
        prompt.undone = any(not undo.only for undo in own)
        prompt.undone_paths = {p for undo in own if undo.only for p in undo.undone_paths()}
        prompt.redone_paths = {p for undo in own if not undo.only for p in undo.redone}
        if not is_partial:
            _note_whole_reversal(prompt, record, undos)
        elif kind == "redo":
            prompt.undo_has_ended = False


def _add_partial_redo(saved: SavedRun, only: list[str]) -> None:
    if undo := saved.latest_undo(only):
        undo.redone.update(only)
        files = {*undo.effects.inside, *changed_files(undo.effects.changes)}
        if undo.only and files.isdisjoint(undo.undone_paths()):
            saved.undos.remove(undo)


def _note_whole_reversal(prompt: Prompt, record: Record, undos: list[Undo]) -> None:
    kind = record["type"]
    ended = record["kind"] if kind == "reversed" else None
    if ended:
        prompt.undo_has_ended = ended == "undo" or prompt.undone
    elif kind == "redo":
        prompt.undo_has_ended = False
    if ended == "undo":
        prompt.left_files = list(record.get("left", ()))
    was_undone_twice = any(prompt.number in undo.prompts and not undo.only for undo in undos[:-1])
    for step in prompt.git:
        step.undone = prompt.undone
        if ended == "undo" and not record.get("left_in_git"):
            step.is_taken_back = True
        elif kind == "redo" and not was_undone_twice:
            step.is_taken_back = False
