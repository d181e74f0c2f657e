"""Plays recorded runs through Corral and through a plain shell, and compares the two.

    uv run python -m benchmarks.recorded_runs DATA [--each N] [--think S] [--peers | --edits]

The model is scripted: it repeats a recorded run's commands, whatever they return. So this shows
where Corral would stand in a capable model's way, and nothing about how well one solves tasks.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import config
from benchmarks.measuring import CORRAL, clean_environment, lay_out, measure, prepare, print_table
from benchmarks.peers import NODE, SHELL_STEPS, Agent, agents, enter_private_network
from benchmarks.recorded import PACKAGES, Data, RecordedRun
from benchmarks.scripted_server import ScriptedServer, Step

_SECONDS = 60  # for a command, as when the runs were recorded
_PROMPT = "Resolve the issue."
_CACHES = ("__pycache__", ".pytest_cache", ".hypothesis")
_TURNS = config.LONG_TASK_FACTOR * config.MAX_ITERS
# It runs inside the plain side's sandbox, so that this side pays for one sandbox alone.
_SHELL = """
import json, os, signal, subprocess, sys, tempfile, time
time.sleep(float(sys.argv[2]))
for line in json.load(sys.stdin):
    with tempfile.TemporaryFile() as out:
        shell = subprocess.Popen(["bash", "-c", line], stdin=subprocess.DEVNULL, stdout=out,
                                 stderr=out, start_new_session=True)
        try:
            code = shell.wait(float(sys.argv[1]))
        except subprocess.TimeoutExpired:
            code = os.killpg(shell.pid, signal.SIGKILL)
        out.seek(0)
        print(json.dumps([code, out.read(10**5).decode(errors="replace")]))
    time.sleep(float(sys.argv[2]))
"""


class Side(NamedTuple):
    seconds: float
    outcomes: list[tuple[int | None, str]]  # each command's exit code and output
    files: dict[str, str]


class Cost(NamedTuple):
    seconds: float
    sent_bytes: int
    has_same_files: bool


class Comparison(NamedTuple):
    project: str
    commands: int
    shell_seconds: float
    costs: dict[str, Cost]  # by agent
    problems: dict[str, list[str]]  # by kind

    def ratio(self, agent: str = "Corral") -> float:
        return self.costs[agent].seconds / self.shell_seconds


def files_in(folder: Path, skipped: tuple[str, ...]) -> dict[str, str]:
    """Each path's mode and content. An object of git's is told by its name alone."""
    found = {}
    for above, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in skipped]
        for path in (Path(above, name) for name in [*names, *folders]):
            is_read = path.is_file() and "/.git/objects" not in above
            digest = hashlib.sha256(path.read_bytes()).hexdigest() if is_read else ""
            found[str(path.relative_to(folder))] = f"{path.lstat().st_mode:o} {digest}"
    return found


def confined(workspace: Path, variables: dict[str, str]) -> list[str]:
    """A recorded command is a stranger's code, so it gets no network, and only its folders."""
    words = "bwrap --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --unshare-all".split()  # noqa: SIM905
    for folder in (variables["HOME"], str(workspace)):
        words += ["--bind", folder, folder]
    return [*words, "--die-with-parent", "--new-session"]


def in_plain_shell(
    commands: list[str], workspace: Path, variables: dict[str, str], seconds_to_think: float
) -> Side:
    shell = [sys.executable, "-I", "-S", "-c", _SHELL, str(_SECONDS), str(seconds_to_think)]
    started = time.monotonic()
    ran = subprocess.run(
        [*confined(workspace, variables), *shell],
        input=json.dumps(commands),
        cwd=workspace,
        env=variables,
        capture_output=True,
        text=True,
        check=True,
    )
    seconds = time.monotonic() - started
    outcomes = [tuple(json.loads(line)) for line in ran.stdout.splitlines()]
    return Side(seconds, outcomes, files_in(workspace, (".git", *_CACHES)))


