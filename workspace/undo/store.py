"""File contents kept for undo, compressed and named by their SHA-256."""

import contextlib
import hashlib
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from workspace.files.atomic import open_private

_GZIP = 31  # zlib's name for the format that `zcat` reads
_BLOCK_BYTES = 2**20


class StoreError(Exception):
    """The store cannot be written, or has lost something. Not to be taken for a workspace error."""


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, digest: str) -> str:
        return f"{self.folder}{os.sep}{digest}"

    def add(self, data: bytes, durable: bool = False) -> str:
        digest = hashlib.sha256(data).hexdigest()
        return digest if self._has(digest) else self._add_blocks([data], durable)

    def add_file(self, path: str, durable: bool = False) -> str:
        with open(path, "rb") as file:
            first = file.read(_BLOCK_BYTES)
            if len(first) < _BLOCK_BYTES:
                return self.add(first, durable)
            file.seek(0)
            return self._add_blocks(iter(lambda: file.read(_BLOCK_BYTES), b""), durable)

    def blocks(self, digest: str) -> Iterator[bytes]:
        """Yield the content; raise at the end if it is not what was stored."""
        hasher, inflater = hashlib.sha256(), zlib.decompressobj(_GZIP)
        try:
            with open(self.path(digest), "rb") as file:
                while not inflater.eof:
                    packed = inflater.unconsumed_tail or file.read(_BLOCK_BYTES)
                    block = inflater.decompress(packed, _BLOCK_BYTES)
                    if not packed and not block:
                        break
                    hasher.update(block)
                    yield block
        except (OSError, zlib.error):
            pass
        if hasher.hexdigest() != digest:
            raise StoreError(f"the saved copy {self.path(digest)} is missing or damaged")

    def read(self, digest: str) -> bytes:
        return b"".join(self.blocks(digest))

    def keep_only(self, digests: set[str]) -> None:
        for name in set(os.listdir(self.folder)) - digests:
            os.unlink(self.path(name))

    def _has(self, digest: str) -> bool:
        try:
            return os.stat(self.path(digest)).st_size > 0  # a power cut can leave an empty file
        except OSError:
            return False

    def _add_blocks(self, blocks: Iterable[bytes], durable: bool) -> str:
        hasher, deflater = hashlib.sha256(), zlib.compressobj(1, wbits=_GZIP)
        temporary = self.path(f"new-{os.getpid()}")
        try:
            with open(temporary, "wb", opener=open_private) as file:
                for block in blocks:
                    hasher.update(block)
                    file.write(deflater.compress(block))
                file.write(deflater.flush())
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(temporary, self.path(hasher.hexdigest()))
        except OSError as error:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
            raise StoreError(f"{self.folder} cannot be written ({error.strerror})") from error
        return hasher.hexdigest()
