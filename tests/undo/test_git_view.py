"""Git for commands: a private view, what crosses from it with leave, and how that is undone."""

import os
import shutil

import pytest
from fake_server import write
from git_helpers import ALLOW, COMMIT, shell, state, subjects
from helpers import commit, git, journals, linux_only, need, program, put, sh, tree, wait_for

from runs.asking import Decision
from undo.git.folder import GitFolder

pytestmark = linux_only
CONFLICT = (
    "git switch -qc side && echo side > a && git commit -qam side && git switch -q main && "
    "echo main > a && git commit -qam main"
)


@pytest.fixture
def meanwhile(monkeypatch, repo):
    """The person types a line in their own shell, just after the command that says `later`."""
    from sandbox.commands import Commands

    def arrange(line):
        def report(self, root, outcome, *more):
            text = real(self, root, outcome, *more)
            if "later" in str(text):
                shell(repo, line)
            return text

        real = Commands.report_in_parts
        monkeypatch.setattr(Commands, "report_in_parts", report)

    return arrange


A_DAY = (
    "set -e; git switch -qc side; echo side > c; git add c; git commit -qm side; git tag -am v v1; "
    "git switch -q main; git mv a moved; git rm -q src/b; git commit -qm moved; "
    "git merge -q side; git reset -q --hard HEAD~; git cherry-pick side > /dev/null; "
    "git rebase -q side; git bisect start HEAD side~ > /dev/null; git bisect reset 2> /dev/null; "
    "echo x >> moved; git restore moved; echo y >> c; git checkout -q c; git branch -qD old; "
    "echo z >> c; git stash -q; echo new > n; git add n; git log --format=%s"
)


def test_without_leave_the_repository_stays_to_the_byte_and_the_work_waits(
    act, repo, corral, level
):
    shell(repo, "git branch old; git gc -q")
    before, start = tree(repo), state(repo)
    day, later = act(sh(A_DAY), sh("git stash list; git status -s"))
    assert "moved\nside\nfirst\n" in day and "changed a private copy" in day
    assert "stash@{0}" in later and "A  n" in later
    assert tree(repo / ".git") == {p[5:]: row for p, row in before.items() if p.startswith(".git/")}
    run = journals()[0].stem
    assert "new branch side" in act.ran.err and f"--apply-git {run}" in act.ran.err
    assert "In git: " in corral("--diff").out
    assert corral("--undo").code == 0 and tree(repo) == before
    assert "Nothing to apply" in corral("--apply-git", run).err
    assert corral("--redo").code == 0 and corral("--apply-git", run).code == 0
    assert subjects(repo) == ["moved", "side", "first"] and git(repo, "status -s") == "A  n\n"
    assert "+z" in git(repo, "stash show -p") and git(repo, "describe side") == "v1\n"
    assert corral("--undo").code == 0 and state(repo) == start


@pytest.mark.parametrize(
    "kind", ["worktree", "submodule", "inner submodule", "subfolder", "bare", "split", "sha256"]
)
@pytest.mark.slow
def test_each_kind_of_repository_is_applied_undone_and_redone(
    gemini, corral, repo, tmp_path, level, kind
):
    workspace = folder = tmp_path / "outer/tree"
    if kind == "worktree":
        git(repo, f"worktree add -q {folder}")
    elif "submodule" in kind:
        commit(folder.parent, {"c": "c"})
        git(folder.parent, f"submodule add -q {repo} tree")
        workspace = folder if kind == "submodule" else folder.parent
    else:
        workspace = folder = repo / "src" if kind == "subfolder" else repo
        lines = {
            "bare": "mv .git .bare; echo gitdir: .bare > .git; echo .bare >> .bare/info/exclude",
            "split": "git update-index --split-index; echo more >> a; git add a",
            "sha256": "rm -rf .git; git init --object-format=sha256; git add .; git commit -mfirst",
        }
        shell(repo, lines.get(kind, ":"))
    start = state(folder)
    line = f"cd {folder} && git switch -qc fix && echo n > n && git add n && git commit -qm two"
    gemini.play(sh(line + " && echo m >> n && git stash -q"), "done")
    ran = corral("-C", workspace, *ALLOW, "task")
    assert gemini.results() == ["No output produced"] and "Applied to your repository" in ran.err
    assert subjects(folder, "fix") == ["two", "first"] and git(folder, "status -sb") == "## fix\n"
    end = state(folder)
    assert corral("-C", workspace, "--undo").code == 0 and state(folder) == start
    assert corral("-C", workspace, "--redo").code == 0 and state(folder) == end


