"""Which file contents the model has seen, so that it overwrites nothing blindly."""

import hashlib
from typing import NamedTuple


class Sight(NamedTuple):
    path: str
    start: int
    length: int  # -1 up to the end of the file
    digest: str

    def matches(self, text: str) -> bool:
        end = None if self.length < 0 else self.start + self.length
        return _digest(text[self.start : end]) == self.digest


class Seen:
    def __init__(self) -> None:
        self._sights: dict[str, set[Sight]] = {}
        self._unsent: list[Sight] = []
        self._unsaved: list[Sight] = []

    def shown(self, path: object, text: str, start: int = 0, to_end: bool = True) -> None:
        """Note text in a tool result. It counts once a request has carried it to the model."""
        sight = Sight(str(path), start, -1 if to_end else len(text), _digest(text))
        self._unsent.append(sight)
        self._unsaved.append(sight)

    def written(self, path: object, text: str) -> None:
        self.shown(path, text)
        self._sights[str(path)] = {self._unsent.pop()}

    def sent(self) -> None:
        self.restore(self._unsent)
        self._unsent = []

    def restore(self, sights: list[Sight]) -> None:
        for sight in sights:
            self._sights.setdefault(sight.path, set()).add(sight)

    def take_unsaved(self) -> list[Sight]:
        sights, self._unsaved = self._unsaved, []
        return sights

    def forget(self, path: object) -> None:
        self._sights.pop(str(path), None)

    def gap(self, path: object, text: str) -> str:
        """Why the model does not know all of `text`, or "" if it does."""
        sights = sorted(self._sights.get(str(path), ()))
        current = [sight for sight in sights if sight.matches(text)]
        known = 0
        for sight in current:
            if sight.start <= known:
                known = max(known, len(text) if sight.length < 0 else sight.start + sight.length)
        if known >= len(text):
            return ""
        if len(current) < len(sights):
            return "it has changed since you read it"
        return "you have not read all of it" if sights else "you have not read it"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
