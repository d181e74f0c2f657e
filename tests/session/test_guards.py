"""The guards that belong to a run: blind overwrites, approval modes and loops."""

import pytest
from fake_server import call, edit, read, script, write
from helpers import put, sh, tree

LONG = "".join(f"line {number:04}\n" for number in range(3000))


@pytest.fixture(autouse=True)
def nothing_attached(monkeypatch):
    monkeypatch.setattr("session.attachments.MAX_TINY_PROJECT_FILES", 0)


def test_an_unread_file_is_refused_with_its_text_and_the_next_try_works(act, ws):
    put(ws, {"f": "theirs", "empty": "", "image": b"\0\1"})
    first, second, empty, image = act(
        write("f", "mine"), write("f", "ours"), write("empty", "x"), write("image", "x")
    )
    assert first.startswith("Error:") and first.endswith("theirs") and "Binary" in image
    assert second.startswith("Success") and empty.startswith("Success")


def test_a_read_in_the_same_turn_has_not_been_seen_yet(act, ws):
    put(ws, {"f": "theirs"})
    assert act([read("f"), write("f", "mine")])[1].startswith("Error:")


def test_a_long_file_must_be_read_to_its_end(act, ws):
    put(ws, {"f": LONG})
    results = act(
        read("f"),
        read("f", start_line=2001),
        write("f", "x"),
        read("f", offset=10000),
        write("f", "x"),
        flags=["--tools", "classic"],
    )
    assert "not read all" in results[2] and results[4].startswith("Success")


def test_content_is_compared_and_not_times(act, ws):
    def user_saves(text):
        return lambda: put(ws, {"f": text}) or write("f", "mine")

    put(ws, {"f": "one"})
    assert act(read("f"), user_saves("one"))[1].startswith("Success")
    assert "changed since" in act(read("f"), user_saves("mine, and more"))[1]
    assert (ws / "f").read_text() == "mine, and more"


def test_what_the_model_wrote_or_edited_it_knows(act):
    results = act(write("f", "one"), edit("f", "one", "two"), write("f", "three"))
    assert all(result.startswith("Success") for result in results)


@pytest.mark.parametrize(
    ("line", "refused"),
    [
        ("# ... rest of code unchanged", True),
        ("// ... existing code ...", True),
        ("# (other methods remain the same)", True),
        ("...", False),
        ("# the rest of the list is sorted", False),
        ("# keep the same order", False),
    ],
)
def test_a_placeholder_may_not_replace_code(act, ws, line, refused):
    put(ws, {"f.py": "x = 1\n" * 100})
    assert act(read("f.py"), write("f.py", f"x = 2\n{line}\n"))[1].startswith("Error:") == refused


@pytest.mark.parametrize("mode", ["ask", "read-only"])
def test_without_approval_nothing_changes(act, gemini, ws, mode):
    put(ws, {"s.py": "open('made', 'w')"})
    before = tree(ws)
    *refused, shown = act(
        [write("a/f", "x"), edit("s.py", "made", "x"), sh("touch made"), read("s.py")],
        flags=["--approve", mode],
    )
    assert (
        all(result.startswith("Error:") for result in refused[:2]) and "open('made', 'w')" in shown
    )
    assert tree(ws) == before
    assert ("write_file" in gemini.tool_names()) == (mode == "ask")
    assert act(script("s.py"), flags=["--approve", mode])[0].startswith("Error:")
    assert tree(ws) == before
    act(script("s.py"))
    assert (ws / "made").exists()  # so it was the mode that stopped the script


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cycle", "turns"),
    [
        ([read("a")], 5),
        ([read("a"), call("get_files_info")], 9),
        ([script("t.py")], 5),
        ([call("nonsense")], 5),
    ],
)
def test_a_loop_is_told_at_the_third_time_and_stopped_at_the_fifth(
    corral, gemini, ws, cycle, turns
):
    put(ws, {"t.py": "import random; print(f'Ran 3 tests in {random.random():.3f}s')"})
    gemini.play(*cycle * 10)
    ran = corral("task")
    told = ["same result" in result for result in gemini.results()]
    assert (ran.code, len(gemini.requests), told.index(True)) == (1, turns, 2 * len(cycle))
    assert "stopped a loop" in ran.err
    assert all(("Ran 3 tests" in text) == (cycle == [script("t.py")]) for text in gemini.results())


@pytest.mark.slow
def test_edit_test_edit_test_is_no_loop(act, ws):
    put(ws, {"f": "0"})
    test = sh("echo 1 failed; exit 1")
    steps = [step for n in range(6) for step in (edit("f", str(n), str(n + 1)), test)]
    results = act(*steps)
    assert results[1::2] == ["Process exited with code 1\n1 failed\n"] * 6
    assert not [result for result in results if "same result" in result]
