"""The command line's flags."""

import argparse
import math
import os
import sys
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, NoReturn

import config
from runs.stop import Stop
from workspace.quoting import command_of

_ACTIONS = ("history", "forget", "diff", "undo", "redo", "prune", "doctor", "replay", "demo", "acp")
# Every other flag is a setting, which the settings file can hold too.
_NOT_SETTINGS = (*_ACTIONS, "resume", "prompt", "workspace", "help", "version")


class Arguments(NamedTuple):
    action: str  # "prompt", "resume", or one of _ACTIONS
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

    add = parser.add_argument_group("output").add_argument
    add("--verbose", action="store_true", help="trace turns, arguments, results and tokens")
    add("-q", "--quiet", action="store_true", help="print the answer alone")
    add("--json", action="store_true", help="print one JSON event a line and nothing else")

    add = parser.add_argument_group("task").add_argument
    add(
        "-C",
        "--workspace",
        metavar="DIR",
        type=_text,
        help=f"the folder that the agent may touch (default: {config.WORKING_DIR}, else this one)",
    )
    add(
        "--tools",
        choices=("classic", "full", "ops"),
        help=f"the tool set (default: {config.TOOLS}; {config.WORKSPACE_TOOLS} with -C)",
    )
    add(
        "--mcp",
        metavar="FILE",
        action="append",
        type=_text,
        help="use that file's MCP servers (repeatable)",
    )
    add(
        "--check",
        metavar='"COMMAND"',
        type=_text,
        help='the task is done only when this shell line, "FILE.py" or "-m MODULE" exits 0',
    )
    add(
        "--tests",
        choices=("keep", "may-change"),
        help="whether the check must also pass on the tests as they were (default: keep)",
    )
    add(
        "--protect",
        metavar="GLOB",
        action="append",
        type=_text,
        help="count these files as tests too (repeatable)",
    )
    add(
        "--max-iterations",
        metavar="N",
        type=_count,
        help=f"the most turns for one prompt (default: {config.MAX_ITERS})",
    )
    add(
        "--max-seconds",
        metavar="S",
        type=_seconds,
        help="the most time for one prompt",
    )
    add(
        "--max-tokens",
        metavar="N",
        type=_count,
        help="send no further request once one prompt has spent this many tokens",
    )

    add = parser.add_argument_group("model").add_argument
    add(
        "--model",
        metavar="NAME",
        type=_text,
        help=f"also CORRAL_MODEL (default: {config.MODEL}; {config.OLLAMA_MODEL} on Ollama)",
    )
    add(
        "--backend",
        choices=("gemini", "ollama", "openai"),
        help=f"also CORRAL_BACKEND; openai is any server at --base-url (default: {config.BACKEND})",
    )
    add(
        "--base-url",
        metavar="URL",
        type=_text,
        help=f"where that API is (default: OLLAMA_HOST, else {config.OLLAMA_URL})",
    )
    add(
        "--context-tokens",
        metavar="N",
        type=_count,
        help="the model's context size (default: asked of the server)",
    )
    add("--request-seconds", metavar="S", type=_seconds, help="how long a server may stay silent")

    add = parser.add_argument_group("safety").add_argument
    add(
        "--approve",
        choices=("auto", "ask", "read-only"),
        help=f"who decides on writes and commands (default: {config.APPROVE})",
    )
    add(
        "--sandbox",
        choices=("auto", "require", "off"),
        help=f"confinement of commands (default: {config.SANDBOX})",
    )
    add(
        "--python",
        metavar="PATH",
        type=_text,
        help="interpreter for scripts (default: the workspace's .venv, the active one, or ours)",
    )
    add(
        "--script-seconds",
        metavar="S",
        type=_seconds,
        help=f"time limit of a script ({config.SCRIPT_SECONDS}) or check ({config.CHECK_SECONDS})",
    )
    add(
        "--allow-read",
        metavar="PATH",
        action="append",
        type=_text,
        help="let commands read this place too (repeatable)",
    )
    add(
        "--allow-write",
        metavar="PATH",
        action="append",
        type=_text,
        help="let commands write there too; undo does not reach there (repeatable)",
    )
    add(
        "--allow-host",
        metavar="NAME[:PORT]",
        action="append",
        type=_text,
        help="let commands reach this host; localhost:PORT forwards that port (repeatable)",
    )
    add("--allow-network", action="store_true", help="let commands use the whole network")
    add(
        "--pass-env",
        metavar="NAME",
        action="append",
        type=_variable,
        help="hand commands this variable (repeatable)",
    )

    add = (
        parser.add_argument_group("saved runs, and other commands")
        .add_mutually_exclusive_group()
        .add_argument
    )
    add(
        "--continue",
        dest="resume",
        action="store_const",
        const=True,
        help="go on with this workspace's last run",
    )
    add("--resume", metavar="RUN", type=_text, help="go on with a named run")
    add("--history", action="store_true", help="list this workspace's runs")
    add("--forget", metavar="RUN", type=_text, help="delete a run, and what only it needs")
    add(
        "--diff",
        metavar="RUN",
        nargs="?",
        const=True,
        type=_text,
        help="show what a run changed (default: the latest prompt that changed files)",
    )
    add("--undo", metavar="RUN", nargs="?", const=True, type=_text, help="take those changes back")
    add(
        "--redo",
        metavar="RUN",
        nargs="?",
        const=True,
        type=_text,
        help="reverse the last undo, or that of a named run",
    )
    add(
        "--prune",
        metavar="DAYS",
        type=_days,
        help="forget the runs of all workspaces that are older than this",
    )
    add(
        "--replay",
        metavar="RUN|FILE",
        type=_text,
        help="play a saved run's model turns through the real tools, with no model",
    )
    add(
        "--demo",
        action="store_true",
        help="a scripted model fixes a real bug in a scratch copy of the calculator",
    )
    add("--acp", action="store_true", help="serve an editor on standard input and output")
    add("--doctor", action="store_true", help="say what is set up, and what holds on this machine")
    return parser


