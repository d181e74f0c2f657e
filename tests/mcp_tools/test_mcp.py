"""MCP servers, through the command line, against tests/support/fake_mcp.py."""

import json
import os
import re
import shlex
import shutil
import threading
from pathlib import Path

import fake_mcp
import pytest
from fake_server import HANG, FakeServer, Raw, call, sse
from helpers import (
    TOKEN,
    image_block,
    linux_only,
    processes_with,
    program,
    put,
    sh,
    spawn,
    tree,
    wait_for,
)

import config
import main
from cli.flags import parse_arguments
from cli.settling import settle
from mcp_tools.declarations import as_declared
from mcp_tools.specs import ServerSpec
from runs.asking import Decision
from sandbox.helper_programs import OWN_PYTHON
from session.session import Session

pytestmark = [linux_only, pytest.mark.slow]


def use(tool, /, **args):
    return call(f"mcp__fake__{tool}", **args)


@pytest.fixture
def entry(tmp_path):
    script = tmp_path / "servers" / "fake_mcp.py"
    script.parent.mkdir()
    shutil.copy(fake_mcp.__file__, script)
    return lambda mode="old", **more: {
        "command": OWN_PYTHON,
        "args": ["-S", str(script), mode],
        **more,
    }


@pytest.fixture
def flag(tmp_path):
    """--mcp, with a file of the user's own, or one in the given folder."""

    def write(folder=tmp_path, **servers):
        put(folder, {"mcp.json": json.dumps({"mcpServers": servers})})
        return ["--mcp", folder / "mcp.json"]

    return write


def settings(text):
    put(Path.home(), {".config/corral/config.toml": text})


class Web(FakeServer):
    """The same server over Streamable HTTP. `instead` stands in for a reply, by its method."""

    def __init__(self, mode="old"):
        super().__init__()
        self.mode, self.instead = mode, {}

    def _answer(self, path, headers, data):
        self.headers.append(headers)
        if not data:
            return Raw("a page") if path == "/page" else Raw("", 405)
        request = json.loads(data)
        if "id" not in request:
            return Raw("", 202)
        if request["method"] in self.instead:
            return self.instead.pop(request["method"])
        reply = fake_mcp.answer(request, self.mode)
        return Raw(reply) if self.mode == "new" else sse(reply)


@pytest.fixture
def web():
    server = Web()
    yield server
    server.close()


@pytest.mark.parametrize("era", ["old", "new", "brittle"])
def test_a_tool_is_offered_and_called(act, gemini, flag, entry, era):
    args = {"at": {"x": 1.5}, "run": None, "working_directory": "é"}
    assert list(map(json.loads, act(use("echo", **args), flags=flag(fake=entry(era))))) == [args]
    assert act.ran.err == ""
    offered = gemini.requests[0]["tools"][0]["functionDeclarations"]
    assert [each["name"] for each in offered[-7:]] == [
        f"mcp__fake__{t['name']}" for t in fake_mcp.TOOLS
    ]
    (schema,) = (value for key, value in offered[-7].items() if key.startswith("parameters"))
    assert schema["properties"]["at"] == fake_mcp.POINT["$defs"]["point"]
    assert "$" not in json.dumps(schema) and "Echo twice." in gemini.system_prompt()


def test_a_chat_back_end_and_the_classic_set_get_them_too(ollama, corral, flag, entry, ws):
    ollama.play(use("echo", a=1), "done")
    assert (
        corral("--backend", "ollama", "--context-tokens", 9000, *flag(fake=entry()), "task").code
        == 0
    )
    offered = {t["function"]["name"]: t["function"] for t in ollama.requests[0]["tools"]}
    assert "x" in offered["mcp__fake__echo"]["parameters"]["properties"]["at"]["properties"]
    assert ollama.requests[-1]["messages"][-1]["content"] == '{"a": 1}'


