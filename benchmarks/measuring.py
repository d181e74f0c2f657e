"""Sets the scene for whole processes, times them, and prints tables."""

import compileall
import os
import platform
import re
import select
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
CORRAL = [sys.executable, str(PROJECT / "main.py")]

# A child's peak memory starts at its parent's, so a tiny parent does the measuring.
_STOPWATCH = """
import os, sys, time
started = time.monotonic()
to_stderr = [(os.POSIX_SPAWN_DUP2, 2, 1)]  # not to /dev/null, for which grep stops early
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=to_stderr)
_, status, usage = os.wait4(child, 0)
print(started, time.monotonic() - started, usage.ru_maxrss / 1024, sum(usage[:2]), status)
"""


@dataclass
class Measurement:
    started: float
    seconds: float
    mebibytes: float  # of the largest single process
    cpu_seconds: float


def measure(command: Sequence[str], folder: Path, environment: dict[str, str]) -> Measurement:
    ran = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _STOPWATCH, *command],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=1800,
    )
    if ran.returncode or ran.stdout.split()[4] != "0":
        raise RuntimeError(f"{' '.join(command)} failed: {ran.stderr[-600:]}")
    return Measurement(*map(float, ran.stdout.split()[:4]))


def seconds_to_prompt(command: Sequence[str], folder: Path, environment: dict[str, str]) -> float:
    """From the start on a pseudo-terminal until the prompt, which switches on bracketed paste."""
    controller, device = os.openpty()
    started = time.monotonic()
    shown = b""
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment | {"TERM": "xterm"},
        preexec_fn=lambda: os.login_tty(device),
    ) as process:
        try:
            while not re.search(rb"(?s)\x1b\[\?2004h.*>", shown):
                if not select.select([controller], [], [], 30)[0]:
                    raise RuntimeError(f"no prompt appeared: {shown!r}")
                shown += os.read(controller, 2**16)
            return time.monotonic() - started
        finally:
            process.kill()
            os.close(controller)
            os.close(device)


def clean_environment(home: Path, server_url: str) -> dict[str, str]:
    home.mkdir(parents=True, exist_ok=True)
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "GEMINI_API_KEY": "scripted-key",
        "GOOGLE_GEMINI_BASE_URL": server_url,
    }


def lay_out(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(
            text.encode("latin-1" if "coding: latin-1" in text else "utf-8")
        )


def prepare() -> None:
    """Say what this machine is, and compile our code as any first run would."""
    compileall.compile_dir(PROJECT, maxlevels=2, rx=re.compile(r"\.venv"), quiet=2)
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.split(": ")[1] for line in lines if line.startswith("model name")), "CPU")
    print(f"{os.cpu_count()} cores of {cpu}, Python {platform.python_version()}\n")


def print_table(rows: Sequence[Sequence[object]]) -> None:
    for index, row in enumerate(rows):
        print(f"| {' | '.join(map(str, row))} |")
        if index == 0:
            print("|---" * len(row) + "|")
    print(flush=True)
