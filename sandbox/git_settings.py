"""The user's git settings as commands get them: resolved by git, and without credentials.

A repository's own settings may have been written by a command, after a `git init`. So they open
much less of the machine than the user's global ones do.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import config
from sandbox.credentials import without_url_credentials
from sandbox.places import can_be_redirected, is_too_wide, is_within
from workspace.copies import copy_holding
from workspace.files.text import start_of
from workspace.git_config import Setting, is_true, list_settings, settings_text
from workspace.repository import git_folder, user_git_folder
from workspace.secrets.masking import Masker
from workspace.secrets.protected import is_secret_file

# The hooks that can stop or change a commit, and those that follow one or a checkout.
HOOK_NAMES = (
    "pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "pre-merge-commit",
    "post-merge", "pre-rebase", "post-rewrite", "post-checkout", "applypatch-msg",
    "pre-applypatch", "post-applypatch", "reference-transaction", "post-index-change",
)  # fmt: skip
COMMAND_KEY = re.compile(
    r"hook\..+\.command|filter\..+\.(clean|smudge|process)|merge\..+\.driver"
    r"|diff\..+\.(textconv|command)|diff\.external|core\.fsmonitor"
)
# No key for signing is at hand, and upkeep would outlive its command.
TURNED_OFF = [
    Setting("commit.gpgsign", "false"),
    Setting("tag.gpgsign", "false"),
    Setting("tag.forcesignannotated", "false"),
    Setting("gc.auto", "0"),
    Setting("maintenance.auto", "false"),
    Setting("core.fsmonitor", "false"),
]
_CREDENTIAL_KEY = re.compile(
    r"credential\..*|(?!alias\.).*\.[\w-]*"
    r"(header|pass|passwd|password|passphrase|token|secret|key|cookiefile|auth)"
)
_FILE_KEYS = ("core.excludesfile", "core.attributesfile", "commit.template", "blame.ignorerevsfile")
_HARMLESS_FILE = re.compile(r"(?i)ignore|exclude|attributes|message|template")
# Other programs' files have the same syntax. From one that a repository includes, only these pass.
_GIT_SECTIONS = re.compile(
    r"(user|author|committer|core|commit|tag|alias|filter|diff|merge|rebase|pull|branch|hook|lfs"
    r"|init|status|log|format|apply|rerere|stash|checkout|submodule|trailer|i18n|gpg)\..*"
)
_OF_THE_USER = ("", "system", "global")
_OF_THE_REPOSITORY = ("local", "worktree")
_VARIABLES = {
    "GIT_AUTHOR_NAME": "author.name",
    "GIT_AUTHOR_EMAIL": "author.email",
    "GIT_COMMITTER_NAME": "committer.name",
    "GIT_COMMITTER_EMAIL": "committer.email",
}


class GitSettings:
    """Those of one worktree, or with no `git_folder`, those that hold outside any repository."""

    def __init__(self, git_folder: Path | None, writable: Sequence[str]) -> None:
        """`writable` holds the places that commands can change, the workspace first."""
        self._git_folder = git_folder
        self._writable = writable
        self._root = Path(writable[0])
        self.readable: list[str] = []  # the files that the settings name, and git will need
        self.hooks: list[str] = []  # what the user's git would run: files, and settings' keys
        self.hook_files: list[str] = []  # those in the home folder that the hooks name
        self.by_branch: dict[Setting, list[Setting]] = {}  # an `onbranch` include: what it holds
        listed = _settings_in_effect(git_folder, self._root)
        self._values = {each.key: each for each in listed}
        self.kept = [Setting("user.email", os.environ["EMAIL"])] if os.environ.get("EMAIL") else []
        self.kept += self._resolved(listed, self._first_files(listed))
        for variable, key in _VARIABLES.items():
            if os.environ.get(variable):
                self.kept.append(Setting(key, os.environ[variable], "command"))
        for key, name in (("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")):
            if key not in self._values and (usual := user_git_folder() / name).is_file():
                self.kept.insert(0, self._with_place(Setting(key, str(usual), "global")))

    def of_scope(self, *scopes: str) -> list[Setting]:
        return [each for each in self.kept if each.scope in scopes]

    def is_on(self, key: str) -> bool:
        return key in self._values and is_true(self._values[key].value)

    def strict_filters(self) -> list[Setting]:
        """Git passes over a filter that cannot start, and would commit what it should remove."""
        added = []
        for key, setting in self._values.items():
            name, _, kind = key.rpartition(".")
            if name.startswith("filter.") and kind in ("clean", "process") and setting.value:
                added.append(Setting(f"{name}.required", "true"))
                if kind == "clean" and f"{name}.smudge" not in self._values:
                    added.append(Setting(f"{name}.smudge", "cat"))
        return added

    def open_hooks(self, top: Path, usual_folder: Path) -> None:
        """Add the hooks of the worktree at `top` to `hooks`, and to `readable` where safe."""
        named = self._values.get("core.hookspath")
        folder = top / os.path.expanduser(named.value) if named else usual_folder
        is_users = any(each.key == "core.hookspath" for each in self.of_scope("system", "global"))
        is_users &= named is not None and named.scope not in _OF_THE_REPOSITORY
        if is_users:
            self._open(str(folder))  # all of it, as hooks share scripts and patterns
        self.hooks += [key for key in self._values if re.fullmatch(r"hook\..+\.command", key)]
        for hook in (str(folder / name) for name in HOOK_NAMES):
            if _is_program(hook):
                self.hooks.append(hook)
                # A view has its own copy of the usual folder, where only a link leads outside.
                place = os.path.realpath(hook) if folder == usual_folder else hook
                if not is_within(place, [usual_folder]):
                    self._open(place)
                for file in _files_in_home(hook):
                    self.hook_files.append(file)
                    if is_users and _is_program(file):  # another kind of file may hold a key
                        self._open(file)

    def _first_files(self, listed: list[Setting]) -> set[str]:
        """The files that git reads without an include."""
        first_of_scope = {each.scope: each.file for each in reversed(listed)}
        files = [*first_of_scope.values(), os.path.expanduser("~/.gitconfig")]
        return {os.path.realpath(file) for file in files if file}

    def _resolved(self, listed: list[Setting], first_files: set[str]) -> Iterator[Setting]:
        """Included settings take the place of the line that includes them."""
        trusted = set(first_files)
        changeable: set[str] = set()
        for setting in listed:
            file = os.path.realpath(setting.file) if setting.file else ""
            is_included = bool(file) and file not in first_files
            if file in changeable:  # a confined git reads it, so that it can include nothing closed
                changeable.remove(file)
                yield Setting("include.path", file, setting.scope)
            elif file and file not in trusted:
                continue
            elif setting.is_include:
                target = setting.included_file
                if self._is_changeable(target):
                    changeable.add(os.path.realpath(target))
                elif setting.key.startswith("includeif.onbranch:"):
                    yield from self._for_a_branch(setting)
                else:
                    trusted.add(os.path.realpath(target))
            elif is_included and setting.scope in _OF_THE_REPOSITORY:
                if _GIT_SECTIONS.fullmatch(setting.key):
                    yield from self._without_credentials(setting)
            else:
                yield from self._without_credentials(setting)

    def _for_a_branch(self, include: Setting) -> Iterator[Setting]:
        """This condition stays in force, as a command can switch branches."""
        if self._git_folder and include not in self.by_branch:
            self.by_branch[include] = []
            listed = list_settings(self._git_folder, self._root, include.included_file)
            listed = [each._replace(scope=include.scope) for each in listed]
            found = self._resolved(listed, {os.path.realpath(include.included_file)})
            self.by_branch[include] = [each for each in found if _GIT_SECTIONS.fullmatch(each.key)]
            yield include

    def _without_credentials(self, setting: Setting) -> Iterator[Setting]:
        key = without_url_credentials(setting.key)
        value = without_url_credentials(setting.value)
        line = f"{key} {value}"
        if not _CREDENTIAL_KEY.fullmatch(key) and Masker({}).mask(line) == line:
            yield self._with_place(setting._replace(key=key, value=value))

    def _with_place(self, setting: Setting) -> Setting:
        """Open what it names. A command's home is another folder, so `~` is written out."""
        path = os.path.expanduser(setting.value)
        is_users = setting.scope not in _OF_THE_REPOSITORY
        if setting.key in _FILE_KEYS:
            if os.path.isfile(path) and (is_users or _HARMLESS_FILE.search(os.path.basename(path))):
                self._open(path)
            return setting._replace(value=path)
        if setting.key == "core.hookspath":
            return setting._replace(value=path)
        if COMMAND_KEY.fullmatch(setting.key):
            for word in words_of(setting.value):
                if _is_program(word) or (is_users and os.path.isfile(word)):
                    self._open(word)
            home = shlex.quote(os.path.expanduser("~"))
            return setting._replace(value=re.sub(r"(?<!\S)~(?=/)", lambda _: home, setting.value))
        return setting

    def _open(self, path: str) -> bool:
        is_closed = is_too_wide(path) or is_secret_file(os.path.realpath(path))
        if not os.path.isabs(path) or is_closed or self._is_changeable(path):
            return False
        self.readable.append(path)
        return True

    def _is_changeable(self, path: str) -> bool:
        in_git_folder = self._git_folder and is_within(os.path.realpath(path), [self._git_folder])
        return not in_git_folder and can_be_redirected(path, self._writable)


