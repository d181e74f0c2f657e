"""Drives a Recorder as a session does, with the test itself standing in for each command."""

import contextlib

from runs.events import End, Events
from runs.limits import Budget
from runs.saved.journal import Journal
from runs.saved.state_folder import StateFolder, state_home
from runs.stop import Cancellation
from undo.git.records import GitRecorder
from undo.recorder import Recorder
from undo.recovery import open_run
from workspace.files.atomic import write_atomically
from workspace.gate import Write
from workspace.secrets.masking import Masker


class Recording:
    def __init__(self, root, resumed=None, home=None, commands=None):
        """With `commands`, those run for real, and their writes are watched."""
        self.root, self.state = root, StateFolder(root.resolve(), home or state_home())
        self.heard = []
        self.events = Events(Masker({}), self.heard.append)
        self.journal = (
            Journal(self.state, resumed) if resumed else Journal.create(self.state, tools="full")
        )
        self.commands = commands
        self.jobs = []  # the test stands in for those too
        git = GitRecorder(self.state, self.journal, self.events.notice)
        writes = commands.writes if commands else None
        self.recorder = Recorder(
            self.state, self.journal, self.events, Cancellation(), git, lambda: self.jobs, writes
        )

    def saved(self):
        self.recorder.settle()
        return open_run(self.state, self.journal, self.events)

    def prompt(self, budget=None, looks_ahead=False):
        number = len(self.saved().prompts) + 1
        self.journal.append("prompt", number=number, text="task", model="scripted")
        self.recorder.begin_prompt([], budget or Budget(), looks_ahead)
        return self

    def command(self):
        return self.recorder.running(60)

    @contextlib.contextmanager
    def killed_command(self):
        self.recorder.settle()
        self.recorder._begin_watching(60)
        yield
        self.recorder._watcher._end_heartbeat.set()
        self.recorder._watcher.protection.background.cancel()
        self.journal.beat()
        self.journal.close()

    def write(self, name, text):
        path = self.state.root / name
        old, mode = (path.read_bytes(), path.stat().st_mode) if path.exists() else (None, 0o644)
        folders = [folder for folder in reversed(path.parents) if not folder.exists()]
        with self.recorder.writing(Write(path, old, text.encode(), mode & 0o777, folders)):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, [text.encode()], mode & 0o777, durable=False)

    @property
    def notices(self):
        return "\n".join(event.text for event in self.heard if event.type == "notice")

    def close(self):
        self.recorder.close()

    def __enter__(self):
        return self.prompt()

    def __exit__(self, *failure):
        self.end = End("answered")
        self.recorder.describe(self.end)
        self.close()
