"""Keeping part of the work: --only, and /undo, /redo and /diff with a path."""

import os

import pytest
from fake_server import write
from helpers import journals, put, tree
from recording import Recording

from undo.selection import paths_in_line


def texts(folder):
    return {path: data.decode() for path, (_, data) in tree(folder).items() if data is not False}


@pytest.fixture
def work(ws):
    put(ws, {"a": "old", "src/b": "old", "gone/c": "old", "gone/d": "old"})
    with Recording(ws) as run, run.command():
        put(ws, {"a": "new", "src/b": "new", "made/e": "new", "made/f": "also new"})
        for name in ("gone/c", "gone/d"):
            (ws / name).unlink()
        (ws / "gone").rmdir()
    return texts(ws)


def test_some_files_go_back_and_the_rest_can_follow(ws, corral, work):
    ran = corral("--undo", "--only", "a", "--only", "gone/c", "--only", "made/e")
    assert ran.code == 0, ran.err
    assert texts(ws) == {"a": "old", "src/b": "new", "gone/c": "old", "made/f": "also new"}
    assert "partly undone" in corral("--history").out
    shown = corral("--diff")
    assert "src/b" in shown.out and "made/e" not in shown.out and "made/e" in shown.err
    assert corral("--undo").code == 0 and not (ws / "made").exists()
    assert texts(ws) == dict.fromkeys(("a", "src/b", "gone/c", "gone/d"), "old")
    assert corral("--redo").code == 0 and texts(ws)["a"] == "old" and texts(ws)["src/b"] == "new"
    assert corral("--redo").code == 0 and texts(ws) == work


def test_some_files_come_back_and_can_go_again(ws, corral, work):
    corral("--undo")
    undone = texts(ws)
    assert corral("--redo", "--only", "made").code == 0
    assert texts(ws) == undone | {"made/e": "new", "made/f": "also new"}
    assert "made/e" in (shown := corral("--diff").out) and "src/b" not in shown
    assert corral("--undo").code == 0 and texts(ws) == undone
    assert corral("--redo").code == 0 and texts(ws) == work


@pytest.mark.parametrize("spelling", ["src", "src/", "./src/b", "calculator/src", "{}/src/b"])
def test_a_path_may_be_spelled_as_in_a_shell(ws, corral, work, spelling):
    shown = corral("--diff", "--only", spelling.format(ws)).out
    assert shown.count("+++") == 1 and "src/b" in shown


@pytest.mark.parametrize("path, problem", [("sr", "no change to sr"), ("/etc", "outside the")])
def test_a_wrong_path_changes_nothing(ws, corral, work, path, problem):
    ran = corral("--undo", "--only", "a", "--only", path)
    assert ran.code != 0 and problem in ran.err and texts(ws) == work


def test_both_names_of_a_renamed_file_go_back(ws, corral):
    put(ws, {"old": "text"})
    with Recording(ws) as run, run.command():
        os.rename(ws / "old", ws / "new")
        put(ws, {"other": ""})
    assert corral("--undo", "--only", "new").code == 0 and texts(ws) == {"old": "text", "other": ""}
    assert corral("--redo", "--only", "old").code == 0 and texts(ws) == {"new": "text", "other": ""}


def test_a_path_finds_the_latest_run_that_changed_it(ws, corral):
    for name in "ab":
        with Recording(ws) as run:
            run.write(name, "new")
    assert corral("--undo", "--only", "a").code == 0 and texts(ws) == {"b": "new"}
    assert corral("--redo", "--only", "a").code == 0 and texts(ws) == {"a": "new", "b": "new"}
    assert corral("--undo", journals()[0].stem, "--only", "a").code == 1


def test_in_a_conversation_a_file_goes_back_step_by_step_and_the_model_is_told(ws, session, gemini):
    talk = session()
    for steps in ([write("a", "1"), write("b", "1")], [write("a", "2")], [write("c", "3")]):
        gemini.play(*steps, "done")
        talk.prompt("task")
    assert talk.diff_all().changed_files == ["a", "b", "c"]
    assert talk.diff(["b"]).changed_files == ["b"]
    talk.undo(["a"])
    assert texts(ws) == {"a": "1", "b": "1", "c": "3"}
    talk.undo(["a"])
    assert texts(ws) == {"b": "1", "c": "3"} and talk.diff_all().changed_files == ["b", "c"]
    gemini.play("done")
    talk.prompt("next")
    assert "The user undid your changes to: a." in gemini.sent()
    for left in ({"b": "1"}, {}):  # nothing stands of the second prompt, so it is passed over
        talk.undo()
        assert texts(ws) == left


def test_a_line_holds_one_name_with_spaces_or_several_names(ws):
    put(ws, {"my notes": ""})
    assert paths_in_line(ws, "my notes") == ["my notes"]
    assert paths_in_line(ws, 'a "b c"') == ["a", "b c"]
    assert paths_in_line(ws, "it's") == ["it's"] and paths_in_line(ws, "") == []
