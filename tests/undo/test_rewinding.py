"""Rewinding a run: its conversation, its files and git. The model is scripted."""

import pytest
from fake_server import edit, write
from helpers import commit, git, journals, put, sh, tree

from runs.stop import Stop

BOTH = ("conversation", "files")


@pytest.fixture
def three(session, gemini, ws):
    put(ws, {"f": "0", "doomed": "keep me"})
    mine = session()
    gemini.play(
        edit("f", "0", "1"), "A1.", sh("echo 2 > f; rm doomed"), "A2.", write("g", "3"), "A3."
    )
    for prompt in ("first", "second", "third"):
        assert mine.prompt(prompt).answer
    return mine


def told(gemini):
    parts = [part for each in gemini.requests[-1]["contents"] for part in each["parts"]]
    words = ("first", "second", "third", "fourth", "fifth", "A1.", "A2.", "A3.", "A4.")
    return " ".join(part["text"] for part in parts if part.get("text") in words)


def test_the_conversation_and_the_files_go_back_and_come_again(three, gemini, ws):
    after = tree(ws)
    end, text = three.rewind(2, BOTH)
    assert (end.status, text) == ("ok", "second")
    assert {p.name: p.read_text() for p in ws.iterdir()} == {"f": "1", "doomed": "keep me"}
    gemini.play("A4.", "ok")
    three.prompt("fourth")
    assert told(gemini) == "first A1. fourth" and "undid" not in gemini.sent()
    assert three.redo().status == "ok" and tree(ws) == after
    three.prompt("fifth")
    assert told(gemini) == "first A1. second A2. third A3. fourth A4. fifth"


def test_the_conversation_alone(three, gemini, ws):
    before = tree(ws)
    three.rewind(2, ("conversation",))
    gemini.play(write("g", "blind"), "A4.")
    three.prompt("fourth")
    assert told(gemini) == "first A1. fourth" and tree(ws) == before  # it has never seen g
    three.rewind(2, BOTH)
    assert not (ws / "g").exists() and (ws / "doomed").exists()


def test_the_files_alone(three, gemini, ws):
    three.rewind(1, ("files",))
    gemini.play("A4.")
    three.prompt("fourth")
    assert (ws / "f").read_text() == "0" and "third A3. fourth" in told(gemini)
    assert "undid your changes" in gemini.sent()


def test_from_a_shell_across_a_summary_and_a_kill(three, gemini, ws, corral):
    gemini.play("The gist.", "A4.", "ok")
    assert three.compact()
    three.close()
    lines = journals()[0].read_text().splitlines(keepends=True)
    last_end = max(n for n, line in enumerate(lines) if line.startswith('{"type":"end"'))
    journals()[0].write_text("".join(lines[:last_end] + lines[last_end + 1 :]) + '{"type":"wri')
    ran = corral("-C", ws, "--rewind", 3)
    assert ran.code == 0 and "Prompt 3 was: third" in ran.out and not (ws / "g").exists()
    assert "no prompt to go on with" in corral("-C", ws, "-c").err
    assert corral("-C", ws, "-c", "-p", "fourth").code == 0
    assert told(gemini) == "first A1. second A2. fourth" and "The gist." not in gemini.sent()
    assert corral("-C", ws, "--redo").code == 0 and (ws / "g").exists()
    corral("-C", ws, "-c", "fifth")
    assert "The gist." in gemini.sent() and told(gemini).endswith("fourth A4. fifth")


def test_back_to_the_start_brings_the_outline_and_instructions_again(session, gemini, ws):
    put(ws, {"sub/AGENTS.md": "Use tabs.", "sub/big": "x" * 9000})
    mine = session()
    gemini.play(sh("touch sub/new"), "A1.", sh("touch sub/new"), "A4.")
    mine.prompt("first")
    mine.rewind(1, BOTH)
    mine.prompt("fourth")
    assert told(gemini) == "fourth" and str(gemini.requests[-1]).count("Files in the folder") == 1
    assert "Use tabs." in gemini.results()[0]


@pytest.mark.slow
def test_git_goes_back_too(session, gemini, ws, bubblewrap):
    commit(ws, {"f": "0"})
    head, mine = git(ws, "rev-parse HEAD"), session("--allow-git")
    gemini.play(
        sh("echo 1 > f; git -c user.name=a -c user.email=a@example.com commit -qam one"), "ok"
    )
    mine.prompt("first")
    assert git(ws, "rev-parse HEAD") != head
    mine.rewind(1, BOTH)
    assert git(ws, "rev-parse HEAD") == head and not git(ws, "status --porcelain")


@pytest.mark.parametrize("number", [0, 4])
def test_a_wrong_number(three, number):
    with pytest.raises(Stop, match="from 1 to 3"):
        three.rewind(number, BOTH)


def test_a_number_that_is_no_longer_listed_takes_nothing_back(three, gemini, ws):
    three.rewind(2, BOTH)
    gemini.play(write("h", "4"), "A4.")
    three.prompt("fourth")
    with pytest.raises(Stop, match="Choose among 1, 4"):
        three.rewind(3, BOTH)
    assert (ws / "h").exists()