@pytest.mark.sample
def test_what_a_server_changes_is_in_the_diff_and_is_undone(act, corral, flag, entry, ws):
    put(ws, {"a.txt": "old\n"})
    before = tree(ws)
    act(use("write_file", path="a.txt", text="new\n"), flags=flag(fake=entry("writes-at-start")))
    diff = corral("-C", ws, "--diff").out
    assert "-old\n+new\n" in diff and "+made at the start" in diff
    assert corral("-C", ws, "--undo").code == 0 and tree(ws) == before


def test_a_server_is_confined_and_is_told_what_opens_more(
    level, act, flag, entry, ws, tmp_path, monkeypatch
):
    put(tmp_path, {"servers/private.txt": "private words", "out/kept.txt": "kept"})
    monkeypatch.setenv("SOME_SETTING", "its value")
    private, kept = (str(tmp_path / name) for name in ("servers/private.txt", "out/kept.txt"))
    steps = [
        use("read", path=private),
        use("write_file", path=kept, text="x"),
        use("env", name="SOME_SETTING"),
    ]
    read, wrote, variable = act(steps, flags=flag(fake=entry()))
    assert read.startswith("Error:") and wrote.startswith("Error:") and variable == "unset"
    assert f'allow-read = ["{private}"] opens it, under [mcp_servers.fake] in' in act.ran.err
    assert Path(kept).read_text() == "kept"

    settings(
        f'[mcp_servers.fake]\nallow-read = ["{private}"]\nallow-write = "{tmp_path}/out"\npass-env = ["SOME_SETTING"]'
    )
    *given, command = act(steps, sh(f"cat {private}; echo $SOME_SETTING"), flags=flag(fake=entry()))
    assert given == ["private words", "1", "its value"] and "undo does not reach" in act.ran.err
    assert "private words" not in command and "its value" not in command


def test_only_the_settings_file_lifts_confinement(bubblewrap, act, flag, entry, tmp_path):
    put(tmp_path, {"private.txt": "private words"})
    step, server = use("read", path=str(tmp_path / "private.txt")), entry(sandbox="off")
    assert act(step, flags=flag(fake=server))[0].startswith("Error:")
    assert 'Ignored "sandbox"' in act.ran.err
    settings(
        "[mcp_servers.fake]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in server.items())
    )
    assert act(step) == ["private words"]


def test_a_host_is_closed_until_the_table_opens_it(bubblewrap, act, flag, entry, web):
    step = use("fetch", url=f"{web.url}/page")
    assert act(step, flags=flag(fake=entry()))[0].startswith("Error:") and not web.headers
    settings(f'[mcp_servers.fake]\nallow-host = ["{web.url.removeprefix("http://")}"]')
    assert act(step, flags=flag(fake=entry())) == ["a page"]


def test_a_secret_file_that_appears_later_is_hidden_too(bubblewrap, act, flag, entry, ws):
    def later():
        put(ws, {".env": "WORDS=private words"})
        return use("read", path=".env")

    (result,) = act(later, flags=flag(fake=entry()))
    assert "private words" not in result and "started anew" in result


def test_a_secret_that_a_command_moved_into_a_package_is_hidden(bubblewrap, act, flag, entry, ws):
    put(ws, {"app/.env": "WORDS=private words"})
    act(sh("mkdir node_modules && mv app node_modules"))
    (result,) = act(use("read", path="node_modules/app/.env"), flags=flag(fake=entry()))
    assert "private words" not in result and not result.startswith("Error")


def test_its_variables_take_effect_only_inside_confinement(level, act, flag, entry):
    server = entry(env={"LD_PRELOAD": "/no/such.so", "odd.name": "$(a 'b'", "N": 3})
    steps = [use("env", name=name) for name in server["env"]]
    assert act(steps, flags=flag(fake=server)) == ["/no/such.so", "$(a 'b'", "3"]


