import os
import shutil
import subprocess
import time

import pytest
from fake_server import edit, read, script, write
from helpers import TOKEN, command, journals, linux_only, put, sh, spawn, tree, wait_for
from hypothesis import given, settings
from hypothesis import strategies as st

import config
from runs.saved.store import Store
from undo import restore, snapshot
from undo.watcher import Watcher
from workspace.files.diffs import unified_diff

UPHEAVAL = """
import os, shutil
open("changed", "ab").write(bytes(range(32)))
os.remove("deleted")
os.chmod("tool.sh", 0o600)
os.makedirs("made/deep"); open("made/deep/new", "w").write("x")
os.rename("moved", "elsewhere")
os.remove("to_folder"); os.mkdir("to_folder"); open("to_folder/f", "w")
shutil.rmtree("to_link"); os.symlink("..", "to_link")
os.remove("link"); os.symlink("changed", "link")
open(".gitignore", "w").write("*")
open("new.log", "w")
os.chmod("made/deep", 0o500); os.chmod("shut/f", 0); os.chmod("shut", 0)
"""


@pytest.fixture
def project(ws):
    names = ["changed", "deleted", "tool.sh", "moved/a/b", "to_folder", "to_link/f", "shut/f"]
    put(
        ws,
        {name: f"{name} {TOKEN}\r\n" for name in names} | {"s.py": UPHEAVAL, ".gitignore": "*.log"},
    )
    (ws / "tool.sh").chmod(0o755)
    (ws / "link").symlink_to("deleted")
    return ws


def test_all_that_a_prompt_did_goes_back_and_forth(act, corral, project, tmp_path):
    before = tree(project)
    untouched = (project / "s.py").stat().st_ctime_ns
    results = act(
        write("a/b/new.py", "x = 1\n"), edit("tool.sh", "tool", "TOOL"), sh("python s.py")
    )
    assert results[2] == "No output produced"
    diff = corral("--diff").out
    for line in ("+++ b/a/b/new.py", "--- a/deleted", "from 755 to 600", "Binary file changed"):
        assert line in diff
    for _ in range(2):
        assert corral("--undo").code == 0
        assert tree(project) == before and (project / "s.py").stat().st_ctime_ns == untouched
        assert corral("--redo").code == 0
        assert (project / "elsewhere/a/b").exists() and (project / "to_link").is_symlink()
        assert (project / "shut").stat().st_mode & 0o777 == 0 and not (project / "deleted").exists()
    assert corral("--undo").code == 0 and not (tmp_path / "f").exists()


@pytest.mark.slow
@pytest.mark.parametrize("mode", [0, 0o300, 0o400, 0o500])
def test_shutting_a_folder_hides_nothing_from_undo(act, corral, ws, mode):
    source = f"""import os
open("a/b/changed", "a").write("more"); open("a/b/new", "w"); os.remove("a/deleted")
os.chmod("a/b", {mode}); os.chmod("a", {mode})"""
    put(ws, {"a/b/changed": "x", "a/deleted": "y", "s.py": source, "nothing.py": ""})
    before = tree(ws)
    assert act(script("s.py"), script("nothing.py")) == ["No output produced"] * 2
    assert (ws / "a").stat().st_mode & 0o777 == mode
    assert corral("--undo").code == 0 and tree(ws) == before
    assert corral("--redo").code == 0 and (ws / "a").stat().st_mode & 0o777 == mode
    assert corral("--undo").code == 0 and tree(ws) == before


def test_a_file_in_a_read_only_folder_goes_back(act, corral, ws):
    put(ws, {"a/f": "x", "s.py": "open('a/f', 'a').write('more')"})
    (ws / "a").chmod(0o555)
    before = tree(ws)
    assert act(script("s.py")) == ["No output produced"]
    assert corral("--undo").code == 0 and tree(ws) == before


def test_what_lay_in_a_shut_folder_is_not_taken_for_the_scripts_own(act, corral, ws):
    source = "import os; os.chmod('a', 0o700); os.rename('a/moved', 'moved')"
    put(ws, {"a/kept": "mine", "a/moved": "mine too", "s.py": source})
    os.utime(ws / "a/moved", (0, 0))
    (ws / "a").chmod(0)
    is_covered = os.access(ws / "a", os.R_OK)  # as it is for root
    act(script("s.py"), flags=["--sandbox", "off"])
    assert (ws / "moved").read_text() == "mine too"
    assert ("a (unreadable folder)" in act.ran.err) != is_covered
    assert corral("--undo").code == (0 if is_covered else 1)
    assert {b"mine", b"mine too"} <= {data for _, data in tree(ws).values()}


