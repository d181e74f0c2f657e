"""Runs another agent on a task. It acts on a real model's word, so bubblewrap confines it.

It can write only the task's folder and an empty home, and reach only the relay to the model.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import IO, NamedTuple

from backends.ollama.address import ollama_url
from backends.server import Server
from benchmarks import peers
from benchmarks.measuring import lay_out
from benchmarks.relay import Relay

PEERS = ("pi", "mini-swe-agent")
_PORT = 8765  # inside the peer's own network, where every port is free
_FOLDER = "/project"  # a peer names it in its prompt, so one that varied would spoil the cache
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")

# Runs inside: leads the port to the relay's socket, and starts the peer.
_BRIDGE = """
import select, socket, subprocess, sys, threading

def lead(near):
    with near, socket.socket(socket.AF_UNIX) as far:
        far.connect(sys.argv[2])
        while data := (ready := select.select([near, far], [], [])[0][0]).recv(65536):
            (far if ready is near else near).sendall(data)

def serve(port):
    while True:
        threading.Thread(target=lead, args=(port.accept()[0],), daemon=True).start()

port = socket.create_server(("127.0.0.1", int(sys.argv[1])))
threading.Thread(target=serve, args=(port,), daemon=True).start()
sys.exit(subprocess.call(sys.argv[3:]))
"""


class Terms(NamedTuple):
    model: str
    base_url: str | None
    max_iterations: int
    max_seconds: float | None


class Ending(NamedTuple):
    status: str
    answer: str
    requests: int
    tokens: int


def run_peer(name: str, prompt: str, folder: Path, terms: Terms, record: IO[str]) -> Ending:
    (agent,) = [each for each in peers.agents(f"http://127.0.0.1:{_PORT}") if each.name == name]
    if not shutil.which("bwrap"):
        raise SystemExit("Another agent runs only confined. Install bubblewrap.")
    if not os.path.exists(agent.command[0]):
        peers.install_peers()
    return run_confined(agent, prompt, folder, terms, record)


def run_confined(
    agent: peers.Agent, prompt: str, folder: Path, terms: Terms, record: IO[str]
) -> Ending:
    home = folder.parent / "home"
    socket = folder.parent / "relay"
    home.mkdir()
    lay_out(home, agent.home_files)
    python = os.path.realpath(sys.executable)
    path = os.pathsep.join([str(peers.NODE), os.path.dirname(python), os.environ["PATH"]])
    environment = {"PATH": path, "HOME": str(home), "LANG": "C.UTF-8"} | agent.environment
    readable = [*_SYSTEM, sys.base_prefix, *map(str, peers.CACHE.glob("*"))]
    command = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--chdir", _FOLDER]
    command += ["--bind", str(folder), _FOLDER]
    if rustup := shutil.which("rustup"):
        toolchains = os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup")
        readable += [os.path.dirname(rustup), toolchains]
        environment["RUSTUP_HOME"] = toolchains
    for place in readable:
        command += ["--ro-bind-try", place, place]
    for place in map(str, (home, socket)):
        command += ["--bind", place, place]
    command += [python, "-I", "-c", _BRIDGE, str(_PORT), str(socket), *agent.command, prompt]

    server = Server(
        terms.base_url or ollama_url(None), os.environ.get("CORRAL_API_KEY"), is_local=True
    )
    with Relay(socket, server, terms.model, terms.max_iterations, record) as relay:
        try:
            ran = subprocess.run(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=terms.max_seconds,
            )
            status = f"exit {ran.returncode}" if ran.returncode else "answered"
            print(json.dumps({"stderr": ran.stderr.decode(errors="replace")}), file=record)
        except subprocess.TimeoutExpired:
            status = "max_seconds"
    status = "max_iterations" if relay.has_refused else status
    return Ending(status, relay.last_text, relay.requests, relay.tokens)
