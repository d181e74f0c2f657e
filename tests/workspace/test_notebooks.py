import json

import pytest
from fake_server import read, write
from helpers import put

from functions.edit_file import edit_file
from functions.get_file_content import get_file_content
from functions.search_files import search_files

PLOT = {"output_type": "display_data", "data": {"image/png": "iVBORw0K" * 9000}, "metadata": {}}
ECHO = {"output_type": "stream", "name": "stdout", "text": ["x = 1\n"] * 50}
NOTEBOOK = {
    "cells": [
        {"cell_type": "markdown", "metadata": {}, "source": ["# Café"]},
        {"cell_type": "code", "outputs": [PLOT, ECHO], "source": ["x = 1\n", 'plot("é")']},
        {"cell_type": "code", "outputs": [], "source": "y = 2\n"},
    ],
    "metadata": {"kernelspec": {"name": "python3"}},
    "nbformat": 4,
    "nbformat_minor": 5,
}


@pytest.mark.parametrize(("indent", "end"), [(1, "\n"), (2, "\r\n"), (None, "\n")])
def test_cells_come_in_one_read_and_an_edit_changes_no_other_byte(ws, indent, end):
    text = json.dumps(NOTEBOOK, indent=indent).replace("\n", end)
    put(ws, {"n.ipynb": text})
    shown = get_file_content(ws, "n.ipynb")
    assert '[code] cell 2\nx = 1\nplot("é")\n#out> [image/png left out]' in shown
    assert len(shown) < 500
    assert search_files(ws, 'plot("') == 'n.ipynb:5: plot("é")'
    assert edit_file(ws, "n.ipynb", "x = 1\nplot", "x = 3\nplot").startswith("Success")
    assert edit_file(ws, "n.ipynb", '"name": "python3"', '"name": "ir"').startswith("Success")
    head, _, tail = text.replace("python3", "ir").rpartition("x = 1")
    assert (ws / "n.ipynb").read_bytes().decode() == f"{head}x = 3{tail}"


def test_cells_can_be_added_and_removed_and_outputs_stay_with_their_own(act, ws):
    put(ws, {"n.ipynb": json.dumps(NOTEBOOK, indent=1)})
    view = '# %% [code]\nimport a\n# %% [code] cell 2\nx = "4"\n'
    results = act(
        read("n.ipynb"),
        write("n.ipynb", view),
        write("n.ipynb", view),
    )
    assert results[1].startswith("Success")
    assert "changed since" in results[2]  # its cells have new numbers now
    new, old = json.loads((ws / "n.ipynb").read_text())["cells"]
    assert (new["source"], new["outputs"], len(new["id"])) == (["import a"], [], 8)
    assert (old["source"], old["outputs"]) == (['x = "4"'], [PLOT, ECHO])
