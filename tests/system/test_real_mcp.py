"""Real MCP servers by their makers, and the official conformance suite, on a scripted model.

.ci/mcp installs them, names their folder in CORRAL_TESTS_MCP, and runs this with loopback only.
"""

import functools
import http.server
import json
import os
import shlex
import socket
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import fake_mcp
import pytest
from fake_server import call
from helpers import PROJECT, commit, program, put, tree, wait_for

REAL = Path(os.environ.get("CORRAL_TESTS_MCP", ""))
NODE, PYTHON = REAL / "node_modules/.bin", REAL / "python/bin"
pytestmark = pytest.mark.skipif(
    "CORRAL_TESTS_MCP" not in os.environ, reason="needs real MCP servers; .ci/mcp installs them"
)


@pytest.fixture(autouse=True)
def loopback_only():
    """Some of these listen on every interface."""
    assert Path("/proc/net/route").read_text().count("\n") <= 1, "run this through .ci/mcp"


@pytest.fixture
def flag(tmp_path):
    def write(**servers):
        put(tmp_path, {"mcp.json": json.dumps({"mcpServers": servers}, default=str)})
        return ["--mcp", tmp_path / "mcp.json"]

    return write


def test_time_and_git_in_the_new_era(act, corral, flag, ws):
    commit(ws, {"a.txt": "one\n"})
    put(ws, {"a.txt": "two\n"})
    flags = flag(
        time={"command": PYTHON / "mcp-server-time"},
        git={"command": PYTHON / "python", "args": ["-m", "mcp_server_git"]},
    )
    time, diff, add = act(
        [
            call(
                "mcp__time__convert_time",
                source_timezone="UTC",
                time="12:00",
                target_timezone="Asia/Tokyo",
            ),
            call("mcp__git__git_diff_unstaged", repo_path=str(ws)),
            call("mcp__git__git_add", repo_path=str(ws), files=["a.txt"]),
        ],
        flags=flags,
    )
    assert (
        "T21:00" in time
        and "+two" in diff
        and add.startswith("Error:")
        and ".git is read-only" in add
    )
    assert corral("-C", ws, *flags, "--doctor").out.count("protocol 2026-07-28, confined") == 2


def test_a_server_that_crashes_when_asked_for_the_new_era(act, flag):
    server = {"command": REAL / "early/bin/mcp-server-time", "args": ["--local-timezone", "UTC"]}
    (time,) = act(
        call("mcp__time__get_current_time", timezone="Asia/Tokyo"), flags=flag(time=server)
    )
    assert "+09:00" in time and act.ran.err == ""


def test_filesystem_in_the_old_era_is_confined_and_undone(level, act, corral, flag, ws, tmp_path):
    put(tmp_path, {"calculator/a.txt": "one\n", "private/b.txt": "private words"})
    before = tree(ws)
    flags = flag(
        fs={"command": NODE / "mcp-server-filesystem", "args": [".", tmp_path / "private"]}
    )
    *_, outside = act(
        call(
            "mcp__fs__edit_file", path=f"{ws}/a.txt", edits=[{"oldText": "one", "newText": "two"}]
        ),
        call("mcp__fs__move_file", source=f"{ws}/a.txt", destination=f"{ws}/b.txt"),
        call("mcp__fs__read_text_file", path=f"{tmp_path}/private/b.txt"),
        flags=flags,
    )
    assert outside.startswith("Error:") and f'allow-read = ["{tmp_path}/private"]' in act.ran.err
    assert (ws / "b.txt").read_text() == "two\n"
    assert corral("-C", ws, "--undo").code == 0 and tree(ws) == before
    assert "protocol 2025-11-25, confined" in corral("-C", ws, *flags, "--doctor").out


@pytest.mark.parametrize("transport", ["stdio", "streamableHttp", "sse"])
def test_every_kind_of_result(act, gemini, flag, transport, request):
    everything = NODE / "mcp-server-everything"
    server = {"command": everything}
    if transport != "stdio":
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        process = subprocess.Popen([everything, transport], env=os.environ | {"PORT": str(port)})
        request.addfinalizer(lambda: (process.kill(), process.wait()))
        wait_for(lambda: _is_listening(port))
        server = {"url": f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"}
    steps = {
        "is 5": call("mcp__all__get-sum", a=2, b=3),
        "[An image of ": call("mcp__all__get-tiny-image"),
        "[A link to ": call("mcp__all__get-resource-links", count=1),
        "Resource 1": call("mcp__all__get-resource-reference"),
        "temperature": call("mcp__all__get-structured-content", location="Chicago"),
        "Error:": call("mcp__all__get-sum", a="two"),
    }
    results = act(list(steps.values()), flags=flag(all=server))
    assert [
        words for words, result in zip(steps, results, strict=True) if words not in result
    ] == []
    (notice,) = act.ran.err.splitlines()
    assert "cannot see into an image" in notice and "inlineData" in gemini.sent()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_npx_and_uvx_work_from_the_users_caches_and_else_name_the_host(
    bubblewrap, act, gemini, flag, monkeypatch
):
    npx, uvx = (REAL / "npx-and-uvx").read_text().split()
    flags = flag(
        npx={"command": "npx", "args": ["-y", npx, "."]}, uvx={"command": "uvx", "args": [uvx]}
    )
    act(flags=flags)
    assert [line.count("is not open; allow-host = [") for line in act.ran.err.splitlines()] == [
        1,
        1,
    ]
    monkeypatch.setenv("NPM_CONFIG_CACHE", str(REAL / "npm-cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(REAL / "uv-cache"))
    monkeypatch.setenv("CORRAL_HOME", str(Path("other-state").resolve()))
    act(flags=flags)
    assert act.ran.err == "" and {"mcp__npx__read_file", "mcp__uvx__convert_time"} <= {
        *gemini.tool_names()
    }


def test_npx_downloads_from_a_host_that_is_allowed(bubblewrap, act, flag, tmp_path, ws, request):
    program(ws / "node_modules/.bin/sh", "touch planted")  # which npx would run, in that folder
    package = {"name": "fake", "version": "1.0.0", "bin": "server"}
    source = "#!/usr/bin/python3\n" + Path(fake_mcp.__file__).read_text()
    put(tmp_path / "package", {"package.json": json.dumps(package), "server": source})
    with tarfile.open(tmp_path / "fake.tgz", "w:gz") as archive:
        archive.add(tmp_path / "package", "package")
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    server = http.server.HTTPServer(("127.0.0.1", 0), files)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    request.addfinalizer(server.shutdown)
    host = f"127.0.0.1:{server.server_port}"
    put(Path.home(), {".config/corral/config.toml": f'[mcp_servers.fake]\nallow-host = ["{host}"]'})
    flags = flag(fake={"command": "npx", "args": ["-y", f"http://{host}/fake.tgz"]})
    assert act(call("mcp__fake__echo"), flags=flags) == ["{}"] and not (ws / "planted").exists()


@pytest.mark.parametrize("scenario", ["initialize", "tools_call", "sse-retry"])
def test_conformance(scenario):
    client = shlex.join([sys.executable, str(PROJECT / "tests/support/mcp_conformance_client.py")])
    words = [NODE / "conformance", "client", "--command", client, "--scenario", scenario]
    ran = subprocess.run([*words, "--timeout", "120000"], capture_output=True, text=True)
    print(ran.stdout, ran.stderr)
    assert ran.returncode == 0 and ", 0 failed, 0 warnings" in ran.stdout + ran.stderr
