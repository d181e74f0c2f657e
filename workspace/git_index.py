"""Reads git's index, as gitformat-index(5) describes it.

dulwich 1.2 cannot stand in: it reads no split index, and misreads long names in version 4.
"""

import hashlib
import re
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

SUBMODULE = 0o160000
SPARSE_FOLDER = 0o040000
DAMAGE = (ValueError, LookupError, struct.error)  # what reading a damaged index raises
_EXTENDED = 0x4000
_NAME_LENGTH = 0xFFF


class IndexEntry(NamedTuple):
    path: bytes
    mode: int
    name: bytes  # the object's hash
    flags: int  # the extended flags are in the upper half


def read_index(read: Callable[[str], bytes], hash_name: str) -> list[IndexEntry]:
    """`read` gives the content of a file in git's folder."""
    size = hashlib.new(hash_name).digest_size
    entries, link = _parse(read("index"), size)
    if not any(link[:size]):
        return entries
    # A split index: most entries are in a second file, and this one deletes or replaces some.
    shared, _ = _parse(read(f"sharedindex.{link[:size].hex()}"), size)
    second_bitmap = size + 12 + 8 * int.from_bytes(link[size + 4 : size + 8])
    deleted = set(_set_bits(link[size:], len(shared)))
    for place, entry in zip(_set_bits(link[second_bitmap:], len(shared)), entries, strict=False):
        shared[place] = entry._replace(path=shared[place].path)
    kept = [entry for place, entry in enumerate(shared) if place not in deleted]
    return kept + [entry for entry in entries if entry.path]


def hash_name_in(settings: bytes) -> str:
    """From a repository's own `config`. Git takes this setting from no other file."""
    return "sha256" if re.search(rb"(?im)^\s*objectformat\s*=\s*\"?sha256", settings) else "sha1"


def _parse(data: bytes, hash_size: int) -> tuple[list[IndexEntry], bytes]:
    """The entries, and the "link" extension if there is one."""
    signature, version, count = struct.unpack_from(">4sII", data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("not an index")
    layout = struct.Struct(f">24xI12x{hash_size}sH")
    entries = []
    position = 12
    path = b""
    for _ in range(count):
        mode, name, flags = layout.unpack_from(data, position)
        start = position + layout.size
        if flags & _EXTENDED:
            flags = flags | int.from_bytes(data[start : start + 2]) << 16
            start = start + 2
        if version == 4:  # a path says how much of the previous one to drop, then what follows
            dropped, start = _number_at(data, start)
            end = data.index(0, start)
            path = path[: len(path) - dropped] + data[start:end]
            position = end + 1
        else:  # an entry is padded to a multiple of eight bytes
            end = data.index(0, start)
            path = data[start:end]
            position = position + (end - position + 8) // 8 * 8
        if len(path) > 2**15:
            raise ValueError("not a path")
        entries.append(IndexEntry(path, mode, name, flags & ~_NAME_LENGTH))
    while position < len(data) - hash_size:
        name, size = struct.unpack_from(">4sI", data, position)
        position += 8 + size
        if name == b"link":
            return entries, data[position - size : position]
    return entries, b""


def _number_at(data: bytes, position: int) -> tuple[int, int]:
    """Read a number of variable length. Also return the position after it."""
    number = -1
    for end in range(position, position + 4):
        number = (number + 1) << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return number, end + 1
    raise ValueError("too large a number")


def _set_bits(bitmap: bytes, most: int) -> Iterator[int]:
    """Read an EWAH bitmap: each marker gives a run of equal words and a count of literal ones."""
    if not bitmap:
        return
    (count,) = struct.unpack_from(">I", bitmap, 4)
    words = iter(struct.unpack_from(f">{count}Q", bitmap, 8))
    place = 0
    for marker in words:
        run = (marker >> 1 & 0xFFFFFFFF) * 64
        if marker & 1:
            yield from range(place, min(place + run, most))
        place += run
        for _, word in zip(range(marker >> 33), words, strict=False):
            yield from (place + bit for bit in range(64) if word >> bit & 1)
            place += 64
