"""--merge brings in all of a copy's work or none of it, and can be undone."""

import os
import shlex
import shutil

import pytest
from fake_server import call
from helpers import git, put, sh, tree
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.asking import Decision
from workspace.copies import find_copy
from worktrees import text_merge
from worktrees.catching_up import catch_up

MERGE = ("--merge", "task")
QUICK_ON_ONE = ["bubblewrap", pytest.param("landlock", marks=pytest.mark.slow)]


def edit(top, old, new, name="a"):
    put(top, {name: (top / name).read_text().replace(f"{old}\n", f"{new}\n")})


def files(top):
    return {path: row for path, row in tree(top).items() if path.split("/")[0] != ".git"}


def subjects(top, ref="HEAD"):
    return git(top, f"log --topo-order --format=%s {ref}").splitlines()


def offered(ran):
    """The words of the command that a failed merge prints."""
    words = shlex.split(ran.err.partition("To go on: ")[2])
    return words[words.index("--worktree") :]


def test_both_sides_changes_are_kept_and_the_merge_can_be_undone(project, copy_of, here):
    put(project, {"gone/x": "x", "kind": "file", "run": "#!/bin/sh\n", "picture": b"\0old"})
    top = copy_of()
    edit(top, "line 2", "theirs")
    shutil.rmtree(top / "gone")
    (top / "kind").unlink()
    put(top, {"deep/er/new": "n", "kind/inside": "i", "picture": b"\0new"})
    (top / "run").chmod(0o755)
    (top / "link").symlink_to("a")
    edit(project, "line 19", "mine")
    put(project, {"run": "#!/bin/bash\n", "own": "o"})
    before = tree(project)

    assert here(*MERGE).code == 0
    merged = tree(project)
    assert {"theirs", "mine"} < set((project / "a").read_text().splitlines())
    assert merged["run"] == ("0o100755", b"#!/bin/bash\n")
    for name in ("deep/er/new", "kind/inside", "picture", "link"):
        assert merged[name] == tree(top)[name]
    assert "gone" not in merged and "own" in merged
    assert "Nothing to merge" in here(*MERGE).out

    assert here("--undo").code == 0
    assert tree(project) == before
    assert here(*MERGE).code == 0
    assert tree(project) == merged


def test_a_second_merge_brings_only_what_is_new(project, copy_of, here):
    top = copy_of()
    edit(top, "line 2", "first")
    here(*MERGE)
    edit(project, "first", "corrected")
    edit(top, "line 10", "second")
    assert here(*MERGE).code == 0
    assert {"corrected", "second"} < set((project / "a").read_text().splitlines())


@pytest.mark.parametrize("mover", ["copy", "project"])
def test_an_edit_follows_a_renamed_file(project, copy_of, here, mover):
    top = copy_of()
    moving, editing = (top, project) if mover == "copy" else (project, top)
    edit(moving, "line 1", "moved")
    (moving / "a").rename(moving / "src/c")
    edit(editing, "line 19", "edited")
    assert here(*MERGE).code == 0
    assert {"moved", "edited"} < set((project / "src/c").read_text().splitlines())
    assert not (project / "a").exists()


def test_a_conflict_changes_nothing_and_the_model_resolves_it(
    project, copy_of, here, corral, gemini
):
    top = copy_of()
    edit(top, "line 2", "theirs")
    put(top, {"new": "n"})
    edit(project, "line 2", "mine")
    put(project, {"own": "o"})
    before = tree(project), tree(top)
    ran = here(*MERGE)
    assert ran.code == 1 and "Conflict in a" in ran.out
    assert (tree(project), tree(top)) == before

    gemini.play(call("get_file_content", file_path="a"), "I gave up")
    assert corral(*offered(ran)).code == 0
    assert "<<<<<<< this copy" in gemini.results()[0]
    assert "These files have conflicts" in str(gemini.requests[0])
    assert (top / "own").exists()
    ran = here(*MERGE)
    assert ran.code == 1 and "still has conflict markers" in ran.out

    gemini.play(sh("sed -i '/^[<=>]/d' a"), "resolved")
    assert corral(*offered(ran)).code == 0
    assert here(*MERGE).code == 0
    assert (project / "a").read_text().startswith("line 1\ntheirs\nmine\nline 3")
    assert tree(project) == tree(top)


@pytest.mark.parametrize(
    ("in_copy", "in_project"),
    [
        ("rm src/b", "echo 2 > src/b"),
        ("echo 2 > src/b", "rm -r src"),
        ("printf '\\0a' > src/b", "printf '\\0b' > src/b"),
        ("echo n > src/new", "rm -r src; echo file > src"),
        ("echo n > src/new", "mv src ../outside; ln -s ../outside src"),
        ("rm -r src; echo file > src", "echo n > src/new"),
    ],
)
def test_a_conflict_without_lines_stops_merges_until_it_is_settled(
    project, copy_of, here, work, in_copy, in_project
):
    top = copy_of()
    os.system(f"cd {top}; {in_copy}; cd {project}; {in_project}")
    before = tree(project)
    assert here(*MERGE).code == 1
    work()
    (beside,) = top.rglob("*.project")
    assert here(*MERGE).code == 1
    assert tree(project) == before
    beside.unlink()
    assert here(*MERGE).code == 0
    assert tree(project) == tree(top)
    assert not (project.parent / "outside/new").exists()


