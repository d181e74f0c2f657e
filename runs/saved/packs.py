"""Many contents in one file, since making a file costs far more than filling it.

A pack holds the contents, then a JSON index, then the index's length in eight bytes.
"""

import json
import os

from workspace.files.atomic import open_private

Index = dict[str, list[int]]  # digest: [offset, size]

PACK_PREFIX = "pack-"
_LENGTH_BYTES = 8
_BUFFER_BYTES = 2**20


class PackWriter:
    def __init__(self, path: str) -> None:
        self.path = path
        self.index: Index = {}
        self.file = open(path, "wb", _BUFFER_BYTES, opener=open_private)  # noqa: SIM115
        self._size = 0

    def add(self, digest: str, data: bytes) -> None:
        self.file.write(data)
        self.index[digest] = [self._size, len(data)]
        self._size += len(data)

    def finish(self, durable: bool) -> None:
        index = json.dumps(self.index, separators=(",", ":")).encode()
        self.file.write(index + len(index).to_bytes(_LENGTH_BYTES))
        self.file.flush()
        if durable:
            os.fsync(self.file.fileno())
        self.file.close()


def read_index(path: str) -> Index:
    """A damaged pack counts as empty."""
    try:
        with open(path, "rb") as file:
            end = file.seek(-_LENGTH_BYTES, os.SEEK_END)
            length = int.from_bytes(file.read())
            file.seek(end - length)
            index = json.loads(file.read(length))
    except (OSError, ValueError, OverflowError):
        return {}
    return index if isinstance(index, dict) else {}
