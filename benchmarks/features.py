"""Features at their usual size and at ten times that, through each interface. Linux only.

    uv run -m benchmarks.features [--only NAME]

The model is scripted and answers at once. Each time is that of the whole process.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.growth import GIT, ROUNDS, Bench, command, sources
from benchmarks.measuring import CORRAL, PROJECT, lay_out, measure, prepare, print_table
from benchmarks.scripted_server import Step

_FROM_PYTHON = """
import json, sys
sys.path.insert(0, sys.argv[1])
import client
sys.exit(not client.run("Go.", **json.loads(sys.argv[2])).ok)
"""


class Case(NamedTuple):
    """What to time, once its files are laid out."""

    label: str
    flags: dict[str, str | bool]
    steps: list[Step] | None = None  # None: it takes no prompt
    expected: str = ""  # in the last request

    @property
    def words(self) -> list[str]:
        flags = [
            f"--{name}" if value is True else f"--{name}={value}"
            for name, value in self.flags.items()
        ]
        return flags if self.steps is None else [*flags, "Go."]


def on_command_line(bench: Bench, case: Case) -> float:
    return bench.corral(*case.words).seconds


def on_terminal(bench: Bench, case: Case) -> float:
    controller, device = os.openpty()
    started = time.monotonic()
    process = subprocess.Popen(
        [*CORRAL, "-C", ".", *case.words],
        cwd=bench.folder,
        env=bench.environment | {"TERM": "xterm"},
        preexec_fn=lambda: os.login_tty(device),
    )
    os.close(device)
    shown = b""
    with open(controller, "rb", buffering=0) as screen, contextlib.suppress(OSError):
        while b"[y]es" not in shown and (block := screen.read(2**16)):
            shown = shown[-2000:] + block
    if process.wait():
        raise RuntimeError(f"{case.label} failed on a terminal: {shown[-600:]!r}")
    return time.monotonic() - started


def from_python(bench: Bench, case: Case) -> float:
    words = [sys.executable, "-c", _FROM_PYTHON, str(PROJECT), json.dumps(case.flags)]
    return measure(words, bench.folder, bench.environment).seconds


INTERFACES = {"Command line": on_command_line, "Terminal": on_terminal, "`corral.run`": from_python}


def committed(bench: Bench, files: dict[str, str]) -> None:
    bench.fresh(files)
    for words in (["init", "-b", "main"], ["add", "-A"], ["commit", "-m", "first"]):
        bench.git(*words)


def git_apply(bench: Bench, scale: int) -> Iterator[Case]:
    committed(bench, sources(100 * scale))
    line = f"sed -i '1s/$/ new/' p*/*/*.py && {' '.join(GIT)} commit -qam new"
    yield Case("A commit of 100 files, applied", {"allow-git": True}, [command(line)])
    if bench.git("rev-list", "--count", "HEAD") != "2":
        raise RuntimeError("the commit did not reach the repository")


def broker(bench: Bench, scale: int) -> Iterator[Case]:
    """A bubblewrap that fails leaves Landlock and the broker."""
    bench.fresh(sources(500 * scale) | {"secret.key": "x"})
    programs = bench.folder.with_name("failing")
    lay_out(programs, {"bwrap": "#!/bin/sh\nexit 1\n"})
    (programs / "bwrap").chmod(0o755)
    usual = bench.environment
    bench.environment = usual | {"PATH": f"{programs}:{usual['PATH']}"}
    steps = [command("mkdir out && cp p*/*/*.py out && ls out | wc -l; touch /tmp/closed")]
    yield Case("The broker: a command copies 500 files", {}, steps, "Permission denied")
    bench.environment = usual


def verify(bench: Bench, scale: int) -> Iterator[Case]:
    committed(bench, sources(500 * scale) | {"tests/all.sh": "test -d p0\n"})
    lay_out(bench.folder, {"new.py": "", "tests/all.sh": "test -d p0 && test -f new.py\n"})
    yield Case("`--verify` in 500 files", {"verify": "main", "check": "sh tests/all.sh"})


def worktree(bench: Bench, scale: int) -> Iterator[Case]:
    packages = {f"node_modules/p{n // 20}/{n}.js": "" for n in range(1000 * scale)}
    committed(bench, sources(500 * scale) | packages | {".gitignore": "node_modules/\n"})
    line = f"ls p*/*/*.py | head -{20 * scale} | xargs sed -i '1s/$/ new/'"
    label = "A new copy of 500 files and 1,000 of dependencies, with 20 edits"
    yield Case(label, {"worktree": "task"}, [command(line)])
    yield Case("Its `--merge`", {"merge": "task"})
    if len(bench.git("diff", "--name-only").split()) != 20 * scale:
        raise RuntimeError("the edits were not merged")


def hooks(bench: Bench, scale: int) -> Iterator[Case]:
    hook = {"matcher": "Write", "hooks": [{"type": "command", "command": "echo ran >> log"}]}
    settings = json.dumps({"hooks": {"PostToolUse": [hook]}})
    bench.fresh(sources(500) | {".claude/settings.json": settings})
    steps: list[Step] = [
        ("write_file", {"file_path": f"{n}.txt", "content": "x"}) for n in range(5 * scale)
    ]
    yield Case("5 writes, each with a hook", {"trust": True}, steps)
    if (bench.folder / "log").read_text().count("ran") != len(steps):
        raise RuntimeError("the hooks did not run")


class _Pages(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


def fetch_url(bench: Bench, scale: int) -> Iterator[Case]:
    part = "<h2>Part {0}</h2><p>Text with <a href='/{0}'>a link</a> and <code>code</code>.</p>\n"
    page = "".join(map(part.format, range(1200 * scale)))
    bench.fresh({"page.html": f"<main>{page}</main>"})
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Pages, directory=bench.folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"localhost:{server.server_port}"
        steps: list[Step] = [("fetch_url", {"url": f"http://{host}/page.html"})]
        yield Case("`fetch_url` of a page of 100 kB", {"allow-host": host}, steps, "## Part 9")
        server.shutdown()


Scenario = Callable[[Bench, int], Iterator[Case]]
SCENARIOS: tuple[Scenario, ...] = (git_apply, broker, verify, worktree, hooks, fetch_url)


def timed(bench: Bench, case: Case, interface: str) -> float:
    bench.server.play([*(case.steps or ()), "Done."])
    seconds = INTERFACES[interface](bench, case)
    if case.expected.encode() not in bench.server.last_request:
        raise RuntimeError(f"{case.expected!r} is not in {bench.server.last_request[-600:]!r}")
    return seconds


def rows_of(bench: Bench, scenario: Scenario) -> Iterator[list[str]]:
    samples: dict[str, dict[tuple[str, int], list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(ROUNDS):
        for scale in (1, 10):
            for interface in INTERFACES:
                for case in scenario(bench, scale):
                    # `corral.run` always has a prompt, so the command line does the others.
                    is_offered = case.steps is not None or interface != "`corral.run`"
                    seconds = timed(bench, case, interface if is_offered else "Command line")
                    samples[case.label][interface, scale] += [seconds] if is_offered else []
    for label, seconds_by in samples.items():
        pairs = ([seconds_by[interface, scale] for scale in (1, 10)] for interface in INTERFACES)
        yield [label, *(", ".join(f"{median(each):.2f}" for each in p if each) for p in pairs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [scenario.__name__ for scenario in SCENARIOS]
    parser.add_argument("--only", action="append", choices=names, help="run just this scenario")
    chosen = parser.parse_args().only or names
    prepare()
    with tempfile.TemporaryDirectory(prefix="corral-benchmark-") as scratch:
        bench = Bench(Path(scratch), job_seconds=0)
        rows = [row for s in SCENARIOS if s.__name__ in chosen for row in rows_of(bench, s)]
    print_table([["Seconds at the usual size, and at ten times that", *INTERFACES], *rows])


if __name__ == "__main__":
    main()
