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

from sandbox.helper_programs import HELPER_SOURCES, OWN_PYTHON
from sandbox.output import Capture, Outcome, last_output
from sandbox.seccomp.attempt_log import Attempt, AttemptLog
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
OBSERVER_HELPERS = [
    f"sandbox/seccomp/{name}"
    for name in ("listener", "attempt_writer", "interruptions", "write_reporter", "observer")
]

Watch = Callable[[Callable[[Masker], str]], None]  # as Gate.watch


class EntryCode(NamedTuple):
    """How a command enters its sandbox. The supervisor runs this code; see supervisor.Entry."""

    helper: str  # the helper program that defines the class Entry
    arguments: tuple[object, ...]  # for that class. Only built-in types can be sent
    descriptors: Sequence[int] = ()  # those that the arguments name
    receive: Callable[[socket.socket], None] | None = None  # is given our end of the channel
    imports: Sequence[str] = ()  # the helper programs that it imports, each after its own imports
    # If it can be started before its command is known: the places that it mounts by then.
    mounted_ahead: Sequence[str] = ()


class WatchedWrites(NamedTuple):
    """For seccomp.write_reporter.WriteReporter. write_watch.py makes it."""

    log: int
    channel: int
    workspace: str
    guarded: list[str]
    opened: list[str]


class Observation(NamedTuple):
    """What the supervisor needs to record a command's attempts. observing.py makes it."""

    filter: bytes
    call_numbers: dict[str, int]
    places: dict[str, list[str]]  # this and the next two are for attempt_writer.AttemptWriter
    private: dict[str, str]
    moved: dict[str, str]


class Launch(NamedTuple):
    command: list[str] | str  # a string is a whole line, for Windows. Empty: see Process.give
    folder: str
    environment: dict[str, str]
    scratch: str = ""  # a folder for this command alone
    memory_bytes: int = 0
    may_stay: bool = False  # what the command leaves running goes on
    merges_output: bool = False  # stderr goes to stdout, so that their order is kept
    is_server: bool = False  # its stdin and stdout are pipes for the caller
    keeps_input_open: bool = False  # nothing is written to it, but a watcher ends when it closes
    entry: EntryCode | None = None
    observation: Observation | None = None
    watched_writes: WatchedWrites | None = None  # it needs an observation


