"""Starts a command under Landlock with the broker. The supervisor runs this."""

import _thread
import os
import resource

from sandbox.landlock.broker import Broker
from sandbox.landlock.guard import Guard
from sandbox.landlock.own_servers import Servers
from sandbox.landlock.restrict import restrict
from sandbox.landlock.socket_calls import Sockets
from sandbox.seccomp.listener import Listener
from sandbox.seccomp.observer import Observer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Entry:
    """supervisor.Entry says when each step runs."""

    is_wrapper = False

    def __init__(
        self,
        rulesets: tuple[int, int],  # the broker's, and the further one for the command
        seccomp: tuple[bytes, dict[str, int]],  # for Listener
        places: "tuple[Any, ...]",  # for Guard
        routes: dict[int, int] | None,  # for Sockets
        shared_file: int,  # all brokers of a run lock it, and list their servers in it
    ) -> None:
        self._brokers_rules, self._commands_rules = rulesets
        self._listener = Listener(*seccomp)
        self._places = places
        self._routes = routes
        self._shared_file = shared_file
        self._observer: Observer | None = None
        self._find_processes: Callable[[], list[int]] = list

    def serve_calls(
        self, observer: Observer | None, find_processes: "Callable[[], list[int]]"
    ) -> None:
        self._observer = observer
        self._find_processes = find_processes

    def before_start(self) -> None:
        restrict(self._brokers_rules)  # no other thread runs yet

    def enter(self, command: list[str]) -> list[str]:
        # Landlock keeps a process out of the memory of any that has fewer layers, as the broker.
        restrict(self._commands_rules)
        self._listener.install(only_observes=False)
        return command

    def after_start(self, channel: int) -> None:
        if not self._listener.attach():
            return  # the command has not started, and has said why
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # we hold files for all processes
        os.chdir("/")
        guard = Guard(*self._places)
        sockets = Sockets(guard, Servers(self._shared_file), self._routes, self._find_processes)
        broker = Broker(self._listener, guard, sockets, self._shared_file, self._observer)
        _thread.start_new_thread(broker.serve, ())

    def processes(self) -> list[int] | None:
        return None

    def after_end(self) -> None:
        pass
