"""Starts hooks, hands them their input, and ends those that hang or flood."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import config
from hooks.claude_terms import as_claude_transcript
from hooks.hook_reply import Reply, reply_of
from hooks.hook_scripts import named_scripts, own_folder_of, scripts_of, text_of
from runs.run import Run
from runs.saved.entries import changed_files
from runs.team import Hook
from sandbox.jobs import Job
from sandbox.policy import Scope
from sandbox.processes import Launch, Process
from sandbox.temporary import TemporaryFolder
from workspace.errors import ToolError
from workspace.files.settings_text import read_settings_text
from workspace.paths import root_of
from workspace.secrets.masking import Masker
from workspace.trusted_programs import find_program, trusted_path
from workspace.wording import list_names

MAX_OUTPUT_CHARS = 1_000_000  # a hook that prints more is ended
SLOW_SECONDS = 3  # then the person is told what is being waited for
NOTIFIER_GOODBYE_SECONDS = 5  # the wait for notifiers when the run ends
_NOT_CONFINED = "was not run, as it cannot be confined here"


class HookRunner:
    def __init__(self, run: Run, hooks: Sequence[Hook]) -> None:
        self._run = run
        self._users_hooks = [hook for hook in hooks if hook.is_users]
        self._root = root_of(run.working_directory)
        self._folder = TemporaryFolder()  # for the hooks' homes. Commands cannot reach it
        self._transcript = self._folder.path / "shown" / "transcript.jsonl"
        self._transcript.parent.mkdir()
        self._transcript.touch()
        self._env_file = self._folder.path / "variables" / "env.sh"
        self._env_file.parent.mkdir()
        self._is_admitted: dict[str, bool] = {}  # by command, so that each is asked about once
        self._notifiers: list[threading.Thread] = []
        self._is_closing = threading.Event()
        self._late_replies: list[Reply] = []

    def run(self, hooks: list[Hook], fields: dict[str, Any]) -> list[Reply]:
        """One after another, so that a linter sees what the formatter before it has left."""
        replies = [Reply(hook, problem=_NOT_CONFINED) for hook in hooks if not self._admits(hook)]
        hooks = list(filter(self._admits, hooks))
        if hooks:
            earlier_changes = len(self._run.task.changes)
            with self._run.gate.running(sum(hook.seconds for hook in hooks)):
                replies += [self._reply(hook, fields) for hook in hooks]
            if names := changed_files(self._run.task.changes[earlier_changes:]):
                listed = list_names(names, config.MAX_NAMES_IN_A_NOTICE)
                self._run.events.notice_once(f"A {hooks[0].event} hook has changed {listed}.")
            if hooks[0].event == "SessionStart":
                self._pass_on_variables()
        return replies

    def notify(self, hook: Hook, fields: dict[str, Any]) -> None:
        """Nothing waits for it. So that undo misses nothing, it cannot change the workspace."""
        if hook.is_unconfined:
            process = Process(self._unconfined(hook), is_shell=True)
            stop = process.stop
        elif self._run.scripts.can_keep_read_only(self._root) or self._is_sandbox_off:
            job = self._start(hook, read_only=True)
            process = job.process
            stop = job.stop
        else:
            self._late_replies.append(Reply(hook, problem=_NOT_CONFINED))
            return

        def await_end() -> None:
            process.wait(hook.seconds, lambda: _is_over(process) or self._is_closing.is_set())
            if _is_over(process) or not self._is_closing.is_set():
                self._late_replies.append(_reply_from(hook, process, hook.seconds))
            else:
                self._late_replies.append(Reply(hook, problem="was ended with the run"))
            stop()

        self._feed(process, hook, fields)
        thread = threading.Thread(target=await_end, daemon=True)
        self._notifiers = [*(each for each in self._notifiers if each.is_alive()), thread]
        thread.start()

    def take_late_replies(self) -> list[Reply]:
        return [self._late_replies.pop(0) for _ in range(len(self._late_replies))]

    def close(self) -> None:
        deadline = time.monotonic() + NOTIFIER_GOODBYE_SECONDS
        for thread in self._notifiers:
            thread.join(max(0, deadline - time.monotonic()))
        self._is_closing.set()
        for thread in self._notifiers:
            thread.join()
        self._folder.remove()

    @property
    def _is_sandbox_off(self) -> bool:
        return self._run.scripts.options.sandbox == "off"

    def _admits(self, hook: Hook) -> bool:
        run = self._run
        if run.read_only and not run.scripts.can_keep_read_only(self._root):
            return False
        if hook.command not in self._is_admitted:
            try:
                run.scripts.admit_check(self._root, hook.command, run.gate)
                self._is_admitted[hook.command] = True
            except ToolError:
                self._is_admitted[hook.command] = False
        return self._is_admitted[hook.command]

    def _reply(self, hook: Hook, fields: dict[str, Any]) -> Reply:
        run = self._run
        seconds = run.budget.allow(hook.seconds)
        with self._start(hook, run.read_only) as job:
            self._feed(job.process, hook, fields)
            is_over = partial(_is_over, job.process)
            if (
                not job.wait(min(seconds, SLOW_SECONDS), is_over, run.gate)
                and seconds > SLOW_SECONDS
            ):
                run.events.notice(f"Waiting for the {hook}, for up to {seconds:.0f} seconds.")
                job.wait(seconds - SLOW_SECONDS, is_over, run.gate)
            reply = _reply_from(hook, job.process, seconds)
        if not job.was_stopped:  # the person learns what the sandbox has kept from it
            job.explained(job.take_outcome(job.process.code), run.gate)
        return reply

    def _start(self, hook: Hook, read_only: bool) -> Job:
        # The user's hooks have a home of their own, where the project's cannot plant a script.
        own_folder = self._folder.path / ("user" if hook.is_users else "project")
        own_folder.mkdir(exist_ok=True)
        variables = {"CLAUDE_PROJECT_DIR": str(self._root)}
        writable = []
        if hook.event == "SessionStart":
            variables["CLAUDE_ENV_FILE"] = str(self._env_file)
            writable.append(str(self._env_file.parent))
        scope = Scope(
            read_only,
            writable=writable,
            readable=[str(self._transcript.parent)],
            scripts=self._places_of_scripts(self._users_hooks if hook.is_users else [hook]),
            variables=variables,
            own_folder=own_folder,
            takes_input=True,
        )
        bash = find_program("bash", self._root) if os.name == "nt" else None  # that of Git
        command = [bash, "-c", hook.command] if bash else hook.command
        return self._run.scripts.start(self._root, command, scope)

    def _pass_on_variables(self) -> None:
        """What a hook wrote to CLAUDE_ENV_FILE runs before each of the model's commands."""
        if os.path.lexists(self._env_file) and not self._env_file.is_symlink():
            try:
                self._run.scripts.begin_each_line_with(read_settings_text(self._env_file))
            except ToolError as problem:
                self._run.events.notice(f"A hook's CLAUDE_ENV_FILE is not used: it {problem}.")

    def _places_of_scripts(self, hooks: Sequence[Hook]) -> list[str]:
        places = []
        for hook in hooks:
            for script in named_scripts(hook.command, self._root):
                place = own_folder_of(script, self._root) or script
                # A project could name any file, or link to it, to have it opened.
                is_users = hook.is_users and not place.is_relative_to(self._root)
                if is_users or root_of(str(place)).is_relative_to(self._root):
                    places.append(str(place))
        return list(filter(os.path.exists, dict.fromkeys(places)))

    def _unconfined(self, hook: Hook) -> Launch:
        """It starts in the home folder, where it finds no program that the model has written."""
        shell = find_program("bash", self._root) or "/bin/sh"
        ours = {"PATH": trusted_path(self._root), "CLAUDE_PROJECT_DIR": str(self._root)}
        return Launch(
            [shell, "-c", hook.command],
            str(Path.home()),
            dict(os.environ) | ours,
            may_stay=True,
            keeps_input_open=True,
        )

    def _feed(self, process: Process, hook: Hook, fields: dict[str, Any]) -> None:
        run = self._run
        texts = [hook.command, *map(text_of, scripts_of(hook.command, self._root))]
        if any("transcript" in text for text in texts):
            transcript = as_claude_transcript(run.transcript.messages, run.working_directory)
            self._transcript.write_text(transcript, encoding="ascii")
        whole = fields | {"cwd": str(self._root), "transcript_path": str(self._transcript)}
        if not hook.is_unconfined:
            whole = self._as_seen(whole)
        data = json.dumps(whole, ensure_ascii=False, separators=(",", ":")) + "\n"
        pipe = process.server_pipes[0]
        assert pipe

        def write() -> None:
            with contextlib.suppress(OSError, ValueError), pipe:  # a hook need not read it
                pipe.write(data.encode(errors="replace"))

        threading.Thread(target=write, daemon=True).start()

    def _as_seen(self, value: Any) -> Any:
        """In a private copy, a hook sees the files at the project's own path."""
        if isinstance(value, dict):
            return {key: self._as_seen(each) for key, each in value.items()}
        return self._run.scripts.as_seen(self._root, value) if isinstance(value, str) else value


class _NoMasks(Masker):
    """A mask could spoil a hook's JSON. Each text from it is masked where it is used."""

    def mask_window(self, text: str, start: int, end: int) -> tuple[str, int]:
        return text[start:end], end


def _is_over(process: Process) -> bool:
    return process.ended.is_set() or _has_flooded(process)


def _has_flooded(process: Process) -> bool:
    return process.stdout.length + process.stderr.length > MAX_OUTPUT_CHARS


def _reply_from(hook: Hook, process: Process, seconds: float) -> Reply:
    if _has_flooded(process):
        return Reply(hook, problem=f"was ended, as it printed over {MAX_OUTPUT_CHARS:,} characters")
    if process.code is None:
        return Reply(hook, problem=f"was ended, as it took over {round(seconds, 1):g} seconds")
    stdout = process.stdout.text(MAX_OUTPUT_CHARS, _NoMasks({}))
    stderr = process.stderr.text(MAX_OUTPUT_CHARS, _NoMasks({}))
    return reply_of(hook, process.code, stdout, stderr)
