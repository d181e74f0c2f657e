import os
import py_compile
import signal
import subprocess
import sys
import venv

import pytest
from fake_server import script
from helpers import linux_only, processes_with, put, spawn, wait_for

import config
from functions.run_python_file import run_python_file
from functions.write_file import write_file

pytestmark = pytest.mark.slow

SPAWNS_A_DAEMON = """
import subprocess, sys, time
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)", sys.argv[1]], start_new_session=True)
open("started", "w").close()
print("step 1")
time.sleep(float(sys.argv[2]))
"""


def run(ws, source, *args):
    put(ws, {"s.py": source})
    return run_python_file(ws, "s.py", list(args))


def test_the_parts_of_a_result(ws):
    source = "import sys; print(sys.argv[1:]); sys.stderr.write('oh'); sys.exit(3)"
    assert (
        run(ws, source, "a b", 7, "$(x)")
        == "Process exited with code 3\nSTDOUT:\n['a b', '7', '$(x)']\nSTDERR:\noh"
    )
    assert run(ws, "") == "No output produced"
    assert run(ws, "import os; print(os.listdir())") == "STDOUT:\n['s.py']\n"
    assert "EOFError" in run(ws, "input('name? ')")
    assert run(ws, r"import os; os.write(1, b'\xff'); print('é')") == "STDOUT:\n\\xffé\n"


@pytest.mark.sample
def test_what_cannot_be_run(ws):
    put(ws, {"a.txt": "", "-c.py": "print('file')"})
    assert run_python_file(ws, "no.py").startswith(
        'Error: "no.py" does not exist or is not a regular file'
    )
    assert run_python_file(ws, "a.txt") == 'Error: "a.txt" is not a Python file'
    assert run_python_file(ws, "-c.py") == "STDOUT:\nfile\n"
    for bad in ({"args": "a b"}, {"args": ["\0"]}, {"module": "json"}):
        assert run_python_file(ws, "-c.py", **bad).startswith("Error:")
    assert run_python_file(ws, module="-c").startswith("Error:")


@pytest.mark.sample
def test_a_flood_keeps_its_start_and_its_end(ws):
    source = "import sys\nfor s in sys.stdout, sys.stderr: print('first', 'x' * 24_000_000, 'last', file=s)"
    result = run(ws, source)
    assert len(result) <= config.MAX_CHARS
    assert result.count("first") == result.count("last") == result.count("characters left out") == 2


@linux_only
@pytest.mark.parametrize("sleep", [0, 120])
@pytest.mark.parametrize("levels", [("bubblewrap",), ("landlock",), ()])
def test_no_process_is_left_behind(ws, monkeypatch, levels, sleep):
    monkeypatch.setattr(config, "SANDBOX_LEVELS", levels)
    monkeypatch.setattr(config, "SCRIPT_SECONDS", 2 if sleep else 60)
    result = run(ws, SPAWNS_A_DAEMON, f"marker:{ws}", sleep)
    assert "step 1" in result and ("timed out after 2 seconds" in result) == bool(sleep)
    assert not processes_with(f"marker:{ws}")


@linux_only
@pytest.mark.parametrize("sandbox", ["auto", "off"])
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_scripts_die_with_us(gemini, ws, ending, sandbox):
    put(ws, {"s.py": SPAWNS_A_DAEMON})
    gemini.play(script("s.py", f"marker:{ws}", "120"))
    agent = spawn("--sandbox", sandbox, "task")
    wait_for((ws / "started").exists)
    agent.send_signal(getattr(signal, ending))
    assert "Traceback" not in agent.communicate()[1]
    assert agent.returncode == (-9 if ending == "SIGKILL" else 130)
    wait_for(lambda: not processes_with(f"marker:{ws}"), 20)


@pytest.mark.sample
def test_the_environment_is_clean_unless_a_variable_is_passed(act, ws, monkeypatch):
    monkeypatch.setenv("ANYTHING", "private")
    put(ws, {"s.py": "import os; print(dict(os.environ))"})
    (result,) = act(script("s.py"))
    assert "PATH" in result and "ANYTHING" not in result and "GEMINI" not in result
    assert "'ANYTHING': 'private'" in act(script("s.py"), flags=["--pass-env", "ANYTHING"])[0]


def test_a_fix_within_one_second_is_not_hidden_by_bytecode(ws):
    for _ in range(3):  # one try may straddle a second
        put(ws, {"m.py": "x = 3 - 2"})
        py_compile.compile(ws / "m.py", invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
        write_file(ws, "m.py", "x = 3 + 2")
        assert run(ws, "import m; print(m.x)") == "STDOUT:\n5\n"


def test_a_workspaces_own_config_wins_and_no_bytecode_is_left(ws):
    put(ws, {"config.py": "print('theirs')"})
    assert run(ws, "import config") == "STDOUT:\ntheirs\n"
    assert sorted(os.listdir(ws)) == ["config.py", "s.py"]


def test_a_workspaces_venv_is_used(ws, level, act):
    venv.create(ws / ".venv", symlinks=True)
    (packages,) = ws.glob(".venv/lib/*/site-packages")
    put(packages, {"only_here.py": "print('imported')"})
    assert run(ws, "import only_here") == "STDOUT:\nimported\n"
    assert str(ws / ".venv/bin/python") in run(ws, "import missing")
    put(ws, {"s.py": "import only_here"})
    assert sys.executable in act(script("s.py"), flags=["--python", sys.executable])[0]


def test_the_calculator(calculator):
    def calculate(*words):
        return subprocess.run(
            [sys.executable, "-B", "main.py", *words],
            cwd=calculator,
            capture_output=True,
            text=True,
        ).stdout

    assert calculate("3 + 7 * 2") == '{\n  "expression": "3 + 7 * 2",\n  "result": 17\n}\n'
    assert calculate("3", "+", "7", "*", "2") == calculate("3 + 7 * 2")
    assert "Usage" in calculate()
    assert calculate("1 / 0").startswith("Error: ") and calculate("7 % 2").startswith("Error: ")
    assert run_python_file(calculator, "tests.py").endswith("OK\n")
