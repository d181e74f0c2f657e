"""What the person has opened beyond the workspace: by a flag, by an answer, or with /allow."""

import os
from collections.abc import Sequence
from pathlib import Path

from runs.asking import Asker, Decision, Question
from runs.settings import Settings
from runs.stop import Stop
from sandbox.denials import for_project
from sandbox.options import problem_with_host, problem_with_place
from sandbox.project_needs import is_project_settings
from sandbox.tool_folders import holds_login
from session.access_question import question_for
from session.kept_answers import KeptAnswers
from workspace.gate import Access
from workspace.paths import root_of
from workspace.repository import is_in_git_folder, repository_root
from workspace.wording import printable

# Each kind of access, and its field in Settings.
FIELDS = {"read": "allow_read", "write": "allow_write", "host": "allow_host", "env": "pass_env"}
NETWORK = Access("network")


class Allowed:
    def __init__(self, settings: Settings, state_folder: Path) -> None:
        self._root = root_of(settings.workspace)
        self._state_home = settings.state_home
        self.kept = KeptAnswers(state_folder)
        self.lasting = [
            Access(kind, _whole(name, Path.cwd()) if kind in ("read", "write") else name)
            for kind, field in FIELDS.items()
            for name in getattr(settings, field)
        ]
        if settings.allow_network:
            self.lasting.append(NETWORK)
        self.for_this_prompt: list[Access] = []
        self.refused: list[Access] = []
        for access, is_open in self.kept.read().items():
            if not is_open:
                self.refused.append(access)
            # A file may have gone since, or a command may have put a link in its place.
            elif access not in self.lasting and not self._problem_with(access):
                self.lasting.append(access)

    def applied_to(self, settings: Settings) -> Settings:
        opened = dict.fromkeys([*self.lasting, *self.for_this_prompt])
        for kind, field in FIELDS.items():
            names = tuple(access.name for access in opened if access.kind == kind)
            settings = settings._replace(**{field: names})  # type: ignore[arg-type]
        return settings._replace(allow_network=NETWORK in opened)

    def checked(self, kind: str, name: str) -> Access:
        """What the person has typed. A relative path starts at the workspace."""
        if kind in ("read", "write"):
            name = _whole(name, self._root)
        if problem := self._problem_with(access := for_project(Access(kind, name))):
            raise Stop(f"{printable(str(access))}: {problem}", "usage")
        return access

    def withdraw(self, text: str) -> list[Access]:
        """`text` is a name, or a kind and a name. Returns what it stood for."""
        kind, _, name = text.partition(" ") if text.split()[0] in FIELDS else ("", "", text)
        names = (name, _whole(name, self._root))
        gone = [
            access
            for access in (*self.lasting, *self.refused)
            if kind in ("", access.kind) and (access.name or access.kind) in names
        ]
        self.lasting = [access for access in self.lasting if access not in gone]
        self.refused = [access for access in self.refused if access not in gone]
        self.kept.forget(gone)
        return gone

    def ask_for(self, accesses: Sequence[Access], ask: Asker, is_setup: bool) -> list[Access]:
        """Returns those that the answer has opened."""
        asked = [each for each in dict.fromkeys(accesses) if self._can_offer(for_project(each))]
        offered = list(map(for_project, asked))
        if not offered:
            return []
        text = question_for(offered, self._root)
        question = Question(
            text, offers_always=not is_setup, takes_reason=False, offers_keeping=True
        )
        decision = ask(question)
        self.note(offered, decision._replace(always=decision.always or is_setup))
        if decision.allowed and not (decision.always or decision.is_kept or is_setup):
            self.for_this_prompt += offered
        return asked if decision.allowed else []

    def note(self, accesses: list[Access], decision: Decision) -> None:
        """Remember an answer that is meant to last."""
        if not decision.allowed:
            self.refused += accesses
        elif decision.always or decision.is_kept:
            self.lasting += accesses
        if decision.is_kept:
            self.kept.keep(accesses, decision.allowed)

    def _can_offer(self, access: Access) -> bool:
        """A command can ask for anything, so nothing is offered that nobody should open lightly."""
        if access in (*self.refused, *self.lasting, *self.for_this_prompt):
            return False
        if access.kind in ("read", "write") and not Path(access.name).is_relative_to(self._root):
            top = repository_root(self._root) or self._root
            is_ours = Path(access.name).is_relative_to(top) and is_project_settings(access.name)
            if holds_login(access.name) and not is_ours:
                return False
        return not self._problem_with(access)

    def _problem_with(self, access: Access) -> str:
        if access.kind in ("read", "write"):
            if access.kind == "write" and is_in_git_folder(root_of(access.name), self._root):
                return "that is git's own. Use --allow-git."
            return problem_with_place(access.name, self._root, self._state_home)
        if access.kind == "host":
            return problem_with_host(access.name)
        if access.kind == "env" and access.name not in os.environ:
            return "there is no such variable. Export it before you start Corral."
        return ""


def _whole(path: str, start: Path) -> str:
    return os.path.normpath(start / os.path.expanduser(path))
