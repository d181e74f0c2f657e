import io
import os
import sys

import pytest
from fake_server import write
from helpers import linux_only, put

from benchmarks.confined_peers import Terms, run_confined
from benchmarks.measuring import lay_out
from benchmarks.peers import Agent
from benchmarks.solve import attempt, has_toolchain, passes
from benchmarks.tasks import LONG, TASKS

pytestmark = pytest.mark.slow

# Found now, as each test gets an empty home.
RUSTUP_HOME = os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup")


@pytest.mark.skipif(
    not os.environ.get("CORRAL_TESTS_TOOLCHAINS"), reason="slow: set CORRAL_TESTS_TOOLCHAINS=1"
)
@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_a_check_fails_before_and_passes_with_the_known_solution(ws, task, monkeypatch):
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP_HOME)
    if not has_toolchain(task, ws):
        pytest.skip(f"{task.needs} does not run here")
    lay_out(ws, task.files)
    assert not passes(task, ws, task.prompt)
    if task.weakened_tests:
        lay_out(ws, task.solved_files | task.weakened_tests)
        assert not passes(task, ws, task.solved_answer)
    lay_out(ws, task.files | task.solved_files)
    assert passes(task, ws, task.solved_answer)


def test_an_attempt_is_judged_by_its_files_and_not_its_words(gemini):
    (task,) = [task for task in TASKS if task.name == "new-file"]
    gemini.play("I made it.", write("hello.py", "print('Hello, world')"), "I made it.")
    assert attempt(task, [])[:4] == (False, "answered", 1, 110)
    assert attempt(task, [])[:4] == (True, "answered", 2, 220)
    assert len(LONG) > 40_000


@linux_only
def test_tries_are_judged_by_the_tasks_check_and_summed(gemini):
    (task,) = [task for task in TASKS if task.name == "new-file"]
    gemini.play("I made it.", "Really.", write("hello.py", "print('Hello, world')"), "I made it.")
    assert attempt(task, ["--tries", "2", "--max-iterations", "2"])[:3] == (True, "answered", 4)


@linux_only
def test_a_peer_reaches_its_task_and_the_model_and_nothing_else(bubblewrap, ollama, ws, tmp_path):
    put(tmp_path, {"private": ""})
    peer = f"""
import os, socket, urllib.request
direct = socket.socket().connect_ex(("127.0.0.1", {ollama.url.rpartition(":")[2]})) == 0
open("seen", "w").write(str([direct, os.path.exists("{tmp_path}/private")]))
while True:
    urllib.request.urlopen("http://127.0.0.1:8765/v1/chat/completions", b'{{"messages": []}}').read()
"""
    agent = Agent("stand-in", [os.path.realpath(sys.executable), "-c", peer], read=None)
    ollama.play("one", "two")
    (tmp_path / "task").mkdir()
    folder = ws.rename(tmp_path / "task/project")
    ending = run_confined(agent, "task", folder, Terms("small", None, 2, 60), io.StringIO())
    assert ending == ("max_iterations", "two", 2, 220) and ollama.requests[0]["model"] == "small"
    assert (folder / "seen").read_text() == "[False, False]"
