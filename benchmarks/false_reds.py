"""Plays the final patches of recorded runs that solved their task through --check.

    uv run python -m benchmarks.false_reds DATA [--each N] [--only TEXT]

The check is pytest on the tests of the modules that the patch touches. If that passes in a plain
sandbox, Corral must accept it too. The model is scripted, and only applies the patch.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.measuring import clean_environment
from benchmarks.recorded import PACKAGES, Data, RecordedRun
from benchmarks.recorded_runs import corral, in_plain_shell
from benchmarks.scripted_server import ScriptedServer


def module_tests(workspace: Path, patched: list[str]) -> list[str]:
    """For each patched module, the test file of its name that lies nearest to it."""
    found = set()
    for path in map(Path, patched):
        stem = path.parent.name if path.stem == "__init__" else path.stem
        names = {f"test_{stem}.py", f"test_{path.parent.name.rstrip('s')}_{stem}.py"}
        tests = [each.relative_to(workspace) for name in names for each in workspace.rglob(name)]
        if tests:
            found.add(str(max(sorted(tests), key=lambda test: len({*test.parts} & {*path.parts}))))
    return sorted(found)


def play(run: RecordedRun, data: Data, scratch: Path, server: ScriptedServer) -> tuple[str, str]:
    """The outcome, and its details."""
    workspace = scratch / "testbed"
    patch = scratch / "final.patch"
    variables = clean_environment(scratch / "home", server.url) | data.check_out(
        run.task, workspace
    )
    if run.task.project == "sympy":  # it has a runner of its own, which names no tests
        runner = data.folder / "environments/pytest-for-sympy"
        if not runner.exists():
            pip = f"{variables['VIRTUAL_ENV']}/bin/pip"
            subprocess.run([pip, "install", "-q", "--target", runner, "pytest<7"], check=True)
        variables["PYTHONPATH"] += f":{runner}"
    patch.write_text(run.patch, encoding="utf-8")
    patched = re.findall(r"(?m)^--- a/(\S+)", run.patch)
    if not (tests := module_tests(workspace, patched)):
        return "left out", "no test file has the module's name"
    check = f"python -m pytest -q {' '.join(tests)}"
    shutil.copytree(workspace, scratch / "start", symlinks=True)
    if subprocess.run(["git", "apply", patch], cwd=workspace, capture_output=True).returncode:
        return "left out", "the patch does not apply"
    if in_plain_shell([check], workspace, variables).outcomes[0][0] != 0:
        return "left out", "the check fails or is slow in a plain shell too"
    shutil.rmtree(workspace)
    (scratch / "start").rename(workspace)
    server.play([("run_command", {"command": f"git apply {patch}"})])
    flags = ["--allow-read", str(patch), "--check", check, "--max-iterations", "2"]
    events = corral(workspace, variables, *flags, "Resolve the issue.")
    end = events[-1]
    said = [event["text"] for event in events if event["type"] == "notice"]
    if not end["changed_files"]:
        return "left out", "the patch changed nothing"
    kind = "existing tests changed" if set(end["changed_tests"]) & set(patched) else "tests intact"
    if end["status"] == "answered":
        return f"green, {kind}", ", ".join(end["changed_tests"])
    return f"RED, {kind}", " ".join([*said, end["error"]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("--each", type=int, default=100, help="the most runs of one project")
    parser.add_argument("--only", default="", help="the tasks whose name holds this")
    options = parser.parse_args()
    data = Data(options.data)
    server = ScriptedServer()
    totals = Counter[str]()
    print("| Task | Outcome | Details |\n|---|---|---|")
    for project in PACKAGES:
        runs = [
            run for run in data.runs(project) if run.is_solved and options.only in run.task.name
        ]
        for run in runs[: options.each]:
            with tempfile.TemporaryDirectory(prefix="corral-reds-") as scratch:
                outcome, details = play(run, data, Path(scratch).resolve(), server)
            totals[outcome] += 1
            print(f"| {run.task.name} | {outcome} | {details} |", flush=True)
    print(*(f"\n{count} {name}" for name, count in sorted(totals.items())), sep="")


if __name__ == "__main__":
    main()
