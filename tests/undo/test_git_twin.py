"""The same random steps go to a repository under Corral, and to a twin under plain git.

After each step git finds the repository sound, no uncommitted line is lost, and the two agree
unless Corral has said why not. CORRAL_TESTS_TWIN_MINUTES=20 goes on with new seeds for that long,
from CORRAL_TESTS_TWIN_SEED on. The git on PATH is the one that is tried.
"""

import os
import random
import shutil
import subprocess
import time
from collections import Counter

import pytest
from git_helpers import IDENTITY, git_version, shell
from helpers import journals, linux_only, put, sh

from runs.saved.loading import load
from undo.git.runner import Git

pytestmark = linux_only

FILES = ("a", "b", "dir/c")
BRANCHES = ("main", "topic", "fix", "fix/login")
SHOW = (
    "git for-each-ref --format='%(refname) %(objectname:short=10)' refs/heads refs/tags; "
    "echo HEAD $(git symbolic-ref -q HEAD || git rev-parse --short=10 HEAD); "
    "git ls-files --abbrev=10 --format='index:%(path):%(stage) %(objectname)'; "
    "git stash list --abbrev=10 --format='stash:%h there'"
)
# None of these destroys uncommitted work in plain git, so none may do so under Corral.
MODELS_LINES = (
    "echo model{n} >> {file}",
    "echo model{n} >> {file}; git add {file}",
    "echo model{n} >> {file}; git commit -am m{n}",
    "echo model{n} > new{n}; git add -A; git commit -m m{n}",
    "git commit -am m{n} && git switch {branch}",
    "git commit -m m{n}",
    "git commit --amend -m m{n}",
    "git switch {branch}",
    "git switch -c {branch}",
    "git branch {branch}",
    "git worktree prune; git branch -d {branch}",
    "git tag t{n}",
    "git stash",
    "git stash -u -m s{n}",
    "git diff --quiet HEAD && git stash pop || git reset",
    "git reset --soft HEAD~",
    "git diff --quiet HEAD && (git merge --no-edit {branch} || git merge --abort)",
    "git rebase {branch} || git rebase --abort",
)
PERSONS_LINES = (
    "git commit -am p{n}",
    "git switch {branch}",
    "git switch -c {branch}",
    "git add -A",
    "git reset",
    "git stash",
    "git rebase {branch} || git rebase --abort",
    "git worktree add ../side {branch} || git -C ../side switch {branch}",
    "git -C ../side commit --allow-empty -m p{n}",
    "git gc --prune=now",
)


class Killed(BaseException):
    pass


def parsed(text):
    return dict(line.split(" ", 1) for line in text.splitlines() if line)


def changes_between(old, new):
    return {k: (old.get(k), new.get(k)) for k in old | new if old.get(k) != new.get(k)}


def files_of(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path.relative_to(folder): path.read_text() for path in paths}


