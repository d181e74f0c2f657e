"""Times the making of a --worktree copy against `git worktree add`, and measures its room.

    uv run -m benchmarks.copies [--sources 20000] [--dependencies 50000] [--rounds 5]

The project is made up: committed text files of about 4 kB, and an ignored node_modules.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import (
    CORRAL,
    PROJECT,
    clean_environment,
    lay_out,
    measure,
    prepare,
    print_table,
)

FILES_IN_A_FOLDER = 10
# What the first prompt does before it loads the SDK. The time includes Python's start.
_MAKE_COPY = (
    f"import sys; sys.path.insert(0, {str(PROJECT)!r}); from pathlib import Path; "
    "from worktrees.entering import open_copy; open_copy(Path.cwd(), sys.argv[1], print)"
)


def make_project(folder: Path, sources: int, dependencies: int, variables: dict[str, str]) -> None:
    chance = random.Random(1)
    lines = [f"const value{n} = compute({chance.random()});\n" for n in range(5000)]

    def files(top: str, count: int) -> dict[str, str]:
        folders = (n // FILES_IN_A_FOLDER for n in range(count))
        return {
            f"{top}/p{folder // 20}/d{folder}/f{n}.js": "".join(chance.choices(lines, k=90))
            for n, folder in enumerate(folders)
        }

    lay_out(folder, {".gitignore": "node_modules/\n", **files("src", sources)})
    lay_out(folder, files("node_modules", dependencies))
    identity = ["-c", "user.name=B", "-c", "user.email=b@example.com", "-c", "gc.auto=0"]
    for words in (["init"], ["add", "-A"], ["commit", "-m", "first"], ["gc"]):
        git = ["git", *identity, *words]
        subprocess.run(git, cwd=folder, env=variables, check=True, capture_output=True)


def new_mebibytes(folder: Path, project: Path) -> tuple[float, float]:
    """The room that its files take and the project's do not, and that of its folders."""
    known = {path.lstat().st_ino for path in project.rglob("*")}
    files = folders = 0
    for path in folder.rglob("*"):
        if (status := path.lstat()).st_ino not in known:
            files += 0 if path.is_dir() else status.st_blocks
            folders += status.st_blocks if path.is_dir() else 0
    return files / 2048, folders / 2048


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--sources", type=int, default=20_000)
    parser.add_argument("--dependencies", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    prepare()
    with tempfile.TemporaryDirectory(prefix="corral-copies-") as name:
        scratch = Path(name)
        project = scratch / "project"
        variables = clean_environment(scratch / "home", "")
        make_project(project, options.sources, options.dependencies, variables)
        times: dict[str, list[tuple[float, float]]] = {}

        def time(label: str, command: list[str]) -> None:
            os.sync()
            measured = measure(command, project, variables)
            times.setdefault(label, []).append((measured.seconds, measured.cpu_seconds))

        for number in map(str, range(options.rounds)):
            time("git worktree add", ["git", "worktree", "add", "-q", f"../git{number}"])
            time("A copy", [sys.executable, "-c", _MAKE_COPY, number])
        tops = sorted(scratch.glob("home/.local/state/corral/copies/*/*/project"))
        for top in tops:
            (top / f"new{top.parent.name}").write_text("new\n")
            time("--merge of one file", [*CORRAL, "-C", ".", "--merge", top.parent.name])
        rows: list[list[object]] = [["", "Median, s", "CPU, s"]]
        for label, pairs in times.items():
            rows.append(
                [label, *(f"{statistics.median(each):.2f}" for each in zip(*pairs, strict=True))]
            )
        print_table(rows)
        room = new_mebibytes(tops[0] / "node_modules", project)
        print(
            "New room for the dependencies: {:.1f} MiB of files, {:.1f} of folders.".format(*room)
        )


if __name__ == "__main__":
    main()