@pytest.mark.slow
def test_one_question_and_none_if_git_ends_as_it_began(act, repo, answers, bubblewrap):
    act(sh("echo x >> a; git stash -q"), sh("git stash pop -q; git checkout -q a; git status"))
    assert not answers.asked and "Kept" not in act.ran.err
    answers += [Decision(True)]
    act(sh(COMMIT), sh(COMMIT))
    (question,) = answers.asked
    assert question.text.startswith(
        'On branch main, 2 commits: "two", "two" (1 file: a +2 -0). Commit this to your repository?'
    )
    assert subjects(repo) == ["two", "two", "first"]


@pytest.mark.slow
def test_a_later_prompt_has_the_commits_and_is_told(act, gemini, corral, repo, bubblewrap):
    act(sh(COMMIT))
    gemini.play(sh("git log --format=%s"), "done")
    corral("-C", repo, "--continue", *ALLOW, "more")
    assert gemini.results()[-1] == "two\nfirst\n" and subjects(repo) == ["two", "first"]
    assert "does not have these changes" in journals()[0].read_text()


@pytest.mark.slow
def test_the_view_follows_the_person_and_never_overwrites_them(act, repo, meanwhile, bubblewrap):
    meanwhile("echo mine > m; git add m; git commit -qm mine; git tag theirs")
    _, seen = act(
        sh(f"{COMMIT}; git tag ours; echo later"), sh("git log --format=%s; git tag"), flags=ALLOW
    )
    assert seen.startswith("mine\nfirst\nours\ntheirs\n") and "corral/main-" in seen
    assert subjects(repo) == ["mine", "first"] and git(repo, "status -s") == " M a\n"
    assert subjects(repo, "--branches=corral") == ["two", "first"]


@pytest.mark.slow
def test_what_the_person_stages_or_stashes_meanwhile_stays(
    act, repo, corral, meanwhile, bubblewrap
):
    meanwhile("echo s >> src/b; git stash push -q src/b; echo mine > m; git add m")
    act(sh(f"{COMMIT}; echo x >> a; git stash -q; echo later"), flags=ALLOW)
    assert git(repo, "status -s") == "A  m\n" and len(git(repo, "stash list").splitlines()) == 2
    assert corral("--undo").code == 0 and subjects(repo) == ["first"]
    assert git(repo, "status -s") == "A  m\n" and "+s" in git(repo, "stash show -p")


@pytest.mark.slow
def test_undo_leaves_a_branch_that_the_person_has_moved(act, repo, corral, bubblewrap):
    act(sh(COMMIT), flags=ALLOW)
    git(repo, "commit -qm mine --allow-empty")
    ran = corral("--undo")
    assert ran.code == 1 and "Left alone in git: branch main" in ran.err
    assert subjects(repo) == ["mine", "two", "first"] and git(repo, "status -s") == " M a\n"


@pytest.mark.parametrize("verb", ["rebase", "merge", "cherry-pick"])
@pytest.mark.slow
def test_what_the_person_began_is_finished_and_can_be_put_back(act, repo, corral, bubblewrap, verb):
    shell(repo, f"{CONFLICT}; git {verb} side")
    start, status = state(repo), git(repo, "status")
    (result,) = act(sh(f"echo both > a; git add a; git {verb} --continue"), flags=ALLOW)
    assert "exited" not in result and git(repo, "status").endswith("working tree clean\n")
    assert git(repo, "status -sb") == "## main\n" and len(subjects(repo)) > 2
    assert corral("--undo").code == 0 and (state(repo), git(repo, "status")) == (start, status)