class Day:
    def __init__(self, seed, folder, corral, gemini, monkeypatch, counts):
        self.random = random.Random(seed)
        self.corral = corral
        self.gemini = gemini
        self.monkeypatch = monkeypatch
        self.counts = counts
        self.real = folder / "real/project"
        self.twin = folder / "twin/project"
        self.log = [f"seed {seed}"]
        self.lines = set()  # those that the person has typed and not committed themselves
        self.has_said = False  # that something is only in a run
        put(self.real, {name: f"{name}\n" for name in FILES})
        uses_reftable = git_version() >= (2, 45) and seed % 2
        init = "git init --ref-format=reftable" if uses_reftable else "git init"
        shell(self.real, self.dated(f"{init}; git add -A; git commit -m first; git branch topic"))
        self.new_run()
        self.copy_to_twin()

    def new_run(self):
        self.journal = None
        self.changes = {}  # by prompt: what it did in git
        self.waiting = set()  # the prompts that are not applied
        self.is_predictable = True  # false once Corral has had to leave something
        self.twin_is_current = False

    def dated(self, line):
        """So that the same commit gets the same name on both sides."""
        date = f"{1_700_000_000 + len(self.log)} +0000"
        return f"export GIT_AUTHOR_DATE='{date}' GIT_COMMITTER_DATE='{date}'; {line}"

    def line_from(self, lines):
        choose = self.random.choice
        return choose(lines).format(n=len(self.log), file=choose(FILES), branch=choose(BRANCHES))

    def state(self, folder=None):
        return parsed(shell(folder or self.real, SHOW))

    def undone(self):
        prompts = load(self.journal, history=False).prompts if self.journal else []
        return {prompt.number for prompt in prompts if prompt.undone}

    def standing(self):
        return [n for n in sorted(self.waiting - self.undone()) if self.changes[n]]

    def copy_to_twin(self):
        shutil.rmtree(self.twin.parent, ignore_errors=True)
        shutil.copytree(self.real.parent, self.twin.parent)
        for link in [*self.twin.glob(".git/worktrees/*/gitdir"), self.twin.parent / "side/.git"]:
            if link.exists():
                link.write_text(link.read_text().replace("/real/", "/twin/"))
        self.twin_is_current = True

    def step(self):
        steps = [self.model] * 5 + [self.person] * 3 + [self.edit] * 3
        if self.journal:
            steps += [
                self.undo,
                self.undo,
                self.redo,
                self.redo,
                self.rewind,
                self.apply,
                self.apply,
            ]
            steps += [self.prune] * (1 if self.is_predictable else 6)
        if not (self.twin_is_current or self.standing()) and self.is_predictable:
            self.copy_to_twin()
        step = self.random.choice(steps)
        self.counts[step.__name__] += 1
        step()
        self.check()

    def check_soundness(self):
        fsck = subprocess.run(["git", "fsck"], cwd=self.real, capture_output=True, text=True)
        assert fsck.returncode == 0 and "unborn" not in fsck.stderr, fsck.stderr

    def check(self):
        self.check_soundness()
        if not (self.has_said or self.standing()):
            assert not self.missing_lines()

    def missing_lines(self):
        # With the reflogs, as `git reset --soft` leaves work there in plain git too.
        texts = [*files_of(self.real).values(), shell(self.real, "git diff --cached")]
        texts.append(shell(self.real, "git log -p -m --all --reflog"))
        return {line for line in self.lines if not any(line in text for text in texts)}

    def run(self, *arguments, may_be_killed=False):
        self.log.append(" ".join(map(str, arguments)))
        side = self.real.parent / "side"
        look_at_side = "git status -sb; git rev-parse HEAD"
        before = side.exists() and shell(side, look_at_side)
        ran = None
        if may_be_killed and self.random.random() < 0.7:
            ran = self.run_until_killed(arguments)
        ran = ran or self.corral("-C", self.real, *arguments)
        self.log.append(f"    {ran.code} {ran.out!r} {ran.err!r}")
        assert before == (side.exists() and shell(side, look_at_side))
        assert "Git: " not in ran.err or "has moved that branch" in ran.err
        return ran

    def run_until_killed(self, arguments):
        """None if it was killed before one of git's writes."""
        writes_left = self.random.randrange(3)
        start = Git._start

        def start_or_die(git, words, *rest, **more):
            nonlocal writes_left
            is_write = words[0] in ("update-ref", "update-index", "reflog") or "-m" in words
            writes_left -= is_write
            if writes_left < 0:
                raise Killed
            start(git, words, *rest, **more)

        with self.monkeypatch.context() as patch:
            patch.setattr(Git, "_start", start_or_die)
            try:
                return self.corral("-C", self.real, *arguments)
            except Killed:
                self.log.append("    killed")
                self.counts["kill"] += 1
                self.check_soundness()
                return None

    def edit(self):
        line = f"person{len(self.log)}."
        name = self.random.choice(FILES)
        self.log.append(f"edit {name}")
        self.lines.add(line)
        for folder in (self.real, self.twin):
            shell(folder, f"echo {line} >> {name}")

    def person(self):
        line = self.line_from(PERSONS_LINES)
        self.log.append(f"person: {line}")
        shell(self.real, self.dated(line))
        if self.standing() or not self.twin_is_current:
            self.twin_is_current = False
        else:
            shell(self.twin, self.dated(line))
            assert self.state() == self.state(self.twin)
            assert files_of(self.real) == files_of(self.twin)

    def model(self):
        line = "; ".join(self.line_from(MODELS_LINES) for _ in range(self.random.randint(1, 2)))
        self.log.append(f"model: {line}")
        script = (
            f"{SHOW}; echo --- ---; ({self.dated(line)}) > /dev/null 2>&1; {SHOW}; echo --- ---"
        )
        self.gemini.play(sh(script), "done")
        is_allowed = self.random.random() < 0.5
        flags = ["--resume", self.journal.stem] if self.journal else []
        before = self.state()
        ran = self.run(*flags, *(["--allow-git"] if is_allowed else []), "task")
        assert ran.code == 0
        self.journal = journals()[-1]
        shown = self.gemini.results()[-1].split("--- ---\n")[:2]
        if self.twin_is_current:
            assert shown == shell(self.twin, script).split("--- ---\n")[:2]
            assert files_of(self.real) == files_of(self.twin)
            self.counts["agreed"] += 1
        number = len(self.changes) + 1
        self.changes[number] = changes_between(*map(parsed, shown))
        self.waiting.add(number)
        if is_allowed:
            self.after_apply(before, "Not applied" in ran.err)
        else:
            assert self.state() == before

    def apply(self):
        before = self.state()
        ran = self.run("--apply-git", self.journal.stem, may_be_killed=True)
        self.after_apply(before, has_left=ran.code != 0)

    def after_apply(self, before, has_left):
        standing = self.standing()
        if self.twin_is_current:
            assert not has_left and self.state() == self.state(self.twin)
        self.expect(before, [self.changes[n] for n in standing], has_left)
        self.waiting -= set(standing)

    def undo(self):
        number = self.random.choice([*self.changes, max(self.changes), None])
        self.reverse("--undo", f"{self.journal.stem}:{number}" if number else self.journal.stem)

    def redo(self):
        self.reverse("--redo", self.journal.stem)

    def rewind(self):
        self.reverse("--rewind", self.random.choice(list(self.changes)))

    def reverse(self, *arguments):
        before = self.state()
        was_undone = self.undone()
        ran = self.run(*arguments, may_be_killed=True)
        is_undone = self.undone()
        applied = [n for n in self.changes if n not in self.waiting]
        steps = [self.changes[n] for n in applied if n in was_undone - is_undone]
        for number in reversed([n for n in applied if n in is_undone - was_undone]):
            steps.append({key: sides[::-1] for key, sides in self.changes[number].items()})
        self.expect(before, steps, has_left=ran.code == 1)
        self.twin_is_current = False

    def expect(self, before, steps, has_left):
        """Each step is made, and nothing else changes. Or else Corral has said what it left."""
        now = self.state()
        touched = {key for step in steps for key in step}
        expected = dict(before)
        fits = True
        for key, (old, new) in (item for step in steps for item in step.items()):
            fits &= expected.get(key) == old
            expected[key] = new
        if self.is_predictable:
            others = changes_between(before, now).keys() - touched
            assert not {key for key in others if "corral/" not in key and "index:" not in key}
            if fits and not has_left:
                assert now == {key: value for key, value in expected.items() if value}
                self.counts["predicted"] += bool(touched)
        if has_left or not fits:
            self.counts["left"] += 1
            self.has_said = True
            self.is_predictable = False
            self.twin_is_current = False

    def prune(self):
        ran = self.run("--prune", 0)
        self.has_said = "Kept run" in ran.err
        self.new_run()


