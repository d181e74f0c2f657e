"""A helper program that matches one text after another, and can be killed in mid-match."""

import itertools
import marshal
import re
import signal
import sys
from re import _parser  # type: ignore[attr-defined]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def literals(parsed: "Any") -> list[str]:
    """Texts of which every match contains one. Those whose shortest is longest are chosen."""
    choices, run = [[""]], ""
    for operation, argument in parsed:
        kind = str(operation)
        run = run + chr(argument) if kind == "LITERAL" else ""
        if run:
            choices.append([run])
        elif kind == "BRANCH":
            choices.append([text for branch in argument[1] for text in literals(branch)])
        elif (kind == "SUBPATTERN" and not argument[1]) or ("_REPEAT" in kind and argument[0]):
            choices.append(literals(argument[-1]))  # it sets no flag, or occurs at least once
    return max(choices, key=lambda texts: min(map(len, texts)))


def match(regex: re.Pattern[str], text: str, most: int) -> list[tuple[int, int]]:
    # One search rules most texts out, unless the pattern can tell a line from a whole text.
    marks = ("\\A", "\\Z", "\\z", "(?", "[^")
    if not any(mark in regex.pattern for mark in marks) and not regex.search(text):
        return []
    results = map(regex.search, text.removesuffix("\n").split("\n") if text else [])
    found = ((index, result.start()) for index, result in enumerate(results) if result)
    return list(itertools.islice(found, most))


def answer(value: "Any") -> None:
    sys.stdout.buffer.write(marshal.dumps(value))
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    pattern, most, seconds = marshal.load(sys.stdin.buffer)
    if hasattr(signal, "alarm"):
        signal.alarm(max(0, int(seconds)) + 2)  # ends us even if our parent was killed
    try:
        regex = re.compile(pattern, re.MULTILINE)
        answer((literals(_parser.parse(pattern)), bool(regex.flags & re.IGNORECASE)))
    except (re.error, RecursionError, OverflowError) as error:
        answer(str(error))
    while True:
        answer(match(regex, marshal.load(sys.stdin.buffer)[0], most))
