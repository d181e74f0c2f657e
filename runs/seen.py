"""Which file contents the model has seen, so that it overwrites nothing blindly."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import config
from workspace.errors import ToolError
from workspace.files.placeholders import refuse_placeholder
from workspace.files.text import normalise
from workspace.files.writing import TextFile
from workspace.secrets.masking import Masker


class ReadRange(NamedTuple):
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
        self._known: dict[str, set[ReadRange]] = {}
        self._unsent: list[ReadRange] = []
        self._shown: list[ReadRange] = []  # in the result or note that is being made
        self.web_page = ("", "")  # the address and the text of the last one that was fetched

    def shown(self, path: object, text: str, start: int = 0, to_end: bool = True) -> None:
        """Note text in a tool result. It counts once a request has carried it to the model."""
        self._shown.append(ReadRange(str(path), start, -1 if to_end else len(text), _digest(text)))

    def written(self, path: object, text: str) -> None:
        """The model knows at once what it wrote itself."""
        self.shown(path, normalise(text).removeprefix("\ufeff"))
        self._known[str(path)] = {self._shown[-1]}

    def take_shown(self) -> list[ReadRange]:
        ranges = self._shown
        self._shown = []
        return ranges

    def will_be_sent(self, ranges: list[ReadRange]) -> None:
        self._unsent += ranges

    def sent(self) -> None:
        for each in self._unsent:
            self._known.setdefault(each.path, set()).add(each)
        self._unsent = []

    def forget(self, paths: Iterable[str]) -> None:
        """The model is no longer sent these files whole, so they count as unread."""
        for path in paths:
            self._known.pop(path, None)

    def has_read(self, path: object) -> bool:
        """Any part of it, as it was at any time."""
        return str(path) in self._known

    def gap(self, path: object, text: str) -> str:
        """Why the model does not know all of `text`, or "" if it does."""
        ranges = sorted(self._known.get(str(path), ()))
        current = [each for each in ranges if each.matches(text)]
        known = 0
        for each in current:
            if each.start <= known:
                known = max(known, len(text) if each.length < 0 else each.start + each.length)
        if known >= len(text):
            return ""
        if len(current) < len(ranges):
            return "it has changed since you read it"
        return "you have not read all of it" if ranges else "you have not read it"

    def refuse_blind_overwrite(self, file: TextFile, content: str, masker: Masker) -> None:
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
                f"{refusal}: {gap}. Write again with its text in mind, which is:\n"
                + masker.mask(text)
            )
        refuse_placeholder(file.name, text, content)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]
