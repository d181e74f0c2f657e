"""Time and memory at the usual size and at ten times it, against a scripted model. Linux only.

uv run -m benchmarks.growth
"""

import random
import shutil
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.measuring import (
    CORRAL,
    Measurement,
    clean_environment,
    lay_out,
    measure,
    prepare,
    print_table,
)
from benchmarks.scripted_server import ScriptedServer, Step

ROUNDS = 3
GITIGNORE = "".join(f"*.ext{n}\nbuild{n}/\n/docs/out{n}\n" for n in range(50))


class Bench:
    def __init__(self, scratch: Path) -> None:
        self.server, self._scratch = ScriptedServer(), scratch
        self.environment = clean_environment(scratch / "home", self.server.url)
        self.folder, self.state = scratch / "project", scratch / "home/.local/state"
        self.samples: dict[str, dict[int, list[tuple[float, float]]]] = defaultdict(
            lambda: defaultdict(list)
        )

    def fresh(self, files: dict[str, str]) -> None:
        for folder in (self.folder, self.state):
            shutil.rmtree(folder, ignore_errors=True)
        lay_out(self.folder, files)

    def corral(self, *words: str) -> Measurement:
        return measure([*CORRAL, "-C", ".", *words], self.folder, self.environment)

    def prompt(self, steps: list[Step], expected: str = "") -> Measurement:
        self.server.play([*steps, "Done."])
        measurement = self.corral("--max-iterations", "300", "Go.")
        if self.server.steps or expected.encode() not in self.server.last_request:
            raise RuntimeError(f"{expected!r} is not in {self.server.last_request[-2000:]!r}")
        return measurement

    def note(self, label: str, scale: int, whole: Measurement, step: int | None = None) -> None:
        """With `step`, the time is that of one tool call: from one request to the next."""
        times = self.server.times
        seconds = whole.seconds if step is None else times[step + 1] - times[step]
        self.samples[label][scale].append((seconds, whole.mebibytes))


def turns(bench: Bench, scale: int) -> None:
    names = [f"f{n}.txt" for n in range(20 * scale)]
    bench.fresh({name: (f"{name} and some words\n" * 300)[:5000] for name in names})
    for _ in range(ROUNDS):
        steps: list[Step] = [("get_file_content", {"file_path": name}) for name in names]
        bench.note("20 turns that each read 5 kB, whole process", scale, bench.prompt(steps))


def workspace(bench: Bench, scale: int) -> None:
    source = Path(random.__file__).read_text()
    files = {
        f"p{n // 500}/m{n // 25}/f{n}.py": f"# {n}\n{source[n % 9000 :]}"[:10_000]
        for n in range(2000 * scale)
    }
    touch = "import sys; open('p0/m0/f0.py', 'a').write('#' + sys.argv[1])"
    bench.fresh(files | {".gitignore": GITIGNORE, "z/last.txt": "a needle", "touch.py": touch})
    git = ["git", "-c", "user.name=x", "-c", "user.email=x", "-c", "gc.auto=0"]
    for words in (["init"], ["add", "."], ["commit", "-m", "x"], ["status"]):
        subprocess.run(
            [*git, *words], cwd=bench.folder, env=bench.environment, check=True, capture_output=True
        )
    scripts: list[Step] = [
        ("run_python_file", {"file_path": "touch.py", "args": [str(n)]}) for n in range(6)
    ]
    for _ in range(ROUNDS):
        bench.note(
            "2,000 files: answer with an outline, whole process", scale, bench.prompt([], "p0/")
        )
        for label, regex in (("literal", False), ("regex", True)):
            search = bench.prompt(
                [("search_files", {"pattern": "a needle", "regex": regex})], "last.txt:1"
            )
            bench.note(f"2,000 files, 20 MB: {label} search", scale, search, 0)
        grep = ["grep", "-rIF", "--exclude-dir=.git", "a needle", "."]
        bench.note("`grep -rIF` on the same", scale, measure(grep, bench.folder, bench.environment))
        shutil.rmtree(bench.state)
        run = bench.prompt(scripts, "No output produced")
        bench.note("2,000 files: first script ever", scale, run, 0)
        for step in range(1, len(scripts)):
            bench.note("2,000 files: each later script", scale, run, step)
        bench.note("2,000 files: first script of a later run", scale, bench.prompt(scripts[:1]), 0)
        for _ in range(5):
            bench.note(
                "`git status` on the same",
                scale,
                measure(["git", "status"], bench.folder, bench.environment),
            )
        bench.note("2,000 files: `--undo` of one change", scale, bench.corral("--undo"))
    (bench.folder / "wipe.py").write_text(
        "import glob, shutil\nfor p in glob.glob('p*'): shutil.rmtree(p)"
    )
    bench.prompt([("run_python_file", {"file_path": "wipe.py"})], "No output produced")
    bench.note("2,000 files: `--undo` of deleting them all", scale, bench.corral("--undo"))


