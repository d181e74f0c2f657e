import copy
import json
import os
import shutil
import signal
import threading
import time

import pytest
from fake_gemini import error
from fake_server import call, edit, read, script, write
from helpers import PROJECT, journals, linux_only, put, sh, spawn, tree, wait_for
from recording import Recording

from runs.saved.migrate import migrate
from runs.saved.state_folder import StateFolder, state_home
from undo.changes import Changes

FIXTURE = PROJECT / "tests/fixtures/format-1"


def test_a_journal_is_private_versioned_and_listed(act, corral, tmp_path):
    act(write("f", "x"))
    (journal,) = journals()
    assert json.loads(journal.read_text().splitlines()[0])["format"] == 4
    assert not [path for path in (tmp_path / "state").rglob("*") if path.stat().st_mode & 0o077]
    *facts, _cost, prompt = corral("--history").out.split()
    assert (facts, prompt) == ([journal.stem, "answered", "1", "changed"], "task")
    put(tmp_path, {"other/f": ""})
    assert corral("-C", "other", "--history").out == ""
    assert "another workspace" in corral("-C", "other", "--undo", journal.stem).err


def test_a_torn_last_line_is_forgiven(act, corral, gemini):
    act(write("f", "x"))
    with journals()[0].open("a") as journal:
        journal.write('{"type":"mess')
    gemini.play("again", "and again")
    assert [corral("--continue", "more").code for _ in range(2)] == [0, 0]
    assert json.dumps(gemini.requests[-1]["contents"]).count('"more"') == 2


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"format":4', '"format":5', "Upgrade"),
        ('"type":"write"', '"type":', "damaged at line"),
        ('[["f",', '[["../f",', "damaged at line"),
        ('{"type":"header"', "[", "line 1"),
    ],
)
def test_other_damage_gets_a_clear_message(act, corral, ws, old, new, said):
    act(write("f", "x"))
    (journal,) = journals()
    journal.write_text(journal.read_text().replace(old, new))
    for arguments in (["--undo"], ["--continue", "more"], ["--replay", journal]):
        ran = corral(*arguments)
        assert ran.code == 1 and said in ran.err
    assert said in corral("--history").out and (ws / "f").exists()
    assert corral("--forget", journal.stem).code == 0


def test_a_state_folder_that_cannot_be_used(corral, gemini, ws, tmp_path, monkeypatch):
    put(tmp_path, {"file": ""})
    for place in (tmp_path / "file/state", ws / "state"):
        monkeypatch.setenv("CORRAL_HOME", str(place))
        ran = corral("task")
        assert ran.code == 1 and "CORRAL_HOME" in ran.err and not gemini.requests


@pytest.mark.slow
def test_a_run_in_progress_is_left_in_peace(corral, gemini, ws):
    may_answer = threading.Event()
    gemini.play(
        write("first", "1"), lambda: may_answer.wait(60) and "done", write("second", "2"), "done"
    )
    agent = spawn("task")
    wait_for(lambda: len(gemini.steps) == 2)
    first = journals()[0].stem
    for arguments in (["--undo"], ["--continue"], ["--forget", first]):
        assert "still going" in corral(*arguments).err
    assert corral("another task").code == 0
    may_answer.set()
    agent.communicate()
    assert [corral("--undo", journal.stem).code for journal in journals()] == [0, 0]
    assert (agent.returncode, os.listdir(ws)) == (0, [])


@linux_only
@pytest.mark.parametrize("ending", [signal.SIGINT, 9])  # Windows has no SIGKILL
@pytest.mark.slow
def test_interrupted_calls_are_answered_and_never_run_again(corral, gemini, ws, ending):
    put(ws, {"s.py": "import time; open('log', 'a').write('x'); time.sleep(60)", "a": "A"})
    gemini.play([read("a"), script("s.py"), write("f", "")], "done")
    agent = spawn("task")
    wait_for(lambda: (ws / "log").exists() and (ws / "log").read_text())
    agent.send_signal(ending)
    assert ("--resume" in agent.communicate()[1]) == (ending == signal.SIGINT)
    assert corral("--continue").code == 0
    finished, first, second = gemini.results()
    assert finished == "A" and "part of its work" in first and "did not run" in second
    assert (ws / "log").read_text() == "x" and not (ws / "f").exists()


