"""Runs the tasks on a real model, and reports what an agent solved and spent.

uv run -m benchmarks.solve [--only NAME,NAME] [Corral's own flags, such as --backend or --model]
uv run -m benchmarks.solve --tries N   (Corral then gets each task's check as its --check)
uv run -m benchmarks.solve --agent pi --model NAME [--base-url URL]
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import IO, NamedTuple

import config
from benchmarks.confined_peers import PEERS, Ending, Terms, run_peer
from benchmarks.measuring import CORRAL, lay_out
from benchmarks.tasks import TASKS, Task
from sandbox.commands import Commands
from sandbox.options import CommandOptions
from workspace.gate import Gate

_CHECK_SECONDS = 60


class Outcome(NamedTuple):
    solved: bool  # by the check alone, however the run ended
    status: str
    requests: int
    tokens: int
    seconds: float


def passes(task: Task, folder: Path, answer: str) -> bool:
    """The check is never a file that the model could reach. It runs the model's code confined."""
    source = f"answer = {answer[:20_000]!r}\n{task.check}\nraise SystemExit(42)"
    outcome = Commands(CommandOptions(script_seconds=_CHECK_SECONDS)).run(
        folder, ["-c", source], Gate(), lambda s: s
    )
    return outcome.code == 42  # not 0, which an early exit in the model's code could give


def has_toolchain(task: Task, folder: Path) -> bool:
    trial = f"import subprocess; subprocess.run([{task.needs!r}, '--version'], check=True)"
    return not task.needs or passes(replace(task, check=trial), folder, "")


def attempt(
    task: Task, flags: list[str], agent: str = "corral", transcript: Path | None = None
) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="corral-task-") as scratch:
        folder = Path(scratch).resolve() / "project"
        lay_out(folder, task.files)
        started = time.monotonic()
        with open(transcript or f"{scratch}/transcript", "w+", encoding="utf-8") as record:
            if agent == "corral":
                end = _run_corral(task, folder, flags, record)
            else:
                end = run_peer(agent, task.prompt, folder, _terms(flags), record)
        seconds = time.monotonic() - started
        solved = passes(task, folder, end.answer)
    return Outcome(solved, end.status, end.requests, end.tokens, seconds)


def _run_corral(task: Task, folder: Path, flags: list[str], record: IO[str]) -> Ending:
    if "--tries" in flags:
        check = folder.parent / "check.py"
        check.write_text(task.check, encoding="utf-8")
        flags = [*flags, "--allow-read", str(check), "--check", f"python - < {check}"]
    subprocess.run(
        [*CORRAL, "--json", "-C", str(folder), "--tools", task.tools, *flags, task.prompt],
        env=os.environ | {"CORRAL_HOME": str(folder.parent / "state")},
        stdin=subprocess.DEVNULL,
        stdout=record,
    )
    record.seek(0)
    ends = [event for event in map(json.loads, record) if event["type"] == "end"]  # one a try
    if ends[-1]["status"] in ("usage", "no_key"):
        raise SystemExit(ends[-1]["error"])
    spent = (sum(end["usage"][name] for end in ends) for name in ("requests", "total_tokens"))
    return Ending(ends[-1]["status"], ends[-1]["answer"] or "", *spent)


def _terms(flags: list[str]) -> Terms:
    """Those of Corral's flags that a peer can be held to as well."""
    parser = argparse.ArgumentParser(prog="with --agent, benchmarks.solve", allow_abbrev=False)
    model = os.environ.get("CORRAL_MODEL")
    parser.add_argument("--model", default=model, required=not model)
    parser.add_argument("--base-url")
    parser.add_argument("--max-iterations", type=int, default=config.MAX_ITERS)
    parser.add_argument("--max-seconds", type=float)
    return Terms(**vars(parser.parse_args(flags)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", type=lambda names: names.split(","), default=[])
    parser.add_argument("--agent", choices=["corral", *PEERS], default="corral")
    parser.add_argument("--transcripts", type=Path, help="a folder to keep each task's record in")
    parser.add_argument("--tries", help="leaves out the tasks that are judged by their answer")
    options, flags = parser.parse_known_args()
    flags += ["--tries", options.tries] if options.tries else []
    tasks = {task.name: task for task in TASKS if task.solved_files or not options.tries}
    if unknown := set(options.only) - tasks.keys():
        parser.error(f"no task {unknown.pop()}; there are {', '.join(tasks)}")
    if options.transcripts:
        options.transcripts.mkdir(parents=True, exist_ok=True)
    print("| Task | Solved | Ended | Requests | Tokens | Seconds |\n" + "|---" * 6 + "|")
    outcomes = []
    for name in options.only or tasks:
        with tempfile.TemporaryDirectory() as empty:
            if not has_toolchain(tasks[name], Path(empty).resolve()):
                print(f"| {name} | skipped | no {tasks[name].needs} here | | | |")
                continue
        kept = options.transcripts and options.transcripts / f"{options.agent}-{name}.jsonl"
        outcomes.append(outcome := attempt(tasks[name], flags, options.agent, kept))
        _print_row(name, "yes" if outcome.solved else "no", outcome.status, [outcome])
    _print_row("All", f"{sum(each.solved for each in outcomes)} of {len(outcomes)}", "", outcomes)


def _print_row(name: str, solved: str, status: str, outcomes: list[Outcome]) -> None:
    requests = sum(each.requests for each in outcomes)
    tokens = sum(each.tokens for each in outcomes)
    seconds = sum(each.seconds for each in outcomes)
    print(f"| {name} | {solved} | {status} | {requests} | {tokens:,} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
