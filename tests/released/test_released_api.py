"""A program written against the manual of the release 3464e69 keeps working.

Only what that manual shows is held here. Later releases may add fields, events, notices and tools
in the full set, so those are supersets. CHANGELOG.md names each deliberate break.
"""

import importlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import venv

import fake_mcp
import pytest
from fake_gemini import error, reply
from fake_server import HANG, Raw, call, edit, read, script, write
from google import genai
from google.genai import types
from helpers import PROJECT, Ran, linux_only, put, sh, spawn, tree, wait_for

import config
import prompts
from agent import generate_content
from call_function import READ_ONLY, available_functions, call_function, function_map
from functions.edit_file import edit_file
from functions.get_file_content import get_file_content
from functions.get_files_info import get_files_info
from functions.read_file import read_file
from functions.run_command import run_command
from functions.run_python_file import run_python_file
from functions.run_shell import run_shell
from functions.search_files import search_files
from functions.search_notes import search_notes
from functions.write_file import write_file
from runs.stop import Stop
from sandbox.helper_programs import OWN_PYTHON
from workspace.errors import ToolError
from workspace.paths import resolve

CLASSIC = ["get_files_info", "get_file_content", "write_file", "run_python_file"]
OUTSIDE = "as it is outside the permitted working directory"
DEFAULTS = {
    "MAX_CHARS": 10_000,
    "MAX_ITERS": 20,
    "WORKING_DIR": "./calculator",
    "MODEL": "gemini-2.5-flash",
    "BACKEND": "gemini",
}
LIMITS = """
    MAX_AGENTS_MD_CHARS MAX_ATTACHED_BYTES MAX_COMMAND_BYTES MAX_EDIT_BYTES MAX_GIT_VIEWS
    MAX_IGNORED_COPY_BYTES MAX_LISTING_ENTRIES MAX_NAMED_FILES_BYTES MAX_OUTLINE_CHARS
    MAX_PROMPT_CHARS MAX_QUOTA_WAIT_SECONDS MAX_SEARCH_MATCHES MAX_SNAPSHOT_BYTES
    MAX_SNAPSHOT_FILES MAX_STATE_BYTES MAX_SYNTAX_CHECK_BYTES MAX_TINY_PROJECT_BYTES
    MAX_UNDO_FILE_BYTES OLLAMA_REQUEST_SECONDS REPEATS_TO_STOP REPEATS_TO_WARN REQUEST_ATTEMPTS
    REQUEST_SECONDS SCRIPT_MEMORY_BYTES SEARCH_SECONDS
""".split()  # noqa: SIM905
LISTS = {
    "BUILD_FOLDERS": "target",
    "BUILD_MARKERS": "CMakeCache.txt",
    "DEPENDENCY_FOLDERS": "node_modules",
    "DEPENDENCY_MARKERS": "pyvenv.cfg",
    "ENCODINGS": "cp1252",
    "SECRET_FILES": ".env",
    "SKIPPED_FOLDERS": "node_modules",
    "SECRET_FOLDERS": ".ssh",
    "TEST_FILES": "tests/",
    "TEST_SETTINGS": "conftest.py",
}
MODULES = {
    "client": "run Result Usage Event CorralError UsageError",  # installed as `corral`
    "functions.tool": "tool FILE_PATH Effect",
    "runs.tool_result": "ToolResult",
    "runs.run": "Run plain_run",
    "runs.stop": "Stop",
    "workspace.errors": "ToolError",
    "workspace.paths": "resolve root_of list_names suggestion",
}
FLAGS = """
    --verbose -q --quiet --json -p --plan -C --workspace --tools --mcp --check --tests --protect
    --source --tries --max-iterations --max-seconds --max-tokens --max-cost --model --backend
    --effort --base-url --context-tokens --request-seconds --live --approve --sandbox --python
    --script-seconds --allow-read --allow-write --allow-host --allow-network --allow-git --publish
    --pass-env -c --continue --resume --history --forget --diff --undo --redo --apply-git --rewind
    --prune --replay --demo --acp --doctor --help --version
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
allow-git = false
publish = []
source = []
tries = 1
pass-env = ["STAGE"]
"""
# The check passes once `wanted` and `value` are the same. Only `value` is source.
COMPARED = {"value": "1\n", "wanted": "2\n"}
COMPARE = ["--check", "cmp wanted value"]
ARGUMENTS = {
    "get_files_info": "directory",
    "get_file_content": "file_path start_line offset end_line",
    "write_file": "file_path content",
    "run_python_file": "file_path args",
    "edit_file": "file_path old_text new_text replace_all",
    "search_files": "pattern directory glob regex context",
    "run_command": "command seconds background",
    "watch_job": "job seconds stop",
    "read_skill": "name file_path start_line offset",
    "give_up": "reason",
    "run_shell": "cmd",
    "read_file": "path",
    "search_notes": "query",
}
FIELDS = {
    "start": "prompt run workspace model tools",
    "turn": "number",
    "reply": "text model prompt_tokens response_tokens",
    "call": "name args id kind",
    "change": "path diff",
    "result": "name id response failed exit_code output_lines summary",
    "check": "command passed output summary",
    "compact": "summary messages by_model",
    "notice": "text",
    "report": "text data",
    "end": """
        status answer error partial_answer run prompt model usage changed_files changed_tests
        line_counts renamed git_applied git_unapplied warnings proved_by check_passed seconds undo
        resume apply_git
    """,
}