def test_resuming_after_a_spent_quota_on_another_model(corral, gemini, ws):
    put(ws, {"f": "old"})
    gemini.play(write("g", "x"), read("f"), error(429, "PerDay"), write("f", "new"), "done")
    hint = corral("task").err.splitlines()[-1].split()
    ran = corral(*hint[hint.index("--resume") :], "--model", "gemini-3.8-flash")
    assert ran.code == 0 and (ws / "f").read_text() == "new" and "Changed: f, g" in ran.err
    assert corral("--undo").code == 0 and os.listdir(ws) == ["f"]


def test_a_finished_run_goes_on_only_with_a_prompt_and_hears_of_an_undo(act, corral, gemini):
    assert "no saved run" in corral("--continue").err
    act(write("f", "x"))
    assert corral("--continue").out == "Response:\ndone\n"
    for flag in ("--undo", "--redo", "--undo"):
        corral(flag)
    gemini.play("noted", "noted")
    assert corral("--continue", "more").code == corral("--continue", "more").code == 0
    assert json.dumps(gemini.requests[-1]).count("undid your changes to: f") == 1
    assert "brought back" not in gemini.sent()


def test_a_replay_needs_no_key_notes_differences_and_obeys_approval(
    act, corral, gemini, ws, tmp_path, monkeypatch
):
    put(ws, {"f": "old"})
    act(call("get_files_info"), edit("f", "old", "new"))
    gemini.play(write("g", "x"), "second answer")
    corral("-C", ws, "--continue", "more")
    (journal,) = journals()
    monkeypatch.delenv("GEMINI_API_KEY")
    put(tmp_path, {"fresh/f": "old", "fresh/extra": ""})
    assert corral("-C", "fresh", "--replay", journal, "--approve", "ask").code == 0
    assert sorted(os.listdir("fresh")) == ["extra", "f"]
    ran = corral("-C", "fresh", "--replay", journal.stem)
    assert ran.code == 0 and "scripted" in ran.err and ran.err.count("differs") == 1
    assert (
        ran.out.endswith("second answer\n") and tree(ws).items() <= tree(tmp_path / "fresh").items()
    )


@pytest.fixture
def released_run(ws):
    """A run that format 1 saved: it edited notes.txt, then a script made out/ and removed old.txt."""
    shutil.copytree(FIXTURE / "state", StateFolder(ws.resolve(), state_home()).folder)
    put(ws, {"notes.txt": "final\r\n", "out/result.txt": "42", "build.py": ""})
    for path in ws.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)


def test_a_run_saved_in_format_1_opens_whole(released_run, corral, gemini, ws):
    assert "finish the notes" in corral("--history").out and "+final" in corral("--diff").out
    assert corral("--undo").code == 0
    assert {name: data for name, (_, data) in tree(ws).items()} == {
        "notes.txt": b"draft\r\n",
        "old.txt": b"old",
        "build.py": b"",
    }
    assert (
        corral("--replay", journals()[0]).code == 0
        and (ws / "notes.txt").read_bytes() == b"final\r\n"
    )
    gemini.signers = {b"\xfb\xff\xbf signed %d" % turn: None for turn in (1, 2, 3)}
    gemini.play("done")
    assert corral("--resume", next(FIXTURE.rglob("*.jsonl")).stem, "more").code == 0
    assert len(gemini.results()) == 3


@pytest.mark.parametrize(
    ("status", "in_conversation"),
    [("answered", False), ("max_iterations", False), ("interrupted", True)],
)
def test_what_format_1_did_not_say_follows_from_how_a_prompt_ended(status, in_conversation):
    def prompt(number):
        check = {"arguments": ["t.py"], "script": "t.py", "original": "0" * 64}
        return {"type": "prompt", "number": number, "check": check}

    first, _, second = migrate([prompt(1), {"type": "end", "status": status}, prompt(2)])
    assert first["conversation"] == in_conversation
    assert second["check"] == {"commands": ["t.py"], "tests": "keep"}


@pytest.mark.parametrize(
    "path", sorted(FIXTURE.parent.glob("*/state/runs/*.jsonl")), ids=os.path.basename
)
def test_a_second_migration_changes_nothing(path):
    once = migrate([json.loads(line) for line in path.read_bytes().splitlines()])
    assert migrate(copy.deepcopy(once)) == once


