"""Where a command's events go: to a person, or as JSON to a program."""

import json
import os
import sys

from cli.terminal import Terminal
from runs.approval import Asker
from runs.events import End, Event, Events, Listener, Message
from runs.screen import write_raw
from runs.stop import Stop, exit_code
from workspace.masking import Masker
from workspace.store import StoreError


class Console:
    def __init__(self, as_json: bool, verbose: bool = False, quiet: bool = False) -> None:
        self.masker = Masker()
        self.terminal = Terminal(verbose, quiet or as_json)
        self.listener: Listener = _print_json if as_json else self.terminal
        self.events = Events(self.masker, self.listener)

    @property
    def asker(self) -> Asker | None:
        return (
            self.terminal.ask if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() else None
        )

    def finish(self, end: End) -> int:
        try:
            self.events.emit(end)
        except Stop:  # nobody is reading any more
            return exit_code(end.status) or 1
        return exit_code(end.status)


def ending_for(failure: Exception | KeyboardInterrupt) -> End:
    if isinstance(failure, KeyboardInterrupt):
        return End("interrupted", error="Interrupted.")
    if isinstance(failure, Stop):
        return End(
            failure.status, error=str(failure), partial_answer=failure.partial_answer or None
        )
    if isinstance(failure, StoreError):
        return End("error", error=f"{failure}. Check the state folder, or set CORRAL_HOME.")
    if isinstance(failure, OSError):
        place = f": {failure.filename}" if failure.filename else ""
        return End("error", error=f"{failure.strerror or failure}{place}. Mend that and try again.")
    if os.environ.get("CORRAL_TRACEBACK"):
        raise failure
    bug = f"{type(failure).__name__}: {' '.join(str(failure).split())}"
    return End("error", error=f"a bug in Corral ({bug}). Set CORRAL_TRACEBACK=1 to see where.")


def _print_json(event: Event) -> None:
    if not isinstance(event, Message):
        write_raw(json.dumps({"type": event.type, **vars(event)}) + "\n", sys.stdout)
