"""What the person has opened beyond the workspace: by a flag, by an answer, or with /allow."""

import os
from pathlib import Path

from runs.asking import Asker, Question
from runs.settings import Settings
from runs.stop import Stop
from sandbox.options import problem_with_host, problem_with_place
from workspace.gate import Access
from workspace.paths import root_of
from workspace.repository import is_in_git_folder
from workspace.secrets.protected import is_secret
from workspace.wording import printable

# Each kind of access, and its field in Settings.
FIELDS = {"read": "allow_read", "write": "allow_write", "host": "allow_host", "env": "pass_env"}
NETWORK = Access("network")
_QUESTIONS = {
    "read": "Let the model and its commands read {}?",
    "write": "Let commands write in {}? Undo does not reach there.",
    "env": "Hand the variable {} to commands?",
}


class Allowed:
    def __init__(self, settings: Settings) -> None:
        self._root = root_of(settings.workspace)
        self._state_home = settings.state_home
        self.lasting = [
            Access(kind, _whole(name, Path.cwd()) if kind in ("read", "write") else name)
            for kind, field in FIELDS.items()
            for name in getattr(settings, field)
        ] + [NETWORK] * settings.allow_network
        self.for_this_prompt: list[Access] = []
        self._refused: set[Access] = set()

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
        if problem := self._problem_with(access := Access(kind, name)):
            raise Stop(f"{printable(str(access))}: {problem}", "usage")
        return access

    def withdraw(self, text: str) -> list[Access]:
        """`text` is a name, or a kind and a name. Returns what it stood for."""
        kind, _, name = text.partition(" ") if text.split()[0] in FIELDS else ("", "", text)
        names = (name, _whole(name, self._root))
        gone = [a for a in self.lasting if kind in ("", a.kind) and (a.name or a.kind) in names]
        self.lasting = [access for access in self.lasting if access not in gone]
        return gone

    def ask_for(self, access: Access, ask: Asker) -> bool:
        """A command can print any error, so nothing is offered that nobody should open lightly."""
        place = Path(access.name)
        is_outside = access.kind != "env" and not place.is_relative_to(self._root)
        if access in (*self._refused, *self.lasting, *self.for_this_prompt):
            return False
        if self._problem_with(access) or (is_outside and is_secret(Path(place.anchor), place)):
            return False
        text = _QUESTIONS[access.kind].format(printable(access.name))
        if access.kind == "read" and not is_outside:
            text += " It is a secret file; the secrets that Corral finds in it stay masked."
        decision = ask(Question(text, takes_reason=False))
        if decision.allowed:
            (self.lasting if decision.always else self.for_this_prompt).append(access)
        else:
            self._refused.add(access)
        return decision.allowed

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