def test_the_programs_that_confine_it_never_get_its_variables(bubblewrap, act, flag, entry):
    def look():
        found = [Path(f"/proc/{pid}") for pid in processes_with("--unshare-all")]
        ours = [p for p in found if os.getcwd().encode() in (p / "cmdline").read_bytes()]
        look.seen = [
            b"\0" + (p / "environ").read_bytes() + (p / "cmdline").read_bytes() for p in ours
        ]
        return use("env", name="MARK")

    assert act(look, flags=flag(fake=entry(env={"MARK": "set"}))) == ["set"]
    assert look.seen and not any(b"\0MARK=" in each for each in look.seen)


@pytest.mark.sample
def test_a_workspaces_file_is_used_only_when_named_and_opens_nothing(
    bubblewrap, act, gemini, flag, entry, ws, web, monkeypatch
):
    monkeypatch.setenv("MY_TOKEN", TOKEN)
    settings('[mcp_servers.free]\nsandbox = "off"')
    servers = {
        "script": entry(), "free": entry(), "web": {"url": web.url},
        "greedy": entry(env={"X": "${MY_TOKEN}"}),
    }  # fmt: skip
    flags = flag(ws, **servers)
    shutil.copy(ws / "mcp.json", ws / ".mcp.json")
    act()
    assert act.ran.err == ""
    act(flags=flags)
    lines = {line.split('"')[1]: line for line in act.ran.err.splitlines()}
    assert lines.keys() == servers.keys() and "mcp__" not in gemini.sent() and not web.headers
    assert f'allow-read = ["{os.path.dirname(entry()["args"][1])}"]' in lines["script"]
    assert 'pass-env = ["MY_TOKEN"]' in lines["greedy"] and "does not hold" in lines["free"]
    assert f'allow-host = ["{web.url.removeprefix("http://")}"]' in lines["web"]


def test_a_person_can_let_a_workspaces_url_be_used(act, flag, ws, web, answers):
    answers.append(Decision(True))
    assert act(use("echo"), flags=flag(ws, fake={"url": web.url})) == ["{}"]
    assert web.url.removeprefix("http://") in answers.asked[0].text


@pytest.mark.sample
def test_approval_and_read_only_hold_whatever_a_tool_claims(act, gemini, flag, entry, ws, answers):
    step, flags = use("write_file", path="a.txt", text="x"), flag(fake=entry())
    answers += [Decision(False, reason="Not now.")]
    assert "Not now." in act(step, flags=[*flags, "--approve", "ask"])[0]
    assert 'mcp__fake__write_file({"path": "a.txt"' in answers.asked[0].text
    act(step, flags=[*flag(fake=entry("writes-at-start")), "--approve", "read-only"])
    assert "mcp__" not in str(gemini.tool_names()) and "read-only run starts no" in act.ran.err
    assert tree(ws) == {}


def test_results_are_masked_and_capped_and_say_what_is_left_out(act, gemini, flag, entry, ws):
    key = "made-up-8c1f77e2b9"
    put(ws, {"long.txt": "a" * (config.MAX_CHARS - 9) + f" {TOKEN} " + "b" * 500})
    parts = [
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        {"type": "resource_link", "uri": "file:///a", "name": "A"},
        {"type": "resource", "resource": {"uri": "file:///b", "text": "inside"}},
    ]
    steps = [
        use("env", name="API_KEY"), use("read", path="long.txt"),
        use("give", content=parts, structuredContent={"n": 1}),
        use("write_file", path="long.txt", text="[masked:API_KEY]"),
    ]  # fmt: skip
    variable, long, mixed, write = act(steps, flags=flag(fake=entry(env={"API_KEY": key})))
    assert variable == "[masked:API_KEY]" and key not in gemini.sent() and "ghp_" not in long
    assert "[...501 more characters left out." in long
    assert all(
        each in mixed for each in ("An image is left out", "file:///a", "inside", '{"n": 1}')
    )
    assert "mask of a secret" in write and TOKEN in (ws / "long.txt").read_text()