DELETE_FILE = """
from google.genai import types

from workspace.paths import resolve


def delete_file(working_directory: str, file_path: str) -> str:
    resolve(working_directory, file_path, "write to").unlink()
    return f'Deleted "{file_path}"'


schema_delete_file = types.FunctionDeclaration(
    name="delete_file",
    description="Delete one file.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={"file_path": types.Schema(type=types.Type.STRING)},
        required=["file_path"],
    ),
)
"""
REGISTRATION = """
from functions.delete_file import delete_file, schema_delete_file

available_functions.function_declarations.append(schema_delete_file)
function_map["delete_file"] = delete_file
"""
# Modelled on the release's functions/run_python_file.py, as its docs advise.
RUN_JOB = """
from google.genai import types

from functions.tool import FILE_PATH, tool
from runs.run import Run, plain_run
from workspace.errors import ToolError
from workspace.paths import resolve, root_of, suggestion
from workspace.wording import list_names

schema_run_job = types.FunctionDeclaration(
    name="run_job",
    description="Run a job.",
    parameters=types.Schema(
        type=types.Type.OBJECT, properties={"file_path": FILE_PATH}, required=["file_path"]
    ),
)


@tool(schema_run_job)
def run_job(working_directory: str, file_path: str, run: Run | None = None) -> str:
    run = run or plain_run()
    root, path = root_of(working_directory), resolve(working_directory, file_path, "execute")
    if not path.is_file():
        jobs = list_names(sorted(each.name for each in root.glob("*.py")))
        raise ToolError(f"No such job{suggestion(working_directory, path)}. Jobs: {jobs}")
    args = [str(path.relative_to(root)), "an argument"]
    outcome = run.scripts.run(root, args, run.gate, run.budget.allow)
    return run.scripts.report(root, outcome, run.masker)
"""
JOB = "import sys; open('made', 'w').write('x'); print(sys.argv[1]); sys.exit(3)"
JOB_RESULT = "Process exited with code 3\nSTDOUT:\nan argument\n"


def events(ran, kind):
    """The events of one kind, once every known event has shown all of its fields."""
    assert ran.events[-1]["type"] == "end" and ran.err == ""
    for event in ran.events:
        assert set(FIELDS.get(event["type"], "").split()) <= event.keys(), event
    return [event for event in ran.events if event["type"] == kind]


def ending(ran):
    return ran.code, events(ran, "end")[-1]["status"]


def has(event, **fields):
    return {name: event[name] for name in fields} == fields


def dispatch(name, **args):
    content = call_function(types.FunctionCall(name=name, args=args))
    assert isinstance(content, types.Content)
    (part,) = content.parts
    assert part.function_response.name == name
    return part.function_response.response


def settings_file(tmp_path, text):
    put(tmp_path, {"home/.config/corral/config.toml": text})


def new_client():
    return genai.Client(http_options=types.HttpOptions(api_version="v1beta"))  # the fake's version


def asking(text):
    return [types.Content(role="user", parts=[types.Part(text=text)])]


@pytest.fixture
def register():
    """Adds a user's tool for the length of one test."""
    declarations = available_functions.function_declarations
    before = list(declarations), dict(function_map), set(READ_ONLY)

    def add(source, name):
        module = {"__name__": f"functions.{name}"}
        exec(source, module)
        declarations.append(module[f"schema_{name}"])
        function_map[name] = module[name]
        return module[name]

    yield add
    declarations[:] = before[0]
    for registry, saved in zip((function_map, READ_ONLY), before[1:], strict=True):
        registry.clear()
        registry.update(saved)


# The module API


def test_config_has_every_documented_name():
    assert {name: getattr(config, name) for name in DEFAULTS} == DEFAULTS
    assert [name for name in LIMITS if not getattr(config, name) > 0] == []
    assert [name for name, member in LISTS.items() if member not in getattr(config, name)] == []


@pytest.mark.parametrize("name", MODULES)
def test_each_module_offers_its_names(name):
    module = importlib.import_module(name)
    assert [each for each in MODULES[name].split() if not hasattr(module, each)] == []


