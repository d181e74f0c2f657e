"""The one path check, which every tool goes through."""

import contextlib
import difflib
import itertools
import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import config
from workspace.copies import path_in_copy
from workspace.errors import Closed, ToolError
from workspace.file_rules import NO_RULES, FileRules
from workspace.ignore import walk
from workspace.links import is_on_another_machine
from workspace.repository import is_in_git_folder
from workspace.secrets.protected import is_secret, plain_spelling
from workspace.wording import list_names, printable

_ESCAPE = re.compile(r"\\(?:u[0-9a-f]{4}|U000[0-9a-f]{5}|x[0-9a-f]{2}|[nrt])")


def root_of(working_directory: str) -> Path:
    return Path(os.path.realpath(working_directory))


def name_in(working_directory: Path | str, path: Path) -> str:
    """A file's path in the workspace. For one outside, its name alone."""
    root = root_of(str(working_directory))
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name


def resolve(
    working_directory: str,
    path: str,
    action: str,
    follow_link: bool = True,
    rules: FileRules = NO_RULES,
) -> Path:
    """Return the real place of `path`, or refuse it. `action` is "read", "write to" and so on.

    With `follow_link=False`, a path that names a link stands for the link itself.
    """
    if "\0" in path:
        raise ToolError(f'Cannot {action} "{printable(path)}" as it holds a NUL character')
    root = root_of(working_directory)
    named = root / path_in_copy(root, _without_workspace_name(working_directory, path))
    if is_on_another_machine(named, root):
        raise ToolError(_outside(action, path))
    if os.name == "nt" and ":" in os.path.splitdrive(named)[1]:  # as in .env::$DATA
        raise ToolError(f'Cannot {action} "{path}" as no name can hold a colon on Windows')
    if "\\" in path and not os.path.lexists(named):
        named = _unescaped(named)
    is_link_itself = not follow_link and os.path.islink(named)
    if is_link_itself:
        target = Path(os.path.realpath(named.parent), named.name)
    else:
        target = Path(os.path.realpath(named))
    if not target.is_relative_to(root):
        raise Closed(_outside(action, path), target)
    # realpath gives up at a loop of links, and leaves the links after it unresolved.
    steps = target.parents if is_link_itself else (target, *target.parents)
    if any(map(os.path.islink, steps)):
        raise ToolError(f'Cannot {action} "{path}" as it leads through a loop of symbolic links')
    spellings = [place for place in (named, target) if place.is_relative_to(root)]
    if any(is_secret(root, place) for place in spellings):
        raise Closed(f'Cannot {action} "{path}" as it may hold secrets. Work without it.', target)
    if action == "write to" and any(_is_under_git(root, place) for place in spellings):
        raise ToolError(f'Cannot write to "{path}" as it belongs to .git or the like')
    matcher = rules.for_reading(root)
    if action == "write to":
        matcher = rules.matcher(root, "deny editing", "deny reading", "hide")
    for rule in filter(None, map(matcher.rule_over, spellings)):
        why = f"the user's rule {printable(rule.label)} forbids it"
        raise Closed(f'Cannot {action} "{path}" as {why}. Work without it.', target)
    return target


def resolve_to_read(
    working_directory: str,
    path: str,
    action: str,
    places: Iterable[str],
    rules: FileRules = NO_RULES,
) -> Path:
    """As `resolve`, but the person has opened `places` too. A secret in one stays closed."""
    try:
        return resolve(working_directory, path, action, rules=rules)
    except Closed as closed:
        root = root_of(working_directory)
        for place in map(root_of, places):
            if closed.place == place:
                return place
            stays_hidden = rules.hides(root, closed.place) and not rules.hides(root, place)
            if closed.place.is_relative_to(place) and not stays_hidden:
                with contextlib.suppress(Closed):
                    return resolve(str(place), str(closed.place), action)
        raise


def existing_file(
    working_directory: str, path: str, action: str, rules: FileRules = NO_RULES
) -> Path:
    target = resolve(working_directory, path, action, rules=rules)
    refuse_if_no_file(working_directory, target, path)
    return target


def refuse_if_no_file(working_directory: str, target: Path, path: str) -> None:
    if not os.path.isfile(target):
        hint = suggestion(working_directory, target) or _elsewhere(working_directory, target)
        raise ToolError(f'File not found or is not a regular file: "{path}"{hint}')