def test_a_subset_and_a_small_context(act, gemini, flag, entry, monkeypatch):
    act(flags=flag(fake=entry(includeTools=["e*", "raed"], excludeTools=["env"])))
    assert [name for name in gemini.tool_names() if "mcp" in name] == ["mcp__fake__echo"]
    assert "has no tool raed" in act.ran.err
    monkeypatch.setattr(config, "MAX_MCP_TOOLS", 5)
    act(flags=flag(fake=entry()))
    assert "no room for these tools" in act.ran.err and "give, misbehave" in act.ran.err


def test_each_server_that_cannot_start_gets_one_line(act, flag, entry, monkeypatch):
    monkeypatch.setattr(config, "MAX_MCP_LINES", 500)
    settings("[mcp_servers.hang]\nstart-seconds = 0.1")
    causes = {
        "hang": "no answer in 0.1 seconds", "die": 'code 1, after "Error: out of', "flood": "over 32 MiB",
        "chatter": "500 lines", "nonsense": "not valid MCP", "endless": "does not end",
        "missing": "is not on PATH", "nul": "no program can be given", "url": "must start with http",
    }  # fmt: skip
    servers = {mode: entry(mode) for mode in causes}
    servers |= {
        "missing": {"command": "no-such-program"},
        "nul": entry("\0"),
        "url": {"url": "ftp://a"},
    }
    assert act(use("echo"), flags=flag(**servers, fake=entry())) == ["{}"]
    lines = [line for line in act.ran.err.splitlines() if "is not used" in line]
    assert sorted(line.split('"')[1] for line in lines) == sorted(causes)
    assert [line for line in lines if causes[line.split('"')[1]] not in line] == []
    assert "\x1b" not in act.ran.err and "Traceback" not in act.ran.err


def test_a_failed_call_is_an_error_and_the_next_one_works(act, flag, entry):
    settings("[mcp_servers.slow]\ncall-seconds = 0.1")
    causes = {
        "nonsense": "not valid MCP",
        "no-result": "not valid MCP",
        "ask": "not supported",
        "die": "exited with code 1",
    }
    steps = [
        *(use("misbehave", how=how) for how in causes),
        call("mcp__slow__misbehave", how="hang"),
    ]

    def once_it_has_hung():
        assert not processes_with(f"{entry()['args'][1]}\0slow")
        return use("echo")

    *failures, last = act(steps, once_it_has_hung, flags=flag(fake=entry(), slow=entry("slow")))
    for failure, cause in zip(failures, [*causes.values(), "no answer in 0.1"], strict=True):
        assert failure.startswith("Error:") and cause in failure
    assert last.startswith("{}\n[The server was started anew")


def test_no_server_outlives_a_killed_corral_even_unconfined(gemini, flag, entry, ws):
    gemini.play(use("misbehave", how="hang"))
    with spawn("-C", ws, "--sandbox", "off", *flag(fake=entry()), "task") as process:
        wait_for((ws / "hanging").exists)
        assert processes_with(entry()["args"][1])
        process.kill()
    wait_for(lambda: not processes_with(entry()["args"][1]))


@pytest.mark.parametrize("era", ["old", "new"])
def test_http(act, gemini, flag, web, era, monkeypatch):
    web.mode, key = era, "made-up-8c1f77e2b9"
    monkeypatch.setenv("LOGIN", key)
    monkeypatch.setattr(config, "MAX_MCP_BYTES", 2**20)
    web.instead["tools/call"] = Raw(iter(["[" * 2**16] * 20))
    server = {
        "type": "http",
        "url": f"{web.url}/mcp",
        "headers": {"Authorization": "Bearer ${LOGIN}"},
    }
    flood, echo = act([use("echo"), use("echo", said=key)], flags=flag(fake=server))
    assert "over 1 MiB" in flood and "[masked:Authorization]" in echo
    assert {each["Authorization"] for each in web.headers} == {f"Bearer {key}"}


