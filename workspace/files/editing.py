"""Works out an edit: on the text as the model sees it, and without harm to any other byte."""

import re

from workspace.errors import ToolError
from workspace.files import notebooks
from workspace.files.placeholders import refuse_placeholder
from workspace.files.replacing import Span, find, replace
from workspace.files.text import normalise
from workspace.files.writing import TextFile
from workspace.secrets.masking import Masker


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
