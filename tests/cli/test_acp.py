"""--acp, driven by a stand-in editor and by the real client acpx. The model is scripted."""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from fake_editor import SILENCE, FakeEditor, diffs_in, text_in
from fake_gemini import error
from fake_server import HANG, Raw, call, edit, read, write
from helpers import (
    PROJECT,
    TOKEN,
    command,
    image_block,
    journals,
    linux_only,
    processes_with,
    put,
    sh,
    spawn,
    tree,
    wait_for,
)
from test_hosts import fetch, site  # noqa: F401 (site is a fixture)
from test_mcp import Web, entry  # noqa: F401 (entry is a fixture)

import main
from runs.saved.state_folder import is_going


@pytest.fixture
def connect(monkeypatch, gemini):
    """Start `corral --acp FLAGS` in this process, and return the editor at its other end."""
    started = []

    def start(*flags):
        (our_input, their_output), (their_input, our_output) = os.pipe(), os.pipe()
        streams = os.fdopen(our_input, "rb"), os.fdopen(our_output, "wb")
        monkeypatch.setattr("cli.acp.serving.take_standard_streams", lambda: streams)
        editor = FakeEditor(os.fdopen(their_output, "wb"), os.fdopen(their_input, "rb"))
        editor.agent = threading.Thread(target=main.main, args=(["--acp", *flags],), daemon=True)
        editor.agent.start()
        started.append(editor)
        return editor

    yield start
    for editor in started:
        leave(editor)


def leave(editor):
    editor.hang_up()
    editor.agent.join(60)
    assert not editor.agent.is_alive()


@pytest.fixture
def editor(connect, ws):
    editor = connect()
    editor.open(ws)
    return editor


def link(path, fragment=""):
    return {"type": "resource_link", "name": path.name, "uri": path.as_uri() + fragment}


def embedded(path, text, fragment=""):
    return {"type": "resource", "resource": {"uri": path.as_uri() + fragment, "text": text}}


@pytest.mark.slow
def test_a_prompt_streams_text_and_shows_each_call_with_its_diff(editor, gemini, ws):
    lines = [f"line {number}\n" for number in range(30)]
    put(ws, {"a.txt": "".join(lines)})
    changed = "".join(["first\n", *lines[1:-1], "last"])
    gemini.play(
        read("a.txt"),
        write("a.txt", changed),
        write("new/b.txt", "b\n"),
        read("no"),
        "All is done now.",
    )
    assert editor.prompt("change it") == "end_turn"

    calls = editor.calls()
    assert [(c["title"], c["kind"], c["status"]) for c in calls] == [
        ("Read a.txt", "read", "completed"),
        ("Write a.txt", "edit", "completed"),
        ("Write new/b.txt", "edit", "completed"),
        ("Read no", "read", "failed"),
    ]
    assert calls[0]["locations"] == [{"path": str(ws / "a.txt")}]
    top, bottom = diffs_in(calls[1])
    assert top == (str(ws / "a.txt"), "".join(lines[:4]), "first\n" + "".join(lines[1:4]))
    assert bottom[1:] == (
        "".join(lines[26:]),
        "".join(lines[26:29]) + (ws / "a.txt").read_text().split("28\n")[1],
    )
    assert diffs_in(calls[2]) == [(str(ws / "new/b.txt"), None, "b\n")]
    assert len(editor.of_kind("agent_message_chunk")) > 2
    assert editor.text().startswith(
        "All is done now.\n\n> Changed: a.txt (+2 -2), new/b.txt (+1). /undo"
    )
    assert "edit_file" in gemini.tool_names()


def test_undo_redo_and_diff_are_commands(editor, gemini, ws):
    offered = editor.of_kind("available_commands_update")[0]["availableCommands"]
    assert {"undo", "redo", "diff"} <= {each["name"] for each in offered}
    put(ws, {"old.txt": "old\n"})
    before = tree(ws)
    gemini.play(sh("rm old.txt; echo new > new.txt; printf '\\0' > blob; touch empty"), "done")
    editor.prompt("go")
    after = tree(ws)
    expected = [(str(ws / "new.txt"), None, "new\n"), (str(ws / "old.txt"), "old\n", "")]
    (ran,) = editor.calls()
    assert diffs_in(ran) == expected
    assert "Binary file blob created" in text_in(ran) and "empty: an empty file" in text_in(ran)

    assert editor.prompt("/diff") == "end_turn"
    assert [diff for each in editor.calls() for diff in diffs_in(each)] == expected
    assert editor.prompt(link(ws / "new.txt"), "/undo") == "end_turn" and tree(ws) == before
    assert "Undid the changes to" in editor.text()
    assert editor.prompt("/redo") == "end_turn" and tree(ws) == after
    editor.prompt("/udno")
    assert "Did you mean /undo?" in editor.text() and len(gemini.requests) == 2


