"""The kernel tells what a command was denied, whatever the command prints."""

import socket
import sys
from contextlib import ExitStack

import pytest
from helpers import linux_only, put

from sandbox.commands import Commands
from sandbox.policy import Scope
from sandbox.processes import Process
from sandbox.seccomp.observing import observed

pytestmark = linux_only


@pytest.fixture
def start(ws, level):
    commands = Commands()
    with ExitStack() as stack:
        stack.callback(commands.close)

        def start(line, change=lambda launch: launch):
            scratch = stack.enter_context(commands._temporary.scratch())
            prepared = commands._prepare_launch(ws, line, Scope(is_shared=True), scratch, stack)
            process = Process(change(observed(prepared)))
            stack.callback(process.stop)
            return process

        yield start


def attempts_of(process, below):
    assert process.ended.wait(30)
    found = {(each.kind, each.target) for each in process.attempts()}
    return {each for each in found if each[0] == "connect" or each[1].startswith(f"{below}/")}


def test_closed_and_hidden_files_are_recorded_and_open_ones_are_not(start, ws, tmp_path):
    put(tmp_path, {"home/.toolrc": "", "beside/lib.txt": ""})
    put(ws, {".env": "A=1", "other/.env": "B=2", "plain.txt": ""})
    (ws / "link").symlink_to(tmp_path / "beside/lib.txt")
    line = """
        cat plain.txt missing .env link ~/.missing; test -e ~/.toolrc; test -e other/.env
        echo > new.txt; echo > ~/.new; echo > $TMPDIR/new; echo >> other/.env; true
    """
    assert attempts_of(start(line), tmp_path) == {
        ("read", f"{ws}/.env"),
        ("read", f"{tmp_path}/beside/lib.txt"),
        ("read", f"{tmp_path}/home/.toolrc"),
        ("write", f"{ws}/other/.env"),
    }


def test_ports_and_sockets_are_recorded_while_it_runs(start, ws, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(f"{tmp_path}/s")
        port = server.getsockname()[1]
        script = f"""
import socket, time
socket.socket().connect_ex(("127.0.0.1", {port}))
socket.socket(socket.AF_UNIX).connect_ex("{tmp_path}/s")
open("done", "w")
time.sleep(60)
"""
        put(ws, {"s.py": script})
        process = start(f"{sys.executable} s.py")
        assert process.wait(30, (ws / "done").exists)
    found = [each[:2] for each in process.attempts() if each.kind in ("connect", "socket")]
    assert found == [("connect", f"127.0.0.1:{port}"), ("socket", f"{tmp_path}/s")]


@pytest.mark.parametrize("level", ["bubblewrap"], indirect=True)
def test_a_command_runs_where_the_filter_is_refused(start, ws):
    def spoil(launch):
        return launch._replace(observation=launch.observation._replace(filter=b"\xff" * 8))

    put(ws, {".env": "A=1"})
    process = start("cat .env; touch ran", spoil)
    assert attempts_of(process, ws) == set() and (ws / "ran").exists()


@pytest.mark.slow
def test_the_end_of_a_child_fails_none_of_its_parents_calls(start, ws):
    """dash handles SIGCHLD without asking the kernel to repeat what it interrupts."""
    put(
        ws,
        {"s.sh": "for n in $(seq 100); do true & true & test -e s.sh && cd . || exit; done; :>ok"},
    )
    assert start("/bin/sh s.sh").ended.wait(60)
    assert (ws / "ok").exists()