def parse_arguments(words: list[str]) -> Arguments:
    parser = build_parser()
    parsed, extra = parser.parse_known_args(words)
    attaches_input = len(extra) == 1 and [parsed.prompt, *extra].count("-") == 1
    if attaches_input and parsed.prompt == "-" and not extra[0].startswith("-"):
        parsed.prompt, extra = extra[0], ["-"]
    if extra and not (attaches_input and extra == ["-"]):
        hint = "" if extra[0].startswith("-") else " (put the whole prompt in quotes)"
        parser.error(f"unrecognized arguments: {' '.join(extra)}{hint}")
    given = {name: value for name, value in vars(parsed).items() if value not in (None, False)}
    action = next((name for name in (*_ACTIONS, "resume") if name in given), "prompt")
    target = None if action == "prompt" else given.pop(action)
    if action in _ACTIONS and parsed.prompt is not None:
        parser.error(f"--{action} takes no prompt")
    if parsed.demo and (parsed.workspace or parsed.tools or parsed.check):
        parser.error("--demo brings its own workspace, tools and check")
    if parsed.quiet and parsed.verbose:
        parser.error("--quiet and --verbose exclude each other")
    if parsed.check and parsed.tools == "ops":
        parser.error("--tools ops runs no scripts, so it takes no --check")
    for name in ("prompt", "json", "verbose", "quiet"):
        given.pop(name, None)
    return Arguments(
        action,
        None if target is True else target,
        parsed.prompt,
        attaches_input,
        parsed.json,
        parsed.verbose,
        parsed.quiet,
        MappingProxyType(given),
    )


def setting_flags() -> dict[str, argparse.Action]:
    """The flags that the settings file can hold, by their long names without the dashes."""
    flags = (flag for flag in build_parser()._actions if flag.dest not in _NOT_SETTINGS)
    return {flag.option_strings[-1].removeprefix("--"): flag for flag in flags}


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
            if each is True:
                flags.append(flag)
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


def _days(value: str) -> str:
    if not value.isdecimal():
        raise argparse.ArgumentTypeError(f"{value!r} is not a whole number of days")
    return value


def _seconds(value: str) -> float:
    try:
        seconds = float(value)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 1_000_000:
        raise argparse.ArgumentTypeError(f"{value!r} is not a number of seconds from 0 to 1000000")
    return seconds
