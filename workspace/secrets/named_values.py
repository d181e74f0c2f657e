"""One rule for every language and format: a random-looking value near a secret's name is a secret.

It does not matter what stands between the two, unless that gives the value another name.
"""

import re
from collections.abc import Callable, Iterator

from workspace.secrets.names import is_public_name, secret_names
from workspace.secrets.values import Span, is_random_value, next_value

_REACH = 200  # characters from a name to its value
# These names are mostly used for other things, so only a longer value counts.
_VAGUE_NAMES = ("key", "keys", "auth", "login", "jwt")
_SHORTEST_IF_VAGUE = 16
_GROUP = re.compile(r"(?i).*(?:secrets|passwords|tokens|api.?keys|credentials)\W*\n")
_LABEL = re.compile(r"([A-Za-z][\w-]*+)[\\\"'\]]*[ \t]*[:=>]")
_NEUTRAL_LABEL = re.compile(r"(?i).*(?:value|default)|val|string|fallback|data")
_STOP = re.compile(
    r"(?i)[\n{<,][\s\"'-]*(?:name|key)\W? *[:=>]"  # another entry starts
    r"|\[masked:|://[^\s\"']*\Z"  # the value is masked already, or is part of a later address
    r"|\d\.\d+\.\d+(?![.\d])"  # a package's version, as in a lock file
    r"|\bstyle=\W"  # colours and sizes follow
    r"|\A[\"']?[ :=]{1,3}\d{2,9}(?:\s|\.\s|, )"  # the name has its value: --max-tokens 100
)
# After a quoted value: a comment, a pipe, a redirection, or the field that names it.
_LEADS_TO_NAME = re.compile(r"(?i)[\"'`][,;)]* *(?:#|//|\| |> |(?:where |\W)(?:name|key)\W+$)")


def named_values(text: str) -> Iterator[tuple[int, int, str]]:
    """Each secret's start and end, and the name that gave it away."""
    done = 0
    for start, end in secret_names(text):
        if start < done:
            continue
        name = text[start:end]
        before = text[max(0, start - 1000) : start].rpartition("\n")[2]
        is_vague = name.lower() in _VAGUE_NAMES
        is_heading = _GROUP.match(text, start, end + 20) or re.match(r"\s*(#|//) ", before)
        column = column_below(text, start, before, is_random_value)
        reach = _REACH if column is None else text.index("\n", end) - end  # its own row
        spans = _values_after(text, end, reach, bool(is_heading) and not is_vague)
        done = spans[-1][1] if spans else done
        spans += column or _value_before(text, start, before[-_REACH:])
        for first, last in spans:
            if not is_vague or last - first >= _SHORTEST_IF_VAGUE:
                yield first, last, name


def _values_after(text: str, position: int, reach: int, is_heading: bool) -> list[Span]:
    """The first random value, if it is this name's, and those that follow it as in a list.

    A heading, such as a comment or "[passwords]", also covers the settings right below it.
    """
    found: list[Span] = []
    while span := next_value(text, position, position + reach):
        between = text[position : span[0]]
        last_word = re.search(r"([\w-]++)[\]\s:=>(\\\"'`]*$", between[-60:])
        if is_cut_off(between) or (last_word and is_public_name(last_word[1])):
            break
        is_below = is_heading and re.fullmatch(r"[^\n})]*\n[^\n,(]*[:=][ \"']*", between)
        ends_its_line = not re.match(r".*\w", text[span[1] : span[1] + 40])
        is_its = not re.search(r"\w\w", between) if found else belongs(between, ends_its_line)
        if not (is_its or is_below):
            break
        found.append(span)
        position = span[1]
    return found


def is_cut_off(between: str) -> bool:
    """Whether this text, which follows a name, shows that no later value is that name's."""
    return bool(_STOP.search(between))


def belongs(between: str, ends_its_line: bool) -> bool:
    """Whether a value is the name's, with this text between them."""
    lines = between.split("\n")
    words = re.findall(r"[A-Za-z][\w-]+", between)
    label = "".join(_LABEL.findall(lines[-1])[-1:])
    if _NEUTRAL_LABEL.fullmatch(label):  # "value:" or "default =", unless it is a later entry's
        return len(list(filter(_NEUTRAL_LABEL.fullmatch, _LABEL.findall(between)))) <= 2
    if len(lines) == 1:  # a label is then a type, unless it follows a comma or the like
        return len(words) <= 8 and not (label and re.search(rf"(?:[,;]|\w&).*{label}", between))
    starts_its_line = not re.search(r"\w\w", "".join(lines[1:]).replace("return", ""))
    is_near = len(words) <= 4 and len(lines) <= 4
    return is_near and starts_its_line and (ends_its_line or between[-1] in "\"'`")


def column_below(
    text: str, position: int, before: str, is_secret: Callable[[str], bool]
) -> list[Span] | None:
    """In a table, such as a CSV file, the name heads a column. None if this is no table."""
    after = text[position : position + 1000].partition("\n")[0]
    mark = max(",\t|;", key=(before + after).count)
    width = (before + after).count(mark) + 1
    start = position - len(before)
    above = text[max(0, start - 1000) : start].removesuffix("\n").rpartition("\n")[2]
    is_first_row = above.count(mark) + 1 < width
    if not is_first_row or re.search(r"[=:{]|</|\w\(|^\s\s|[,;]$", before + after):  # code
        return None
    found: list[Span] | None = None
    for row in re.compile(r"(?m)^(?![-+=|: ]+$).*").finditer(text, position + len(after)):
        cells = re.findall(rf'("[^"]*"|[^{mark}]*)\{mark}', row[0] + mark)
        if len(cells) != width:
            break
        found = found or []
        if is_secret(cell := cells[before.count(mark)].strip("\"'` \r")):
            first = row.start() + row[0].index(cell)
            found.append((first, first + len(cell)))
    return found


def _value_before(text: str, position: int, before: str) -> list[Span]:
    if not _LEADS_TO_NAME.search(before):
        return []
    span = next_value(text, position - len(before), position)
    return [span] if span and _LEADS_TO_NAME.match(text, span[1], position) else []
