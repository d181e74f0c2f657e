"""Writes Corral's predictions for the SWE-bench tasks that run without containers, and judges them.

    uv run -m benchmarks.swe_bench DATA TASKS.jsonl OUT.jsonl [--only TEXT] [Corral's own flags]

DATA is the folder of clones. TASKS.jsonl holds the data set's rows, one a line. OUT.jsonl is what
the official harness takes, and only that harness's verdict can be compared with published ones.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.measuring import CORRAL
from benchmarks.recorded import PACKAGES, Data, Task

_TEST_SECONDS = 1800
_ORDER = "Resolve this issue in the repository. Change the source; its tests will be replaced.\n\n"


def confined(line: str, workspace: Path, variables: dict[str, str], given: str = "") -> str:
    """The model has written this folder's code, so it gets no network, and can write only here."""
    sandbox = "bwrap --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --unshare-all"
    environment = variables["VIRTUAL_ENV"]
    folder = str(workspace)
    places = ["--ro-bind", environment, environment, "--bind", folder, folder, "--die-with-parent"]
    return subprocess.run(
        [*sandbox.split(), *places, "timeout", str(_TEST_SECONDS), "bash", "-c", line],
        cwd=workspace,
        env=variables | {"HOME": "/tmp"},
        input=given,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
    ).stdout


def predict(task: Task, data: Data, workspace: Path, flags: list[str]) -> tuple[str, str]:
    """The patch, and how the run ended."""
    variables = data.check_out(task, workspace)
    # The clone's later commits hold the fix.
    fresh = (
        "git ls-files -z > /tmp/all && rm -rf .git && git init -q && xargs -0a /tmp/all git add -f"
    )
    confined(
        f"{fresh} && git -c user.name=- -c user.email=- commit -qm start", workspace, variables
    )
    ran = subprocess.run(
        [*CORRAL, "--json", "-C", str(workspace), *flags, "-"],
        env=os.environ | variables,
        input=_ORDER + task.problem,
        capture_output=True,
        encoding="utf-8",
    )
    end = json.loads(ran.stdout.splitlines()[-1])
    if not end["run"]:
        raise SystemExit(f"Corral did not start: {end['error']}")
    start = "$(git rev-list --max-parents=0 HEAD)"
    return confined(f"git add -A; git diff --cached {start}", workspace, variables), end["status"]


def judge(task: Task, row: dict[str, Any], patch: str, data: Data, workspace: Path) -> list[str]:
    """The tests that should pass with the patch, and do not."""
    variables = data.check_out(task, workspace)
    files = " ".join(re.findall(r"(?m)^\+\+\+ b/([\w./-]+)", row["test_patch"]))
    confined("git apply -", workspace, variables, patch)
    old_tests = f"rm -f {files}; for f in {files}; do git checkout -q HEAD -- $f; done"
    confined(f"{old_tests}; git apply -", workspace, variables, row["test_patch"])
    tests = " ".join(name for name in files.split() if re.search(r"test_[^/]*\.py$", name))
    if task.project == "sympy":
        output = confined(f"python bin/test -C --verbose {tests}", workspace, variables)
        passed = re.findall(r"(?m)^(test_\w+) ok", output)
    else:
        output = confined(f"python -m pytest -rA --color=no {tests}", workspace, variables)
        passed = re.findall(r"(?m)^(?:PASSED|XFAIL) (\S+)", output)
    lists = (row[name] for name in ("FAIL_TO_PASS", "PASS_TO_PASS"))
    wanted = [
        test for each in lists for test in (json.loads(each) if isinstance(each, str) else each)
    ]
    return sorted({test.split()[0] for test in wanted} - set(passed))


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for name in ("data", "tasks", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", default="", help="only the tasks with this in their name")
    options, flags = parser.parse_known_args(words)
    data = Data(options.data)
    verdicts = []
    rows = [json.loads(line) for line in options.tasks.read_text("utf-8").split("\n") if line]
    with options.out.open("x", encoding="utf-8") as out:
        for row in (each for each in rows if options.only in each["instance_id"]):
            name = row["instance_id"]
            project = row["repo"].partition("/")[2]
            if project not in PACKAGES or not (data.folder / project).exists():
                continue
            task = Task(name, project, row["base_commit"], row["problem_statement"], row["version"])
            with tempfile.TemporaryDirectory(dir=data.folder) as scratch:
                patch, status = predict(task, data, Path(scratch, "work"), flags)
                failing = judge(task, row, patch, data, Path(scratch, "judged"))
            verdicts.append(not failing)
            prediction = {"instance_id": name, "model_name_or_path": "corral", "model_patch": patch}
            print(json.dumps(prediction), file=out, flush=True)
            verdict = f"not resolved: {' '.join(failing)}" if failing else "resolved"
            print(f"{name}: {status}, {verdict}", flush=True)
    print(f"Resolved {sum(verdicts)} of the {len(verdicts)} tasks that ran, out of {len(rows)}.")


if __name__ == "__main__":
    main()
