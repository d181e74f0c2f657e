"""Tells whether a file that the person has trusted is still the same."""

import contextlib
import hashlib
from pathlib import Path


def digest_of(path: Path) -> str:
    """It is "" for a missing file. It covers the right to run, without which no guard starts."""
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            return f"{digest}+x" if path.stat().st_mode & 0o100 else digest
    return ""
