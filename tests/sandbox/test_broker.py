"""The broker: ordinary calls end as they do in a plain shell, and it holds where it is needed.

test_confinement.py makes the attempts that every sandbox must stop.
"""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from fake_server import script
from helpers import PROJECT, linux_only, need, put, sh
from test_confinement import ORDINARY, documented

import config
from sandbox import landlock
from sandbox.choice import strongest_sandbox
from sandbox.commands import Commands
from sandbox.landlock import remedy, rulesets
from sandbox.landlock.broker_filter import broker_filter
from sandbox.options import CommandOptions
from sandbox.policy import Gap, Scope
from sandbox.seccomp.syscalls import processor_named
from workspace.gate import Gate
from workspace.secrets.masking import Masker

pytestmark = linux_only

# Prints the result or the error of each line.
RUNNER = """
import ctypes, errno, fcntl, os, pty, signal, socket, stat, subprocess, sys, threading, time
from pathlib import Path
from socket import AF_INET6, AF_UNIX, SOCK_DGRAM, create_connection, create_server
libc = ctypes.CDLL(None, use_errno=True)
def mode(path): return oct(os.lstat(path).st_mode)
def shell(line): return subprocess.run(["bash", "-c", line], capture_output=True, timeout=20).stdout
def call(number, *arguments):
    if libc.syscall(number, *arguments) < 0: raise OSError(ctypes.get_errno(), "")
for line in sys.argv[1].strip().splitlines():
    try:
        print(eval(line))
    except OSError as error:
        print(errno.errorcode.get(error.errno, error))
"""
FILE_CALLS = r"""
os.umask(0o027) and None, Path("f").write_text("text"), mode("f"), os.mkdir("d"), mode("d")
os.umask(0o077), os.mkfifo("pipe"), mode("pipe"), os.close(os.open("x", os.O_CREAT, 0o777)), mode("x")
open("f", "x")
open("f/")
open("new/", "w")
open("d", "w")
os.open("d", os.O_CREAT)
open("")
open("n" * 300)
open("missing/f", "w")
os.mkdir("/usr")
os.mkdir("/")
os.mkdir("d/.")
os.mkdir("slash/"), os.rmdir("slash/")
os.unlink("/usr/missing")
os.unlink("f/")
os.rmdir("d/..")
os.symlink("target", "dangling"), Path("dangling").write_text("made"), Path("target").read_text()
os.open("dangling", os.O_NOFOLLOW)
open("dangling", "x")
os.symlink("loop", "loop"), open("loop")
os.symlink("d", "to-d"), Path("to-d/../to-d/g").write_text("g"), os.listdir("d")
os.link("f", "twin"), os.stat("f").st_nlink
os.link("dangling", "link-twin", follow_symlinks=False), os.readlink("link-twin")
os.rename("twin", "d/twin"), os.replace("d", "e"), sorted(os.listdir("e"))
os.rename("e", "e/inside")
(d := os.open("e", os.O_RDONLY)) and os.read(os.open("g", os.O_RDONLY, dir_fd=d), 9)
os.mkdir("sub", dir_fd=d), os.rename("g", "h", src_dir_fd=d, dst_dir_fd=d), os.unlink("h", dir_fd=d)
os.open("g", os.O_RDONLY, dir_fd=999)
os.chmod("f", 0o751), mode("f"), os.fchmod(f := os.open("f", os.O_RDWR), 0o640), mode("f")
os.get_inheritable(f), os.get_inheritable(libc.open(b"f", 0)), fcntl.fcntl(f, fcntl.F_GETFL) & 0o7777
os.utime("f", ns=(5, 7)), os.stat("f").st_mtime_ns, os.utime(f, (1, 2)), os.stat("f").st_mtime
os.utime("dangling", (3, 4), follow_symlinks=False), os.lstat("dangling").st_mtime, os.utime("f")
os.chown("f", -1, os.getgid()), os.fchown(f, -1, -1), os.lchown("loop", -1, -1)
os.setxattr("f", "user.a", b"1"), os.getxattr(f, "user.a"), os.removexattr(f, "user.a")
os.truncate("f", 2), open("f", "a").write("+"), Path("f").read_text()
os.write(t := os.open(".", os.O_TMPFILE | os.O_RDWR), b"t"), oct(os.fstat(t).st_mode)
os.link(f"/proc/self/fd/{t}", "named", src_dir_fd=d), Path("named").read_text()
os.unlink("f"), Path(f"/dev/fd/{f}").read_text()
Path("/proc/self/stat").read_text().split()[0] == str(os.getpid())
Path("/proc/thread-self/comm").read_text(), bool(Path("/proc/mounts").read_text())
Path(f"/proc/self/fd/{os.memfd_create('m')}").write_text("in memory")
signal.signal(signal.SIGIO, lambda *_: os.stat(".") and os.close(leased)), fcntl.fcntl(leased := os.open("x", 0), fcntl.F_SETLEASE, 0)
shell("echo after the lease > x; cat x")
libc.open(1, 0), ctypes.get_errno()
libc.prctl(4, 0, 0, 0, 0), Path("target").read_text()
shell("cat <(echo a) /dev/stdin <<< b; echo c > /dev/stdout; echo d > /dev/null")
shell("(sleep 0.05; echo late > pipe) & cat pipe; (sleep 0.05; cat pipe) & echo early > pipe; wait")
shell("timeout 0.05 cat pipe; sleep 0.1; (echo kept > pipe) & cat pipe")
shell("cp /bin/echo e1 && ./e1 ran && cp -a e e2 && tar cf a.tar e2 && rm -r e2 && tar xvf a.tar | sort")
os.write((p := pty.openpty())[0], b"typed\n"), open(os.ttyname(p[1])).readline()
os.read(p[1], 3) if (p := pty.fork())[0] else os.execlp("sh", "sh", "-c", "echo own > /dev/tty")
"""
SOCKET_CALLS = r"""
(s := create_server(("0.0.0.0", 0))).getsockname()[0]
(c := create_connection(("localhost", port := s.getsockname()[1]), 5)).send(b"hi"), s.listen(5)
(a := s.accept()[0]).recv(2), c.close(), a.recv(1)
create_connection(("0.0.0.0", port)).connect(("127.0.0.1", port))
a.close(), s.close(), create_connection(("127.0.0.1", port))
(b := socket.socket()).bind(("", 0)), (free := b.getsockname()) and b.close(), socket.socket().bind(free)
(s := socket.socket()).listen(), create_connection(("127.0.0.1", s.getsockname()[1])).close()
create_server(s.getsockname())
(u := socket.socket(AF_UNIX)).bind("u"), u.getsockname(), mode("u"), u.listen()
socket.socket(AF_UNIX).connect("u"), socket.socket(AF_UNIX).connect(os.path.abspath("u"))
socket.socket(AF_UNIX).bind("u")
socket.socket(AF_UNIX).connect("missing")
(v := socket.socket(AF_UNIX)).bind(name := f"\0corral-{os.getpid()}"), v.listen(), socket.socket(AF_UNIX).connect(name)
socket.if_nametoindex("lo"), socket.if_nameindex()[0], socket.socketpair()[0].family
libc.listen(0, 1), ctypes.get_errno()
(full := socket.socket(AF_UNIX)).bind("full"), full.listen(0), (one := socket.socket(AF_UNIX)).connect("full")
signal.signal(signal.SIGALRM, lambda *_: os.stat("")), signal.setitimer(0, 0.2), socket.socket(AF_UNIX).connect("full")
"""