def test_edits_of_config_take_effect(corral, gemini, tmp_path, monkeypatch):
    put(tmp_path, {"elsewhere/f": "x" * 99})
    edits = {"MAX_ITERS": 2, "MAX_CHARS": 50, "MODEL": "gemini-x", "WORKING_DIR": "elsewhere"}
    for name, value in edits.items():
        monkeypatch.setattr(config, name, value)
    gemini.play(read("f"), call("get_files_info"))
    ran = corral("task")
    assert "Error: agent did not produce a final response within 2 iterations." in ran.err
    assert ran.code == 1 and "/gemini-x:" in gemini.paths[0]
    assert '[...File "f" truncated at 50 characters]' in gemini.results()[0]


@linux_only
def test_an_edit_of_a_limit_takes_effect(act, ws, monkeypatch):
    monkeypatch.setattr(config, "MAX_COMMAND_BYTES", 20)
    assert act(sh("echo " + "x" * 20))[0].startswith("Error:")


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("name", ["TEST_FILES", "TEST_SETTINGS"])
def test_an_edit_of_the_test_names_takes_effect(corral, gemini, ws, monkeypatch, name):
    monkeypatch.setattr(config, name, (*getattr(config, name), "wanted"))
    put(ws, COMPARED)
    gemini.play(edit("wanted", "2", "1"), "done", "it must change")
    assert ending(corral("--json", "-C", ws, *COMPARE, "task")) == (1, "needs_review")


def test_the_documented_loop(gemini, ws, capsys):
    put(ws, {"a": "A"})
    gemini.play(read("a"), "done")
    client, messages = new_client(), asking("list the files")
    assert generate_content(client, messages, False) is None
    assert "Prompt tokens" not in capsys.readouterr().out
    assert generate_content(client=client, messages=messages, verbose=True) == "done"
    assert "Prompt tokens: 100\nResponse tokens: 10\n" in capsys.readouterr().out
    assert len(messages) == 4 and all(isinstance(each, types.Content) for each in messages)
    assert gemini.results() == ["A"] and gemini.tool_names() == CLASSIC
    assert prompts.system_prompt.strip() and prompts.system_prompt in gemini.system_prompt()


def test_no_usable_reply_raises_stop(gemini, ws):
    gemini.play(error(400, "no such luck"))
    with pytest.raises(Stop, match="no such luck"):
        generate_content(new_client(), asking("task"), False)


def test_call_function(ws, tmp_path, capsys):
    put(tmp_path, {"a": "outside", "calculator/a": "inside"})
    assert isinstance(available_functions, types.Tool)
    assert [each.name for each in available_functions.function_declarations] == CLASSIC
    assert function_map == {name: globals()[name] for name in CLASSIC}
    assert dispatch("get_file_content", file_path="a", working_directory=str(tmp_path)) == {
        "result": "inside"
    }
    assert dispatch("nonsense") == {"error": "Unknown function: nonsense"}
    assert " - Calling function: get_file_content\n" in capsys.readouterr().out
    reading = types.FunctionCall(name="get_file_content", args={"file_path": "a"})
    assert call_function(reading, True) == call_function(function_call=reading, verbose=True)
    assert "get_file_content({'file_path': 'a'})" in capsys.readouterr().out


@pytest.mark.parametrize("name", ARGUMENTS)
def test_each_tool_has_its_schema_and_never_raises(ws, name):
    module, arguments = importlib.import_module(f"functions.{name}"), ARGUMENTS[name].split()
    schema = getattr(module, f"schema_{name}")
    assert isinstance(schema, types.FunctionDeclaration) and schema.name == name
    assert set(arguments) - {"end_line"} <= schema.parameters.properties.keys()  # the full set's
    assert "working_directory" not in schema.parameters.properties
    assert getattr(module, name)(str(ws), *[{}] * len(arguments)).startswith("Error:")


@pytest.fixture(params=["by position", "by keyword"])
def use(request, ws):
    def run(function, *values):
        if request.param == "by position":
            return function(str(ws), *values)
        named = dict(zip(ARGUMENTS[function.__name__].split(), values, strict=False))
        return function(working_directory=str(ws), **named)

    return run


