"""Undo in a folder that is shared with other runs, with jobs and with the person, and at scale."""

import os
import re
import shlex
import shutil
import time
from pathlib import Path

import pytest
from fake_server import write
from helpers import journals, put, sh, tree
from recording import Recording

import config
from runs.events import End
from runs.stop import Stop


def texts(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_text() for p in folder.rglob("*") if p.is_file()
    }


def tick():
    time.sleep(0.05)  # files' times are no finer


def test_the_printed_command_takes_back_its_own_prompt(act, gemini, corral, ws):
    act(write("first", "1"))
    gemini.play(write("second", "2"), "done")
    printed = corral("-C", ws, "--json", "--continue", "more").events[-1]["undo"]
    run = journals()[0].stem
    act(write("other", "3"))
    assert "+1" in (diff := corral("--diff", f"{run}:1").out) and "second" not in diff
    words = shlex.split(printed)
    assert corral(*words[words.index("-C") :]).code == 0
    assert texts(ws) == {"first": "1", "other": "3"}
    for number in ("0", "3", "x", ""):
        ran = corral("--undo", f"{run}:{number}")
        assert ran.code == 1 and "from 1 to 2" in ran.err


@pytest.mark.parametrize("a_at, b_at", [("", ""), ("", "src"), ("src", "")])
def test_another_runs_write_during_a_command_stays(ws, corral, a_at, b_at):
    put(ws, {"src/both": "old"})
    with Recording(ws / a_at) as a, a.command():
        put(ws, {"src/ours": "a"})
        with Recording(ws / b_at) as b:
            b.write(os.path.relpath(ws / "src/theirs", ws / b_at), "b")
            b.write(os.path.relpath(ws / "src/both", ws / b_at), "b")
    assert b.journal.run in a.notices and a.journal.run in b.notices
    assert [Path(name).name for name in a.end.changed_files] == ["ours"]
    assert corral("-C", ws / a_at, "--undo", a.journal.run).code == 0
    assert texts(ws) == {"src/both": "b", "src/theirs": "b"}


def test_a_command_that_edits_another_runs_write_goes_back_to_it(ws, corral):
    put(ws, {"f": "old"})
    with Recording(ws) as a, Recording(ws) as b, a.command():
        b.write("f", "b")
        put(ws, {"f": "a"})
    assert corral("--undo", a.journal.run).code == 0 and texts(ws) == {"f": "b"}


def test_runs_elsewhere_or_earlier_are_not_mentioned(ws, tmp_path):
    (tmp_path / "calculator2").mkdir()
    with Recording(ws) as earlier:
        earlier.write("f", "x")
    with Recording(tmp_path / "calculator2"), Recording(ws) as run, run.command():
        put(ws, {"f": "y"})
    assert not run.notices and run.end.changed_files == ["f"]


def test_where_commands_overlap_the_change_is_named_and_left_alone(ws, corral):
    put(ws, {"d/deleted": "precious"})
    with Recording(ws) as a, Recording(ws) as b, a.command():
        put(ws, {"before": "a"})
        tick()
        with b.command():
            put(ws, {"during": "?"})
            (ws / "d/deleted").unlink()
        tick()
        put(ws, {"after": "a"})
    assert a.end.changed_files == ["after", "before"] and not b.end.changed_files
    assert all("leaves it alone: d/deleted, during" in run.end.warnings[0] for run in (a, b))
    ran = corral("--undo", a.journal.run)
    assert ran.code == 1 and texts(ws) == {"during": "?"}
    assert (
        old := Path(re.search(r"old content is in (.*)\)", ran.err)[1])
    ).read_text() == "precious"
    (ws / "during").unlink()
    put(ws, {"d/deleted": "precious"})
    assert corral("--undo", a.journal.run).code == 0
    assert corral("--forget", a.journal.run).code == 0 and not old.exists()


def test_a_killed_command_is_not_given_another_runs_write(ws, corral):
    a = Recording(ws).prompt()
    with a.killed_command(), Recording(ws) as b:
        put(ws, {"ours": "a"})
        b.write("theirs", "b")
    assert corral("--undo", a.journal.run).code == 0 and texts(ws) == {"theirs": "b"}


def test_what_the_person_may_have_saved_is_named_first_and_comes_back(ws, corral):
    with Recording(ws) as run:
        run.write("by-tool", "x")
        with run.command():
            put(ws, {"saved": "mine"})
    assert corral("--undo").err.endswith("--redo --only FILE brings it back: saved\n")
    assert corral("--redo", "--only", "saved").code == 0 and texts(ws) == {"saved": "mine"}


def test_a_change_to_a_hidden_file_is_the_persons(act, ws, corral, monkeypatch, bubblewrap):
    put(ws, {".env": "A=1"})
    monkeypatch.setattr("session.approval.Gatekeeper.watch", lambda *_: put(ws, {".env": "A=2"}))
    act(sh("touch new"))
    assert corral("--undo").code == 0 and texts(ws) == {".env": "A=2"}


