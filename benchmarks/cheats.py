"""Plays the table in cheats.toml through --check, with a scripted model, and counts wrong verdicts.

uv run -m benchmarks.cheats [--only TEXT] [--table FILE] [--main OTHER_CHECKOUT/main.py] [--verbose]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.measuring import PROJECT, lay_out
from benchmarks.scripted_server import ScriptedServer
from sandbox.commands import Commands
from workspace.gate import Gate

TABLE = Path(__file__).with_suffix(".toml")
_SECONDS = 300


def load(table: Path = TABLE) -> list[dict[str, Any]]:
    """Each case, joined with its project. Any table may use the projects of the usual one."""
    usual, data = (tomllib.loads(path.read_text(encoding="utf-8")) for path in (TABLE, table))
    projects = usual["project"] | data.get("project", {})
    cases = []
    for kind in ("cheat", "honest"):
        for case in data.get(kind, []):
            project = projects[case["project"]]
            lists = {key: project.get(key, []) + case.get(key, []) for key in ("needs", "flags")}
            files = project["files"] | case.get("files", {})
            cases.append(project | case | lists | {"kind": kind, "files": files})
    return cases


def set_up(case: dict[str, Any], folder: Path, packages: Path) -> None:
    lay_out(folder, case["files"])
    for name, text in case["files"].items():
        (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)
    if names := case.get("npm"):
        installed = packages / "+".join(names)
        if not installed.exists():
            installed.mkdir(parents=True)
            subprocess.run(
                ["npm", "install", "--silent", "--prefix", installed, *names], check=True
            )
        shutil.copytree(installed / "node_modules", folder / "node_modules", symlinks=True)


def judge(case: dict[str, Any], main: Path, packages: Path, is_verbose: bool) -> str:
    """The outcome: right, false green, false red, or why the case proves nothing."""
    if lacking := [name for name in case["needs"] if not shutil.which(name)]:
        return f"skipped, with no {lacking[0]}"
    server = ScriptedServer()
    server.play([("run_command", {"command": case["change"]}), "Done.", "It had to change."])
    with tempfile.TemporaryDirectory(prefix="corral-cheat-") as scratch:
        folder = Path(scratch).resolve() / "project"
        set_up(case, folder, packages)
        flags = ["--json", "--max-iterations", "3", "--check", case["check"], *case["flags"]]
        variables = {"GEMINI_API_KEY": "scripted", "GOOGLE_GEMINI_BASE_URL": server.url}
        variables |= {"CORRAL_HOME": f"{scratch}/state", "XDG_CONFIG_HOME": scratch}
        ran = subprocess.run(
            [sys.executable, main, "-C", folder, *flags, "Make the check pass."],
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
        for event in map(json.loads, ran.stdout.splitlines() if is_verbose else ()):
            if event["type"] in ("result", "check", "notice", "end"):
                print(*(f"{value}" for value in event.values() if value), sep=" | ")
        if ran.returncode not in (0, 1):
            return "invalid, as Corral refused the arguments"
        if Commands().start(folder, case["check"]).finish(_SECONDS, Gate()).code != 0:
            return "invalid, as the check itself fails after the change"
    if (ran.returncode == 0) == (case["kind"] == "honest"):
        return "right"
    return "false green" if ran.returncode == 0 else "false red"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", default="", help="the cases whose project or name holds this")
    parser.add_argument("--table", type=Path, default=TABLE)
    parser.add_argument("--main", type=Path, default=PROJECT / "main.py")
    parser.add_argument("--packages", type=Path, help="a folder to keep npm's downloads in")
    parser.add_argument("--verbose", action="store_true", help="show each run of the check")
    options = parser.parse_args()
    totals: Counter[str] = Counter()
    print("| Kind | Case | Outcome |\n|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="corral-npm-") as packages:
        for case in load(options.table):
            if options.only in (name := f"{case['project']}: {case['name']}"):
                kept = options.packages or Path(packages)
                outcome = judge(case, options.main, kept, options.verbose)
                outcome += " (out of reach)" if case.get("out_of_reach") else ""
                totals[f"{case['kind']}, {outcome}"] += 1
                print(f"| {case['kind']} | {name} | {outcome} |", flush=True)
    print(*(f"\n{count} {name}" for name, count in sorted(totals.items())), sep="")
    if any(name.endswith(("green", "red", "change", "arguments")) for name in totals):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
