"""Checks a command line, word by word, against the table of allowed commands."""

import re
import shlex

from workspace.allowed_commands import COMMANDS, Command
from workspace.errors import ToolError

USAGES = ", ".join(command.usage for command in COMMANDS)
_MAX_CHARS = 1000


def checked_words(line: str) -> list[str]:
    if len(line) > _MAX_CHARS or re.search(r"[|&;<>`$\x00-\x08\n-\x1f]", line.strip()):
        raise _refusal("there is no shell, so give one short command without pipes or redirection")
    try:
        words = shlex.split(line)
    except ValueError:
        raise _refusal("its quotes do not match") from None
    candidates = [command for command in COMMANDS if [command.program] == words[:1]]
    if not candidates:
        raise _refusal(f"{words[0] if words else 'an empty command'} is not allowed")
    command = next((each for each in candidates if each.verb in words), candidates[-1])
    if problem := _problem(command, words[1:]):
        spellings = " ".join(names.split()[0] for names in command.options)
        raise _refusal(f"{problem}. Options: {spellings}. Operands: {command.operands_help}")
    return words


def _refusal(reason: str) -> ToolError:
    return ToolError(f"Command refused: {reason}. Allowed commands: {USAGES}")


def _problem(command: Command, words: list[str]) -> str:
    options = {spelling: names for names in command.options for spelling in names.split()}
    operands, given = [], set()
    while words:
        word, *words = words
        if not word.startswith("-"):
            operands.append(word)
            continue
        if word.startswith("--"):
            spelling, equals, rest = word.partition("=")
            attached = bool(equals)
        else:
            spelling, rest, attached = word[:2], word[2:], len(word) > 2
        if spelling not in options:
            return f"{spelling} is not allowed with {command.program}"
        given.add(options[spelling])
        pattern = command.options[options[spelling]]
        if pattern is None:
            if attached and (len(spelling) > 2 or not rest[0].isalpha()):
                return f"{spelling} takes no value"
            if attached:  # the rest of a cluster such as -hT
                words = [f"-{rest}", *words]
        elif attached:
            if not re.fullmatch(pattern, rest.removeprefix("="), re.ASCII):
                return f"{word} is not allowed"
        elif words and re.fullmatch(pattern, words[0], re.ASCII):
            words = words[1:]
        elif not re.fullmatch(pattern, ""):
            return f"{spelling} lacks a value that is allowed"
    if command.required and command.required not in given:
        return f"{command.program} needs {command.required.split()[0]}"
    if command.verb and operands[:1] != [command.verb]:
        return f"only {command.program} {command.verb} is allowed"
    rest_of_line = "".join(f"{each.replace(' ', '?')} " for each in operands[bool(command.verb) :])
    if not re.fullmatch(command.operands, rest_of_line, re.ASCII):
        return f"'{rest_of_line.strip()}' is not allowed with {command.program}"
    return ""
