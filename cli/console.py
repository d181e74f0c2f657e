"""Where a command's events go: to a person, or as JSON to a program."""

import json
import sys

from cli.terminal.display import Terminal
from runs.asking import Asker
from runs.events import UNPUBLISHED, End, Event, Events, Listener, ending_for
from runs.printing import write_raw
from runs.stop import Stop, exit_code
from workspace.secrets.masking import Masker


class Console:
    def __init__(self, as_json: bool, verbose: bool = False, quiet: bool = False) -> None:
        self.masker = Masker()
        self.use_output("json" if as_json else "quiet" if quiet else "verbose" if verbose else "")

    def use_output(self, output: str) -> None:
        self.terminal = Terminal(output == "verbose", output in ("quiet", "json"))
        self.listener: Listener = _print_json if output == "json" else self.terminal
        self.events = Events(self.masker, self.listener)
        self.can_converse = bool(sys.stdin) and sys.stdin.isatty() and output != "json"

    @property
    def asker(self) -> Asker | None:
        return (
            self.terminal.ask if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() else None
        )

    def finish(self, end: End) -> int:
        """Show how the command ended, and return its exit code."""
        try:
            self.events.emit(end)
        except Stop:  # nobody is reading any more
            return exit_code(end.status) or 1
        return exit_code(end.status)

    def fail(self, failure: Exception | KeyboardInterrupt) -> int:
        return self.finish(ending_for(failure))


def _print_json(event: Event) -> None:
    if not isinstance(event, UNPUBLISHED):
        write_raw(json.dumps({"type": event.type, **vars(event)}) + "\n", sys.stdout)
