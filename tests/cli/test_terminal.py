"""What a person sees and types, on a real pseudo-terminal."""

import os
import re
import sys

import pytest
from fake_gemini import KEY
from fake_server import HANG, call, edit, read, script, write
from helpers import command, held, linux_only, put, sh

pytestmark = [linux_only, pytest.mark.slow]


def last_prompt(gemini):
    return gemini.requests[-1]["contents"][-1]["parts"][-1]["text"]


def test_each_call_shows_what_it_acted_on_and_how_it_went(terminal, gemini, ws):
    waits = "import os, time\nprint('key', open('k').read())\nwhile not os.path.exists('.git/go'): time.sleep(0.01)"
    fails = "import os, sys; print('1 failed'); sys.exit(0 if os.path.exists('long') else 3)"
    put(ws, {"a.py": "one\ntwo\n", "k": KEY, "waits.py": waits, "t.py": fails, ".git/HEAD": ""})
    nasty = "\x1b]0;title\x07\x1b[2J[bold]x[/bold]"
    gemini.play(
        [read("a.py"), call("search_files", pattern="two"), edit("a.py", "nine", "x")],
        [
            edit("a.py", "two", "2"),
            call("run_command", command="python waits.py"),
            call("mine", text=nasty),
        ],
        "Too early.",
        write("long", "line\n" * 100),
        f"# Done\n\nIt is **fixed** in `a.py`, {'word ' * 20}{nasty}",
    )
    user = terminal("-C", ws.name, "--check", "t.py", "task", columns=60)
    user.expect("│ key [masked:")  # while the script still runs
    put(ws, {".git/go": ""})
    assert user.wait() == 0 and user.echoes
    screen = re.sub(r"\d+\.\d s", "N s", user.text)
    for shown in (
        "✓ Read a.py · 2 lines",
        '✓ Search "two" · 1 match in 1 file',
        "✗ Edit a.py · failed\n  │ Error:",
        "✓ Edit a.py · +1 -1\n  1   one\n  2 - two\n  2 + 2\n",
        "✓ Run python waits.py · exit 0 · N s",
        "✗ mine text=",
        "t.py · failed, exit 3 · N s\n  │ 1 failed",
        "   40 + line\n  … 60 more lines; ",
        "\nDone\n\nIt is fixed in a.py, word",
        "\\x1b[2J[bold]x[/bold]",
        "Changed: a.py (+1 -1), long (+100)",
        "Check passed: t.py\n5 requests · 550 tokens · about $",
        "To take that back: ",
    ):
        assert shown in screen
    assert not re.search(r"Waiting|Running|\bwor?$", screen, re.MULTILINE)
    assert KEY.encode() not in user.raw and not user.screen.title
    assert (user.colour_of("- two"), user.colour_of("+ 2")) == ("red", "green")


def test_a_conversation(terminal, gemini, ws):
    put(ws, {"pkg/my notes.txt": "", "pkg/my.key": "", "t.py": ""})
    slow = held("Slow answer.")
    gemini.play(
        write("f", "hello\n"), "I wrote it.", write("g", ""), "Again.", slow, "Next.", "Ok.", HANG
    )
    user = terminal()
    user.say("rite f\x01w\r")  # Ctrl-A: line editing
    user.expect(" - Calling function: write_file f · +1\n  1 + hello")
    user.expect("Response:\nI wrote it.")
    user.expect("To take that back: /undo")
    user.say("/diff\r")
    user.expect("1 + hello")
    user.say(f"\x1b[200~two\rlines {KEY}\x1b[201~\\\r")
    user.wait_until(lambda: user.text.endswith(KEY))
    user.wait_until(lambda: user.screen.cursor.x == 2)
    user.press("three\x1b\rfour\r")
    user.expect("Again.")
    assert "two\\nlines [masked:GEMINI_API_KEY]\\nthree\\nfour" in gemini.sent()
    user.say("/undo\r")
    user.say("/undo\r")
    user.expect("Prompt 1: write f\nUndid the changes to: f")
    user.say("/redo\r")
    user.say("/mdoel x\r")
    user.expect("Did you mean /model?")
    assert (ws / "f").exists() and not (ws / "g").exists()

    user.say("pasted\rwithout\rmarks\r")
    user.answer("Waiting for the model", "typed aheax\x7fd\x11")
    user.expect("Next: typed ahead")
    assert last_prompt(gemini) == "pasted\nwithout\nmarks"
    slow.release()
    user.wait_until(lambda: "Next." in user.text)
    assert "No file changed" not in user.text and user.text.count("typed ahead") == 1
    assert last_prompt(gemini) == "typed ahead"

    for typed, shown in [
        ("/model gemini-other", "The model is gemini-other"),
        ("/model not a model", "no spaces"),
        ("/approve read-only", "Approval is read-only"),
        ("/check t.py", "The check is: t.py"),
        ("/check off", "The check is off"),
        ("/usage", "6 requests"),
        ("/help", "/compact"),
        ("/clear", "new conversation"),
    ]:
        user.say(f"{typed}\r")
        user.expect(shown)
    user.say("see @my")
    user.expect("pkg/my notes.txt")
    assert "my.key" not in user.text
    user.press("\t")
    user.wait_until(lambda: 'see @"pkg/my notes.txt"' in user.text)
    user.press("\r")
    user.expect("Ok.")
    assert "gemini-other" in gemini.paths[-1] and "write_file" not in gemini.tool_names()
    assert "write f" not in str(gemini.requests[-1])

    user.say("think for ever\r")
    user.wait_until(lambda: not gemini.steps)
    user.press("\x03")
    user.expect("Interrupted")
    user.say("/exit\r")
    assert user.wait() == 0 and user.echoes and "--resume" in user.text

    gemini.play("Back.")
    user = terminal("--continue")
    user.expect("You: think for ever\n  cancelled")
    user.say("\x12lines")  # Ctrl-R
    user.answer("lines [masked:", "\r\x03")  # takes it, then drops it
    user.say("/continue\r")
    user.expect("Back.")
    user.say("\x04")
    assert user.wait() == 0