def test_the_tools_that_read(use, ws):
    put(ws, {"d/a.md": "one\ntwo\nthree\n", "d/b.txt": "two", "c.md": "twelve"})
    assert "- c.md: file_size=6 bytes, is_dir=False" in use(get_files_info)
    assert "- b.txt: file_size=3 bytes, is_dir=False" in use(get_files_info, "d")
    assert use(get_file_content, "d/a.md") == use(read_file, "d/a.md") == "one\ntwo\nthree\n"
    assert use(get_file_content, "d/a.md", 2, 1) == "wo\nthree\n"
    page = use(get_file_content, "d/a.md", 1, 0, 2)
    assert page.startswith("one\ntwo\n") and "three" not in page
    assert use(get_file_content, "calculator/c.md") == "twelve"
    assert all(name in use(search_files, "tw") for name in ("d/a.md", "d/b.txt", "c.md"))
    found = use(search_files, "tw.", "d", "*.md", True)
    assert "d/a.md" in found and "b.txt" not in found and "c.md" not in found
    assert "three" in use(search_files, "two", "d", "*.md", False, 1)
    notes = use(search_notes, "TWO")
    assert "d/a.md:2" in notes and "b.txt" not in notes


def test_the_tools_that_change_and_run(use, ws):
    put(ws, {"s.py": JOB, "quiet.py": ""})
    assert use(write_file, "d/f", "old").startswith('Successfully wrote to "d/f" (3 characters')
    assert use(write_file, "d/f", "a b b").startswith("Successfully")
    assert use(edit_file, "d/f", "a", "A").startswith("Successfully")
    assert use(edit_file, "d/f", "b", "B").startswith("Error:")
    assert use(edit_file, "d/f", "b", "B", True).startswith("Successfully")
    assert (ws / "d/f").read_text() == "A B B"
    assert use(run_python_file, "quiet.py") == "No output produced"
    assert use(run_python_file, "s.py", ["an argument"]) == JOB_RESULT


@linux_only
def test_run_command(use):
    result = use(run_command, "echo one; echo two >&2; exit 3")
    assert result.startswith("Process exited with code 3\n")
    assert {"one", "two"} <= set(result.splitlines())
    assert use(run_command, "true", 5) == "No output produced"


@linux_only
def test_run_shell(use):
    assert "Filesystem" in use(run_shell, "df")
    assert use(run_shell, "echo hello").startswith("Error:")


def test_the_fixed_errors(use, ws):
    put(ws, {"d/f": ""})
    for result, start in [
        (use(get_files_info, ".."), f'Cannot list ".." {OUTSIDE}'),
        (use(get_file_content, "../f"), f'Cannot read "../f" {OUTSIDE}'),
        (use(write_file, "../f", ""), f'Cannot write to "../f" {OUTSIDE}'),
        (use(run_python_file, "../f.py"), f'Cannot execute "../f.py" {OUTSIDE}'),
        (use(get_files_info, "d/f"), '"d/f" is not a directory'),
        (use(get_file_content, "d"), 'File not found or is not a regular file: "d"'),
        (use(write_file, "d", ""), 'Cannot write to "d" as it is a directory'),
        (use(run_python_file, "no.py"), '"no.py" does not exist or is not a regular file'),
        (use(run_python_file, "d/f"), '"d/f" is not a Python file'),
    ]:
        assert result.startswith(f"Error: {start}")


def test_resolve(ws):
    put(ws, {"f": "", ".env": "", ".git/config": ""})
    (ws / "in").symlink_to("f")
    (ws / "out").symlink_to("..")
    assert resolve(str(ws), "in", "write to") == ws.resolve() / "f"
    assert resolve(str(ws), "in", "write to", follow_link=False) == ws.resolve() / "in"
    assert resolve(str(ws), ".git/config", "read") == ws.resolve() / ".git/config"
    for path in ("../f", "out/f", ".env", ".git/config"):
        with pytest.raises(ToolError, match=re.escape(f'"{path}"')):
            resolve(str(ws), path, "write to")


# A user's tools


@pytest.mark.slow
def test_a_tool_added_to_a_checkout_in_three_steps(gemini, ws, tmp_path):
    copy = tmp_path / "copy"
    left_out = shutil.ignore_patterns(".*", "tests", "__pycache__", "venv")
    shutil.copytree(PROJECT, copy, ignore=left_out)
    put(copy, {"functions/delete_file.py": DELETE_FILE})
    with open(copy / "call_function.py", "a") as dispatcher:
        dispatcher.write(REGISTRATION)
    put(ws, {"a.txt": "text"})
    gemini.play(call("delete_file", file_path="a.txt"), "done")
    subprocess.run([sys.executable, copy / "main.py", "task"], check=True, stdin=subprocess.DEVNULL)
    assert gemini.tool_names() == [*CLASSIC, "delete_file"]
    assert gemini.results() == ['Deleted "a.txt"'] and not (ws / "a.txt").exists()


