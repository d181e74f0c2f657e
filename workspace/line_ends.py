"""The model sees and writes "\\n". These functions keep a file's own line ends."""

import re

from workspace.diffs import unchanged_lines

LINE_END = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
_SPLIT = re.compile(r"(\r\n|\r|\n)")


def normalise(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def usual_end(text: str) -> str:
    """The commonest line end, or "" in a text that has none."""
    crlf = text.count("\r\n")
    counts = {"\n": text.count("\n") - crlf, "\r\n": crlf, "\r": text.count("\r") - crlf}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else ""


def with_ends_of(old: str, new: str, usual: str) -> str:
    """Give the lines of `new` the ends that they had in `old`; new lines get `usual`."""
    if not usual:
        return new
    new = new.replace("\r\n", "\n")
    if normalise(old).replace("\n", usual) == old:
        return new.replace("\n", usual)
    pieces = _SPLIT.split(old)
    old_lines, old_ends = pieces[::2], pieces[1::2]
    lines = new.split("\n")
    ends = [usual] * (len(lines) - 1) + [""]
    for old_index, index in unchanged_lines(old_lines, lines):
        if old_index < len(old_ends) and ends[index]:
            ends[index] = old_ends[old_index]
    for index in range(1, len(lines)):
        if ends[index - 1] == "\r" and not lines[index] and ends[index] == "\n":
            ends[index] = "\r"  # or the two ends would read as one
    return "".join(line + end for line, end in zip(lines, ends, strict=True))
