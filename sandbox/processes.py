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

from sandbox.output import Capture, Outcome, last_output
from workspace.helper_programs import HELPER_SOURCES, OWN_PYTHON
from workspace.secrets.masking import Masker

LEFTOVER_SECONDS = 0.3  # what outlives its command by this long becomes a job
JOB_GOODBYE_SECONDS = 2  # between SIGTERM and SIGKILL
KILL_GRACE_SECONDS = 5
_POLL_SECONDS = 0.1
# The supervisor's code comes through its channel, compiled, which saves time on every command.
_START_SUPERVISOR = (
    "import marshal, sys; channel = int(sys.argv[1]); file = open(channel, 'rb', closefd=False); "
    "receive = lambda: marshal.loads(file.read(int.from_bytes(file.read(8)))); "
    "exec(receive()); main(channel, receive())"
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


class Supervisor:
    """supervisor.py, started. As Python takes a while to load, one can be started ahead."""

    def __init__(
        self, like: Launch, stdin: int = subprocess.DEVNULL, may_stay: bool = False
    ) -> None:
        """With `may_stay`, what the command leaves running goes on, and `status` gives its code."""
        self._like, (self._channel, theirs) = like, socket.socketpair()
        self.status, self._status_pipe = os.pipe() if may_stay else (0, 0)
        descriptors = (like.landlock_ruleset, like.terminal, self._status_pipe, *like.shared)
        self._descriptors = list(filter(None, descriptors))
        with theirs:
            words = [OWN_PYTHON, "-I", "-S", "-c", _START_SUPERVISOR, str(theirs.fileno())]
            passed = [theirs.fileno(), *self._descriptors]
            try:  # in a new session, so that it cannot read or write our terminal
                self.process = _popen(words, like, stdin, pass_fds=passed, start_new_session=True)
            finally:
                if may_stay:
                    os.close(self._status_pipe)
        self._send(_compiled("sandbox/supervisor"))

    def can_run(self, launch: Launch) -> bool:
        ours, theirs = ((e.folder, e.shared, e.environment.keys()) for e in (self._like, launch))
        return ours == theirs and self.process.poll() is None

    def run(self, launch: Launch) -> None:
        changed = dict(launch.environment.items() - self._like.environment.items())
        request = launch._replace(serve=None, environment=changed)._asdict() | {
            "descriptors": self._descriptors,
            "status_pipe": self._status_pipe,
            "leftover_seconds": LEFTOVER_SECONDS,
            "goodbye_seconds": JOB_GOODBYE_SECONDS,
            "namespaces_code": _compiled("sandbox/namespaces"),
        }
        self._send(request)
        if launch.serve:
            launch.serve(self._channel)

    def close(self) -> None:
        with self._channel, contextlib.suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)  # tells it to end the command
        try:
            self.process.wait(KILL_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()

    def discard(self) -> None:
        """For one that was never given a command."""
        with self.process, self._channel, open(self.status, "rb"):
            self.process.kill()

    def _send(self, value: Any) -> None:
        data = marshal.dumps(value)
        self._channel.sendall(len(data).to_bytes(8) + data)


class Process:
    def __init__(
        self, launch: Launch, is_shell: bool = False, supervisor: Supervisor | None = None
    ) -> None:
        self.stdout, self.stderr = Capture(is_shell), Capture(is_shell)
        self.code: int | None = None
        self.exited = threading.Event()  # the command itself
        self.ended = threading.Event()  # all of its processes, and their output has been read
        self.left_some_running = False
        self._stack, self._stopping = contextlib.ExitStack(), threading.Lock()
        status = supervisor.status if supervisor else 0
        process = self._stack.enter_context(started(launch, supervisor=supervisor))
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
        self.ended.wait(KILL_GRACE_SECONDS)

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
def started(
    launch: Launch, stdin: int = subprocess.DEVNULL, supervisor: Supervisor | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """The process ends with the block, as do all that it has started."""
    if sys.platform == "win32":
        from sandbox.windows_job import in_a_job

        with in_a_job(partial(_popen, launch.command, launch, stdin)) as process:
            yield process
        return
    with contextlib.closing(supervisor or Supervisor(launch, stdin)) as supervisor:
        supervisor.run(launch)
        yield supervisor.process


def _popen(
    words: list[str] | str, launch: Launch, stdin: int, **more: Any
) -> subprocess.Popen[Any]:
    pipes: dict[str, Any] = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(words, 0, cwd=launch.folder, env=launch.environment, **pipes, **more)


@functools.cache
def _compiled(name: str) -> CodeType:
    return compile(HELPER_SOURCES[name], name, "exec")
