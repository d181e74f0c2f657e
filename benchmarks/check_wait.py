"""Times the wait after a scripted model's answer, against one plain run of the check.

    uv run -m benchmarks.check_wait CLONE --check "pytest -q" --fix COMMIT [--rounds 3]

The model applies that commit to its parent, and then works for longer than the check takes.
Give it a scratch clone with its dependencies installed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.false_reds import git
from benchmarks.measuring import PROJECT
from benchmarks.scripted_server import ScriptedServer


def plain_seconds(clone: Path, check: str) -> float:
    started = time.monotonic()
    offline = ["unshare", "--map-current-user", "--net", "sh", "-c", check]
    subprocess.run(offline, cwd=clone, capture_output=True, check=True)
    return time.monotonic() - started


def wait_seconds(clone: Path, check: str, fix: str, tests: str, work_seconds: float) -> float:
    git(clone, "checkout", "--quiet", "--force", f"{fix}~1")
    git(clone, "clean", "--quiet", "--force")
    server = ScriptedServer()
    command = f"git diff {fix}~1 {fix} | git apply && sleep {work_seconds:.0f}"
    server.play([("run_command", {"command": command}), "Done."])
    with tempfile.TemporaryDirectory(prefix="corral-wait-") as state:
        variables = {"GEMINI_API_KEY": "scripted", "GOOGLE_GEMINI_BASE_URL": server.url}
        variables |= {"CORRAL_HOME": state, "XDG_CONFIG_HOME": f"{state}/settings"}
        flags = ["--json", "-C", str(clone), "--check", check, "--tests", tests]
        ran = subprocess.run(
            [sys.executable, PROJECT / "main.py", *flags, "Fix it."],
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
        waited = time.monotonic() - server.times[-1]
    if ran.returncode:
        raise SystemExit(json.loads(ran.stdout.splitlines()[-1])["error"])
    return waited


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--check", required=True)
    parser.add_argument("--fix", required=True, help="a commit with a fix and its test")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    clone = options.clone.resolve()
    if git(clone, "status", "--porcelain"):
        raise SystemExit(f"{clone} has uncommitted changes. Give a scratch clone.")
    fix = git(clone, "rev-parse", options.fix)
    git(clone, "checkout", "--quiet", fix)
    print("| --tests | Plain run | Wait | Ratio |\n|---|---|---|---|")
    for tests in ("keep", "prove") * options.rounds:
        plain = plain_seconds(clone, options.check)
        waited = wait_seconds(clone, options.check, fix, tests, 1.5 * plain)
        print(f"| {tests} | {plain:.1f} s | {waited:.1f} s | {waited / plain:.2f} |", flush=True)
    git(clone, "checkout", "--quiet", "--force", fix)


if __name__ == "__main__":
    main()
