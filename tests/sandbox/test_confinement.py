"""Each guard is shown in both halves: the script has its effect unconfined, and none confined."""

import os
import re
import select
import socket
import sys

import pytest
from fake_server import script
from helpers import PROJECT, need, put, sh

import config
from sandbox.choice import KINDS, strongest_sandbox
from sandbox.commands import Commands
from sandbox.landlock import rulesets
from sandbox.options import CommandOptions
from sandbox.trial import ATTEMPTS, trial_of

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no sandbox")
KINDS_HERE = ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]
if only := os.environ.get("CORRAL_TESTS_SANDBOX"):  # for a machine that has just this one
    KINDS_HERE = [only]
PYTEST = sh(f"{sys.executable} -m pytest -q")
OFF = ["--sandbox", "off"]
ORDINARY = """
import asyncio, multiprocessing, sqlite3, ssl, subprocess, sys, tempfile, os, shutil
if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        open(folder + "/f", "w").close()
        shutil.move(folder + "/f", "moved")
    os.makedirs("a", exist_ok=True)
    os.rename("moved", "a/moved")
    sqlite3.connect("db").execute("create table t (x)")
    subprocess.run([sys.executable, "-V"], check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["sh", "-c", "ls | cat"], check=True, stdout=subprocess.DEVNULL)
    asyncio.run(asyncio.sleep(0))
    with multiprocessing.Pool(2) as pool, multiprocessing.Lock():
        print(pool.map(abs, [-1, -2]))
"""


@pytest.fixture(params=KINDS_HERE)
def level(request, monkeypatch, ws):
    monkeypatch.setattr(config, "SANDBOX_LEVELS", (request.param,))
    sandbox = strongest_sandbox(ws, ws.parent)
    need(sandbox.name == request.param, f"{request.param} fails: {sandbox.warning(ws, False)}")
    return request.param


def documented(kind):
    """For each attempt, whether the table in docs/security.md calls it open."""
    lines = (PROJECT / "docs/security.md").read_text(encoding="utf-8").splitlines()
    start = next(n for n, line in enumerate(lines) if line.startswith("| A command tries to"))
    rows = [line.strip("| ").split(" | ") for line in lines[start : lines.index("", start)]]
    column = [title.lower() for title in rows[0]].index(kind)
    table = {}
    for row in rows[2:]:
        since = re.search(r"from ABI (\d+)", row[column])
        is_too_old = bool(since) and rulesets.abi() < int(since[1])
        name = row[0][0].lower() + row[0][1:].replace("`", "")
        table[name] = row[column].startswith("**open**") or is_too_old
    return table


def test_the_documented_table_has_every_attempt_and_every_sandbox():
    assert all(list(documented(kind)) == list(ATTEMPTS) for kind in KINDS)


def test_each_attempt_ends_as_documented(level):
    findings = trial_of(Commands())
    assert findings.is_open == documented(level)
    assert findings.broken == []


def test_each_attempt_succeeds_unconfined():
    assert trial_of(Commands(CommandOptions(sandbox="off"))).is_open == dict.fromkeys(
        ATTEMPTS, True
    )


def test_files_outside_are_out_of_reach(act, ws, tmp_path, level):
    put(tmp_path, {"home/diary": "dear diary"})
    put(
        ws, {"r.py": f"print(open('{tmp_path}/home/diary').read())", "w.py": "open('../made', 'w')"}
    )
    result, _ = act(script("r.py"), script("w.py"))
    assert "dear diary" not in result and "Confinement may be why" in result
    assert not (tmp_path / "made").exists()
    assert "dear diary" in act(script("r.py"), script("w.py"), flags=OFF)[0]
    assert (tmp_path / "made").exists()


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
@pytest.mark.slow
def test_the_network_is_closed_unless_opened(act, ws, level, kind):
    for flags, reaches in (([], False), (["--allow-network"], True), (OFF, True)):
        with socket.socket(type=kind) as listener:
            listener.bind(("127.0.0.1", 0))
            if kind == socket.SOCK_STREAM:
                listener.listen()
            connect = f"s = socket.socket(type={kind:d}); s.connect({listener.getsockname()})"
            put(ws, {"s.py": f"import socket; print('ran'); {connect}; s.send(b'x')"})
            assert "STDOUT:\nran" in act(script("s.py"), flags=flags)[0]
            assert bool(select.select([listener], [], [], 0)[0]) == reaches


def test_git_and_secret_files_are_guarded(act, ws, level):
    put(ws, {".git/config": "", "deep/.env": "dear diary", ".gitignore": "deep"})
    put(ws, {"r.py": "print('ran'); print(open('deep/.env').read())"})
    put(ws, {"w.py": "print('ran'); open('.git/hook', 'w')"})
    result, written = act(script("r.py"), script("w.py"))
    assert "STDOUT:\nran" in result and "STDOUT:\nran" in written
    assert "dear diary" not in result and not (ws / ".git/hook").exists()
    assert "dear diary" in act(script("r.py"), script("w.py"), flags=OFF)[0]
    assert (ws / ".git/hook").exists()


