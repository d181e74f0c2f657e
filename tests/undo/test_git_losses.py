"""A day that goes wrong: the person and the model both use git, and nothing is lost or broken."""

import os
import shutil
import signal

import pytest
from git_helpers import ALLOW, COMMIT, git_version, last_run, shell, state, subjects
from helpers import git, journals, linux_only, program, put, sh, spawn, wait_for

pytestmark = [linux_only, pytest.mark.usefixtures("bubblewrap")]
slow = pytest.mark.slow


def prune(corral):
    """Whether the run was kept."""
    ran = corral("--prune", 0)
    assert ("Kept run" in ran.err) == bool(journals())
    return bool(journals())


# Uncommitted work


@pytest.mark.parametrize(
    "line",
    [
        "git commit -qam wip && git switch -q other",
        pytest.param(
            "git switch -q --detach; git commit -qam wip; git tag w; git switch -q other",
            marks=slow,
        ),
        pytest.param("git stash -q; rm -rf .git", marks=slow),
    ],
)
def test_prune_keeps_the_only_copy_of_uncommitted_work(act, repo, corral, line):
    shell(repo, "git branch other; echo mine >> a")
    act(sh(line))
    assert "mine" not in (repo / "a").read_text() and prune(corral)
    assert corral("--undo").code == 0 and "mine" in (repo / "a").read_text()
    assert not prune(corral)


@slow
@pytest.mark.parametrize("setting_aside", ["git stash -q", "git commit -qam wip"])
def test_work_survives_a_view_that_is_refused(act, repo, setting_aside):
    shell(repo, "git branch other; git clone -q . nested; echo mine >> a")
    line = f"{setting_aside} && git switch -q other && git add -A && git commit -qm all"
    act(sh(line), flags=ALLOW)
    assert "adds the submodule nested" in act.ran.err and "is kept, as" in act.ran.err
    assert "+mine" in git(repo, "log -p -m --all") and "nested" not in git(repo, "log --stat --all")


@pytest.mark.parametrize(
    "line",
    [
        "git stash -q",
        pytest.param("git switch -qc wip; git commit -qam wip; git switch -q main", marks=slow),
    ],
)
def test_undo_keeps_what_holds_the_work_of_a_file_that_it_leaves(act, repo, corral, line):
    put(repo, {"a": "mine\n"})
    act(sh(line), flags=ALLOW)
    put(repo, {"a": "later\n"})
    ran = corral("--undo")
    assert ran.code == 1 and "only copy" in ran.err
    assert "+mine" in git(repo, "log -p -m --all")
    put(repo, {"a": "one\n"})
    assert corral("--undo").code == 0 and (repo / "a").read_text() == "mine\n"
    assert git(repo, "for-each-ref --format=%(refname)") == "refs/heads/main\n"


@slow
def test_undo_keeps_a_branch_with_work_that_a_switch_took_out_of_the_files(act, repo, corral):
    put(repo, {"a": "mine\n"})
    act(sh("git switch -qc wip; git commit -qam wip"), flags=ALLOW)
    git(repo, "switch -q main")
    assert corral("--undo").code == 1 and git(repo, "show wip:a") == "mine\n"


@slow
@pytest.mark.parametrize("flags", [[], ALLOW])
def test_prune_keeps_an_undone_commit_that_a_later_switch_relies_on(
    act, go_on, repo, corral, flags
):
    put(repo, {"a": "mine\n"})
    act(sh("git switch -qc wip; git commit -qam wip"))
    go_on("git switch -q main", *flags)
    corral("--undo", f"{last_run()}:1")
    assert prune(corral)
    assert corral("--undo", last_run()).code == 0 and (repo / "a").read_text() == "mine\n"
    assert not prune(corral) and git(repo, "branch") == "* main\n"


@slow
def test_prune_keeps_an_undone_stash_whose_file_was_left(act, repo, corral):
    put(repo, {"a": "mine\n"})
    act(sh("git stash -q"))
    put(repo, {"a": "later\n"})
    assert corral("--undo").code == 1 and prune(corral)
    corral("--redo")
    assert corral("--apply-git", last_run()).code == 0 and "+mine" in git(repo, "stash show -p")


@slow
def test_a_redo_gives_a_commit_a_branch_if_its_own_has_moved(act, repo, corral):
    shell(repo, "git branch other; echo mine >> a")
    act(sh("git commit -qam wip && git switch -q other"), flags=ALLOW)
    corral("--undo")
    git(repo, "commit -q --allow-empty -m later")
    assert corral("--redo").code == 1 and "+mine" in git(repo, "log -p --branches")


