"""What the docs of the release 0506b0f offer beyond test_released_api.py.

It must pass unchanged for good. Later releases may add fields, events, notices and tools.
"""

import json
import os
import shutil
import time

import fake_mcp
import pytest
from fake_gemini import reply
from fake_server import HANG, Raw, call, edit, read, write
from helpers import linux_only, put, sh, spawn, tree
from test_released_api import (
    DELETE_FILE,
    ending,
    events,
    has,
    register,  # noqa: F401 (a fixture)
)

import config
from functions.get_file_content import get_file_content
from functions.run_command import run_command, schema_run_command
from functions.search_files import search_files
from functions.tool import Effect
from workspace.helper_programs import OWN_PYTHON
from workspace.paths import resolve

LIMITS = [
    "MAX_ATTACHED_BYTES", "MAX_COMMAND_BYTES", "MAX_IGNORED_COPY_BYTES", "MAX_NAMED_FILES_BYTES",
    "MAX_TINY_PROJECT_BYTES",
]  # fmt: skip
LISTS = {
    "BUILD_FOLDERS": "target",
    "BUILD_MARKERS": "CMakeCache.txt",
    "DEPENDENCY_FOLDERS": "node_modules",
    "DEPENDENCY_MARKERS": "pyvenv.cfg",
    "SECRET_FOLDERS": ".ssh",
    "TEST_FILES": "tests/",
    "TEST_SETTINGS": "conftest.py",
}
FLAGS = """
    --workspace --tools --mcp --check --tests --protect --max-iterations --max-seconds --max-tokens
    --verbose --quiet --json --model --backend --base-url --context-tokens --request-seconds
    --approve --sandbox --python --script-seconds --allow-read --allow-write --allow-host
    --allow-network --pass-env --continue --resume --history --forget --diff --undo --redo --prune
    --replay --demo --acp --doctor --version --help
""".split()  # noqa: SIM905
SETTINGS = """
tools = "full"
mcp = []
check = "true"
tests = "keep"
protect = ["golden/"]
max-iterations = 7
max-seconds = 600
max-tokens = 100000
verbose = false
quiet = false
json = true
model = "gemini-set"
backend = "gemini"
context-tokens = 100000
request-seconds = 60
approve = "auto"
sandbox = "auto"
script-seconds = 60
allow-read = []
allow-write = []
allow-host = []
allow-network = false
pass-env = ["STAGE"]
"""
# The check passes once `wanted` and `value` are the same. Only `value` is source.
COMPARED = {"value": "1\n", "wanted": "2\n"}
COMPARE = ["--check", "cmp wanted value"]


def settings_file(tmp_path, text):
    put(tmp_path, {"home/.config/corral/config.toml": text})


# The module API


def test_config_has_every_documented_name():
    assert [name for name in LIMITS if not getattr(config, name) > 0] == []
    assert [name for name, member in LISTS.items() if member not in getattr(config, name)] == []


@linux_only
def test_an_edit_of_a_limit_takes_effect(act, ws, monkeypatch):
    monkeypatch.setattr(config, "MAX_COMMAND_BYTES", 20)
    assert act(sh("echo " + "x" * 20))[0].startswith("Error:")


@pytest.mark.system
@linux_only
@pytest.mark.parametrize("name", ["TEST_FILES", "TEST_SETTINGS"])
def test_an_edit_of_the_test_names_takes_effect(corral, gemini, ws, monkeypatch, name):
    monkeypatch.setattr(config, name, (*getattr(config, name), "wanted"))
    put(ws, COMPARED)
    gemini.play(edit("wanted", "2", "1"), "done", "it must change")
    assert ending(corral("--json", "-C", ws, *COMPARE, "task")) == (1, "check_failed")


def test_effects():
    assert {"READS", "GATED", "CONFINED", "CHANGES"} <= Effect.__members__.keys()


def test_the_newer_arguments_of_the_tools_that_read(ws):
    put(ws, {"f": "one\ntwo\nthree\nfour\n"})
    for page in (
        get_file_content(str(ws), "f", 2, 0, 3),
        get_file_content(str(ws), "f", start_line=2, end_line=3),
    ):
        assert page.startswith("two\nthree\n") and "four" not in page
    for found in (
        search_files(str(ws), "two", ".", None, False, 1),
        search_files(str(ws), "two", context=1),
    ):
        assert "one" in found and "three" in found and "four" not in found


