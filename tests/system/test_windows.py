"""What is special on Windows. .ci/windows runs these under Wine; those on junctions run anywhere."""

import json
import os
import subprocess
import sys

import pytest
from fake_editor import FakeEditor
from fake_server import call, read, script, write
from helpers import command, put, sh, spawn, tree, wait_for

from functions.get_file_content import get_file_content
from functions.get_files_info import get_files_info
from functions.search_files import search_files
from functions.write_file import write_file
from runs.asking import Decision
from runs.saved.state_folder import is_going
from runs.saved.store import Store
from undo.snapshot import Snapshot
from undo.unlocking import TO_READ, OpenFolders
from workspace import links
from workspace.files.removal import remove_tree
from workspace.quoting import command_of
from workspace.repository import common_folder

windows_only = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows: see .ci/windows")
OFF = ("--sandbox", "off")
HOLDER = """
import msvcrt, time
lock = open("held", "ab")
lock.seek(2**31 - 2)
msvcrt.locking(lock.fileno(), msvcrt.LK_LOCK, 1)
open("ready", "w").close()
time.sleep(600)
"""
PARENT = """
import os, subprocess, sys, time
subprocess.Popen([sys.executable, "holder.py"])
while not os.path.exists("ready") or sys.argv[1:]:
    time.sleep(0.05)
"""


@pytest.fixture
def junction(ws, monkeypatch):
    """A simulation, as Wine has no junctions: the folder "j" gets the tag that Windows gives one."""
    put(ws, {"j/outer.txt": "needle", "inner.txt": "needle"})
    lstat, scandir = os.lstat, os.scandir

    class Tagged:
        st_reparse_tag = 0xA0000003

        def __init__(self, status):
            self._status = status

        def __getattr__(self, name):
            return getattr(self._status, name)

    class Entry(Tagged):
        def __fspath__(self):
            return self.path

    class Listing(list):
        def __enter__(self):
            return self

        def __exit__(self, *failure):
            pass

    def tagged_lstat(path, **options):
        status = lstat(path, **options)
        return Tagged(status) if os.path.basename(path) == "j" else status

    def tagged_scandir(folder):
        with scandir(folder) as entries:
            return Listing(Entry(each) if each.name == "j" else each for each in entries)

    with monkeypatch.context() as patch:
        patch.setattr(links, "HAS_JUNCTIONS", True)
        patch.setattr(os, "supports_fd", set())
        patch.setattr(os, "lstat", tagged_lstat)
        patch.setattr(os, "scandir", tagged_scandir)
        patch.setattr(os, "readlink", lambda path: "C:\\elsewhere")
        yield


def test_search_and_undo_take_a_junction_for_a_link(ws, tmp_path, junction):
    found = search_files(ws, "needle")
    assert "inner.txt" in found and "outer.txt" not in found and "links" in found
    (tmp_path / "store").mkdir()
    snapshot = Snapshot(ws, Store(tmp_path / "store"))
    snapshot.refresh()
    assert {path: entry.kind for path, entry in snapshot.entries.items()} == {
        "inner.txt": "file",
        "j": "link",
    }
    assert not OpenFolders(ws, TO_READ).reaches("j/outer.txt")


@windows_only
def test_a_real_process_runs_a_command_and_the_printed_undo_works_in_cmd(gemini, tmp_path):
    ws = tmp_path / "my project & more"
    put(ws, {"a.txt": "old\r\n", "gone.txt": "gone", "sub/moved.txt": "moved"})
    before = tree(ws)
    line = (
        'echo new> a.txt && del gone.txt && move sub\\moved.txt . && mkdir "new dir" && type a.txt'
    )
    gemini.play(sh(line), write("new dir\\b.txt", "b"), "done")
    process = spawn("-C", ws, *OFF, "--json", "task")
    end = json.loads(process.communicate()[0].splitlines()[-1])
    assert end["status"] == "answered" and gemini.results()[0].split()[-1] == "new"
    assert end["changed_files"] == [
        "a.txt",
        "gone.txt",
        "moved.txt",
        "new dir/b.txt",
        "sub/moved.txt",
    ]
    after = tree(ws)

    folders = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    subprocess.run(end["undo"], shell=True, check=True, env=os.environ | {"PATH": folders})
    assert tree(ws) == before
    subprocess.run(command("-C", ws, "--redo"), check=True)
    assert tree(ws) == after


@windows_only
def test_printed_words_reach_a_program_unchanged():
    words = [
        "a b",
        "C:\\a b\\",
        'say "a & b"',
        'a\\"b',
        "it's",
        "",
        "a^b|c",
        "50%",
        "%PATH%",
        "a%PATH% b",
        "x=1,y",
    ]
    line = command_of(
        [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *words]
    )
    assert json.loads(subprocess.run(line, shell=True, capture_output=True).stdout) == words


@windows_only
def test_a_command_is_asked_for_and_never_runs_unasked(act, ws, request):
    (refused,) = act(sh("echo x> a.txt"))
    assert "--sandbox off" in refused and tree(ws) == {}
    answers = request.getfixturevalue("answers")
    answers.append(Decision(True))
    act(sh("echo x> a.txt"))
    assert "all your rights" in answers.asked[0].text and (ws / "a.txt").exists()


