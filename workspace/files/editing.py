"""Works out an edit: on the text as the model sees it, and without harm to any other byte."""

import re

from workspace.errors import ToolError
from workspace.files import notebooks
from workspace.files.encodings import STRAY, Encoding
from workspace.files.legacy import may_split_a_character
from workspace.files.placeholders import refuse_placeholder
from workspace.files.replacing import Span, find, replace
from workspace.files.text import normalise
from workspace.files.writing import TextFile
from workspace.secrets.masking import Masker

_NEARBY_CHARS = 200


def edited(
    file: TextFile, old: str, new: str, replace_all: bool, masker: Masker
) -> tuple[str, list[int]]:
    """The file's new text, and the line of each replacement."""
    if file.unreadable:
        raise ToolError(f'Cannot edit "{file.name}": {file.unreadable}')
    notebook = file.notebook
    if notebook and normalise(old) not in masker.mask(notebook.view) and _is_json(old):
        notebook = None
    original = notebook.view if notebook else file.text

    # Matching is done on the masked text. Otherwise the model could guess a secret bit by bit.
    masked = masker.mask(original)
    places = find(masked, old)
    if notebook:
        places = _outside_outputs(places, masked)
    if file.encoding.has_strays:
        inner = {
            at for stray in STRAY.finditer(masked) for at in range(stray.start() + 1, stray.end())
        }
        places = [place for place in places if inner.isdisjoint(place)]
    if file.encoding.is_guess:
        _refuse_split_characters(masked, places, file.encoding)
    text, lines = replace(masked, places, old, new, replace_all)
    refuse_placeholder(file.name, old, new)
    text = masker.restore(text, original)
    return notebook.with_view(text) if notebook else text, lines


def _is_json(old: str) -> bool:
    """A notebook's metadata is not among its cells, and is edited as JSON."""
    return bool(re.match(r'[\s{\[]*"[^"]*"\s*:', old))


def _outside_outputs(places: list[Span], view: str) -> list[Span]:
    def is_output(position: int) -> bool:
        return bool(notebooks.OUTPUT.match(view, view.rfind("\n", 0, position) + 1))

    in_cells = [
        (start, end) for start, end in places if not (is_output(start) and is_output(end - 1))
    ]
    if places and not in_cells:
        raise ToolError("old_text is in a cell's output, which only running the notebook changes")
    return in_cells


def _refuse_split_characters(text: str, places: list[Span], encoding: Encoding) -> None:
    for cut in (edge for place in places for edge in place):
        if text[cut - 1 : cut].isascii():
            continue
        before = re.split(r"[\0-/]", text[max(0, cut - _NEARBY_CHARS) : cut])[-1]
        after = re.split(r"[\r\n]", text[cut : cut + _NEARBY_CHARS])[0]
        if may_split_a_character(encoding.bytes_of(before), encoding.bytes_of(after)):
            line = text.count("\n", 0, cut) + 1
            raise ToolError(
                f"The encoding, {encoding.name}, is a guess. In another one, "
                f"{text[cut - 1 : cut + 1]!r} in line {line} is one character, which this edit "
                "would split; nothing changed. Add neighbouring text to old_text."
            )