@linux_only
def test_run_command(ws):
    assert {"command", "seconds"} <= schema_run_command.parameters.properties.keys()
    assert run_command(str(ws), "echo a; echo b >&2; exit 3") == (
        "Process exited with code 3\nSTDOUT:\na\nSTDERR:\nb\n"
    )
    assert run_command(str(ws), "true", 5) == "No output produced"
    assert run_command(working_directory=str(ws), command="true", seconds=5) == "No output produced"
    assert run_command(str(ws), {}).startswith("Error:")


@linux_only
def test_resolve_can_take_a_link_for_itself(ws):
    (ws / "link").symlink_to("target")
    assert resolve(str(ws), "link", "write to", follow_link=False) == ws.resolve() / "link"


def test_a_users_tool_wins_over_a_built_in_one(register, act, ws):  # noqa: F811
    register(DELETE_FILE.replace("delete_file", "search_files"), "search_files")
    put(ws, {"f": ""})
    assert act(call("search_files", file_path="f")) == ['Deleted "f"']


# Flags and settings


def test_help_names_every_flag():
    said = spawn("--help").communicate()[0].replace(",", " ").replace("[", " ").split()
    assert [flag for flag in FLAGS if flag not in said] == []


def test_the_current_folder_is_the_workspace(corral, gemini, tmp_path, monkeypatch):
    put(tmp_path, {"project/f": "here"})
    monkeypatch.chdir(tmp_path / "project")
    gemini.play(read("f"), "done")
    assert corral("task").code == 0 and gemini.results() == ["here"]
    assert "run_command" in gemini.tool_names()


def test_a_prompt_with_standard_input_attached(corral, gemini, ws):
    gemini.play("done")
    assert corral("review this", "-", stdin=b"a diff").code == 0
    assert all(text in json.dumps(gemini.requests[0]) for text in ("review this", "a diff"))


@linux_only
def test_every_setting(corral, gemini, ws, tmp_path, monkeypatch):
    monkeypatch.setenv("STAGE", "blue")
    settings_file(tmp_path, SETTINGS)
    gemini.play(sh("echo $STAGE"), "done")
    ran = corral("task")
    assert ending(ran) == (0, "answered") and ran.events[-1]["check_passed"] is True
    assert gemini.results() == ["STDOUT:\nblue\n"] and "/gemini-set:" in gemini.paths[0]


def test_which_setting_wins(corral, gemini, ws, tmp_path, monkeypatch):
    def model(*flags):
        gemini.play("done")
        return events(corral("--json", *flags, "task"), "start")[0]["model"]

    settings_file(tmp_path, 'model = "gemini-top"')
    assert model() == "gemini-top"
    table = f'[workspace.{json.dumps(str(ws))}]\nmodel = "gemini-table"'
    settings_file(tmp_path, f'model = "gemini-top"\n{table}')
    assert model() == "gemini-table"
    monkeypatch.setenv("CORRAL_MODEL", "gemini-variable")
    assert model() == "gemini-variable" and model("--model", "gemini-flag") == "gemini-flag"
    settings_file(tmp_path, "modle = 1")
    assert ending(corral("--json", "task")) == (2, "usage")


def test_an_openai_compatible_server(corral, ollama, ws, tmp_path):
    ollama.play("by flag", "by setting")
    flags = ["--backend", "openai", "--base-url", f"{ollama.url}/v1", "--model", "qwen3:8b"]
    assert corral("-q", *flags, "task").out == "by flag\n"
    settings_file(tmp_path, f'backend = "openai"\nbase-url = "{flags[3]}"\nmodel = "qwen3:8b"')
    assert corral("-q", "task").out == "by setting\n"


def test_request_seconds(corral, gemini, ws):
    gemini.play(HANG, "done")
    assert corral("-q", "--request-seconds", 0.3, "task").out == "done\n"


