"""The sandbox that waits for the next command, and the chores done while the model thinks."""

import os
import py_compile
import signal
import subprocess
import sys
import threading

import pytest
from fake_server import call
from helpers import commit, linux_only, processes_with, put, sh, wait_for

from runs.chores import Chores
from sandbox.bytecode import link_installed_bytecode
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
        yield
        done.append("last")

    chores = Chores()
    chores.add(1 / zero for zero in [0])
    chores.add(slow())
    with chores.meanwhile():
        assert has_begun.wait(60)
        threading.Timer(0.05, may_end.set).start()
    assert done == ["slow"]
    with chores.meanwhile():
        wait_for(lambda: len(done) == 2)
    assert done == ["slow", "last"]


@linux_only
def test_installed_bytecode_is_used_until_its_source_changes(tmp_path):
    library = tmp_path / "library"
    cache = tmp_path / "cache"
    put(library, {"pkg/__init__.py": "", "pkg/sub/mod.py": "print('one')"})
    py_compile.compile(library / "pkg/sub/mod.py", doraise=True)
    list(link_installed_bytecode(cache, library, str(library)))
    (link,) = cache.rglob("mod.*.pyc")
    installed = link.read_bytes()

    def imported():
        words = [sys.executable, "-I", "-X", f"pycache_prefix={cache}", "-c"]
        code = f"import sys; sys.path.insert(0, {str(library)!r}); import pkg.sub.mod"
        return subprocess.check_output([*words, code], text=True)

    assert imported() == "one\n" and link.is_symlink()
    put(library, {"pkg/sub/mod.py": "print('three')"})
    assert imported() == "three\n" and not link.is_symlink()
    assert next(library.rglob("mod.*.pyc")).read_bytes() == installed


@linux_only
def test_a_link_that_a_command_left_in_the_cache_is_not_followed(tmp_path):
    put(tmp_path, {"library/__pycache__/a.pyc": "", "cache/.keep": "", "outside/.keep": ""})
    (tmp_path / "cache/seen").symlink_to(tmp_path / "outside")
    with pytest.raises(OSError):
        list(link_installed_bytecode(tmp_path / "cache", tmp_path / "library", "/seen"))
    assert os.listdir(tmp_path / "outside") == [".keep"]
