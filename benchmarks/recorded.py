"""Loads public runs of capable models on SWE-bench Verified, and sets up their tasks.

It all comes from a folder of the user's own, which docs/benchmarks.md describes.
"""

import gzip
import json
import re
import subprocess
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

_GEMINI = "d12a71a:swebench_results/20251118_gemini-3-pro-74pct"
_CLAUDE = "e7a9e26"
# The projects that run without containers, on Python 3.9, and what each needs.
PACKAGES = {
    "sympy": "mpmath==1.3.0 setuptools<70",
    "pytest": "atomicwrites attrs<23 exceptiongroup hypothesis<6.80 iniconfig mock more-itertools "
    "packaging pluggy==0.13.1 py setuptools<70 six toml tomli wcwidth xmlschema importlib-metadata",
    "flask": "blinker click==8.1.3 importlib-metadata itsdangerous jinja2 pytest<8 werkzeug==2.3.7",
    "sphinx": "alabaster==0.7.12 babel docutils==0.16 html5lib imagesize importlib-metadata "
    "jinja2<3.1 markupsafe<2.1 pygments pytest<9 requests setuptools<70 snowballstemmer "
    "sphinxcontrib-applehelp<1.0.5 sphinxcontrib-devhelp<1.0.3 sphinxcontrib-htmlhelp<2.0.2 "
    "sphinxcontrib-jsmath sphinxcontrib-qthelp<1.0.4 sphinxcontrib-serializinghtml<1.1.6",
}
# The projects themselves are not installed, so we add their commands. Each runs a module.
_COMMANDS = {
    "pytest": {"pytest": "pytest"},
    "sphinx": {
        "sphinx-build": "sphinx",
        "sphinx-apidoc": "sphinx.ext.apidoc",
        "sphinx-quickstart": "sphinx.cmd.quickstart",
    },
}


class Task(NamedTuple):
    name: str  # such as sympy__sympy-12489
    project: str  # such as sympy
    commit: str
    problem: str
    version: str


class RecordedRun(NamedTuple):
    task: Task
    commands: list[str]
    patch: str
    is_solved: bool
    passing_tests: list[str]  # that the task's own judge found to pass after the patch
    messages: list[dict[str, Any]]


class Data:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    @cached_property
    def tasks(self) -> dict[str, Task]:
        rows = json.loads(
            self.show("SWE-bench", f"{_CLAUDE}:fvk_bench/data/instances_verified500.json")
        )
        fields = ("instance_id", "repo", "base_commit", "problem_statement", "version")
        tasks = (Task(*(row[name] for name in fields)) for row in rows)
        return {each.name: each._replace(project=each.project.split("/")[1]) for each in tasks}

    def runs(self, project: str) -> Iterator[RecordedRun]:
        """Gemini 3 Pro's runs on that project, which it drove through a shell alone."""
        for name, task in self.tasks.items():
            if task.project != project:
                continue
            saved = json.loads(
                self.show("mini-swe-agent", f"{_GEMINI}/trajs/{name}/{name}.traj.json")
            )
            report = json.loads(
                self.show("mini-swe-agent", f"{_GEMINI}/logs/{name}/report.json") or "{}"
            )
            replies = [each["content"] for each in saved["messages"] if each["role"] == "assistant"]
            blocks = [re.findall(r"(?s)```bash\s*\n(.*?)\n```", reply) for reply in replies]
            commands = [each[0].strip() for each in blocks if len(each) == 1]  # no other was run
            passing = [
                t for kind in report.get("tests_status", {}).values() for t in kind["success"]
            ]
            patch = saved["info"]["submission"] or ""
            is_solved = bool(report.get("resolved"))
            yield RecordedRun(task, commands, patch, is_solved, passing, saved["messages"])

    def edits(self) -> Iterator[tuple[Task, list[dict[str, Any]]]]:
        """For each session of Claude Code, the arguments of its edits that worked."""
        for path in (
            self._git("SWE-bench", "ls-tree", "-r", "--name-only", _CLAUDE).decode().split("\n")
        ):
            if not path.endswith("/transcripts/baseline.jsonl.gz") or "codex" in path:
                continue
            lines = gzip.decompress(self.show("SWE-bench", f"{_CLAUDE}:{path}")).splitlines()
            results = [json.loads(line).get("toolUseResult") for line in lines]
            edits = [each for each in results if isinstance(each, dict) and "oldString" in each]
            if edits and (task := self.tasks.get(path.split("/")[2])):
                yield task, edits

    def show(self, clone: str, name: str) -> bytes:
        """A file as `COMMIT:PATH`, or nothing if the clone lacks it."""
        return self._git(clone, "show", name, must_work=False)

    def check_out(self, task: Task, workspace: Path) -> dict[str, str]:
        """Make the task's repository there. Returns the variables for working on it."""
        self._git(task.project, "clone", "-q", "--no-checkout", ".", str(workspace))
        subprocess.run(["git", "checkout", "-qB", "main", task.commit], cwd=workspace, check=True)
        if task.project == "pytest":  # its installer would write this file
            version = f"{task.version}.0"
            numbers = tuple(map(int, version.split(".")))
            text = f"__version__ = version = {version!r}\nversion_tuple = {numbers}\n"
            (workspace / "src/_pytest/_version.py").write_text(text)
        environment = self.environment(task.project)
        source = workspace / "src" if (workspace / "src").is_dir() else workspace
        return {
            "PATH": f"{environment / 'bin'}:/usr/bin:/bin",
            "VIRTUAL_ENV": str(environment),
            "PYTHONPATH": str(source),
            "LANG": "C.UTF-8",
        }

    def environment(self, project: str) -> Path:
        """The project's virtual environment, which is installed on first use."""
        folder = self.folder / "environments" / project
        if not (folder / "ready").exists():
            subprocess.run([self.folder / "python/bin/python", "-m", "venv", folder], check=True)
            install = [str(folder / "bin/pip"), "install", "-q", *PACKAGES[project].split()]
            subprocess.run(install, check=True)
            for name, module in _COMMANDS.get(project, {}).items():
                (folder / "bin" / name).write_text(f'#!/bin/sh\nexec python -m {module} "$@"\n')
                (folder / "bin" / name).chmod(0o755)
            (folder / "ready").touch()
        return folder

    def _git(self, clone: str, *words: str, must_work: bool = True) -> bytes:
        command = ["git", "-C", str(self.folder / clone), *words]
        return subprocess.run(command, capture_output=True, check=must_work).stdout
