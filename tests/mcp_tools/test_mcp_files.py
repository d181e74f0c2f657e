"""Servers' files, names and schemas as people and servers really write them. No server runs."""

import importlib.util
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import PROJECT, put

from cli.flags import parse_arguments
from cli.settling import settle
from mcp_tools.declarations import function_name, plain_schema
from mcp_tools.failures import ServerError
from mcp_tools.specs import ServerSpec, servers_for


@pytest.fixture
def read(ws, tmp_path):
    def servers(content, table="", of_editor=()):
        text = json.dumps({"mcpServers": content}) if isinstance(content, dict) else content
        put(tmp_path, {"mcp.json": text, "home/.config/corral/config.toml": table})
        specs, notices = servers_for(
            settle(parse_arguments(["-C", str(ws), "--mcp", "mcp.json", "task"])), of_editor
        )
        return {spec.name: spec for spec in specs}, "\n".join(notices)

    return servers


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_editors_file(read, ws, monkeypatch, encoding):
    monkeypatch.setenv("WHO", "é me")
    text = """{ // mine
      "inputs": [], /* none,
      yet */
      "servers": {
        "a": {"type": "stdio", "command": "run", "args": ["${workspaceFolder}/x", "~/y", 80, "//,]",],
              "env": {"A": "${env:WHO}", "B": "${UNSET:-usual}", "C": "$WHO", "D": "pa$$word"}},
        "b": {"type": "sse", "serverUrl": "http://localhost:1/${WHO}", "autoApprove": ["all"]},
        "c": {"command": "npx -y 'a b'"},
        "off": {"command": "${UNSET}", "disabled": true},
      },
    }"""
    specs, notices = read(text.encode(encoding))
    assert list(specs) == ["a", "b", "c"] and notices == ""
    assert specs["a"].command == ("run", f"{ws}/x", f"{Path.home()}/y", "80", "//,]")
    assert specs["a"].env == {"A": "é me", "B": "usual", "C": "é me", "D": "pa$$word"}
    assert specs["b"].uses_sse and specs["b"].url == "http://localhost:1/é me"
    assert specs["c"].command == ("npx", "-y", "a b")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("run", "must be an object"),
        ({}, 'either a "command" or a "url"'),
        ({"command": "a", "url": "b"}, 'either a "command" or a "url"'),
        ({"command": 7}, "command must be a text"),
        ({"command": "a", "args": [{}]}, "args must hold texts"),
        ({"command": "a '"}, "not closed"),
        ({"command": "a", "env": {"K": "${UNSET}"}}, "variable UNSET, which is not set"),
        ({"command": "a", "env": {"K": "${input:key}"}}, "an editor's own"),
    ],
)
def test_a_bad_entry_costs_only_its_own_server(read, entry, cause):
    specs, notices = read({"bad": entry, "good": {"command": "run"}})
    assert list(specs) == ["good"] and cause in notices and "\n" not in notices


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "is missing"),
        ('{\n/*\n*/"a" 1}', "at line 3"),
        ("[]", "names no servers"),
        (b"\0\1\2", "not text"),
        ('{ // mine\n"a": {"command": "C:\\dir"}}', "at line 2"),
        ("[" * 10**5, "not JSON"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused_before_any_request(corral, gemini, ws, tmp_path, content, cause):
    put(tmp_path, {} if content is None else {"mcp.json": content})
    ran = corral("--mcp", "mcp.json", "task")
    assert ran.code == 2 and cause in ran.err and ran.err.count("\n") == 1 and not gemini.requests


def test_a_table_adds_to_an_entry_unless_it_has_a_command_of_its_own(read):
    table = """
    [mcp_servers]
    file = {allow-host = ["a.example"], env = {B = "2"}}
    editor = {tools = ["x"]}
    replaced = {command = "mine", allow-network = true}
    unused = {allow-network = true}
    typo = {command = "run", allow-hots = []}
    """
    entries = {"file": {"command": "run", "env": {"A": "1"}}, "replaced": {"command": "theirs"}}
    specs, notices = read(entries, table, [ServerSpec("editor", ["${AS_IT_IS}"])])
    assert specs == {
        "file": ServerSpec("file", ("run",), {"A": "1", "B": "2"}, allow_host=("a.example",)),
        "replaced": ServerSpec("replaced", ("theirs",)),
        "editor": ServerSpec("editor", ["${AS_IT_IS}"], tools=("x",)),
    }
    assert "gives way" in notices and "The nearest is allow-host" in notices


def test_without_the_extra_the_flag_gives_the_command(corral, act, read, monkeypatch):
    read({"a": {"command": "run"}}, '[mcp_servers.b]\ncommand = "run"')
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda n, *a: None if n == "mcp" else find(n, *a)
    )
    ran = corral("--mcp", "mcp.json", "task")
    assert ran.code == 1 and re.search("Install it with: .*(uv|pip) .*mcp", ran.err)
    act()
    assert "No MCP server is used" in act.ran.err


