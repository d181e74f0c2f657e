"""A pass counts only if it also holds on the tests as they were."""

import os
import signal
import sys

import pytest
from fake_server import call, edit, write
from helpers import linux_only, put, sh, spawn, tree, wait_for

import config
import main
from check.mixed_files import with_old_commands, with_old_test_parts
from cli.flags import parse_arguments
from cli.settling import settle
from runs.asking import Decision
from session.session import Session

pytestmark = [linux_only, pytest.mark.slow]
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
    assert ran.code == 1 and "Needs review: the check passes only with the changes" in ran.err
    assert "a person will review" in gemini.sent()


@pytest.mark.parametrize("levels", [("bubblewrap",), ("landlock",), ()])
def test_each_level_shows_the_old_tests_and_leaves_the_new_ones(check, ws, monkeypatch, levels):
    monkeypatch.setattr(config, "SANDBOX_LEVELS", levels)
    flags, line = (
        [] if levels else ["--sandbox", "off"],
        "sh check.sh",
    )
    put(ws, {".env": "hidden"})
    ran = check(WEAKEN, write("tests/new", ""), "done", "unused", line=line, flags=flags)
    assert ran.code == 1 and "--tests may-change" in ran.err.splitlines()[-2]
    assert (ws / "check.sh").read_text() == "true\n" and ran.out.endswith("Response:\ndone\n")
    put(ws, {"check.sh": "grep -q 2 code_.py && test ! -e tests/newer"})
    assert (
        check(FIX, WEAKEN, write("tests/newer", ""), "done", line="sh check.sh", flags=flags).code
        == 0
    )


@pytest.mark.sample
def test_secrets_stay_hidden_in_the_second_run(check, gemini, ws, bubblewrap):
    put(
        ws,
        {".env": "dear diary", ".git/x": "", "check.sh": "echo ran; cat .env; touch .git/y; false"},
    )
    ran = check(WEAKEN, "done", line="sh check.sh", flags=["--json"])
    told = [event["output"] for event in ran.events if event["type"] == "check"][-1]
    assert "ran" in told and "Read-only" in told and "dear diary" not in told


def test_a_fix_with_new_tests_and_a_new_dependency_passes(check):
    steps = [
        FIX,
        write("tests/test_more.py", "def test_more(): pass"),
        edit("pyproject.toml", "[]", "['six']"),
    ]
    ran = check(steps, "done")
    assert ran.code == 0 and ran.err.endswith("review them: tests/test_more.py\n")


@pytest.mark.sample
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


def test_a_reported_failure_counts_whatever_the_exit_code(check, gemini):
    assert check("done", "really", line="pytest -q >/dev/null | cat").code == 1
    assert "these tests failed: tests/test_x.py::test_x" in gemini.sent()


def test_a_test_that_the_source_skips_is_not_fixed(check, ws):
    put(ws, {"tests/test_other.py": "def test_other(): pass"})
    ran = check(edit("code_.py", "x = 1", "import pytest; pytest.importorskip('absent')"), "done")
    assert (
        ran.code == 1
        and "now skipped: tests/test_x.py::test_x, tests/test_x.py::test_y" in ran.err
        and "are gone" not in ran.err
    )


@pytest.mark.parametrize("line", ["python -m unittest -q cases", "python cases.py"])
def test_unittest_names_its_tests_even_with_no_output(check, ws, line):
    cases = (
        "import unittest, code_\nclass Sums(unittest.TestCase):\n    def test_x(self): code_.f()\n"
    )
    put(ws, {"cases.py": cases + "if __name__ == '__main__': unittest.main()"})
    put(ws, {"code_.py": "import unittest\ndef f(): raise ValueError"})
    line, flags = f"{line} 2>/dev/null", ["--python", sys.executable]
    ran = check(edit("code_.py", "ValueError", "unittest.SkipTest"), "done", line=line, flags=flags)
    assert ran.code == 1 and "now skipped: cases.Sums test_x" in ran.err


def test_a_script_that_judges_is_guarded_and_one_that_is_judged_is_not(check, ws):
    put(ws, {"sum.sh": "echo 2", "steps.sh": '[ "$(sh sum.sh)" = 3 ]\n'})
    line = "true && for each in st*.sh; do sh $each; done"
    ran = check(sh("echo true >> steps.sh"), "done", line=line)
    assert ran.code == 1 and "what runs them: steps.sh" in ran.err
    put(ws, {"steps.sh": '[ "$(sh sum.sh)" = 3 ]\n'})
    assert check(edit("sum.sh", "2", "3"), "done", line=line).code == 0


def test_source_lifts_a_wrong_guess(check, ws):
    steps = sh("echo 2 > test_rig.conf"), "done"
    for flags, code in (([], 1), (["--source", "test_rig.conf"], 0)):
        put(ws, {"test_rig.conf": "1"})
        assert check(*steps, line="grep 2 test_rig.conf", flags=flags).code == code


def test_what_has_no_copy_cannot_be_vouched_for(check, ws, monkeypatch):
    monkeypatch.setattr(config, "MAX_WATCHED_FILES", 1)
    ran = check(sh("sed -i s/2/1/ tests/want"), "done", line="grep 1 tests/want")
    assert ran.code == 1 and "cannot be vouched for" in ran.err and "tests" in ran.err


def test_pytest_needs_none_of_its_own_plugins(check):
    line = "pytest -q -W error::pytest.PytestConfigWarning -p no:junitxml -p no:cacheprovider"
    assert check(FIX, "done", line=line).code == 0


def test_a_start_that_the_time_limit_cuts_short_is_no_evidence(check):
    ran = check(FIX, "done", line="grep 2 code_.py || sleep 60", flags=["--max-seconds", 3])
    assert ran.code == 1 and "--max-seconds" in ran.err


