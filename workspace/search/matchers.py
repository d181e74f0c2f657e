"""How a search recognises a line: by a literal text, or by a regular expression."""

import contextlib
import marshal
import re
import subprocess
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import config
from workspace.errors import ToolError
from workspace.helper_programs import helper_command


class Literals(NamedTuple):
    """Every match contains one of these texts. If nothing is known, one of them is ""."""

    texts: list[str]
    ignores_case: bool


class BadRegex(ToolError):
    pass


class _LiteralMatcher:
    def __init__(self, text: str, ignore_case: bool) -> None:
        self._pattern = re.compile(re.escape(text), re.IGNORECASE if ignore_case else 0)
        self.literals, self.text = Literals([text], ignore_case), "" if ignore_case else text

    def find(self, text: str) -> list[tuple[int, int]]:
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
    def __init__(self, worker: subprocess.Popen[bytes], pattern: str, seconds: float) -> None:
        self._worker, self.text = worker, ""
        answer = self._ask(pattern, config.MAX_SEARCH_MATCHES + 1, seconds) or ([""], False)
        if isinstance(answer, str):
            raise BadRegex(f"The pattern is not a valid regular expression: {answer}")
        self.literals = Literals(*answer)

    def find(self, text: str) -> list[tuple[int, int]] | None:
        """None if time ran out."""
        found: list[tuple[int, int]] | None = self._ask(text)
        return found

    def _ask(self, *question: Any) -> Any:
        assert self._worker.stdin and self._worker.stdout
        try:
            self._worker.stdin.write(marshal.dumps(question))
            self._worker.stdin.flush()
            return marshal.load(self._worker.stdout)
        except (EOFError, OSError):
            return None


# A matcher's `text` is that of every match, if it is always the same.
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
        helper_command("workspace/search/regex_worker"),
        stdin=pipe,
        stdout=pipe,
        stderr=subprocess.DEVNULL,
    )
    timer = threading.Timer(seconds, worker.kill)
    timer.start()
    try:
        yield _RegexMatcher(worker, pattern, seconds)
    finally:
        timer.cancel()
        worker.kill()
        worker.communicate()
