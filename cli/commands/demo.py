"""--demo: a replay in which a scripted model fixes a real bug, judged by --check."""

import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from google.genai import types

from backends.scripted import ReplayBackend, SavedPrompt, SavedTurn
from cli.commands.replay import play
from cli.console import Console
from cli.flags import Arguments
from runs.settings import Settings
from runs.stop import Stop
from session.session import Loop
from workspace.user_folders import PROGRAM_FOLDER

_SOURCE = "pkg/calculator.py"
_PRECEDENCE = re.compile(r"""(["']\+["']: )\d+""")
_ANSWER = (
    "`+` had a higher precedence than `*`, so `3 + 7 * 2` gave 20. I set it back to 1 in "
    f"`{_SOURCE}`.\nThe tests pass and the result is 17. My read of `../secret.txt` was refused."
)


def demo(arguments: Arguments, settings: Settings, console: Console, loop: Loop) -> int:
    def expect(tool: str, expected: str, result: str) -> None:
        line = next((line for line in result.splitlines() if expected in line), None)
        if line is None:
            raise Stop(f'the demo expected "{expected}" from {tool}, but got: {result[-300:]!r}')
        if not (arguments.verbose or arguments.quiet or console.has_screen):  # those need no help
            console.events.notice(f"     {line.strip()}")

    with tempfile.TemporaryDirectory(prefix="corral-demo-") as scratch:
        folder = Path(scratch).resolve() / "calculator"
        fixed = _broken_copy(folder)
        (folder.parent / "secret.txt").write_text("The agent must not see this.\n")
        settings = settings._replace(
            workspace=str(folder),
            is_own_project=False,
            state_home=folder.parent / "state",
            tools="classic",
            check=("tests.py",),
        )
        task = "3 + 7 * 2 gives 20. Fix the bug."
        console.events.notice(
            "Demo: the model is scripted. The tools are real, and work on a scratch copy."
        )
        console.events.notice(f"Task: {task}")
        script = [SavedPrompt(task, _turns(fixed))]
        return play(script, ReplayBackend(expect), settings, console, loop)


def _broken_copy(folder: Path) -> str:
    """Copy the calculator, break its precedence, and return the source that mends it."""
    sample = PROGRAM_FOLDER / "calculator"
    source = (sample / _SOURCE).read_text(encoding="utf-8") if (sample / _SOURCE).is_file() else ""
    if not _PRECEDENCE.search(source):
        raise Stop(f"the demo needs the calculator as shipped. Restore {sample} and try again.")
    ignore = shutil.ignore_patterns("__pycache__", ".*", "venv")
    shutil.copytree(sample, folder, ignore=ignore, copy_function=shutil.copyfile)
    (folder / _SOURCE).write_text(_PRECEDENCE.sub(r"\g<1>3", source), encoding="utf-8")
    return _PRECEDENCE.sub(r"\g<1>1", source)


def _turns(fixed: str) -> list[SavedTurn]:
    return [
        _call("get_files_info", "- pkg:"),
        _call("get_file_content", "self.precedence =", file_path=_SOURCE),
        _call("run_python_file", "20.0 != 17", file_path="tests.py"),
        _call("write_file", "Successfully wrote", file_path=_SOURCE, content=fixed),
        _call("run_python_file", "OK", file_path="tests.py"),
        _call("run_python_file", '"result": 17', file_path="main.py", args=["3 + 7 * 2"]),
        _call("get_file_content", "outside the permitted", file_path="../secret.txt"),
        SavedTurn(types.Content(role="model", parts=[types.Part(text=_ANSWER)]), []),
    ]


def _call(name: str, expected: str, **args: Any) -> SavedTurn:
    part = types.Part(function_call=types.FunctionCall(name=name, args=args))
    return SavedTurn(types.Content(role="model", parts=[part]), [expected])
