"""A helper program that matches one text after another, and can be killed in mid-match."""

import itertools
import marshal
import re
import signal
import sys


def match(pattern: str, text: str, most: int) -> list[tuple[int, int]] | str:
    try:
        search = re.compile(pattern, re.MULTILINE).search
    except (re.error, RecursionError, OverflowError) as error:
        return str(error)
    # One search rules most texts out, unless the pattern can tell a line from a whole text.
    if not any(mark in pattern for mark in ("\\A", "\\Z", "\\z", "(?", "[^")) and not search(text):
        return []
    results = map(search, text.removesuffix("\n").split("\n") if text else [])
    found = ((index, result.start()) for index, result in enumerate(results) if result)
    return list(itertools.islice(found, most))


if __name__ == "__main__":
    while True:
        pattern, text, most, seconds = marshal.load(sys.stdin.buffer)
        if hasattr(signal, "alarm"):
            signal.alarm(max(0, int(seconds)) + 2)  # ends us even if our parent was killed
        sys.stdout.buffer.write(marshal.dumps(match(pattern, text, most)))
        sys.stdout.buffer.flush()