def test_questions_show_the_change_and_only_a_yes_allows_it(connect, gemini, ws):
    editor = connect("--approve", "ask")
    assert editor.open(ws)["modes"]["currentModeId"] == "ask"
    unknown = {"result": {"outcome": {"outcome": "selected", "optionId": "other"}}}
    refusals = ["reject_once", unknown, {"result": 7}, {"error": {"code": -32601, "message": "no"}}]
    editor.answers = [*refusals, "allow_once", "allow_always"]
    gemini.play([write(name, "x\n") for name in "abcdefg"], "done")
    assert editor.prompt("go") == "end_turn"
    assert sorted(tree(ws)) == ["e", "f", "g"] and len(editor.questions) == 6
    asked = editor.questions[0]["toolCall"]
    assert asked["title"] == "Write a?" and diffs_in(asked) == [(str(ws / "a"), None, "x\n")]
    assert [each["status"] for each in editor.calls()] == ["failed"] * 4 + ["completed"] * 3
    assert not editor.of_kind("current_mode_update")  # "always" covers the edits alone


def test_the_editor_sets_the_mode(editor, gemini, ws):
    assert editor.call("session/set_mode", sessionId=editor.session, modeId="x")["code"] == -32602
    editor.call("session/set_mode", sessionId=editor.session, modeId="read-only")
    gemini.play(write("a", "x"), "done")
    editor.prompt("go")
    assert tree(ws) == {} and "write_file" not in gemini.tool_names()


@pytest.mark.slow
def test_a_new_host_is_asked_for(connect, gemini, ws, bubblewrap, site):  # noqa: F811
    port = site().port
    editor = connect("--allow-host", f"localhost:{port}")
    editor.open(ws)
    editor.answers = ["allow_once", "reject_once"]
    gemini.play(*(fetch(f"http://{name}.test:{port}/page") for name in ("good", "bad")), "done")
    editor.prompt("go")
    assert "reach good.test" in editor.questions[0]["toolCall"]["title"]
    assert ["the page" in result for result in gemini.results()] == [True, False]


@linux_only
def test_cancel_ends_a_command_and_its_changes_can_be_undone(editor, gemini, ws):
    marker = f"600.{os.getpid()}"
    gemini.play(sh(f"touch made; echo started; sleep {marker}", seconds=600), "next")
    request = editor.start_prompt("go")
    editor.until(lambda: any("started" in text_in(c) for c in editor.calls() if "content" in c))
    editor.cancel()
    assert editor.response(request)["result"] == {"stopReason": "cancelled"}
    assert not processes_with(marker) and editor.calls()[0]["status"] == "failed"
    editor.prompt("/undo")
    assert tree(ws) == {}
    editor.cancel()  # with nothing to cancel, it must not hit the next prompt
    assert editor.prompt("more") == "end_turn"


def test_cancel_ends_a_request_a_question_and_a_waiting_prompt(connect, gemini, ws):
    editor, is_asked = connect("--approve", "ask"), threading.Event()
    editor.open(ws)
    gemini.play(lambda: is_asked.set() or HANG, write("a", "x"), write("a", "x"))
    requests = [editor.start_prompt("first"), editor.start_prompt("never sent")]
    assert is_asked.wait(60)
    editor.cancel()
    assert [editor.response(each)["result"]["stopReason"] for each in requests] == ["cancelled"] * 2
    assert gemini.hung_up.wait(60)

    editor.answers = [SILENCE, {"result": {"outcome": {"outcome": "cancelled"}}}]
    request = editor.start_prompt("second")
    editor.until(lambda: editor.questions)
    editor.cancel()
    assert editor.response(request)["result"]["stopReason"] == "cancelled"
    assert editor.prompt("third") == "cancelled"
    assert tree(ws) == {} and "never sent" not in gemini.sent()


