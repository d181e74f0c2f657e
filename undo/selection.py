"""Which files an undo, a redo or a diff is limited to."""

import contextlib
import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from runs.saved.effects import Effects
from runs.saved.entries import Change, folders_above, is_among
from runs.stop import Stop
from workspace.wording import printable


def resolve_paths(root: Path, typed: Sequence[str], effects: Effects, verb: str) -> list[str]:
    """The paths from the workspace that the person means. Each must concern some change."""
    paths = []
    for text in typed:
        candidates = list(meanings(root, text))
        if not candidates:
            raise Stop(f"{printable(text)} is outside the workspace, {root}.", "usage")
        path = next((each for each in candidates if concerns(effects, [each])), None)
        if path is None:
            advice = "--diff and /diff show what changed"
            raise Stop(f"there is no change to {printable(text)} to {verb}. {advice}.")
        paths.append(path)
    return [] if "" in paths else sorted(set(paths))


def paths_in_line(root: Path, line: str) -> list[str]:
    """As typed after /undo. A name with spaces needs quotes only if its file is gone."""
    if line and os.path.lexists(root / line):
        return [line]
    try:
        words = shlex.split(line, posix=os.name != "nt")
    except ValueError:  # an apostrophe in a name
        return [line]
    return [word.strip('"') for word in words]


def concerns(effects: Effects, only: Sequence[str]) -> bool:
    """What may be the person's own counts only if it is named exactly."""
    return (
        any(is_selected(change.path, only, effects) for change in effects.changes)
        or any(is_selected(folder, only, effects) for folder in effects.inside)
        or any(change.path in only for change in (*effects.unclaimed, *effects.shared))
    )


def is_selected(path: str, only: Sequence[str], effects: Effects) -> bool:
    """A generated folder stands for all in it, so it is selected by any path there."""
    if is_among(path, only):
        return True
    return path in effects.inside and any(each.startswith(f"{path}/") for each in only)


def with_other_names(only: Sequence[str], renames: dict[str, Change]) -> list[str]:
    """Half of a rename would leave the file twice, or not at all."""
    pairs = ((path, deletion.path) for path, deletion in renames.items())
    partners = {p for pair in pairs if any(is_among(each, only) for each in pair) for p in pair}
    return sorted({*only, *(path for path in partners if not is_among(path, only))})


def narrow(changes: Iterable[Change], only: Sequence[str]) -> list[Change]:
    """The changes to those paths, and the making and removing of the folders above them."""
    chosen = set(only)
    above = {folder for path in only for folder in folders_above(path)}
    return [
        change
        for change in changes
        if is_among(change.path, chosen)
        or (change.path in above and change.is_folder and not (change.before and change.after))
    ]


def selector(only: Sequence[str], effects: Effects) -> Callable[[str], bool]:
    return lambda path: not only or is_selected(path, only, effects)


def meanings(root: Path, text: str) -> Iterable[str]:
    """From the current folder, as in a shell, or from the workspace, as Corral prints paths."""
    for spelling in dict.fromkeys((text, os.path.expanduser(text), text.removeprefix("@"))):
        for start in (Path.cwd(), root):
            with contextlib.suppress(ValueError):
                folder, name = os.path.split(os.path.normpath(start / spelling))
                place = Path(os.path.realpath(folder), name)  # a link that is named stays itself
                if os.path.realpath(place) == str(root):
                    yield ""
                else:
                    yield place.relative_to(root).as_posix()
