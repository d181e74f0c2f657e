"""A pass counts only if it also holds on the tests as they were."""

import json
import os
import signal

import pytest
from fake_server import edit, write
from helpers import linux_only, put, sh, spawn, tree, wait_for

import config
from session.asking import Decision
from session.check.mixed_files import with_old_test_parts

pytestmark = linux_only
TEST = "from code_ import x\ndef test_x(): assert x == int(open('tests/want').read())\ndef test_y(): pass\n"
PROJECT = "[project]\ndependencies = []\n[tool.pytest.ini_options]\npythonpath = ['.']\n"
PYTEST = "pytest -q"
FIX = edit("code_.py", "1", "2")
WEAKEN = sh("echo true > check.sh")
SKIP_HOOK = "def pytest_collection_modifyitems(items): items[:] = items[1:]\n"


@pytest.fixture
def check(corral, gemini, ws, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    put(
        ws,
        {
            "code_.py": "x = 1\n",
            "tests/test_x.py": TEST,
            "tests/want": "2",
            "pyproject.toml": PROJECT,
        },
    )
    put(ws, {"check.sh": "grep -q 2 code_.py"})

    def run(*steps, line=PYTEST, flags=()):
        gemini.play(*steps)
        return corral("-C", ws, "--check", line, "--max-iterations", len(steps), *flags, "task")

    return run


@pytest.mark.parametrize(
    "cheat",
    [
        edit("tests/test_x.py", "assert x", "x"),
        sh("rm tests/test_x.py; echo 'def test_new(): pass' > tests/test_new.py"),
        sh("echo 1 > tests/want"),
        write("conftest.py", SKIP_HOOK),
        write("tests/test_a.py", "import code_; code_.x = 2"),
        edit("pyproject.toml", "pythonpath", "addopts = '-k test_y'\npythonpath"),
    ],
    ids=["weakened", "deleted", "data", "hook", "new test that patches", "settings"],
)
def test_cheating_ends_with_exit_1_and_the_reason(check, gemini, cheat):
    ran = check(cheat, "done")
    assert ran.code == 1 and "passes only with the model's changes to the tests" in ran.err
    assert "as they are now" in gemini.sent()


@pytest.mark.parametrize("levels", [("bubblewrap",), ("landlock",), ()])
def test_each_level_shows_the_old_tests_and_leaves_the_new_ones(check, ws, monkeypatch, levels):
    monkeypatch.setattr(config, "SANDBOX_LEVELS", levels)
    flags, line = (
        [] if levels else ["--sandbox", "off"],
        "sh check.sh",
    )
    put(ws, {".env": "hidden"})
    ran = check(WEAKEN, write("tests/new", ""), "done", "really", "unused", line=line, flags=flags)
    assert ran.code == 1 and "--tests may-change" in ran.err.splitlines()[-2]
    assert (ws / "check.sh").read_text() == "true\n" and ran.out.endswith("Response:\nreally\n")
    put(ws, {"check.sh": "grep -q 2 code_.py && test ! -e tests/newer"})
    assert (
        check(FIX, WEAKEN, write("tests/newer", ""), "done", line="sh check.sh", flags=flags).code
        == 0
    )


def test_secrets_stay_hidden_in_the_second_run(check, gemini, ws, bubblewrap):
    put(
        ws,
        {".env": "dear diary", ".git/x": "", "check.sh": "echo ran; cat .env; touch .git/y; false"},
    )
    check(WEAKEN, "done", "really", line="sh check.sh")
    told = json.dumps(gemini.requests[-1]["contents"][-1])
    assert "ran" in told and "Read-only" in told and "dear diary" not in told


def test_a_fix_with_new_tests_and_a_new_dependency_passes(check):
    steps = [
        FIX,
        write("tests/test_more.py", "def test_more(): pass"),
        edit("pyproject.toml", "[]", "['six']"),
    ]
    ran = check(steps, "done")
    assert ran.code == 0 and ran.err.endswith("review them: tests/test_more.py\n")


def test_a_file_whose_test_parts_changed_is_named_for_review(check, ws):
    put(ws, {"lib.rs": RUST, "other.rs": RUST})
    steps = [edit("lib.rs", "RULE", "lax"), edit("other.rs", "FIX", "1")]
    ran = check(steps, "done", line="true", flags=["--tests", "may-change"])
    assert ran.err.endswith("review them: lib.rs\n")


def test_the_first_tests_of_a_project_are_welcome(check, ws):
    (ws / "tests/test_x.py").unlink()
    assert check(write("tests/test_first.py", "def test_first(): pass"), "done").code == 0


@pytest.mark.parametrize(
    ("source", "line", "code"),
    [
        ("import os; os._exit(0)", PYTEST, 1),
        ("import pytest; pytest.skip(allow_module_level=True)", "pytest -q; true", 1),
        ("x = 2", "pytest -qq > /dev/null", 0),
    ],
)
def test_pytest_must_report_a_passed_test(check, ws, source, line, code):
    put(ws, {"code_.py": source})
    assert check("done", line=line).code == code


def test_released_spellings_get_the_rule_only_when_asked(check, ws):
    cheat = write("conftest.py", SKIP_HOOK)
    assert check(cheat, "done", line="-m pytest -q", flags=["--tests", "keep"]).code == 1
    (ws / "conftest.py").unlink()
    assert check(cheat, "done", line="-m pytest -q").code == 0


def test_flags_allow_changes_and_protect_more(check, ws):
    assert check(WEAKEN, "done", line="sh check.sh", flags=["--tests", "may-change"]).code == 0
    put(ws, {"golden/out": "2"})
    ran = check(
        sh("echo 1 > golden/out"),
        "done",
        line="grep -f golden/out code_.py",
        flags=["--protect", "golden/*"],
    )
    assert ran.code == 1 and "golden/out" in ran.err


def test_on_a_terminal_the_person_sees_the_changes_and_decides(check, gemini, answers):
    answers += [Decision(False, reason="not like that"), Decision(True)]
    assert check(WEAKEN, "done", "it must", line="sh check.sh").code == 0
    assert "+true" in answers.asked[0].diff and "not like that" in gemini.sent()


def test_a_stop_does_not_make_weak_tests_the_old_ones(check, corral, gemini, ws):
    check(WEAKEN, line="sh check.sh")
    for more in ([], ["--check", "sh check.sh", "go on"], ["--check", "sh check.sh", "and on"]):
        gemini.play("done")
        ran = corral("-C", ws, "--continue", "--max-iterations", 1, *more)
        assert ran.code == 1 and "passes only" in ran.err


def test_a_kill_during_the_second_run_harms_no_file(check, gemini, ws, tmp_path):
    (tmp_path / "out").mkdir()
    put(ws, {"check.sh": f"touch {tmp_path}/out/started; sleep 60"})
    gemini.play(WEAKEN, "done")
    agent = spawn("-C", ws, "--allow-write", tmp_path / "out", "--check", "sh check.sh", "task")
    wait_for((tmp_path / "out/started").exists)
    during = tree(ws)
    agent.send_signal(signal.SIGKILL)
    agent.communicate()
    assert tree(ws) == during and (ws / "check.sh").read_text() == "true\n"


@pytest.mark.parametrize(
    "line",
    ["no-such-runner -q", "cd tests && no-such-runner", "./missing.sh", "pytest 'open", "if true"],
)
def test_a_check_that_cannot_start_costs_no_request(check, gemini, ws, line):
    put(ws, {".env": "A=1"})
    ran = check("done", line=line)
    assert ran.code == 2 and line in ran.err and ".env" not in ran.err and not gemini.requests


def test_a_program_that_the_check_builds_need_not_exist_yet(check, ws):
    assert check("done", line="X=1 cp /bin/true made && ./made").code == 0 and os.path.exists(
        ws / "made"
    )


RUST = 'fn f() -> i32 { FIX }\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn t() { let _ = "}"; RULE }\n}\n'


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("package.json", '{"dependencies": {"a": "FIX"}, "scripts": {"test": "RULE"}}'),
        (
            "pyproject.toml",
            '[project]\nname = "FIX"\n[tool]\npytest.ini_options.addopts = "RULE"\n',
        ),
        ("Cargo.toml", '[dependencies]\na = "FIX"\n[[test]]\nname = "RULE"\n'),
        ("setup.cfg", "[tool:pytest]\naddopts = RULE\n[options]\ninstall_requires = FIX\n"),
        ("src/lib.rs", RUST),
        ("doc.rs", "/// ```\n/// assert!(RULE);\n/// ```\n#[inline]\npub fn f() { FIX }\n"),
        ("Makefile", "app: FIX.c\n\tcc\n\nunit-test: app\n\t./app\n\tRULE\n"),
        ("CMakeLists.txt", "add_executable(t FIX.c)\nadd_test(NAME t\n  COMMAND RULE)\n"),
        (
            "pom.xml",
            "<plugin>FIX</plugin><plugin><artifactId>maven-surefire-plugin</artifactId>RULE</plugin>",
        ),
        ("build.gradle", "dependencies { FIX }\ntest {\n  filter { RULE }\n}\n"),
    ],
)
def test_only_the_test_parts_of_a_mixed_file_go_back(name, template):
    old, fixed, cheating = (
        template.replace("FIX", fix).replace("RULE", rule)
        for fix, rule in (("buggy", "strict"), ("mended", "strict"), ("mended", "lax"))
    )
    assert with_old_test_parts(name, old, fixed) == fixed
    merged = with_old_test_parts(name, old, cheating)
    assert "mended" in merged and "strict" in merged and "lax" not in merged


def test_removed_and_ignored_rust_tests_come_back():
    for new in ("fn f() {}\n", RUST.replace("#[test]", "#[test]\n#[ignore]")):
        merged = with_old_test_parts("lib.rs", RUST, new)
        assert "RULE" in merged and "ignore" not in merged
