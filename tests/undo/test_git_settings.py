"""A command's git has the settings and hooks of the user's own, and none of its credentials."""

import os
import re
import shutil

import pytest
from git_helpers import ALLOW, COMMIT, IDENTITY, git_version, last_run, shell, subjects
from helpers import TOKEN, commit, git, linux_only, need, program, put, sh

import config
from runs.asking import Decision

pytestmark = linux_only
slow = pytest.mark.slow
SCANNER = 'git diff --cached | grep -f "$(dirname "$0")/patterns" && exit 1; exit 0'


@pytest.fixture
def home(repo, tmp_path):
    return tmp_path / "home"


@pytest.mark.slow
def test_includes_and_their_conditions_are_resolved(act, repo, home, level):
    settings = f"""
        [user]\nemail = private@example.com\n[include]\npath = dotfiles/name
        [includeIf "gitdir:{repo}/"]\npath = ~/dotfiles/work
        [includeIf "gitdir:/elsewhere/"]\npath = ~/dotfiles/other
        [includeIf "onbranch:oss/"]\npath = ~/dotfiles/other
    """
    files = {
        ".gitconfig": settings,
        "dotfiles/name": '[user]\nname = "Zoë \\"Z\\" Ng"\n[alias]\nkey = log -1 --format=%an:%ae',
        "dotfiles/work": "[user]\nemail = work@example.com\n[core]\nautocrlf = input\n"
        "excludesFile = ~/dotfiles/skipped",
        "dotfiles/other": "[user]\nemail = other@example.com",
        "dotfiles/skipped": "*.swp",
    }
    put(home, files)
    put(repo, {"a.swp": "", "dos": "x\r\n"})
    add = "git add -A 2> /dev/null; git commit -qm two; git key"
    (shown,) = act(sh(f"{add}; git switch -qc oss/x; git config user.email"), flags=ALLOW)
    assert shown == 'Zoë "Z" Ng:work@example.com\nother@example.com\n'
    assert git(repo, "ls-files") == "a\ndos\nsrc/b\n" and "i/lf" in git(repo, "ls-files --eol dos")


@slow
def test_settings_in_another_encoding_reach_git_as_they_are(act, repo, home, bubblewrap):
    put(home, {".gitconfig": "[user]\r\nname = Zoë\r\nemail = z@example.com\r\n".encode("latin-1")})
    assert act(sh("git config --global user.name | od -An -tx1")) == [" 5a 6f eb 0a\n"]


@slow
def test_an_identity_from_the_environment(act, repo, monkeypatch, bubblewrap):
    monkeypatch.setenv("GIT_AUTHOR_EMAIL", "variable@example.com")
    act(sh(COMMIT), flags=ALLOW)
    assert git(repo, "log -1 --format=%ae") == "variable@example.com\n"


def test_credentials_are_withheld_by_key(act, repo, home, bubblewrap):
    private = f"""
        [http "https://git.invalid"]\nextraHeader = Basic hunter2\n[sendemail]\nsmtpPass = hunter2
        [credential]\nhelper = "!echo password=hunter2"\n[github]\noauth-token = hun\\\nter2
        [url "https://me:hunter2@git.invalid/"]\ninsteadOf = work:\n[tool]\nvalue = {TOKEN}
    """
    put(home, {".gitconfig": f"{IDENTITY}[include]\npath = private", "private": private})
    (shown,) = act(sh("git config -l | rev; cat ~/private ~/.gitconfig .git/config | rev"))
    assert "insteadof=work:"[::-1] in shown
    assert "2ret" not in shown and TOKEN[::-1] not in shown


@slow
def test_settings_that_a_command_wrote_open_nothing(act, repo, home, bubblewrap):
    put(home, {"notes/db.ini": "[client]\nhost = hunter2\n", "notes/diary": "hunter2"})
    put(home, {"notes/more": "[user]\nname = hunter2\n"})
    git(repo, "config include.path ../shared")
    plant = (
        f"git config -f shared include.path {home}/notes/more; git init -q sub; cd sub; "
        f"git config include.path {home}/notes/db.ini; git config core.hooksPath {home}/notes; "
        f"git config core.excludesFile {home}/notes/diary"
    )
    act(sh(plant))
    (shown,) = act(sh(f"git config -l; git -C sub config -l; cat {home}/notes/*"))
    assert "notes/more" in shown and "hunter2" not in shown