@pytest.fixture(autouse=True)
def only_landlock(monkeypatch, ws):
    monkeypatch.setattr(config, "SANDBOX_LEVELS", ("landlock",))
    need(Gap.HIDDEN_FILES not in strongest_sandbox(ws, ws.parent).gaps, "the broker cannot start")


def results(root, lines, commands=None):
    """What each line gave."""
    root.mkdir(exist_ok=True)
    job = (commands or Commands()).start(root, [sys.executable, "-c", RUNNER, lines])
    outcome = job.finish(60, Gate())
    assert outcome.code == 0, outcome.report(5000, Masker({}))
    printed = outcome.stdout.text(100_000, Masker({})).splitlines()
    return dict(zip(lines.strip().splitlines(), printed, strict=True))


@pytest.mark.parametrize("lines", [FILE_CALLS, SOCKET_CALLS], ids=["files", "sockets"])
def test_ordinary_calls_end_as_they_do_unconfined(tmp_path, lines):
    unconfined = results(tmp_path / "plain", lines, Commands(CommandOptions(sandbox="off")))
    assert results(tmp_path / "brokered", lines) == unconfined


def test_each_way_around_the_broker_is_refused(ws):
    put(ws, {"a/b/.git/HEAD": "head", ".env": "secret", "plain": ""})
    os.link(ws / ".env", ws / "twin")
    numbers = processor_named(os.uname().machine).numbers
    expected = {
        "os.rename('a', 'moved')": "EACCES",
        "os.rename('a/b', 'moved')": "EACCES",
        f"os.mkdir('d'), call({numbers['renameat2']}, -100, b'd', -100, b'a', 2)": "EACCES",
        "os.mkdir('a/b/.git')": "EEXIST",
        "os.symlink('a/b/.git/new', 'link'), open('link', 'w')": "EACCES",
        "os.open('a/b/.git/HEAD', os.O_RDONLY | os.O_TRUNC)": "EACCES",
        "open(f\"/dev/fd/{os.open('a/b/.git/HEAD', os.O_RDONLY)}\", 'w')": "EACCES",
        "os.utime(os.open('a/b/.git/HEAD', os.O_RDONLY))": "EACCES",
        "os.setxattr('a/b/.git', 'user.a', b'')": "EACCES",
        "fcntl.ioctl(os.open('a/b/.git/HEAD', os.O_RDONLY), 0x40086602, bytes(8))": "EACCES",
        "socket.socket(AF_UNIX).bind('a/b/.git/index.lock')": "EACCES",
        "Path('twin').read_text(), Path('/proc/self/cwd/.env').read_text()": "('', '')",
        "open(f'/proc/{os.getppid()}/mem', 'rb')": "EACCES",
        "open(f'/proc/{os.getppid()}/fd/1', 'wb')": "EACCES",
        "os.open('environ', 0, dir_fd=os.open(f'/proc/{os.getppid()}', os.O_PATH))": "EACCES",
        "call(437, -100, b'.env', bytes(24), 24)": "ENOSYS",  # openat2
        "call(425, 1, ctypes.create_string_buffer(120))": "ENOSYS",  # io_uring
        "call(463, -100, b'plain', 0, b'user.a', bytes(16), 16)": "ENOSYS",  # a newer call
        "(s := socket.socket()).setsockopt(0, 15, 1), s.bind(('192.0.2.1', 0))": "EADDRNOTAVAIL",
        "os.mkdir('x'), (x := os.open('x', os.O_PATH)) and os.rmdir('x')": "(None, None)",
        "os.symlink('a/b/.git', 'x (deleted)'), socket.socket(AF_UNIX).bind(f'/dev/fd/{x}/s')": "ENOENT",
        "__import__('resource').prlimit(os.getppid(), 7, (9, 9))": "EPERM",
        "(u := socket.socket(type=SOCK_DGRAM)).setsockopt(0, 35, bytes(8))": "ENODEV",
        "libc.connect(u.fileno(), bytes(16), 16), u.getsockopt(1, 25, 16)": r"(0, b'lo\x00')",
        "socket.socket(socket.AF_VSOCK)": "EAFNOSUPPORT",
        "socket.socket().setsockopt(1, socket.SO_BINDTODEVICE, b'')": "EPERM",
        "create_server(('', 0)).getsockopt(1, socket.SO_BINDTODEVICE, 16)": r"b'lo\x00'",
    }
    assert results(ws, "\n".join(expected)) == expected
    assert (ws / "a/b/.git/HEAD").read_text() == "head"