def test_the_users_work_is_left_alone_and_named(act, corral, ws):
    put(ws, {"a": "a", "b": "b", "c": "c"})
    act(edit("a", "a", "A"), edit("b", "b", "B"), write("dir/new", "x"))
    put(ws, {"a": "mine", "c": "mine", "dir/mine": "mine"})
    ran = corral("--undo")
    assert ran.code == 1 and "Left alone: a," in ran.err and "Left alone: dir," in ran.err
    assert {n: data for n, (_, data) in tree(ws).items() if data} == {
        "a": b"mine",
        "b": b"b",
        "c": b"mine",
        "dir/mine": b"mine",
    }
    put(ws, {"b": "mine too"})
    assert corral("--redo").code == 1 and (ws / "b").read_text() == "mine too"


def test_an_edit_by_the_user_during_the_run_survives(act, corral, ws):
    put(ws, {"f": "one"})
    results = act(
        sh("echo ran"),
        edit("f", "one", "two"),
        lambda: put(ws, {"f": "two mine", "g": "mine"}) or sh("echo ran again"),
        edit("f", "two", "three"),
    )
    assert "ran" in results[0] and "ran again" in results[2]
    assert corral("--undo").code == 1
    assert ((ws / "f").read_text(), (ws / "g").read_text()) == ("two mine", "mine")


def test_undo_twice_goes_no_further_and_a_named_run_does(act, corral, ws):
    act(write("first", "1"))
    first = journals()[-1].stem
    act(write("second", "2"))
    act(read("first"))
    once, twice = corral("--undo"), corral("--undo")
    assert (once.code, twice.code, os.listdir(ws)) == (0, 0, ["first"])
    assert f"--undo {first}" in twice.err and first not in once.err
    assert corral("--undo", first).code == 0 and os.listdir(ws) == []
    for expected in (["first"], ["first", "second"], ["first", "second"]):
        assert corral("--redo").code == 0 and sorted(os.listdir(ws)) == expected
    assert corral("--undo", first).code == corral("--undo").code == 0
    assert corral("--redo", first).code == 0 and os.listdir(ws) == ["first"]


@pytest.mark.parametrize("phase", ["remove", "put"])
@pytest.mark.parametrize("calls", [1, 7])
@pytest.mark.slow
def test_an_interrupted_undo_can_be_run_again(act, corral, project, monkeypatch, phase, calls):
    before = tree(project)
    act(script("s.py"))
    real, countdown = getattr(restore._Restorer, phase), iter(range(calls, -1, -1))

    def interrupted(*arguments):
        if not next(countdown):
            raise KeyboardInterrupt
        real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(restore._Restorer, phase, interrupted)
        assert corral("--undo").code == 130
    assert corral("--undo").code == 0 and tree(project) == before


def test_too_large_a_tree_is_said_and_writes_stay_covered(act, corral, ws, monkeypatch):
    monkeypatch.setattr(config, "MAX_WATCHED_FILES", 2)
    put(ws, {"a": "", "deep/b": "", "s.py": "import os; os.remove('a')"})
    before = tree(ws)
    act(script("s.py"), write("deep/new", "x"))
    assert "deep/ (too many files)" in act.ran.err
    assert corral("--undo").code == 0 and tree(ws) == before


@pytest.mark.slow
@pytest.mark.parametrize("looks_ahead", [False, True])
def test_files_are_read_only_when_they_changed(act, ws, monkeypatch, looks_ahead):
    put(ws, {"a": "a", "s.py": "open('b', 'w')"})
    time.sleep(0.05)  # out of the clock tick in which they were written
    read_files, real = [], Store.add_file
    monkeypatch.setattr(
        Store,
        "add_file",
        lambda self, path, *more: (
            read_files.append(os.path.basename(path)) or real(self, path, *more)
        ),
    )
    # Whether the snapshot starts ahead depends on the model's speed, so that is settled here.
    monkeypatch.setattr(Watcher, "look_ahead", lambda watcher: None)
    act(write("c", "c"))
    assert read_files == []
    if looks_ahead:
        monkeypatch.setattr(
            Watcher, "look_ahead", lambda watcher: watcher._first_look(lambda: None)
        )
    act(script("s.py"), script("s.py", "again"))
    act(script("s.py"))
    assert read_files.count("a") == 1 and "b" in read_files