def large_file(bench: Bench, scale: int) -> None:
    lines = 100_000 * scale
    bench.fresh({"big.log": ("x" * 99 + "\n") * lines + "the end"})
    steps: dict[str, tuple[Step, str]] = {
        "first page": (("get_file_content", {"file_path": "big.log"}), "truncated"),
        "last page": (
            ("get_file_content", {"file_path": "big.log", "start_line": lines}),
            "the end",
        ),
        "search": (("search_files", {"pattern": "the end"}), f"{lines + 1}: the end"),
    }
    for _ in range(ROUNDS):
        for label, (step, expected) in steps.items():
            bench.note(f"10 MB file: {label}", scale, bench.prompt([step], expected), 0)


def output(bench: Bench, scale: int) -> None:
    bench.fresh({"flood.py": f"for _ in range({200 * scale}): print('x' * 99_999)"})
    for _ in range(ROUNDS):
        run = bench.prompt([("run_python_file", {"file_path": "flood.py"})], "characters left out")
        bench.note("20 MB of script output", scale, run, 0)


def saved_runs(bench: Bench, scale: int) -> None:
    bench.fresh({f"f{n}": "some words\n" * 450 for n in range(10)})
    bench.prompt([("get_file_content", {"file_path": f"f{n}"}) for n in range(10)])
    (journal,) = bench.state.rglob("*.jsonl")
    for number in range(100 * scale - 1):
        shutil.copy2(journal, journal.with_stem(f"copy-{number:04}"))
    for _ in range(ROUNDS):
        bench.note(
            "100 saved runs: a new run that writes",
            scale,
            bench.prompt([("write_file", {"file_path": "new", "content": "x"})]),
        )
        for flag in ("--history", "--undo"):
            bench.note(f"100 saved runs: `{flag}`", scale, bench.corral(flag))
    for number in range(ROUNDS):
        bench.note(
            "100 saved runs: `--forget`", scale, bench.corral("--forget", f"copy-{number:04}")
        )


def main() -> None:
    prepare()
    with tempfile.TemporaryDirectory(prefix="corral-benchmark-") as scratch:
        bench = Bench(Path(scratch))
        for scenario in (turns, workspace, large_file, output, saved_runs):
            for scale in (1, 10):
                scenario(bench, scale)
    rows, large = [], {}
    for label, by_scale in bench.samples.items():
        (time, memory), (time_10, memory_10) = (
            map(median, zip(*by_scale[s], strict=True)) for s in (1, 10)
        )
        large[label] = time_10
        rows.append([label, f"{time:.3f}", f"{time_10:.3f}", f"{memory:.0f}", f"{memory_10:.0f}"])
    print_table([["Usual size", "s", "s at 10x", "MiB", "MiB at 10x"], *rows])
    search = large["2,000 files, 20 MB: literal search"] / large["`grep -rIF` on the same"]
    script = large["2,000 files: each later script"] / large["`git status` on the same"]
    flood = max(memory for _, memory in bench.samples["20 MB of script output"][10])
    targets = [
        ("Literal search of 20,000 files / `grep -rIF`", search, 3),
        ("A later script on 20,000 files / `git status`", script, 5),
        ("Peak memory under 200 MB of output, MiB", flood, 80),
    ]
    verdicts = [
        [name, f"{got:.1f}", most, "yes" if got <= most else "NO"] for name, got, most in targets
    ]
    print_table([["Target", "Measured", "At most", "Met"], *verdicts])


if __name__ == "__main__":
    main()
