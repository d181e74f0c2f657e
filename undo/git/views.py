"""Gives a command a view of each repository in its workspace, in place of the real one."""

import os
import re
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import config
from runs.saved.store import Store
from sandbox.git_access import linked_git_folders
from sandbox.options import RunLine
from sandbox.places import is_within
from sandbox.policy import Gap, Policy, Repository, Substitute
from undo.git.view import View, Work
from workspace.git_index import DAMAGE
from workspace.repository import common_folder, git_folder
from workspace.trusted_programs import find_program


class Views:
    def __init__(self, root: Path, area: Path, store: Store, warn: Callable[[str], None]) -> None:
        """`area` is a folder of the run's own. `warn` tells the person."""
        self._root = root
        self._area = area
        self._store = store
        self._warn = warn
        self.notes: list[str] = []  # for the model, with its next command's result
        self.guard_the_real_ones = False  # no command can change a real repository
        self.hidden: Collection[str] = ()  # what the running command cannot reach
        self._views: dict[str, View] = {}  # by the real folder's path from the workspace
        self._work: dict[str, Work] = {}
        self._tops: dict[Path, None] = {}
        self._told: set[str] = set()
        self._run: Callable[[View, str, list[str]], object] | None = None

    def load(self, work: dict[str, Work]) -> None:
        """Go on from the work that is on record."""
        self._work = work
        for name, view in self._views.items():
            view.work = work.get(name, Work([], {}, {}))

    def collect(self) -> dict[str, Work]:
        """What has changed in each view since the last call."""
        run = self._run
        found = {n: run and view.collect(partial(run, view)) for n, view in self._views.items()}
        return {name: work for name, work in found.items() if work}

    def open(
        self, policy: Policy, project: Path | None, gaps: frozenset[Gap], run_line: RunLine
    ) -> Policy:
        """The policy with the views added. `gaps` are those of the command's sandbox."""
        self.guard_the_real_ones = Gap.READ_ONLY_PARTS not in gaps
        self.hidden = () if Gap.HIDDEN_FILES in gaps else policy.hide
        # A view that is shown at the real folder's path needs the real history at another.
        moves_history = Gap.SUBSTITUTES not in gaps
        main = project or self._root
        inside = (Path(each).parent for each in policy.read_only if each.endswith("/.git"))
        self._tops |= dict.fromkeys([main, *sorted(inside, key=lambda top: len(top.parts))])
        trusted = [str(self._root), str(main / ".git"), *linked_git_folders(main)]
        worktrees: dict[View, dict[Path, str]] = {}
        for top in self._tops:
            if found := self._view_of(top, trusted):
                view, prefix = found
                worktrees.setdefault(view, {})[top] = prefix
        views = sorted(worktrees, key=lambda view: view.real.path)
        views = [view for view in views if self._sync(view, policy, moves_history)]
        if not views:
            return policy
        # A check's second run works on a copy of the workspace, and must leave nothing in git.
        is_on_copy = policy.folder != self._root or policy.throwaway is not None
        is_writable = str(self._root) in policy.write and not is_on_copy
        read = [*policy.read, str(self._area)]
        history: list[Substitute] = []
        submodules: list[Substitute] = []
        if moves_history:
            for view in views:
                history += _history_of(view)
                submodules += self._submodules_of(view)

        def run(view: View, line: str, arguments: list[str]) -> None:
            only = Policy(self._root, view.clean, read, [str(view.clean)], substitutes=history)
            run_line(line, [str(view.folder.path / "objects"), *arguments], only)

        self._run = run
        return policy._replace(
            read=read,
            write=[*policy.write, *(str(view.lfs) for view in views)],
            substitutes=[*history, *submodules, *policy.substitutes],
            repositories=[
                Repository(view.real.path, view.folder.path, is_writable, worktrees[view])
                for view in views
            ],
        )

    def take_notes(self) -> str:
        notes = self.notes
        self.notes = []
        return " ".join(dict.fromkeys(notes))

    def tell(self, text: str) -> None:
        """Tell both the model and the person."""
        self.notes.append(text)
        if text not in self._told:
            self._told.add(text)
            self._warn(f"Git: {text}")

    def _view_of(self, top: Path, trusted: list[str]) -> tuple[View, str] | None:
        """The view, and the worktree's prefix in it. A command may have written `.git` itself."""
        own = git_folder(top)
        common = common_folder(top)
        if own is None or common is None:
            return None
        own = own.resolve()
        common = common.resolve()
        is_whole = (common / "HEAD").is_file() and _is_real(common / "objects")
        if not (is_whole and is_within(common, trusted) and find_program("git", self._root)):
            return None
        name = os.path.relpath(common, self._root)
        if name not in self._views and len(self._views) < config.MAX_GIT_VIEWS:
            area = self._area / str(len(self._views))
            self._views[name] = View(common, area, self._store, self.tell)
            self._views[name].work = self._work.get(name, Work([], {}, {}))
        if name not in self._views or own not in (common, common / "worktrees" / own.name):
            return None
        prefix = "" if own == common else f"worktrees/{own.name}/"
        self._views[name].prefixes.add(prefix)
        return self._views[name], prefix

    def _sync(self, view: View, policy: Policy, moves_history: bool) -> bool:
        """Whether the view is ready. If not, commands get the real folder, read-only."""
        # A hidden file reads as empty, and `git add -A` would commit it so.
        hidden = [
            "/" + re.sub(r"[*?\[\\ \n]", r"\\\g<0>", os.path.relpath(path, top))
            for top in self._tops
            if common_folder(top) and os.path.samefile(common_folder(top) or top, view.real.path)
            for path in sorted(policy.hide)
            if is_within(path, [top])
        ]
        try:
            if not _is_real(view.real.path / "refs") or (view.real.path / "reftable").exists():
                raise OSError(0, "Corral cannot read this format of refs")
            view.sync(view.history if moves_history else view.real.path, hidden)
        except (OSError, *DAMAGE) as error:
            cause = getattr(error, "strerror", "it is damaged")
            if (text := f"{view.real.path} is read-only for commands: {cause}.") not in self._told:
                self.tell(text)
            return False
        return True

    def _submodules_of(self, view: View) -> list[Substitute]:
        """Read-only: one that was cloned into a view would be left without its history."""
        substitutes = []
        for name in (f"{prefix}modules" for prefix in sorted(view.prefixes)):
            real = view.real.path / name
            if _is_real(real) or any((top / ".gitmodules").exists() for top in self._tops):
                with view.folder.place(f"{name}/", creates=True):
                    source = real if _is_real(real) else view.history
                    substitutes.append(Substitute(str(source), str(real)))
        return substitutes


def _history_of(view: View) -> list[Substitute]:
    """Git LFS looks for its files beside the objects that a repository borrows."""
    names = (name for name in ("objects", "lfs") if _is_real(view.real.path / name))
    return [Substitute(str(view.real.path / name), str(view.history / name)) for name in names]


def _is_real(folder: Path) -> bool:
    return folder.is_dir() and folder.resolve() == folder
