"""The one rule, against random histories: undo and redo never destroy bytes."""

import contextlib
import itertools
import os
import shutil
import stat
import tempfile
from pathlib import Path

from helpers import linux_only, put, tree
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test
from recording import Recording

import config
from runs.saved.undo import redo, undo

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
        self.persons = {}  # what the person last saved at a path, while nothing has replaced it
        self.next_prompt()

    def teardown(self):
        self.run.close()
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
        if self.can_write(name):
            put(self.ws, {name: self.text()})
            self.persons[name], self.start = (self.ws / name).read_bytes(), None

    @rule(whole_run=st.booleans(), then_redo=st.booleans())
    def undo(self, whole_run, then_redo):
        saved, before = self.run.saved(), tree(self.ws)
        prompt = saved.latest_standing()
        if prompt:
            prompts = saved.prompts if whole_run else [prompt]
            is_fresh = not saved.undos or saved.undos[-1].prompts != [p.number for p in prompts]
            reversal = self.checked(lambda: undo(self.run.state, self.run.journal, prompts))
            is_alone = self.start and prompts == saved.prompts[-1:]
            if is_alone and not prompt.effects.beyond_cover() and not reversal.by_products:
                assert not reversal.left and covered(tree(self.ws)) == covered(self.start)
            if then_redo and reversal.done and is_fresh:
                self.redo()
                assert tree(self.ws) == before
        self.next_prompt()

    @rule()
    def redo(self):
        saved = self.run.saved()
        if saved.undos:
            self.checked(lambda: redo(self.run.state, self.run.journal, saved, saved.undos[-1]))
            self.next_prompt()

    def checked(self, reverse):
        before = tree(self.ws)
        reversal = reverse()
        after, store = tree(self.ws), self.run.state.store
        kept = [c.before for c in reversal.done if c.before and c.before.kind in ("file", "secret")]
        stored = {store.read(entry.data)[16 * (entry.kind == "secret") :] for entry in kept}
        for folder in store.folder.glob("*.folder"):
            stored |= contents(tree(folder))
        assert contents(before) - contents(after) <= stored
        for name, data in self.persons.items():
            assert after[name][1] == data
        return reversal


def test_undo_and_redo_never_destroy_bytes(monkeypatch):
    monkeypatch.setattr(config, "MAX_UNDO_FILE_BYTES", LARGE)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # no power is cut, and it is slow
    examples = int(os.environ.get("CORRAL_TESTS_HISTORIES", 25))
    run_state_machine_as_test(
        History,
        settings=settings(max_examples=examples, stateful_step_count=20, phases=[Phase.generate]),
    )
