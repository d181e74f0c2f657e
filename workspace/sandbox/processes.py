"""Runs a child process with no input, a time limit and capped output."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import config
from workspace.sandbox.output import Capture, Outcome, last_output
from workspace.sandbox.trusted_programs import helper_command
from workspace.secrets.masking import Masker

_POLL_SECONDS = 0.1

Watch = Callable[[Callable[[Masker], str]], None]  # as Gate.watch


class Launch(NamedTuple):
    command: list[str]
    folder: str
    environment: dict[str, str]
    scratch: str = ""  # removed afterwards, even if we are killed
    memory_bytes: int = 0
    landlock_ruleset: int = 0


def clean_environment(extra_names: Iterable[str]) -> dict[str, str]:
    names = (*config.SCRIPT_VARIABLES, *extra_names)
    return {name: os.environ[name] for name in names if name in os.environ}


def run_process(launch: Launch, seconds: float, watch: Watch | None = None) -> Outcome:
    """`watch` is called while the process runs, and may raise to end it."""
    process = _start(launch)
    stdout, stderr = Capture(), Capture()
    # Threads, because Windows cannot wait on pipes and Popen.wait polls when it has a timeout.
    waiter = threading.Thread(target=process.wait, daemon=True)
    readers = [
        threading.Thread(target=capture.drain, args=(pipe,), daemon=True)
        for capture, pipe in ((stdout, process.stdout), (stderr, process.stderr))
    ]
    try:
        for thread in (waiter, *readers):
            thread.start()
        deadline = time.monotonic() + seconds
        while waiter.is_alive() and (left := deadline - time.monotonic()) > 0:
            waiter.join(min(left, _POLL_SECONDS))
            if watch:
                watch(partial(last_output, stdout, stderr))
        code = process.returncode
    finally:
        _end(process)
    for reader in readers:
        reader.join(1)  # only a process that escaped the supervisor can still hold a pipe
    return Outcome(code, seconds, stdout, stderr)


def _start(launch: Launch) -> subprocess.Popen[bytes]:
    command, stdin = launch.command, subprocess.DEVNULL
    if sys.platform != "win32":
        limits = [str(launch.memory_bytes), str(launch.landlock_ruleset), launch.scratch]
        command, stdin = [*helper_command("sandbox/supervisor"), *limits, *command], subprocess.PIPE
    return subprocess.Popen(
        command,
        cwd=launch.folder,
        env=launch.environment,
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        pass_fds=[launch.landlock_ruleset] if launch.landlock_ruleset else [],
        start_new_session=True,  # so that it cannot read or write our terminal
    )


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.stdin:
        process.stdin.close()  # tells the supervisor to end the command
    elif process.poll() is None:
        taskkill = os.path.join(os.environ.get("SYSTEMROOT", ""), "System32", "taskkill.exe")
        with contextlib.suppress(OSError):
            subprocess.run([taskkill, "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    try:
        process.wait(config.KILL_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
