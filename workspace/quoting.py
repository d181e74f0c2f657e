"""Spells a command so that it can be pasted into this system's shell."""

import os
import re
import shlex
from collections.abc import Iterable


def command_of(words: Iterable[str]) -> str:
    return " ".join(map(_for_cmd if os.name == "nt" else shlex.quote, words))


def _for_cmd(word: str) -> str:
    if re.fullmatch(r"[\w+:./\\-]+", word):
        return word
    # cmd.exe expands %NAME% even between quotes, but it knows no variable %"NAME"%.
    return "%".join(map(_in_quotes, word.split("%"))) if word.count("%") > 1 else _in_quotes(word)


def _in_quotes(text: str) -> str:
    # A program reads backslashes as escapes only before a quote. cmd.exe knows "" but not \".
    doubled = re.sub(r'(\\+)(?="|\Z)', r"\1\1", text)
    return '"{}"'.format(doubled.replace('"', '""'))