@pytest.mark.parametrize("level", QUICK_ON_ONE, indirect=True)
def test_the_check_judges_the_merged_result(repository, copy_of, here, corral, gemini, level):
    top = copy_of()
    put(top, {"uses": "src/b"})
    git(repository, "mv src/b src/c")
    before = tree(repository)
    ran = here(*MERGE, "--check", "touch litter && cat $(cat uses)")
    assert ran.code == 1 and "src/b: No such file" in ran.out
    assert tree(repository) == before
    assert "failing" in here("--history").out

    gemini.play(sh("ls src/c > uses"), "mended")
    assert corral(*offered(ran)).code == 0
    (top / "litter").unlink()
    ran = here(*MERGE)  # it takes the check of that prompt
    assert ran.code == 0 and "Check passed" in ran.err
    assert (repository / "uses").read_text() == "src/c\n"
    assert not (repository / "litter").exists()


@pytest.mark.slow
def test_the_check_gets_what_the_model_installed(repository, copy_of, here, level):
    put(repository, {"node_modules/old/i": "old\n"})
    top = copy_of()
    put(top, {"node_modules/new/i": "new\n", "uses": "new"})
    os.utime(top / "node_modules/new/i", (2**32, 2**32))
    ran = here(*MERGE, "--check", "cat node_modules/new/i && echo x >> node_modules/old/i")
    assert ran.code == 0 and "install or build again: node_modules/" in ran.err
    here("--undo")
    assert "install or build again: node_modules/" in here(*MERGE).err
    assert tree(repository / "node_modules").keys() == {"old", "old/i"}
    assert (repository / "node_modules/old/i").read_text() == "old\n"


def test_an_ignored_database_stays_in_the_copy(repository, copy_of, here):
    put(repository, {"dev.db": b"\0real", ".env": "A=1\n"})
    put(copy_of(), {"dev.db": b"\0test", ".env": "A=1\nB=2\n", "run.log": "noise"})
    ran = here(*MERGE)
    assert "dev.db" in ran.err and "run.log" not in ran.err
    assert (repository / "dev.db").read_bytes() == b"\0real"
    assert (repository / ".env").read_text() == "A=1\nB=2\n"
    assert "B=2" not in here("--diff").out
    refusal = here("--discard", "task").err
    assert "dev.db" in refusal and "A merge leaves that" in refusal


@pytest.mark.parametrize("level", QUICK_ON_ONE, indirect=True)
def test_commits_come_along_and_are_undone(repository, work, here, level):
    work(sh("echo 2 > src/b; git commit -qam two; git tag v2; echo loose > new"))
    assert subjects(repository) == ["first"]
    assert here(*MERGE, "--allow-git").code == 0
    assert subjects(repository) == subjects(repository, "v2") == ["two", "first"]
    assert git(repository, "status -s") == "?? new\n"
    assert here("--undo").code == 0
    assert subjects(repository) == ["first"]
    assert git(repository, "status -s") + git(repository, "tag") == ""


@pytest.mark.slow
def test_commits_on_both_sides_get_a_merge_commit(repository, copy_of, here, answers):
    top = copy_of()
    git(top, "switch -qc fix")
    edit(top, "line 2", "theirs")
    git(top, "commit -qam theirs")
    edit(repository, "line 19", "mine")
    git(repository, "commit -qam mine")
    edit(repository, "line 10", "uncommitted")
    answers.append(Decision(True))
    assert here(*MERGE).code == 0
    assert '1 commit for main: "theirs"' in answers.asked[0].text
    assert subjects(repository) == ["Merge task", "theirs", "mine", "first"]
    assert subjects(repository, "fix") == ["theirs", "first"]
    assert git(repository, "log -1 --format=%ae") == "a@example.com\n"
    assert (
        git(repository, "diff --numstat HEAD") == git(repository, "diff --numstat") == "1\t1\ta\n"
    )
    git(repository, "fsck")
    assert here("--discard", "task").code == 0


@pytest.mark.slow
def test_without_leave_the_commits_wait(repository, copy_of, here, corral):
    top = copy_of()
    edit(top, "line 2", "theirs")
    git(top, "commit -qam theirs")
    end = here(*MERGE, "--json").events[-1]
    assert subjects(repository) == ["first"] and git(repository, "status -s") == " M a\n"
    assert here("--discard", "task").code == 1
    assert here("--apply-git", end["run"]).code == 0
    assert subjects(repository) == ["theirs", "first"] and git(repository, "status -s") == ""
    assert here("--discard", "task").code == 0