@pytest.mark.parametrize(
    "line",
    [
        "git config core.fsmonitor 'touch ran'; echo x > .git/hooks/post-commit; echo / > .git/commondir2",
        "git replace HEAD $(git commit-tree -m other HEAD^{tree})",
        "git commit -qm x --allow-empty; git rebase -q -x false -x 'touch ran' HEAD~",
        "git init -q sub; git -C sub commit -qm x --allow-empty; git add sub",
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; git commit -qm x; git rm -q --cached sub",
        "echo 1111111111111111111111111111111111111111 > .git/refs/heads/main",
        "git rev-parse HEAD:a > .git/refs/heads/blob",
        "echo 'ref: ../../x' > .git/HEAD",
        "echo junk > .git/index",
        "echo $(git rev-parse HEAD) refs/heads/../../hooks/x > .git/packed-refs",
        "rm -rf .git",
        "rm -rf .git; git init -q",
    ],
)
@pytest.mark.slow
def test_nothing_crosses_that_could_run_or_break(act, repo, bubblewrap, line):
    before = tree(repo / ".git")
    _, later = act(sh(line), sh("git --no-replace-objects log --format=%s main"), flags=ALLOW)
    assert tree(repo / ".git") == before and "first" in later
    assert "Git: " in act.ran.err or "Not applied" in act.ran.err


def test_a_link_in_the_view_leads_our_writes_nowhere(act, repo, tmp_path, meanwhile, bubblewrap):
    (outside := tmp_path / "outside").mkdir()
    meanwhile("git tag mine")
    act(sh(f"rmdir .git/refs/tags; ln -s {outside} .git/refs/tags; echo later"), sh("git tag"))
    assert not list(outside.iterdir())


@pytest.mark.slow
def test_no_commit_is_lost_to_a_command_or_to_a_later_cleaning(act, repo, corral, bubblewrap):
    shell(repo, CONFLICT + "; echo x > a; git stash")
    start = state(repo)
    clean = "git reflog expire --expire=now HEAD main; git gc -q --prune=now"
    line = f"git branch -qD side; git stash clear; git reset -q --hard HEAD~; {COMMIT}; {clean}"
    act(sh(line), sh("rm -rf .git/objects"), flags=ALLOW)
    end = state(repo)
    assert subjects(repo, "--all") == ["two", "first"]
    for action, wanted in (("--undo", start), ("--redo", end)):
        shell(repo, clean)
        assert corral(action).code == 0 and state(repo) == wanted


@pytest.mark.slow
def test_a_lock_of_the_persons_git_is_respected(act, repo, corral, monkeypatch, bubblewrap):
    monkeypatch.setattr("undo.git.updating.GIT_LOCK_SECONDS", 0)
    put(repo, {".git/index.lock": ""})
    act(sh(COMMIT), flags=ALLOW)
    assert "holds index.lock" in act.ran.err and subjects(repo) == ["first"]
    (repo / ".git/index.lock").unlink()
    assert corral("--apply-git", journals()[0].stem).code == 0 and subjects(repo)[0] == "two"


@pytest.mark.slow
def test_hooks_run_confined_and_a_changed_one_is_named(act, repo, tmp_path, level):
    program(repo / ".husky/_/pre-commit", "sh .husky/pre-commit")
    put(repo, {".husky/pre-commit": f"echo hook ran; touch {tmp_path}/home/out 2> /dev/null; true"})
    git(repo, "config core.hooksPath .husky/_")
    result, *_ = act(sh(COMMIT), write(".husky/_/pre-push", "x"), sh("echo >> .husky/pre-commit"))
    assert "hook ran" in result and not (tmp_path / "home/out").exists()
    (line,) = [line for line in act.ran.err.splitlines() if "runs as a hook" in line]
    assert ".husky/_/pre-push" in line and ".husky/pre-commit" in line


def test_gits_folder_is_guarded_under_any_name(act, repo, corral, bubblewrap):
    shell(repo, "mv .git .bare; echo gitdir: .bare > .git")
    before = tree(repo / ".bare")
    refused, _ = act(
        write(".bare/hooks/pre-commit", "x"), sh("echo x >> .bare/config; rm -r .bare")
    )
    assert refused.startswith("Error:") and tree(repo / ".bare") == before
    for place in (".git", ".bare/refs"):
        ran = corral("-C", repo, "--allow-write", repo / place, "task")
        assert ran.code == 2 and "--allow-git" in ran.err


@pytest.mark.slow
def test_pushing_is_refused(act, repo, level):
    shell(
        repo,
        "git init -q --bare far; git remote add origin far; git config remote.origin.pushurl far",
    )
    (pushed,) = act(sh("git push origin main"), flags=ALLOW)
    assert "pushing is left to the user" in pushed and not git(repo / "far", "for-each-ref")


