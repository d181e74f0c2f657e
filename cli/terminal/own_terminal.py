"""Lends the terminal to a !command, such as `git add -p`, and keeps what it prints."""

import contextlib
import os
import select
import subprocess
import sys
import threading
import time
from typing import IO

from cli.terminal.styles import size_of
from sandbox.output import Capture, Outcome
from sandbox.processes import Launch

assert sys.platform != "win32"
import termios  # noqa: E402
import tty  # noqa: E402

_POLL_SECONDS = 0.05
_BLOCK_BYTES = 2**16
# A pager would show the model one screenful, and its escape codes.
_NO_PAGER = {"PAGER": "cat", "GIT_PAGER": "cat"}


def run_on_terminal(launch: Launch) -> Outcome:
    """The command gets a pseudo-terminal, which stands between it and the real one."""
    started = time.monotonic()
    usual = termios.tcgetattr(sys.stdin)
    controller, device = os.openpty()
    reading, writing = os.pipe()
    output = Capture(is_shell=True)
    drain = threading.Thread(target=output.drain, args=(os.fdopen(reading, "rb", 0),))
    drain.start()
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(drain.join)
        copy = cleanup.enter_context(os.fdopen(writing, "wb"))
        cleanup.callback(os.close, device)
        cleanup.callback(os.close, controller)  # this hangs up on whatever still runs
        termios.tcsetattr(device, termios.TCSANOW, usual)
        _match_size(device)
        process = subprocess.Popen(
            launch.command,
            cwd=launch.folder,
            env=launch.environment | _NO_PAGER,
            preexec_fn=lambda: os.login_tty(device),
        )
        cleanup.callback(termios.tcsetattr, sys.stdin, termios.TCSADRAIN, usual)
        tty.setraw(sys.stdin, termios.TCSANOW)  # so that Ctrl-C goes to the command
        _relay(process, controller, copy)
    return Outcome(process.returncode, time.monotonic() - started, output, Capture(), True)


def _relay(process: "subprocess.Popen[bytes]", controller: int, copy: IO[bytes]) -> None:
    os.set_blocking(controller, False)  # a command that reads nothing must not stop us
    typed = b""
    ended_at = None
    while True:
        if ended_at is None and process.poll() is not None:
            ended_at = time.monotonic()
        sources = [controller] if ended_at else [controller, sys.stdin.fileno()]
        ready = select.select(sources, [], [], 0 if ended_at else _POLL_SECONDS)[0]
        if controller in ready:
            block = os.read(controller, _BLOCK_BYTES)
            sys.stdout.buffer.write(block)
            sys.stdout.buffer.flush()
            copy.write(block.replace(b"\r\n", b"\n"))
        if sys.stdin.fileno() in ready:
            typed += os.read(sys.stdin.fileno(), _BLOCK_BYTES)
        if typed:
            with contextlib.suppress(BlockingIOError):
                typed = typed[os.write(controller, typed) :]
        # What it has left running in the background may print for ever.
        if ended_at and (not ready or time.monotonic() - ended_at > 1):
            return
        _match_size(controller)


def _match_size(terminal: int) -> None:
    columns, lines = size_of(sys.stdout)
    termios.tcsetwinsize(terminal, (lines, columns))