@pytest.mark.parametrize("commits", [True, False])
@pytest.mark.slow
def test_commits_that_conflict_join_once_the_resolution_is_committed(
    repository, copy_of, here, work, commits
):
    top = copy_of()
    for side, word in ((top, "theirs"), (repository, "mine")):
        edit(side, "line 2", word)
        git(side, f"commit -qam {word}")
    assert here(*MERGE).code == 1
    work()
    os.system(f"sed -i '/^[<=>]/d' {top}/a")
    if commits:
        git(top, "commit -qam resolved")
    ran = here(*MERGE, "--allow-git")
    assert "theirs\nmine" in (repository / "a").read_text()
    if commits:
        assert subjects(repository) == ["Merge task", "resolved", "theirs", "mine", "first"]
        assert git(repository, "status -s") == ""
    else:
        assert "corral/task" in ran.err
        assert subjects(repository, "corral/task") == ["theirs", "first"]


@pytest.mark.slow
def test_a_copy_that_catches_up_gets_the_projects_commits(repository, copy_of, here, work):
    top = copy_of()
    edit(top, "line 2", "theirs")
    edit(repository, "line 2", "mine")
    put(repository, {"own": "o", "node_modules/p/i": "1"})
    os.utime(repository / "node_modules/p/i", (2**32, 2**32))
    git(repository, "add -A")
    git(repository, "commit -qm mine")
    here(*MERGE)
    work()
    assert subjects(top) == ["mine", "first"] and git(top, "status -s") == " M a\n"
    assert (top / "node_modules/p/i").exists()


@pytest.mark.slow
def test_after_your_switch_only_the_copys_own_changes_come(repository, copy_of, here):
    git(repository, "branch old")
    put(repository, {"later": "l"})
    git(repository, "add later")
    git(repository, "commit -qm later")
    top = copy_of()
    edit(top, "line 2", "theirs")
    git(top, "commit -qam theirs")
    git(repository, "switch -q old")
    assert "corral/task" in here(*MERGE, "--allow-git").err
    assert subjects(repository) == ["first"] and git(repository, "status -s") == " M a\n"


def test_a_copy_on_an_older_branch_is_not_merged(repository, copy_of, here):
    git(repository, "branch old")
    edit(repository, "line 2", "later")
    git(repository, "commit -qam later")
    git(copy_of(), "switch -q old")
    ran = here(*MERGE)
    assert ran.code == 1 and "switch back to main" in ran.err
    assert git(repository, "status -s") == ""


def test_work_in_progress_that_a_resolution_took_in_stays_uncommitted(repository, copy_of, here):
    top = copy_of()
    for side, word in ((top, "theirs"), (repository, "mine")):
        edit(side, "line 2", word)
        git(side, f"commit -qam {word}")
    edit(repository, "line 19", "unfinished")
    here(*MERGE)
    catch_up(find_copy(repository, "task"), print)
    os.system(f"sed -i '/^[<=>]/d' {top}/a")
    git(top, "commit -qam resolved")
    ran = here(*MERGE, "--allow-git")
    assert "corral/task" in ran.err and "your uncommitted work in a" in ran.err
    assert subjects(repository) == ["mine", "first"]
    assert "+unfinished" in git(repository, "diff")


def test_your_uncommitted_work_in_a_commit_is_named(repository, copy_of, here):
    put(repository, {"src/b": "mine\n", "scratch": "s\n"})
    top = copy_of()
    edit(top, "line 2", "theirs")
    git(top, "add -A")
    git(top, "commit -qm all")
    edit(repository, "line 19", "later")
    ran = here(*MERGE, "--allow-git")
    assert "3 files: a +1 -1, scratch +1 -0, src/b +1 -1" in ran.out
    assert "uncommitted work in: scratch, src/b." in ran.err


def test_continue_passes_over_a_merge(project, act, copy_of, here, gemini):
    act()
    edit(copy_of(), "line 2", "theirs")
    merge = here(*MERGE, "--json").events[-1]
    gemini.play("again")
    end = here("--json", "-c", "more").events[-1]
    assert end["prompt"] == 2 and end["run"] != merge["run"]


edits = st.dictionaries(st.integers(0, 11), st.sampled_from(["", "x\n", "y\nz\n"]), max_size=3)


@settings(max_examples=40)
@given(edits, edits)
def test_without_git_text_merges_as_with_it(in_copy, in_project):
    lines = [f"{number}\n" for number in range(12)]
    base, ours, theirs = (
        "".join(each.get(number, line) for number, line in enumerate(lines)).encode()
        for each in ({}, in_copy, in_project)
    )
    by_git = text_merge._by_git(shutil.which("git"), base, ours, theirs)
    own = text_merge._by_difflib(base, ours, theirs)
    assert own.has_conflicts == by_git.has_conflicts == text_merge.has_markers(own.data)
    assert own.has_conflicts or own.data == by_git.data
