"""Steering, planning and rewinding, and other habits, on a real pseudo-terminal."""

import os
import shlex
import signal
import time

import pytest
from fake_server import HANG, write
from helpers import TOKEN, command, held, linux_only, put, sh

pytestmark = [linux_only, pytest.mark.slow]


def texts(gemini):
    return [part.get("text") for each in gemini.requests[-1]["contents"] for part in each["parts"]]


def test_a_line_steers_ctrl_q_queues_and_esc_stops(terminal, gemini, ws):
    put(ws, {"n.txt": "N" * 9000})
    waits = sh("while [ ! -e go ]; do sleep 0.01; done")
    gemini.play([waits, write("wrong", "x")], "Steered.", "Queued.", HANG, "Still here.")
    user = terminal("-C", ws)
    user.say("task\r")
    user.answer("Run while", "no, see @n.txt\r")
    user.answer("Sending: no, see", "later\x11")
    user.expect("Next: later")
    put(ws, {"go": ""})
    user.wait_until(lambda: "Queued." in user.text)
    assert not (ws / "wrong").exists() and "skipped" in gemini.results()[1]
    assert "Not run: write_file" in user.text
    assert texts(gemini)[-3:] == ["no, see @n.txt", "Steered.", "later"] and "NNNN" in gemini.sent()
    user.say("hang\r")
    user.wait_until(lambda: len(gemini.requests) == 4)
    user.press("\x1b[A")  # an arrow is no Esc
    user.press("\x1b")
    user.expect("Interrupted.")
    user.say("one\ntwo\x1b[13;2uthree\r")
    user.expect("Still here.")
    assert texts(gemini)[-1] == "one\ntwo\nthree" and "Steered." in texts(gemini)


def test_a_line_typed_while_the_answer_is_written_joins_the_same_prompt(terminal, gemini, ws):
    slow = held("Early.")
    gemini.play(slow, "Late.")
    user = terminal("-C", ws)
    user.say("task\r")
    user.answer("Waiting for the model", "and this\r")
    user.expect("Sending: and this")
    slow.release()
    user.wait_until(lambda: "2 requests" in user.text)
    assert texts(gemini)[-2:] == ["Early.", "and this"]


def test_plan_rewind_and_an_own_command(terminal, gemini, ws, tmp_path):
    gemini.play(write("f", "early"), "Plan A.", "Plan B.", write("f", "x"), "Done.", "Seen.")
    user = terminal("-C", ws)
    user.say("/plan add f\r")
    user.answer("Go ahead with this plan?", "be brief\r")
    user.expect("Plan B.")
    assert not (ws / "f").exists() and texts(gemini)[-1] == "be brief"
    user.answer("Go ahead with this plan?", "y\r")
    user.expect("Done.")
    user.say("/rewind\r")
    user.expect("3. Go ahead with the plan. · changed f")
    user.say("3\r")
    user.wait_until(lambda: user.text.endswith("> Go ahead with the plan."))
    assert not (ws / "f").exists()
    user.press(f"\x15!echo {TOKEN[:9]}''{TOKEN[9:]} | tee ../out; seq 1 9\r")
    user.expect("8\n9")
    user.say("look\r")
    user.expect("Seen.")
    assert (tmp_path / "out").exists() and TOKEN not in gemini.sent()
    assert "The user ran this" in gemini.sent() and "Done." not in texts(gemini)
    user.say("/redo\r")
    user.expect("are back")
    assert (ws / "f").exists()


def test_resume_alone_lists_the_runs(terminal, corral, gemini, ws):
    gemini.play("One.", "Two.")
    corral("-C", ws, "-p", "older")
    corral("-C", ws, "-p", "newer")
    assert corral("-C", ws, "--resume").code == 2
    user = terminal("-C", ws, "--resume")
    user.answer("Which run?", "2\r")
    user.expect("You: older")


def test_a_folder_named_calculator_is_not_chosen_silently(terminal, gemini, ws):
    gemini.play("Hi.")
    user = terminal("task")
    assert user.wait() == 0 and "add -C ." in " ".join(user.text.split())


def test_ctrl_z_bg_and_fg(terminal, gemini, ws):
    slow = held("Slow.")
    gemini.play(slow, "Again.")
    user = terminal(words=["/bin/bash", "--norc", "-b", "-i"])
    user.press(shlex.join(command("-C", ws)) + "\r")
    user.say("task\r")
    user.answer("Waiting for the model", "\x1a")
    user.answer("Stopped", "bg\r")
    user.expect("&")
    time.sleep(0.5)  # some frames' time
    assert "Waiting for the model" not in user.whole_text.rpartition("&")[2]
    slow.release()
    user.expect("Slow.")
    user.answer("Stopped", "fg\r")
    user.wait_until(lambda: not user.echoes and user.text.endswith(">"))
    user.press("more\r")
    user.wait_until(lambda: "Again." in user.text)
    assert "bug" not in user.text
    os.killpg(os.tcgetpgrp(user.controller), signal.SIGKILL)


def test_the_end_of_a_sentence_does_not_answer_a_question(terminal, gemini, ws):
    slow = held([write("f", "x")])
    gemini.play(slow, "Left it.")
    user = terminal("-C", ws, "--approve", "ask")
    user.say("task\r")
    user.answer("Waiting for the model", "not toda")
    user.expect("You: not toda")
    slow.release()
    user.answer("Write f?", "y\r")
    user.answer("went to the line", "n no need\r")
    user.wait_until(lambda: user.text.endswith("> not today"))
    assert not (ws / "f").exists()