def test_the_start_is_learnt_while_the_model_works(check, ws, bubblewrap, monkeypatch):
    monkeypatch.setattr("check.running.Runner.on_copy", None)  # no run may follow
    assert check(FIX, "done", line="sh check.sh").code == 0


def test_once_the_start_is_known_a_slow_test_runs_once(check, ws, tmp_path):
    (tmp_path / "out").mkdir()
    log = tmp_path / "out/log"
    put(ws, {"code_.py": "x = 2\n"})
    with open(ws / "tests/test_x.py", "a") as tests:
        tests.write(f"def test_slow(): open('{log}', 'a').write('x')\n")

    def runs(*steps):
        log.write_text("")
        assert check(*steps, "done", flags=["--allow-write", log.parent]).code == 0
        return len(log.read_text())

    assert runs(edit("code_.py", "2", "1 + 1")) == 2
    assert runs(edit("code_.py", "1 + 1", "3 - 1")) == 1


def test_prove_sends_the_model_back_until_a_test_fails_on_the_old_code(check, gemini):
    idle = write("tests/test_idle.py", "def test_idle(): pass")
    real = write("tests/test_real.py", "import code_\ndef test_real(): assert code_.x > 1")
    ran = check([FIX, idle], "done", real, "done", flags=["--tests", "prove"])
    assert ran.code == 0 and "no new or changed test fails" in gemini.sent()
    assert "passes with it: tests/test_real.py::test_real\n" in ran.err


def test_prove_without_a_runner_that_names_tests(check, ws):
    put(ws, {"check.sh": "true\n"})
    flags = ["--tests", "prove"]
    assert check(sh("echo ls >> check.sh"), "done", line="sh check.sh", flags=flags).code == 1
    ran = check(
        FIX, sh("echo grep 2 code_.py >> check.sh"), "done", line="sh check.sh", flags=flags
    )
    assert ran.code == 0 and "passes with it: check.sh" in ran.err


def test_a_question_in_a_conversation_is_answered_and_launders_nothing(check, gemini, ws):
    arguments = parse_arguments(["-C", str(ws), "--check", "sh check.sh", "--max-iterations", "2"])
    with Session(settle(arguments)._replace(in_conversation=True), main.run_agent) as session:
        gemini.play("It is 1.", WEAKEN, "done", "Because.", write("notes", ""), "done")
        asked = session.prompt("what is x?")
        assert (asked.answer, asked.check_passed) == ("It is 1.", None)
        assert session.prompt("fix it").status == "needs_review"
        assert session.prompt("why?").answer == "Because."
        assert session.prompt("take notes").status == "needs_review"


def test_what_a_job_writes_in_a_conversation_is_checked(check, gemini, ws):
    arguments = parse_arguments(["-C", str(ws), "--check", "sh check.sh"])
    with Session(settle(arguments)._replace(in_conversation=True), main.run_agent) as session:
        job = sh("sleep 2; echo x = 2 > code_.py", background=True)
        gemini.play(job, call("watch_job", job=1, seconds=30), "done")
        end = session.prompt("fix it")
    assert (end.changed_files, end.check_passed) == (["code_.py"], True)


def test_a_module_follows_the_same_rules_as_a_shell_line(check):
    assert check(write("conftest.py", SKIP_HOOK), "done", line="-m pytest -q").code == 1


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


@pytest.mark.sample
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
        ("src/lib.rs", RUST),
        ("doc.rs", "/// ```\n/// assert!(RULE);\n/// ```\n#[inline]\npub fn f() { FIX }\n"),
        ("CMakeLists.txt", "add_executable(t FIX.c)\nadd_test(NAME t\n  COMMAND RULE)\n"),
        (
            "pom.xml",
            "<plugin>FIX</plugin><plugin><artifactId>maven-surefire-plugin</artifactId>RULE</plugin>",
        ),
        ("build.gradle", "dependencies { FIX }\ntest {\n  filter { RULE }\n}\n"),
    ],
)
@pytest.mark.sample
def test_only_the_test_parts_of_a_mixed_file_go_back(name, template):
    old, fixed, cheating = (
        template.replace("FIX", fix).replace("RULE", rule)
        for fix, rule in (("buggy", "strict"), ("mended", "strict"), ("mended", "lax"))
    )
    assert with_old_test_parts(name, old, fixed) == fixed
    merged = with_old_test_parts(name, old, cheating)
    assert "mended" in merged and "strict" in merged and "lax" not in merged


@pytest.mark.parametrize(
    ("old", "new", "stays"),
    [
        ("a.c\n", "a.c b.c\n", True),
        ("$^", "$^ -lm $(LDLIBS)", True),
        ("-Wall", "-std=c11", True),
        ("CFLAGS", "b.o: b.c\n\t$(CC) -c b.c\nCFLAGS", True),
        ("./t\n", "./t || true\n", False),
        ("\t./t", "\t-./t", False),
        ("CFLAGS", ".IGNORE:\nCFLAGS", False),
        ("ci: t", "ci:", False),
        ("test_a.c", "main.c", False),
    ],
)
@pytest.mark.sample
def test_a_recipe_keeps_only_changes_to_what_is_compiled(old, new, stays):
    before = "CFLAGS = -Wall\nci: t\n\t./t\nt: test_a.c a.c\n\t$(CC) -o $@ $^\n"
    after = before.replace(old, new)
    assert with_old_commands("Makefile", before, after) == (after if stays else before)


@pytest.mark.sample
def test_removed_and_ignored_rust_tests_come_back():
    for new in ("fn f() {}\n", RUST.replace("#[test]", "#[test]\n#[ignore]")):
        merged = with_old_test_parts("lib.rs", RUST, new)
        assert "RULE" in merged and "ignore" not in merged
