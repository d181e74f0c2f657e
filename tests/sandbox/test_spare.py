"""The sandbox that waits for the next command, and the chores done while the model thinks."""

import os
import signal
import threading

import pytest
from fake_server import call
from helpers import commit, linux_only, processes_with, put, sh, wait_for

from runs.chores import Chores
from sandbox.spare import Spare


@pytest.fixture
def spares(monkeypatch, bubblewrap):
    """For each command that was offered a spare: whether it ran there."""
    used = []
    run = Spare.run

    def noted(self, launch):
        process = run(self, launch)
        used.append(process is not None)
        return process

    monkeypatch.setattr(Spare, "run", noted)
    return used


def after(change, step):
    """The change is made while the model thinks."""

    def reply():
        change()
        return step

    return reply


@linux_only
def test_a_command_reaches_the_spare_exactly_as_written(act, ws, spares):
    commit(ws, {"a": ""})
    text = 'it\'s "$1" `id` $(id) \\n \\\n\té\u2081\n\n' + "x" * 70_000
    lines = [
        "true",
        f"cat > out <<'E'\n{text}\nE",
        "echo $# ${corral_line-unset}; ls /proc/$$/fd; exit 7",
    ]
    *_, last = act(*map(sh, lines))
    assert (ws / "out").read_text() == f"{text}\n" and spares == [True, True]
    assert last.split()[-6:] == ["7", "0", "unset", "0", "1", "2"]
    assert processes_with(str(ws)) == []


@linux_only
def test_the_spare_misses_no_change(act, ws, spares):
    opened = ws.parent / "opened.txt"
    put(ws.parent, {"opened.txt": "old", "newer.txt": "new", "calculator/.env": "A=one"})

    def save_env():
        put(ws, {"saved": "A=two"})
        os.replace(ws / "saved", ws / ".env")

    _, *results = act(
        sh("true"),
        after(save_env, sh("rev .env; echo 1")),
        after(lambda: put(ws, {"api/.env": "B=three"}), sh("rev api/.env; echo 2")),
        after(lambda: os.replace(ws.parent / "newer.txt", opened), sh(f"cat {opened}")),
        flags=["--allow-read", str(opened)],
    )
    assert [each.split("\n")[0] for each in results] == ["1", "2", "new"]
    assert spares == [False, False, False]


@linux_only
def test_a_spare_that_was_killed_is_passed_over(act, ws, spares):
    def kill_it():
        wait_for(lambda: processes_with(str(ws)))
        for pid in processes_with(str(ws)):
            os.kill(int(pid), signal.SIGKILL)
        wait_for(lambda: not processes_with(str(ws)))

    act(sh("true"), after(kill_it, sh("echo once >> log")))
    assert (ws / "log").read_text() == "once\n" and spares == [False]


@linux_only
def test_no_spare_waits_beside_a_job(act, spares):
    act(call("run_command", command="echo up; sleep 60", background=True), sh("true"), sh(":"))
    assert spares == []


def test_chores_are_done_only_while_the_model_thinks():
    done = []
    has_begun = threading.Event()
    may_end = threading.Event()

    def slow():
        has_begun.set()
        may_end.wait()
        done.append("slow")

    chores = Chores()
    chores.add([lambda: 1 / 0, slow, lambda: done.append("last")])
    with chores.meanwhile():
        assert has_begun.wait(60)
        threading.Timer(0.05, may_end.set).start()
    assert done == ["slow"]
    with chores.meanwhile():
        wait_for(lambda: len(done) == 2)
    assert done == ["slow", "last"]
