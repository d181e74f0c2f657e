"""Runs a child process with no input, a time limit and capped output."""

import contextlib
import marshal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import config
from workspace.sandbox.output import Capture, Outcome, last_output
from workspace.sandbox.trusted_programs import HELPER_SOURCES, helper_command
from workspace.secrets.masking import Masker

_POLL_SECONDS = 0.1

Watch = Callable[[Callable[[Masker], str]], None]  # as Gate.watch


class Launch(NamedTuple):
    command: list[str] | str  # a string is a whole command line, for Windows
    folder: str
    environment: dict[str, str]
    scratch: str = ""  # removed if we are killed
    memory_bytes: int = 0
    memory_poll_seconds: float = _POLL_SECONDS
    wrapper: Sequence[str] = ()  # bubblewrap and its options
    inside: tuple[object, ...] | None = None  # the overlays, binds and ports for namespaces.py
    serve: Callable[[socket.socket], None] | None = None  # is sent the listeners on those ports
    landlock_ruleset: int = 0
    terminal: int = 0  # a descriptor of our terminal, which the command must not open


def run_process(
    launch: Launch, seconds: float, watch: Watch | None = None, is_shell: bool = False
) -> Outcome:
    """`watch` is called while the process runs, and may raise to end it."""
    stdout, stderr = Capture(is_shell), Capture(is_shell)
    with started(launch) as process:
        # Threads, because Windows cannot wait on pipes and Popen.wait polls when it has a timeout.
        waiter = threading.Thread(target=process.wait, daemon=True)
        readers = [
            threading.Thread(target=capture.drain, args=(pipe,), daemon=True)
            for capture, pipe in ((stdout, process.stdout), (stderr, process.stderr))
        ]
        for thread in (waiter, *readers):
            thread.start()
        left = seconds
        while waiter.is_alive() and left > 0:
            before = time.monotonic()
            waiter.join(min(left, _POLL_SECONDS))
            left -= time.monotonic() - before  # the time that a question takes does not count
            if watch:
                watch(partial(last_output, stdout, stderr))
        code = process.returncode
    for reader in readers:
        reader.join(1)  # only a process that escaped the supervisor can still hold a pipe
    return Outcome(code, seconds, stdout, stderr)


@contextlib.contextmanager
def started(launch: Launch, stdin: int = subprocess.DEVNULL) -> Iterator[subprocess.Popen[bytes]]:
    """The process ends with the block, as do all that it has started."""
    start: Callable[..., subprocess.Popen[Any]] = partial(
        subprocess.Popen,
        cwd=launch.folder,
        env=launch.environment,
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
    )
    if sys.platform == "win32":
        from workspace.sandbox.windows_job import in_a_job

        with in_a_job(partial(start, launch.command)) as process:
            yield process
        return
    channel, theirs = socket.socketpair()
    with channel:
        with theirs:
            process = start(
                [*helper_command("sandbox/supervisor"), str(theirs.fileno())],
                pass_fds=[
                    n for n in (theirs.fileno(), launch.landlock_ruleset, launch.terminal) if n
                ],
                start_new_session=True,  # so that it cannot read or write our terminal
            )
        try:
            request = _request(launch)
            channel.sendall(len(request).to_bytes(8, "big") + request)
            if launch.serve:
                launch.serve(channel)
            yield process
        finally:
            with contextlib.suppress(OSError):
                channel.shutdown(socket.SHUT_RDWR)  # tells the supervisor to end the command
            try:
                process.wait(config.KILL_GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()


def _request(launch: Launch) -> bytes:
    request = launch._replace(serve=None, environment={})._asdict()
    return marshal.dumps(request | {"inside_source": HELPER_SOURCES["sandbox/namespaces"]})