@pytest.mark.system
@linux_only
def test_the_places_and_hosts_that_flags_open(act, gemini, ws, tmp_path, bubblewrap):
    put(tmp_path, {"data/f": "opened", "out/keep": ""})
    port = gemini.url.rpartition(":")[2]
    steps = [
        sh(f"cat {tmp_path}/data/f"),
        sh(f"touch {tmp_path}/out/made"),
        sh(f"exec 3<>/dev/tcp/127.0.0.1/{port} && echo connected"),
    ]
    closed = act(steps)
    assert "opened" not in closed[0].split() and not (tmp_path / "out/made").exists()
    assert "STDOUT:\nconnected" not in closed[2]
    flags = ["--allow-read", tmp_path / "data", "--allow-write", tmp_path / "out"]
    opened = act(steps, flags=[*flags, "--allow-host", f"localhost:{port}"])
    assert opened[0] == "STDOUT:\nopened" and (tmp_path / "out/made").exists()
    assert opened[2] == "STDOUT:\nconnected\n"


@pytest.mark.system
@linux_only
@pytest.mark.parametrize("source", ["flag", "table"])
def test_mcp(act, tmp_path, source):
    (tmp_path / "servers").mkdir()
    arguments = ["-S", shutil.copy(fake_mcp.__file__, tmp_path / "servers"), "old"]
    flags = ["--mcp", tmp_path / "mcp.json"] if source == "flag" else []
    server = {"command": OWN_PYTHON, "args": arguments}
    put(tmp_path, {"mcp.json": json.dumps({"mcpServers": {"fake": server}})})
    if source == "table":
        lines = [f"{key} = {json.dumps(value)}" for key, value in server.items()]
        settings_file(tmp_path, "\n".join(["[mcp_servers.fake]", *lines]))
    assert act(call("mcp__fake__echo", run="x"), flags=flags) == ['{"run": "x"}']


@pytest.mark.system
@linux_only
def test_protect_and_tests(corral, gemini, ws):
    def weaken(*flags):
        put(ws, COMPARED)
        gemini.play(edit("wanted", "2", "1"), "done", "it must change")
        return corral("--json", "-C", ws, *COMPARE, "--protect", "wanted", *flags, "task")

    for flags in ([], ["--tests", "keep"]):
        ran = weaken(*flags)
        assert ending(ran) == (1, "check_failed")
        assert has(ran.events[-1], partial_answer="it must change", changed_tests=["wanted"])
        labels = [event["command"] for event in events(ran, "check") if not event["passed"]]
        assert "cmp wanted value (on the tests as they were)" in labels
    ran = weaken("--tests", "may-change")
    assert ran.code == 0 and has(ran.events[-1], check_passed=True, changed_tests=["wanted"])


def test_redo_of_a_named_run_and_prune(corral, gemini, ws):
    gemini.play(write("f", "x"), "done")
    run = corral("--json", "task").events[-1]["run"]
    assert corral("--undo").code == 0 and not tree(ws)
    assert corral("--redo", run).code == 0 and set(tree(ws)) == {"f"}
    assert ending(corral("--json", "--prune", 30)) == (0, "ok")
    (row,) = events(corral("--json", "--history"), "report")
    long_ago = time.time() - 40 * 86400
    os.utime(row["data"]["path"], (long_ago, long_ago))
    assert events(corral("--json", "--prune", 30), "report") and run not in corral("--history").out


# Events


@linux_only
def test_the_newer_fields_of_end(corral, gemini, ws):
    put(ws, {"old": "some\nlines\nof text\n", "f": "a\n"})
    gemini.play(sh("mv old new"), edit("f", "a", "b\nc"), "done")
    end = corral("--json", "-C", ws, "task").events[-1]
    assert has(end, renamed={"new": "old"}, warnings=[], check_passed=None)
    assert end["line_counts"]["f"] == [2, 1] and end["seconds"] >= 0


def test_the_compact_event(corral, gemini, ws):
    put(ws, {"page": "a line of the ledger\n" * 60})
    gemini.complaint = lambda body: None if body.get("tools") else Raw(reply({"text": "So far."}))
    gemini.play(*[read("page", offset=n) for n in range(30)], "done")
    ran = corral("--json", "-C", ws, "--context-tokens", 6000, "--max-iterations", 40, "task")
    compact = events(ran, "compact")[0]
    assert ran.code == 0 and compact["summary"] == "So far." and compact["messages"] > 0