class Supervisor:
    """Starts supervisor.py, which runs the command."""

    def __init__(self, launch: Launch, status_pipe: int, attempt_log: int) -> None:
        """If the command leaves something running, its exit code is written to `status_pipe`."""
        entry = launch.entry
        descriptors = list(entry.descriptors) if entry else []
        descriptors += filter(None, (status_pipe, attempt_log))
        observation = launch.observation if attempt_log else None
        watched = launch.watched_writes
        descriptors += [watched.log, watched.channel] if watched else []
        helpers = list(OBSERVER_HELPERS) if observation else []
        helpers += [*entry.imports, entry.helper] if entry else []
        self._channel, theirs = socket.socketpair()
        self._orders: socket.socket | None = None
        orders = 0
        with theirs, contextlib.ExitStack() as stack:
            if not launch.command:
                self._orders, their_orders = socket.socketpair()
                orders = stack.enter_context(their_orders).fileno()
                descriptors.append(orders)
            words = [OWN_PYTHON, "-I", "-S", "-c", _START_SUPERVISOR, str(theirs.fileno())]
            passed = [theirs.fileno(), *descriptors]
            # In a new session, so that it cannot read or write our terminal.
            self.process = _popen(words, launch, pass_fds=passed, start_new_session=True)
        self._request = {
            "command": launch.command,
            "orders": orders,
            "memory_bytes": launch.memory_bytes,
            "modules": {name.replace("/", "."): _compiled(name) for name in helpers},
            "entry_module": entry.helper.replace("/", ".") if entry else "",
            "entry_arguments": entry.arguments if entry else (),
            "descriptors": descriptors,
            "status_pipe": status_pipe,
            "attempt_log": attempt_log,
            "observation": tuple(observation) if observation else None,
            "watched_writes": tuple(watched) if watched else None,
            "leftover_seconds": LEFTOVER_SECONDS,
            "goodbye_seconds": JOB_GOODBYE_SECONDS,
        }
        self._receive = entry.receive if entry else None

    def start_command(self) -> None:
        self._send(_compiled("sandbox/supervisor"))
        self._send(self._request)
        if self._receive:
            self._receive(self._channel)

    def give(self, launch: Launch) -> bool:
        assert self._orders
        watched = launch.watched_writes
        descriptors = [watched.log, watched.channel] if watched else []
        order = marshal.dumps((launch.command, tuple(watched[2:]) if watched else None))
        try:
            socket.send_fds(self._orders, [b"."], descriptors)
            self._orders.sendall(order)
            self._orders.shutdown(socket.SHUT_WR)
            return bool(self._orders.recv(1))
        except OSError:
            return False

    def close(self) -> None:
        if self._orders:
            self._orders.close()
        with self._channel, contextlib.suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)  # tells it to end the command
        try:
            self.process.wait(KILL_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()

    def _send(self, value: Any) -> None:
        data = marshal.dumps(value)
        self._channel.sendall(len(data).to_bytes(8) + data)


class Process:
    def __init__(self, launch: Launch, is_shell: bool = False) -> None:
        self.stdout = Capture(is_shell)
        self.stderr = Capture(is_shell)
        self.is_merged = launch.merges_output  # then `stdout` holds both streams
        self.code: int | None = None
        self.exited = threading.Event()  # the command itself
        self.ended = threading.Event()  # all of its processes, and their output has been read
        self.left_some_running = False
        self._stack = contextlib.ExitStack()
        self._stopping = threading.Lock()
        status, status_pipe = os.pipe() if launch.may_stay and os.name != "nt" else (0, 0)
        self._log = AttemptLog() if launch.observation else None
        if self._log:
            self._stack.callback(self._log.close)
        try:
            log = self._log.descriptor if self._log else 0
            if launch.command:
                process = self._stack.enter_context(started(launch, status_pipe, log))
            else:
                self._waiting = Supervisor(launch, status_pipe, log)
                self._stack.callback(self._waiting.close)
                self._waiting.start_command()
                process = self._waiting.process
        finally:
            if status_pipe:
                os.close(status_pipe)
        self.server_pipes = (process.stdin, process.stdout)  # for a launch that `is_server`
        pipes = {self.stderr: process.stderr}
        if not launch.is_server:
            pipes[self.stdout] = process.stdout
        # Threads, because Windows cannot wait on pipes and Popen.wait polls when it has a timeout.
        self._readers = [
            threading.Thread(target=capture.drain, args=(pipe,), daemon=True)
            for capture, pipe in pipes.items()
            if pipe
        ]
        waiter = threading.Thread(target=self._await_end, args=(process, status), daemon=True)
        for thread in (*self._readers, waiter):
            thread.start()

    def give(self, launch: Launch) -> bool:
        """For one that was started with no command. Returns whether it has taken this launch's."""
        return self._waiting.give(launch)

    def wait(self, seconds: float, until: Callable[[], bool], watch: Watch | None = None) -> bool:
        """Returns whether `until` came true in time. `watch` is called meanwhile, and may raise."""
        while not until() and seconds > 0:
            before = time.monotonic()
            (self.ended if self.exited.is_set() else self.exited).wait(min(seconds, _POLL_SECONDS))
            seconds -= time.monotonic() - before  # the time that a question takes does not count
            if watch:
                watch(partial(last_output, self.stdout, self.stderr))
        return until()

    def attempts(self) -> list[Attempt]:
        """What it has been denied so far, each thing once and in order. See seccomp/."""
        return self._log.read() if self._log else []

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
                    self.code = code[0]
                    self.left_some_running = True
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
    code = process.code if is_in_time else None
    return Outcome(code, seconds, process.stdout, process.stderr, process.is_merged)


@contextlib.contextmanager
def started(
    launch: Launch, status_pipe: int = 0, attempt_log: int = 0
) -> Iterator[subprocess.Popen[bytes]]:
    """The process ends with the block, as do all that it has started."""
    if sys.platform == "win32":
        from sandbox.windows_job import in_a_job

        with in_a_job(partial(_popen, launch.command, launch)) as process:
            yield process
        return
    with contextlib.closing(Supervisor(launch, status_pipe, attempt_log)) as supervisor:
        supervisor.start_command()
        yield supervisor.process


def _popen(words: list[str] | str, launch: Launch, **more: Any) -> subprocess.Popen[Any]:
    has_input = launch.is_server or launch.keeps_input_open
    return subprocess.Popen(
        words,
        bufsize=0,
        cwd=launch.folder,
        env=launch.environment,
        stdin=subprocess.PIPE if has_input else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT if launch.merges_output else subprocess.PIPE,
        **more,
    )


@functools.cache
def _compiled(name: str) -> CodeType:
    return compile(HELPER_SOURCES[name], name, "exec")