def test_what_a_users_tool_gets_for_free(register, act, corral, gemini, ws):
    register(DELETE_FILE, "delete_file")
    put(ws, {"a.txt": "text"})
    delete = call("delete_file", file_path="a.txt")
    for mode in ("ask", "read-only"):
        assert act(delete, flags=["--approve", mode])[0].startswith("Error:")
        assert ("delete_file" in gemini.tool_names()) == (mode == "ask")
    bad = [call("delete_file", file_path=path) for path in ("missing", "../a.txt")]
    *failed, deleted = act([*bad, call("delete_file"), delete])
    assert all(text.startswith("Error:") for text in failed) and OUTSIDE in failed[1]
    assert deleted == 'Deleted "a.txt"' and not (ws / "a.txt").exists()
    assert corral("--undo").code == 0 and (ws / "a.txt").read_text() == "text"


@pytest.mark.parametrize("mode", ["ask", "read-only"])
def test_a_users_tool_in_read_only(register, act, gemini, ws, monkeypatch, mode):
    monkeypatch.setenv("DB_PASSWORD", "correct horse 9")
    put(ws, {"f": "is correct horse 9"})
    source = DELETE_FILE.replace("delete_file", "peek").replace("resolve(w", "return resolve(w")
    READ_ONLY.add(register(source.replace('"write to").unlink', '"read").read_text'), "peek"))
    results = act(call("peek", file_path="f"), flags=["--approve", mode])
    assert results == ["is [masked:DB_PASSWORD]"] and "peek" in gemini.tool_names()


def test_a_users_tool_wins_over_a_built_in_one(register, act, ws):
    register(DELETE_FILE.replace("delete_file", "search_files"), "search_files")
    put(ws, {"f": ""})
    assert act(call("search_files", file_path="f")) == ['Deleted "f"']


def test_a_users_tool_says_how_it_went(register, corral, gemini, ws):
    source = DELETE_FILE.replace("""f'Deleted "{file_path}"'""", "RESULT")
    source += "from runs.tool_result import ToolResult\n"
    source += "RESULT = ToolResult('Too late', failed=True, summary='late')\n"
    register(source, "delete_file")
    put(ws, {"f": ""})
    gemini.play(call("delete_file", file_path="f"), "done")
    (result,) = events(corral("--json", "task"), "result")
    assert has(result, response={"result": "Too late"}, failed=True, summary="late")


def test_a_users_tool_that_runs_scripts_called_directly(register, ws):
    run_job = register(RUN_JOB, "run_job")
    put(ws, {"job.py": JOB})
    assert run_job(str(ws), "job.py") == JOB_RESULT
    assert dispatch("run_job", file_path="job.py") == {"result": JOB_RESULT}
    missing = run_job(str(ws), "jobs.py")
    assert missing.startswith("Error: No such job") and missing.endswith("Jobs: job.py")


def test_a_users_tool_that_runs_scripts_in_a_run(register, act, corral, ws):
    register(RUN_JOB, "run_job")
    put(ws, {"job.py": JOB, "slow.py": "import time; time.sleep(60)"})
    before, job = tree(ws), call("run_job", file_path="job.py")
    assert act(job, flags=["--approve", "ask"])[0].startswith("Error:") and tree(ws) == before
    assert act(job) == [JOB_RESULT] and (ws / "made").exists()
    assert corral("--undo").code == 0 and tree(ws) == before
    slow = call("run_job", file_path="slow.py")
    assert "timed out" in act(slow, flags=["--script-seconds", "0.2"])[0]


# Flags and settings


def test_plain_verbose_and_quiet_output(corral, gemini, ws):
    put(ws, {"a": "A"})
    gemini.play(*[read("a"), "done"] * 5)
    ran = corral("task")
    assert (ran.code, ran.out) == (0, " - Calling function: get_file_content\nResponse:\ndone\n")
    assert gemini.tool_names() == CLASSIC and "/gemini-2.5-flash:" in gemini.paths[0]
    for arguments in (["--verbose", "task"], ["task", "--verbose"]):
        assert set(corral(*arguments).out.splitlines()) >= {
            "User prompt: task",
            "Prompt tokens: 100",
            "Response tokens: 10",
            "Calling function: get_file_content({'file_path': 'a'})",
            "-> A",
        }
    assert corral("-q", "task").out == corral("--quiet", "task").out == "done\n"


def test_workspace_and_tools(corral, gemini, ws, tmp_path):
    put(tmp_path, {"other/f": "other", "home/agent-lab/readable/f": "runbook"})
    full = {"get_files_info", "get_file_content", "write_file", "edit_file", "search_files"}
    for flag in ("-C", "--workspace"):
        gemini.play(read("f"), "done")
        assert corral(flag, "other", "task").code == 0
        assert (
            gemini.results() == ["1|other\n[Lines 1-1 of 1]"] and set(gemini.tool_names()) >= full
        )
    gemini.play("done", "done", call("read_file", path="f"), "done")
    assert corral("--tools", "full", "task").code == 0 and set(gemini.tool_names()) >= full
    assert corral("-C", ws, "--tools", "classic", "x").code == 0 and gemini.tool_names() == CLASSIC
    assert corral("--tools", "ops", "task").code == 0 and gemini.results() == ["runbook"]
    assert set(gemini.tool_names()) == {"run_shell", "read_file", "search_notes"}


