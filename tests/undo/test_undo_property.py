"""The one rule, against random histories: undo and redo never destroy bytes."""

import contextlib
import itertools
import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest
from helpers import commit, git, linux_only, put, tree
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test
from recording import Recording

import config
from sandbox.commands import Commands
from sandbox.options import CommandOptions
from undo.git.applying import apply_git
from undo.reversal import redo, undo
from workspace.gate import Gate
from workspace.secrets.masking import Masker

pytestmark = linux_only

FILES = ["a", "b", "src/a", "src/deep/b", "data/a", "data/raw/b", "x.log", ".env", "build/o"]
PATHS = st.sampled_from([*FILES, "src", "data", "data/raw", "build", "new", "new/a"])
ACTS = ["create", "large", "append", "move", "replace", "delete", "chmod", "symlink"]
STEPS = st.lists(st.tuples(st.sampled_from(ACTS), PATHS, PATHS), min_size=1, max_size=4)
LARGE = 2000


def covered(found):
    return {path: row for path, row in found.items() if path.split("/")[0] != "build"}


def contents(found):
    return {data for mode, data in found.values() if stat.S_ISREG(int(mode, 8))}


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch = Path(tempfile.mkdtemp(dir="."))
        self.ws, self.numbers = (self.scratch / "ws").resolve(), itertools.count()
        put(self.ws, {name: self.text() for name in FILES} | {"data/big": self.text(LARGE)})
        put(self.ws, {".gitignore": "data/\nbuild/\n*.log\n.env\n"})
        self.run = Recording(self.ws, home=self.scratch.resolve() / "state")
        self.other = Recording(self.ws, home=self.run.state.home).prompt()
        # What the person or the other run last saved at a path, while nothing has replaced it.
        self.persons = {}
        self.next_prompt()

    def teardown(self):
        self.run.close()
        self.other.close()
        shutil.rmtree(self.scratch)

    def text(self, length=0):
        """Never the same twice, and never of the same length within one tick of the clock."""
        number = next(self.numbers)
        return f"text {number}".ljust(length + number + 10)

    def can_hold(self, name):
        parents = [self.ws / each for each in Path(name).parents]
        return all(not os.path.lexists(p) or (p.is_dir() and not p.is_symlink()) for p in parents)

    def can_write(self, name):
        path = self.ws / name
        return self.can_hold(name) and not path.is_dir() and not path.is_symlink()

    def act(self, steps):
        for act, name, other in steps:
            path, target = self.ws / name, self.ws / other
            if not (self.can_hold(name) and self.can_hold(other)):
                continue
            with contextlib.suppress(OSError):
                if act in ("create", "large", "append") and self.can_write(name):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with path.open("a" if act == "append" else "w") as file:
                        file.write(self.text(LARGE * (act == "large")))
                elif act == "move":
                    os.renames(path, target)
                elif act == "replace":
                    put(self.ws, {"temporary": self.text()})
                    os.replace(self.ws / "temporary", path)
                elif act == "delete":
                    (shutil.rmtree if path.is_dir() and not path.is_symlink() else os.unlink)(path)
                elif act == "chmod" and not path.is_symlink():
                    path.chmod(path.stat().st_mode ^ 0o010)
                elif act == "symlink":
                    path.symlink_to(other)

    def note_agents_work(self, before):
        now = tree(self.ws)
        self.persons = {p: row for p, row in self.persons.items() if now.get(p) == before.get(p)}

    @rule()
    def next_prompt(self):
        self.run.prompt()
        self.start = tree(self.ws)  # None once it is not the prompt alone that has changed things

    @rule()
    def resume(self):
        self.run.recorder.settle()
        self.run.close()
        self.run = Recording(self.ws, self.run.journal.path, self.run.state.home)
        self.next_prompt()

    @rule(name=st.sampled_from([name for name in FILES if name != ".env"]))
    def tool_write(self, name):
        if self.can_write(name):
            self.persons.pop(name, None)
            self.run.write(name, self.text())

    @rule(steps=STEPS)
    def command(self, steps):
        before = tree(self.ws)
        with self.run.command():
            self.act(steps)
        self.note_agents_work(before)

    @rule(steps=STEPS, then_undo=st.booleans())
    def kill(self, steps, then_undo):
        before = tree(self.ws)
        with self.run.killed_command():
            self.act(steps)
        self.note_agents_work(before)
        self.run = Recording(self.ws, self.run.journal.path, self.run.state.home)
        self.undo(False, False) if then_undo else self.next_prompt()

    @rule(name=st.sampled_from(FILES))
    def person_saves(self, name):
        if self.run.jobs:  # while a job runs, only between prompts can the person be told apart
            self.run.recorder.settle()
        if self.can_write(name):
            put(self.ws, {name: self.text()})
            self.note_others_work(name)
        if self.run.jobs:
            self.next_prompt()

    def note_others_work(self, name):
        self.persons[name], self.start = (self.ws / name).read_bytes(), None

    @rule(name=st.sampled_from(FILES[:-2]), steps=STEPS, by_command=st.booleans())
    def other_run_works_during_a_command(self, name, steps, by_command):
        before = tree(self.ws)
        with self.run.command():
            self.act(steps)
            self.note_agents_work(before)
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
        before = tree(self.ws)
        self.act(steps)
        self.note_agents_work(before)
        if ends:
            self.run.jobs.clear()
            self.run.recorder.settle()

    @rule(whole_run=st.booleans(), then_redo=st.booleans())
    def undo(self, whole_run, then_redo):
        self.run.jobs.clear()
        saved, before = self.run.saved(), tree(self.ws)
        prompt = saved.latest_standing()
        if prompt:
            prompts = saved.prompts if whole_run else [prompt]
            is_fresh = not saved.undos or saved.undos[-1].prompts != [p.number for p in prompts]
            reversal = self.checked(lambda: undo(self.run.state, self.run.journal, prompts))
            is_alone = self.start and prompts == saved.prompts[-1:]
            is_alone = is_alone and not prompt.effects.shared
            if is_alone and not prompt.effects.beyond_cover() and not reversal.by_products:
                assert not reversal.left and covered(tree(self.ws)) == covered(self.start)
            if then_redo and reversal.done and is_fresh:
                self.redo()
                assert tree(self.ws) == before
        self.next_prompt()

    @rule()
    def redo(self):
        self.run.jobs.clear()
        saved = self.run.saved()
        if saved.undos:
            self.checked(lambda: redo(self.run.state, self.run.journal, saved, saved.undos[-1]))
            self.next_prompt()

    def checked(self, reverse):
        before = tree(self.ws)
        reversal = reverse()
        after, store = tree(self.ws), self.run.state.store
        kept = [c.before for c in reversal.done if c.before and c.before.kind in ("file", "secret")]
        salted = {e.data for e in kept if e.kind == "secret" and not store.link_to(e.data)}
        stored = {store.read(entry.data)[16 * (entry.data in salted) :] for entry in kept}
        for folder in store.folder.glob("*.folder"):
            stored |= contents(tree(folder))
        assert contents(before) - contents(after) <= stored
        for name, data in self.persons.items():
            assert after[name][1] == data
        return reversal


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
def test_undo_and_redo_never_destroy_bytes(monkeypatch):
    monkeypatch.setattr(config, "MAX_UNDO_FILE_BYTES", LARGE)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # no power is cut, and it is slow
    examples = int(os.environ.get("CORRAL_TESTS_HISTORIES", 25))
    run_state_machine_as_test(
        History,
        settings=settings(max_examples=examples, stateful_step_count=20, phases=[Phase.generate]),
    )