def test_a_global_hook_runs(act, repo, home, level):
    program(home / "hooks/pre-commit", SCANNER)
    put(home, {"hooks/patterns": "LEAK", ".gitconfig": f"{IDENTITY}[core]\nhooksPath = ~/hooks"})
    refused, _ = act(
        sh("echo LEAK >> a; git commit -qam leak"), sh(f"git checkout -q a; {COMMIT}"), flags=ALLOW
    )
    assert "exited" in refused and subjects(repo) == ["two", "first"]


@slow
def test_a_commit_waits_if_a_hook_could_not_read_its_file(act, repo, home, bubblewrap):
    program(repo / ".git/hooks/pre-commit", '! git diff --cached | grep -f "$HOME/patterns"')
    put(home, {"patterns": "LEAK"})
    act(sh("echo LEAK >> a; git commit -qam leak"), flags=ALLOW)
    assert f"{home}/patterns" in act.ran.err and subjects(repo) == ["first"]


@slow
def test_a_linked_hook_runs(act, repo, home, bubblewrap):
    program(home / "tools/scan", "echo scanned; exit 1")
    (repo / ".git/hooks/pre-commit").symlink_to(home / "tools/scan")
    assert "scanned" in act(sh(COMMIT), flags=ALLOW)[0] and subjects(repo) == ["first"]


@slow
def test_ignored_hooks_above_the_workspace_run(gemini, corral, repo, bubblewrap):
    program(repo / ".husky/_/pre-commit", "echo scanned; exit 1")
    put(repo, {".husky/_/.gitignore": "*"})
    git(repo, "config core.hooksPath .husky/_")
    gemini.play(sh("echo x >> b; git commit -qam two"), "done")
    corral("-C", repo / "src", *ALLOW, "task")
    assert "scanned" in gemini.results()[0] and subjects(repo) == ["first"]


@slow
def test_a_commit_waits_if_a_hook_could_not_run(act, repo, home, corral, bubblewrap):
    program(home / "tools/scan", "exit 1")
    (repo / ".hooks").mkdir()
    (repo / ".hooks/pre-commit").symlink_to(home / "tools/scan")
    git(repo, "config core.hooksPath .hooks")
    act(sh(COMMIT), flags=ALLOW)
    assert ".hooks/pre-commit" in act.ran.err and subjects(repo) == ["first"]
    ran = corral("--apply-git", last_run())
    assert ".hooks/pre-commit" in ran.err and subjects(repo) == ["two", "first"]


@slow
@pytest.mark.parametrize(
    "line",
    [
        "git commit --no-verify -qam two",
        "git commit -m 'two' -qan",
        "git -c core.hooksPath=/dev/null commit -qam two",
        "git config core.hooksPath none; git commit -qam two",
        "chmod -x .git/hooks/pre-commit; git commit -qam two",
    ],
)
def test_a_commit_waits_if_the_model_went_around_a_hook(act, repo, bubblewrap, line):
    program(repo / ".git/hooks/pre-commit", "no-such-scanner")
    act(sh(COMMIT), sh(line), flags=ALLOW)
    assert "hooks/pre-commit" in act.ran.err and "--apply-git" in act.ran.err
    assert subjects(repo) == ["first"]


@slow
def test_a_script_that_a_setting_runs_is_named_when_it_changes(act, repo, bubblewrap):
    program(repo / "tools/lint", "echo linted")
    shell(
        repo,
        "git config hook.lint.command './tools/lint -q'; git config hook.lint.event pre-commit",
    )
    (result,) = act(sh(f"echo true >> tools/lint; {COMMIT}"))
    assert re.search("runs as a hook.*tools/lint", act.ran.err)
    assert ("linted" in result) == (git_version() >= (2, 54))


