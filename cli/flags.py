"""Parses the command line, by the table in flag_table.py."""

import argparse
import math
import os
import re
import sys
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, NoReturn

import config
from cli.flag_table import COMMANDS, Flag, flag_groups
from runs.stop import Stop
from workspace.quoting import command_of

# No file can hold these: each makes sense for one run alone.
_FOR_ONE_RUN = ("workspace", "worktree", "p", "live", "only", "trust")


class Arguments(NamedTuple):
    action: str  # "prompt", or a command's name, such as "undo"
    target: str | None  # the value of that action's flag, such as a run's name
    prompt: str | None
    attaches_input: bool  # the prompt was followed by -
    json: bool
    verbose: bool
    quiet: bool
    given: Mapping[str, Any]  # the other flags that were given, which cli.settings settles


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Stop(f"{message}. See --help for usage.", "usage")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog=program(),
        usage='%(prog)s [options] ["PROMPT"] [-]',
        description="A coding agent that works inside one folder, and can take back what it did.",
        epilog="~/.config/corral/config.toml can hold these options; --doctor shows what applies.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "prompt",
        nargs="?",
        metavar="PROMPT",
        help="the task; none starts a conversation. - reads it from standard input, and PROMPT - "
        "attaches that input",
    )
    add("--version", action="version", version=f"corral {config.VERSION}")

    for title, flags in flag_groups().items():
        group = parser.add_argument_group(title)
        for_one = group.add_mutually_exclusive_group() if title == COMMANDS else group
        for flag in flags:
            for_one.add_argument(*flag.names, help=_help(flag), **_options(flag))
    return parser


def _help(flag: Flag) -> str:
    text = flag.meaning + " (repeatable)" * flag.repeats
    text += f" (default: {flag.default})" if flag.default else ""
    return re.sub(r"`|\[|\]\(.*?\)", "", text).replace("%", "%%")


def _options(flag: Flag) -> dict[str, Any]:
    if not flag.value:
        return {"action": "store_true"}
    if flag.value.islower():
        return {"choices": flag.value.split("|")}
    options = {"metavar": flag.value, "type": reader_of(flag)}
    if flag.value.startswith("["):
        options |= {"metavar": flag.value[1:-1], "nargs": "?", "const": True}
    return {**options, "action": "append" if flag.repeats else "store"}


def reader_of(flag: Flag) -> Callable[[str], Any]:
    """It checks the flag's value, and raises argparse.ArgumentTypeError."""
    readers: dict[str, Callable[[str], Any]] = {
        "N": _count,
        "S": _seconds,
        "USD": _dollars,
        "DAYS": _days,
    }
    readers["PORT"] = _port
    return _variable if flag.field == "pass_env" else readers.get(flag.value, _text)


def parse_arguments(words: list[str]) -> Arguments:
    parser = build_parser()
    parsed, extra = parser.parse_known_args(words)
    if (prompt := vars(parsed).pop("p")) is not None:
        extra += [] if parsed.prompt is None else [parsed.prompt]
        parsed.prompt = prompt
    attaches_input = len(extra) == 1 and [parsed.prompt, *extra].count("-") == 1
    if attaches_input and parsed.prompt == "-" and not extra[0].startswith("-"):
        parsed.prompt = extra[0]
        extra = ["-"]
    if extra and not (attaches_input and extra == ["-"]):
        hint = "" if extra[0].startswith("-") else " (put the whole prompt in quotes)"
        parser.error(f"unrecognized arguments: {' '.join(extra)}{hint}")
    given = {name: value for name, value in vars(parsed).items() if value not in (None, False)}
    commands = (flag.field for flag in flag_groups()[COMMANDS])
    action = next((name for name in commands if name in given), "prompt")
    target = None if action == "prompt" else given.pop(action)
    if action not in ("prompt", "continue", "resume") and parsed.prompt is not None:
        parser.error(f"--{action.replace('_', '-')} takes no prompt")
    if parsed.demo and (parsed.workspace or parsed.tools or parsed.check):
        parser.error("--demo brings its own workspace, tools and check")
    if parsed.tries and action != "prompt":
        parser.error("each try is a new run, so --tries goes with a new prompt alone")
    if parsed.live and not parsed.doctor:
        parser.error("--live needs --doctor")
    if parsed.only and action not in ("undo", "redo", "diff"):
        parser.error("--only goes with --undo, --redo or --diff")
    if parsed.quiet and parsed.verbose:
        parser.error("--quiet and --verbose exclude each other")
    if parsed.check and parsed.tools == "ops":
        parser.error("--tools ops runs no scripts, so it takes no --check")
    for name in ("prompt", "json", "verbose", "quiet"):
        given.pop(name, None)
    return Arguments(
        action,
        None if target is True or target is None else str(target),
        parsed.prompt,
        attaches_input,
        parsed.json,
        parsed.verbose,
        parsed.quiet,
        MappingProxyType(given),
    )


def setting_flags() -> dict[str, Flag]:
    """The flags that the settings file can hold, by their long names without the dashes."""
    groups = (flags for title, flags in flag_groups().items() if title != COMMANDS)
    flags = (flag for group in groups for flag in group if flag.field not in _FOR_ONE_RUN)
    return {flag.names[-1].removeprefix("--"): flag for flag in flags}


def program() -> str:
    if os.path.basename(sys.argv[0]) != "main.py":
        return "corral"
    return f"{'uv run' if 'UV' in os.environ else 'python'} {command_of(sys.argv[:1])}"


def command_line(given: Mapping[str, Any], *words: str) -> str:
    """A command that the user can paste, with the flags in `given`."""
    flags: list[str] = []
    for name, value in given.items():
        flag = "-C" if name == "workspace" else f"--{name.replace('_', '-')}"
        for each in value if isinstance(value, list) else [value]:
            text = str(each).removesuffix(".0") if isinstance(each, float) else str(each)
            if isinstance(each, bool):
                flags += [flag] * each
            else:
                flags += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return f"{program()} {command_of([*flags, *words])}"


def _text(value: str) -> str:
    if not value.strip():
        raise argparse.ArgumentTypeError("it cannot be empty")
    return value


def _variable(value: str) -> str:
    if not value or "=" in value:
        raise argparse.ArgumentTypeError("give a variable's name alone, and set it in the shell")
    return value


def _count(value: str) -> int:
    if not value.isdecimal() or int(value) < 1:
        raise argparse.ArgumentTypeError(f"{value!r} is not a whole number above 0")
    return int(value)


def _port(value: str) -> int:
    if not (value.isdecimal() and 0 < int(value) < 2**16):
        raise argparse.ArgumentTypeError(f"{value!r} is not a port. Give one number, such as 3000")
    return int(value)


def _days(value: str) -> str:
    if not value.isdecimal():
        raise argparse.ArgumentTypeError(f"{value!r} is not a whole number of days")
    return value


def _dollars(value: str) -> float:
    if not re.fullmatch(r"\$?(\d+\.?\d*|\.\d+)(e-\d+)?", value) or not float(value.lstrip("$")):
        raise argparse.ArgumentTypeError(f"{value!r} is not a number of US dollars, such as 2.50")
    return float(value.lstrip("$"))


def _seconds(value: str) -> float:
    try:
        seconds = float(value)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 1_000_000:
        raise argparse.ArgumentTypeError(f"{value!r} is not a number of seconds from 0 to 1000000")
    return seconds
