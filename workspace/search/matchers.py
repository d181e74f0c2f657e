"""How a search recognises a line: by a literal text, or by a regular expression."""

import re
import time
import warnings
from re import _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

from workspace.errors import ToolError

MAX_REPEATS = 100_000  # `regex` writes out each repeat as it compiles, with no time limit
_ESCAPE_OR_PLAIN_BRACE = re.compile(r"(\\N\{|\\.)|\{(?!\d*,?\d*\})")
# With one of these, a pattern may match a line and yet not match the text that holds the line.
_DEPENDS_ON_LINE_ENDS = ("\\A", "\\Z", "\\z", "(?", "[^")


class Literals(NamedTuple):
    """Every match contains one of these texts. If nothing is known, one of them is ""."""

    texts: list[str]
    ignores_case: bool


class BadRegex(ToolError):
    pass


class _LiteralMatcher:
    def __init__(self, text: str, ignore_case: bool) -> None:
        self._pattern = re.compile(re.escape(text), re.IGNORECASE if ignore_case else 0)
        self.literals = Literals([text], ignore_case)
        self.text = "" if ignore_case else text

    def find(self, text: str, deadline: float) -> list[tuple[int, int]]:
        """The (line index, column) of each matching line."""
        found: list[tuple[int, int]] = []
        line = position = 0
        while match := self._pattern.search(text, position):
            line += text.count("\n", position, match.start())
            found.append((line, match.start() - text.rfind("\n", 0, match.start()) - 1))
            position = text.find("\n", match.start()) + 1
            line += 1
            if not position:
                break
        return found


class _RegexMatcher:
    """A regular expression can run for years. Unlike `re`, the library `regex` has a time limit."""

    text = ""

    def __init__(self, pattern: str, ignore_case: bool) -> None:
        import regex

        try:
            with warnings.catch_warnings(action="ignore"):
                parsed = _parser.parse(pattern)
            if _repeats(parsed) > MAX_REPEATS:
                raise re.error(f"it repeats something over {MAX_REPEATS:,} times")
            # `regex` would take the braces in "f{e}" as leave to match with errors.
            escaped = _ESCAPE_OR_PLAIN_BRACE.sub(lambda found: found[1] or r"\{", pattern)
            self._pattern = regex.compile(
                escaped, regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0)
            )
            # The parser of `re` misreads a class such as [[:alpha:]].
            texts = [""] if "[:" in pattern else required_texts(parsed)
        except (re.error, regex.error, RecursionError, OverflowError) as error:
            raise BadRegex(f"The pattern is not a valid regular expression: {error}") from None
        self.literals = Literals(texts, bool(self._pattern.flags & regex.IGNORECASE))
        self._can_try_whole_text = not any(mark in pattern for mark in _DEPENDS_ON_LINE_ENDS)

    def find(self, text: str, deadline: float) -> list[tuple[int, int]]:
        """The (line index, column) of each matching line. Raises TimeoutError."""
        found: list[tuple[int, int]] = []
        if not text or (self._can_try_whole_text and self._column(text, deadline) is None):
            return found
        for index, line in enumerate(text.removesuffix("\n").split("\n")):
            column = self._column(line, deadline)
            if column is not None:
                found.append((index, column))
        return found

    def _column(self, text: str, deadline: float) -> int | None:
        seconds = deadline - time.monotonic()
        if seconds <= 0:
            raise TimeoutError
        match = self._pattern.search(text, timeout=seconds)
        return match.start() if match else None


# A matcher's `text` is that of every match, if it is always the same.
Matcher = _LiteralMatcher | _RegexMatcher


def matcher_for(pattern: str, is_regex: bool, ignore_case: bool = False) -> Matcher:
    pattern = pattern.strip("\n")
    if not pattern or "\n" in pattern:
        raise ToolError("The pattern must be one line of text, and not empty")
    return (
        _RegexMatcher(pattern, ignore_case) if is_regex else _LiteralMatcher(pattern, ignore_case)
    )


def as_regex(literal: str) -> str | None:
    """The regular expression that a text was probably meant as, if it looks like one."""
    if not re.search(r"\w\\?\|\S|\\[bdsw.(\[]|\.[*+]|^\^|\$$|\(\?|\[\w-\w|\][*+]", literal):
        return None
    return literal.replace("\\|", "|")  # as grep spells it


def required_texts(parsed: Any) -> list[str]:
    """Texts of which every match contains one. Longer texts rule out more files, so those win."""
    choices = [[""]]
    letters = ""
    for operation, argument in parsed:
        kind = str(operation)
        letters = letters + chr(argument) if kind == "LITERAL" else ""
        is_group_without_flags = kind == "SUBPATTERN" and not argument[1]
        occurs_at_least_once = "_REPEAT" in kind and argument[0]
        if letters:
            choices.append([letters])
        elif kind == "BRANCH":
            choices.append([text for branch in argument[1] for text in required_texts(branch)])
        elif is_group_without_flags or occurs_at_least_once:
            choices.append(required_texts(argument[-1]))
    return max(choices, key=lambda texts: min(map(len, texts)))


def _repeats(node: Any) -> int:
    """The largest product of repeat counts that lie inside each other: 6 for (a{2}){3}."""
    if not isinstance(node, _parser.SubPattern | list | tuple) or not node:
        return 1
    if isinstance(node, tuple) and str(node[0]).endswith("_REPEAT"):
        least, _, repeated = node[1]
        return int(max(least, 1) * _repeats(repeated))
    return max(map(_repeats, node))
