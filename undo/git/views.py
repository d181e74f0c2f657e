"""Gives a command a view of each repository in its workspace, in place of the real one."""

import os
import re
import shlex
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from pathlib import Path

import config
from runs.saved.git_steps import GitStep, Objects
from runs.saved.store import Store
from sandbox.git_access import linked_git_folders
from sandbox.interface import Sandbox
from sandbox.places import is_within
from sandbox.policy import Gap, Policy, Repository, Substitute
from undo.git.runner import Runner, borrowed_objects, needed_to_read, running_git
from undo.git.view import Setup, View
from undo.git.view_settings import ViewSettings
from workspace.git_index import DAMAGE
from workspace.repository import common_folder, git_folder
from workspace.trusted_programs import find_program

# Git leaves no trace of a hook that it was told to skip, so this goes by the command's words.
_SKIPS_HOOKS = re.compile(
    r"--no-veri|\bcommit(\s+(\"[^\"]*\"|'[^']*'|[^\s;&|\"']+))*?\s+-[aqsv]*n"
    r"|(?i:hookspath|hook\.\S+\.enabled)=|\b(SKIP|HUSKY|LEFTHOOK)="
)
_NO_WORKTREE = (
    "git worktree add is refused in this repository, as the user's git could not use that folder. "
    "For a scratch copy: git clone --shared . /tmp/NAME. For a task of its own, with dependencies "
    "and a merge, the user can start Corral with --worktree NAME."
)
_GIT_CRYPT = (
    "git-crypt's key is closed to commands, so git fails wherever it must read an encrypted file. "
    "To open it: --allow-read {}"
)