@pytest.mark.slow
def test_other_repositories_of_a_command_are_their_own(act, repo, level):
    line = "git init -q $TMPDIR/t && cd $TMPDIR/t && git commit -qm t --allow-empty && git log --format=%s"
    assert act(sh(line), flags=ALLOW) == ["t\n"] and subjects(repo) == ["first"]


def test_the_view_has_the_settings_but_no_credential(act, repo, bubblewrap):
    git(repo, "remote add origin https://me:hunter2@git.invalid/auth-service")
    git(repo, "config http.extraHeader 'Authorization: hunter2'")
    (settings,) = act(sh("git config -l"))
    assert "url=https://git.invalid/auth-service" in settings and "hunter2" not in settings


def test_a_hidden_file_is_not_committed_as_empty(act, repo, bubblewrap):
    put(repo, {".env": "A=1", "junk": ""})
    _, cleaned = act(
        sh("echo n > n; git add -A; git commit -qm two"), sh("touch j; git clean -fdx"), flags=ALLOW
    )
    assert git(repo, "ls-files") == "a\njunk\nn\nsrc/b\n" and not (repo / "j").exists()
    assert ".env cannot be changed, moved or removed" in cleaned


@pytest.mark.slow
def test_git_lfs(act, repo, level):
    need(shutil.which("git-lfs"), "git-lfs is not installed")
    put(repo, {"p.png": "picture"})
    shell(repo, "git lfs install; git lfs track '*.png'; git add .; git commit -qm pictures")
    os.utime(repo / "p.png", (1, 1))
    assert act(sh("git status -s"), flags=["--approve", "read-only"]) == ["No output produced"]
    line = (
        "rm p.png; git checkout -q p.png; cat p.png; echo new > q.png; git add .; git commit -qm q"
    )
    assert act(sh(line), flags=ALLOW) == ["picture"]
    assert shell(repo, "rm q.png; git checkout -q q.png; cat q.png") == "new\n"


@pytest.mark.slow
def test_a_jobs_commit_is_applied_and_undone_with_the_prompt(gemini, corral, repo, bubblewrap):
    def once_it_has_committed(*_):
        put(repo, {"go": ""})
        wait_for((repo / "done").exists)
        return "done"

    put(repo, {".git/info/exclude": "go"})
    start = state(repo)
    job = f"until [ -e go ]; do sleep 0.01; done; {COMMIT}; touch done; sleep 60"
    gemini.play(sh(f"({job}) &"), once_it_has_committed)
    assert corral("-C", repo, *ALLOW, "task").code == 0 and subjects(repo) == ["two", "first"]
    assert corral("--undo").code == 0 and state(repo) == start


@pytest.mark.slow
def test_a_read_only_run_cannot_commit(act, repo, level):
    (result,) = act(sh("git commit --allow-empty -m x"), flags=[*ALLOW, "--approve", "read-only"])
    assert "exited" in result and subjects(repo) == ["first"]


def test_without_confinement_undo_says_what_it_cannot_cover(act, repo, corral):
    act(sh(COMMIT), flags=["--sandbox", "off"])
    for text in (act.ran.err, corral("--undo").err):
        assert "cannot take back what changed in git itself" in text and "branch main" in text


@pytest.mark.slow
def test_a_command_that_leaves_git_alone_reads_no_file_of_it(act, repo, monkeypatch, bubblewrap):
    names, real = [], GitFolder.read
    monkeypatch.setattr(
        GitFolder, "read", lambda self, name: names.append(name) or real(self, name)
    )
    act(sh("true"))
    once = len(names)
    act(sh("true"), sh("git status"), sh("git log"))
    assert len(names) == 2 * once


def test_a_stash_that_was_not_applied_is_never_forgotten_unasked(corral, gemini, repo):
    put(repo, {"a": "my work"})
    gemini.play(sh("git stash"), "done")
    end = corral("--json", "-C", repo, "task").events[-1]
    assert "only in this run" in end["warnings"][-1]
    refused = corral("--forget", end["run"])
    assert refused.code == 1 and "new stash" in refused.err
    os.utime(journals()[0], (0, 0))
    assert "Kept run" in corral("--prune", 1).err
    assert corral("--undo").code == 0 and (repo / "a").read_text() == "my work"
    assert corral("--forget", end["run"]).code == 0