def test_a_run_from_the_terminal_is_listed_loaded_and_undone(corral, connect, gemini, ws):
    put(ws, {"a.txt": "old\n"})
    gemini.play([read("a.txt"), edit("a.txt", "old", "new")], "Edited.", "Again.")
    corral("-C", ws, "first task")
    editor = connect()
    (listed,) = editor.call("session/list", cwd=str(ws))["sessions"]
    assert (listed["title"], listed["sessionId"]) == ("first task", journals()[0].stem)
    assert editor.call("session/list")["sessions"] == [listed]

    editor.session = listed["sessionId"]
    for _ in range(2):  # also when it is open already
        editor.updates.clear()
        assert "modes" in editor.call(
            "session/load", sessionId=editor.session, cwd=str(ws), mcpServers=[]
        )
        assert (editor.text("user_message_chunk"), editor.text()) == ("first task", "Edited.")
        assert [each["title"] for each in editor.calls()] == ["Read a.txt", "Edit a.txt"]
        assert diffs_in(editor.calls()[1]) == [(str(ws / "a.txt"), "old\n", "new\n")]
    editor.prompt("second task")
    assert "first task" in json.dumps(gemini.requests[-1])
    editor.prompt("/undo")
    assert (ws / "a.txt").read_text() == "old\n"
    editor.call("session/close", sessionId=editor.session)
    assert corral("-C", ws, "--redo").code == 0 and (ws / "a.txt").read_text() == "new\n"


def test_files_from_the_editor_follow_the_rules_of_a_read(editor, gemini, ws, tmp_path):
    put(
        ws, {"with space.txt": "linked words", "saved.txt": "saved words", ".env": "A=hidden words"}
    )
    put(ws, {"big.txt": "-" * 50_000})
    put(tmp_path, {"outside.txt": "outside words"})
    gemini.play("done")
    editor.prompt(
        "see",
        link(ws / "with space.txt"),
        embedded(ws / "saved.txt", "saved words"),
        embedded(ws / "big.txt", "selected words", "#L3:4"),
        embedded(ws / ".env", "A=hidden words"),
        embedded(tmp_path / ".ssh" / "config", "hidden words"),
        link(tmp_path / "outside.txt"),
    )
    sent = gemini.sent()
    assert [sent.count(f"{each} words") for each in ("linked", "saved", "selected")] == [1, 1, 1]
    assert "big.txt (L3:4)" in sent and "hidden words" not in sent and "outside words" not in sent
    assert editor.text().count("is not attached") == 3


@pytest.mark.slow
def test_the_editors_mcp_servers_and_the_projects_skills(connect, gemini, ws, entry):  # noqa: F811
    put(ws, {".agents/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Tidies\n---\nSweep."})
    web, editor = Web(), connect()
    headers = [{"name": "X-Team", "value": "blue"}]
    servers = [
        {"name": "local", **entry(), "env": []},
        {"name": "web", "type": "http", "url": web.url, "headers": headers},
        {"name": "gone", "command": "no-such-program", "args": [], "env": []},
    ]
    editor.open(ws, servers)
    assert "tidy" in [each["name"] for each in editor.updates[0]["availableCommands"]]
    gemini.play([call(f"mcp__{name}__echo", text=name) for name in ("local", "web")], "done")
    assert editor.prompt("/tidy up") == "end_turn"
    leave(editor)
    web.close()
    assert gemini.results() == ['{"text": "local"}', '{"text": "web"}']
    assert "Sweep." in gemini.sent()
    assert web.headers[-1]["X-Team"] == "blue" and "gone" in editor.text()


def test_secrets_and_control_characters_never_reach_the_editor(editor, gemini, ws):
    gemini.play(write("__init__.py", f"# {TOKEN} \x1b[2J\n"), f"Key: {TOKEN} \x1b[2J")
    editor.prompt("go")
    shown = json.dumps(editor.updates)
    assert TOKEN not in shown and "\\u001b" not in shown and "x1b[2J" in shown
    assert r"Changed: \_\_init\_\_.py" in editor.text()


def test_endings_without_an_answer(connect, gemini, ws):
    editor = connect("--max-iterations", "1", "--check", "test -f a")
    editor.open(ws)
    gemini.play(write("a", "x"), error(400, "bad request"), "done")
    assert editor.prompt("go") == "max_turn_requests" and "/continue" in editor.text()
    failure = editor.prompt("/continue")
    assert failure["data"] == {"status": "model_error"} and "bad request" in failure["message"]
    assert editor.prompt("/continue") == "end_turn"
    assert [(c["title"], c["status"]) for c in editor.calls()] == [("Check test -f a", "completed")]


