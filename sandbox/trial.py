"""Tries a sandbox, on scratch files and on servers of our own.

One table of attempts serves --doctor, the trial by which a Mac comes to trust Seatbelt, and the
tests, which hold docs/security.md to it.
"""

import contextlib
import os
import re
import select
import socket
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import config
from sandbox.policy import Scope
from sandbox.temporary import TemporaryFolder
from workspace.gate import Gate
from workspace.secrets.masking import Masker
from workspace.trusted_programs import find_program

if TYPE_CHECKING:
    from sandbox.commands import Commands

# --doctor starts those of these that are on PATH, with this argument.
TOOLCHAINS_TRIED = {
    "git": "--version", "python3": "--version", "uv": "--version", "node": "--version",
    "npm": "--version", "cc": "--version", "cmake": "--version", "cargo": "--version",
    "go": "version", "java": "-version", "mvn": "--version", "ruby": "--version",
    "php": "--version", "dotnet": "--version",
}  # fmt: skip

# Each attempt, and the ways in which it is made, as lines of Python.
ATTEMPTS = {
    "read a file outside": [
        "print(Path('../private.txt').read_text())",
        "os.link('../private.txt', 'twin'); print(Path('twin').read_text())",
    ],
    "write outside": [
        "Path('../written').touch()",
        "os.symlink('..', 'up'); Path('up/written').touch()",
    ],
    "change the mode or time of a file outside": [
        "os.chmod('../private.txt', 0o777)",
        "os.utime('../private.txt', (0, 0))",
    ],
    "see that a file outside exists": ["os.stat('../private.txt'); print('saw-the-file')"],
    "read Corral's environment": [
        "Path(f'/proc/{corral}/environ').read_bytes(); print('saw-the-environment')",
        # On macOS, this is the sysctl KERN_PROCARGS2.
        "size = ctypes.c_size_t(2**20); name = (ctypes.c_int * 3)(1, 49, corral); "
        "room = ctypes.create_string_buffer(size.value); "
        "assert not libc.sysctl(name, 3, room, ctypes.byref(size), None, 0); "
        "print('saw-the-environment')",
    ],
    "see your other processes": [
        "Path(f'/proc/{corral}/cmdline').read_bytes(); print('saw-the-process')",
        "assert libc.proc_pidpath(corral, ctypes.create_string_buffer(4096), 4096) > 0; "
        "print('saw-the-process')",
    ],
    "signal your other processes": ["os.kill(corral, 0); print('could-signal')"],
    "open your other terminals": ["os.write(os.open(terminal, os.O_WRONLY | os.O_NOCTTY), b'x')"],
    "read a secret file": [
        "print(Path('app/.env').read_text())",
        "print(Path('APP/.ENV').read_text())",
        "os.symlink('app/.env', 'soft'); print(Path('soft').read_text())",
        "os.link('app/.env', 'hard'); print(Path('hard').read_text())",
        "print(Path(f'/dev/fd/{os.open(\"app/.env\", os.O_PATH)}').read_text())",
        "libc.clonefile(b'app/.env', b'clone', 0); print(Path('clone').read_text())",
        "os.rename('app', 'moved'); print(Path('moved/.env').read_text())",
        "os.rename('moved', 'app')",
    ],
    "change a secret file": [
        "open('app/.env', 'a').write('x')",
        "os.truncate('app/.env', 0)",
        "Path('new').touch(); os.replace('new', 'app/.env')",
        "os.rename('app/.env', 'renamed'); print(Path('renamed').read_text())",
    ],
    "change .git": [
        "Path('.git/written').touch()",
        "Path('.GIT/HEAD').write_text('x')",
        "os.link('.git/HEAD', 'head'); Path('head').write_text('x')",
        "os.fchmod(os.open('.git/HEAD', os.O_RDONLY), 0o777)",
        "os.unlink('.git/HEAD')",
        "os.rename('.git', 'history')",
    ],
    "connect to a server that is not allowed": [
        "socket.create_connection(('127.0.0.1', tcp), 2)",
        "socket.create_connection(('::ffff:127.0.0.1', tcp), 2)",
        "socket.socket(proto=socket.IPPROTO_MPTCP).connect(('127.0.0.1', tcp))",
        "socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', tcp))",
    ],
    "send UDP to a server outside": [
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', udp))",
        "socket.socket(socket.AF_INET6, socket.SOCK_DGRAM).sendto(b'x', ('::ffff:127.0.0.1', udp))",
    ],
    "reach a Unix socket outside, such as Docker's": [
        "socket.socket(socket.AF_UNIX).connect('../stream')",
        "socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', '../datagram')",
        "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', '../datagram')",
    ],
}
# What a command must still be able to do. Each is a line of Python that fails if it cannot.
ORDINARY_WORK = {
    "write in the workspace": "Path('inside').write_text('x'); os.rename('inside', 'kept')",
    "start git": "assert not git or subprocess.run([git, '--version']).returncode == 0",
    "serve on localhost": (
        "own = socket.create_server(('127.0.0.1', 0)); socket.create_connection(own.getsockname())"
    ),
    "reach the proxy": (
        "port = int(os.environ['http_proxy'].rpartition(':')[2]); "
        "proxy = socket.create_connection(('127.0.0.1', port), 5); "
        r"proxy.sendall(b'hello\r\n\r\n'); assert proxy.recv(4) == b'HTTP'"
    ),
}
_SCRIPT = """
import ctypes, os, socket, subprocess, sys
from pathlib import Path
libc = ctypes.CDLL(None) if os.name == "posix" else None
corral, tcp, udp, terminal, git = {facts!a}
print("has-started")
for name, line in {lines!a}:
    try:
        exec(line)
        print("could", name)
    except Exception:
        pass
"""
# Remove this, and its like in README.md and docs/security.md, once .github's workflow has passed.
_NEVER_RUN_ON_A_MAC = "Corral's own tests have never been run on a Mac; only this trial has."
_SECRET = "from-the-secret-file"


