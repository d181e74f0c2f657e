"""Which file contents the model has seen, so that it overwrites nothing blindly."""

import hashlib
from typing import NamedTuple

import config
from workspace.errors import ToolError
from workspace.files.placeholders import refuse_placeholder
from workspace.files.text import normalise
from workspace.files.writing import TextFile


class Sight(NamedTuple):
    """A stretch of a file that the model was shown."""

    path: str
    start: int
    length: int  # -1: up to the end of the file
    digest: str

    def matches(self, text: str) -> bool:
        end = None if self.length < 0 else self.start + self.length
        return _digest(text[self.start : end]) == self.digest


class Seen:
    def __init__(self, enforced: bool = True) -> None:
        self._enforced = enforced  # False outside a run, where write_file simply overwrites
        self._known: dict[str, set[Sight]] = {}
        self._unsent: list[Sight] = []
        self._in_this_call: list[Sight] = []
        self._paths_by_result: dict[str, set[str]] = {}

    def shown(self, path: object, text: str, start: int = 0, to_end: bool = True) -> None:
        """Note text in a tool result. It counts once a request has carried it to the model."""
        sight = Sight(str(path), start, -1 if to_end else len(text), _digest(text))
        self._unsent.append(sight)
        self._in_this_call.append(sight)

    def written(self, path: object, text: str) -> None:
        """The model knows at once what it wrote itself."""
        self.shown(path, normalise(text).removeprefix("\ufeff"))
        self._known[str(path)] = {self._unsent.pop()}

    def sent(self) -> None:
        for sight in self._unsent:
            self._known.setdefault(sight.path, set()).add(sight)
        self._unsent = []

    def end_call(self, result: str) -> list[Sight]:
        """Return what this call showed, and remember which result holds it."""
        sights, self._in_this_call = self._in_this_call, []
        if sights:
            paths = self._paths_by_result.setdefault(_digest(result), set())
            paths.update(sight.path for sight in sights)
        return sights

    def restore(self, result: str, sights: list[Sight]) -> None:
        """Take in a result of a saved run."""
        self._in_this_call, self._unsent = sights, [*self._unsent, *sights]
        self.end_call(result)
        self.sent()

    def forget_result(self, result: str) -> None:
        """The model is no longer sent this result whole, so its files count as unread."""
        for path in self._paths_by_result.get(_digest(result), ()):
            self._known.pop(path, None)

    def gap(self, path: object, text: str) -> str:
        """Why the model does not know all of `text`, or "" if it does."""
        sights = sorted(self._known.get(str(path), ()))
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

    def refuse_blind_overwrite(self, file: TextFile, content: str) -> None:
        """Refuse to replace text that is unread, has changed since, or is only hinted at."""
        if not self._enforced:
            return
        refusal = f'Cannot overwrite "{file.name}"'
        if file.unreadable:
            raise ToolError(f"{refusal}: {file.unreadable}")
        text = file.shown
        if gap := self.gap(file.path, text):
            if len(text) > config.MAX_CHARS:
                raise ToolError(f"{refusal}: {gap}. Read every page of it first.")
            self.shown(file.path, text)
            raise ToolError(
                f"{refusal}: {gap}. Write again with its text in mind, which is:\n{text}"
            )
        refuse_placeholder(file.name, text, content)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]