def test_the_current_folder_is_the_workspace(corral, gemini, tmp_path, monkeypatch):
    put(tmp_path, {"project/f": "here"})
    monkeypatch.chdir(tmp_path / "project")
    gemini.play(read("f"), "done")
    assert corral("task").code == 0 and gemini.results() == ["1|here\n[Lines 1-1 of 1]"]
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
    assert "blue" in gemini.results()[0].split() and "/gemini-set:" in gemini.paths[0]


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


def test_an_openai_compatible_server(corral, ollama, ws, tmp_path, monkeypatch):
    monkeypatch.setenv("CORRAL_API_KEY", "made-up-key")
    ollama.play("by flag", "by setting")
    flags = ["--backend", "openai", "--base-url", f"{ollama.url}/v1", "--model", "qwen3:8b"]
    assert corral("-q", *flags, "task").out == "by flag\n"
    settings_file(tmp_path, f'backend = "openai"\nbase-url = "{flags[3]}"\nmodel = "qwen3:8b"')
    assert corral("-q", "task").out == "by setting\n"
    assert ollama.headers[-1]["Authorization"] == "Bearer made-up-key"


def test_request_seconds(corral, gemini, ws):
    gemini.play(HANG, "done")
    assert corral("-q", "--request-seconds", 0.3, "task").out == "done\n"


@pytest.mark.slow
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
    assert "connected" not in closed[2].splitlines()
    flags = ["--allow-read", tmp_path / "data", "--allow-write", tmp_path / "out"]
    opened = act(steps, flags=[*flags, "--allow-host", f"localhost:{port}"])
    assert opened[0].endswith("opened") and (tmp_path / "out/made").exists()
    assert "connected" in opened[2].splitlines()


@pytest.mark.slow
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


@pytest.mark.slow
@linux_only
def test_protect_and_tests(corral, gemini, ws):
    def weaken(*flags):
        put(ws, COMPARED)
        gemini.play(edit("wanted", "2", "1"), "done", "it must change")
        return corral("--json", "-C", ws, *COMPARE, "--protect", "wanted", *flags, "task")

    for flags in ([], ["--tests", "keep"]):
        ran = weaken(*flags)
        assert ending(ran) == (1, "needs_review")
        assert has(ran.events[-1], answer="done", changed_tests=["wanted"])
        labels = [event["command"] for event in events(ran, "check") if not event["passed"]]
        assert "cmp wanted value (on the tests as they were)" in labels
    ran = weaken("--tests", "may-change")
    assert ran.code == 0 and has(ran.events[-1], check_passed=True, changed_tests=["wanted"])


def test_model(corral, gemini, ws, monkeypatch):
    monkeypatch.setenv("CORRAL_MODEL", "gemini-a")
    gemini.play("done", "done")
    assert corral("task").code == corral("--model", "gemini-b", "task").code == 0
    assert "/gemini-a:" in gemini.paths[0] and "/gemini-b:" in gemini.paths[1]


def test_backend_and_context_tokens(corral, gemini, ollama, ws, monkeypatch):
    ollama.play("by flag", "by variable")
    gemini.play("by gemini")
    assert corral("-q", "--backend", "ollama", "task").out == "by flag\n"
    assert ollama.requests[0]["model"] == "qwen3:8b"
    monkeypatch.setenv("CORRAL_BACKEND", "ollama")
    assert corral("-q", "task").out == "by variable\n"
    assert corral("-q", "--backend", "gemini", "task").out == "by gemini\n"
    assert ending(corral("--json", "--context-tokens", 2000, "word " * 9000)) == (1, "context")


@pytest.mark.parametrize("mode", ["auto", "ask", "read-only"])
def test_approve(act, ws, mode):
    (result,) = act(write("f", "x"), flags=["--approve", mode])
    assert (ws / "f").exists() == result.startswith("Successfully") == (mode == "auto")


@pytest.mark.slow
@linux_only
def test_sandbox_and_allow_network(act, gemini, ws, tmp_path, level):
    put(tmp_path, {"home/diary": ""})
    connect = f"socket.create_connection(('127.0.0.1', {gemini.url.rpartition(':')[2]}))"
    put(ws, {"r.py": f"print('ran'); open('{tmp_path}/home/diary'); print('read')"})
    put(ws, {"n.py": f"import socket; {connect}; print('connected')"})
    for mode in ("auto", "require", "off"):
        (result,) = act(script("r.py"), flags=["--sandbox", mode])
        assert "STDOUT:\nran" in result and ("ran\nread" in result) == (mode == "off")
    assert act(script("n.py"), flags=["--allow-network"]) == ["STDOUT:\nconnected\n"]


