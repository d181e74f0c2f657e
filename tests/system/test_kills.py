"""The promises under faults: the process is killed at many points of one run."""

import os
import random
import signal
import subprocess
import sys

import pytest
from fake_server import edit, read, write
from helpers import PROJECT, journals, linux_only, put, sh, tree

pytestmark = [linux_only, pytest.mark.slow]

OLD, NEW = "old\n" * 2000, "new\n" * 2000
SCRIPT = "import os; os.makedirs('out/deep'); os.rename('gone', 'out/deep/f'); os.chmod('b', 0o700)"
STEPS = [
    read("a"),
    [write("a", NEW), write("dir/c", NEW)],
    sh(f"{sys.executable} s.py"),
    edit("b", "old", "new", replace_all=True),
    sh(f"{sys.executable} s.py again"),
    "done",
]

# Loads the SDK once. Then, for each number that it is sent, it forks a run that kills itself
# just before that many calls into the system from our own code.
KILLER = f"""
import os, sys
sys.path.insert(0, {str(PROJECT)!r})
import agent, cli.start, main, session.session, undo.watcher
undo.watcher.Watcher.look_ahead = lambda self: None  # or the count would vary
CALLS = {{"write", "writelines", "fsync", "replace", "chmod", "mkdir", "open", "close", "scandir"}}
for line in sys.stdin:
    limit, calls = int(line), 0
    if child := os.fork():
        print("status", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    def count(frame, event, function):
        global calls
        if event == "c_call" and function.__name__ in CALLS:
            if frame.f_globals["__name__"].startswith(("runs.", "undo.", "workspace.", "pathlib")):
                calls += 1
                if calls == limit:
                    os.kill(os.getpid(), 9)
    sys.setprofile(count)
    main.main(["-C", "calculator", "-q", "--sandbox", "off", "task"])
    print("calls", calls, flush=True)
    os._exit(0)
"""


@pytest.fixture
def run_and_kill(gemini, ws, tmp_path):
    pipe = subprocess.PIPE
    environment = os.environ | {"TMPDIR": str(tmp_path / "home")}
    with subprocess.Popen(
        [sys.executable, "-c", KILLER], stdin=pipe, stdout=pipe, text=True, env=environment
    ) as killer:

        def run(point):
            gemini.play(*STEPS)
            print(point, file=killer.stdin, flush=True)
            said = {}
            while "status" not in said:
                word, _, number = killer.stdout.readline().partition(" ")
                said[word or pytest.fail("the killer died")] = number
            return said

        yield run


def test_a_kill_at_any_point_loses_nothing(run_and_kill, corral, gemini, ws, tmp_path):
    put(ws, {"a": OLD, "b": OLD, "gone": OLD, "s.py": SCRIPT})
    before = tree(ws)
    calls = int(run_and_kill(0)["calls"])
    assert calls > 50 and corral("--undo").code == 0
    count = int(os.environ.get("CORRAL_TESTS_KILLS", 8))
    undid_something = 0
    for point in random.Random(4).sample(range(1, calls), min(count, calls - 1)):
        for journal in journals():
            assert corral("--forget", journal.stem).code == 0
        assert int(run_and_kill(point)["status"]) == -signal.SIGKILL
        for name in ("a", "b", "dir/c"):
            assert not (ws / name).exists() or (ws / name).read_text() in (OLD, NEW), point
        if journals() and '"prompt"' in journals()[0].read_text():
            gemini.play("resumed")
            assert corral("-C", ws, "--continue").code == 0, point  # the server checks the history
        undid_something += tree(ws) != before
        assert corral("--undo").code == 0, point
        assert tree(ws) == before, point
    assert undid_something > count // 4
