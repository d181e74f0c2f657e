"""Several checks, tests that must change, and what counts as the start."""

import signal
import subprocess
import time

import pytest
from fake_server import edit, write
from helpers import linux_only, put, sh, spawn, wait_for

from runs.asking import Decision

pytestmark = linux_only
FIX = edit("value", "1", "2")
WEAKEN = sh("echo true > check.sh")
LINE = "sh check.sh"


@pytest.fixture
def run(corral, gemini, ws):
    put(ws, {"value": "1", "check.sh": "grep -q 2 value\n"})

    def run(*steps, lines=(LINE,), flags=()):
        gemini.play(*steps)
        checks = [word for line in lines for word in ("--check", line)]
        ran = corral("--json", "-C", ws, *checks, "--max-iterations", len(steps), *flags, "task")
        run.checks = [event for event in ran.events if event["type"] == "check"]
        return ran.events[-1]

    return run


@pytest.mark.slow
def test_every_check_runs_and_each_failure_is_told(run, gemini):
    lines = ["echo one; grep 2 value", "true", "echo three; test -e made"]
    end = run("soon", FIX, "still", write("made", ""), "done", lines=lines)
    assert end["status"] == "answered"
    assert [each["passed"] for each in run.checks[:3]] == [False, True, False]
    told = str(gemini.requests[1]["contents"][-1])
    assert "one" in told and "three" in told


@pytest.mark.slow
def test_a_resumed_prompt_keeps_all_its_checks(run, corral, gemini, ws):
    run(FIX, lines=[LINE, "test -e made"])
    gemini.play("done")
    ran = corral("-C", ws, "--continue", "--max-iterations", 1)
    assert ran.code == 1 and "Check failed: test -e made" in ran.err


def test_changed_tests_need_review_at_once_with_the_answer(run, gemini):
    end = run(
        sh("sed -i s/value/amount/ check.sh; echo 2 > amount; rm value"), "Renamed.", "unused"
    )
    assert (end["status"], end["answer"]) == ("needs_review", "Renamed.")
    assert len(gemini.requests) == 2 and len(run.checks) == 2


def test_a_check_is_not_run_again_on_unchanged_files(run, gemini):
    assert run("done", "really", FIX, "now")["status"] == "answered"
    assert [each["passed"] for each in run.checks] == [False, True]
    assert "No file has changed" in gemini.sent()


def test_the_person_is_shown_only_the_tests_that_matter(corral, gemini, ws, answers, run):
    answers.append(Decision(True))
    gemini.play([WEAKEN, write("notes", "x"), write("tests/new", "x")], "done")
    assert corral("-C", ws, "--check", LINE, "task").code == 0
    assert "+true" in answers.asked[0].diff and "+x" not in answers.asked[0].diff


@pytest.mark.parametrize("between", [(), ("--plan",), ("--plan", "--continue"), ("--continue",)])
@pytest.mark.slow
def test_a_weakened_test_never_becomes_the_start(run, between):
    run(WEAKEN)
    if between:
        assert run("A plan.", lines=(), flags=between)["status"] == "answered"
    for flags in (["--continue"], []):
        end = run("done", flags=flags)
        assert end["status"] == "needs_review" and "earlier prompt" in end["warnings"][-1]


@pytest.mark.slow
def test_nor_after_a_kill_in_the_command_that_weakened_it(run, gemini, ws):
    gemini.play(sh("echo true > check.sh; touch ready; sleep 60"))
    agent = spawn("-C", ws, "--check", LINE, "task")
    wait_for((ws / "ready").exists)
    agent.send_signal(signal.SIGKILL)
    agent.communicate()
    assert run("done")["status"] == "needs_review"


@pytest.mark.parametrize("how", ["may-change", "edit", "commit"])
@pytest.mark.slow
def test_a_person_can_accept_it(run, ws, how):
    def git(line):
        command = f"git -c user.name=A -c user.email=a@example.com {line}"
        subprocess.run(command, shell=True, cwd=ws, check=True, capture_output=True)

    for line in ("init", "add -A", "commit -m base"):
        git(line)
    assert run(WEAKEN, "done")["status"] == "needs_review"
    if how == "may-change":
        assert run("done", flags=["--tests", "may-change"])["status"] == "answered"
    elif how == "edit":
        put(ws, {"check.sh": "true # mine\n"})
    else:
        time.sleep(0.02)  # a file's time lags the clock
        git("commit -am reviewed")
    end = run("done")
    assert end["status"] == "answered", end["error"]


@pytest.mark.slow
def test_the_early_run_does_not_see_what_the_model_does_meanwhile(run, ws, bubblewrap):
    """It would take the tests that the source hides for tests that never were."""
    put(ws, {"lib/hidden": "", "lib/names": "a b"})
    line = "sleep 0.5; for n in $(cat lib/names); do test -e lib/no-$n || echo ok 1 $n; done"
    for change in ("printf a > lib/names", "touch lib/no-a"):
        end = run(sh(change), "done", lines=[line])
        assert end["status"] == "check_failed" and end["removed_tests"]
        put(ws, {"lib/names": "a b"})
