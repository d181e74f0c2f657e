"""Fills in what the person typed after /NAME, and finds the shell commands of its text."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_PLACEHOLDER = re.compile(r"\\?\$(?:ARGUMENTS\[(\d{1,3})\]|(\d{1,3})\b|([A-Za-z_]\w*))")
_INLINE_COMMAND = re.compile(r"(?<!\S)!`([^`\n]+)`|^```!\n(.*?)\n```", re.DOTALL | re.MULTILINE)
_MEANS_NOTHING_TO_A_SHELL = re.compile(r"[\w ./:@=+,-]*")


class TypedArguments(NamedTuple):
    typed: str
    names: Sequence[str] = ()  # that the header gives to the first words

    def fill(self, text: str) -> str:
        """$ARGUMENTS is all that was typed, and $0 or $ARGUMENTS[0] its first word."""
        words = self._words()

        def value(match: re.Match[str]) -> str:
            place = int(match[1] or match[2] or -1)
            if match[3] in self.names:
                place = self.names.index(match[3])
            elif match[3] not in (None, "ARGUMENTS"):
                return match[0]
            if match[0].startswith("\\"):
                return match[0][1:]
            if place < 0:
                return self.typed
            if place < len(words):
                return words[place]
            return "" if match[3] else match[0]  # $5 may well be a price

        return _PLACEHOLDER.sub(value, text)

    def inline_commands(self, text: str) -> Iterator[tuple[str, bool]]:
        """Each !`command`, and whether it is safe to run: typed text must add no command to it."""
        is_plain = _MEANS_NOTHING_TO_A_SHELL.fullmatch(self.typed) is not None
        for in_line, in_block in dict.fromkeys(_INLINE_COMMAND.findall(text)):
            written = in_line or in_block
            filled = self.fill(written)
            if is_plain or filled == written:
                yield filled, True
            elif os.name != "nt" and filled == written.replace("$ARGUMENTS", self.typed):
                yield f"ARGUMENTS={shlex.quote(self.typed)}; {written}", True
            else:
                yield filled, False

    def _words(self) -> list[str]:
        try:
            return shlex.split(self.typed.replace("\\", "\\\\"))
        except ValueError:  # a lone quote, as in "it's"
            return self.typed.split()