@linux_only
def test_python_and_pass_env(act, ws, monkeypatch):
    venv.create(ws / "own", symlinks=True)
    for name in "ABC":
        monkeypatch.setenv(name, name.lower())
    put(ws, {"s.py": "import os, sys; print(sys.prefix, *map(os.getenv, 'ABC'))"})
    flags = ["--python", ws / "own/bin/python", "--pass-env", "A", "--pass-env", "B"]
    assert act(script("s.py"), flags=flags)[0].startswith(f"STDOUT:\n{ws / 'own'} a b None\n")


@pytest.mark.slow
def test_the_commands_on_saved_runs(corral, gemini, ws):
    gemini.play(write("f", "one\n"), "first", write("g", "two\n"), "second", "third")
    run = corral("--json", "task").events[-1]["run"]
    assert corral("--json", "--continue", "more").events[-1]["run"] == run
    assert corral("-q", "--resume", run[-6:], "again").out == "third\n"
    assert len(gemini.requests[-1]["contents"]) == 9

    def report(*arguments):
        ran = corral("--json", *arguments)
        assert ending(ran) == (0, "ok") and events(ran, "report")
        return "\n".join(event["text"] for event in events(ran, "report"))

    assert "+two" in report("--diff") and "+one" not in report("--diff")
    assert "+one" in report("--diff", run)
    assert report("--undo") and set(tree(ws)) == {"f"}
    assert report("--redo") and set(tree(ws)) == {"f", "g"}
    assert report("--undo", run) and not tree(ws)
    row = events(corral("--json", "--history"), "report")[0]["data"]
    assert has(row, run=run, status="answered", changed_files=["f", "g"], undone=True)
    assert row["prompts"] == ["task", "more", "again"] and row["started"]
    for source in (run, row["path"]):
        ran = corral("--json", "--replay", source)
        assert [end["answer"] for end in events(ran, "end")] == ["first", "second", "third"]
        assert len(events(ran, "start")) == 3 and set(tree(ws)) == {"f", "g"}
        assert events(ran, "notice") and report("--undo", ran.events[-1]["run"])
    assert report("--forget", run) and run not in report("--history")
    assert "Confinement" in report("--doctor")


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


@pytest.mark.slow
def test_demo(corral):
    ran = corral("--demo")
    assert ran.code == 0 and "Response:" in ran.out


def test_version():
    agent = spawn("--version")
    assert re.search(r"\d+\.\d+", agent.communicate()[0]) and agent.returncode == 0


@pytest.mark.parametrize("asking_flag", ["-h", "--help"])
def test_help_names_every_flag(asking_flag):
    agent = spawn(asking_flag)
    said = re.findall(r"--?[\w-]+", agent.communicate()[0])
    assert [flag for flag in FLAGS if flag not in said] == [] and agent.returncode == 0


# Events, statuses and exit codes


@pytest.mark.slow
@pytest.mark.parametrize("check", ["tests.py", "-m tests"])
def test_the_events_of_a_run(corral, gemini, ws, check):
    put(ws, {"tests.py": "print('checked'); open('test_a.py')"})
    gemini.play("too soon", [write("test_a.py", "x = 1\n"), call("nonsense")], "done")
    flags = ["--check", check, "--tests", "may-change"]
    ran = corral("--json", "-C", ws, *flags, "-", stdin=b"a task\n")
    (start,), (end,), (change,) = (events(ran, kind) for kind in ("start", "end", "change"))
    model = "gemini-2.5-flash"
    assert has(start, prompt="a task", workspace=str(ws.resolve()), model=model, tools="full")
    assert [turn["number"] for turn in events(ran, "turn")] == [1, 2, 3]
    last_reply = events(ran, "reply")[-1]
    assert has(last_reply, text="done", model=model, prompt_tokens=100, response_tokens=10)
    args = {"file_path": "test_a.py", "content": "x = 1\n"}
    assert has(events(ran, "call")[0], name="write_file", args=args, id="id-2-0")
    assert change["path"] == "test_a.py" and "+x = 1" in change["diff"].splitlines()
    written, unknown = events(ran, "result")
    assert has(written, name="write_file", id="id-2-0")
    assert written["response"]["result"].startswith("Successfully")
    assert unknown["response"] == {"error": "Unknown function: nonsense"}
    failed, passed = events(ran, "check")
    assert has(failed, command=check, passed=False) and has(passed, command=check, passed=True)
    assert "checked" in passed["output"]
    assert has(end, status="answered", answer="done", run=start["run"], model=model)
    assert has(end, changed_files=["test_a.py"], changed_tests=["test_a.py"])
    assert has(end["usage"], requests=3, prompt_tokens=300, response_tokens=30, total_tokens=330)
    assert {"cached_tokens", "cost_usd"} <= end["usage"].keys()
    assert ran.code == 0 and "--undo" in end["undo"]
    assert not (end["error"] or end["partial_answer"] or end["resume"])