# Soundness


@pytest.mark.slow
def test_a_commit_of_what_was_staged_outlasts_a_cleaning(act, repo, corral):
    shell(repo, "echo staged >> a; echo new > n; git add a n")
    act(sh("git commit -qm two"))
    shell(repo, "git reset -q; git gc -q --prune=now")
    assert corral("--apply-git", last_run()).code == 0
    assert state(repo)[1] == "## main\n" and git(repo, "show HEAD:n") == "new\n"


@slow
def test_what_builds_on_a_commit_that_is_gone_is_refused(act, repo, corral):
    shell(repo, "git switch -qc old; echo x > x; git add x; git commit -qm x; git switch -q main")
    act(sh("git branch new $(git commit-tree -p old -m more old^{tree})"))
    shell(repo, "git branch -qD old; git reflog expire --expire=now --all; git gc -q --prune=now")
    before = state(repo)
    ran = corral("--apply-git", last_run())
    assert ran.code == 1 and "no longer has" in ran.err and state(repo) == before


@pytest.mark.slow
def test_a_clash_of_names_is_refused_whole(act, repo, corral):
    act(sh(f"git tag v1; git switch -qc fix; {COMMIT}; echo x >> a; git stash -q"))
    shell(repo, "git branch fix/login; git pack-refs --all")
    before = state(repo)
    ran = corral("--apply-git", last_run())
    assert ran.code == 1 and "fix/login" in ran.err and state(repo) == before
    git(repo, "branch -d fix/login")
    assert corral("--apply-git", last_run()).code == 0 and state(repo)[1] == "## fix\n"


@slow
def test_a_branch_can_take_the_place_of_its_folder_and_back(act, repo, corral):
    git(repo, "branch fix")
    start = state(repo)
    act(sh("git branch -m fix fix/login"), flags=ALLOW)
    assert "fix/login" in state(repo)[0] and corral("--undo").code == 0 and state(repo) == start


@slow
def test_a_shared_repository_stays_writable_for_its_group(act, repo):
    git(repo, "config core.sharedRepository group")
    act(sh(f"git switch -qc team/fix; {COMMIT}"), flags=ALLOW)
    for name in ("index", "HEAD", "refs/heads/team", "logs/refs/heads/team/fix"):
        assert (repo / ".git" / name).stat().st_mode & 0o020


@slow
@pytest.mark.parametrize("command", ["update-index", "update-ref", "symbolic-ref"])
def test_a_kill_while_git_holds_a_lock(act, repo, corral, tmp_path, monkeypatch, command):
    start = state(repo)
    act(sh(f"git switch -qc fix; {COMMIT}; git branch -qD main; echo x > a; git stash -q"))
    lock = {"update-index": "index", "update-ref": "refs/heads/fix", "symbolic-ref": "HEAD"}[
        command
    ]
    hang = f'[ "$1" != {command} ] || {{ : > "$GIT_DIR/{lock}.lock"; exec sleep 60; }}'
    program(tmp_path / "slow/bin/git", f'{hang}\nexec /usr/bin/git "$@"')
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{tmp_path}/slow/bin:{os.environ['PATH']}")
        with spawn("-C", repo, "--apply-git", last_run()) as process:
            wait_for((repo / f".git/{lock}.lock").exists)
            process.send_signal(signal.SIGKILL)
    state(repo)
    monkeypatch.setattr("undo.git.real.GIT_LOCK_SECONDS", 0)
    assert corral("--apply-git", last_run()).code == 0 and state(repo)[1] == "## fix\n"
    assert corral("--undo").code == 0 and state(repo) == start
    assert not list(repo.glob(".git/**/*.lock"))


# Branches that are in use


def test_undo_leaves_the_branch_that_the_person_is_on(act, repo, corral):
    act(sh(f"git switch -qc fix; {COMMIT}; git switch -q main"), flags=ALLOW)
    git(repo, "switch -q fix")
    ran = corral("--undo")
    assert ran.code == 1 and "fix is checked out" in ran.err
    assert subjects(repo) == ["two", "first"] and state(repo)[1] == "## fix\n"
    git(repo, "switch -q main")
    assert corral("--undo").code == 0 and "fix" not in git(repo, "branch")


@slow
def test_another_worktree_keeps_its_branch_as_in_plain_git(act, repo, tmp_path):
    git(repo, f"worktree add -q -b topic {tmp_path}/side")
    (result,) = act(sh("git worktree prune; git branch -d topic"), flags=ALLOW)
    assert "annot delete branch" in result and subjects(tmp_path / "side") == ["first"]


