"""Leads the file tools to the temporary folder that the model's commands share."""

import os
from collections.abc import Iterable
from pathlib import Path

from sandbox.places import is_within


def place_in_shared_tmp(
    path: str, shared: Path, is_at_tmp: bool, real_places: Iterable[str]
) -> str | None:
    """The path from `shared` to the file that a command would reach by `path`, if it is in there.

    `real_places` are those that commands see as they are, even below /tmp.
    """
    if not os.path.isabs(path):
        return None
    path = os.path.normpath(path)
    if is_within(path, [shared]):
        return os.path.relpath(path, shared)
    if not (is_at_tmp and is_within(path, ["/tmp"])):
        return None
    top = os.path.join("/tmp", os.path.relpath(path, "/tmp").split(os.sep)[0])
    if any(is_within(place, [top]) or is_within(top, [place]) for place in real_places):
        return None
    return os.path.relpath(path, "/tmp")
