"""A second look reads only what seems changed, so it must see changes that leave few signs."""

import mmap
import os
import time

import pytest
from helpers import linux_only, put

from runs.saved.store import Store
from undo.snapshot import Snapshot
from workspace.secrets import protected

pytestmark = linux_only
FILES = {"a/b/f": "one", "a/g": "two", "node_modules/p/x": "three", "top": "four"}


def snapshot_at_rest(folder):
    put(folder / "root", FILES)
    snapshot = Snapshot(folder / "root", Store(folder / "store"))
    snapshot.refresh()
    while snapshot.racy:
        time.sleep(0.01)
        snapshot.refresh()
    return snapshot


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


@pytest.mark.parametrize("change", WAYS)
def test_a_second_look_agrees_with_a_fresh_one(tmp_path, change):
    snapshot = snapshot_at_rest(tmp_path)
    change(snapshot.root)
    assert snapshot.refresh()
    fresh = Snapshot(snapshot.root, Store(tmp_path / "store"))
    fresh.refresh()
    assert snapshot.entries == fresh.entries


def test_a_file_that_a_tool_wrote_among_dependencies_is_still_followed(tmp_path):
    snapshot = snapshot_at_rest(tmp_path)
    snapshot.written = {"node_modules/p/x"}
    assert [change.path for change in snapshot.refresh()] == ["node_modules/p/x"]
    os.rename(snapshot.root / "node_modules/p", snapshot.root / "node_modules/q")
    assert [change.path for change in snapshot.refresh()] == ["node_modules/p/x"]


def test_each_new_secret_file_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(protected, "COARSE_TICK_NS", 10**7)
    root = tmp_path / "root"
    finder = protected.ProtectedFinder()

    def secrets_once_at_rest():
        time.sleep(0.02)
        return sorted(os.path.relpath(path, root) for path in finder.find(root).secrets)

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
