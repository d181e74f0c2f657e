"""Finds the simple commands in a shell line. It reads the text, and expands nothing."""

import os
import re
import shlex

_MAX_DEPTH = 5
_TOKEN = re.compile(
    r"""(?P<redirection>\d*[<>]+&?|&>>?)|(?P<separator>[;&|()`\n])|(?P<comment>\#.*)"""
    r"""|(?P<word>(?:'[^']*'|"(?:\\[\s\S]|[^"\\])*"|\\[\s\S]|[^\s;&|()`<>])+)"""
)
_HERE_DOCUMENT = re.compile(r"""(?ms)^([^\n]*<<-?\s*['"]?(\w+)['"]?[^\n]*)\n.*?^\t*\2$""")
_SUBSTITUTION = re.compile(r"\$\((.*)\)|`(.*)`", re.DOTALL)
_SHELL = re.compile(r"\b(?:(?:ba|z|da|k)?sh|eval)\b")
# These run the command that follows them and their own options.
_WRAPPERS = (
    "env", "sudo", "doas", "time", "timeout", "nice", "nohup", "stdbuf", "xargs", "command",
    "builtin", "exec", "if", "then", "elif", "else", "while", "until", "do", "!", "{",
)  # fmt: skip
_BEFORE_A_PROGRAM = re.compile(r"\w+=.*|-.*|\d[\d.]*[smhd]?", re.DOTALL)


def simple_commands(line: str, depth: int = 0) -> list[list[str]]:
    """The words of each, without quotes and redirections. A wrapped one is listed both ways."""
    line = _HERE_DOCUMENT.sub(lambda it: it[0] if _SHELL.search(it[1]) else it[1], line)
    commands: list[list[str]] = [[]]
    inner = []
    is_target = False
    for token in _TOKEN.finditer(line.replace("\\\n", " ")):
        if token["separator"]:
            commands.append([])
        elif word := token["word"]:
            if not word.startswith("'") and (found := _SUBSTITUTION.search(word)):
                inner.append(found[1] or found[2] or "")
            if not is_target:
                commands[-1].append(_unquoted(word))
        is_target = bool(token["redirection"])
    commands += [rest for words in commands for rest in _unwrapped(words)]
    commands = list(filter(None, commands))
    for program, *arguments in commands:
        if _SHELL.fullmatch(os.path.basename(program)):
            inner += [argument for argument in arguments if " " in argument]
    if depth < _MAX_DEPTH:
        commands += [words for text in inner for words in simple_commands(text, depth + 1)]
    return commands


def _unwrapped(words: list[str]) -> list[list[str]]:
    rests = []
    for position, word in enumerate(words):
        is_wrapper = os.path.basename(word) in _WRAPPERS
        if not is_wrapper and _BEFORE_A_PROGRAM.fullmatch(word):
            continue
        if position:
            rests.append(words[position:])
        if not is_wrapper:
            break
    return rests


def _unquoted(word: str) -> str:
    try:
        return "".join(shlex.split(word))
    except ValueError:
        return word
