import base64
import io
import json
import os
import shlex
import shutil
import ssl
import stat
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from fake_server import call
from PIL import Image

PROJECT = Path(__file__).resolve().parents[2]
TOKEN = "ghp_" + "a1B2" * 9  # made up
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def events(self):
        return [json.loads(line) for line in self.out.splitlines()]


def command(*arguments):
    return [sys.executable, str(PROJECT / "main.py"), *map(str, arguments)]


def spawn(*arguments, **options):
    pipe = subprocess.PIPE
    streams = {"stdin": subprocess.DEVNULL, "stdout": pipe, "stderr": pipe, "text": True}
    return subprocess.Popen(command(*arguments), **streams | options)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def tree(folder):
    """Every path's mode, and its bytes or link target."""
    found = {}
    for path in folder.rglob("*"):
        mode = path.lstat().st_mode
        data = os.readlink(path) if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and path.read_bytes()
        found[path.relative_to(folder).as_posix()] = (oct(mode), data)
    return found


def journals():
    return sorted(Path(os.environ["CORRAL_HOME"]).rglob("*.jsonl"), key=os.path.getmtime)


def processes_with(marker):
    found = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [entry.parent.name] * (marker.encode() in entry.read_bytes())
        except OSError:
            continue
    return found


def need(condition, reason):
    """Skip where a machine lacks something, but never in CI, which installs it."""
    if not condition:
        (pytest.fail if os.environ.get("CORRAL_TESTS_STRICT") else pytest.skip)(reason)


def sh(line, **more):
    return call("run_command", command=line, **more)


def git(folder, line):
    identity = "-c user.name=Tester -c user.email=tester@example.com -c protocol.file.allow=always"
    words = ["git", *identity.split(), *shlex.split(line)]
    return subprocess.run(words, cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder, files):
    put(folder, files)
    for line in ("init -q", "add -A", "commit -qm first"):
        git(folder, line)


def program(path, text):
    put(path.parent, {path.name: f"#!/bin/sh\n{text}\n"})
    path.chmod(0o755)


def self_signed(folder):
    """A server's TLS context for 127.0.0.1, and its certificate, which nobody trusts."""
    need(shutil.which("openssl"), "openssl is not installed")
    make = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem "
        "-addext subjectAltName=IP:127.0.0.1 -addext keyUsage=digitalSignature,keyCertSign"
    )
    folder.mkdir(exist_ok=True)
    subprocess.run(make.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    return context, folder / "cert.pem"


def held(step):
    """A model's step that waits until the test calls its `release`."""
    released = threading.Event()

    def wait():
        released.wait(60)
        return step

    wait.release = released.set
    return wait


def image_block():
    """A small image, as MCP and ACP both send one."""
    saved = io.BytesIO()
    Image.new("RGB", (8, 8)).save(saved, "PNG")
    return {
        "type": "image",
        "mimeType": "image/png",
        "data": base64.b64encode(saved.getvalue()).decode(),
    }