def suggestion(working_directory: str, missing: Path) -> str:
    """A hint that names the entry nearest to a missing one, or "" if none is near."""
    root = root_of(working_directory)
    if not missing.is_relative_to(root):
        return ""
    first, names = _first_missing(root, missing)
    compared = _look_alikes(first.name, names) or names[: config.MAX_NAMES_COMPARED]
    by_fold = {_fold(name): name for name in compared}
    near = difflib.get_close_matches(_fold(first.name), by_fold, n=1, cutoff=0.75)
    if not near:
        return ""
    guess = first.with_name(by_fold[near[0]]) / missing.relative_to(first)
    name = guess.relative_to(root).as_posix()
    if unicodedata.is_normalized("NFC", name) and unicodedata.is_normalized("NFC", first.name):
        return f'. Did you mean "{printable(name)}"?'
    return f'. Did you mean "{printable(name)}"? Spell it {printable(name, ascii_only=True)}'


def _elsewhere(working_directory: str, missing: Path) -> str:
    """A hint that names the files of this name in other folders, which saves a search."""
    root = root_of(working_directory)
    if os.path.lexists(missing) or not missing.is_relative_to(root):
        return ""
    entries = itertools.islice(walk(root, root), config.MAX_OUTLINE_FILES)
    paths = [path for path, entry in entries if entry.name == missing.name and not entry.is_dir()]
    ending = f"/{missing.relative_to(root).as_posix()}"
    paths = [path for path in paths if path.endswith(ending)] or paths
    names = list_names(paths, config.MAX_NAMES_IN_A_NOTICE)
    return f". Files of that name: {names}" if paths else ""


def has_twin(working_directory: str, missing: Path) -> bool:
    """Whether an existing name differs from this one in case or Unicode form alone."""
    first, names = _first_missing(root_of(working_directory), missing)
    return _fold(first.name) in map(_fold, names)


def look_alike(root: Path, missing: Path) -> str:
    """The path of an entry that a person could mistake for this new one, or ""."""
    first, names = _first_missing(root, missing)
    others = _look_alikes(first.name, names)
    return name_in(root, first.with_name(others[0])) if others else ""


def _look_alikes(name: str, names: list[str]) -> list[str]:
    letters = _letters(name)
    return [other for other in names if _letters(other) == letters]


def _letters(name: str) -> str:
    """Without what is easily misread: case, width, spaces, and the kind of dash or quote."""
    return re.sub(
        r"[^\w.+#]|(?<=[^\W_])_(?=[^\W_])", "", unicodedata.normalize("NFKC", name)
    ).casefold()


def _outside(action: str, path: str) -> str:
    hint = ". Use a path relative to it." if os.path.isabs(path) else ""
    return f'Cannot {action} "{path}" as it is outside the permitted working directory{hint}'


def _first_missing(root: Path, path: Path) -> tuple[Path, list[str]]:
    """The first step of `path` that does not exist, and the names that exist beside it."""
    if os.path.lexists(path) or path == root:
        return path, []
    while path.parent != root and not os.path.lexists(path.parent):
        path = path.parent
    try:
        return path, os.listdir(path.parent)
    except OSError:
        return path, []


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _without_workspace_name(working_directory: str, path: str) -> str:
    first, _, rest = path.replace(os.sep, "/").partition("/")
    root = root_of(working_directory)
    own_names = (root.name, os.path.basename(os.path.abspath(working_directory)))
    if first and first in own_names and not os.path.lexists(root / first):
        return rest.lstrip("/")
    return path


def _unescaped(named: Path) -> Path:
    plain = _ESCAPE.sub(lambda match: match[0].encode().decode("unicode_escape"), str(named))
    is_near = not is_on_another_machine(Path(plain), named)
    return Path(plain) if is_near and os.path.lexists(plain) else named


def _is_under_git(root: Path, place: Path) -> bool:
    # Windows ignores trailing dots and spaces; it and macOS ignore case.
    names = (plain_spelling(part).rstrip(". ") for part in place.relative_to(root).parts)
    return any(name in config.VERSION_CONTROL for name in names) or is_in_git_folder(place, root)
