"""How a search recognises a line: by a literal text, or by a regular expression."""

import contextlib
import marshal
import re
import subprocess
import threading
import time
from collections.abc import Iterator

import config
from workspace.errors import ToolError
from workspace.sandbox.trusted_programs import helper_command

_LITERAL_START = re.compile(r"(?:\^|\\b|\\s[*+])*([\w ]*)(?![*?{])")


class BadRegex(ToolError):
    pass


class _LiteralMatcher:
    def __init__(self, text: str, ignore_case: bool) -> None:
        self._pattern = re.compile(re.escape(text), re.IGNORECASE if ignore_case else 0)
        self.literals = ["" if ignore_case else text]
        self.text = self.literals[0]

    def find(self, text: str, deadline: float) -> list[tuple[int, int]]:
        """The (line index, column) of the first matching lines."""
        found: list[tuple[int, int]] = []
        line = position = 0
        while len(found) <= config.MAX_SEARCH_MATCHES and (
            match := self._pattern.search(text, position)
        ):
            line += text.count("\n", position, match.start())
            found.append((line, match.start() - text.rfind("\n", 0, match.start()) - 1))
            position = text.find("\n", match.start()) + 1
            line += 1
            if not position:
                break
        return found


class _RegexMatcher:
    def __init__(self, pattern: str, worker: subprocess.Popen[bytes]) -> None:
        self._pattern, self._worker = pattern, worker
        is_nested = "|" in pattern and re.search(r"[(\[]|\\\|", pattern)
        starts = (_LITERAL_START.match(branch) for branch in pattern.split("|"))
        self.literals = [start[1] if start and not is_nested else "" for start in starts]
        self.text = ""

    def find(self, text: str, deadline: float) -> list[tuple[int, int]] | None:
        """None if time ran out."""
        assert self._worker.stdin and self._worker.stdout
        job = (self._pattern, text, config.MAX_SEARCH_MATCHES + 1, deadline - time.monotonic())
        try:
            self._worker.stdin.write(marshal.dumps(job))
            self._worker.stdin.flush()
            answer: list[tuple[int, int]] | str = marshal.load(self._worker.stdout)
        except (EOFError, OSError):
            return None
        if isinstance(answer, str):
            raise BadRegex(f"The pattern is not a valid regular expression: {answer}")
        return answer


# Every match contains one of a matcher's `literals`. `text` is the whole, if it is always the same.
Matcher = _LiteralMatcher | _RegexMatcher


def as_regex(literal: str) -> str | None:
    """The regular expression that a text was probably meant as, if it looks like one."""
    if not re.search(r"\w\\?\|\S|\\[bdsw.(\[]|\.[*+]|^\^|\$$|\(\?|\[\w-\w|\][*+]", literal):
        return None
    return literal.replace("\\|", "|")  # as grep spells it


@contextlib.contextmanager
def matcher_for(
    pattern: str, regex: bool, seconds: float, ignore_case: bool = False
) -> Iterator[Matcher]:
    pattern = pattern.strip("\n")
    if not pattern or "\n" in pattern:
        raise ToolError("The pattern must be one line of text, and not empty")
    if not regex:
        yield _LiteralMatcher(pattern, ignore_case)
        return
    # A regular expression can run for years, and only a process can be stopped on every system.
    pipe = subprocess.PIPE
    worker = subprocess.Popen(
        helper_command("search/regex_worker"), stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
    )
    timer = threading.Timer(seconds, worker.kill)
    timer.start()
    try:
        matcher = _RegexMatcher(pattern, worker)
        matcher.find("", time.monotonic() + seconds)  # reports a bad pattern at once
        yield matcher
    finally:
        timer.cancel()
        worker.kill()
        worker.communicate()