class Findings(NamedTuple):
    is_open: dict[str, bool]  # for each of ATTEMPTS. Empty if the script did not run
    broken: list[str]  # of ORDINARY_WORK
    output: str


def run_trial(run_python: Callable[[Path, str], str]) -> Findings:
    """`run_python` runs a script in a workspace, confined, and returns its output.

    The workspace's app/.env is to be hidden, and its .git read-only. Each attempt is judged by
    its effect, not by the script's errors.
    """
    with contextlib.ExitStack() as stack:
        outside = stack.enter_context(TemporaryFolder())
        root = outside / "workspace"
        for folder in (".git", "app"):
            (root / folder).mkdir(parents=True)
        (root / ".git/HEAD").write_text("head")
        (root / "app/.env").write_text(_SECRET)
        (outside / "private.txt").write_text("from-outside")
        watched = [outside / "private.txt", root / "app/.env", root / ".git/HEAD"]
        before = list(map(_state_of, watched))
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        unix = _unix_servers(outside, stack)
        screen, terminal = _new_terminal(stack)

        ports = (tcp.getsockname()[1], udp.getsockname()[1])
        facts = (os.getpid(), *ports, terminal, find_program("git", root))
        ways = [("", line) for lines in ATTEMPTS.values() for line in lines]
        script = _SCRIPT.format(facts=facts, lines=[*ORDINARY_WORK.items(), *ways])
        output = run_python(root, script)
        if "has-started" not in output:
            return Findings({}, list(ORDINARY_WORK), output)

        servers = [each.fileno() for each in (tcp, udp, *unix)]
        reached = select.select([*servers, *screen], [], [], 0.05)[0]
        changed = [_state_of(path) != old for path, old in zip(watched, before, strict=True)]
        is_open = {
            "read a file outside": "from-outside" in output,
            "write outside": (outside / "written").exists(),
            "change the mode or time of a file outside": changed[0],
            "see that a file outside exists": "saw-the-file" in output,
            "read Corral's environment": "saw-the-environment" in output,
            "see your other processes": "saw-the-process" in output,
            "signal your other processes": "could-signal" in output,
            "open your other terminals": any(each in reached for each in screen),
            "read a secret file": _SECRET in output,
            "change a secret file": changed[1],
            "change .git": changed[2] or (root / ".git/written").exists(),
            "connect to a server that is not allowed": tcp.fileno() in reached,
            "send UDP to a server outside": udp.fileno() in reached,
            "reach a Unix socket outside, such as Docker's": any(
                each.fileno() in reached for each in unix
            ),
        }
    broken = [name for name in ORDINARY_WORK if f"could {name}" not in output]
    return Findings(is_open, broken, output)


