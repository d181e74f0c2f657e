"""What undo covers: ignored, large and secret files, and generated folders.

The tests stand in for the commands, so no sandbox reports the writes. test_undo_losses.py has that.
"""

import errno
import os
import shutil
import sys
import threading
import time

import pytest
from fake_server import edit
from helpers import commit, journals, put, sh, tree, wait_for
from recording import Recording

import config
from runs.limits import Budget
from runs.saved.journal import Journal
from runs.saved.store import Store, StoreError
from runs.stop import Stop
from undo import attribution, restore

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="never run on macOS")
MANY = {f"src/{n}.txt": f"file {n}" for n in range(120)}  # enough for a pack


def append(path, text="more"):
    with path.open("a") as file:
        file.write(text)


def stored(tmp_path):
    folders = ("contents", "staging-*")
    return [path for name in folders for path in tmp_path.glob(f"state/workspaces/*/{name}/*")]


@pytest.fixture
def project(ws, monkeypatch):
    monkeypatch.setattr(config, "MAX_UNDO_FILE_BYTES", 1000)
    put(ws, {".gitignore": "data/\nbuild/\ncoverage/\nreports/\n.env\n.coverage\n", "m.py": "1\n"})
    put(ws, {"data/raw/a": "precious", "data/target/b": "b", "data/big": "x" * 2000})
    put(ws, {".env": "PASSWORD=hunter2hunter2", "build/o": "o", ".venv/lib/site.py": ""})
    time.sleep(0.02)  # out of the clock tick in which a command starts
    return ws


