"""Line comparison that stays quick on large files, and unified diffs made from it."""

import bisect
import difflib
import io
from collections import Counter
from collections.abc import Iterator

DIFF_CONTEXT_LINES = 3
MAX_COMPARED_LINES = 200  # longer stretches are first split at lines that occur once

Difference = tuple[int, int, int, int]  # old[a:b] became new[c:d]
_MAX_SPLITS = 4


def unified_diff(name: str, old: str | None, new: str | None) -> str:
    """None stands for a file that does not exist."""
    first = "--- /dev/null\n" if old is None else f"--- a/{name}\n"
    second = "+++ /dev/null\n" if new is None else f"+++ b/{name}\n"
    return first + second + hunks(old or "", new or "")


def count_lines(old: str, new: str) -> list[int]:
    """How many lines were added, and how many removed."""
    found = _differences(_lines(old), _lines(new))
    return [sum(d - c for _, _, c, d in found), sum(b - a for a, b, _, _ in found)]


def hunks(old: str, new: str) -> str:
    before = _lines(old)
    after = _lines(new)
    lines = []
    for hunk in _grouped(_differences(before, after)):
        lead = min(DIFF_CONTEXT_LINES, hunk[0][0])
        trail = min(DIFF_CONTEXT_LINES, len(before) - hunk[-1][1])
        position = hunk[0][0] - lead
        end = hunk[-1][1] + trail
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
        old_index = b
        new_index = d


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def _differences(old: list[str], new: list[str], splits: int = 0) -> list[Difference]:
    """difflib's time grows with the cube of the length, so long stretches are split first."""
    shorter = min(len(old), len(new))
    head = next((i for i in range(shorter) if old[i] != new[i]), shorter)
    tail = next((i for i in range(shorter - head) if old[~i] != new[~i]), shorter - head)
    left = old[head : len(old) - tail]
    right = new[head : len(new) - tail]
    if not left and not right:
        return []
    found: list[Difference]
    if splits == _MAX_SPLITS or set(left).isdisjoint(right):
        found = [(0, len(left), 0, len(right))]
    elif max(len(left), len(right)) <= MAX_COMPARED_LINES:
        opcodes = difflib.SequenceMatcher(None, left, right).get_opcodes()
        found = [(a, b, c, d) for tag, a, b, c, d in opcodes if tag != "equal"]
    else:
        found = []
        i = 0
        j = 0
        for next_i, next_j in [*_anchors(left, right), (len(left), len(right))]:
            if next_i > i or next_j > j:
                between = _differences(left[i:next_i], right[j:next_j], splits + 1)
                found += [(a + i, b + i, c + j, d + j) for a, b, c, d in between]
            i = next_i + 1
            j = next_j + 1
    return [(a + head, b + head, c + head, d + head) for a, b, c, d in found]


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Places of equal lines, rising on both sides. Lines that occur once are the best guide."""
    in_old = Counter(old)
    in_new = Counter(new)
    once = {line: j for j, line in enumerate(new) if in_new[line] == in_old[line] == 1}
    if once:
        return _longest_rise([(i, once[line]) for i, line in enumerate(old) if line in once])
    places: dict[str, list[int]] = {}
    for j in reversed(range(len(new))):
        places.setdefault(new[j], []).append(j)
    in_turn = _longest_rise([(i, places[x].pop()) for i, x in enumerate(old) if places.get(x)])
    in_place = [(i, i) for i in range(min(len(old), len(new))) if old[i] == new[i]]
    return max(in_place, in_turn, key=len)


def _longest_rise(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The longest selection of the pairs whose second numbers rise, by patience sorting."""
    ends: list[tuple[int, int]] = []  # for each length, the lowest pair that ends such a rise
    previous = {}
    for pair in pairs:
        length = bisect.bisect(ends, pair[1], key=lambda end: end[1])
        previous[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    rise = ends[-1:]
    while rise and (earlier := previous[rise[-1]]):
        rise.append(earlier)
    return rise[::-1]


def _grouped(differences: list[Difference]) -> list[list[Difference]]:
    groups: list[list[Difference]] = []
    for difference in differences:
        if not groups or difference[0] - groups[-1][-1][1] > 2 * DIFF_CONTEXT_LINES:
            groups.append([])
        groups[-1].append(difference)
    return groups


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _marked(sign: str, lines: list[str]) -> list[str]:
    endings = {"\n": "", "\r": "\n"}
    return [
        sign + line + endings.get(line[-1], "\n\\ No newline at end of file\n") for line in lines
    ]