@pytest.fixture
def live(corral, gemini, monkeypatch, tmp_path, bubblewrap):
    put(tmp_path, {"home/.gitconfig": IDENTITY})
    counts = Counter()

    def live(seed, steps):
        folder = tmp_path / f"day-{seed}"
        monkeypatch.setenv("CORRAL_HOME", str(folder / "state"))
        day = Day(seed, folder, corral, gemini, monkeypatch, counts)
        try:
            for _ in range(steps):
                day.step()
            day.prune()
            day.check()
        except Exception as failure:
            failure.add_note("\n".join(day.log))
            raise
        shutil.rmtree(folder, ignore_errors=True)
        return counts

    return live


@pytest.mark.slow
def test_a_day_under_corral_is_a_day_under_git(live):
    counts = live(seed=1, steps=20)
    assert counts["agreed"] and counts["predicted"]


@pytest.mark.slow
@pytest.mark.skipif("CORRAL_TESTS_TWIN_MINUTES" not in os.environ, reason="takes as long as asked")
def test_many_days(live, capsys):
    deadline = time.monotonic() + 60 * float(os.environ["CORRAL_TESTS_TWIN_MINUTES"])
    seed = first = int(os.environ.get("CORRAL_TESTS_TWIN_SEED", 0))
    while time.monotonic() < deadline:
        counts = live(seed, steps=30)
        seed += 1
    with capsys.disabled():
        print(f"\nSeeds {first} to {seed - 1}, on git {git_version()}: {dict(counts)}")