def test_bad_input_gets_the_protocols_error_and_the_session_goes_on(
    editor, gemini, ws, monkeypatch
):
    monkeypatch.setattr("cli.acp.transport.MAX_EDITOR_MESSAGE_BYTES", 300_000)
    editor.call("initialize", protocolVersion=1)  # the reader was waiting with the usual limit
    lines = {
        b"{oops": -32700,
        b"\xff": -32700,
        b"[" * 200_000: -32700,
        b" " * 9 + b"x" * 700_000: -32600,
    }
    lines |= dict.fromkeys((b"7", b"[{}]", b'{"a": 1}', b'{"id": [], "method": "x"}'), -32600)
    for line, code in lines.items():
        editor.write(line)
        assert editor.response(None)["error"]["code"] == code, line[:20]
    editor.send(method="no/such/notification")
    editor.send(id=999, result={})
    assert editor.call("no/such")["code"] == editor.call("session/fork")["code"] == -32601
    assert editor.call("session/prompt", sessionId=3)["code"] == -32602
    assert editor.call("session/prompt", sessionId="other", prompt=[])["code"] == -32002
    assert (
        editor.call("session/load", sessionId="gone", cwd=str(ws), mcpServers=[])["code"] == -32002
    )
    for folder in ("calculator", ws / "missing", os.environ["HOME"], "/\0"):
        assert editor.call("session/new", cwd=str(folder), mcpServers=[])["code"] == -32602
    assert "empty" in editor.prompt(" ")["message"]
    assert (
        "text and images"
        in editor.prompt({"type": "image", "data": "", "mimeType": "image/png"})["message"]
    )
    gemini.play("done")
    assert editor.prompt("go") == "end_turn" and editor.text() == "done"


def test_a_missing_key_is_explained_and_an_unused_session_leaves_no_run(connect, ws, monkeypatch):
    editor = connect()
    editor.open(ws)
    monkeypatch.delenv("GEMINI_API_KEY")
    refusal = editor.call("session/new", cwd=str(ws), mcpServers=[])
    assert "GEMINI_API_KEY environment variable not set" in refusal["message"]
    leave(editor)
    assert journals() == []