@pytest.mark.sample
def test_only_what_is_typed_after_a_question_answers_it(terminal, gemini, ws, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    put(ws, {"s.py": "open('ran', 'w')"})
    first = held(write("a", "A\n"))
    gemini.play(
        first, script("s.py", "x y"), write("b", "B"), write("c", "C"), write("d", "D"), "done"
    )
    user = terminal("--approve", "ask", "--max-iterations", "5", "task")
    user.answer("Waiting for the model", "y\ry\ry")
    first.release()
    user.expect("1 + A")
    user.answer("Write a?", "\r")
    user.answer("Write a?", "what\r")
    user.expect("Write a?")
    assert not (ws / "a").exists()
    user.press("y\r")
    user.answer("Run python s.py 'x y'?", "n\r")
    user.answer("Why not?", "too risky\r")
    user.expect("Write b?")
    put(ws, {"b": "mine, meanwhile"})
    user.press("yes\r")
    user.answer("Write c?", "a\r")
    user.answer("Go on for 5 more?", "y\r")
    assert user.wait() == 0 and "too risky" in gemini.results()[1]
    assert (ws / "b").read_text() == "mine, meanwhile" and not (ws / "ran").exists()
    assert not re.search(rb"\x1b\[[\d;]*m", user.raw) and user.text.count("+ A") == 1


def test_a_dumb_terminal_gets_no_escape_code(terminal, gemini, ws):
    put(ws, {"s.py": "import time; print('step 1'); time.sleep(60)"})
    gemini.play(script("s.py"), "It is `slow`.", HANG)
    user = terminal("--script-seconds", "2", term="dumb")
    user.say("one\rprompt\r")
    user.expect(" - Calling function: run_python_file python s.py\n  ✗ timed out")
    user.expect("│ step 1")
    user.expect("It is `slow`.")
    user.say("again\r")
    user.wait_until(lambda: not gemini.steps)
    user.process.terminate()
    assert user.wait() == 130 and user.echoes
    assert b"\x1b" not in user.raw and "one\\nprompt" in gemini.sent()


@pytest.mark.parametrize(("keys", "runs"), [("y\r", True), ("n no\r", False)])
def test_an_unconfined_script_needs_a_yes(terminal, gemini, ws, keys, runs):
    put(ws, {"s.py": "open('ran', 'w')"})
    gemini.play(script("s.py"), "done")
    launch = f"import sys; sys.path[0] = {os.path.dirname(command()[1])!r}; import config, main; config.SANDBOX_LEVELS = (); main.main()"
    user = terminal(
        words=[sys.executable, "-c", launch, "-C", str(ws), "--tools", "classic", "task"]
    )
    user.answer("all your rights", keys)
    user.expect("done")
    assert (ws / "ran").exists() == runs


def test_changed_tests_are_put_to_the_person_and_the_verdict_says_so(terminal, gemini, ws):
    put(ws, {"check.sh": "false", "old.txt": "text"})
    gemini.play(sh("echo true > check.sh; mv old.txt new.txt"), "done", "It must change.")
    user = terminal("-C", ws, "--check", "sh check.sh", "task", columns=60)
    user.expect("✗ Check on the tests as they were · failed")
    user.answer("check.sh. Accept?", "n fix it, not the test\r")
    user.expect("It must change.")
    user.answer("Accept?", "y\r")
    assert user.wait() == 0 and "fix it, not the test" in gemini.sent()
    assert "Check passed, with the changes to tests that you accepted:\n  sh check.sh" in user.text
    assert "old.txt → new.txt" in user.text

    history = terminal("-C", ws, "--history", columns=60)
    assert history.wait() == 0 and re.search(r"3 changed +\$0.000\d\n  task$", history.text)


def test_a_stopped_command_keeps_its_output_and_the_check_can_be_dropped(terminal, gemini, ws):
    gemini.play(sh("echo step $((1 + 1)); sleep 60"), "Went on.")
    user = terminal("-C", ws, "--check", "false")
    user.say("task\r")
    user.answer("│ step 2", "\x03")
    user.wait_until(lambda: "Interrupted" in user.text)
    assert re.search(r"· stopped · .* s\n  │ step 2\n", user.text)
    user.say("/check off\r")
    user.say("/continue\r")
    user.expect("Went on.")
    user.say("/exit\r")
    assert user.wait() == 0 and "Check false" not in user.text


def test_a_search_finds_a_prompt_that_is_loaded_after_it_was_typed(terminal, act, ws, tmp_path):
    act()
    launch = f"""
import os, sys, time
sys.path[0] = {os.path.dirname(command()[1])!r}
import main
from cli.terminal import line_editor as editor
def late(*arguments, load=editor.load, **options):
    while not os.path.exists("go"): time.sleep(0.01)
    return load(*arguments, **options)
editor.load = late
main.main()"""
    user = terminal(words=[sys.executable, "-c", launch])
    user.say("\x12tas")
    user.expect("backward: tas")
    put(tmp_path, {"go": ""})
    user.wait_until(lambda: "task" in user.text)
