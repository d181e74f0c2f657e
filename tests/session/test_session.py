"""A session driven with no terminal, as an editor or another program would drive it."""

import os
import subprocess
import sys
import threading

import pytest
from fake_server import HANG, call, read, script, write
from google.genai import types
from helpers import PROJECT, put, sh, wait_for

import call_function
import main
from runs.saved.loading import load
from runs.schemas import json_schema
from workspace.paths import root_of


def register(monkeypatch, function):
    schema = types.FunctionDeclaration(name=function.__name__)
    declared = [*call_function.available_functions.function_declarations, schema]
    monkeypatch.setattr(call_function.available_functions, "function_declarations", declared)
    monkeypatch.setitem(call_function.function_map, function.__name__, function)


def test_it_prints_nothing_and_returns_how_it_ended(session, gemini, capsys):
    gemini.play(write("f", "x"), "done")
    mine = session("--approve", "ask")
    end = mine.prompt("task")
    assert (end.status, end.answer, end.changed_files) == ("answered", "done", ["f"])
    assert mine.questions == ["Write f?"] and mine.heard[0].type == "start"
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("step", [HANG, sh("touch started; sleep 900")])
def test_another_thread_can_cancel_a_request_or_a_command(session, gemini, ws, step):
    gemini.play(step, "again")
    mine = session()

    def cancel():
        wait_for(lambda: gemini.requests and (step is HANG or (ws / "started").exists()))
        mine.cancel()

    threading.Thread(target=cancel).start()
    assert mine.prompt("task").status == "interrupted"
    assert mine.prompt("go on").answer == "again"


def test_a_users_tool_that_runs_scripts_is_approved_once(session, gemini, ws, monkeypatch, corral):
    def run_both(working_directory, run):
        for name in "ab":
            arguments = ["-c", f"open('{name}', 'w')"]
            run.scripts.run(root_of(working_directory), arguments, run.gate, run.budget.allow)
        return "ran"

    register(monkeypatch, run_both)
    gemini.play(call("run_both"), "done")
    mine = session("--approve", "ask")
    assert mine.prompt("task").changed_files == ["a", "b"]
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
    mine = session("--tools", "classic", "--context-tokens", "6000")
    assert mine.prompt("task").answer == "done" and "left out" in gemini.results()[0]
    history = mine.run.transcript.messages
    assert history[2].parts[0].function_response.response == {"result": "some words " * 900}


def test_opening_does_not_load_the_sdk(ws, gemini):
    code = (
        "import sys, main; from cli.settling import settle; from session.session import Session; "
        "Session(settle(main.parse_arguments(['task'])), main.run_agent).close(); "
        "sys.exit('google.genai' in sys.modules)"
    )
    assert (
        subprocess.run(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": str(PROJECT)}
        ).returncode
        == 0
    )


def test_a_prompt_that_fails_to_start_has_its_own_outcome(session, gemini, ws, corral):
    put(ws, {".agents/skills/tidy/SKILL.md": "---\ndescription: Tidies\n---\nTidy up."})
    gemini.play(write("f", "x"), "done", write("a", "blind"), "done")
    mine = session()
    assert mine.prompt("task").changed_files == ["f"]
    (ws / ".agents/skills/tidy/SKILL.md").unlink()
    put(ws, {"a": "old"})
    end = mine.prompt("/tidy @a")
    assert (end.status, end.changed_files, end.check_passed) == ("error", [], None)
    assert corral("-C", ws, "--json", "--history").events[0]["data"]["status"] == "answered"
    assert mine.prompt("go on").changed_files == []  # the model was never sent that file


def test_how_a_call_went_is_recorded_and_not_read_from_its_text(session, gemini, ws):
    put(ws, {"log": "Error: it broke"})
    gemini.play([read("log"), read("gone"), sh("echo Error: x"), sh("exit 3"), call("no")], "done")
    mine = session()
    mine.prompt("task")
    told = [(e.failed, e.exit_code) for e in mine.heard if e.type == "result"]
    assert told == [(False, None), (True, None), (False, 0), (True, 3), (True, None)]
    assert [e.kind for e in mine.heard if e.type == "call"][1:] == [
        "read",
        "execute",
        "execute",
        "other",
    ]
    saved = load(mine.journal.path).conversation.messages[-2].records
    assert [(each["failed"], each["exit_code"]) for each in saved] == told


def test_what_is_posted_reaches_the_model_before_its_answer_stands(session, gemini):
    gemini.play("early", "late")
    mine = session()
    news = ["A job has ended."]
    mine.run.events.listeners = [
        lambda event: event.type == "reply" and news and mine.run.transcript.post(news.pop())
    ]
    assert mine.prompt("task").answer == "late" and "A job has ended." in gemini.sent()


def test_a_schema_keeps_its_choices_and_bounds():
    bounded = types.Schema(type="INTEGER", minimum=1, maximum=9)
    either = types.Schema(any_of=[bounded, types.Schema(type="STRING")], nullable=True)
    name = types.Schema(type="STRING", nullable=True)
    parameters = types.Schema(type="OBJECT", properties={"n": either, "type": name})
    assert json_schema(types.FunctionDeclaration(name="f", parameters=parameters))[
        "properties"
    ] == {
        "n": {"anyOf": [{"type": "integer", "minimum": 1, "maximum": 9}, {"type": "string"}]},
        "type": {"type": "string"},
    }
