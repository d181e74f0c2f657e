import mmap
import os
import time

import pytest
from helpers import linux_only, put
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.saved.store import Store
from undo import snapshot
from undo.snapshot import Snapshot
from workspace.files import inotify
from workspace.secrets import protected

pytestmark = linux_only
FILES = {"a/b/f": "one", "a/g": "two", "node_modules/p/x": "three", "top": "four"}


@pytest.fixture(autouse=True)
def small_workspaces_are_watched(monkeypatch):
    monkeypatch.setattr("undo.snapshot.MIN_FILES_FOR_INOTIFY", 1)
    monkeypatch.setattr("workspace.files.inotify.RESCAN_SECONDS", 600)
    monkeypatch.setattr(inotify, "_LOCAL_FILE_SYSTEMS", AnyKind())


class AnyKind(set):
    def __ge__(self, other):
        return True


def watched(folder):
    put(folder / "root", FILES)
    view = Snapshot(folder / "root", Store(folder / "store"))
    view.refresh()
    view.start_watching()
    settle(view)
    return view


def settle(view):
    for _ in range(100):
        if view._watch.is_quiet():
            return
        time.sleep(0.007)
        view.refresh()
    pytest.fail("it never came to rest")


def through_a_memory_map(root):
    with open(root / "a/b/f", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:1] = b"!"


def through_a_link_outside(root):
    os.link(root / "a/b/f", root.parent / "link")
    (root.parent / "link").write_text("linked")
    os.unlink(root.parent / "link")


def with_the_old_times(root):
    old = os.stat(root / "a/b/f")
    (root / "a/b/f").write_text("x" * old.st_size)
    os.utime(root / "a/b/f", ns=(old.st_atime_ns, old.st_mtime_ns))


def by_a_new_file(root):
    os.unlink(root / "a/b/f")
    (root / "a/b/f").write_text("perhaps in the same inode")


def by_a_new_folder(root):
    os.rename(root / "a", root.parent / f"old{time.time_ns()}")
    put(root, {"a/b/f": "in a new folder"})


def by_a_new_workspace(root):
    os.rename(root, root.parent / f"old{time.time_ns()}")
    put(root, FILES | {"a/b/f": "in a new workspace"})


def by_its_mode(root):
    os.chmod(root / "a/b/f", os.stat(root / "a/b/f").st_mode ^ 0o100)


def by_a_new_name(root):
    (root / f"a/b/{time.time_ns()}").touch()


WAYS = [
    through_a_memory_map, through_a_link_outside, with_the_old_times, by_a_new_file,
    by_a_new_folder, by_a_new_workspace, by_its_mode, by_a_new_name,
]  # fmt: skip


@pytest.mark.system
@settings(max_examples=12, derandomize=True, deadline=None)
@given(ways=st.permutations(WAYS))
def test_a_watched_snapshot_is_always_that_of_a_full_scan(tmp_path_factory, ways):
    folder = tmp_path_factory.mktemp("watched")
    view = watched(folder)
    for change in ways[:3]:
        change(view.root)
        view.refresh(after_command=True)
        fresh = Snapshot(view.root, Store(folder / "store"))
        fresh.refresh()
        assert view.entries == fresh.entries
        settle(view)
    view.stop_watching()


def test_nothing_is_listed_while_nothing_changes(tmp_path, monkeypatch):
    view = watched(tmp_path)
    (view.root / "top").read_text()
    monkeypatch.setattr(snapshot, "list_folder", None)
    assert view.refresh() == view.refresh(after_command=True) == []
    view.stop_watching()


def test_an_open_memory_map_is_found_by_the_next_rescan(tmp_path, monkeypatch):
    view = watched(tmp_path)
    with open(view.root / "top", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:1] = b"!"
        monkeypatch.setattr("workspace.files.inotify.RESCAN_SECONDS", 0)
        assert [change.path for change in view.refresh()] == ["top"]
    view.stop_watching()


def test_a_file_that_a_tool_wrote_among_dependencies_is_still_followed(tmp_path):
    view = watched(tmp_path)
    view.written = {"node_modules/p/x"}
    assert [change.path for change in view.refresh()] == ["node_modules/p/x"]
    settle(view)
    os.rename(view.root / "node_modules/p", view.root / "node_modules/q")
    assert [change.path for change in view.refresh()] == ["node_modules/p/x"]
    view.stop_watching()


def test_a_file_system_that_others_can_write_is_always_scanned(tmp_path, monkeypatch):
    monkeypatch.setattr(inotify, "_LOCAL_FILE_SYSTEMS", set())
    watch = inotify.ChangeWatch(tmp_path, [])
    watch.before_scan()
    watch.after_scan([])
    assert not watch.is_quiet()
    watch.close()


def test_a_watched_finder_sees_each_new_secret_file(tmp_path, monkeypatch):
    monkeypatch.setattr("workspace.secrets.protected.MIN_FOLDERS_FOR_INOTIFY", 1)
    monkeypatch.setattr(protected, "_COARSEST_TICK_NS", 10**7)
    root, finder = tmp_path / "root", protected.ProtectedFinder()

    def secrets_once_at_rest():
        found = finder.find(root).secrets
        while not (finder._finder._watches and finder._finder._watches[root].is_quiet()):
            assert finder.find(root).secrets == found
        assert finder.find(root).secrets == found
        return sorted(os.path.relpath(path, root) for path in found)

    put(root, FILES)
    assert secrets_once_at_rest() == []
    put(root, {"node_modules/p/.env": "x"})
    assert secrets_once_at_rest() == ["node_modules/p/.env"]
    os.rename(root / "node_modules", tmp_path / "away")
    assert secrets_once_at_rest() == []
    os.rename(tmp_path / "away", root / "a/back")
    assert secrets_once_at_rest() == ["a/back/p/.env"]
    put(root, {"a/back/p/id_rsa": "x"})
    assert secrets_once_at_rest() == ["a/back/p/.env", "a/back/p/id_rsa"]