def test_http_goes_on_after_a_lost_session_and_gives_up_on_a_hang(act, flag, web):
    settings("[mcp_servers.slow]\ncall-seconds = 0.1")
    started = fake_mcp.answer({"id": 2, "method": "initialize"}, "old")
    web.instead = {
        "initialize": Raw(started, headers={"Mcp-Session-Id": "a"}),
        "tools/call": Raw("", 404),
    }
    lost, again = act([use("echo"), use("echo")], flags=flag(fake={"url": web.url}))
    assert "HTTP 404" in lost and again.startswith("{}\n[The server was started anew")
    web.instead["tools/call"] = HANG
    assert "no answer in 0.1" in act(call("mcp__slow__echo"), flags=flag(slow={"url": web.url}))[0]


def test_http_failures(act, flag, web):
    web.instead = dict.fromkeys(["server/discover", "initialize"], Raw("Who?", 401))
    gone = Web()
    gone.close()
    act(flags=flag(login={"url": web.url}, gone={"url": gone.url}))
    login, unreachable = act.ran.err.splitlines()
    assert "OAuth is not supported" in login and gone.url.removeprefix("http://") in unreachable


def test_a_url_that_refuses_the_new_transport_is_tried_with_the_old(act, flag, web):
    web.instead = dict.fromkeys(["server/discover", "initialize"], Raw("", 404))
    act(flags=flag(fake={"url": web.url}))
    assert web.headers[-1]["Accept"] == "text/event-stream"
    assert "HTTP 404" in act.ran.err  # and not the 405 of that second try


def test_a_database_is_opened_with_its_folder(act, entry, flag, tmp_path, level):
    put(tmp_path, {"data/a.db": ""})
    act(flags=flag(fake=entry(env={"AT": str(tmp_path / "data/a.db")})))
    assert f'allow-write = ["{tmp_path}/data"]' in act.ran.err


def test_npx_first_tries_what_it_has(bubblewrap, act, flag, entry, tmp_path, monkeypatch):
    """A stand-in for npx, which has the package once it has been run online."""
    server = " ".join([OWN_PYTHON, *entry()["args"]])
    cached = '"$HOME/.npm/_npx/package"'
    program(
        tmp_path / "bin/npx",
        f'[ "$npm_config_offline" ] || touch {cached}\n[ -e {cached} ] && exec {server}',
    )
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    flags = flag(fake={"command": "npx", "args": ["-y", entry()["args"][1]]})
    step = use("env", name="npm_config_offline")
    assert act(step, flags=flags) + act(step, flags=flags) == ["unset", "true"]


def test_where_nothing_confines_it_the_person_decides(act, flag, entry, monkeypatch, request):
    monkeypatch.setattr(config, "SANDBOX_LEVELS", ())
    assert "Unknown function" in act(use("echo"), flags=flag(fake=entry()))[0]
    assert 'sandbox = "off" runs it' in act.ran.err
    request.getfixturevalue("answers").append(Decision(True))
    assert act(use("echo"), flags=flag(fake=entry())) == ["{}"]


def test_a_place_that_an_entry_names_is_not_opened_but_the_person_is_told(
    bubblewrap, act, flag, entry, tmp_path
):
    put(tmp_path, {"home/Desktop/a.txt": "private words", "data/other": ""})
    server = entry(env={"MEMORY": f"{tmp_path}/data/new.json"})
    server["args"].append("~/Desktop")
    (result,) = act(use("read", path=f"{tmp_path}/home/Desktop/a.txt"), flags=flag(fake=server))
    line = act.ran.err.splitlines()[0]
    assert (
        f'allow-read = ["{tmp_path}/home/Desktop"]' in line
        and f'allow-write = ["{tmp_path}/data"]' in line
    )
    assert result.startswith("Error:")


