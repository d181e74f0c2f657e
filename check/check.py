"""Reads the value of --check, and refuses one that cannot start."""

import os
import re
import shlex
from pathlib import Path
from typing import NamedTuple

import config
from runs.stop import Stop
from sandbox.commands import Commands
from sandbox.policy import Scope
from workspace.errors import ToolError
from workspace.gate import Gate
from workspace.paths import resolve, root_of
from workspace.quoting import command_of
from workspace.secrets.masking import Masker

_INTERPRETER = re.compile(r"(ba|z|da)?sh|python[\d.]*|node|ruby|perl|php|lua|Rscript")
# After one of these, only running the line can tell what its programs are.
_UNPREDICTABLE = {
    ".", "source", "export", "eval", "alias", "function", "for", "case", "if", "while", "until",
    "||", "{", "(", "<<",
}  # fmt: skip


class Check(NamedTuple):
    command: str  # as the person gave it
    arguments: list[str] | None  # for Python, if it was given as FILE.py or -m MODULE
    script: str | None  # its own file in the workspace; an installed program has none

    @classmethod
    def parse(cls, line: str, working_directory: str) -> "Check":
        """Its file need not exist, as the work that is judged may have deleted it."""
        root = root_of(working_directory)
        try:
            words = _words(line)
            is_simple = not any(re.fullmatch(r"[();<>|&]+", word) for word in words)
            first = words[0] if words else ""
            if first == "-m" and len(words) > 1 and is_simple:
                return cls(line, words, module_file(root, words[1]))
            if first.lower().endswith(".py") and is_simple:
                script = resolve(working_directory, first, "execute").relative_to(root).as_posix()
                name = f"./{script}" if script.startswith("-") else script
                return cls(line, [name, *words[1:]], script)
        except (ValueError, ToolError) as error:
            raise _refusal(line, str(error)) from None
        return cls(line, None, _script_of(words, root))

    @property
    def line(self) -> str | None:
        """For the shell."""
        return None if self.arguments else self.command

    @property
    def whole_command(self) -> str:
        return self.line or f"python {command_of(self.arguments or [])}"


def refuse_if_it_cannot_start(check: Check, root: Path, commands: Commands) -> None:
    """Asks the shell itself, confined as the check will be. Nothing of the workspace is run."""
    if check.arguments and check.script and not os.path.isfile(root / check.script):
        raise _refusal(check.command, f"that is no Python file in {root}")
    if check.line is None or os.name == "nt":
        return
    probe = [f'"$0" -n -c -- {shlex.quote(check.line)} || exit']
    for name in map(shlex.quote, _programs(_words(check.line))):
        probe.append(f"command -v -- {name} >/dev/null || {{ echo {name}: not found; exit 1; }}")
    seconds = config.SANDBOX_TRIAL_SECONDS
    outcome = commands.start(root, "\n".join(probe), Scope(read_only=True)).finish(seconds, Gate())
    if outcome.code != 0:
        said = (outcome.stdout if outcome.stdout.length else outcome.stderr).text(400, Masker())
        first_line = said.strip().partition("\n")[0]
        raise _refusal(check.line, "; ".join([f"it cannot start ({first_line})", *outcome.denials]))


def module_file(root: Path, module: str) -> str | None:
    base = module.replace(".", "/")
    candidates = (f"{base}.py", f"{base}/__main__.py", f"{base}.pyc")
    return next((path for path in candidates if os.path.isfile(root / path)), None)


def _refusal(line: str, problem: str) -> Stop:
    usage = 'Give a command that works in the workspace, "FILE.py [ARGS]" or "-m MODULE [ARGS]".'
    return Stop(f'--check "{line}": {problem}. {usage}', "usage")


def _words(line: str) -> list[str]:
    lexer = shlex.shlex(line.replace(os.sep, "/"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    return list(lexer)


def _programs(words: list[str]) -> list[str]:
    """The programs that the line is sure to need, and that it does not make itself."""
    programs: list[str] = []
    at_start = True
    for word in words:
        if (word in _UNPREDICTABLE and (at_start or word != ".")) or word.startswith("PATH="):
            return programs[:-1] if word == "||" else programs
        if word in ("&&", ";", "|"):
            at_start = True
        elif at_start and not re.match(r"\w+=|!$", word):
            at_start = False
            is_known = not re.search(r"[$`~*?<>]", word) and not (programs and "/" in word)
            programs += [word] if is_known else []
            if word != "cd" and "install" in words:
                break  # it may install the later ones
    return programs


def _script_of(words: list[str], root: Path) -> str | None:
    """The file that a line such as `./check.sh` or `node check.js` runs."""
    if len(words) > 1 and words[1] in ("--check", "-c", "-n", "-l"):  # it only reads the syntax
        return None
    words = [word for word in words if not re.match(r"\w+=|-", word)]
    is_interpreted = len(words) > 1 and _INTERPRETER.fullmatch(os.path.basename(words[0]))
    if not words or not (is_interpreted or "/" in words[0]):
        return None
    path = Path(os.path.normpath(root / words[1 if is_interpreted else 0]))
    is_inside = path.is_relative_to(root) and os.path.isfile(path)
    return path.relative_to(root).as_posix() if is_inside else None