def test_the_brokers_entry_in_proc_stays_shut_behind_a_thread_that_has_ended(ws):
    lines = """
os.mkfifo("pipe"), (reader := threading.Thread(target=open, args=["pipe"])).start()
(broker := os.getppid()) and time.sleep(0.3)
(held := [os.open(f"/proc/{each}/task/{broker}", os.O_PATH) for each in os.listdir(f"/proc/{broker}/task")]) and None
open("pipe", "w").close(), reader.join(), time.sleep(0.2)
len(held) > 3, [libc.openat(each, name, 0) for each in held for name in (b"mem", b"fd/1")] == [-1, -1] * len(held)
"""
    assert list(results(ws, lines).values())[-1] == "(True, True)"


def test_an_abstract_socket_outside_is_not_taken_for_the_commands(ws, monkeypatch):
    monkeypatch.setattr(rulesets, "abi", lambda: 4)  # later ones stop this themselves
    name = f"\0corral-test-{os.getpid()}"
    lines = f"""
(twin := socket.socket(AF_UNIX, socket.SOCK_SEQPACKET)).bind({name!r})
socket.socket(AF_UNIX).connect({name!r})
"""
    with socket.socket(socket.AF_UNIX) as outside:
        outside.bind(name)
        outside.listen()
        assert list(results(ws, lines).values()) == ["None", "ECONNREFUSED"]


