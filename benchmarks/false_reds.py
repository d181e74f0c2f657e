"""Judges a project's real commits with --verify, each against its parent, and counts the verdicts.

    uv run -m benchmarks.false_reds CLONE --check "pytest -q" [--commits 20] [--last REVISION]

Give it a scratch clone with its dependencies installed: it checks out one commit after another.
It takes the latest commits on the main line that change code. One whose check also fails in a
plain shell, with no network, is left out.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.measuring import PROJECT

_CODE = ("*.py", "*.js", "*.ts", "*.go", "*.rs", "*.c", "*.rb", "*.java")


def git(clone: Path, *words: str) -> str:
    return subprocess.check_output(["git", *words], cwd=clone, text=True).strip()


def judge(clone: Path, check: str, state: str) -> tuple[str, str]:
    """The outcome for the commit that is checked out, and its details."""
    flags = ["--json", "-C", str(clone), "--verify", "HEAD~1", "--check", check]
    ran = subprocess.run(
        [sys.executable, PROJECT / "main.py", *flags],
        env=os.environ | {"CORRAL_HOME": state, "XDG_CONFIG_HOME": state},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    )
    end = json.loads(ran.stdout.splitlines()[-1])
    if end["status"] == "ok" and end["proved_by"]:
        return "green, proved", ", ".join(end["proved_by"][:3])
    if end["status"] == "ok":
        return "green, tests changed" if end["changed_tests"] else "green", ""
    tests = [*end["weakened_tests"], *end["skipped_tests"], *end["removed_tests"]]
    details = " ".join([end["error"], *tests[:3]])
    if end["status"] == "needs_review":
        return "needs review", details
    offline = ["unshare", "--map-root-user", "--net", "sh", "-c", check]
    if subprocess.run(offline, cwd=clone, capture_output=True).returncode:
        return "left out", "the check fails in a plain shell too"
    return "RED", details


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--check", required=True)
    parser.add_argument("--commits", type=int, default=20)
    parser.add_argument("--last", default="HEAD", help="the latest commit to judge")
    options = parser.parse_args()
    clone = options.clone.resolve()
    if git(clone, "status", "--porcelain", "--untracked-files=no"):
        raise SystemExit(f"{clone} has uncommitted changes. Give a scratch clone.")
    listing = ("log", "--first-parent", "--min-parents=1", "--format=%h %s", options.last)
    totals = Counter[str]()
    print("| Commit | Outcome | Details |\n|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="corral-reds-") as state:
        for commit in git(clone, *listing, "--", *_CODE).splitlines():
            if totals.total() - totals["left out"] == options.commits:
                break
            git(clone, "checkout", "--quiet", "--force", commit.split()[0])
            outcome, details = judge(clone, options.check, state)
            totals[outcome] += 1
            print(f"| {commit[:60]} | {outcome} | {details} |", flush=True)
    print(*(f"\n{count} {name}" for name, count in sorted(totals.items())), sep="")


if __name__ == "__main__":
    main()