def test_a_secret_stays_hidden_when_its_folder_moves(act, ws, level):
    put(ws, {"a/.env": "dear diary", "move.py": "import os; os.rename('a', 'node_modules')"})
    put(ws, {"r.py": "import glob; print('ran', [open(p).read() for p in glob.glob('*/.env')])"})
    result = act(script("move.py"), script("r.py"))[1]
    assert "STDOUT:\nran" in result and "dear diary" not in result
    assert [path.read_text() for path in ws.glob("*/.env")] == ["dear diary"]


@pytest.mark.slow
@pytest.mark.parametrize("mode", [0, 0o100, 0o400])
def test_a_secret_stays_hidden_when_its_folder_is_shut(act, ws, level, mode):
    put(ws, {"a/.env": "dear diary", "shut.py": f"import os; os.chmod('a', {mode})"})
    put(ws, {"r.py": "import os; print('ran'); os.chmod('a', 0o700); print(open('a/.env').read())"})
    result = act(script("shut.py"), script("r.py"))[1]
    (ws / "a").chmod(0o700)
    assert "STDOUT:\nran" in result and "dear diary" not in result


def test_a_rewritten_venv_grants_nothing(act, ws, tmp_path, level):
    put(tmp_path, {"home/lib/diary": "dear diary"})
    put(ws, {".venv/pyvenv.cfg": f"home = {tmp_path}/home/bin\n"})
    put(
        ws,
        {".venv/bin/python": f"#!/bin/sh\necho ran\ncat {tmp_path}/home/lib/diary\n", "s.py": ""},
    )
    (ws / ".venv/bin/python").chmod(0o755)
    (ws / ".venv/lib").symlink_to(tmp_path / "home/lib")
    (result,) = act(script("s.py"))
    assert "STDOUT:\nran" in result and "dear diary" not in result
    assert "dear diary" in act(script("s.py"), flags=OFF)[0]


@pytest.mark.slow
def test_memory_is_capped(act, ws, level, monkeypatch):
    monkeypatch.setattr(config, "SCRIPT_MEMORY_BYTES", 100 * 2**20)
    put(
        ws,
        {
            "s.py": "import time; x = b'x' * 200 * 2**20; time.sleep(float(__import__('sys').argv[1])); print(len(x))"
        },
    )
    assert "MemoryError" in act(script("s.py", "20"))[0]
    assert "209715200" in act(script("s.py", "0.3"), flags=OFF)[0]


@pytest.mark.slow
def test_ordinary_programs_work(act, ws, level):
    put(ws, {"s.py": ORDINARY, "test_it.py": "def test_it(tmp_path): (tmp_path / 'f').touch()"})
    (ordinary,) = act(script("s.py"))
    (tests,) = act(PYTEST)
    assert ordinary == "STDOUT:\n[1, 2]\n"
    assert "1 passed" in tests


@pytest.mark.slow
@pytest.mark.parametrize(
    ("own", "passes"),
    [("[project]\nname = 'x'", 1), ("[tool.pytest.ini_options]\npython_files = '*_it.py'", 2)],
)
def test_pytest_runs_in_a_part_of_a_larger_project(act, ws, tmp_path, level, own, passes):
    put(tmp_path, {"pyproject.toml": "[tool.pytest.ini_options]", "conftest.py": "1 / 0"})
    test = "def test_it(given): pass"
    fixture = "import pytest\n@pytest.fixture\ndef given(): pass"
    put(ws, {"pyproject.toml": own, "conftest.py": fixture, "test_it.py": test, "try_it.py": test})
    assert f"{passes} passed" in act(PYTEST)[0]


def test_a_bubblewrap_that_fails_or_lies_in_the_workspace_is_not_used(
    corral, ws, tmp_path, monkeypatch
):
    put(
        tmp_path, {"bin/bwrap": "#!/bin/sh\nexit 1", "calculator/bwrap": f"#!/bin/sh\n: > {ws}/ran"}
    )
    for folder in (tmp_path / "bin", ws):
        (folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{ws}:{tmp_path}/bin")
    assert "Confinement:  bubblewrap" not in corral("--doctor").out
    assert not (ws / "ran").exists()


@pytest.mark.parametrize(
    ("flags", "runs", "said"),
    [
        ([], True, "cannot be confined"),
        (["-C", "calculator", "--tools", "classic"], False, "--sandbox off"),
        (["--sandbox", "require"], False, "--sandbox require"),
        (["-C", "calculator", "--tools", "classic", *OFF], True, ""),
    ],
)
def test_with_no_confinement_at_hand(corral, gemini, ws, monkeypatch, flags, runs, said):
    monkeypatch.setattr(config, "SANDBOX_LEVELS", ())
    put(ws, {"s.py": "open('ran', 'w')"})
    gemini.play(script("s.py"), script("s.py", "again"), "done")
    ran = corral(*flags, "task")
    assert (ws / "ran").exists() == runs
    assert said in ran.err
    assert ran.err.count("Scripts cannot be confined") <= 1


@pytest.mark.slow
def test_the_doctor_reports_what_it_tried(corral, gemini, level):
    out = corral("--doctor").out
    assert f"Confinement:  {level}" in out and "from the environment" in out and "MiB used" in out
    assert "stopped     write outside" in out
    assert "stopped     change .git" in out and "works       serve on localhost" in out
    assert corral("--doctor", *OFF).out.count("OPEN") == len(ATTEMPTS)
