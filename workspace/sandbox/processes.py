"""Runs a child process with no input and capped output, and ends all that it has started."""

import contextlib
import functools
import marshal
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import CodeType
from typing import Any, NamedTuple

import config
from workspace.sandbox.output import Capture, Outcome, last_output
from workspace.sandbox.trusted_programs import HELPER_SOURCES, OWN_PYTHON
from workspace.secrets.masking import Masker

_POLL_SECONDS = 0.1
# The supervisor's code comes through its channel, compiled, which saves time on every command.
_START_SUPERVISOR = (
    "import marshal, sys; channel = int(sys.argv[1]); file = open(channel, 'rb', closefd=False); "
    "code, request = marshal.loads(file.read(int.from_bytes(file.read(8)))); "
    "exec(code); main(channel, request)"
)

Watch = Callable[[Callable[[Masker], str]], None]  # as Gate.watch


class Launch(NamedTuple):
    command: list[str] | str  # a string is a whole command line, for Windows
    folder: str
    environment: dict[str, str]
    scratch: str = ""  # a folder for this command alone
    memory_bytes: int = 0
    wrapper: Sequence[str] = ()  # bubblewrap and its options
    inside: tuple[object, ...] | None = None  # the arguments for namespaces.finish
    shared: tuple[int, ...] = ()  # the namespaces to join, that of the process list first
    serve: Callable[[socket.socket], None] | None = None  # is sent the listeners on its ports
    landlock_ruleset: int = 0
    terminal: int = 0  # a descriptor of our terminal, which the command must not open
    status_pipe: int = 0  # if processes outlive the command, they stay, and this gets its code


class Process:
    def __init__(self, launch: Launch, is_shell: bool = False, may_stay: bool = False) -> None:
        """With `may_stay`, what the command leaves running goes on until `stop`."""
        self.stdout, self.stderr = Capture(is_shell), Capture(is_shell)
        self.code: int | None = None
        self.exited = threading.Event()  # the command itself
        self.ended = threading.Event()  # all of its processes, and their output has been read
        self.left_some_running = False
        self._stack, self._stopping = contextlib.ExitStack(), threading.Lock()
        status, theirs = os.pipe() if may_stay and sys.platform != "win32" else (0, 0)
        try:
            process = self._stack.enter_context(started(launch._replace(status_pipe=theirs)))
        finally:
            if theirs:
                os.close(theirs)
        # Threads, because Windows cannot wait on pipes and Popen.wait polls when it has a timeout.
        self._readers = [
            threading.Thread(target=capture.drain, args=(pipe,), daemon=True)
            for capture, pipe in ((self.stdout, process.stdout), (self.stderr, process.stderr))
        ]
        waiter = threading.Thread(target=self._await_end, args=(process, status), daemon=True)
        for thread in (*self._readers, waiter):
            thread.start()

    def wait(self, seconds: float, until: Callable[[], bool], watch: Watch | None = None) -> bool:
        """Returns whether `until` came true in time. `watch` is called meanwhile, and may raise."""
        while not until() and seconds > 0:
            before = time.monotonic()
            (self.ended if self.exited.is_set() else self.exited).wait(min(seconds, _POLL_SECONDS))
            seconds -= time.monotonic() - before  # the time that a question takes does not count
            if watch:
                watch(partial(last_output, self.stdout, self.stderr))
        return until()

    def stop(self) -> None:
        self._close()
        self.ended.wait(config.KILL_GRACE_SECONDS)

    def _close(self) -> None:
        with self._stopping:
            self._stack.close()

    def _await_end(self, process: subprocess.Popen[bytes], status: int) -> None:
        if status:
            with open(status, "rb", buffering=0) as pipe:
                if code := pipe.read(1):
                    self.code, self.left_some_running = code[0], True
                    self.exited.set()
        process.wait()
        self._close()
        for reader in self._readers:
            reader.join(1)  # only a process that escaped the supervisor can still hold a pipe
        self.code = process.returncode
        self.ended.set()
        self.exited.set()


def run_process(launch: Launch, seconds: float, watch: Watch | None = None) -> Outcome:
    process = Process(launch)
    try:
        is_in_time = process.wait(seconds, process.ended.is_set, watch)
    finally:
        process.stop()
    return Outcome(process.code if is_in_time else None, seconds, process.stdout, process.stderr)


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
    descriptors = [launch.landlock_ruleset, launch.terminal, launch.status_pipe, *launch.shared]
    descriptors = list(filter(None, descriptors))
    channel, theirs = socket.socketpair()
    with channel:
        with theirs:
            process = start(
                [OWN_PYTHON, "-I", "-S", "-c", _START_SUPERVISOR, str(theirs.fileno())],
                pass_fds=[theirs.fileno(), *descriptors],
                start_new_session=True,  # so that it cannot read or write our terminal
            )
        try:
            request = _request(launch, descriptors)
            channel.sendall(len(request).to_bytes(8) + request)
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


def _request(launch: Launch, descriptors: list[int]) -> bytes:
    request = launch._replace(serve=None, environment={})._asdict() | {
        "descriptors": descriptors,
        "leftover_seconds": config.LEFTOVER_SECONDS,
        "goodbye_seconds": config.JOB_GOODBYE_SECONDS,
        "namespaces_code": _compiled("sandbox/namespaces"),
    }
    return marshal.dumps((_compiled("sandbox/supervisor"), request))


@functools.cache
def _compiled(name: str) -> CodeType:
    return compile(HELPER_SOURCES[name], name, "exec")
