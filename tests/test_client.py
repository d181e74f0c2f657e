"""corral.run, the client for Python programs. The wheel installs client.py as `corral`."""

import dataclasses
import os
import re
import signal
import subprocess
import sys

import pytest
from fake_server import HANG, edit, write
from helpers import PROJECT, linux_only, processes_with, put, sh, tree, wait_for

import client
from runs.events import End

slow = pytest.mark.slow
WRONG_MODULE = 'raise SystemExit("the wrong module was imported")'


def test_a_result_has_every_field_of_the_end_event():
    ours = {field.name.removesuffix("_command") for field in dataclasses.fields(client.Result)}
    assert ours - {"_origin"} == {field.name for field in dataclasses.fields(End)}
    assert client.Usage.__annotations__.keys() == End("ok").usage.keys()


@pytest.mark.slow
def test_a_run_with_its_events_diff_and_undo(gemini, ws):
    gemini.play(write("f", "one\n"), "done")
    seen, prompt = [], "--not a flag: d\u00e9j\u00e0 " + "long " * 40_000 + "end"
    result = client.run(prompt, ws, seen.append, max_iterations=5, pass_env=["A", "B"], model=None)
    assert (result.ok, result.answer, result.changed_files) == (True, "done", ["f"])
    assert result.usage["requests"] == 2
    assert (seen[0]["prompt"], seen[-1]["type"]) == (prompt, "end")
    assert "+one" in result.diff().splitlines()
    assert result.undo() == ["f"] and not tree(ws)


@slow
def test_a_result_keeps_to_its_own_run_and_folder(gemini, ws, monkeypatch):
    gemini.play(write("a", "1\n"), "first", write("b", "2\n"), "second", "third")
    first = client.run("one", "calculator", model="gemini-chosen")
    client.run("two", ws)
    monkeypatch.chdir(ws)
    assert "+1" in first.diff() and "+2" not in first.diff()
    third = first.follow_up("three")
    assert (third.run, third.answer) == (first.run, "third")
    assert "/gemini-chosen:" in gemini.paths[-1] and len(gemini.requests[-1]["contents"]) < 7
    assert third.diff() == "" and third.undo() == []
    assert first.undo() == ["a"] and set(tree(ws)) == {"b"}


@slow
def test_a_result_keeps_to_its_own_prompt(gemini, ws):
    gemini.play(write("a", "1\n"), "first", write("b", "2\n"), "second")
    first = client.run("one", ws)
    second = first.follow_up("two")
    assert "+1\n" not in second.diff() and "+2\n" not in first.diff()
    assert first.undo() == ["a"] and set(tree(ws)) == {"b"}


@slow
def test_an_undo_that_leaves_a_file_alone_raises(gemini, ws):
    gemini.play(write("f", "x"), "done")
    result = client.run("task", ws)
    put(ws, {"f": "mine"})
    with pytest.raises(client.CorralError, match=r"\bf\b"):
        result.undo()


@slow
def test_a_failed_run_is_a_result(ws):
    result = client.run("task", ws)
    assert (result.ok, result.status) == (False, "no_key") and "GEMINI_API_KEY" in result.error
    with pytest.raises(client.CorralError, match="none started"):
        result.follow_up("more")


@slow
@pytest.mark.parametrize(
    ("arguments", "error", "said"),
    [
        ({"max_iteration": 5}, ValueError, "--max-iteration"),
        ({"max_iterations": 0}, ValueError, "above 0"),
        ({"approve": "never"}, ValueError, "read-only"),
        ({"model": True}, ValueError, "--model"),
        ({"history": True}, ValueError, "takes no prompt"),
        ({"help": True}, ValueError, "--help"),
        ({"prompt": " "}, ValueError, "empty"),
        ({"workspace": "missing"}, ValueError, "missing"),
        ({"prompt": None}, TypeError, "prompt"),
        ({"check": {"a": 1}}, TypeError, "check"),
        ({"on_event": "print"}, TypeError, "on_event"),
    ],
)
def test_bad_arguments(gemini, ws, arguments, error, said):
    with pytest.raises(error, match=said):
        client.run(**{"prompt": "task", "workspace": ws} | arguments)
    assert not gemini.requests


@slow
@linux_only
def test_an_exception_in_the_listener_leaves_no_process(gemini, ws, corral):
    marker = f"86400.{os.getpid()}"
    gemini.play(write("f", "x"), sh(f"sleep {marker}"))

    def fail(event):
        if event["type"] == "call" and event["name"] == "run_command":
            wait_for(lambda: processes_with(f"sleep\0{marker}"))
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        client.run("task", ws, fail)
    assert processes_with(marker) == processes_with(str(ws)) == []
    assert corral("--undo").code == 0 and not tree(ws)


@slow
@linux_only
def test_ctrl_c_leaves_no_process(gemini, ws):
    gemini.play(HANG)
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    code = f"{handler}; import client; client.run('task', {str(ws)!r})"
    host = subprocess.Popen([sys.executable, "-c", code], cwd=PROJECT, stderr=subprocess.PIPE)
    wait_for(lambda: gemini.requests)
    host.send_signal(signal.SIGINT)
    assert b"KeyboardInterrupt" in host.communicate()[1] and processes_with(str(ws)) == []


@slow
@linux_only
def test_a_killed_corral_raises(gemini, ws):
    gemini.play(HANG)

    def kill(event):
        if event["type"] == "turn":
            os.kill(int(processes_with(f"--workspace={ws}")[0]), signal.SIGKILL)

    with pytest.raises(client.CorralError, match="code -9"):
        client.run("task", ws, kill)


@slow
def test_the_manuals_example(gemini, tmp_path):
    """CI gives it a Python that has the wheel. Otherwise it gets the editable install."""
    python = os.environ.get("CORRAL_TESTS_INSTALLED", sys.executable)
    manual = (PROJECT / "docs/programs.md").read_text(encoding="utf-8")
    example = re.search(r"(?s)```python\n(import corral\n.*?)```", manual)[1]
    own_config = "import config\nassert config.MINE\n"
    host = {"app.py": example + own_config, "config.py": "MINE = True", "main.py": WRONG_MODULE}
    put(tmp_path, host | {"shop/vat.py": "RATE = 1\n"})
    put(tmp_path, {"shop/tests.py": "import vat\nassert vat.RATE == 20\n"})
    gemini.play(edit("vat.py", "1", "20"), "Fixed.", "It is tidy.")
    ran = subprocess.run([python, "app.py"], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert {"Fixed.", "+RATE = 20", "start", "end"} <= set(ran.stdout.splitlines())
