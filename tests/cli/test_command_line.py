import os
import re
import subprocess
import sys

import pytest
from fake_server import HANG, call, read, script, write
from helpers import PROJECT, command, linux_only, put, spawn, tree

import config
import main
from cli.prompt_input import has_unread_input

CLASSIC = ["get_files_info", "get_file_content", "write_file", "run_python_file"]


def test_the_reference_run_in_a_real_process(gemini, calculator):
    gemini.play(script("main.py", "3 + 7 * 2"), "It is 17.")
    ran = subprocess.run(
        command("run the calculator on '3 + 7 * 2'"), capture_output=True, text=True
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    assert ran.stdout == " - Calling function: run_python_file\nResponse:\nIt is 17.\n"
    assert '"result": 17' in gemini.results()[0]
    assert gemini.tool_names() == CLASSIC and "gemini-2.5-flash" in gemini.paths[0]
    assert gemini.sizes[0] <= 3300


def test_verbose_and_quiet(corral, gemini, ws):
    put(ws, {"a": "A"})
    gemini.play(read("a"), "done", read("a"), "done")
    lines = corral("task", "--verbose").out.splitlines()
    assert lines[:7] == [
        "User prompt: task",
        "Turn 1",
        "Prompt tokens: 100",
        "Response tokens: 10",
        " - Calling function: get_file_content",
        "Calling function: get_file_content({'file_path': 'a'})",
        "-> A",
    ]
    assert lines[-2:] == [
        "Total: 2 requests, 200 prompt tokens, 20 response tokens",
        "Model: gemini-2.5-flash",
    ]
    assert corral("-q", "task").out == "done\n"


def test_an_edit_of_config_takes_effect(corral, gemini, tmp_path, monkeypatch):
    put(tmp_path, {"elsewhere/marker": ""})
    for name, value in {"MAX_ITERS": 2, "MODEL": "gemini-x", "WORKING_DIR": "elsewhere"}.items():
        monkeypatch.setattr(config, name, value)
    gemini.play(call("get_files_info"), read("marker"))
    ran = corral("task")
    assert "Error: agent did not produce a final response within 2 iterations.\n" in ran.err
    assert ran.code == 1 and "gemini-x" in gemini.paths[0] and "marker" in gemini.results()[0]


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        [""],
        ["two", "words"],
        ["--nope", "x"],
        ["--max-iterations", "0", "x"],
        ["--max-seconds", "nan", "x"],
        ["-C", "nowhere", "x"],
        ["-C", "/", "x"],
        ["-C", "~", "x"],
        ["--python", "nowhere", "x"],
        ["--model", "a b", "x"],
        ["--check", "no.py", "x"],
        ["--undo", "--redo"],
        ["--history", "x"],
        ["--base-url", "http://127.0.0.1:0", "x"],
        ["-"],
    ],
)
def test_wrong_arguments_get_one_line_and_exit_2(corral, gemini, ws, arguments):
    ran = corral(*arguments)
    assert (ran.code, ran.out, len(ran.err.splitlines()), gemini.requests) == (2, "", 1, [])
    ran = corral("--json", *arguments)
    assert (ran.code, ran.err, ran.events[-1]["status"]) == (2, "", "usage")


def test_with_no_calculator_the_current_folder_is_the_workspace(
    corral, gemini, tmp_path, monkeypatch
):
    put(tmp_path, {"project/a": ""})
    monkeypatch.chdir(tmp_path / "project")
    gemini.play(write("f", "x"), "done")
    ran = corral("task")
    assert f"Working in {tmp_path / 'project'}" in ran.err and "edit_file" in gemini.tool_names()
    assert os.path.exists("f") and corral("--undo").code == 0 and not os.path.exists("f")
    monkeypatch.chdir(tmp_path / "home")
    assert "too wide" in corral("task").err
    monkeypatch.setattr(config, "WORKING_DIR", "./mine")
    assert "there is no ./mine" in corral("task").err


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["--version"], ["--nope"], ["no key"], ["--history"], ["--diff"], ["--undo"]],
)
def test_the_sdk_loads_late(act, monkeypatch, arguments):
    act(write("f", "x"))
    monkeypatch.setenv("GEMINI_API_KEY", "not valid")  # wins over a developer's own .env
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", *command(*arguments)[1:]],
        capture_output=True,
        text=True,
    ).stderr
    assert "cli.flags" in imports and not re.search("google|rich|prompt_toolkit|Traceback", imports)


@pytest.mark.slow
def test_piped_input_is_attached_on_request_and_else_gets_a_notice(corral, gemini, ws):
    gemini.play("one", "two", "three", "four")
    assert corral("review this", "-", stdin=b" a diff\r\n").err == ""
    assert "review this" in gemini.sent() and "<stdin>\\n a diff\\n</stdin>" in gemini.sent()
    assert "nothing is attached" in corral("-", "review this").err
    assert corral("review", "-", stdin=b"x" * config.MAX_PROMPT_CHARS).code == 2

    reader, writer = os.pipe()
    with open(reader) as pipe, open(writer, "w") as source, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", pipe)
        assert not has_unread_input()  # open and silent
        print("a diff", file=source, flush=True)
        agent = subprocess.run(
            [sys.executable, "-X", "importtime", *command("review")[1:]],
            stdin=pipe,
            capture_output=True,
            text=True,
        )
        assert pipe.readline() == "a diff\n"  # left for the shell's next command
    assert agent.stderr.count('"PROMPT" -') == 1 and agent.stdout == "Response:\nthree\n"
    assert not re.search(r"\| +(rich|prompt_toolkit)", agent.stderr)


