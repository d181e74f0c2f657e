"""A session driven with no terminal, as an editor or another program would drive it."""

import threading
from functools import partial

import pytest
from fake_server import HANG, call, read, script, write
from google.genai import types
from helpers import put, wait_for

import call_function
import main
from cli.flags import parse_arguments
from cli.settings import settle
from session.asking import Decision
from session.session import Session
from session.setup.keys import Found
from session.setup.models import ModelChoice, connect
from workspace.paths import root_of
from workspace.secrets.masking import Masker


@pytest.fixture
def session(gemini, ws):
    opened = []

    def make(*flags):
        settings = settle(parse_arguments(["-C", str(ws), *flags, "task"]))
        events, questions = [], []

        def agree(question):
            questions.append(question.text)
            return Decision(True)

        session = Session(settings, "gemini-2.5-flash", Masker(), [events.append], agree)
        client = connect(ModelChoice("gemini", None, Found("test-key", "a test")), settings)
        session.events, session.questions = events, questions
        session.go = partial(session.work, loop=partial(main.run_agent, client))
        opened.append(session)
        return session

    yield make
    for each in opened:
        each.close()


def register(monkeypatch, function):
    schema = types.FunctionDeclaration(name=function.__name__)
    declared = [*call_function.available_functions.function_declarations, schema]
    monkeypatch.setattr(call_function.available_functions, "function_declarations", declared)
    monkeypatch.setitem(call_function.function_map, function.__name__, function)


def test_it_prints_nothing_and_returns_how_it_ended(session, gemini, capsys):
    gemini.play(write("f", "x"), "done")
    mine = session("--approve", "ask")
    end = mine.go("task")
    assert (end.status, end.answer, end.changed_files) == ("answered", "done", ["f"])
    assert mine.questions == ["Write f?"] and mine.events[0].type == "start"
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("step", [HANG, script("s.py")])
def test_another_thread_can_cancel_a_request_or_a_script(session, gemini, ws, step):
    put(ws, {"s.py": "import time; open('started', 'w'); time.sleep(900)"})
    gemini.play(step, "again")
    mine = session()

    def cancel():
        wait_for(lambda: gemini.requests and (step is HANG or (ws / "started").exists()))
        mine.cancellation.request()

    threading.Thread(target=cancel).start()
    assert mine.go("task").status == "interrupted"
    assert mine.go("go on").answer == "again"


def test_a_users_tool_that_runs_scripts_is_approved_once(session, gemini, ws, monkeypatch, corral):
    def run_both(working_directory, run):
        for name in "ab":
            arguments = ["-c", f"open('{name}', 'w')"]
            run.scripts.run(root_of(working_directory), arguments, run.gate, run.budget.allow)
        return "ran"

    register(monkeypatch, run_both)
    gemini.play(call("run_both"), "done")
    mine = session("--approve", "ask")
    assert mine.go("task").changed_files == ["a", "b"]
    assert mine.questions == ["Run run_both({})?"]


@pytest.mark.parametrize("name", ["run_python_file", "edit_file", "get_file_content"])
def test_an_override_wins_in_the_full_set(act, monkeypatch, name):
    monkeypatch.setitem(call_function.function_map, name, lambda **arguments: "mine")
    arguments = {"old_text": "a", "new_text": "b"} if name == "edit_file" else {}
    assert act(call(name, file_path="f", **arguments)) == ["mine"]


def test_main_works_off_the_main_thread(gemini, ws):
    put(ws, {"s.py": "print('ran')"})
    gemini.play(script("s.py"), "done")
    codes = []
    thread = threading.Thread(target=lambda: codes.append(main.main(["task"])))
    thread.start()
    thread.join()
    assert codes == [0] and gemini.results() == ["STDOUT:\nran\n"]


def test_fitting_a_request_leaves_the_history_whole(session, gemini, ws):
    put(ws, {"a": "some words " * 900, "b": "more words " * 900})
    gemini.play(read("a"), read("b"), "done")
    mine = session("--context-tokens", "6000")
    assert mine.go("task").answer == "done" and "left out" in gemini.results()[0]
    assert mine.history[3].parts[0].function_response.response == {"result": "some words " * 900}
