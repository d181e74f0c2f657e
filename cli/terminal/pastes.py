"""Folds a long paste into a short label, so that the rest of the prompt stays in sight."""

import re

from workspace.wording import counted

MAX_UNFOLDED_LINES = 8
MAX_UNFOLDED_CHARS = 1000
_LABEL = re.compile(r"\[Paste \d+: [\d,]+ \w+\]")


class Pastes:
    def __init__(self) -> None:
        self._texts: dict[str, str] = {}  # by label. They stay, as Up brings a label back

    def folded(self, text: str) -> str:
        lines = len(text.splitlines())
        if lines <= MAX_UNFOLDED_LINES and len(text) <= MAX_UNFOLDED_CHARS:
            return text
        size = counted(lines, "line") if lines > 1 else counted(len(text), "character")
        label = f"[Paste {len(self._texts) + 1}: {size}]"
        self._texts[label] = text
        return label

    def unfolded(self, text: str) -> str:
        return _LABEL.sub(lambda label: self._texts.get(label[0], label[0]), text)

    def label_around(self, text: str, place: int) -> tuple[int, int] | None:
        """The start and the end of the label that holds the character at that place."""
        labels = (each for each in _LABEL.finditer(text) if each[0] in self._texts)
        return next((each.span() for each in labels if each.start() <= place < each.end()), None)
