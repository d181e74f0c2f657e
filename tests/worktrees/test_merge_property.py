"""Whatever both sides do, a merge loses nothing, and a conflict can be settled in the copy."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from helpers import linux_only, put, tree
from hypothesis import given, settings
from hypothesis import strategies as st

from worktrees.catching_up import catch_up
from worktrees.entering import open_copy

START = {"a": "a\n" + "same\n" * 5, "d/b": "b\n", "d/e/c": b"\0c"}
paths = st.sampled_from(["a", "d", "d/b", "d/e", "d/e/c", "n", "n/m", "a/x"])
verbs = st.sampled_from(["write", "append", "remove", "folder", "link", "chmod", "move"])
steps = st.lists(st.tuples(verbs, paths, paths), max_size=4)


def carry_out(top, actions, word):
    """Returns the words that it has left in files."""
    for number, (verb, path, other) in enumerate(actions):
        place = top / path
        if any(each.parent.resolve() != each.parent for each in (place, top / other)):
            continue
        with contextlib.suppress(OSError):
            if verb in ("write", "remove", "folder", "link"):
                shutil.rmtree(place, ignore_errors=True)
                place.unlink(missing_ok=True)
            if verb in ("write", "append") and not place.is_symlink():
                place.parent.mkdir(parents=True, exist_ok=True)
                with place.open("a") as file:
                    file.write(f"{word}{number}\n")
            elif verb == "folder":
                place.mkdir(parents=True)
            elif verb == "link":
                place.symlink_to("../outside")
            elif verb == "chmod" and not place.is_symlink():
                place.chmod(0o755)
            elif verb == "move":
                os.rename(place, top / other)
    return {each for each in words_in(top) if word.encode() in each}


def words_in(top):
    texts = (data for _, data in tree(top).values() if isinstance(data, bytes))
    return {
        line.lstrip(b"\0c") if b"\0" in line else line for text in texts for line in text.split()
    }


def files_in(top):
    return {path: row for path, row in tree(top).items() if row[1] is not False}


@linux_only
@pytest.mark.slow
@settings(max_examples=30)
@given(steps, steps)
def test_any_two_sides(corral, tmp_path, in_copy, in_project):
    project = Path(tempfile.mkdtemp(dir=tmp_path), "project")
    (project.parent / "outside").mkdir()
    put(project, START)
    copy = open_copy(project, "task", lambda text: None)
    wanted = carry_out(copy.top, in_copy, "theirs") | carry_out(project, in_project, "mine")
    before = tree(project)
    work = tree(copy.top)

    ran = corral("-C", project, "--merge", "task")
    assert tree(copy.top) == work
    if ran.code:
        assert "Conflict in" in ran.out and tree(project) == before
        catch_up(copy, lambda text: None)
        assert corral("-C", project, "--merge", "task").code == 1
        for path, (_, data) in files_in(copy.top).items():
            if path.endswith(".project"):
                (copy.top / path).unlink()
            elif isinstance(data, bytes) and b"<<<" in data:
                (copy.top / path).write_bytes(data.replace(b"<<<", b"").replace(b">>>", b""))
        assert corral("-C", project, "--merge", "task").code == 0
        assert files_in(project) == files_in(copy.top)
    else:
        assert wanted <= words_in(project)
        assert in_project or tree(project) == work
    assert corral("-C", project, "--undo").code == 0
    assert tree(project) == before
    assert not os.listdir(project.parent / "outside")