@windows_only
def test_results_of_cmd(act, ws):
    put(ws, {"s.py": "print('caf\\xe9 \\u65e5')"})
    steps = [
        sh("echo caf\xe9"),
        sh(f"{sys.executable} s.py"),
        sh("exit 3"),
        sh("echo a> a.txt\necho b"),
    ]
    of_cmd, of_python, failed, two_lines = act(steps, flags=OFF)
    assert (of_cmd, of_python) == ("caf\xe9\n", "caf\xe9 \u65e5\n")
    assert "code 3" in failed and "first line" in two_lines and not (ws / "a.txt").exists()


@windows_only
@pytest.mark.parametrize("ending", ["exit", "time limit", "kill"])
def test_no_child_outlives_its_command(act, gemini, ws, ending):
    put(ws, {"holder.py": HOLDER, "parent.py": PARENT})
    if ending == "kill":
        gemini.play(script("parent.py", "stay"))
        process = spawn("-C", ws, *OFF, "--tools", "classic", "task")
        wait_for((ws / "ready").exists)
        assert is_going(ws / "held")
        process.kill()
        process.communicate()
    elif ending == "exit":
        act(script("parent.py"), flags=OFF)
    else:
        (result,) = act(script("parent.py", "stay"), flags=(*OFF, "--script-seconds", 10))
        assert "timed out" in result
    assert (ws / "ready").exists()
    wait_for(lambda: not is_going(ws / "held"))


@windows_only
def test_a_background_command_is_a_job(act, ws):
    put(ws, {"s.py": "import time; print('begun'); time.sleep(600)"})
    steps = [sh(f'"{sys.executable}" s.py', background=True), call("watch_job", job=1, stop=True)]
    started, stopped = act(*steps, flags=["--sandbox", "off"])
    assert "Job 1 is running" in started and "Job 1 was stopped" in stopped


@windows_only
def test_a_network_path_is_refused_before_it_is_looked_at(act, corral, gemini, ws, monkeypatch):
    def guarded(function):
        def look(path, *arguments, **options):
            if os.path.splitdrive(str(path))[0].startswith(("\\", "/")):
                pytest.fail(f"{function.__name__} was called on {path}")
            return function(path, *arguments, **options)

        return look

    for module, names in (
        (os, ("stat", "lstat", "open")),
        (os.path, ("realpath", "isdir", "lexists")),
    ):
        for name in names:
            monkeypatch.setattr(module, name, guarded(getattr(module, name)))
    starts = ("\\\\", "//", "\\/", "\\\\?\\UNC\\", "\\\\.\\UNC\\")
    paths = [f"{start}nowhere.invalid\\share\\a.txt" for start in starts]
    assert all("outside the permitted" in each for each in act(list(map(read, paths))))
    put(ws, {".git": f"gitdir: {paths[0]}", "sub/.git/commondir": paths[0]})
    assert common_folder(ws) is None and common_folder(ws / "sub") is None
    gemini.play("done")
    ran = corral("-C", ws, " ".join(f"@{path} {path}" for path in paths))
    assert ran.code == 0 and "is not attached" in ran.err


@windows_only
def test_other_spellings_lead_nowhere_new(ws, tmp_path):
    put(
        tmp_path,
        {"outside.txt": "outside", "calculator/.env": "A=hidden", "calculator/.git/config": ""},
    )
    before = tree(tmp_path)
    for path in (
        "..\\outside.txt",
        tmp_path / "outside.txt",
        "\\outside.txt",
        "C:..\\outside.txt",
        "NUL",
        "CON",
    ):
        assert get_file_content(ws, str(path)).startswith("Error:"), path
        assert write_file(ws, str(path), "x").startswith("Error:"), path
    for path in (".ENV", ".env.", ".env ", ".env::$DATA", ".git.\\config", ".GIT\\config"):
        assert "hidden" not in get_file_content(ws, path), path
        assert write_file(ws, path, "x").startswith("Error:"), path
    assert tree(tmp_path) == before and "outside the permitted" in get_files_info(ws, "..")


@windows_only
def test_read_only_files_are_undone_and_cleaned_up(act, corral, ws, tmp_path):
    put(
        ws,
        {
            "s.py": "import os; open('new', 'w').close(); os.chmod('old', 0o600); open('old', 'w').close()\nfor name in ('new', 'old'): os.chmod(name, 0o400)",
            "old": "old",
        },
    )
    (ws / "old").chmod(0o400)
    before = tree(ws)
    act(script("s.py"), flags=OFF)
    assert tree(ws) != before
    assert corral("-C", ws, "--undo").code == 0 and tree(ws) == before
    remove_tree(ws)
    assert not ws.exists()


@windows_only
def test_an_editor_is_served(gemini, ws):
    process = spawn("--acp", *OFF, stdin=subprocess.PIPE, text=False)
    editor = FakeEditor(process.stdin, process.stdout)
    editor.open(ws)
    put(ws, {"a b.txt": "linked words"})
    gemini.play(sh("echo x> new.txt"), "done")
    link = {"type": "resource_link", "name": "a b.txt", "uri": (ws / "a b.txt").as_uri()}
    assert editor.prompt("go", link) == "end_turn" and "linked words" in gemini.sent()
    assert (ws / "new.txt").exists()
    assert editor.prompt("/undo") == "end_turn" and not (ws / "new.txt").exists()
    editor.hang_up()
    assert process.wait(60) == 0