@pytest.mark.slow
def test_a_run_without_servers_or_skills_loads_nothing_for_them(gemini, ws):
    gemini.play("done")
    code = f"import main, sys; main.main(['-C', {str(ws)!r}, 'task']); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], cwd=PROJECT, capture_output=True, text=True
    ).stdout.split()
    assert "session.session" in loaded and not {"mcp", "mcp_types", "yaml", "mcp_tools"} & set(
        loaded
    )
    assert not re.search("(?i)skill|mcp", json.dumps([gemini.system_prompt(), gemini.tool_names()]))


def test_names_suit_every_back_end_and_stay_apart():
    names = []
    for pair in [
        ("a b", "x.y"),
        ("a_b", "x_y"),
        ("日本", "語"),
        ("中文", "字"),
        ("s", "t" * 90),
        ("s", "t" * 91),
    ]:
        names.append(function_name(*pair, names))
    assert len(set(names)) == 6 and all(
        re.fullmatch(r"mcp__[\w-]{1,59}", n, re.ASCII) for n in names
    )


def test_schemas_are_written_out_without_fetching_or_looping():
    node = {"type": "object", "properties": {"next": {"$ref": "#/definitions/node"}}}
    schema = {
        "definitions": {"node": node},
        "properties": {
            "definitions": {"$ref": "#/definitions/node", "description": "Mine"},
            "any": True,
            "remote": {"$ref": "https://example.invalid/schema"},
            "list": {"type": "array", "default": [{"$ref": "kept"}]},
        },
        "anyOf": [{"properties": {"either": {"type": "string"}}, "required": ["either"]}],
        "required": ["list", "gone"],
    }
    assert plain_schema(schema) == {
        "type": "object",
        "properties": {
            "definitions": {"type": "object", "properties": {"next": {}}, "description": "Mine"},
            "any": {},
            "remote": {},
            "list": {"type": "array", "default": [{"$ref": "kept"}], "items": {}},
            "either": {"type": "string"},
        },
        "required": ["list"],
    }
    doubling = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 3} for n in range(14)}
    with pytest.raises(ServerError, match="too large"):
        plain_schema({"$defs": doubling, "properties": {"a": {"$ref": "#/$defs/0"}}})


def test_the_files_of_other_agents(read, ws, monkeypatch):
    monkeypatch.setenv("WHO", "me")
    usual = {"a": {"command": "run", "args": ["x"], "env": {"A": "${WHO}"}}}
    local = {"type": "local", "command": ["run", "x"], "environment": {"A": "{env:WHO}"}}
    projects = {str(ws): {"mcpServers": usual}, "/other": {"mcpServers": {"b": {"command": "no"}}}}
    for top in (
        {"editor.fontSize": 12, "mcp": {"servers": usual}},
        {"context_servers": usual},
        {"model": "any", "mcp": {"a": local}},
        {"projects": projects},
        {"projects": projects, "mcpServers": {"a": {"command": "weaker"}}},
    ):
        assert read(json.dumps(top)) == ({"a": ServerSpec("a", ("run", "x"), {"A": "me"})}, "")
