"""The one rule, against random histories: undo and redo never destroy bytes."""

import contextlib
import itertools
import os
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from helpers import commit, git, linux_only, put, tree
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test
from recording import Recording

import config
from runs.saved.entries import is_among
from sandbox.commands import Commands
from sandbox.options import CommandOptions
from undo.git.applying import apply_git
from undo.reversal import redo, undo
from workspace.gate import Gate
from workspace.secrets.masking import Masker

pytestmark = linux_only

FILES = ["a", "b", "src/a", "src/deep/b", "data/a", "data/raw/b", "x.log", ".env", "build/o"]
FILES += ["data/big", "node_modules/p/index.js", ".pytest_cache/v"]
SHARED = "node_modules/p/shared.js"  # a hard link to a cache outside the workspace
FOLDERS = ["src", "data", "data/raw", "build", "node_modules", "node_modules/p"]
PATHS = st.sampled_from([*FILES, *FOLDERS, SHARED, "new", "new/a"])
LINES = {
    "create": "mkdir -p $(dirname {path}); printf '{text}' > {path}",
    "large": "mkdir -p $(dirname {path}); printf '{large}' > {path}",
    "append": "printf '{text}' >> {path}",
    "move": "mkdir -p $(dirname {other}); mv -T {path} {other}",
    "replace": "printf '{text}' > temporary; mv -T temporary {path}",
    "delete": "rm -r {path}",
    "chmod": "test -L {path} || chmod g+x {path}",
    "symlink": "ln -sT {other} {path}",
}
STEPS = st.lists(st.tuples(st.sampled_from(list(LINES)), PATHS, PATHS), min_size=1, max_size=4)
LARGE = 2000


def contents(found):
    return {data for mode, data in found.values() if stat.S_ISREG(int(mode, 8))}