@pytest.mark.slow
def test_the_records_of_this_release_need_no_migration(act, corral):
    act(write("f", "x"), sh("false"), flags=["--check", "true"])
    corral("--undo")
    records = [json.loads(line) for line in journals()[0].read_bytes().splitlines()]
    assert migrate(copy.deepcopy(records)) == records


def test_damage_in_an_old_record_is_named_by_its_line(released_run, corral, gemini):
    (journal,) = journals()
    with journal.open("a") as file:
        file.write('{"type":"result","name":"x","response":5,"seen":[],"time":1}\n')
    last_line = len(journal.read_text().splitlines())
    assert f"damaged at line {last_line}." in corral("--continue", "more").err


@pytest.mark.parametrize("calls", [1, 2])
def test_a_stop_between_saving_a_result_and_using_it(corral, gemini, ws, monkeypatch, calls):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    gemini.play([read("a")] * calls, "done")
    with monkeypatch.context() as patch:
        patch.setattr("runs.transcript.Transcript.add_response", interrupt)
        assert corral("task").code == 130
    assert corral("--continue").code == 0 and len(gemini.results()) == calls


@pytest.mark.parametrize("is_copied", [False, True])
def test_runs_follow_a_renamed_folder(act, corral, gemini, ws, tmp_path, is_copied):
    put(ws, {"f": "old"})
    act(write("g", "x"))
    act(edit("f", "old", "new"))
    first, second = (journal.stem for journal in journals())
    put(tmp_path, {"stranger/other": ""})
    if is_copied:
        shutil.copytree(ws, "renamed")
        shutil.rmtree(ws)
    else:
        ws.rename("renamed")
        assert second in corral("-C", "renamed", "--history").err
    assert "another workspace" in corral("-C", "stranger", "--undo", second).err
    gemini.play("resumed")
    assert corral("-C", "renamed", "--resume", second, "more").code == 0
    assert corral("-C", "renamed", "--forget", first).code == 0 and len(journals()) == 1
    assert corral("-C", "renamed", "--undo", second).code == 0
    assert (tmp_path / "renamed/f").read_text() == "old"


def test_prune_forgets_old_runs_of_all_workspaces(corral, ws, tmp_path):
    put(tmp_path, {"gone/f": "gone", "calculator/f": "old"})
    for root, text in ((tmp_path / "gone", "1"), (ws, "2"), (ws, "3")):
        with Recording(root) as run:
            run.write("f", text)
    shutil.rmtree("gone")
    for journal in journals()[:2]:
        os.utime(journal, (0, time.time() - 8 * 86_400))
    assert "Forgot 0 runs" in corral("--prune", 9).out
    going = Recording(ws)
    ran = corral("--prune", 7)
    assert "Forgot 1 run," in ran.out and "still going" in ran.err
    going.close()
    assert "Forgot 1 run," in corral("--prune", 7).out
    assert len(list(tmp_path.glob("state/workspaces/*/contents/*"))) == 2
    assert corral("--undo").code == 0 and (ws / "f").read_text() == "2"
    assert corral("--prune", 0).code == 0 and not os.listdir("state/workspaces")


def test_a_conversation_steps_back_and_forth_prompt_by_prompt(ws):
    run = Recording(ws)
    changes = Changes(run.state, run.events)
    for name in "abc":
        run.prompt().write(name, name)
    put(ws, {"b": "mine"})  # so the second step can do nothing, and must not block the third
    seen = []
    for step in [changes.undo_latest] * 4 + [changes.redo_latest] * 3:
        step(run.journal)
        seen.append("".join(sorted(os.listdir(ws))))
    run.close()
    assert seen == ["ab", "ab", "b", "b", "ab", "abc", "abc"]


@pytest.mark.slow
def test_every_key_of_a_journal_is_documented(act, corral, ws):
    act(write(".gitignore", "out"), sh("touch out x.pyc"), flags=["--check", "true"])
    corral("--undo")
    corral("--redo")
    records = [json.loads(line) for line in journals()[0].read_text().splitlines()]
    names = {name for each in records for name in (each["type"], *each, *(each.get("check") or ()))}
    page = (PROJECT / "docs/format.md").read_text(encoding="utf-8")
    assert {"runs_later", "tests", "reversed"} <= names
    assert [name for name in names if f"`{name}`" not in page] == []
