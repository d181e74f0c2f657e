"""Reads a file that a script may have made huge, or swapped for a pipe that never ends."""

import os
from pathlib import Path


def start_of(path: Path | str, most_bytes: int) -> bytes | None:
    """None if there is no regular file. One that cannot be read raises OSError."""
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return file.read(most_bytes)
