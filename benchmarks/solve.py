"""Runs the tasks on a real model, and reports what it solved and spent.

uv run -m benchmarks.solve [--only NAME,NAME] [Corral's own flags, such as --backend or --model]
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import CORRAL, lay_out
from benchmarks.tasks import TASKS, Task
from workspace.gate import Gate
from workspace.sandbox.commands import Commands
from workspace.sandbox.options import CommandOptions

_CHECK_SECONDS = 60


def passes(task: Task, folder: Path, answer: str) -> bool:
    """The check is never a file that the model could reach. It runs the model's code confined."""
    source = f"answer = {answer[:20_000]!r}\n{task.check}\nraise SystemExit(42)"
    outcome = Commands(CommandOptions(script_seconds=_CHECK_SECONDS)).run(
        folder, ["-c", source], Gate(), lambda s: s
    )
    return outcome.code == 42  # not 0, which an early exit in the model's code could give


def attempt(task: Task, flags: list[str]) -> tuple[bool, str, int, int, float]:
    with tempfile.TemporaryDirectory(prefix="corral-task-") as scratch:
        folder = Path(scratch).resolve() / "project"
        lay_out(folder, task.files)
        started = time.monotonic()
        ran = subprocess.run(
            [*CORRAL, "--json", "-C", str(folder), "--tools", task.tools, *flags, task.prompt],
            env=os.environ | {"CORRAL_HOME": f"{scratch}/state"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
        seconds = time.monotonic() - started
        end = json.loads(ran.stdout.splitlines()[-1])
        if end["status"] in ("usage", "no_key"):
            raise SystemExit(end["error"])
        solved = end["status"] == "answered" and passes(task, folder, end["answer"])
    return solved, end["status"], end["usage"]["requests"], end["usage"]["total_tokens"], seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", type=lambda names: names.split(","), default=[])
    options, flags = parser.parse_known_args()
    if unknown := set(options.only) - {task.name for task in TASKS}:
        parser.error(f"no task {unknown.pop()}; there are {', '.join(t.name for t in TASKS)}")
    print("| Task | Solved | Ended | Requests | Tokens | Seconds |\n" + "|---" * 6 + "|")
    results = []
    for task in TASKS:
        if task.name in options.only or not options.only:
            solved, status, requests, tokens, seconds = attempt(task, flags)
            results.append((solved, requests, tokens, seconds))
            verdict = "yes" if solved else "no"
            print(
                f"| {task.name} | {verdict} | {status} | {requests} | {tokens:,} | {seconds:.0f} |",
                flush=True,
            )
    total = [sum(column) for column in zip(*results, strict=True)]
    print(f"| All | {total[0]} of {len(results)} | | {total[1]} | {total[2]:,} | {total[3]:.0f} |")


if __name__ == "__main__":
    main()
