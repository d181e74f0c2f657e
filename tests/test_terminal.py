"""The conversation and the approval question, through a real pseudo-terminal."""

import os
import select
import subprocess
import sys
import time

import pytest
from fake_server import HANG, script, write
from helpers import command, linux_only, put, wait_for

pytestmark = linux_only


class Terminal:
    def __init__(self, words):
        self.controller, device = os.openpty()
        attach = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
        self.process = subprocess.Popen(
            [sys.executable, "-c", attach, *words], stdin=device, env=os.environ | {"TERM": "xterm"}
        )
        self.device, self.screen, self._seen = device, "", 0

    def expect(self, text):
        deadline = time.monotonic() + 60
        while text not in self.screen[self._seen :]:
            assert time.monotonic() < deadline, f"no {text!r} in {self.screen!r}"
            if select.select([self.controller], [], [], 0.1)[0]:
                self.screen += os.read(self.controller, 65536).decode()
        self._seen = self.screen.index(text, self._seen) + len(text)

    def answer(self, question, keys):
        self.expect(question)
        os.write(self.controller, keys.encode())


@pytest.fixture
def terminal():
    opened = []
    yield lambda *flags, words=None: opened.append(Terminal(words or command(*flags))) or opened[-1]
    for each in opened:
        each.process.kill()
        each.process.wait()
        os.close(each.controller)
        os.close(each.device)


def test_a_conversation(terminal, gemini, ws):
    gemini.play(write("f", "hello\n"), "I wrote it.", HANG, "Still here.")
    user = terminal()
    user.answer("> ", "rite f\x01w\r")  # Ctrl-A: line editing
    user.expect("\x1b[32m+hello")
    user.expect("I wrote it.")
    user.expect("Changed: f")
    user.answer("> ", "/diff\r")
    user.expect("+hello")
    user.answer("> ", "/undo\r")
    user.expect("Undid")
    assert not (ws / "f").exists()
    user.answer("> ", "think for ever\r")
    wait_for(lambda: len(gemini.steps) == 1)
    user.answer("Waiting for the model", "\x03")
    user.expect("Interrupted")
    user.answer("> ", "\x1b[200~two\rlines\x1b[201~\r")
    user.expect("Still here.")
    user.answer("> ", "/usage\r")
    user.expect("4 requests")
    user.answer("> ", "/help\r")
    user.expect("/exit")
    user.answer("> ", "/exit\r")
    assert user.process.wait(60) == 0
    assert "write f" in gemini.sent() and "undid your changes to: f" in gemini.sent()
    assert gemini.requests[-1]["contents"][-1]["parts"][0]["text"] == "two\nlines"


def test_the_approval_question(terminal, gemini, ws, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    put(ws, {"s.py": "open('ran', 'w')"})
    gemini.play(
        write("a", "A\n"),
        script("s.py", "x y"),
        write("b", "B"),
        write("c", "C"),
        write("d", "D"),
        "done",
    )
    user = terminal("--approve", "ask", "task")
    user.expect("+A")
    assert not (ws / "a").exists()
    user.answer("Write a?", "what\r")
    user.answer("Write a?", "y\r")
    user.answer("Run python s.py 'x y'?", "n\r")
    user.answer("Why not?", "too risky\r")
    user.expect("Write b?")
    put(ws, {"b": "mine, meanwhile"})
    user.answer("run: ", "yes\r")
    user.answer("Write c?", "a\r")
    user.expect("Changed: a, c, d")
    assert user.process.wait(60) == 0 and "too risky" in gemini.results()[1]
    assert (ws / "b").read_text() == "mine, meanwhile" and not (ws / "ran").exists()
    assert "\x1b" not in user.screen and user.screen.count("+A") == 1


@pytest.mark.parametrize(("keys", "runs"), [("y\r", True), ("n no\r", False)])
def test_unconfined_scripts_need_one_yes(terminal, gemini, ws, keys, runs):
    put(ws, {"s.py": "open('ran', 'w')"})
    gemini.play(script("s.py"), script("s.py", "again"), "done")
    launch = f"import sys; sys.path[0] = {os.path.dirname(command()[1])!r}; import config, main; config.SANDBOX_LEVELS = (); main.main()"
    user = terminal(words=[sys.executable, "-c", launch, "-C", str(ws), "task"])
    user.answer("unconfined?", keys)
    user.expect("done")
    assert (ws / "ran").exists() == runs


def test_a_terminated_conversation_ends(terminal, gemini, ws):
    gemini.play(HANG)
    user = terminal()
    user.answer("> ", "task\r")
    user.expect("Waiting for the model")
    user.process.terminate()
    assert user.process.wait(60) == 130
