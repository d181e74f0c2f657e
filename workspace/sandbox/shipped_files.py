"""Tells a key that came with an installed Python package, such as a test server's, from a secret.

The package's RECORD must hold the file's hash. A command can write a RECORD, but cannot know
the hash of a file that is hidden from it.
"""

import base64
import contextlib
import hashlib
from collections.abc import Iterable
from pathlib import Path

import config
from workspace.files.stamps import Stamp, stamp_of
from workspace.files.text import start_of


class ShippedFiles:
    def __init__(self) -> None:
        self._known: dict[tuple[str, Stamp], bool] = {}

    def left_out_of(self, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if not self._is_shipped(path)]

    def _is_shipped(self, path: str) -> bool:
        folder, found, name = path.rpartition("/site-packages/")
        with contextlib.suppress(OSError):
            if found and Path(path).is_file():
                key = path, stamp_of(Path(path).stat())
                if key not in self._known:
                    self._known[key] = _is_on_record(Path(folder + found), name)
                return self._known[key]
        return False


def _is_on_record(packages: Path, name: str) -> bool:
    with open(packages / name, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
    row = f"{name},sha256=".encode(errors="replace") + base64.urlsafe_b64encode(digest).rstrip(b"=")
    records = packages.glob("*.dist-info/RECORD")
    return any(row in (start_of(record, config.MAX_SETTINGS_BYTES) or b"") for record in records)
