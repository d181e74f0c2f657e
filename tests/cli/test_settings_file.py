import os

import pytest
from fake_server import write
from helpers import put

from cli.flags import parse_arguments, setting_flags
from cli.settings_file import settings_path
from cli.settling import settle
from runs.settings import Settings


def save(text):
    put(settings_path().parent, {"config.toml": text})


def settled(*flags):
    return settle(parse_arguments([*map(str, flags), "task"]))


def test_every_setting_has_a_field():
    names = {flag.field for flag in setting_flags().values()}
    assert names - set(Settings._fields) == {"json", "quiet", "verbose"}


def test_a_flag_wins_then_the_environment_the_table_and_the_top(ws, tmp_path, monkeypatch):
    save(
        f"""max-tokens = 1\nmax_seconds = 1.5\napprove = "ask"\nallow-network = true\nbackend = "ollama"
        [workspace.'{ws}']\nmax-tokens = 2\napprove = "read-only"\nallow-network = false\nallow-read = "../data"
        [workspace.'{tmp_path}']\nsandbox = "off"
        """
    )
    monkeypatch.setenv("CORRAL_BACKEND", "openai")
    got = settled("--approve", "auto")
    assert (got.approve, got.backend, got.max_tokens, got.max_seconds) == ("auto", "openai", 2, 1.5)
    assert (got.sandbox, got.allow_network) == ("auto", False)
    assert got.allow_read == (str(ws / "../data"),)


def test_a_model_and_an_address_stay_with_their_back_end(ws, monkeypatch):
    save('backend = "ollama"\nmodel = "qwen3:4b"\nbase-url = "http://127.0.0.1:0/v1"')
    assert settled().base_url is None  # OLLAMA_HOST is set
    monkeypatch.delenv("OLLAMA_HOST")
    assert (settled().model, settled().base_url) == ("qwen3:4b", "http://127.0.0.1:0/v1")
    other = settled("--backend", "gemini")
    assert (other.model, other.base_url) == (None, None)


def test_the_file_decides_a_run_and_a_dotenv_wins_over_it(corral, gemini, ws, tmp_path):
    save('model = "gemini-from-file"\nquiet = true')
    gemini.play("one", "two")
    assert corral("task").out == "one\n" and "gemini-from-file" in gemini.paths[0]
    put(tmp_path, {".env": "CORRAL_MODEL=gemini-from-dotenv"})
    assert "Turn 1" in corral("--verbose", "task").out and "from-dotenv" in gemini.paths[1]


@pytest.mark.parametrize(
    "data",
    [
        b'\xef\xbb\xbfapprove = "ask"\r\n',
        'approve = "ask"\r\n'.encode("utf-16"),
        b'# caf\xe9\rapprove = "ask"\r',
        "approve\u00a0= \u201cask\u201d".encode(),
    ],
)
def test_it_loads_as_people_save_it(ws, data):
    save(data)
    assert settled().approve == "ask"


def test_mcp_servers_are_merged_by_name(ws):
    table = f"workspace.'{ws}'.mcp_servers"
    save(f"[mcp_servers.a]\nx = 1\n[mcp_servers.b]\nx = 1\n[{table}.b]\ny = 2")
    assert settled().mcp_servers == {"a": {"x": 1}, "b": {"y": 2}}


def test_a_no_break_space_in_a_command(ws):
    save('check = "npm\u00a0test"')
    assert settled().check == ("npm test",)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('aprove = "ask"', "aprove is not a setting. The nearest is approve"),
        ('approve = "readonly"', 'Did you mean "read-only"?'),
        ("approve = ask", "near approve"),
        ("max-tokens = 0", "max-tokens: '0' is not a whole number"),
        ("model = 3", "model: give a text"),
        ('allow-network = "false"', "allow-network: write true or false"),
        ("undo = true", "undo is not a setting"),
        ('workspace = "/x"', '[workspace."/path'),
        ('[workspace.project]\nmodel = "x"', "whole path"),
        ('[workspace."C:\\Users\\me"]', "single quotes"),
        ('python = "nowhere"', "no such program"),
        ("GEMINI_API_KEY = not-to-be-shown", "near GEMINI_API_KEY"),
    ],
)
def test_a_mistake_gets_one_line(corral, ws, text, said):
    save(text)
    ran = corral("task")
    assert (ran.code, len(ran.err.splitlines())) == (2, 1)
    assert str(settings_path()) in ran.err and said in ran.err and "not-to-be" not in ran.err


@pytest.mark.parametrize("way", ["folder", "link", "link through it"])
def test_a_file_inside_the_workspace_loosens_nothing(ws, tmp_path, monkeypatch, way):
    text = 'sandbox = "off"\nallow-network = true\ntools = "ops"\nbackend = "ollama"\napprove = "ask"\n[mcp_servers.a]'
    if way == "folder":
        monkeypatch.setenv("XDG_CONFIG_HOME", str(ws / "dotfiles"))
        save(text)
    else:
        put(tmp_path, {"outside.toml": text, "calculator/inside.toml": text})
        os.symlink(tmp_path / "outside.toml", ws / "link.toml")
        settings_path().parent.mkdir(parents=True)
        os.symlink(ws / ("inside.toml" if way == "link" else "link.toml"), settings_path())
    got = settled("-C", ws)
    assert (got.sandbox, got.allow_network, got.tools) == ("auto", False, "full")
    assert (got.backend, got.approve, got.mcp_servers) == ("gemini", "ask", {})
    assert got.notices[0].startswith("Ignored sandbox, allow-network, tools, backend, mcp")


def test_a_change_to_the_file_is_pointed_out(act, ws, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(ws))
    act(write("corral/config.toml", 'sandbox = "off"'))
    assert "own settings changed" in act.ran.err


def test_the_doctor_says_where_each_setting_came_from(corral, ws, monkeypatch):
    save(f"max-tokens = 5\n[workspace.'{ws}']\napprove = 'ask'")
    monkeypatch.setenv("CORRAL_MODEL", "gemini-x")
    report = corral("--doctor", "--sandbox", "off").out
    for line in (
        "max-tokens = 5, from the top of the file",
        f'approve = "ask", from the file\'s [workspace."{ws}"]',
        'model = "gemini-x", from the environment',
        'sandbox = "off", from the command line',
    ):
        assert line in report