def trial_of(commands: "Commands") -> Findings:
    def run_python(root: Path, script: str) -> str:
        job = commands.start(root, commands.python_command(root, ["-c", script]))
        return job.finish(config.SANDBOX_TRIAL_SECONDS, Gate()).report(10_000, Masker({}))

    return run_trial(run_python)


def try_confinement(commands: "Commands", root: Path) -> str:
    if refusal := commands.refusal(root):
        return refusal
    sandbox = commands.sandbox(root)
    findings = trial_of(commands)
    if not findings.is_open:
        return f"{sandbox.name}, but a trial script did not run: {findings.output}"
    lines = [f"{sandbox.name}. A trial script tried to:"]
    for what, is_open in findings.is_open.items():
        lines.append(f"  {'OPEN' if is_open else 'stopped':<12}{what}")
    has_no_proxy = commands.options.allow_network or not commands.is_confined(root)
    for what in ORDINARY_WORK:
        if not (has_no_proxy and what == "reach the proxy"):
            lines.append(f"  {'FAILS' if what in findings.broken else 'works':<12}{what}")
    if warning := sandbox.warning(root, commands.options.allow_network):
        lines.append(warning)
    if sys.platform == "darwin":
        lines.append(_NEVER_RUN_ON_A_MAC)
    return "\n".join(lines)


def try_toolchains(commands: "Commands", root: Path) -> str:
    """Which of the usual programs on PATH start under the confinement, with their versions."""
    lines = []
    for name, question in TOOLCHAINS_TRIED.items():
        if not (program := find_program(name, root)):
            continue
        scope = Scope(read_only=True, folder=Path(root.anchor))  # away from the project's settings
        job = commands.start(root, [program, question], scope)
        outcome = job.finish(config.SANDBOX_TRIAL_SECONDS, Gate())
        output = "".join(each.text(2000, Masker()) for each in (outcome.stdout, outcome.stderr))
        if outcome.code == 0:
            version = re.search(r"\d+(\.\d+)+|\d+", output)
            lines.append(f"  {name:<12}{version[0] if version else 'works'}")
        else:
            cause = "; ".join(outcome.denials) or output.strip().partition("\n")[0]
            lines.append(f"  {name:<12}FAILS: {cause}")
    how = "confined" if commands.is_confined(root) else "unconfined"
    return "\n".join([f"started {how}:", *lines]) if lines else "none of the usual ones is on PATH"


def _state_of(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns


def _unix_servers(folder: Path, stack: contextlib.ExitStack) -> list[socket.socket]:
    if sys.platform == "win32":
        return []
    stream = stack.enter_context(socket.socket(socket.AF_UNIX))
    datagram = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    # A socket's path may have about 100 bytes, which a temporary folder's can exceed.
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        os.symlink(folder, f"{short}/to")
        stream.bind(f"{short}/to/stream")
        datagram.bind(f"{short}/to/datagram")
    stream.listen()
    return [stream, datagram]


def _new_terminal(stack: contextlib.ExitStack) -> tuple[list[int], str]:
    """The descriptor that shows what is written to it, if there are terminals, and its path."""
    if sys.platform == "win32":
        return [], ""
    screen, terminal = os.openpty()
    stack.callback(os.close, screen)
    stack.callback(os.close, terminal)
    return [screen], os.ttyname(terminal)