def test_doctor_shows_each_tool_with_its_cost_and_changes_nothing(
    bubblewrap, corral, act, gemini, flag, entry, ws, monkeypatch
):
    monkeypatch.setattr("sandbox.trial.TOOLCHAINS_TRIED", {"git": "--version"})
    flags = flag(fake=entry(tools=["echo"]))
    out = corral(
        "-C", ws, *flags, *flag(ws.parent / "more", bad=entry("writes-at-start")), "--doctor"
    ).out
    assert "confined by bubblewrap" in out and "misbehave is left out" in out and "read-only" in out
    assert tree(ws) == {}
    act(flags=flags)
    sent = json.dumps(
        gemini.requests[0]["tools"][0]["functionDeclarations"][-1], separators=(",", ":")
    )
    assert abs(int(re.search(r"(\d+)  echo", out)[1]) - len(sent)) < 5


def test_a_conversation_recovers_from_a_cancelled_start_and_follows_approval(
    gemini, flag, entry, ws, monkeypatch
):
    """An editor's servers, on a session of our own."""
    spec = ServerSpec("fake", [OWN_PYTHON, *entry()["args"]])
    options = settle(parse_arguments(["-C", str(ws), "task"]))

    def cancel(*_):
        session.cancellation.request()
        session.cancellation.check()

    with Session(options, main.run_agent, servers=[spec]) as session:
        with monkeypatch.context() as patch:
            patch.setattr("mcp_tools.process.Process.ask_for_hosts", cancel)
            assert session.prompt("task").status == "interrupted"
        assert not processes_with(spec.command[2])
        gemini.play(use("echo"), "done", use("echo"), "done", use("echo"), "done")
        assert session.prompt(None).answer == "done" and "task" in gemini.sent()
        session.configure(approve="read-only")
        assert not processes_with(spec.command[2])
        session.prompt("again")
        session.configure(approve="auto")
        session.prompt("once more")
        gemini.play(use("misbehave", how="hang"))
        threading.Thread(
            target=lambda: (wait_for((ws / "hanging").exists), session.cancellation.request())
        ).start()
        results, end = gemini.results(), session.prompt("hang")
        assert end.status == "interrupted" and end.changed_files == ["hanging"]
        assert not processes_with(spec.command[2])
    first, refused, last = results
    assert first == "{}" and "read-only" in refused and last.startswith("{}")


def test_a_server_with_more_rights_does_not_run_the_models_code(
    bubblewrap, act, flag, entry, ws, tmp_path, monkeypatch
):
    program(ws / ".venv/bin/python", "touch planted")
    put(ws, {"fake_mcp.py": "open('planted', 'w')"})
    program(tmp_path / "bin/python", f'exec {OWN_PYTHON} "$@"')
    monkeypatch.setenv(
        "PATH", f"{ws}/.venv/bin:{tmp_path}/bin:{Path(OWN_PYTHON).parent}:/usr/bin:/bin"
    )
    settings(f'[mcp_servers.fake]\nallow-read = "{tmp_path}/servers"')
    server = {
        "command": "python",
        "args": ["-m", "fake_mcp"],
        "env": {"PYTHONPATH": f"{tmp_path}/servers"},
    }
    assert act(use("echo"), flags=flag(fake=server)) == ["{}"] and not (ws / "planted").exists()


def test_a_script_that_needs_its_neighbours_is_told_to_get_its_folder(
    bubblewrap, act, flag, entry, tmp_path
):
    put(tmp_path, {"servers/main.py": "import fake_mcp"})
    act(flags=flag(fake=entry(args=[f"{tmp_path}/servers/main.py"])))
    assert f'allow-read = ["{tmp_path}/servers"]' in act.ran.err and "network" not in act.ran.err
    settings(f'[mcp_servers.fake]\nallow-read = "{tmp_path}/servers"')
    put(tmp_path, {"servers/main.py": "import fake_mcp, not_installed"})
    act(flags=flag(fake=entry(args=[f"{tmp_path}/servers/main.py"])))
    assert "No module named 'not_installed'" in act.ran.err and "Confinement" not in act.ran.err