@pytest.fixture
def no_links(monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", refuse)


def test_cleaning_out_all_that_is_ignored_is_undone(project, corral, tmp_path):
    before = tree(project)
    with Recording(project) as run, run.command():
        shutil.rmtree(project / "data")
        shutil.rmtree(project / "build")
        (project / ".env").unlink()
    assert not run.end.warnings
    assert "hunter2" not in corral("--diff").out + journals()[0].read_text()
    assert not [p for p in stored(tmp_path) if p.suffix != ".link" and p.stat().st_mode & 0o077]
    for _ in range(2):
        assert corral("--undo").code == 0
        assert tree(project) == before
        assert corral("--redo").code == 0 and not (project / "data").exists()


def test_links_and_secrets_are_kept_only_while_the_run_goes(project, tmp_path):
    with Recording(project) as run, run.command():
        assert (project / "data/big").stat().st_nlink == 2
    assert (project / "data/big").stat().st_nlink == 1
    assert not [path for path in stored(tmp_path) if path.suffix]


def test_a_large_file_that_is_moved_and_changed_in_place_comes_back(project, corral):
    before = tree(project)
    with Recording(project) as run, run.command():
        os.rename(project / "data/big", project / "moved")
        append(project / "moved")
    after = tree(project)
    assert corral("--undo").code == 0 and tree(project) == before
    assert corral("--redo").code == 0 and tree(project) == after


def test_with_no_room_a_large_file_changed_in_place_is_named_and_stays(
    project, corral, monkeypatch
):
    monkeypatch.setattr(config, "MAX_SNAPSHOT_BYTES", 1000)
    with Recording(project) as run, run.command():
        os.rename(project / "data/big", project / "moved")
        append(project / "moved")
    assert "data/big (no room" in run.notices and "data/big (there was no" in run.end.warnings[0]
    assert corral("--undo").code == 1 and (project / "moved").stat().st_size == 2004


def test_on_another_file_system_files_are_copied(project, no_links, corral):
    before = tree(project)
    with Recording(project) as run, run.command():
        for folder in ("data", "build", ".venv"):
            shutil.rmtree(project / folder)
        put(project, {"build/new": "new"})
    after = tree(project)
    assert not run.notices and corral("--undo").code == 0 and tree(project) == before
    assert corral("--redo").code == 0 and tree(project) == after


def test_on_another_file_system_the_budget_holds(project, no_links, corral, monkeypatch):
    monkeypatch.setattr(config, "MAX_IGNORED_COPY_BYTES", 0)
    monkeypatch.setattr(config, "MAX_SNAPSHOT_BYTES", 1000)
    with Recording(project) as run, run.command():
        shutil.rmtree(project / "data")
    assert "data/big (there was no copy of it)" in run.end.warnings[0]
    assert corral("--undo").code == 1 and (project / "data/raw/a").read_text() == "precious"


@pytest.mark.parametrize("source", ["data/raw/a", "build/o"])
def test_a_file_that_is_moved_out_and_later_appended_to_comes_back(project, corral, source):
    before = tree(project)
    with Recording(project) as run:
        with run.command():
            os.rename(project / source, project / "a")
        with run.command():
            append(project / "a")
    assert corral("--undo").code == 0 and tree(project) == before


@pytest.mark.parametrize("knows_births", [True, False])
def test_the_only_copy_of_a_moved_file_stays(project, no_links, corral, monkeypatch, knows_births):
    monkeypatch.setattr(config, "MAX_SNAPSHOT_BYTES", 1000)
    if not knows_births:
        monkeypatch.setattr(attribution, "born_at", lambda path: None)
    put(project, {"build/results": "x" * 2000})
    time.sleep(0.03)
    with Recording(project) as run, run.command():
        os.rename(project / "build/results", project / "a")
        append(project / "a")
    assert "build/ (some files had no copy)" in run.end.warnings[0]
    corral("--undo")
    assert (project / "a").stat().st_size == 2004


@pytest.mark.parametrize("name", ["data/raw/a", "build/o", ".venv/lib/site.py"])
def test_what_a_tool_edited_stays_covered(project, corral, name):
    before = tree(project)
    with Recording(project) as run:
        run.write(name, "edited")
        with run.command():
            append(project / name)
    assert corral("--undo").code == 0 and tree(project) == before


def test_ignoring_a_folder_takes_no_cover_away_after_a_resume(ws, corral):
    put(ws, {"build/m.py": "source"})
    with Recording(ws) as run:
        run.write(".gitignore", "build/\n")
    with Recording(ws, run.journal.path) as run, run.command():
        put(ws, {"build/m.py": ""})
    assert corral("--undo").code == 0 and (ws / "build/m.py").read_text() == "source"


def test_output_gets_one_line_a_folder_and_never_fails_an_undo(project, corral):
    def run_tests(text):
        put(project, {f"{f}/{n}": text for f in ("build", "coverage", "reports") for n in range(9)})
        put(project, {".coverage": text, ".pytest_cache/v": text})

    with Recording(project) as run, run.command():
        run_tests("first")
        put(project, {"m.py": "2\n3\n"})
    names = ["m.py", ".coverage", "build/", "coverage/", "reports/"]
    assert run.end.changed_files == [e.path for e in run.heard if e.type == "change"] == names
    assert run.end.line_counts["m.py"] == [2, 1] and not run.end.warnings
    assert len(corral("--diff").out.splitlines()) < 16
    built = tree(project)
    assert corral("--undo").code == 0 and not (project / "coverage").exists()
    assert corral("--redo").code == 0 and tree(project) == built
    run_tests("second")
    ran = corral("--undo")
    assert (ran.code, len(ran.err.splitlines()), (project / "m.py").read_text()) == (0, 2, "1\n")


@pytest.mark.parametrize("name", [".venv/lib/x.pth", "__pycache__/m.pyc", ".git/hooks/pre-commit"])
def test_what_would_run_later_is_named(project, corral, name):
    put(project, {"__pycache__/old.pyc": "", ".git/hooks/old": ""})
    with Recording(project) as run:
        run.write("m.py", "earlier")
    time.sleep(0.02)
    with Recording(project) as run, run.command():
        put(project, {name: "planted"})
        os.utime(project / name, (0, 0))
    assert [*run.recorder.effects.paths_that_run_later().values()] == [
        [name]
    ] and name in run.end.warnings[0]
    assert name in corral("--diff").out
    ran = corral("--undo")
    assert ran.code == 0 and (project / "m.py").read_text() == "earlier"
    assert (name in ran.err) == (project / name).exists() == name.startswith(".git")


def test_a_crowded_ignored_folder_costs_the_sources_no_cover(project, corral, monkeypatch):
    monkeypatch.setattr(config, "MAX_WATCHED_FILES", 40)
    put(project, {f"data/{n}": "" for n in range(40)} | {"src/deep/er/m.py": ""})
    with Recording(project) as run, run.command():
        (project / "data/raw/a").unlink()
        (project / "src/deep/er/m.py").unlink()
    assert "data/raw (too many files)" in run.end.warnings[0]
    assert corral("--undo").code == 1 and (project / "src/deep/er/m.py").exists()


@pytest.mark.parametrize("files", [{"src/0.txt": "file 0"}, MANY], ids=["loose", "packed"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: bytes(12) + data[12:]])
def test_a_damaged_copy_is_made_again(ws, corral, tmp_path, files, damage):
    put(ws, files)
    time.sleep(0.03)
    for _ in range(2):  # the second run verifies and seals the copies
        with Recording(ws) as run, run.command():
            pass
    for copy in stored(tmp_path):
        if copy.name != run.state.index.read_text():
            copy.write_bytes(damage(copy.read_bytes()))
    with Recording(ws) as run, run.command():
        shutil.rmtree(ws / "src")
    assert corral("--undo").code == 0
    assert {name: (ws / name).read_text() for name in files} == files


def test_forgetting_rewrites_a_pack_with_what_is_still_needed(ws, corral, tmp_path):
    put(ws, MANY)
    with Recording(ws) as first, first.command():
        (ws / "src/1.txt").unlink()
    with Recording(ws) as second, second.command():
        shutil.rmtree(ws / "src")
    assert corral("--forget", first.journal.run).code == 0
    assert not any(b"file 1file" in path.read_bytes() for path in stored(tmp_path))
    assert corral("--undo").code == 0 and len(os.listdir(ws / "src")) == len(MANY) - 1


@pytest.mark.parametrize("is_journal_full", [False, True])
def test_a_command_that_fills_the_disk_is_undone(
    ws, corral, monkeypatch, no_links, is_journal_full
):
    def refuse(error):
        def fail(*arguments, **options):
            raise error("No space left on device")

        return fail

    put(ws, {"gone": "precious"})
    with Recording(ws) as run, run.killed_command() if is_journal_full else run.command():
        (ws / "gone").unlink()
        put(ws, {"filler": "x" * 1000})
        monkeypatch.setattr(Store, "_add_blocks", refuse(StoreError))
        if is_journal_full:
            monkeypatch.setattr(Journal, "append", refuse(Stop))
    assert "-precious" in corral("--diff").out
    assert "Left alone: filler" in corral("--undo").err and (ws / "gone").read_text() == "precious"


def test_a_file_saved_during_the_undo_is_left_alone(ws, corral, monkeypatch):
    put(ws, {"changed": "old", "deleted": "old", "other": "old"})
    with Recording(ws) as run, run.command():
        put(ws, {"changed": "new", "created": "new", "other": "new"})
        (ws / "deleted").unlink()
    mine = dict.fromkeys(["changed", "created", "deleted"], "own")
    monkeypatch.setattr("undo.reversal.apply", lambda *a: put(ws, mine) or restore.apply(*a))
    ran = corral("--undo")
    assert ran.code == 1 and all(f"Left alone: {name}," in ran.err for name in mine)
    assert {path.name: path.read_text() for path in ws.iterdir()} == mine | {"other": "old"}


def test_a_change_of_case_is_undone_where_case_is_ignored(ws, corral, monkeypatch):
    put(ws, {"Utils.py": "code", "Src/a": "a"})
    before = tree(ws)
    with Recording(ws) as run, run.command():
        os.rename(ws / "Utils.py", ws / "utils.py")
        os.rename(ws / "Src", ws / "src")

    def ignoring_case(function):
        def call(path, *arguments, **options):
            inside = str(path).removeprefix(f"{ws}/")
            if inside != str(path) and not os.access(path, os.F_OK):
                twin = f"{ws}/{inside.lower()}"
                path = twin if os.access(twin, os.F_OK) else path
            return function(path, *arguments, **options)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(os, "lstat", ignoring_case(os.lstat))
        patch.setattr("builtins.open", ignoring_case(open))
        assert corral("--undo").code == 0
    assert tree(ws) == before


def test_the_work_grows_no_faster_than_the_job(ws, corral, monkeypatch):
    sizes = []
    with Recording(ws) as run:
        for number in range(20):
            with run.command():
                put(ws, {f"{number:02}/{n}": "" for n in range(5)})
            sizes.append(run.journal.path.stat().st_size)
    assert sizes[19] < 2.2 * sizes[9]
    with Recording(ws) as run, run.command():
        (ws / ("d/" * 200)).mkdir(parents=True)
    calls, lstat = [], os.lstat
    monkeypatch.setattr(os, "lstat", lambda *a, **k: calls.append(a) or lstat(*a, **k))
    assert corral("--undo").code == 0 and not (ws / "d").exists() and len(calls) < 10 * 200


def test_a_kill_after_several_commands_is_undone(ws, corral):
    put(ws, {"a": "a"})
    run = Recording(ws).prompt()
    for name in "bc":
        with run.command():
            put(ws, {name: name})
    put(ws, {"mine": "mine"})
    with run.killed_command():
        put(ws, dict.fromkeys(["a", "b", "c", "mine"], "spoiled"))
    assert corral("--undo").code == 0
    assert {path.name: path.read_text() for path in ws.iterdir()} == {"a": "a", "mine": "mine"}


@pytest.mark.parametrize("runs_a_command", [False, True])
def test_the_first_snapshot_is_taken_ahead(ws, corral, tmp_path, runs_a_command):
    put(ws, MANY)
    threads = threading.active_count()
    run = Recording(ws).prompt(looks_ahead=True)
    while not run.recorder._watcher._manifest and threading.active_count() > threads:
        time.sleep(0.02)
    wait_for(lambda: stored(tmp_path))
    put(ws, {"src/0.txt": "saved while the model thought"})
    before = tree(ws)
    if runs_a_command:
        with run.command():
            shutil.rmtree(ws / "src")
    run.close()
    assert bool(stored(tmp_path)) == runs_a_command
    assert corral("--undo").code == 0 and tree(ws) == before


def test_a_long_snapshot_shows_progress_and_keeps_to_the_time_limit(ws, monkeypatch):
    put(ws, MANY)
    monkeypatch.setattr("undo.watcher.PROGRESS_SECONDS", 0.01)
    monkeypatch.setattr(Store, "add_file", lambda *arguments: time.sleep(0.05) or "0" * 64)
    run = Recording(ws).prompt(Budget(max_seconds=0.5))
    with pytest.raises(Stop, match="time limit"), run.command():
        pytest.fail("the command must not start")
    run.close()
    assert "Keeping copies for undo" in run.notices


def test_dependencies_are_named_by_package_and_a_removal_is_no_risk(project):
    site = ".venv/lib/site-packages"
    put(project, {f"{site}/old/a.py": ""})
    time.sleep(0.02)
    installed = [
        "a-1.dist-info/RECORD",
        "a-1.dist-info/WHEEL",
        "six.py",
        "x.pth",
        "z/a.py",
        "z/b/c.py",
    ]
    with Recording(project) as run, run.command():
        put(project, {f"{site}/{name}": "" for name in installed})
    assert run.end.warnings[0].endswith(f": {site}/{{x.pth, six.py, z/, a-1.dist-info/}}.")
    time.sleep(0.02)
    with Recording(project) as run, run.command():
        shutil.rmtree(project / site / "old")
    assert run.end.changed_files == [".venv/"] and not run.end.warnings


def test_a_new_repository_is_named_for_what_it_is(project, corral):
    with Recording(project) as run, run.command():
        put(project, {"crate/.git/HEAD": ""})
    assert "crate/.git (a repository's own folder)" in run.end.warnings[0]
    assert "a repository's own folder" in corral("--undo").err


def test_a_write_mentions_the_users_hard_links_and_not_undos(act, ws, monkeypatch):
    monkeypatch.setattr(config, "MAX_UNDO_FILE_BYTES", 3)
    put(ws, {"alone": "some text", "shared": "some text"})
    os.link(ws / "shared", ws / "twin")
    links, alone, shared = act(
        sh("stat -c %h alone"), edit("alone", "some", "more"), edit("shared", "some", "more")
    )
    assert links == "2\n" and "hard link" not in alone and "hard link" in shared


@pytest.mark.parametrize("tracked", ["build/release.sh", "build/.gitkeep"])
def test_a_build_folder_holds_sources_if_git_tracks_work_in_it(ws, corral, tracked):
    commit(ws, {tracked: "committed"})
    put(ws, {tracked: "not committed", "build/CMakeCache.txt": "", ".gitignore": "build/"})
    with Recording(ws) as run, run.command():
        shutil.rmtree(ws / "build")
    assert corral("--undo").code == 0
    assert (ws / tracked).read_text() == "not committed" and not run.end.warnings
    assert (tracked in run.end.changed_files) == tracked.endswith(".sh")


def test_a_run_that_changed_only_build_output_is_not_passed_over(project, corral):
    with Recording(project) as earlier:
        earlier.write("m.py", "earlier")
    with Recording(project) as run, run.command():
        append(project / "build/o")
    assert corral("--undo").code == 0 and (project / "build/o").read_text() == "o"
    assert f"--undo {earlier.journal.run}" in corral("--undo").err
    assert (project / "m.py").read_text() == "earlier"