class Views:
    def __init__(self, root: Path, area: Path, store: Store, warn: Callable[[str], None]) -> None:
        """`area` is a folder of the run's own. `warn` tells the person."""
        self._root = root
        self._area = area
        self._store = store
        self._warn = warn
        self.notes: list[str] = []  # for the model, with its next command's result
        self.sandbox: Sandbox | None = None  # that of the commands, once one has been confined
        self.hidden: Collection[str] = ()  # what the running command cannot reach
        self.views: dict[str, View] = {}  # by the real folder's path from the workspace
        self._skipped_hooks: dict[View, list[str]] = {}  # by the latest command
        self._steps: dict[str, list[GitStep]] = {}
        self._objects: dict[str, Objects] = {}
        self._settings: dict[View, tuple[object, ViewSettings]] = {}
        self._tops: dict[Path, None] = {}
        self._borrowed: dict[View, list[str]] = {}
        self._told: set[str] = set()

    @property
    def guard_the_real_ones(self) -> bool:
        """Whether no command can change a real repository."""
        return self.sandbox is not None and Gap.READ_ONLY_PARTS not in self.sandbox.gaps

    def load(self, steps: dict[str, list[GitStep]], objects: dict[str, Objects]) -> None:
        """Go on from what is on record, and read the user's settings anew."""
        self._steps = steps
        self._objects = objects
        self._settings.clear()
        for name in self.views:
            self._load(name)

    def add_views(
        self,
        policy: Policy,
        project: Path | None,
        sandbox: Sandbox,
        command: str,
        opened: Collection[str],  # the places that the user has opened by name
    ) -> Policy:
        self.sandbox = sandbox
        self.hidden = () if Gap.HIDDEN_FILES in sandbox.gaps else policy.hide
        views = self._ready_views(policy, project or self._root)
        if not views:
            return policy
        if re.search(r"\bworktree\s+add\b", command):
            self.notes.append(_NO_WORKTREE)
        read = [*policy.read, str(self._area)]
        read += [place for view in views for place in self._settings[view][1].readable]
        substitutes: list[Substitute] = []
        for view, worktrees in views.items():
            self._skipped_hooks[view] = self._hooks_skipped_by(command, view, read, policy)
            self._tell_of_closed_history(view, [*read, *policy.write])
            self._open_git_crypt(view, worktrees.values(), opened)
            if self._moves_history:
                substitutes += _history_of(view)
                substitutes += self._submodules_of(view, worktrees.values())
        # A check's second run works on a copy of the workspace, and must leave nothing in git.
        is_on_copy = policy.folder != self._root or policy.throwaway is not None
        is_writable = str(self._root) in policy.write and not is_on_copy
        return policy._replace(
            read=read,
            write=[*policy.write, *(str(view.lfs) for view in views)],
            substitutes=[*substitutes, *policy.substitutes],
            repositories=[
                Repository(view.real.path, view.folder.path, is_writable, worktrees)
                for view, worktrees in views.items()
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

    def skipped_hooks(self, view: View) -> list[str]:
        """Those of the user's that the latest command's git did not run."""
        if view in self._settings and view.has_other_hooks():
            return self._settings[view][1].hooks
        return self._skipped_hooks.get(view, [])

    def signs_commits(self, view: View) -> bool:
        return view in self._settings and self._settings[view][1].signs_commits

    @property
    def _moves_history(self) -> bool:
        """A view that is shown at the real folder's path needs the real history at another."""
        return self.sandbox is not None and Gap.SUBSTITUTES not in self.sandbox.gaps

    def _ready_views(self, policy: Policy, main: Path) -> dict[View, dict[Path, str]]:
        """Those that are in step with their repositories, each with its worktrees' prefixes."""
        inside = (Path(each).parent for each in policy.read_only if each.endswith("/.git"))
        self._tops |= dict.fromkeys([main, *sorted(inside, key=lambda top: len(top.parts))])
        trusted = [str(self._root), str(main / ".git"), *linked_git_folders(main)]
        worktrees: dict[View, dict[Path, str]] = {}
        for top in self._tops:
            if found := self._view_of(top, trusted):
                view, prefix = found
                worktrees.setdefault(view, {})[top] = prefix
        views = sorted(worktrees, key=lambda view: view.real.path)
        return {
            each: worktrees[each] for each in views if self._sync(each, worktrees[each], policy)
        }

    def _hooks_skipped_by(
        self, command: str, view: View, read: list[str], policy: Policy
    ) -> list[str]:
        settings = self._settings[view][1]
        if _SKIPS_HOOKS.search(command):
            return settings.hooks
        return [each for each in settings.needed if not _is_open(each, read, policy.hide)]

    def _tell_once(self, text: str) -> None:
        if text not in self._told:
            self.tell(text)

    def _load(self, name: str) -> None:
        self.views[name].steps = self._steps.get(name, [])
        self.views[name].objects = self._objects.get(name, {})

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
        if name not in self.views and len(self.views) < config.MAX_GIT_VIEWS:
            area = self._area / str(len(self.views))
            area.mkdir(0o700, parents=True, exist_ok=True)
            self.views[name] = View(common, area, self._store, self.tell, self._running_git)
            self._load(name)
        if name not in self.views or own not in (common, common / "worktrees" / own.name):
            return None
        return self.views[name], "" if own == common else f"worktrees/{own.name}/"

    def _running_git(self, view: View, tops: Collection[Path]) -> AbstractContextManager[Runner]:
        assert self.sandbox
        read = [str(view.area), str(view.real.path), *needed_to_read(view.real.path, self._root)]
        write = [view.folder.path, view.clean.path]
        history = _history_of(view) if self._moves_history else []
        return running_git(self.sandbox, self._root, [*read, *tops], write, history)

    def _sync(self, view: View, worktrees: dict[Path, str], policy: Policy) -> bool:
        """Whether the view is ready. If not, commands get the real folder, read-only."""
        excluded = []
        hidden = []
        undiffed = []
        for top, prefix in worktrees.items():
            for path in sorted(each for each in policy.hide if is_within(each, [top])):
                name = os.path.relpath(path, top)
                # A hidden file reads as empty or missing, and `git add -A` would commit it so.
                excluded.append("/" + re.sub(r"[*?\[\\ \n]", r"\\\g<0>", name))
                if path in policy.pinned:  # a rule hides it, so `git log -p` must not print it
                    # An attribute's pattern ends at a space, however that is escaped.
                    pattern = "/" + re.sub(r"\s", "?", re.sub(r"[*?\[\\]", r"\\\g<0>", name))
                    undiffed += [f"{pattern} -diff", f"{pattern}/** -diff"]
                if path in self.hidden:
                    hidden.append(f"{prefix}index:{name}")
        try:
            if not _is_real(view.real.path / "refs"):
                raise OSError(0, "its refs are kept elsewhere")
            settings = self._settings_of(view, worktrees, policy)
            history = view.history if self._moves_history else view.real.path
            prefixes = {prefix: top for top, prefix in worktrees.items()}
            view.sync(Setup(history, prefixes, settings.files, excluded, hidden, undiffed))
        except (OSError, *DAMAGE) as error:
            cause = getattr(error, "strerror", "it is damaged")
            self._tell_once(f"{view.real.path} is read-only for commands: {cause}.")
            return False
        return True

    def _tell_of_closed_history(self, view: View, opened: list[str]) -> None:
        """It is not opened unasked, as a command can make a repository that names any other."""
        if view not in self._borrowed:
            self._borrowed[view] = borrowed_objects(view.real.path)
        for place in self._borrowed[view]:
            if not is_within(place, map(os.path.realpath, opened)):
                self._tell_once(
                    f"{view.real.path} borrows its history from a closed folder, so git will "
                    f"fail. --allow-read {shlex.quote(place)} opens it."
                )

    def _settings_of(self, view: View, worktrees: dict[Path, str], policy: Policy) -> ViewSettings:
        real = view.real.path
        names = ["config", "hooks", *(f"{prefix}config.worktree" for prefix in worktrees.values())]
        times = [(real / name).stat().st_ctime_ns for name in names if (real / name).exists()]
        if view not in self._settings or self._settings[view][0] != (worktrees, times):
            writable = [str(self._root), *policy.write]
            settings = ViewSettings(real, worktrees, writable, view.area)
            self._settings[view] = (worktrees, times), settings
        return self._settings[view][1]

    def _open_git_crypt(
        self, view: View, prefixes: Collection[str], opened: Collection[str]
    ) -> None:
        """Its key decrypts all of the history too, so the user must open that by name."""
        for name in (f"{prefix}git-crypt" for prefix in prefixes):
            keys = view.real.listing(f"{name}/keys/")
            is_open = any(is_within(os.path.realpath(p), [view.real.path / name]) for p in opened)
            if keys and not is_open:
                self._tell_once(_GIT_CRYPT.format(view.real.path / name))
            for key in (f"{name}/keys/{each}" for each in keys):
                if is_open:
                    view.folder.write(key, view.real.read(key))
                else:
                    view.folder.remove(key)

    def _submodules_of(self, view: View, prefixes: Collection[str]) -> list[Substitute]:
        """Read-only: one that was cloned into a view would be left without its history."""
        substitutes = []
        for name in (f"{prefix}modules" for prefix in sorted(prefixes)):
            real = view.real.path / name
            if _is_real(real) or any((top / ".gitmodules").exists() for top in self._tops):
                view.folder.make_folder(name)
                source = real if _is_real(real) else view.history
                substitutes.append(Substitute(str(source), str(real)))
        return substitutes


def _history_of(view: View) -> list[Substitute]:
    """Git LFS looks for its files beside the objects that a repository borrows."""
    names = (name for name in ("objects", "lfs") if _is_real(view.real.path / name))
    return [Substitute(str(view.real.path / name), str(view.history / name)) for name in names]


def _is_open(hook: str, read: list[str], hidden: Collection[str]) -> bool:
    if not os.path.isabs(hook):
        return True  # it is a setting, and git fails if its command cannot start
    real = os.path.realpath(hook)
    return is_within(real, map(os.path.realpath, read)) and not is_within(real, hidden)


def _is_real(folder: Path) -> bool:
    return folder.is_dir() and folder.resolve() == folder