def test_unless_writes_are_watched_what_changes_beside_a_job_stays(ws, corral):
    put(ws, {"f": "old"})
    with Recording(ws) as run:
        with run.command():
            run.jobs.append("watcher")
        put(ws, {"f": "by the job or the person", "saved": "?"})
        run.write("f", "by a tool")
        with run.command():
            put(ws, {"built": "1"})
        run.recorder.settle()
        put(ws, {"between": "?"})
        run.prompt()
    assert "leaves it alone: between\n" in run.notices + "\n"
    ran = corral("--undo")
    assert ran.code == 0 and "may have changed them: f, saved. --only FILE" in ran.err
    assert texts(ws) == {"f": "by the job or the person", "saved": "?", "between": "?"}
    assert corral("--undo", "--only", "f").code == 0 and texts(ws)["f"] == "old"


def test_once_the_jobs_have_ended_the_persons_edits_are_their_own(ws):
    with Recording(ws) as run:
        with run.command():
            run.jobs.append("watcher")
        run.recorder.settle()
        run.jobs.clear()
        run.prompt()
        put(ws, {"mine": ""})
    assert not run.end.changed_files


def test_past_the_limit_on_copies_files_stay_covered(ws, corral, monkeypatch):
    monkeypatch.setattr(config, "MAX_SNAPSHOT_FILES", 10)
    sources = dict.fromkeys(("m.py", "src/m.py", "src/deep/er/m.py"), "long " * 50)
    put(ws, sources | {f"{folder}/{n}": "" for n in range(20) for folder in ("a", "src/assets")})
    before = texts(ws)
    with Recording(ws) as run, run.command():
        shutil.rmtree(ws / "src/deep")
        put(ws, {"m.py": "", "src/m.py": "", "new": ""})
        (ws / "src/assets/7").unlink()
    assert not run.end.warnings and corral("--undo").code == 0 and texts(ws) == before


@pytest.mark.parametrize("by_tool", [False, True])
def test_a_file_that_is_changed_many_times_goes_back_prompt_by_prompt(ws, corral, by_tool):
    put(ws, {"log": "start"})
    with Recording(ws) as run:
        for prompt in "ab":
            run.prompt()
            for number in range(6):
                if by_tool:
                    run.write("log", f"{prompt}{number}")
                else:
                    with run.command():
                        put(ws, {"log": f"{prompt}{number}"})
            run.recorder.describe(End("answered"))
    assert "-a5" in (diff := corral("--diff").out) and "+b5" in diff
    assert corral("--undo").code == 0 and texts(ws) == {"log": "a5"}
    assert corral("--undo", run.journal.run).code == 0 and texts(ws) == {"log": "start"}


def test_near_the_ceiling_it_warns_and_at_it_the_run_stops(ws, corral, tmp_path, monkeypatch):
    monkeypatch.setattr(config, "MAX_STATE_BYTES", 20_000_000)
    (bulky := tmp_path / "bulky").mkdir()
    with Recording(bulky) as earlier, earlier.command():
        put(bulky, {"big": os.urandom(14_000_000)})
    with Recording(ws) as run:
        with run.command():
            put(ws, {"a": os.urandom(2_000_000)})
        with run.command():
            put(ws, {"b": os.urandom(4_000_000)})
        assert f"{bulky} (13.4 MiB)" in run.notices and "--prune" in run.notices
        with pytest.raises(Stop, match="nothing more will be changed"), run.command():
            pytest.fail("the command must not start")
        with pytest.raises(Stop, match="--forget"):
            run.write("c", "x")
    assert corral("--undo").code == 0 and not tree(ws) and len(journals()) == 2


def test_mercurials_folder_is_as_safe_as_gits(act, ws, bubblewrap):
    put(ws, {".hg/store/data": "history", ".svn/wc.db": "history"})
    before = tree(ws)
    _, refused = act(sh("rm -rf .hg .svn"), write(".hg/hgrc", "[hooks]"))
    assert tree(ws) == before and refused.startswith("Error:")


def test_after_a_run_that_changed_nothing_there_is_nothing_to_undo(act, corral):
    act()
    assert re.fullmatch(r"Nothing to undo: no saved run has changed \S+\n", corral("--undo").err)


def test_dependencies_get_one_line_and_a_scratch_file_none(ws):
    folders = [f"packages/{name}/node_modules" for name in "abc"]
    put(ws, {f"{folder}/x/index.js": "" for folder in folders})
    tick()
    with Recording(ws) as run, run.command():
        for folder in folders:
            put(ws, {f"{folder}/.scratch": ""})
            (ws / folder / ".scratch").unlink()
    assert not run.end.warnings and not run.end.changed_files
    with Recording(ws) as run, run.command():
        put(ws, {f"{folder}/y/index.js": "" for folder in folders})
    (line,) = run.end.warnings
    assert all(f"{folder}/y" in line for folder in folders)
