"""The parts of a patch that are git's own: its headers, quoted names and binary hunks."""

import base64
import hashlib
import re
import string
import zlib

from runs.saved.entries import Entry

_PLAIN_NAME = re.compile(r'[^"\\]*')
_LENGTH_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def mode_of(entry: Entry | None) -> str | None:
    if entry is None:
        return None
    return "120000" if entry.kind == "link" else "100755" if entry.mode & 0o100 else "100644"


def quoted(name: str) -> str:
    if name.isprintable() and _PLAIN_NAME.fullmatch(name):
        return name
    data = name.encode(errors="surrogateescape")
    safe = range(0x20, 0x7F)
    return '"{}"'.format(
        "".join(chr(b) if b in safe and b not in b'"\\' else f"\\{b:03o}" for b in data)
    )


def header(old_name: str, new_name: str, before: Entry | None, after: Entry | None) -> str:
    old_mode = mode_of(before)
    new_mode = mode_of(after)
    lines = [f"diff --git {quoted(f'a/{old_name}')} {quoted(f'b/{new_name}')}"]
    if old_mode is None:
        lines.append(f"new file mode {new_mode}")
    elif new_mode is None:
        lines.append(f"deleted file mode {old_mode}")
    elif old_mode != new_mode:
        lines += [f"old mode {old_mode}", f"new mode {new_mode}"]
    if old_name != new_name:
        lines += [f"rename from {quoted(old_name)}", f"rename to {quoted(new_name)}"]
    return "\n".join(lines) + "\n"


def file_lines(old_name: str | None, new_name: str | None) -> str:
    """None stands for a file that does not exist."""
    return f"--- {_label('a', old_name)}\n+++ {_label('b', new_name)}\n"


def _label(side: str, name: str | None) -> str:
    if name is None:
        return "/dev/null"
    label = quoted(f"{side}/{name}")
    return f"{label}\t" if " " in name else label  # a tab ends a name that holds spaces


def binary_hunks(old: bytes | None, new: bytes | None) -> str:
    """Both directions, so that `git apply -R` works too."""
    hunks = "".join(_literal(data or b"") for data in (new, old))
    return f"index {_blob_name(old)}..{_blob_name(new)}\nGIT binary patch\n{hunks}"


def _blob_name(data: bytes | None) -> str:
    if data is None:
        return "0" * 40
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def _literal(data: bytes) -> str:
    packed = zlib.compress(data)
    width = len(_LENGTH_LETTERS)
    rows = (packed[start : start + width] for start in range(0, len(packed), width))
    lines = (_LENGTH_LETTERS[len(r) - 1] + base64.b85encode(r, pad=True).decode() for r in rows)
    return f"literal {len(data)}\n" + "\n".join(lines) + "\n\n"
