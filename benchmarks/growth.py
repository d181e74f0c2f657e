"""Time and memory at the usual size and at ten times it, against a scripted model. Linux only.

uv run -m benchmarks.growth [--only NAME] [--job-seconds S]
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import PIL.Image

from benchmarks.measuring import (
    CORRAL,
    PROJECT,
    Measurement,
    clean_environment,
    lay_out,
    measure,
    prepare,
    print_table,
)
from benchmarks.scripted_server import Json, ScriptedServer, Step

ROUNDS = 3
GIT = ["git", "-c", "user.name=x", "-c", "user.email=x", "-c", "gc.auto=0"]
GIT_ADD = "800 files: `git add -A`"
FIRST_WAIT = "800 files: wait before the first command ever, if the model takes half of that"
GIT_STATUS = "2,000 files: `git status`"
IDLE = "2,000 files: a command that changes nothing"
CHANGING = "2,000 files: a script that changes one"
GITIGNORE = "".join(f"*.ext{n}\nbuild{n}/\n/docs/out{n}\n" for n in range(50))


class ThinkingServer(ScriptedServer):
    """A scripted model that takes a set time over its first reply, and writes summaries."""

    thinking_seconds = 0.0

    def _answer(self, path: str, body: bytes) -> tuple[list[Json], bool]:
        if not self.times:
            time.sleep(self.thinking_seconds)
        if b"functionDeclarations" not in body:
            self.steps.insert(0, "A scripted summary.")
        return super()._answer(path, body)


class Bench:
    def __init__(self, scratch: Path, job_seconds: float) -> None:
        self.server = ThinkingServer()
        self.job_seconds = job_seconds
        self.environment = clean_environment(scratch / "home", self.server.url)
        self.folder = scratch / "project"
        self.state = scratch / "home/.local/state"
        self.journal_bytes: dict[int, int] = {}
        self.samples: dict[str, dict[int, list[tuple[float, float]]]] = defaultdict(
            lambda: defaultdict(list)
        )

    def fresh(self, files: dict[str, str]) -> None:
        for folder in (self.folder, self.state):
            shutil.rmtree(folder, ignore_errors=True)
        lay_out(self.folder, files)

    def git(self, *words: str, given: bytes = b"") -> str:
        ran = subprocess.run(
            [*GIT, *words],
            cwd=self.folder,
            env=self.environment,
            input=given,
            check=True,
            capture_output=True,
        )
        return ran.stdout.decode().strip()

    def corral(self, *words: str) -> Measurement:
        return measure([*CORRAL, "-C", ".", *words], self.folder, self.environment)

    def prompt(self, steps: list[Step], expected: str = "", *flags: str) -> Measurement:
        self.server.play([*steps, "Done."])
        measurement = self.corral("--max-iterations", "600", *flags, "Go.")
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


def long_work(bench: Bench, scale: int) -> None:
    names = [f"f{n}.txt" for n in range(50 * scale)]
    bench.fresh({name: (f"{name} and some words\n" * 300)[:5000] for name in names})
    steps: list[Step] = [("get_file_content", {"file_path": name}) for name in names]
    for _ in range(ROUNDS):
        run = bench.prompt(steps, names[-1], "--context-tokens", "16000")
        bench.note("50 such turns in a context of 16,000 tokens, whole process", scale, run)
        times = bench.server.times
        turn = (times[-1] - times[-26]) / 25
        bench.samples["The same: each of its last 25 requests"][scale].append((turn, run.mebibytes))


def additions(bench: Bench, scale: int) -> None:
    """Skills, MCP tools and hidden files."""
    skill = "---\nname: s{0}\ndescription: Does task {0}.\n---\nSteps.\n"
    skills = {f".agents/skills/s{n}/SKILL.md": skill.format(n) for n in range(10 * scale)}
    keys = {f"keys/{n}.key": "x" for n in range(300 * scale)}
    bench.fresh(skills)
    for _ in range(ROUNDS):
        bench.note("10 skills: an answer, whole process", scale, bench.prompt([], "Does task 1."))
    bench.fresh(keys)
    run = bench.prompt([command(f"true {n}") for n in range(4)], "No output produced")
    for step in range(1, 4):
        bench.note("300 secret files: each command", scale, run, step)
    server = {"command": sys.executable, "args": ["server.py"]}
    bench.fresh(
        {
            "server.py": (PROJECT / "tests/support/fake_mcp.py").read_text(),
            "mcp.json": json.dumps({"mcpServers": {"own": server}}),
        }
    )
    calls: list[Step] = [("mcp__own__echo", {"run": f"call {n}"}) for n in range(10 * scale)]
    for _ in range(ROUNDS):
        run = bench.prompt(calls, "call 9", "--mcp", "mcp.json")
        if b"Unknown function" in bench.server.last_request:
            raise RuntimeError("the MCP server did not start")
        bench.note("10 calls to a confined MCP server, whole process", scale, run)


def check(bench: Bench, scale: int) -> None:
    bench.fresh(sources(2000 * scale) | {"tests/old.sh": "true\n"})
    write: Step = ("write_file", {"file_path": "tests/new.sh", "content": "true\n"})
    bench.prompt([command("true")])  # fills undo's store
    for _ in range(ROUNDS):
        (bench.folder / "tests/new.sh").unlink(missing_ok=True)
        run = bench.prompt([write], "", "--check", "sh tests/old.sh")
        label = "2,000 files: a new test, and `--check` with and without it, whole process"
        bench.note(label, scale, run)


def command(line: str) -> Step:
    return ("run_command", {"command": line})


def sources(count: int) -> dict[str, str]:
    """Files of 10 kB of real code, no two alike."""
    source = Path(random.__file__).read_text()
    return {
        f"p{n // 500}/m{n // 25}/f{n}.py": f"# {n}\n{source[n % 9000 :]}"[:10_000]
        for n in range(count)
    }


def script(name: str, *args: object) -> Step:
    return command(" ".join(["python3", name, *map(str, args)]))


def first_command(bench: Bench, scale: int) -> None:
    """The wait is from the model's reply until the command's first line runs."""
    clock = "import time; open('started', 'w').write(repr(time.monotonic()))"
    bench.fresh(sources(800 * scale) | {".gitignore": GITIGNORE, "clock.py": clock})
    for _ in range(ROUNDS):
        for folder in (bench.folder / ".git", bench.state):
            shutil.rmtree(folder, ignore_errors=True)
        measure([*GIT, "init", "-q"], bench.folder, bench.environment)
        adding = measure([*GIT, "add", "-A"], bench.folder, bench.environment)
        bench.note(GIT_ADD, scale, adding)
        os.sync()
        bench.note("800 files: an immediate answer, whole process", scale, bench.prompt([]))
        bench.server.thinking_seconds = adding.seconds / 2
        run = bench.prompt([script("clock.py")], "No output produced")
        bench.server.thinking_seconds = 0
        waited = float((bench.folder / "started").read_text()) - bench.server.times[0]
        bench.samples[FIRST_WAIT][scale].append((waited, run.mebibytes))


def undo(bench: Bench, scale: int) -> None:
    lines = "".join(f"line {n}\n" for n in range(4900 * scale))
    files = {f"data/{n // 100}/{n}.csv": f"{n},1\n" * 500 for n in range(500 * scale)}
    files |= {f"node_modules/p{n // 20}/{n}.js": "" for n in range(2000 * scale)}
    scripts = {
        "clean.py": "import shutil; shutil.rmtree('data')",
        "make.py": "import sys\nfor n in range(50): open(f'new{sys.argv[1]}-{n}', 'w')",
        "nest.py": f"import os\nfor _ in range({100 * scale}): os.mkdir('d'); os.chdir('d')",
        "mix.py": "text = open('long.txt').read()\n"
        "for digit in '02468': text = text.replace(digit + '\\n', digit + '!\\n')\n"
        "open('long.txt', 'w').write(text)",
    }
    bench.fresh(files | scripts | {".gitignore": "data/\n", "long.txt": lines})
    with (bench.folder / "data/weights").open("wb") as file:
        file.truncate(100 * scale * 2**20)
    run = bench.prompt([script("clean.py")], "No output produced")
    bench.note("500 ignored files and one of 100 MB: a command deletes them", scale, run, 0)
    for flag in ("--undo", "--redo"):
        bench.note(f"500 ignored files and one of 100 MB: `{flag}`", scale, bench.corral(flag))
    bench.prompt([script("mix.py")], "No output produced")
    bench.note("4,900 lines, every other one changed: `--diff`", scale, bench.corral("--diff"))
    bench.prompt([script("nest.py")], "No output produced")
    bench.note("100 nested folders: `--undo`", scale, bench.corral("--undo"))
    run = bench.prompt([script("make.py", -n) for n in range(1, 5)], "No output produced")
    for step in range(1, 4):
        bench.note("2,000 files in node_modules: each command", scale, run, step)
    bench.fresh(scripts)
    bench.prompt([script("make.py", n) for n in range(10 * scale)], "No output produced")
    (journal,) = bench.state.rglob("*.jsonl")
    bench.journal_bytes[scale] = journal.stat().st_size
    bench.note("10 commands that each made 50 files: `--undo`", scale, bench.corral("--undo"))


def workspace(bench: Bench, scale: int) -> None:
    files = sources(2000 * scale)
    touch = "import sys; open('p0/m0/f0.py', 'a').write('#' + sys.argv[1])"
    bench.fresh(files | {".gitignore": GITIGNORE, "touch.py": touch})
    for words in (["init"], ["add", "."], ["commit", "-m", "x"], ["status"]):
        bench.git(*words)
    scripts = [script("touch.py", n) for n in range(6)]
    for _ in range(ROUNDS):
        bench.note(
            "2,000 files: answer with an outline, whole process", scale, bench.prompt([], "p0/")
        )
        shutil.rmtree(bench.state)
        run = bench.prompt(scripts, "No output produced")
        bench.note("2,000 files: first script ever", scale, run, 0)
        for step in range(1, len(scripts)):
            bench.note(CHANGING, scale, run, step)
        bench.note("2,000 files: first script of a later run", scale, bench.prompt(scripts[:1]), 0)
        run = bench.prompt([command(f"true {n}") for n in range(12)], "No output produced")
        for step in range(2, 12):
            bench.note(IDLE, scale, run, step)
        for _ in range(5):
            bench.note(
                GIT_STATUS, scale, measure(["git", "status"], bench.folder, bench.environment)
            )
        bench.note("2,000 files: `--undo` of one change", scale, bench.corral("--undo"))
    (bench.folder / "wipe.py").write_text(
        "import glob, shutil\nfor p in glob.glob('p*'): shutil.rmtree(p)"
    )
    bench.prompt([script("wipe.py")], "No output produced")
    bench.note("2,000 files: `--undo` of deleting them all", scale, bench.corral("--undo"))


def search(bench: Bench, scale: int) -> None:
    """With default settings, after some commands. Each file has 10 kB."""
    count = 2000 * scale
    path = bench.environment["PATH"]
    digits = random.Random(0).randbytes(count * 12 + 5000).hex()
    lines = "".join(digits[n : n + 8] + " \n"[n % 24 == 16] for n in range(0, len(digits), 8))
    code = sources(count)
    hex_words = {name: lines[27 * n : 27 * n + 10_000] for n, name in enumerate(code)}
    steps: list[Step] = [
        ("search_files", {"pattern": "a needle"}),
        ("search_files", {"pattern": r"\b(a|the) ne+dle\w*", "regex": True}),
    ]
    commands = [command(f"echo {n} > note.txt") for n in range(3)]
    without_ripgrep = bench.folder.with_name("programs")
    without_ripgrep.mkdir(exist_ok=True)
    for name in {"bwrap", "bash", "git"} - set(os.listdir(without_ripgrep)):
        (without_ripgrep / name).symlink_to(shutil.which(name) or name)
    paths = {", no ripgrep": str(without_ripgrep), "": path}
    for kind, files in (("2,000 files of code", code), ("2,000 files of hex words", hex_words)):
        bench.fresh(files | {".gitignore": GITIGNORE, "z/last.txt": "a needle"})
        os.sync()
        for _ in range(ROUNDS):
            grep = measure(["grep", "-rIF", "a needle", "."], bench.folder, bench.environment)
            bench.note(f"{kind}: `grep -rIF`", scale, grep)
            for remark, bench.environment["PATH"] in paths.items():
                run = bench.prompt([*commands, *steps], "last.txt:1")
                bench.note(f"{kind}: literal search{remark}", scale, run, len(commands))
                bench.note(f"{kind}: regex search{remark}", scale, run, len(commands) + 1)


def long_history(bench: Bench, scale: int) -> None:
    commits = 10_000 * scale
    one = "commit refs/heads/main\ncommitter x <x> {0} +0000\ndata 0\n"
    one += "M 644 inline d{1}/f{2}\ndata <<END\n{0}\nEND\n"
    bench.fresh({"new": "x"})
    bench.git("init", "-b", "main")
    history = "".join(one.format(n + 1, n % 20, n % 200) for n in range(commits))
    bench.git("fast-import", "--quiet", given=history.encode())
    bench.git("reset", "--hard")
    lines = ["git status", f"git add -A && {' '.join(GIT)} commit -qm new", "git log -1"]
    for _ in range(ROUNDS):
        run = bench.prompt(list(map(command, lines)), "new", "--allow-git")
        if bench.git("rev-list", "--count", "HEAD") != str(commits + 1):
            raise RuntimeError("the commit did not reach the repository")
        bench.note("10,000 commits: `git commit` in a command", scale, run, 1)
        bench.note("10,000 commits: that run with `--allow-git`, whole process", scale, run)
        bench.note("10,000 commits: `--undo` of it", scale, bench.corral("--undo"))


def many_refs(bench: Bench, scale: int) -> None:
    one = "commit refs/{0}/r{1}\ncommitter x <x> {1} +0000\ndata 0\n"
    kinds = ("heads", "tags", "remotes/origin")
    refs = "".join(one.format(kinds[n % 3], n + 1) for n in range(2000 * scale))
    line = f"echo more >> file && {' '.join(GIT)} commit -qam new && git log -1"
    for _ in range(ROUNDS):
        bench.fresh({"file": "x"})
        bench.git("init", "-b", "main")
        bench.git("add", "file")
        bench.git("commit", "-m", "first")
        bench.git("fast-import", "--quiet", given=refs.encode())
        bench.git("pack-refs", "--all")
        run = bench.prompt([command("git status"), command(line)], "new")
        bench.note("2,000 refs: `git commit` in a command", scale, run, 1)
        (journal,) = bench.state.rglob("*.jsonl")
        bench.note("2,000 refs: `--apply-git`", scale, bench.corral("--apply-git", journal.stem))
        if bench.git("rev-list", "--count", "HEAD") != "2":
            raise RuntimeError("the commit did not reach the repository")
        bench.note("2,000 refs: `--undo` of it", scale, bench.corral("--undo"))


def long_job(bench: Bench, scale: int) -> None:
    seconds = bench.job_seconds / 10
    printing = (
        "import time\nwhile True: print(('x' * 99 + '\\n') * 100, flush=True); time.sleep(0.1)"
    )
    bench.fresh({"job.py": printing})
    steps: list[Step] = [
        ("run_command", {"command": "python3 job.py", "background": True}),
        *(
            ("run_command", {"command": f"sleep {seconds} # {n}", "seconds": 600})
            for n in range(scale)
        ),
        ("watch_job", {"job": 1, "stop": True}),
    ]
    run = bench.prompt(steps, "Job 1 was stopped")
    label = f"A job prints 100 kB a second for {seconds:g} s"
    bench.samples[f"{label}: Corral's CPU time"][scale].append((run.cpu_seconds, run.mebibytes))
    bench.note(f"{label}: stopping and reading it", scale, run, scale + 1)


def rewind(bench: Bench, scale: int) -> None:
    bench.fresh({"kept": "x"})
    for number in range(10 * scale):
        write: Step = ("write_file", {"file_path": f"f{number}", "content": "some words\n" * 450})
        run = bench.prompt([write, command(f"echo {number} >> log")], "", *["-c"] * bool(number))
    bench.note("10 prompts that write and run: the last one, whole process", scale, run)
    for _ in range(ROUNDS):
        bench.note("10 prompts: `--rewind 1`", scale, bench.corral("--rewind", "1"))
        if os.listdir(bench.folder) != ["kept"]:
            raise RuntimeError("the rewind left files behind")
        bench.corral("--redo")


def images(bench: Bench, scale: int) -> None:
    names = [f"{n}.png" for n in range(5 * scale)]
    bench.fresh({"notes": "x"})
    for name in names:
        PIL.Image.frombytes("L", (600, 500), random.Random(name).randbytes(300_000)).save(
            bench.folder / name
        )
    steps: list[Step] = [("get_file_content", {"file_path": name}) for name in names]
    for _ in range(ROUNDS):
        run = bench.prompt(steps, "image/png")
        bench.note("5 turns that each read an image of 300 kB, whole process", scale, run)
        bench.note("5 images: one more prompt, whole process", scale, bench.prompt([], "", "-c"))


def large_file(bench: Bench, scale: int) -> None:
    lines = 100_000 * scale
    bench.fresh({"big.log": ("x" * 99 + "\n") * lines + "the end"})
    steps: dict[str, tuple[Step, str]] = {
        "first page": (("get_file_content", {"file_path": "big.log"}), "[Lines 1"),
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
        run = bench.prompt([script("flood.py")], "characters left out")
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
    bench.note("100 saved runs: `--prune` of them all", scale, bench.corral("--prune", "0"))


SCENARIOS = (
    turns, long_work, workspace, search, first_command, check, undo, additions, large_file, output,
    saved_runs, long_history, many_refs, long_job, rewind, images,
)  # fmt: skip


def ratios(bench: Bench) -> list[tuple[str, float]]:
    """Those of the scenarios that were run."""
    large = {label: by_scale[10] for label, by_scale in bench.samples.items()}
    pairs = [
        *((f"{label} / `grep -rIF`", label, f"{label.partition(':')[0]}: `grep -rIF`")
          for label in large if " search" in label and "files of" in label),
        ("A command that changes nothing in 20,000 files / `git status`", IDLE, GIT_STATUS),
        ("A script that changes one of them / `git status`", CHANGING, GIT_STATUS),
        ("Wait before the first command in 8,000 files / `git add -A`", FIRST_WAIT, GIT_ADD),
    ]  # fmt: skip
    found = [
        (name, median(s for s, _ in large[ours]) / median(s for s, _ in large[theirs]))
        for name, ours, theirs in pairs
        if ours in large
    ]
    if sizes := bench.journal_bytes:
        found.append(("Journal of 100 commands / that of 10", sizes[10] / sizes[1]))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [scenario.__name__ for scenario in SCENARIOS]
    parser.add_argument("--only", action="append", choices=names, help="run just this scenario")
    parser.add_argument("--job-seconds", type=float, default=600, help="at ten times the size")
    options = parser.parse_args()
    chosen = options.only or names
    prepare()
    with tempfile.TemporaryDirectory(prefix="corral-benchmark-") as scratch:
        bench = Bench(Path(scratch), options.job_seconds)
        for scenario in (each for each in SCENARIOS if each.__name__ in chosen):
            for scale in (1, 10):
                scenario(bench, scale)
    rows = []
    for label, by_scale in bench.samples.items():
        (usual, memory), (large, memory_10) = (
            map(median, zip(*by_scale[s], strict=True)) for s in (1, 10)
        )
        rows.append([label, f"{usual:.3f}", f"{large:.3f}", f"{memory:.0f}", f"{memory_10:.0f}"])
    print_table([["Usual size", "s", "s at 10x", "MiB", "MiB at 10x"], *rows])
    if found := ratios(bench):
        print_table([["Ratio", "Measured"], *([name, f"{got:.2f}"] for name, got in found)])


if __name__ == "__main__":
    main()