def test_a_change_within_one_clock_tick_is_seen(ws, tmp_path, monkeypatch):
    tick = time.time_ns() // 10**9 * 10**9
    monkeypatch.setattr(snapshot.time, "time_ns", lambda: tick + 10**8)
    monkeypatch.setattr(
        snapshot, "list_folder", lambda folder: [("f", (0o100644, 1, tick, tick, 1))]
    )
    view = snapshot.Snapshot(ws, Store(tmp_path / "home"))
    for content in "ab":
        put(ws, {"f": content})
        assert [change.path for change in view.refresh()] == ["f"]


@pytest.mark.slow
@linux_only
def test_after_a_kill_only_the_scripts_changes_are_put_down_to_it(corral, gemini, ws):
    source = "import os, time\nos.remove('sub/gone'); os.mkdir('made'); open('made/f', 'w')\nopen('a', 'w').close(); time.sleep(60)"
    put(ws, {"a": "a", "b": "b", "sub/gone": "x", "other/mine": "x", "s.py": source})
    gemini.play(script("s.py"))
    agent = spawn("task")
    wait_for(lambda: (ws / "a").read_text() == "")
    agent.kill()
    agent.communicate()
    time.sleep(1.3)  # the script's time is over a second after our last sign of life
    put(ws, {"b": "mine", "sub/new": "mine"})
    (ws / "other/mine").unlink()
    ran = corral("--undo")
    assert ran.code == 0 and "not put down to it: b, other/mine, sub/new" in ran.err
    files = {name: data for name, (_, data) in tree(ws).items() if name != "s.py"}
    assert files == {
        "a": b"a",
        "b": b"mine",
        "sub": False,
        "sub/gone": b"x",
        "sub/new": b"mine",
        "other": False,
    }


def test_a_damaged_copy_is_never_written(act, corral, ws, tmp_path):
    put(ws, {"f": "old"})
    act(edit("f", "old", "new"))
    for copy in (tmp_path / "state").glob("*/*/contents/*"):
        copy.write_bytes(b"junk")
    ran = corral("--undo")
    assert ran.code == 1 and "damaged" in ran.err and os.listdir(ws) == ["f"]
    assert (ws / "f").read_text() == "new"


def test_forget_deletes_what_only_that_run_needs(act, corral, ws, tmp_path):
    put(ws, {"a": "shared", "b": "shared"})
    act(edit("a", "shared", "only first"))
    first = journals()[-1].stem
    act(edit("b", "shared", "only second"))
    assert corral("--forget", first).code == 0 and first not in corral("--history").out
    assert len(list((tmp_path / "state").glob("*/*/contents/*"))) == 2
    assert corral("--undo").code == 0 and (ws / "b").read_text() == "shared"


@pytest.mark.slow
@linux_only
def test_a_full_state_folder_is_reported_before_anything_changes(gemini, ws):
    import resource

    put(ws, {"f": "old " + os.urandom(20_000).hex()})
    before = tree(ws)
    gemini.play(edit("f", "old", "new"))
    ran = subprocess.run(
        command("-C", ws, "task"),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert ran.returncode == 1 and "CORRAL_HOME" in ran.stderr and tree(ws) == before


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@settings(max_examples=40)
@given(*[st.text("ab\n\n", max_size=40)] * 2)
def test_git_can_apply_our_diffs(ws, old, new):
    put(ws, {"f": old})
    if old != new:
        subprocess.run(
            ["git", "apply", "--whitespace=nowarn"],
            input=unified_diff("f", old, new).encode(),
            cwd=ws,
            check=True,
        )
    assert (ws / "f").read_text() == new


def test_the_model_cannot_take_cover_away_by_ignoring_files(act, corral, ws):
    put(ws, {"precious": "x", "s.py": "import os; os.remove('precious')"})
    before = tree(ws)
    act(write(".gitignore", "*"), script("s.py"))
    assert not (ws / "precious").exists()
    assert corral("--undo").code == 0 and tree(ws) == before


def test_a_script_that_floods_the_tree_still_loses_no_file(act, corral, ws, monkeypatch):
    monkeypatch.setattr(config, "MAX_SNAPSHOT_FILES", 5)
    source = "import os; os.remove('precious')\nfor n in range(9): open(str(n), 'w')"
    put(ws, {"precious": "x", "s.py": source})
    act(script("s.py"))
    assert corral("--undo").code == 0
    assert (ws / "precious").read_text() == "x"