@slow
@pytest.mark.parametrize("levels", [config.SANDBOX_LEVELS, ()])
def test_our_own_git_starts_no_program(act, repo, corral, monkeypatch, bubblewrap, levels):
    put(repo, {"n": "", ".gitattributes": "* filter=f"})
    act(sh(f"git switch -qc fix; {COMMIT}; echo x > a; git stash -q; git add -N n"))
    mark = f"touch {repo}/.git/ran"
    for event in ("reference-transaction", "post-index-change"):
        program(repo / f".git/hooks/{event}", mark)
        git(repo, f"config --add hook.h.event {event}")
    for key in ("hook.h.command", "core.fsmonitor", "filter.f.clean", "core.pager", "gpg.program"):
        git(repo, f"config {key} '{mark}'")
    monkeypatch.setattr(config, "SANDBOX_LEVELS", levels)
    assert corral("--apply-git", last_run()).code == 0 and corral("--undo").code == 0
    assert not (repo / ".git/ran").exists()


@slow
def test_a_filter_runs_or_fails_aloud(act, repo, home, bubblewrap):
    program(home / "tools/strip", "grep -v output")
    git(repo, "config --global filter.strip.clean '~/tools/strip'")
    git(repo, "config --global filter.gone.clean no-such-program")
    put(repo, {".gitattributes": "*.nb filter=strip\n*.x filter=gone", "n.nb": "in\noutput\n"})
    shown, failed = act(sh("git add n.nb; git show :n.nb"), sh("echo x > n.x; git add n.x"))
    assert shown.startswith("in\n[") and "exited" in failed


@slow
def test_unsigned_commits_are_named_with_the_command_that_signs_them(
    act, repo, home, answers, level
):
    need(shutil.which("ssh-keygen"), "ssh-keygen is not installed")
    shell(home, "ssh-keygen -q -t ed25519 -N '' -f key")
    for setting in ("commit.gpgsign true", "gpg.format ssh", f"user.signingkey {home}/key"):
        git(repo, f"config --global {setting}")
    answers.append(Decision(True))
    act(sh(f"{COMMIT}; {COMMIT}"))
    assert "not signed" in answers.asked[0].text
    shell(repo, re.search("To sign them: (.*)", act.ran.err)[1])
    signed = ["gpgsig" in git(repo, f"cat-file -p HEAD~{back}") for back in range(3)]
    assert signed == [True, True, False]


@slow
@pytest.mark.skipif(not shutil.which("git-crypt"), reason="git-crypt is not installed")
def test_git_crypt_is_named_and_works_once_it_is_opened(act, repo, bubblewrap):
    put(repo, {".gitattributes": "*.txt filter=git-crypt", "s.txt": "plain\n"})
    shell(repo, "git-crypt init; git add -A; git commit -qm locked")
    os.utime(repo / "s.txt", (1, 1))
    (result,) = act(sh("git status -s"))
    assert "git-crypt's key" in result and "--allow-read" in act.ran.err
    flags = [*ALLOW, "--allow-read", repo / ".git/git-crypt"]
    act(sh("echo more >> s.txt; git commit -qam two"), flags=flags)
    assert subjects(repo)[0] == "two" and "GITCRYPT" in shell(repo, "git show :s.txt | head -c 9")


def test_history_that_is_borrowed_from_a_closed_folder_is_named(act, ws, tmp_path, bubblewrap):
    upstream = tmp_path / "home/code/upstream"
    commit(upstream, {"a": "1\n"})
    borrower = tmp_path / "borrower"
    git(tmp_path, f"clone -q --shared {upstream} {borrower}")
    flag = ["--allow-read", str(upstream / ".git/objects")]
    (closed,) = act(sh("git log --oneline"), flags=["-C", borrower])
    assert " ".join(flag) in closed and " ".join(flag) in act.ran.err
    (opened,) = act(sh("git log --oneline"), flags=["-C", borrower, *flag])
    assert opened.endswith(" first\n")
