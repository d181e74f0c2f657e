"""Names what commands changed in the real repository, where no sandbox keeps them out of it."""

import tempfile
from pathlib import Path

from runs.saved.state_folder import StateFolder
from runs.saved.store import StoreError
from sandbox.choice import no_sandbox
from sandbox.interface import Sandbox
from undo.git.folder import Files, GitFolder, is_reflog
from undo.git.reading import read_state
from undo.git.runner import Git, needed_to_read, running_git
from undo.git.state import differences, summary
from workspace.git_index import DAMAGE
from workspace.repository import common_folder, git_folder, repository_root


class UnguardedRepository:
    """Looking is cheap. Git is only started once a file has changed."""

    def __init__(self, state: StateFolder) -> None:
        self._state = state
        self._folder: GitFolder | None = None
        self._prefix = ""
        self._files: Files = {}

    def look(self) -> None:
        top = repository_root(self._state.root)
        own = git_folder(top) if top else None
        common = common_folder(top) if top else None
        if own and common and (common / "HEAD").exists():
            self._folder = self._folder or GitFolder(common.resolve())
            self._prefix = "" if own.resolve() == self._folder.path else f"worktrees/{own.name}/"
            self._files = self._folder.files()

    def changes(self, sandbox: Sandbox | None) -> list[str]:
        """Those since the last look. `sandbox` is that of the commands, if they have one."""
        if self._folder is None:
            return []
        before = self._files
        try:
            self._files = self._folder.files()
            if self._files is before:
                return []
            return self._compare(before, self._folder, sandbox or no_sandbox())
        except (OSError, StoreError, *DAMAGE):
            return ["its files"]

    def _compare(self, before: Files, real: GitFolder, sandbox: Sandbox) -> list[str]:
        root = self._state.root
        with tempfile.TemporaryDirectory(prefix="corral-git-") as name:
            copy = GitFolder(Path(name).resolve())
            for path, data in before.items():
                if not is_reflog(path):
                    copy.write(path, data)
            copy.make_folder("refs")
            copy.write("objects/info/alternates", bytes(real.path / "objects"))
            read = [str(copy.path), str(real.path), *needed_to_read(real.path, root)]
            with running_git(sandbox, root, read, write=[]) as runner:
                old = read_state(Git(runner, copy), self._state.store, [self._prefix])
                new = read_state(Git(runner, real), self._state.store, [self._prefix])
        return summary(differences(old, new, [self._prefix]))
