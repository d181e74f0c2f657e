"""The settings of a view: those that the user's own git would use there, and a few of ours."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import prompts
from sandbox.git_settings import TURNED_OFF, GitSettings
from undo.git.folder import GitFolder
from workspace.git_config import Setting, settings_text

# Every push goes to this alias.
_NO_PUSH = [
    Setting("url.corral::.pushinsteadof", ""),
    Setting("alias.remote-corral", f"!echo '{prompts.GIT_NO_PUSH}' >&2; false"),
]


class ViewSettings:
    def __init__(
        self, real: Path, worktrees: Mapping[Path, str], writable: Sequence[str], area: Path
    ) -> None:
        """Files that the view's settings include are written to `area`, which is read-only."""
        self._area = GitFolder(area)
        self._included = 0
        self.files: dict[str, bytes] = {}  # by their names in the view
        self.readable: list[str] = []
        self.hooks: list[str] = []
        self.needed: list[str] = []  # git passes over a hook that it cannot see, with no word
        self.signs_commits = False
        for top, prefix in worktrees.items():
            settings = GitSettings(real / prefix, writable)
            if not settings.of_scope("local") and (real / "config").exists():
                raise OSError(0, "git cannot read its settings")
            settings.open_hooks(top, real / "hooks")
            self.readable += settings.readable
            self.hooks += settings.hooks
            self.needed += [*settings.hooks, *settings.hook_files]
            self.signs_commits |= settings.is_on("commit.gpgsign")
            last = [*settings.of_scope("command"), *settings.strict_filters(), *TURNED_OFF]
            if "config" not in self.files:
                users = self._include(
                    self._text(settings, settings.of_scope("", "system", "global"))
                )
                lfs = Setting("lfs.storage", str(area / "lfs"))
                lines = [Setting("include.path", users), *settings.of_scope("local")]
                self.files["config"] = self._text(settings, [*lines, *last, lfs, *_NO_PUSH])
            if own := settings.of_scope("worktree"):
                self.files[f"{prefix}config.worktree"] = self._text(settings, [*own, *last])

    def _text(self, settings: GitSettings, lines: list[Setting]) -> bytes:
        kept = []
        for line in lines:
            if line in settings.by_branch:
                included = self._text(settings, settings.by_branch[line])
                kept.append(line._replace(value=self._include(included)))
            elif not line.key.endswith((".pushurl", ".pushinsteadof")) or line in _NO_PUSH:
                kept.append(line)
        return os.fsencode(settings_text(kept))

    def _include(self, text: bytes) -> str:
        self._included += 1
        name = f"settings/{self._included}"
        self._area.write(name, text)
        return str(self._area.path / name)