def test_a_path_that_changes_during_the_call_opens_no_secret(ws):
    race = """
import ctypes, os, threading
libc = ctypes.CDLL(None)
path = ctypes.create_string_buffer(b"open")
def flip():
    while True:
        for name in (b".env", b"open"):
            ctypes.memmove(path, name, 4)
            os.symlink(name, "next")
            os.replace("next", "link")
threading.Thread(target=flip, daemon=True).start()
seen = set()
for _ in range(1000):
    for each in (path, b"link"):
        if (descriptor := libc.open(each, 0)) >= 0:
            seen.add(os.read(descriptor, 9))
            os.close(descriptor)
print(sorted(seen))
"""
    put(ws, {".env": "secret", "open": "plain"})
    outcome = Commands().start(ws, [sys.executable, "-c", race]).finish(60, Gate())
    assert outcome.stdout.text(100, Masker({})).strip() == "[b'', b'plain']"


def test_a_jobs_server_is_open_only_as_long_as_it_is_the_jobs(ws):
    commands = Commands()
    serve = "import socket, time; s = socket.create_server(('', 0)); "
    serve += "open('p', 'w').write(str(s.getsockname()[1])); open('up', 'w'); time.sleep(60)"
    with commands.start(ws, [sys.executable, "-c", serve], Scope(is_shared=True)) as job:
        assert job.wait(30, (ws / "up").exists, Gate())
        port = int((ws / "p").read_text())
        line = f"create_connection(('127.0.0.1', {port})).close()"
        assert results(ws, line, commands) == {line: "None"}
    with socket.create_server(("127.0.0.1", port)):
        # A server of its own on that port, at another address, does not open the user's.
        lines = f"(s := create_server(('127.0.0.2', {port}))) and None\n{line}"
        assert list(results(ws, lines, commands).values()) == ["None", "ECONNREFUSED"]


def test_the_address_of_no_host_does_not_lead_to_the_users_server(ws):
    with socket.create_server(("127.0.0.2", 0)) as users:
        port = users.getsockname()[1]
        line = f"(s := create_server(('127.0.0.1', {port}))) and "
        line += f"create_connection(('0.0.0.0', {port}), 5, ('127.0.0.2', 0)).getpeername()[0]"
        assert results(ws, line) == {line: "127.0.0.1"}


def test_a_terminal_that_takes_the_number_of_a_closed_one_is_not_the_commands(ws):
    script = """
import os, time
made = [os.openpty() for _ in range(10)]
for descriptor in sum(made, ()):
    os.close(descriptor)
open("closed", "w")
while not os.path.exists("taken"):
    time.sleep(0.01)
open("taken", "w")
"""
    job = Commands().start(ws, [sys.executable, "-c", script])
    assert job.wait(30, (ws / "closed").exists, Gate())
    screen, terminal = os.openpty()
    with open(screen), open(terminal):
        (ws / "taken").symlink_to(os.ttyname(terminal))
        assert "PermissionError" in job.finish(30, Gate()).report(2000, Masker({}))


def test_an_allowed_port_is_open_and_its_neighbour_is_not(ws):
    with socket.create_server(("", 0)) as server:
        port = server.getsockname()[1]
        commands = Commands(CommandOptions(allow_host=(f"localhost:{port}",)))
        lines = "\n".join(f"create_connection(('127.0.0.{n}', {port})).close()" for n in (1, 2))
        assert list(results(ws, lines, commands).values()) == ["None", "ECONNREFUSED"]


# Of the calls that Docker's default profile refuses, those that a sandbox might use.
IN_A_CONTAINER = """
import ctypes, errno, json, os, struct, sys
from sandbox.seccomp.filters import ALLOW, Argument, Rule, build_filter, fail_with
from sandbox.seccomp.syscalls import this_processor
refused = {
    "unshare": (272, 97), "setns": (308, 268), "mount": (165, 40), "pivot_root": (155, 41),
    "kcmp": (312, 272), "bpf": (321, 280), "keyctl": (250, 219), "userfaultfd": (323, 282),
    "fanotify_init": (300, 262), "open_by_handle_at": (304, 265), "io_uring_setup": (425, 425),
    "open_tree": (428, 428), "fsopen": (430, 430), "pidfd_getfd": (438, 438),
    "clone": (56, 220), "clone3": (435, 435),
}
numbers = {name: pair[os.uname().machine == "aarch64"] for name, pair in refused.items()}
rules = dict.fromkeys(refused, [Rule(fail_with(errno.EPERM))])
rules["clone"] = [Rule(ALLOW, [Argument(0, 0, 0x7E020000)]), *rules["clone"]]  # no namespace
rules["clone3"] = [Rule(fail_with(errno.ENOSYS))]
program = build_filter(this_processor()._replace(numbers=numbers), rules, fail_with(errno.EPERM))
text = ctypes.create_string_buffer(program)
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.prctl(22, 2, struct.pack("HP", len(program) // 8, ctypes.addressof(text)), 0, 0) == 0

from pathlib import Path
from sandbox.commands import Commands
from sandbox.landlock import rulesets
from sandbox.trial import trial_of
abi = min(4, rulesets.abi())
rulesets.abi = lambda: abi
commands = Commands()
print(json.dumps([commands.sandbox(Path.cwd()).name, *trial_of(commands)[:2]]))
"""


