"""The localhost and the process list that the model's commands share under bubblewrap.

An idle sandbox holds these namespaces, and each command's own sandbox joins them. When the idle
one ends, as it does with Corral, the kernel ends every process in them.
"""

import contextlib
import re
import socket
import subprocess
import threading
import weakref

from sandbox.helper_programs import helper_command
from sandbox.network import listening_ports
from sandbox.processes import Launch, started


class SharedSpace:
    def __init__(self, idle: Launch, has_own_network: bool) -> None:
        """Raises OSError where this machine does not allow it."""
        self._asking = threading.Lock()
        with contextlib.ExitStack() as stack:
            process = stack.enter_context(started(idle))
            assert process.stdin and process.stdout and process.stderr
            for pipe in (process.stdin, process.stdout, process.stderr):
                stack.callback(pipe.close)
            is_ready = process.stdout.read(1)
            if not (found := re.search(rb'pid": (\d+)', is_ready and process.stderr.read(4096))):
                raise OSError("the idle sandbox did not start")
            self._pid = int(found[1])
            names = ("pid", "ipc", "net") if has_own_network else ("pid", "ipc")
            files = [stack.enter_context(open(f"/proc/{self._pid}/ns/{n}", "rb")) for n in names]
            self.namespaces = tuple(file.fileno() for file in files)
            if has_own_network:
                self._start_socket_maker(stack)
            self.close = weakref.finalize(self, stack.pop_all().close)

    def listening_ports(self) -> set[int]:
        return listening_ports(f"/proc/{self._pid}")

    def listen(self, port: int) -> socket.socket:
        listener = self._new_socket()
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(("", port))  # this network has only its loopback
            listener.listen()
        except OSError:
            listener.close()
            raise
        return listener

    def connect(self, port: int) -> socket.socket:
        """A server that is told to listen on localhost may choose either address."""
        for address in ("127.0.0.1", "::1"):
            connection = self._new_socket()
            is_mapped = connection.family == socket.AF_INET6 and "." in address
            with contextlib.suppress(OSError):
                connection.connect((f"::ffff:{address}" if is_mapped else address, port))
                return connection
            connection.close()
        raise ConnectionRefusedError

    def _start_socket_maker(self, stack: contextlib.ExitStack) -> None:
        self._channel, theirs = socket.socketpair()
        with theirs:
            descriptors = theirs.fileno(), self.namespaces[-1]
            words = [*helper_command("sandbox/bubblewrap/namespaces"), *map(str, descriptors)]
            maker = subprocess.Popen(
                words, stderr=subprocess.DEVNULL, pass_fds=descriptors, start_new_session=True
            )
        stack.callback(maker.wait)
        stack.enter_context(self._channel)  # the maker ends when this is closed

    def _new_socket(self) -> socket.socket:
        with self._asking:
            self._channel.send(b".")
            descriptors = socket.recv_fds(self._channel, 1, 1)[1]
        if not descriptors:
            raise OSError("the commands' network cannot be entered")
        return socket.socket(fileno=descriptors[0])
