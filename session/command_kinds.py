"""Tells which commands one "always" covers: those of the same kind, such as `git status ...`."""

import os
import re
import shlex

_SHELL_SYNTAX = re.compile(r"[;&|<>()`$\\\n{}%^!]")
# Quoted text in which a shell runs nothing. The last is how models write a long commit message.
_ONLY_TEXT = re.compile(
    r"""'[^']*'|"(?:[^"$`\\]|\\.)*"|"""
    r""""\$\(cat <<'(\w+)'\n(?:(?!\1).*\n)*\1\n *\)"|(?P<rest>["'\\#][\s\S]*)"""
)
_TEXT = "\0"  # stands for such text
_SUBCOMMAND = re.compile(r"[a-z][a-z0-9:_-]*")
_INTERPRETER = re.compile(r"(?:ba|z|da)?sh|python[\d.]*|node|deno|ruby|perl|php|lua")
# What these do is all in their arguments, so their name alone is no kind.
_RUNS_ANYTHING = re.compile(
    "git|env|sudo|doas|xargs|time|timeout|nice|nohup|watch|find|awk|sed|ssh|npx|uvx|uv|run|exec"
    "|dlx|eval|command|builtin|source|[.]|trap|busybox|setsid|stdbuf|docker"
)
# These have no subcommands, so a plain word after them is only an argument.
_TAKES_ONLY_ARGUMENTS = re.compile("pytest|echo|printf|touch|mkdir|ls|cat|head|tail|wc|grep|rg")


def kind_of(line: str) -> str:
    """Such as "pytest ...", or "git add ... && git commit ...".

    A line that pipes, redirects or hides another command is a kind of its own.
    """
    unquoted = line if os.name == "nt" else _ONLY_TEXT.sub(_as_placeholder, line)
    kinds = [_kind_of_simple(part) for part in unquoted.split("&&")]
    return " && ".join(kinds) if all(kinds) else line


def _kind_of_simple(command: str) -> str:
    """It is "" if the command has no kind."""
    command = command.strip().removesuffix("2>&1")
    try:
        words = shlex.split(command)
    except ValueError:
        return ""
    if not words or "=" in words[0] or _SHELL_SYNTAX.search(command):
        return ""
    length = 1
    while length < len(words) and _goes_on(words[length - 1], words[length]):
        length += 1
    last = os.path.basename(words[length - 1])
    rest = words[length:]
    if _INTERPRETER.fullmatch(last):
        extra = 2 if rest[:1] == ["-m"] else 1 if rest and not rest[0].startswith("-") else 0
        if not extra:
            return ""
        length += extra
    elif _RUNS_ANYTHING.fullmatch(last):
        return ""
    kind = shlex.join(words[:length])
    return "" if _TEXT in kind else f"{kind} ..."


def _as_placeholder(quoted: re.Match[str]) -> str:
    """Plain text stays, as it may be a script's name. So does all after other quoting or a #."""
    is_kept = quoted["rest"] or not _SHELL_SYNTAX.search(quoted[0])
    return quoted[0] if is_kept else _TEXT


def _goes_on(word: str, following: str) -> bool:
    """Whether the following word is a subcommand."""
    name = os.path.basename(word)
    if _TAKES_ONLY_ARGUMENTS.fullmatch(name) or _INTERPRETER.fullmatch(name):
        return False
    return bool(_SUBCOMMAND.fullmatch(following))