def in_peer(
    peer: Agent,
    steps: list[Step],
    workspace: Path,
    variables: dict[str, str],
    server: ScriptedServer,
) -> Side:
    """The network that it shares is the benchmark's own, which holds only the scripted server."""
    lay_out(Path(variables["HOME"]), peer.home_files)
    variables = variables | peer.environment | {"PATH": f"{NODE}:{variables['PATH']}"}
    command = [*confined(workspace, variables), "--share-net", *peer.command, _PROMPT]
    server.play(steps)
    seconds = measure([*command, *peer.edit_flags], workspace, variables).seconds
    if server.steps:
        raise RuntimeError(f"{peer.name} stopped early: {server.last_request[-600:]!r}")
    return Side(seconds, [], files_in(workspace, (".git", *_CACHES)))


def corral(workspace: Path, variables: dict[str, str], *words: str) -> list[dict[str, Any]]:
    ran = subprocess.run(
        [*CORRAL, "--json", "-C", ".", *words],
        cwd=workspace,
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    return [json.loads(line) for line in ran.stdout.splitlines()]


def differing(one: dict[str, str], other: dict[str, str]) -> list[str]:
    return sorted({path for path, _ in one.items() ^ other.items()})


def compare(
    run: RecordedRun, data: Data, scratch: Path, server: ScriptedServer, peers: list[Agent]
) -> Comparison:
    workspace = scratch / "testbed"
    commands = [line.replace("/testbed", str(workspace)) for line in run.commands]

    def fresh_variables() -> dict[str, str]:
        for folder in (workspace, scratch / "home"):
            shutil.rmtree(folder, ignore_errors=True)
        return clean_environment(scratch / "home", server.url) | data.check_out(run.task, workspace)

    plain = in_plain_shell(commands, workspace, fresh_variables(), server.seconds_to_think)
    variables = fresh_variables()
    start = files_in(workspace, ())
    server.play([("run_command", {"command": line, "seconds": _SECONDS}) for line in commands])
    started = time.monotonic()
    events = corral(workspace, variables, _PROMPT)
    seconds = time.monotonic() - started
    files = files_in(workspace, (".git", *_CACHES))
    costs = {"Corral": Cost(seconds, sum(server.sizes), files == plain.files)}
    corral(workspace, variables, "--undo")

    problems = {
        "stopped": [events[-1]["error"]] if events[-1]["error"] else [],
        "refused": [],
        "exit code": [],
        "files": differing(files, plain.files),
        "undo": differing(start, files_in(workspace, ())),
    }
    results = [event for event in events if event["type"] == "result"]
    for line, (code, output), result in zip(commands, plain.outcomes, results, strict=False):
        text = "".join(result["response"].values())
        both = f"{line[:300]!r}\n    shell: {output[-400:]!r}\n    Corral: {text[-600:]!r}"
        if re.search(r"\n\[Confinement|^Error: (?!timed out)", text):
            problems["refused"].append(both)
        elif result["exit_code"] != code:
            problems["exit code"].append(f"{code}, not {result['exit_code']}: {both}")
    for peer in peers:
        steps = [SHELL_STEPS[peer.name](line, _SECONDS) for line in commands]
        side = in_peer(peer, steps, workspace, fresh_variables(), server)
        costs[peer.name] = Cost(side.seconds, sum(server.sizes), side.files == plain.files)
    return Comparison(run.task.project, len(commands), plain.seconds, costs, problems)


def cloned_projects(data: Data) -> list[str]:
    return [name for name in PACKAGES if (data.folder / name).exists()]


def chosen_runs(data: Data, each: int, only: str) -> Iterator[RecordedRun]:
    for project in cloned_projects(data):
        runs = [r for r in data.runs(project) if len(r.commands) < _TURNS and only in r.task.name]
        yield from runs[:: max(1, len(runs) // each)][:each]


def report(compared: list[Comparison]) -> None:
    kinds = list(compared[0].problems)
    rows: list[list[object]] = [["Project", "Runs", "Commands", *kinds, "Shell, s", "Time"]]
    for project in [*dict.fromkeys(result.project for result in compared), "all"]:
        group = [result for result in compared if project in (result.project, "all")]
        counts = [sum(bool(result.problems[kind]) for result in group) for kind in kinds]
        seconds = median(r.shell_seconds for r in group)
        ratio = median(r.ratio() for r in group)
        commands = sum(result.commands for result in group)
        rows.append([project, len(group), commands, *counts, f"{seconds:.1f}", f"{ratio:.2f}"])
    print("\nRuns with each kind of difference, and the median wall time over the shell's:\n")
    print_table(rows)
    rows = [["Agent", "Time", "MB sent in all", "Runs with the shell's files"]]
    for agent in compared[0].costs:
        costs = [result.costs[agent] for result in compared]
        ratio = median(r.ratio(agent) for r in compared)
        sent = sum(c.sent_bytes for c in costs)
        same = sum(cost.has_same_files for cost in costs)
        rows.append([agent, f"{ratio:.2f}", f"{sent / 1e6:.1f}", same])
    print_table(rows)


def play_runs(
    runs: Iterator[RecordedRun],
    data: Data,
    scratch: Path,
    server: ScriptedServer,
    peers: list[Agent],
) -> None:
    compared = []
    for run in runs:
        compared.append(result := compare(run, data, scratch, server, peers))
        ratios = ", ".join(f"{agent} {result.ratio(agent):.2f}" for agent in result.costs)
        print(
            f"{run.task.name}: {result.commands} commands, {result.shell_seconds:.1f} s; {ratios}"
        )
        for kind, details in result.problems.items():
            print("".join(f"  {kind}: {detail}\n" for detail in details[:5]), end="", flush=True)
    report(compared)


def play_edits(data: Data, scratch: Path, server: ScriptedServer) -> None:
    """Each session's edits, in order, on its files as the task's commit or the record has them."""
    counts: Counter[str] = Counter()
    for number, (task, edits) in enumerate(data.edits()):
        workspace = scratch / f"edits-{number}"
        expected = {}
        steps = list[Step]()
        workspace.mkdir()
        for edit in edits:
            path = edit["filePath"].split("/repo/", 1)[-1].lstrip("/")
            old = edit["oldString"]
            if path not in expected:
                in_clone = data.show(task.project, f"{task.commit}:{path}").decode()
                expected[path] = in_clone or edit["originalFile"] or ""
                (workspace / path).parent.mkdir(parents=True, exist_ok=True)
                (workspace / path).write_bytes(expected[path].encode())
            if old not in expected[path]:
                counts["left out, as neither a clone nor the record has the file"] += 1
                continue
            expected[path] = expected[path].replace(old, edit["newString"])
            arguments = {"old_string": old, "new_string": edit["newString"], "file_path": path}
            steps.append(("edit_file", arguments | {"replace_all": edit["replaceAll"]}))
        server.play(steps)
        events = corral(workspace, clean_environment(scratch / "home", server.url), "Edit.")
        counts["played"] += len(steps)
        for failure in (e for e in events if e["type"] == "result" and e["failed"]):
            counts["refused"] += 1
            print(f"{task.name}: {failure['response']}")
        wrong = [p for p, text in expected.items() if (workspace / p).read_bytes() != text.encode()]
        counts["files that differ"] += len(wrong)
    print_table([["Edits", "Count"], *map(list, {"refused": 0, **counts}.items())])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of clones")
    parser.add_argument("--each", type=int, default=25, help="the most runs of one project")
    parser.add_argument("--only", default="", help="only the tasks with this in their name")
    parser.add_argument("--think", type=float, default=0, help="the model's seconds for each turn")
    parser.add_argument("--edits", action="store_true", help="play Claude Code's edits instead")
    parser.add_argument("--peers", action="store_true", help="also through Codex and pi")
    options = parser.parse_args()
    data = Data(options.data)
    if options.peers:
        for project in cloned_projects(data):
            data.environment(project)  # while there is still a network to install from
        enter_private_network()
    prepare()
    server = ScriptedServer(options.think)
    # On the clones' disk, so that a checkout links to their history.
    with tempfile.TemporaryDirectory(dir=data.folder) as scratch:
        if options.edits:
            play_edits(data, Path(scratch), server)
        else:
            peers = [a for a in agents(server.url) if options.peers and a.name in SHELL_STEPS]
            runs = chosen_runs(data, options.each, options.only)
            play_runs(runs, data, Path(scratch), server, peers)


if __name__ == "__main__":
    main()