@linux_only
def test_what_the_end_event_says_of_files(corral, gemini, ws):
    put(ws, {"old": "some\nlines\nof text\n", "f": "a\n"})
    gemini.play(sh("mv old new"), edit("f", "a", "b\nc"), "done")
    end = corral("--json", "-C", ws, "task").events[-1]
    assert has(end, renamed={"new": "old"}, warnings=[], check_passed=None)
    assert end["line_counts"]["f"] == [2, 1] and end["seconds"] >= 0


@pytest.mark.slow
def test_the_compact_event(corral, gemini, ws):
    put(ws, {"page": "a line of the ledger\n" * 60})
    gemini.complaint = lambda body: None if body.get("tools") else Raw(reply({"text": "So far."}))
    gemini.play(*[read("page", offset=n) for n in range(30)], "done")
    ran = corral("--json", "-C", ws, "--context-tokens", 6000, "--max-iterations", 40, "task")
    compact = events(ran, "compact")[0]
    assert ran.code == 0 and compact["summary"] == "So far." and compact["messages"] > 0


@pytest.mark.parametrize(
    ("status", "flags", "steps"),
    [
        ("max_iterations", ["--max-iterations", 1], [read("a")]),
        ("max_seconds", ["--max-seconds", 0.5], [HANG]),
        ("max_tokens", ["--max-tokens", 200], [read("a"), read("b")]),
        ("loop", [], [read("a")] * 5),
        ("check_failed", ["--check", "fails.py", "--max-iterations", 1], ["done"]),
        ("gave_up", ["--tools", "full", "--check", "fails.py"], [call("give_up", reason="no")] * 2),
        ("max_cost", ["--max-cost", 0.00001], [read("a"), read("b")]),
        ("quota", [], [error(429, "PerDay")]),
        ("blocked", [], [Raw({"promptFeedback": {"blockReason": "SAFETY"}})] * 9),
        ("truncated", [], [Raw(reply({"text": "half"}, reason="MAX_TOKENS"))] * 9),
        ("model_error", [], [error(500, "broken")] * 9),
    ],
)
@pytest.mark.slow
def test_a_run_without_an_answer(corral, gemini, ws, status, flags, steps):
    put(ws, {"fails.py": "raise SystemExit(1)"})
    gemini.play(*steps)
    ran = corral("--json", *flags, "task")
    end = ran.events[-1]
    assert ending(ran) == (1, status) and end["error"] and not end["answer"]
    assert status != "truncated" or end["partial_answer"] == "half"


def test_a_stopped_run_goes_on_without_a_prompt_and_its_replay_ends(corral, gemini, ws):
    gemini.play(read("a"), "done")
    end = corral("--json", "--max-iterations", 1, "task").events[-1]
    assert f"--resume {end['run']}" in end["resume"]
    assert ending(corral("--json", "--replay", end["run"])) == (1, "replay_ended")
    ran = corral("--json", "--resume", end["run"])
    assert ending(ran) == (0, "answered") and events(ran, "start")[0]["prompt"] is None


def test_an_undo_that_leaves_a_file_alone(act, corral, ws):
    act(write("f", "x"))
    put(ws, {"f": "mine"})
    assert ending(corral("--json", "--undo")) == (1, "incomplete")
    assert (ws / "f").read_text() == "mine"


def test_no_key_wrong_arguments_and_a_failed_command(corral, ws):
    ran = corral("task")
    assert ran.code == 1 and "Error: GEMINI_API_KEY environment variable not set" in ran.err
    assert ending(corral("--json", "task")) == (1, "no_key")
    assert corral("--nope", "task").code == 2
    assert ending(corral("--json", "--nope", "task")) == (2, "usage")
    assert ending(corral("--json", "--undo", "no-such-run")) == (1, "error")


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize(("name", "status"), [("SIGINT", "interrupted"), ("SIGTERM", "terminated")])
def test_a_signal(gemini, ws, name, status):
    gemini.play(HANG)
    # A background job inherits an ignored SIGINT, but a handler is not handed down.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    agent = spawn("--json", "task")
    signal.signal(signal.SIGINT, previous)
    wait_for(lambda: gemini.requests)
    agent.send_signal(getattr(signal, name))
    out, err = agent.communicate()
    assert ending(Ran(agent.returncode, out, err)) == (130, status)