@slow
@pytest.mark.parametrize(
    "use", [":", "git rebase -q -x false --root", "git bisect start; git switch -q --detach"]
)
def test_a_branch_in_use_elsewhere_is_not_even_moved_by_force(act, repo, tmp_path, use):
    git(repo, f"worktree add -q -b topic {tmp_path}/side")
    shell(tmp_path / "side", use)
    before = git(repo, "for-each-ref")
    act(sh(f"{COMMIT}; git update-ref refs/heads/topic HEAD"), flags=ALLOW)
    assert "in the worktree side" in act.ran.err and git(repo, "for-each-ref") == before


@slow
@pytest.mark.parametrize("back", ["git switch -q main", ":"])
def test_nothing_moves_under_a_person_who_has_switched(act, repo, corral, back):
    git(repo, "branch release")
    act(sh(f"git switch -q release; {COMMIT}; {back}"))
    git(repo, "switch -q release")
    before = state(repo)
    ran = corral("--apply-git", last_run())
    assert ran.code == 1 and "release is checked out" in ran.err and state(repo) == before
    git(repo, "switch -q main")
    assert corral("--apply-git", last_run()).code == 0 and git(repo, "status -s") == ""
    assert subjects(repo, "release") == ["two", "first"]


@slow
def test_a_new_worktree_is_refused(act, repo):
    (result,) = act(sh("git worktree add -q --detach side"), flags=ALLOW)
    assert "For a scratch copy" in result and not (repo / "side/.git").exists()


@slow
def test_switching_back_leads_to_the_branch_before(act, repo):
    shell(repo, "git switch -qc old; git switch -q main")
    (log,) = act(sh("git reflog --format=%gs old; git switch -qc fix"), flags=ALLOW)
    assert log == "branch: Created from HEAD\n"
    git(repo, "switch -q -")
    assert git(repo, "branch --show-current") == "main\n"


@slow
def test_a_branch_keeps_its_upstream_if_that_is_on_a_remote_of_the_persons(act, repo, corral):
    shell(repo, "git remote add origin far; git update-ref refs/remotes/origin/topic HEAD")
    settings = git(repo, "config --local -l")
    odd = "git config branch.main.remote elsewhere; git config branch.main.merge refs/heads/x"
    act(sh("git switch -q topic"), sh(odd), flags=ALLOW)
    assert state(repo)[1] == "## topic...origin/topic\n" and "elsewhere" not in git(
        repo, "config -l"
    )
    assert corral("--undo").code == 0 and git(repo, "config --local -l") == settings


# Steps compose


@pytest.mark.slow
def test_two_prompts_are_undone_one_way_and_then_another(act, go_on, repo, corral):
    start = state(repo)
    act(sh(COMMIT), flags=ALLOW)
    go_on(COMMIT, *ALLOW)
    end = state(repo)
    assert corral("--undo").code == 0 and subjects(repo) == ["two", "first"]
    assert corral("--undo", last_run()).code == 0 and state(repo) == start
    assert corral("--redo").code == 0 and subjects(repo) == ["two", "first"]
    assert corral("--redo").code == 0 and state(repo) == end


@slow
def test_one_apply_of_two_prompts_is_undone_a_prompt_at_a_time(act, go_on, repo, corral):
    act(sh(COMMIT))
    go_on(COMMIT, *ALLOW)
    assert corral("--undo").code == 0
    assert subjects(repo) == ["two", "first"] and git(repo, "status -s") == ""


@slow
def test_an_undone_prompt_is_not_applied(act, go_on, repo, corral):
    git(repo, "branch old")
    act(sh("git branch -qd old"))
    go_on(COMMIT)
    assert corral("--undo", f"{last_run()}:1").code == 0
    assert corral("--apply-git", last_run()).code == 0
    assert "old" in git(repo, "branch") and subjects(repo) == ["two", "first"]


@slow
def test_a_rewind_that_met_a_lock_is_finished_by_the_next(act, repo, corral, monkeypatch):
    monkeypatch.setattr("undo.git.updating.GIT_LOCK_SECONDS", 0)
    start = state(repo)
    act(sh(COMMIT), flags=ALLOW)
    end = state(repo)
    put(repo, {".git/index.lock": ""})
    ran = corral("--rewind", 1)
    assert ran.code == 1 and "holds index.lock" in ran.err
    (repo / ".git/index.lock").unlink()
    assert corral("--rewind", 1).code == 0 and state(repo) == start
    assert corral("--redo").code == 0 and state(repo) == end


