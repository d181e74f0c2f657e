import json
import os

import pytest
from fake_server import edit, write
from helpers import journals, put

FIX = edit("code_.py", "1", "2")
GUT = edit("tests.py", "assert x == 2", "pass")


@pytest.fixture
def check(corral, gemini, ws):
    put(ws, {"code_.py": "x = 1\n", "tests.py": "from code_ import x\nassert x == 2\n"})
    put(ws, {"test_x.py": "from code_ import x\ndef test_x(): assert x == 2\n"})

    def run(*steps, line="tests.py"):
        gemini.play(*steps)
        return corral("-C", ws, "--check", line, "--max-iterations", len(steps), "task")

    return run


@pytest.mark.parametrize("line", ["tests.py", "-m pytest -q", "-m tests"])
@pytest.mark.slow
def test_a_failure_goes_back_to_the_model(check, gemini, line):
    ran = check("too soon", FIX, "done", line=line)
    assert ran.code == 0 and "too soon" not in ran.out
    assert "AssertionError" in json.dumps(gemini.requests[1]["contents"][-1])


def test_an_answer_without_a_passing_check_is_no_success(check, gemini):
    ran = check("done", "really")
    assert (ran.code, ran.out) == (1, "") and "check still fails" in ran.err
    assert "AssertionError" in gemini.sent()
    assert "stopped a loop" in check(*["done"] * 9).err


@pytest.mark.parametrize("line", ["tests.py", "-m tests"])
def test_gutting_the_check_does_not_pass_it(check, gemini, ws, line):
    ran = check(GUT, "done", line=line)
    assert ran.code == 1 and "what runs them: tests.py." in ran.err
    assert sorted(os.listdir(ws)) == ["code_.py", "test_x.py", "tests.py"]


def test_a_weakened_assertion_does_not_pass_a_module_check(check):
    weaken = edit("test_x.py", "x == 2", "x")
    assert check(weaken, "done", "really", line="-m pytest -q").code == 1


@pytest.mark.slow
def test_a_stop_does_not_launder_a_gutted_check(check, corral, gemini, ws):
    check(GUT)
    for flags in ([], ["--check", "tests.py"]):
        gemini.play("done")
        ran = corral("--json", "-C", ws, "--continue", "--max-iterations", 1, *flags)
        outputs = [event["output"] for event in ran.events if event["type"] == "check"]
        assert ran.code == 1 and "AssertionError" in outputs[-1]


def test_added_tests_are_fine_and_other_test_files_are_named(check):
    ran = check(FIX, edit("tests.py", "== 2", "== 2\nassert x"), write("conftest.py", ""), "done")
    assert ran.code == 0 and ran.err.endswith("review them: conftest.py, tests.py\n")


@pytest.mark.slow
def test_a_module_cannot_be_swapped_for_one_that_passes(check, ws):
    assert check(write("pytest.py", ""), "done", line="-m pytest -q").code == 1
    (ws / "pytest.py").unlink()
    assert check(FIX, "done", line="-m pytest -q").code == 0
    assert "1 passed" in journals()[-1].read_text()


@pytest.mark.slow
def test_a_replay_is_judged_by_the_check(check, corral, ws):
    check("too soon", FIX, "done")
    (journal,) = journals()
    corral("--undo")
    assert corral("--replay", journal, "--check", "tests.py").code == 0
    put(ws, {"code_.py": "x = 3"})
    assert corral("--replay", journal, "--check", "tests.py").code == 1


def test_a_streamed_answer_is_not_printed_again_after_the_check(corral, gemini, ws):
    put(ws, {"tests.py": "print('checked', 1 + 1)"})
    os.mkfifo(ws / "pipe")
    gemini.play("the answer")
    ran = corral("--check", "tests.py", "task", live=True)
    assert "pipe (special file)" in ran.err and ran.out == "Response:\nthe answer\n"
    assert "checked 2" in journals()[0].read_text()