def _settings_in_effect(folder: Path | None, root: Path) -> list[Setting]:
    """A --worktree copy gets the user's settings for its project, as `includeIf` goes by paths."""
    listed = list_settings(folder, root)
    if folder is None or (copy := copy_holding(folder)) is None:
        return listed
    original = Path(copy.to_project(folder))
    if original.is_file():  # the project is a worktree of git's
        original = git_folder(original.parent) or original
    users = [each for each in list_settings(original, root) if each.scope in _OF_THE_USER]
    return users + [each for each in listed if each.scope not in _OF_THE_USER]


def global_settings(writable: Sequence[str]) -> tuple[str, list[str]]:
    """A command's ~/.gitconfig, and the places that it must be able to read for that."""
    settings = GitSettings(None, writable)
    settings.open_hooks(Path(writable[0]), Path(os.devnull))
    kept = settings.of_scope("", "global", "command")
    added = [each for each in TURNED_OFF if settings.is_on(each.key)]
    return settings_text(kept + added), settings.readable


def words_of(command: str) -> list[str]:
    """Those that could be paths."""
    line = re.sub(r"\$HOME\b|\$\{HOME\}", "~", command)
    try:
        words = shlex.split(line)
    except ValueError:
        words = line.split()
    return [os.path.expanduser(word) for word in words]


def _files_in_home(script: str) -> list[str]:
    text = os.fsdecode(start_of(script, config.MAX_SETTINGS_BYTES) or b"")
    home = os.path.expanduser("~")
    names = re.findall(rf"(?:~|\$HOME|\$\{{HOME\}}|{re.escape(home)})\"?(/[\w./@+-]+)", text)
    return [home + name for name in dict.fromkeys(names) if os.path.isfile(home + name)]


def _is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK | os.R_OK)