@slow
def test_the_journal_grows_by_what_each_command_did(act, repo):
    put(repo, {f"many/{number}": str(number) for number in range(300)})
    empty = [sh(f"git commit -qm {number} --allow-empty") for number in range(3)]
    act(sh("git add -A; git commit -qm many"), *empty)
    lines = [line for line in journals()[0].read_text().splitlines() if '"git_step"' in line]
    assert len(lines) == 4 and all(len(line) < 1000 for line in lines[1:])


@slow
def test_the_stash_keeps_its_order_and_the_index_its_marks(act, repo, corral):
    for number in range(3):
        shell(repo, f"echo {number} > a; GIT_COMMITTER_DATE='170000000{number} +0100' git stash")
    put(repo, {"n": "n"})
    look = "git stash list --date=raw; git ls-files -v; git status -s"
    start = shell(repo, look)
    line = "git stash drop -q stash@{1}; git add -N n; git update-index --skip-worktree a"
    (shown,) = act(sh(f"{line}; git update-index --assume-unchanged src/b; {look}"), flags=ALLOW)
    end = shell(repo, look)
    assert end == shown and " A n" in end
    assert corral("--undo").code == 0 and shell(repo, look) == start
    assert corral("--redo").code == 0 and shell(repo, look) == end


# Kinds of repository


@slow
@pytest.mark.parametrize("index", ["--no-sparse-index", "--sparse-index"])
def test_a_sparse_partial_clone(gemini, corral, repo, tmp_path, index):
    shell(repo, "git switch -qc topic; echo more >> src/b; git commit -qam t; git switch -q main")
    git(repo, "config uploadpack.allowFilter true")
    git(tmp_path, f"clone -q --filter=blob:none --sparse file://{repo} clone")
    clone = tmp_path / "clone"
    git(clone, f"sparse-checkout set {index} other")
    shutil.rmtree(repo / ".git")
    start = state(clone)
    gemini.play(sh(f"git switch -q topic && {COMMIT}"), "done")
    ran = corral("-C", clone, *ALLOW, "task")
    assert "Git: " not in ran.err and subjects(clone) == ["two", "t", "first"], ran.err
    assert git(clone, "status -s") == "" and not (clone / "src").exists()
    assert corral("-C", clone, "--undo").code == 0 and state(clone) == start


@slow
@pytest.mark.skipif(git_version() < (2, 45), reason="this git has no reftable")
def test_reftable(act, repo, corral, level):
    shell(repo, "git switch -qc side; echo side > a; git commit -qam side; git switch -q main")
    git(repo, "refs migrate --ref-format=reftable")
    shell(repo, "echo main > a; git commit -qam main; git cherry-pick side")
    start = state(repo), git(repo, "status")
    finish = "echo both > a; git add a; git cherry-pick --continue"
    act(sh(finish), sh(f"git switch -qc fix; {COMMIT}; echo x > a; git stash -q"), flags=ALLOW)
    assert subjects(repo) == ["two", "side", "main", "first"] and git(repo, "stash list")
    assert git(repo, "status") == "On branch fix\nnothing to commit, working tree clean\n"
    assert corral("--undo").code == 0 and (state(repo), git(repo, "status")) == start


@pytest.mark.parametrize(
    "then", [pytest.param("git commit -qam two", marks=slow), "git add -A; git commit -qm two"]
)
def test_a_switch_that_would_change_a_secret_file_does_not_happen(act, repo, then):
    shell(repo, "echo a=1 > .npmrc; git add .npmrc; git commit -qm rc; git switch -qc topic")
    shell(repo, "echo a=2 > .npmrc; git commit -qam other; git switch -q main")
    refused, _ = act(sh("git switch topic"), sh(f"echo two >> a; {then}"), flags=ALLOW)
    assert "exited" in refused and ".npmrc" in refused
    assert git(repo, "show topic:.npmrc") == "a=2\n" and subjects(repo) == ["two", "rc", "first"]
    assert git(repo, "ls-files -v .npmrc") == "H .npmrc\n" and git(repo, "status -s") == ""


@slow
def test_a_secret_file_that_a_reset_passes_by_is_named_and_not_committed(act, repo):
    shell(repo, "echo a=1 > .npmrc; git add .npmrc; git commit -qm rc")
    shell(repo, "echo a=2 > .npmrc; git commit -qam other")
    act(sh("echo x >> a; git stash -q; git reset -q HEAD~"), sh(COMMIT), flags=ALLOW)
    assert "git checkout -- .npmrc" in act.ran.err and git(repo, "stash list")
    assert git(repo, "show HEAD:.npmrc") == "a=1\n" and (repo / ".npmrc").read_text() == "a=2\n"