class History(RuleBasedStateMachine):
    """Its commands are not confined, so nothing reports their writes."""

    commands = None

    def __init__(self):
        super().__init__()
        self.scratch = Path(tempfile.mkdtemp(dir=".")).resolve()
        self.ws = self.scratch / "ws"
        self.numbers = itertools.count()
        put(self.ws, {name: self.text() for name in FILES} | {"data/big": self.text(LARGE)})
        put(self.ws, {".gitignore": "data/\nbuild/\nnode_modules/\n*.log\n.env\n"})
        self.cache = self.scratch / "cache"
        put(self.cache, {"file": self.text()})
        os.link(self.cache / "file", self.ws / SHARED)
        self.open_run(None)
        self.other = Recording(self.ws, home=self.run.state.home).prompt()
        # What the person or the other run last saved at a path, while nothing has replaced it.
        self.persons = {}
        self.has_job_written = False
        self.next_prompt()

    def teardown(self):
        self.run.close()
        self.other.close()
        if self.commands:
            self.commands.close()
        shutil.rmtree(self.scratch)

    def open_run(self, journal):
        self.run = Recording(self.ws, journal, self.scratch / "state", self.commands)

    def text(self, length=0):
        """Never the same twice, and never of the same length within one tick of the clock."""
        number = next(self.numbers)
        return f"text {number}".ljust(length + number + 10)

    def can_write(self, name):
        path = self.ws / name
        parents = [self.ws / each for each in Path(name).parents]
        can_hold = all(
            not os.path.lexists(p) or (p.is_dir() and not p.is_symlink()) for p in parents
        )
        return can_hold and not path.is_dir() and not path.is_symlink()

    def act(self, steps):
        line = "; ".join(
            LINES[act].format(path=path, other=other, text=self.text(), large=self.text(LARGE))
            for act, path, other in steps
        )
        before = tree(self.ws)
        with self.cache_untouched():
            if self.commands:
                self.commands.start(self.ws, line).finish(60, Gate())
            else:
                subprocess.run(line, shell=True, cwd=self.ws, capture_output=True)
        now = tree(self.ws)
        self.persons = {p: row for p, row in self.persons.items() if now.get(p) == before.get(p)}

    @contextlib.contextmanager
    def cache_untouched(self):
        published = tree(self.cache)
        yield
        assert tree(self.cache) == published

    def note_others_work(self, name):
        self.persons[name] = (self.ws / name).read_bytes()
        self.start = None

    @rule()
    def next_prompt(self):
        self.run.prompt()
        self.start = tree(self.ws)  # None once it is not the prompt alone that has changed things

    @rule()
    def resume(self):
        self.run.recorder.settle()
        self.run.close()
        self.open_run(self.run.journal.path)
        self.next_prompt()

    @rule(name=st.sampled_from([SHARED, *(name for name in FILES if name != ".env")]))
    def tool_write(self, name):
        if self.can_write(name):
            self.persons.pop(name, None)
            with self.cache_untouched():
                self.run.write(name, self.text())

    @rule(steps=STEPS, person_saves=st.booleans())
    def command(self, steps, person_saves):
        with self.run.command():
            self.act(steps)
            if person_saves and self.commands:
                put(self.ws, {"mine": self.text()})
                self.note_others_work("mine")

    @rule(steps=STEPS, then_undo=st.booleans())
    def kill(self, steps, then_undo):
        with self.run.killed_command():
            self.act(steps)
        self.open_run(self.run.journal.path)
        self.undo(False, False, None) if then_undo else self.next_prompt()

    @rule(name=st.sampled_from(FILES))
    def person_saves(self, name):
        if self.has_job_written:  # a save within a moment of a job's write counts as the job's
            self.run.recorder.settle(keeps_watching=True)
            self.has_job_written = False
        if self.can_write(name):
            put(self.ws, {name: self.text()})
            self.note_others_work(name)

    @rule(name=st.sampled_from(FILES[:7]), steps=STEPS, by_command=st.booleans())
    def other_run_works_during_a_command(self, name, steps, by_command):
        with self.run.command():
            self.act(steps)
            if self.can_write(name):
                with self.other.command() if by_command else contextlib.nullcontext():
                    text = self.text()
                    put(self.ws, {name: text}) if by_command else self.other.write(name, text)
                self.other.prompt()
                self.note_others_work(name)

    @rule(steps=STEPS, ends=st.booleans())
    def job_works(self, steps, ends):
        if not self.run.jobs:
            with self.run.command():
                self.run.jobs.append("job")
        self.run.recorder.settle(keeps_watching=True)
        self.act(steps)
        self.has_job_written = True
        if not self.commands:  # it might have been the person
            self.start = None
        if ends:
            self.run.jobs.clear()
            self.run.recorder.settle()

    @rule(whole_run=st.booleans(), then_redo=st.booleans(), first=st.none() | PATHS)
    def undo(self, whole_run, then_redo, first):
        self.run.jobs.clear()
        saved = self.run.saved()
        before = tree(self.ws)
        if prompt := saved.latest_standing():
            prompts = saved.prompts if whole_run else [prompt]
            if first:
                self.undo_part(prompts, first)
            reversal = self.checked(lambda: undo(self.run.state, self.run.journal, prompts))
            effects = prompt.effects
            if self.start and prompts == saved.prompts[-1:] and not effects.shared:
                assert not (effects.beyond_cover() or reversal.left or reversal.by_products)
                assert tree(self.ws) == self.start
            is_fresh = not saved.undos or saved.undos[-1].prompts != [p.number for p in prompts]
            if then_redo and is_fresh:
                for _ in self.run.saved().undos[len(saved.undos) :]:
                    self.redo()
                assert tree(self.ws) == before
        self.next_prompt()

    def undo_part(self, prompts, path):
        def others():
            found = tree(self.ws)
            return {p: found[p] for p in found if not (is_among(p, [path]) or is_among(path, [p]))}

        self.persons.pop(path, None)  # to name a file is to choose that it goes
        before = others()
        self.checked(lambda: undo(self.run.state, self.run.journal, prompts, only=[path]))
        assert others() == before

    @rule()
    def redo(self):
        self.run.jobs.clear()
        saved = self.run.saved()
        if saved.undos:
            self.checked(lambda: redo(self.run.state, self.run.journal, saved, saved.undos[-1]))
            self.next_prompt()

    def checked(self, reverse):
        before = tree(self.ws)
        with self.cache_untouched():
            reversal = reverse()
        after = tree(self.ws)
        store = self.run.state.store
        replaced = (
            old for _, old, new in reversal.done if not (old and new and old.data == new.data)
        )
        kept = [entry for entry in replaced if entry and entry.kind in ("file", "secret")]
        salted = {e.data for e in kept if e.kind == "secret" and not store.link_to(e.data)}
        stored = {store.read(entry.data)[16 * (entry.data in salted) :] for entry in kept}
        assert contents(before) - contents(after) <= stored
        for name, data in self.persons.items():
            assert after[name][1] == data
        return reversal


class WatchedHistory(History):
    """Its commands run in the real sandbox, which reports each write."""

    def __init__(self):
        self.commands = Commands()
        super().__init__()


