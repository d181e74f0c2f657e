"""Settles how scripts are run: the interpreter, the time limit and the confinement."""

import os
import shutil
import subprocess
from pathlib import Path

import config
from cli.flags import Options
from runs.stop import Stop
from workspace.interpreter import python_in
from workspace.scripts import Scripts


def scripts_for(options: Options, root: Path) -> Scripts:
    return Scripts(
        _interpreter(options, root),
        options.script_seconds or config.SCRIPT_SECONDS,
        options.sandbox or config.SANDBOX,
        options.allow_network,
        options.pass_env,
    )


def _interpreter(options: Options, root: Path) -> str | None:
    if not options.python:
        return None
    named = os.path.expanduser(options.python)
    found = python_in(named) or shutil.which(named)
    if not found:
        raise Stop(
            f"--python {named}: there is no such program. Give an interpreter's path.", "usage"
        )
    found = os.path.abspath(found)
    # A pyenv or asdf shim is a shell script, which could not find its Python once confined.
    if Path(found).parent.name == "shims" and not Path(found).resolve().is_relative_to(root):
        asked = [found, "-I", "-S", "-c", "import sys; print(sys.executable)"]
        found = subprocess.run(asked, capture_output=True, text=True).stdout.strip() or found
    return found