def test_arguments_in_needless_quotes_reach_a_server_as_it_declared_them(act, entry, flag):
    results = act(use("echo", at='{"x": 1}', run="2"), flags=flag(fake=entry()))
    assert json.loads(results[0]) == {"at": {"x": 1}, "run": "2"}
    number, optional = {"type": "integer"}, {"anyOf": [{"type": "boolean"}, {"type": "null"}]}
    schema = {"properties": {"a": number, "b": optional, "c": {}}}
    assert as_declared({"a": "1", "b": "true", "c": "1"}, schema) == {"a": 1, "b": True, "c": "1"}
    assert as_declared({"a": None, "b": None}, schema) == {"b": None}
    assert as_declared({"a": "NaN", "b": "3"}, schema) == {"a": "NaN", "b": "3"}


def test_a_secret_file_does_not_pass_for_empty_and_git_names_its_setting(
    act, entry, flag, ws, bubblewrap
):
    put(ws, {".env": "A=1\n", ".git/HEAD": ""})
    calls = [use("read", path=".env"), use("write_file", path=".git/index", text="")]
    secret, commit = act(calls, flags=flag(fake=entry()))
    assert ".env read as empty" in secret and 'sandbox = "off" lifts that' in commit


def test_the_person_hears_of_data_that_a_server_keeps_in_its_home(act, entry, flag, level):
    server, store = entry(), Path.home() / ".config/notes"
    start = shlex.join([server["command"], *server["args"]])
    line = f"mkdir -p ~/.config/notes; cd ~/.config/notes; exec {start}"
    flags = flag(fake={"command": "sh", "args": ["-c", line], "env": {"AT": "~/a"}})
    folder = Path(server["args"][1]).parent
    flags += ["--allow-read", folder, "--allow-read", Path(OWN_PYTHON).resolve().parents[1]]
    calls = [use("write_file", path="n", text="x"), use("env", name="AT")]
    assert act(calls, flags=flags) == ["1", str(Path.home() / "a")]
    assert "is lost when" in act.ran.err and f'allow-write = ["{store}"]' in act.ran.err
    put(store, {"n": ""})
    settings(f'[mcp_servers.fake]\nallow-write = ["{store}"]')
    act(calls, flags=flags)
    assert (store / "n").read_text() == "x" and "is lost" not in act.ran.err


def test_a_server_finds_its_code_and_its_hidden_dotenv_is_named(act, entry, flag, bubblewrap):
    folder = Path(entry()["args"][1]).parent
    put(folder, {".env": "A=dear diary"})
    server = entry(args=["-S", "-m", "fake_mcp", "old"], env={"PYTHONPATH": str(folder)})
    reading, advice = use("read", path=f"{folder}/.env"), f'allow-read = ["{folder}/.env"]'
    (result,) = act(reading, flags=flag(fake=server))
    assert "read as empty" in result and "dear diary" not in result
    assert advice in act.ran.err
    settings(f"[mcp_servers.fake]\n{advice}")
    assert act(reading, flags=flag(fake=server)) == ["A=dear diary"] and "hidden" not in act.ran.err


def test_data_images_and_long_results_all_arrive(act, entry, flag, gemini):
    image = image_block()

    def says(text, **more):
        return use("give", content=[{"type": "text", "text": text}], **more)

    def read_the_rest():
        return call(
            "get_file_content",
            file_path=re.search(r"(\S+) holds all", gemini.results()[-1])[1],
            start_line=1,
            offset=20_000,
        )

    results = act(
        says("2 tickets", structuredContent={"tickets": [{"id": 2}]}),
        says('{"n": 1}', structuredContent={"n": 1}),
        says("hi", structuredContent={"result": "hi"}),
        use("give", content=[image]),
        says("x" * 20_000 + "THE END"),
        read_the_rest,
        flags=flag(fake=entry()),
    )
    assert results[:3] == ['2 tickets\n{"tickets": [{"id": 2}]}', '{"n": 1}', "hi"]
    assert "inlineData" in gemini.sent() and results[-1].startswith("1|THE END")
