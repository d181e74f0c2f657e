"""Notes that a run has changed the project's set-up, so that a later --trust does not cover it."""

import contextlib
import json
from pathlib import Path
from typing import NamedTuple

from runs.stop import Stop
from runs.team import Team
from workspace.files.atomic import write_atomically
from workspace.files.digests import digest_of


class EditNote(NamedTuple):
    edits: list[list[str]]  # each file's path, and the digest with which a run left it
    in_force: list[list[str]]  # the set-up under which that run worked

    def standing_in(self, root: Path) -> list[str]:
        """The files that are still as a run left them."""
        return sorted({name for name, digest in self.edits if digest_of(root / name) == digest})


def read_edit_note(path: Path) -> EditNote:
    try:
        return EditNote(**json.loads(path.read_bytes()))
    except OSError:
        return EditNote([], [])
    except (ValueError, TypeError):
        raise Stop(f"{path} is damaged. Delete it.") from None


class SetupWatch:
    def __init__(self, team: Team, root: Path) -> None:
        self._team = team
        self._root = root
        self._first = self._digests()
        self._known = self._first

    def look(self) -> list[str]:
        """The files that have changed since the last look, but not back to what they were."""
        now = self._digests()
        changed = sorted(
            n for n in {*now, *self._known} if now.get(n, "") != self._known.get(n, "")
        )
        changed = [name for name in changed if now.get(name, "") != self._first.get(name, "")]
        self._known = now
        if changed and (path := self._team.edit_note):
            note = read_edit_note(path)
            # If this run began with an earlier one's edits, the set-up from before those counts.
            follows_edits = any(self._first.get(name, "") == left for name, left in note.edits)
            in_force = note.in_force if follows_edits else self._team.in_force
            edits = note.edits + [[name, now.get(name, "")] for name in changed]
            data = json.dumps({"edits": edits, "in_force": in_force}).encode()
            with contextlib.suppress(OSError):  # the journal cannot be written either, and says so
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
                write_atomically(path, [data], 0o600)
        return changed

    def _digests(self) -> dict[str, str]:
        digests = {name: digest_of(self._root / name) for name in self._team.watched}
        for command in self._team.watched_hooks:
            from hooks.hook_scripts import digests_of_scripts  # only a project with hooks loads it

            digests |= digests_of_scripts(command, self._root)
        return digests