def test_closed_streams_are_taken_for_empty_ones(gemini, ws, monkeypatch):
    gemini.play(write("f", "x"), "done")
    with monkeypatch.context() as patch:
        for name in ("stdin", "stdout", "stderr"):
            patch.setattr(sys, name, None)  # as Python does after >&-
        code = main.main(["task"])
    assert code == 0 and (ws / "f").exists()


@linux_only
@pytest.mark.parametrize("module", ["cli.flags", "google.genai.types"])
def test_ctrl_c_during_start_up(gemini, ws, module):
    launch = f"""
import runpy, signal, sys
sys.addaudithook(lambda event, args: event == "import" and args[0] == {module!r} and signal.raise_signal(2))
signal.signal(2, signal.default_int_handler)
sys.path[0] = {str(PROJECT)!r}
runpy.run_module("main", run_name="__main__")
"""
    ran = subprocess.run([sys.executable, "-c", launch, "task"], capture_output=True, text=True)
    assert ran.returncode == 130 and "Traceback" not in ran.stderr


def test_the_hint_to_resume_keeps_the_limits(corral, gemini, ws):
    gemini.play(call("get_files_info"))
    limits = "--max-seconds 90 --max-tokens 5 --allow-network"
    assert f"{limits} --resume " in corral(*limits.split(), "task").err


def test_a_piped_diff_is_exact_and_one_on_a_terminal_is_harmless(act, corral):
    act(write("f", "a\r\n"), write("g", "b\x1b[2J"))
    assert "+a\r\n" in corral("--diff").out
    assert "+b\\x1b[2J" in corral("--diff", live=True).out


@pytest.mark.slow
def test_output_piped_to_head(gemini, ws):
    gemini.play(call("get_files_info"), "done")
    agent = spawn("task")
    agent.stdout.close()
    error = agent.stderr.read()
    assert agent.wait() == 1 and "Traceback" not in error and "Exception" not in error


@pytest.mark.slow
def test_a_terminal_that_lacks_unicode(gemini, ws):
    gemini.play("日本")
    ran = subprocess.run(
        command("-q", "\udcff"),
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert ran.stdout == b"\\u65e5\\u672c" + os.linesep.encode()


def test_json_events_and_a_prompt_on_standard_input(corral, gemini, ws):
    gemini.play(write("a.txt", "x\n"), "done")
    ran = corral("--json", "-", stdin="a task\r\n".encode("utf-16"))
    kinds = [event["type"] for event in ran.events]
    assert kinds == ["start", "turn", "reply", "call", "change", "result", "turn", "reply", "end"]
    start, end = ran.events[0], ran.events[-1]
    assert (start["prompt"], ran.err) == ("a task", "")
    assert (end["status"], end["answer"], end["run"]) == ("answered", "done", start["run"])
    assert (end["changed_files"], end["usage"]["total_tokens"]) == (["a.txt"], 220)


@pytest.mark.slow
def test_the_demo_needs_no_key_and_leaves_nothing(corral, tmp_path):
    before = tree(tmp_path), tree(PROJECT / "calculator")
    ran = corral("--demo")
    assert ran.code == 0
    for said in ("scripted", "20.0 != 17", '"result": 17', "outside the permitted", "Check passed"):
        assert said in ran.err
    assert (tree(tmp_path), tree(PROJECT / "calculator")) == before


def test_the_demo_fails_when_a_result_is_not_as_expected(corral, calculator, tmp_path, monkeypatch):
    put(calculator, {"main.py": "print(18)"})
    monkeypatch.setattr("cli.commands.demo.PROGRAM_FOLDER", tmp_path)
    ran = corral("--demo")
    assert ran.code == 1 and "the demo expected" in ran.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "steps", "status"),
    [
        (["--max-tokens", "200"], [read("a"), read("b")], "max_tokens"),
        (["--max-iterations", "1"], [read("a")], "max_iterations"),
        (["--max-seconds", "1"], [HANG], "max_seconds"),
        (
            ["--max-seconds", "1", "--script-seconds", "900"],
            [[script("s.py"), write("f", "")]],
            "max_seconds",
        ),
    ],
)
def test_each_limit_names_its_reason(corral, gemini, ws, flags, steps, status):
    put(ws, {"s.py": "import time; time.sleep(900)"})
    gemini.play(*steps)
    ran = corral("--json", *flags, "task")
    assert (ran.code, ran.events[-1]["status"], gemini.steps) == (1, status, [])
    assert not (ws / "f").exists()


def test_half_a_surrogate_pair_from_the_model_harms_nothing(corral, gemini, ws):
    gemini.play(write("f", "\ud83d"), read("\ud83d"), "\ud83d", "again")
    assert corral("--verbose", "task").code == corral("--continue", "more").code == 0
    assert not (ws / "f").exists()


def test_a_bug_of_ours_ends_in_one_line_too(corral, gemini, ws, monkeypatch):
    monkeypatch.delenv("CORRAL_TRACEBACK")
    monkeypatch.setattr("agent.ask", None)
    ran = corral("--json", "task")
    assert ran.code == 1 and "a bug in Corral" in ran.events[-1]["error"]


@pytest.mark.slow
def test_a_diff_piped_to_head_says_nothing(act, ws):
    act(write("f", "line\n" * 50_000))
    with spawn("-C", ws, "--diff") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == ""