@linux_only
@pytest.mark.slow
def test_the_real_process_keeps_stdout_clean_and_ends_in_good_order(gemini, ws, tmp_path):
    noisy = "import main, session.session as s; state_for = s.state_for\n"
    noisy += "s.state_for = lambda settings: print('noise', flush=True) or state_for(settings)\n"
    noisy += "raise SystemExit(main.main(['--acp']))"
    pipe, marker = subprocess.PIPE, f"601.{os.getpid()}"
    words = [sys.executable, "-c", noisy]
    with subprocess.Popen(words, cwd=PROJECT, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        editor = FakeEditor(process.stdin, process.stdout)
        editor.open(ws)
        editor.send(method="no/such/notification")
        gemini.play(sh(f"echo started; sleep {marker}", seconds=600))
        editor.start_prompt("go")
        editor.until(lambda: any("started" in text_in(c) for c in editor.calls() if "content" in c))
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
        errors = process.stderr.read()
    assert b"noise" in errors and b"Traceback" not in errors and not processes_with(marker)
    assert '"status":"interrupted"' in journals()[0].read_text()


@pytest.mark.skipif("CORRAL_TESTS_ACPX" not in os.environ, reason="needs acpx: run .ci/acp")
def test_the_real_client_acpx(gemini, ws):
    agent = shlex.join(command("--acp", "--approve", "ask"))

    def acpx(*words, code=0):
        line = [
            os.environ["CORRAL_TESTS_ACPX"],
            "--cwd",
            ws,
            "--agent",
            agent,
            "--ttl",
            "1",
            *words,
        ]
        ran = subprocess.run(
            line, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=180
        )
        assert ran.returncode == code, ran.stdout + ran.stderr
        return ran.stdout

    put(ws, {"a.txt": "old\n"})
    gemini.play(edit("a.txt", "old", "new"), "I was not allowed to.")
    assert "I was not allowed to." in acpx("--deny-all", "exec", "change a.txt", code=5)
    assert (ws / "a.txt").read_text() == "old\n"

    acpx("sessions", "new")
    gemini.play(edit("a.txt", "old", "new"), sh("cat a.txt a.txt > b.txt"), "Both are done.")
    shown = acpx("--approve-all", "prompt", "change a.txt")
    assert "Both are done." in shown and "Edit a.txt" in shown and "end_turn" in shown
    assert (ws / "b.txt").read_text() == "new\nnew\n"

    # Once acpx has let the agent go, the next prompt must load the saved run.
    queues = Path.home() / ".acpx" / "queues"
    wait_for(lambda: not is_going(journals()[-1]) and not any(queues.iterdir()))
    assert "Undid the changes" in acpx("--approve-all", "prompt", "/undo")
    assert tree(ws).keys() == {"a.txt"} and (ws / "a.txt").read_text() == "old\n"
    acpx("sessions", "close")


def test_an_image_a_plan_and_another_model(editor, gemini, ws):
    image = image_block()

    def choose(option, value):
        told = editor.call(
            "session/set_config_option", sessionId=editor.session, configId=option, value=value
        )
        return {each["id"]: each["currentValue"] for each in told["configOptions"]}

    choose("mode", "plan")
    assert choose("model", "gemini-other") == {"mode": "plan", "model": "gemini-other"}
    gemini.play(write("a", "x"), "The plan.")
    assert editor.prompt("plan this", image) == "end_turn" and tree(ws) == {}
    assert "inlineData" in gemini.sent() and "gemini-other" in gemini.paths[-1]
    assert "broken" in editor.prompt(image | {"data": "AAAA"})["message"]
    gemini.play("It is text.")
    editor.prompt("!touch made")
    assert tree(ws) == {}


def test_a_blocked_prompt_is_a_refusal(editor, gemini):
    gemini.play(
        Raw('data: {"promptFeedback": {"blockReason": "SAFETY"}}\n\n', 200, "text/event-stream")
    )
    assert editor.prompt("go") == "refusal" and "SAFETY" in editor.text()


def test_with_no_key_it_asks_to_authenticate(connect, ws, monkeypatch):
    key = os.environ["GEMINI_API_KEY"]
    monkeypatch.delenv("GEMINI_API_KEY")
    editor = connect()
    (method,) = editor.call("initialize", protocolVersion=1)["authMethods"]
    assert editor.call("session/new", cwd=str(ws), mcpServers=[])["code"] == -32000
    assert editor.call("authenticate", methodId=method["id"])["code"] == -32000
    put(Path.home(), {".config/corral/.env": f"GEMINI_API_KEY={key}"})
    assert editor.call("authenticate", methodId=method["id"]) == {}
    assert {each["category"] for each in editor.open(ws)["configOptions"]} == {"mode", "model"}


@linux_only
@pytest.mark.slow
def test_sigterm_ends_it_while_the_editor_has_stopped_reading():
    pipe = subprocess.PIPE
    with spawn("--acp", stdin=pipe, text=False) as process:
        request = {
            "jsonrpc": "2.0",
            "id": "x" * 200_000,
            "method": "initialize",
            "params": {"protocolVersion": 1},
        }
        process.stdin.write(json.dumps(request).encode() + b"\n")
        process.stdin.flush()
        os.read(process.stdout.fileno(), 1)  # the rest of the answer fills the pipe
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0


def test_the_editor_gets_the_servers_models_and_the_cost(editor, gemini):
    gemini.play("done")
    editor.prompt("go")
    editor.until(lambda: editor.of_kind("config_option_update"))
    assert "gemini-3.8-flash" in str(editor.of_kind("config_option_update"))
    assert editor.of_kind("usage_update")[-1]["cost"]["amount"] > 0


@linux_only
def test_trust_is_asked_for_at_the_first_prompt(connect, gemini, ws):
    hooks = {"hooks": {"UserPromptSubmit": [{"hooks": [{"command": "touch hooked"}]}]}}
    put(ws, {"corral.toml": 'check = "touch checked"', ".claude/settings.json": json.dumps(hooks)})
    editor = connect()
    editor.open(ws)
    editor.answers = ["allow_once"]
    gemini.play(write("a", "1"), "done", "again")
    assert editor.prompt("go") == editor.prompt("more") == "end_turn"
    (question,) = editor.questions
    assert "touch hooked" in question["toolCall"]["title"] and "Not trusted" not in editor.text()
    assert (ws / "hooked").exists() and (ws / "checked").exists()
