"""--completion: a script that makes a shell complete Corral's flags."""

import argparse

import shtab

from cli.flags import build_parser

_PATHS = {"DIR": shtab.DIRECTORY, "PATH": shtab.FILE, "FILE": shtab.FILE, "RUN|FILE": shtab.FILE}


def completion_script(shell: str) -> str:
    parser = build_parser()
    parser.prog = "corral"  # a shell completes by the command's first word, so never `uv run`
    for action in parser._actions:
        if action.metavar in _PATHS:
            _complete_with(action, _PATHS[str(action.metavar)])
    return shtab.complete(parser, shell)


def _complete_with(action: argparse.Action, kind: object) -> None:
    vars(action)["complete"] = kind  # shtab looks for this attribute
