"""Gives a command a view of each repository in its workspace, in place of the real one."""

import os
import re
import shlex
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import config
from runs.saved.store import Store
from sandbox.git_access import linked_git_folders
from sandbox.grants import Grants, Mount, is_within
from undo.git.view import View, Work
from workspace.git_index import DAMAGE
from workspace.repository import common_folder, git_folder
from workspace.trusted_programs import find_program

RunLine = Callable[[str, list[str], Grants], object]  # runs one of our own shell lines, confined

# Where nothing can be mounted, this stands first on PATH. GIT_DIR cannot simply be set for the
# whole command, as it would also catch the repositories that a project's tests make.
_WRAPPER = """#!/bin/sh
git={git}; folder=.; last=
for word; do
    case $last:$word in
        -C:*) folder=$(cd "$folder" && cd "$word" && pwd) ;;
        -c:*) ;;
        *:init | *:clone | *:--git-dir* | *:--work-tree* | *:--bare) exec "$git" "$@" ;;
        *:-*) ;;
        *) break ;;
    esac
    last=$word
done 2> /dev/null
[ -n "$GIT_DIR" ] || case $("$git" -C "$folder" rev-parse --absolute-git-dir 2> /dev/null) in
{cases}
esac
exec "$git" "$@"
"""
_CASE = "{}) export GIT_DIR={} GIT_WORK_TREE={} ;;"


class Views:
    def __init__(self, root: Path, area: Path, store: Store, warn: Callable[[str], None]) -> None:
        """`area` is a folder of the run's own. `warn` tells the person."""
        self._root, self._area, self._store, self._warn = root, area, store, warn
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
        self,
        grants: Grants,
        variables: dict[str, str],
        project: Path | None,
        can_mount: bool,
        run_line: RunLine,
    ) -> Grants:
        """The grants with the views added. It may change PATH in `variables`."""
        self.guard_the_real_ones, self.hidden = can_mount, grants.hidden if can_mount else ()
        main = project or self._root
        inside = (Path(each).parent for each in grants.read_only if each.endswith("/.git"))
        self._tops |= dict.fromkeys([main, *sorted(inside, key=lambda top: len(top.parts))])
        trusted = [str(self._root), str(main / ".git"), *linked_git_folders(main)]
        worktrees = {top: found for top in self._tops if (found := self._view_of(top, trusted))}
        views = [view for view, _ in worktrees.values()]
        views = [v for v in sorted(set(views), key=lambda v: v.real.path) if self._sync(v, grants)]
        if not views:
            return grants
        # A check's second run works on a copy of the workspace, and must leave nothing in git.
        is_writable = str(self._root) in grants.writable and grants.root == self._root
        is_writable &= all(overlay.place != str(self._root) for overlay in grants.overlays)
        grants = grants._replace(readable=[*grants.readable, str(self._area)])
        history = [mount for view in views for mount in _history_of(view)] if can_mount else []

        def run(view: View, line: str, arguments: list[str]) -> None:
            only = Grants(view.clean, grants.readable, [str(view.clean)], mounts=history)
            run_line(line, [str(view.folder.path / "objects"), *arguments], only)

        self._run = run
        writable, mounts = [*grants.writable, *(str(view.lfs) for view in views)], list(history)
        if can_mount:
            for view in views:
                mounts.append(Mount(str(view.folder.path), str(view.real.path), is_writable))
                mounts += self._submodules_of(view)
        else:
            writable += [str(view.folder.path) for view in views if is_writable]
            cases = (
                _CASE.format(
                    *map(_quoted, (view.real.path / prefix, view.folder.path / prefix, top))
                )
                for top, (view, prefix) in worktrees.items()
                if view in views
            )
            variables["PATH"] = f"{self._write_wrapper(*cases)}:{variables['PATH']}"
        return grants._replace(writable=writable, mounts=[*mounts, *grants.mounts])

    def take_notes(self) -> str:
        notes, self.notes = self.notes, []
        return " ".join(dict.fromkeys(notes))

    def tell(self, text: str) -> None:
        """Tell both the model and the person."""
        self.notes.append(text)
        if text not in self._told:
            self._told.add(text)
            self._warn(f"Git: {text}")

    def _view_of(self, top: Path, trusted: list[str]) -> tuple[View, str] | None:
        """The view, and the worktree's prefix in it. A command may have written `.git` itself."""
        own, common = git_folder(top), common_folder(top)
        if own is None or common is None:
            return None
        own, common = own.resolve(), common.resolve()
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

    def _sync(self, view: View, grants: Grants) -> bool:
        """Whether the view is ready. If not, commands get the real folder, read-only."""
        # A hidden file reads as empty, and `git add -A` would commit it so.
        hidden = [
            "/" + re.sub(r"[*?\[\\ \n]", r"\\\g<0>", os.path.relpath(path, top))
            for top in self._tops
            if common_folder(top) and os.path.samefile(common_folder(top) or top, view.real.path)
            for path in sorted(grants.hidden)
            if is_within(path, [top])
        ]
        try:
            if not _is_real(view.real.path / "refs") or (view.real.path / "reftable").exists():
                raise OSError(0, "Corral cannot read this format of refs")
            view.sync(view.history if self.guard_the_real_ones else view.real.path, hidden)
        except (OSError, *DAMAGE) as error:
            cause = getattr(error, "strerror", "it is damaged")
            if (text := f"{view.real.path} is read-only for commands: {cause}.") not in self._told:
                self.tell(text)
            return False
        return True

    def _submodules_of(self, view: View) -> list[Mount]:
        """Read-only: one that was cloned into a view would be left without its history."""
        mounts = []
        for name in (f"{prefix}modules" for prefix in sorted(view.prefixes)):
            real = view.real.path / name
            if _is_real(real) or any((top / ".gitmodules").exists() for top in self._tops):
                with view.folder.place(f"{name}/", creates=True):
                    mounts.append(Mount(str(real if _is_real(real) else view.history), str(real)))
        return mounts

    def _write_wrapper(self, *cases: str) -> Path:
        program = self._area / "bin" / "git"
        git = _quoted(find_program("git", self._root))
        text = _WRAPPER.format(git=git, cases="\n".join(cases))
        if not program.exists() or program.read_text() != text:
            program.parent.mkdir(exist_ok=True)
            program.write_text(text)
            program.chmod(0o700)
        return program.parent


def _history_of(view: View) -> list[Mount]:
    """Git LFS looks for its files beside the objects that a repository borrows."""
    names = (name for name in ("objects", "lfs") if _is_real(view.real.path / name))
    return [Mount(str(view.real.path / name), str(view.history / name)) for name in names]


def _is_real(folder: Path) -> bool:
    return folder.is_dir() and folder.resolve() == folder


def _quoted(path: object) -> str:
    return shlex.quote(str(path))