GIT_LINES = [
    "echo {n} >> a; git commit -qam {n}",
    "echo {n} > f{n}; git add f{n}",
    "echo {n} >> a; git stash -q",
    "git stash pop -q",
    "git switch -qc b{n}",
    "git switch -q side || git switch -q main",
    "git reset -q --hard HEAD~",
    "git branch -qD side; git tag t{n}",
    "git merge side || git merge --abort",
    "rm -rf .git",
]


class GitHistory(RuleBasedStateMachine):
    """Real git in a real sandbox, with the person using the repository too."""

    def __init__(self):
        super().__init__()
        self.scratch = Path(tempfile.mkdtemp(dir=".")).resolve()
        self.ws, self.numbers = self.scratch / "ws", itertools.count()
        commit(self.ws, {"a": "a\n"})
        git(self.ws, "branch side")
        self.commits = set()  # all that the repository has ever had
        self.run = Recording(self.ws, home=self.scratch / "state").prompt()
        self.resume()

    def teardown(self):
        self.run.close()
        shutil.rmtree(self.scratch)

    def state(self):
        lines = ("for-each-ref", "rev-parse --symbolic-full-name HEAD", "ls-files -s", "stash list")
        files = {path: row for path, row in tree(self.ws).items() if not path.startswith(".git")}
        return [git(self.ws, line) for line in lines], files

    def view(self):
        line = "git for-each-ref; git branch; git ls-files -s; git stash list"
        return self.commands.start(self.ws, line).finish(60, Gate()).stdout.text(10_000, Masker())

    @rule()
    def resume(self):
        self.run.close()
        self.run = Recording(self.ws, self.run.journal.path, self.run.state.home).prompt()
        self.commands = Commands(CommandOptions(git=self.run.recorder.git.views))

    @rule(
        lines=st.lists(st.sampled_from(GIT_LINES), min_size=1, max_size=3),
        person_commits=st.booleans(),
        is_allowed=st.booleans(),
        reversals=st.integers(0, 2),
    )
    def prompt(self, lines, person_commits, is_allowed, reversals):
        run, start, folder = self.run.prompt(), self.state(), tree(self.ws / ".git")
        view = self.view()
        for line in lines:
            with run.command():
                self.commands.start(self.ws, line.format(n=next(self.numbers))).finish(60, Gate())
        assert tree(self.ws / ".git") == folder
        if person_commits:
            git(self.ws, f"commit -q --allow-empty -m mine{next(self.numbers)}")
        persons = git(self.ws, "rev-parse HEAD").strip()
        if is_allowed:
            apply_git(run.state, run.journal, run.saved())
        self.commits |= set(git(self.ws, "rev-list --all").split())
        end, latest = self.state(), run.saved().prompts[-1]
        if reversals and latest.git:
            undo(run.state, run.journal, [latest])
            assert person_commits or self.state() == start
            run.prompt()
            assert person_commits or self.view() == view
        if reversals == 2 and latest.git:
            redo(run.state, run.journal, run.saved(), run.saved().undos[-1])
            assert self.state() == end
        assert not person_commits or persons in git(self.ws, "rev-list --all")
        git(self.ws, f"fsck {' '.join(self.commits)}")


@pytest.mark.slow
def test_git_moves_with_the_files_and_no_commit_is_lost(bubblewrap, tmp_path):
    put(tmp_path, {"home/.gitconfig": "[user]\nname=a\nemail=b\n[init]\ndefaultBranch=main\n"})
    examples = int(os.environ.get("CORRAL_TESTS_HISTORIES", 25)) // 2
    run_state_machine_as_test(
        GitHistory,
        settings=settings(max_examples=examples, stateful_step_count=5, phases=[Phase.generate]),
    )


@pytest.mark.slow
@pytest.mark.parametrize("is_watched", [False, True])
def test_undo_and_redo_never_destroy_bytes(monkeypatch, request, is_watched):
    if is_watched:
        request.getfixturevalue("bubblewrap")
        monkeypatch.setattr("undo.generated_files.MANY_FILES", 0)
    monkeypatch.setattr(config, "MAX_UNDO_FILE_BYTES", LARGE)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # no power is cut, and it is slow
    examples = int(os.environ.get("CORRAL_TESTS_HISTORIES", 25))
    run_state_machine_as_test(
        WatchedHistory if is_watched else History,
        settings=settings(
            max_examples=examples // 2 if is_watched else examples,
            stateful_step_count=20,
            phases=[Phase.generate],
        ),
    )
