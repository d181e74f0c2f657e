"""Shows a long Jupyter notebook as its cells, and puts changed cells back into its JSON.

    # %% [code] cell 1
    print(6 * 7)
    #out> 42

Whatever a change does not touch keeps its bytes, outputs included.
"""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import config
from workspace.errors import ToolError

MAX_OUTPUT_LINES_SHOWN = 5  # of each notebook cell
REMARK = (
    '\n[A notebook, shown as cells. Edit this text; a line "# %% [code]" or "# %% [markdown]" '
    "starts a new cell. Outputs are shortened here, and kept in the file.]"
)
OUTPUT = re.compile(r"^#out> .*\n?", re.MULTILINE)
_HEADER = re.compile(r"^# %% \[(code|markdown|raw)\](?: cell (\d+))?[ \t]*(?:\n|\Z)", re.MULTILINE)
_PUNCTUATION = re.compile(r"[\s,:]*")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class _Value(NamedTuple):
    """A value in the JSON text, and where it is."""

    key: str
    start: int
    end: int
    value: Any


class Notebook:
    def __init__(self, text: str) -> None:
        self._text = text
        top = {each.key: each for each in _members(text, text.index("{"))}
        self._list = top["cells"]
        self._cells = list(_members(text, self._list.start))
        self._has_ids = "nbformat_minor" in top and top["nbformat_minor"].value >= 5
        self.view = "".join(_show(n, cell.value) for n, cell in enumerate(self._cells, 1))

    def with_view(self, view: str) -> str:
        """The notebook's JSON, with its cells as `view` has them."""
        before, *parts = _HEADER.split(OUTPUT.sub("", view))
        if before.strip():
            raise ToolError('A notebook must start with a cell\'s line, such as "# %% [code]"')
        cells = []
        unused = {str(number): cell for number, cell in enumerate(self._cells, 1)}
        for kind, number, source in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            old = unused.pop(number, None)
            source = source.removesuffix("\n")
            if old and old.value["cell_type"] == kind:
                cells.append(self._with_source(old, source))
            else:
                cells.append(self._new_cell(kind, source))
        start = self._cells[0].start
        end = self._cells[-1].end
        comma = "," + self._space_before(self._cells[-1].start)
        return self._text[:start] + comma.join(cells) + self._text[end:]

    def _with_source(self, cell: _Value, source: str) -> str:
        text = self._text
        if source == _joined(cell.value["source"]):
            return text[cell.start : cell.end]
        old = next(each for each in _members(text, cell.start) if each.key == "source")
        if isinstance(old.value, str):
            new = json.dumps(source, ensure_ascii=False)
        else:
            lines = list(_members(text, old.start))
            spelled = {line.value: text[line.start : line.end] for line in lines}
            inner = self._space_before(lines[0].start) if lines else ""
            items = (
                spelled.get(line) or json.dumps(line, ensure_ascii=False) for line in _lines(source)
            )
            comma = text[lines[0].end : lines[1].start] if len(lines) > 1 else f",{inner}"
            new = f"[{inner}{comma.join(items)}{self._space_before(old.end - 1)}]"
        return text[cell.start : old.start] + new + text[old.end : cell.end]

    def _new_cell(self, kind: str, source: str) -> str:
        cell: dict[str, Any] = {"cell_type": kind, "metadata": {}, "source": _lines(source)}
        if kind == "code":
            cell |= {"execution_count": None, "outputs": []}
        if self._has_ids:
            cell["id"] = os.urandom(4).hex()
        spelled = json.dumps(cell, indent=1, sort_keys=True, ensure_ascii=False)
        return spelled.replace("\n", self._space_before(self._cells[0].start))

    def _space_before(self, position: int) -> str:
        near = self._text[max(0, position - 80) : position]
        return near[len(near.rstrip()) :]


def as_notebook(path: Path | str, text: str) -> Notebook | None:
    """None for any other file, and for a notebook that fits one read or is not valid."""
    if not is_notebook(path) or len(text) <= config.MAX_CHARS:
        return None
    try:
        sources = [_joined(cell["source"]) for cell in json.loads(text)["cells"]]
        if not sources or any(_HEADER.search(each) or OUTPUT.search(each) for each in sources):
            return None  # its cells could not be told apart again
        return Notebook(text)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def is_notebook(path: Path | str) -> bool:
    return str(path).lower().endswith(".ipynb")


def _show(number: int, cell: dict[str, Any]) -> str:
    if cell["cell_type"] not in ("code", "markdown", "raw"):
        raise ValueError("an unknown kind of cell")
    lines = [line for output in cell.get("outputs", ()) for line in _output_lines(output)]
    # A line is shown whole or not at all, as a cut could leave half of a secret unmasked.
    shown = [
        line if len(line) <= config.MAX_MATCH_CHARS else f"[{len(line)} characters left out]"
        for line in lines[:MAX_OUTPUT_LINES_SHOWN]
    ]
    if len(lines) > len(shown):
        shown.append(f"[{len(lines) - len(shown)} more lines left out]")
    header = f"# %% [{cell['cell_type']}] cell {number}\n"
    return header + _joined(cell["source"]) + "\n" + "".join(f"#out> {line}\n" for line in shown)


def _output_lines(output: dict[str, Any]) -> list[str]:
    data = output.get("data", {})
    if "ename" in output:
        text = f"{output['ename']}: {output.get('evalue', '')}"
    else:
        text = _joined(output.get("text") or data.get("text/plain", ""))
    left_out = [f"[{kind} left out]" for kind in data if kind != "text/plain"]
    return left_out + _COLOUR.sub("", text).splitlines()


def _members(text: str, opening: int) -> Iterator[_Value]:
    """The members of the object or array that opens at this place in valid JSON."""
    decoder = json.JSONDecoder()
    position = opening + 1
    while text[position := _after_punctuation(text, position)] not in "]}":
        key = ""
        if text[opening] == "{":
            key, position = decoder.raw_decode(text, position)
        start = _after_punctuation(text, position)
        value, position = decoder.raw_decode(text, start)
        yield _Value(key, start, position, value)


def _after_punctuation(text: str, position: int) -> int:
    match = _PUNCTUATION.match(text, position)
    return match.end() if match else position


def _joined(text: str | list[str]) -> str:
    return "".join(text).replace("\r\n", "\n").replace("\r", "\n")


def _lines(source: str) -> list[str]:
    return re.findall(r".*\n|.+", source)
