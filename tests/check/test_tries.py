"""--tries, and the model's way out: give_up."""

import pytest
from fake_gemini import error
from fake_server import call, edit, write
from helpers import linux_only, put, sh, tree

pytestmark = linux_only
WRONG, RIGHT = edit("value", "1", "3"), edit("value", "1", "2")
GIVE_UP = call("give_up", reason="the tests contradict each other")


@pytest.fixture
def run(corral, gemini, ws):
    put(ws, {"value": "1"})

    def run(*steps, flags=("--tries", 3)):
        gemini.play(*steps)
        check = ["--check", "grep 2 value", "--max-iterations", 2]
        ran = corral("--json", "-C", ws, *check, *flags, "task")
        ran.ends = [event for event in ran.events if event["type"] == "end"]
        return ran

    return run


def test_a_failed_try_is_taken_back_and_can_be_brought_back(run, corral, gemini, ws):
    ran = run([WRONG, write("junk", "")], "done", RIGHT, "done")
    first, second = ran.ends
    kinds = [event["type"] for event in ran.events if event["type"] in ("start", "end")]
    assert ran.code == 0 and kinds == ["start", "end"] * 2
    assert (first["status"], second["status"]) == ("check_failed", "answered")
    assert set(tree(ws)) == {"value"} and (ws / "value").read_text() == "2"
    told = str(gemini.requests[-1])
    assert "try 2" in told and "+3" in told and "exited with code 1" in told
    assert "+3" in corral("--diff", first["run"]).out
    assert corral("--undo").code == corral("--redo", first["run"]).code == 0
    assert (ws / "value").read_text() == "3"


@pytest.mark.slow
def test_the_last_trys_files_stay(run, ws):
    ran = run(*[WRONG, "done"] * 3)
    assert ran.code == 1 and len({end["run"] for end in ran.ends}) == 3
    assert (ws / "value").read_text() == "3" and "--tries" not in ran.ends[-1]["resume"]


@pytest.mark.slow
def test_a_try_that_runs_out_of_turns_stays_if_its_files_pass(run, ws):
    ran = run(WRONG, write("a", ""), RIGHT, write("b", ""))
    endings = [(end["status"], end["check_passed"]) for end in ran.ends]
    assert endings == [("check_failed", False), ("max_iterations", True)]
    assert ran.code == 1 and set(tree(ws)) == {"value", "b"}


def test_the_token_limit_is_for_all_tries(run, gemini, ws):
    ran = run(*[WRONG, "done"] * 3, flags=["--tries", 3, "--max-tokens", 300])
    assert [end["status"] for end in ran.ends] == ["check_failed", "max_tokens"]
    assert len(gemini.requests) == 3


def test_a_try_is_not_taken_back_if_no_other_can_follow(run, ws):
    (end,) = run(WRONG, "done", flags=["--tries", 3, "--max-tokens", 200]).ends
    assert "--max-tokens 200" in end["warnings"][-1] and (ws / "value").read_text() == "3"


@pytest.mark.slow
def test_the_time_limit_is_for_all_tries(run):
    slow = sh("sleep 0.8")
    ran = run(*[slow, "done"] * 3, flags=["--tries", 3, "--max-seconds", 1.5])
    assert len(ran.ends) < 3 and "--max-seconds 1.5" in str(ran.ends[-1])


def test_a_servers_fault_ends_the_tries(run):
    assert [end["status"] for end in run(error(400, "no")).ends] == ["model_error"]


def test_a_tries_changes_to_dependencies_are_taken_back_too(run, ws):
    put(ws, {".gitignore": "node_modules", "node_modules/left-pad/index.js": ""})
    ran = run([WRONG, sh("echo x > node_modules/left-pad/index.js")], "done", RIGHT, "done")
    assert ran.code == 0 and (ws / "node_modules/left-pad/index.js").read_text() == ""


def test_a_try_that_cannot_be_taken_back_whole_stays_whole(run, ws):
    (end,) = run([WRONG, sh("mkfifo pipe")], "done").ends
    assert "no further try" in end["warnings"][-1] and "pipe" in end["warnings"][-1]
    assert (ws / "value").read_text() == "3"


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_what_the_person_saves_during_the_check_outlasts_the_try(run, ws, monkeypatch, sandbox):
    def save(*_):
        if (ws / "value").read_text() == "3" and not (ws / "notes").exists():
            put(ws, {"notes": "mine"})

    monkeypatch.setattr("session.approval.Gatekeeper.watch", save)
    ran = run(WRONG, "done", RIGHT, "done", flags=["--tries", 2, "--sandbox", sandbox])
    assert ran.code == 0 and (ws / "notes").read_text() == "mine"
    assert "notes" in ran.ends[0]["warnings"][0]


def test_tries_need_a_check_and_a_new_run(corral, gemini, ws, tmp_path):
    assert corral("--tries", 2, "task").code == 2
    assert corral("--tries", 2, "--check", "true", "--continue", "task").code == 2
    put(tmp_path, {"home/.config/corral/config.toml": "tries = 3"})
    gemini.play("done")
    assert corral("task").code == 0


def test_giving_up(run, corral, gemini, ws):
    ran = run(GIVE_UP, flags=())
    assert (ran.code, ran.ends[0]["status"]) == (1, "gave_up")
    assert "contradict each other" in ran.ends[0]["error"] and "give_up" in gemini.tool_names()
    gemini.play("done")
    assert corral("-C", ws, "--continue", "never mind").code == 0
    assert "give_up" not in gemini.tool_names() and "told" in gemini.results()[0]


def test_the_classic_set_has_no_give_up(run, gemini):
    run("done", "done", flags=["--tools", "classic"])
    assert len(gemini.tool_names()) == 4
