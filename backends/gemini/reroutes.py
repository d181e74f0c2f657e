"""Remembers which model answers for a retired one, so that a run's first request suits it."""

import contextlib
import json
from pathlib import Path

from workspace.files.atomic import write_atomically


class Reroutes:
    """It is only a cache. Each reply corrects it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: dict[str, str] = {}
        with contextlib.suppress(OSError, ValueError, AttributeError):
            self._known = {name: str(it) for name, it in json.loads(path.read_bytes()).items()}

    def answerer_of(self, asked: str) -> str:
        return self._known.get(asked, asked)

    def note(self, asked: str, answered: str) -> None:
        if answered != self.answerer_of(asked):
            self._known[asked] = answered
            with contextlib.suppress(OSError):
                write_atomically(
                    self._path, [json.dumps(self._known).encode()], 0o600, durable=False
                )
