"""No listing, pruning, discarding or kill loses a copy's work."""

import os
import subprocess
import sys
import threading

import pytest
from helpers import PROJECT, git, held, journals, linux_only, put, tree, wait_for

from runs.asking import Decision
from workspace.copies import all_copies, find_copy
from worktrees.catching_up import catch_up

# Dies at the Nth call that changes a name on the disk, or waits for it.
KILLED_AT = """
import os, sys
left = int(sys.argv.pop(1))
def counting(real):
    def call(*args, **more):
        global left
        left -= 1
        if left < 0:
            os._exit(9)
        return real(*args, **more)
    return call
for name in ("replace", "rename", "unlink", "rmdir", "fsync"):
    setattr(os, name, counting(getattr(os, name)))
import main
sys.exit(main.main(sys.argv[1:]))
"""


def states(here):
    rows = [event["data"] for event in here("--history", "--json").events[:-1]]
    return {row["worktree"]: row["state"] for row in rows if "worktree" in row}


def test_history_lists_each_copy_with_its_state_and_path(project, copy_of, here):
    for name in ("changed", "merged", "conflicts"):
        put(copy_of(name), {"a" if name == "conflicts" else name: name})
    put(project, {"a": "mine"})
    top = copy_of("new")
    here("--merge", "merged")
    here("--merge", "conflicts")
    assert states(here) == {name: name for name in ("changed", "merged", "conflicts", "new")}
    assert str(top) in here("--history").out


def test_discard_asks_before_it_loses_work(project, copy_of, here, request):
    top = copy_of()
    put(top, {"new": "n"})
    ran = here("--discard", "task")
    assert ran.code == 1 and "changes to new" in ran.err
    answers = request.getfixturevalue("answers")
    answers += [Decision(False), Decision(True)]
    assert here("--discard", "task").code == 1 and top.exists()
    assert here("--discard", "task").code == 0 and not top.parent.exists()
    assert not (copy_of() / "new").exists()


def test_prune_removes_only_the_copies_that_hold_nothing(repository, copy_of, here):
    put(repository, {"node_modules/p/i": "1"})
    tops = {name: copy_of(name) for name in ("idle", "merged", "undone", "file", "stash", "patch")}
    for name in ("merged", "undone", "file", "stash"):
        put(tops[name], {name: name})
    git(tops["stash"], "stash -u")
    put(tops["patch"], {"node_modules/p/mine": "patched"})
    os.utime(tops["patch"] / "node_modules/p/mine", (2**32, 2**32))
    here("--merge", "merged")
    here("--merge", "undone")
    here("--undo")
    assert here("--prune", "1").code == 0 and len(all_copies()) == 6
    for _ in range(2):  # the second time, the runs are gone
        ran = here("--prune", "0")
        assert states(here) == dict.fromkeys(("undone", "file", "stash", "patch"), "changed")
        assert 'Kept the copy "undone"' in ran.err


def test_a_merge_still_counts_after_its_run_is_pruned(project, copy_of, here):
    top = copy_of()
    put(top, {"a": "first"})
    here("--merge", "task")
    put(top, {"new": "n"})
    put(project, {"a": "corrected"})
    here("--prune", "0")
    assert not journals()
    assert here("--merge", "task").code == 0
    assert (project / "a").read_text() == "corrected"


def test_the_copy_of_a_project_that_is_gone_is_kept(project, copy_of, corral):
    top = copy_of()
    project.rename(project.with_name("elsewhere"))
    assert "all that is left" in corral("--prune", "0").err
    assert top.exists()


@pytest.mark.parametrize("name", ["record.json", "start.json"])
@pytest.mark.parametrize("damage", [b"", b"[]", b'{"format": 1}', b'{"a": 1}', b"\xff"])
def test_a_damaged_record_is_named_and_loses_nothing(project, copy_of, here, name, damage):
    top = copy_of()
    (find_copy(project, "task").notes / name).write_bytes(damage)
    assert states(here) == {"task": "damaged"}
    for words in (["--merge", "task"], ["--discard", "task"]):
        assert here(*words).code == 1
    assert here("--prune", "0").code == 0 and top.exists()


def test_a_copy_that_is_at_work_is_left_alone(project, session, gemini, here):
    gemini.play(step := held("done"))
    working = threading.Thread(target=session("--worktree", "task").prompt, args=("go",))
    working.start()
    wait_for(lambda: gemini.requests)
    try:
        assert states(here) == {"task": "working"}
        assert "is running" in here("--merge", "task").err
        assert "still going" in here("--discard", "task").err
        here("--prune", "0")
    finally:
        step.release()
        working.join()
    assert "Nothing to merge" in here("--merge", "task").out  # its conversation is still open


def killed_at(number, *words):
    words = [sys.executable, "-c", KILLED_AT, str(number), *map(str, words)]
    return subprocess.run(words, cwd=PROJECT, capture_output=True).returncode == 9


@linux_only
@pytest.mark.slow
@pytest.mark.parametrize("then", ["--merge", "--undo"])
def test_a_merge_that_is_killed_can_be_finished_or_undone(project, copy_of, here, then):
    top = copy_of()
    put(top, {"a": (top / "a").read_text() + "theirs\n", "one/new": "1", "two": "2"})
    (top / "src/b").unlink()
    put(project, {"a": "mine\n" + (project / "a").read_text()})
    before = tree(project)
    work = tree(top)
    here("--merge", "task")
    merged = tree(project)
    here("--undo")
    for number in range(0, 200, 2):
        was_killed = killed_at(number, "-C", project, "--merge", "task")
        if then == "--merge":
            assert here("--merge", "task").code == 0
            assert tree(project) == merged
        assert here("--undo").code == 0
        assert states(here) == {"task": "changed"}
        assert tree(project) == before and tree(top) == work
        if not was_killed:
            break
    assert 5 < number < 100


@linux_only
@pytest.mark.slow
def test_a_kill_leaves_a_whole_copy_or_none(project, copy_of, here, gemini):
    before = tree(project)
    for number in range(100):
        gemini.play("done")
        killed_at(number, "-C", project, "--worktree", "task", "go")
        if all_copies():
            break
    for number in range(100):
        assert tree(all_copies()[0].top) == tree(project) == before
        killed_at(number, "-C", project, "--discard", "task")
        if not all_copies():
            break
    here("--prune", "0")
    assert not list(project.parent.glob("state/copies/*/*/"))


def test_catching_up_that_is_killed_starts_afresh(project, copy_of, here, work, monkeypatch):
    top = copy_of()
    put(top, {"a": "theirs\n"})
    put(project, {"a": "mine\n"})
    here("--merge", "task")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("worktrees.catching_up.add_transfer", lambda *_: sys.exit(9))
        catch_up(find_copy(project, "task"), print)
    work()
    marked = "<<<<<<< this copy\ntheirs\n=======\nmine\n>>>>>>> the project\n"
    assert (top / "a").read_text() == marked
