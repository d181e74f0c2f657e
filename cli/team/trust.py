"""Decides which of a project's entries hold, and asks the person about the others.

The model can edit a project's files. So what held last time is kept in the state folder, where it
cannot write, and every step from there to something looser needs the person's yes.
"""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cli.team.entry import Entry, Role
from hooks.edit_note import read_edit_note
from runs.asking import Asker, Question
from runs.stop import Stop
from workspace.copies import copy_holding
from workspace.files.atomic import write_atomically
from workspace.user_folders import state_home
from workspace.wording import counted, list_names


class Difference(NamedTuple):
    """What waits for trust."""

    added: list[Entry]
    lifted: list[Entry]  # they are gone from the files, and still hold

    def __bool__(self) -> bool:
        return bool(self.added or self.lifted)


class Verdict(NamedTuple):
    in_force: list[Entry]
    waiting: Difference
    notice: str = ""


class Trust:
    def __init__(self, root: Path, usual: Mapping[str, Any], may_save: bool) -> None:
        self._root = root
        self._usual = usual
        self._may_save = may_save
        copy = copy_holding(root)  # named with -C, a private copy is still its project
        project = copy.to_project(root) if copy else root
        name = hashlib.sha256(os.fsencode(project)).hexdigest()[:16]
        self.path = state_home() / "trust" / f"{name}.json"
        self.edit_note = self.path.with_name(f"{name}-edits.json")

    def decide(
        self, current: list[Entry], has_flag: bool, has_check: bool, ask: Asker | None
    ) -> Verdict:
        kept = self._read()
        note = read_edit_note(self.edit_note)
        edited = note.standing_in(self._root)
        before_edits = [Entry(*each) for each in note.in_force] if edited else []
        doubted = set()
        if has_check or any(it.role(self._usual) is Role.JUDGES for it in (*current, *kept)):
            # By hiding a test that fails, the model could make a check pass.
            by_a_run = (it for it in current if it.source in edited and it not in before_edits)
            doubted = {entry for entry in by_a_run if entry.hides_files}
        verdict = self._without_trust(current, kept, doubted)
        self._save(verdict.in_force, kept)
        if has_flag:
            covered = list(dict.fromkeys([*kept, *before_edits])) if edited else current
            verdict = self._without_trust(current, covered, doubted)
        if not verdict.waiting:
            return verdict
        if ask and ask(_question(verdict.waiting, [*kept, *verdict.in_force])).allowed:
            self._save(current, self._read())
            self.edit_note.unlink(missing_ok=True)
            return Verdict(current, Difference([], []))
        remedy = "Start Corral on a terminal to be asked, or pass --trust."
        if ask:
            remedy = "You are asked again next time."
        elif edited and (has_flag or doubted):
            remedy = (
                f"--trust does not cover what a run has changed: {list_names(edited)}. Read that "
                f"change, then answer on a terminal or delete {self.edit_note}"
            )
        return verdict._replace(notice=f"{_summary(verdict.waiting)} {remedy}")

    def _without_trust(
        self, current: list[Entry], accepted: list[Entry], doubted: set[Entry]
    ) -> Verdict:
        known = set(accepted)
        added = [
            entry
            for entry in current
            if entry in doubted or (entry not in known and entry.role(self._usual).needs_trust)
        ]
        holding = [entry for entry in current if entry not in added]
        present = set(current)
        lifted = [
            entry
            for entry in accepted
            if entry not in present
            and entry.role(self._usual).guards
            and not any(other.is_as_strict_as(entry) for other in holding)
        ]
        return Verdict(holding + lifted, Difference(added, lifted))

    def _read(self) -> list[Entry]:
        try:
            entries = [Entry(*each) for each in json.loads(self.path.read_bytes())["entries"]]
            for entry in entries:
                entry.role(self._usual)  # fails on one that is damaged
        except OSError:
            return []
        except (ValueError, TypeError, KeyError):
            raise Stop(f"{self.path} is damaged. Delete it, and you are asked again.") from None
        return entries

    def _save(self, entries: list[Entry], before: list[Entry]) -> None:
        if self._may_save and entries != before:
            save(self.path, {"workspace": str(self._root), "entries": entries})


def save(path: Path, value: object) -> None:
    try:
        state_home().mkdir(0o700, parents=True, exist_ok=True)
        path.parent.mkdir(0o700, exist_ok=True)
        write_atomically(path, [json.dumps(value, indent=1).encode()], 0o600)
    except OSError as error:
        raise Stop(
            f"{path} cannot be written: {error.strerror}. Set CORRAL_HOME to another folder."
        ) from None


def lines_of(waiting: Difference, earlier: Sequence[Entry]) -> list[str]:
    """Under each file's name: what it adds, and what it no longer has."""
    olds = {(entry.source, str(entry)): entry for entry in earlier}
    news = {(entry.source, str(entry)) for entry in waiting.added}
    lines = []
    for source in dict.fromkeys(entry.source for entry in (*waiting.added, *waiting.lifted)):
        lines.append(f"{source}:")
        for entry in (each for each in waiting.added if each.source == source):
            lines += f"  {entry}{_what_changed(olds.get((source, str(entry))), entry)}".split("\n")
        lines += [
            f"  no longer: {entry}"
            for entry in waiting.lifted
            if entry.source == source and (source, str(entry)) not in news
        ]
    return lines


def _what_changed(old: Entry | None, new: Entry) -> str:
    if old is None:
        return ""
    if new.kind != "hook":
        return "  [that file has changed]"
    scripts = {name for name, _ in old.hook.scripts.items() ^ new.hook.scripts.items()}
    return f"  [changed: {list_names(sorted(scripts)) or 'its timeout'}]"


def _question(waiting: Difference, earlier: list[Entry]) -> Question:
    lines = ["This project's set-up would run commands or loosen safeguards:"]
    lines += lines_of(waiting, earlier)
    lines.append("Trust it, until it changes?")
    return Question("\n".join(lines), offers_always=False, takes_reason=False)


def _summary(waiting: Difference) -> str:
    sentences = []
    if waiting.added:
        sentences.append(f"Not trusted, so not used: {_named(waiting.added)}.")
    if waiting.lifted:
        sentences.append(f"Still in force, though changed or removed: {_named(waiting.lifted)}.")
    return " ".join(sentences)


def _named(entries: list[Entry]) -> str:
    parts = []
    for source in dict.fromkeys(entry.source for entry in entries):
        own = [entry for entry in entries if entry.source == source]
        names = [
            entry.value[0].replace("_", "-") if entry.kind == "setting" else str(entry)
            for entry in own
            if entry.kind != "hook"
        ]
        if hooks := len(own) - len(names):
            names.insert(0, counted(hooks, "hook"))
        parts.append(f"{list_names(list(dict.fromkeys(names)), 5)} of {source}")
    return "; ".join(parts)
