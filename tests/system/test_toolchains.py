"""Fail, fix, pass, --diff and --undo, confined, on real toolchains."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from fake_server import edit
from helpers import commit, git, linux_only, need, sh

pytestmark = [linux_only, pytest.mark.slow]

# Read before a test moves HOME. rustup and pyenv would look for their toolchains there.
_MANAGERS = {
    name: os.environ.get(name) or os.path.expanduser(usual)
    for name, usual in (("RUSTUP_HOME", "~/.rustup"), ("PYENV_ROOT", "~/.pyenv"))
}
PROJECTS = {
    "pytest": ("pytest -q", "add.py", {
        "add.py": "def add(a, b): return a - b\n",
        "test_add.py": "from add import add\ndef test_add(): assert add(1, 2) == 3\n",
    }),
    "npm": ("npm test", "add.js", {
        "package.json": '{"scripts": {"test": "node --test"}}',
        "add.js": "module.exports = (a, b) => a - b;\n",
        "add.test.js": "require('node:test')('add', () => require('assert').equal(require('./add')(1, 2), 3));\n",
    }),
    "cmake": ("cmake -B build && cmake --build build && ctest --test-dir build", "add.c", {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.10)\nproject(a C)\nenable_testing()\nadd_executable(t test_add.c add.c)\nadd_test(NAME t COMMAND t)\n",
        "add.c": "int add(int a, int b) { return a - b; }\n",
        "test_add.c": "int add(int, int);\nint main(void) { return add(1, 2) != 3; }\n",
    }),
    "cargo": ("cargo test --lib --offline", "src/lib.rs", {
        "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a - b }\n#[test]\nfn adds() { assert_eq!(add(1, 2), 3); }\n",
    }),
    "go": ("go run ./test", "add.go", {
        "go.mod": "module a\n\ngo 1.19\n",
        "add.go": "package a\n\nfunc Add(a, b int) int { return a - b }\n",
        "test/main.go": 'package main\n\nimport "a"\n\nfunc main() {\n\tif a.Add(1, 2) != 3 {\n\t\tpanic("wrong")\n\t}\n}\n',
    }),
    "javac": ("javac -d build Add.java AddTest.java && java -cp build AddTest", "Add.java", {
        "Add.java": "class Add { static int add(int a, int b) { return a - b; } }\n",
        "AddTest.java": "class AddTest { public static void main(String[] s) { if (Add.add(1, 2) != 3) System.exit(1); } }\n",
    }),
}  # fmt: skip


@pytest.fixture(autouse=True)
def managers(monkeypatch):
    for name, place in _MANAGERS.items():
        if os.path.isdir(place):
            monkeypatch.setenv(name, place)


def require(name):
    found = shutil.which(name)
    if not os.environ.get("CORRAL_TESTS_TOOLCHAINS") and not found:
        pytest.skip(f"{name} is not installed")
    assert found, f"{name} is not installed"
    return found


def install_below(home, name, monkeypatch):
    """Copy a toolchain to where a version manager would put it, if it is one of its own."""
    prefix = Path(require(name)).resolve().parent.parent
    target = home / ".versions" / name
    if prefix.name not in ("usr", "local") and os.environ.get("CORRAL_TESTS_TOOLCHAINS"):
        target.parent.mkdir()
        subprocess.run(["cp", "-a", "--link", prefix, target], check=True)
        monkeypatch.setenv("PATH", f"{target}/bin:{os.environ['PATH']}")


@pytest.mark.parametrize("name", PROJECTS)
def test_fail_fix_pass_diff_and_undo(corral, gemini, ws, tmp_path, level, name, monkeypatch):
    if level == "landlock" and not os.environ.get("CORRAL_TESTS_TOOLCHAINS"):
        pytest.skip("the toolchains run under Landlock too with CORRAL_TESTS_TOOLCHAINS=1")
    line, source, files = PROJECTS[name]
    if name == "pytest":
        monkeypatch.setenv("PATH", "/usr/bin:/bin")
    elif name in ("npm", "go"):
        install_below(tmp_path / "home", "node" if name == "npm" else name, monkeypatch)
    else:
        require(name)
    commit(ws, files | {".gitignore": "build/\ntarget/\nCargo.lock\n"})
    gemini.play(sh(line), edit(source, "a - b", "a + b"), "done")
    ran = corral("-C", ws, "--sandbox", "require", "--check", line, "fix it")
    assert ran.code == 0, (ran.err, gemini.results())
    assert gemini.results()[0].startswith("Process exited") and "Confinement:" not in ran.err
    assert "a + b" in corral("-C", ws, "--diff").out
    assert corral("-C", ws, "--undo").code == 0 and git(ws, "status --short") == ""


def test_maven_starts(act, level):
    require("mvn")
    assert "Apache Maven" in act(sh("mvn --version"))[0]


def test_the_doctor_lists_what_starts_confined(corral, monkeypatch, bubblewrap):
    need(shutil.which("git"), "git is not installed")
    monkeypatch.setattr(
        "sandbox.trial.TOOLCHAINS_TRIED", {"git": "--version", "false": "", "missing": ""}
    )
    lines = corral("--doctor").out.partition("started confined:")[2].split()
    assert (lines[0], lines[2:4]) == ("git", ["false", "FAILS:"]) and "missing" not in lines