def test_it_holds_under_dockers_rules_with_abi_4(ws, monkeypatch):
    variables = os.environ | {"PYTHONPATH": str(PROJECT)}
    ran = subprocess.run(
        [sys.executable, "-c", IN_A_CONTAINER], cwd=ws, env=variables, capture_output=True
    )
    assert ran.returncode == 0, ran.stderr
    monkeypatch.setattr(rulesets, "abi", lambda: 4)
    assert json.loads(ran.stdout) == ["landlock", documented("landlock"), []]


@pytest.mark.slow
@pytest.mark.parametrize("abi", [2, 4])
def test_ordinary_programs_work_on_an_older_landlock(act, ws, monkeypatch, abi):
    monkeypatch.setattr(rulesets, "abi", lambda: abi)
    put(ws, {"s.py": ORDINARY})
    assert act(script("s.py")) == ["STDOUT:\n[1, 2]\n"]


@pytest.mark.parametrize(
    ("files", "runs"), [({".env": "A=1"}, False), ({".git/HEAD": ""}, False), ({}, True)]
)
def test_with_no_broker_it_asks_if_there_is_something_to_lose(
    corral, gemini, ws, tmp_path, monkeypatch, files, runs
):
    monkeypatch.setattr(landlock, "broker_filter", lambda *_: b"\xff" * 8)
    put(ws, files)
    gemini.play(sh("touch ran ../outside"), "done")
    ran = corral("-C", str(ws), "task")
    assert (ws / "ran").exists() == runs and not (tmp_path / "outside").exists()
    assert runs or "broker cannot start" in ran.err


@pytest.mark.parametrize(
    ("is_installed", "files", "said"),
    [
        (False, {}, "it is not installed. To use it: sudo dnf install bubblewrap"),
        (True, {"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}, "apparmor_parser"),
        (True, {"proc/sys/user/max_user_namespaces": "0\n"}, "sysctl user.max_user_namespaces="),
        (True, {".dockerenv": ""}, "outside the container"),
        (True, {}, "To see why: bwrap"),
    ],
)
def test_one_line_says_how_to_get_bubblewrap(ws, tmp_path, monkeypatch, is_installed, files, said):
    monkeypatch.setattr(config, "SANDBOX_LEVELS", ("bubblewrap", "landlock"))
    monkeypatch.setattr(remedy, "find_program", lambda *_: "bwrap" if is_installed else None)
    monkeypatch.setattr("platform.freedesktop_os_release", lambda: {"ID_LIKE": "rhel fedora"})
    put(tmp_path / "system", files)
    line = remedy.bubblewrap_remedy(ws, tmp_path / "system")
    assert said in line and "\n" not in line


@pytest.mark.parametrize(
    ("machine", "header"),
    [("x86_64", "x86_64-linux-gnu/asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")],
)
def test_the_numbers_of_calls_are_those_in_the_kernels_headers(machine, header):
    path = Path("/usr/include", header)
    if not path.exists():
        pytest.skip("the kernel's headers are not installed")
    text = path.read_text().replace("__NR3264_fstatat ", "__NR_newfstatat ")
    text = text.replace("__NR3264_truncate ", "__NR_truncate ")
    known = {name: int(number) for name, number in re.findall(r"#define __NR_(\w+)\s+(\d+)", text)}
    known.setdefault("fchmodat2", 452)  # of Linux 6.6
    ours = processor_named(machine).numbers
    assert ours == {name: known[name] for name in ours}
    assert len(broker_filter(machine, False)) // 8 <= 4096  # the most that the kernel takes
