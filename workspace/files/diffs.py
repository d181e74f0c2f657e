"""Line comparison that stays quick on large files, and unified diffs made from it."""

import difflib
import io
from collections.abc import Iterator

import config

Difference = tuple[int, int, int, int]  # old[a:b] became new[c:d]


def unified_diff(name: str, old: str | None, new: str | None) -> str:
    """None stands for a file that does not exist."""
    before, after = (io.StringIO(text or "", newline="").readlines() for text in (old, new))
    lines = [
        "--- /dev/null\n" if old is None else f"--- a/{name}\n",
        "+++ /dev/null\n" if new is None else f"+++ b/{name}\n",
    ]
    for hunk in _hunks(_differences(before, after)):
        lead, trail = (
            min(config.DIFF_CONTEXT_LINES, hunk[0][0]),
            min(config.DIFF_CONTEXT_LINES, len(before) - hunk[-1][1]),
        )
        position, end = hunk[0][0] - lead, hunk[-1][1] + trail
        new_range = _range(hunk[0][2] - lead, hunk[-1][3] + trail)
        lines.append(f"@@ -{_range(position, end)} +{new_range} @@\n")
        for a, b, c, d in hunk:
            lines += _marked(" ", before[position:a])
            lines += _marked("-", before[a:b]) + _marked("+", after[c:d])
            position = b
        lines += _marked(" ", before[position:end])
    return "".join(lines)


def unchanged_lines(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """Pairs of places in `old` and `new`; a line that was reworded in place counts too."""
    old_index = new_index = 0
    for a, b, c, d in [*_differences(old, new), (len(old), len(old), len(new), len(new))]:
        in_place = b - a if b - a == d - c else 0
        yield from zip(range(old_index, a + in_place), range(new_index, c + in_place), strict=True)
        old_index, new_index = b, d


def _differences(old: list[str], new: list[str]) -> list[Difference]:
    shorter = min(len(old), len(new))
    head = next((i for i in range(shorter) if old[i] != new[i]), shorter)
    tail = next((i for i in range(shorter - head) if old[~i] != new[~i]), shorter - head)
    left, right = old[head : len(old) - tail], new[head : len(new) - tail]
    if max(len(left), len(right)) <= config.MAX_COMPARED_LINES:
        opcodes = difflib.SequenceMatcher(None, left, right).get_opcodes()
        found = [(a, b, c, d) for tag, a, b, c, d in opcodes if tag != "equal"]
    elif len(left) == len(right):
        found = [(i, i + 1, i, i + 1) for i in range(len(left)) if left[i] != right[i]]
    else:
        found = [(0, len(left), 0, len(right))]
    return [(a + head, b + head, c + head, d + head) for a, b, c, d in found]


def _hunks(differences: list[Difference]) -> list[list[Difference]]:
    hunks: list[list[Difference]] = []
    for difference in differences:
        if not hunks or difference[0] - hunks[-1][-1][1] > 2 * config.DIFF_CONTEXT_LINES:
            hunks.append([])
        hunks[-1].append(difference)
    return hunks


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _marked(sign: str, lines: list[str]) -> list[str]:
    endings = {"\n": "", "\r": "\n"}
    return [
        sign + line + endings.get(line[-1], "\n\\ No newline at end of file\n") for line in lines
    ]
