"""Calls a run's hooks at the right moments. A run that has none loads nothing to run them."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import config
from hooks.edit_note import SetupWatch
from runs.asking import Asker
from runs.events import End
from runs.saved.state_folder import StateFolder
from runs.settings import Settings
from runs.task import Judge
from runs.tool_result import ToolResult

if TYPE_CHECKING:
    from hooks.dispatch import Hooks
    from runs.run import Act, Run
    from runs.saved.loading import SavedRun


class SessionHooks:
    def __init__(self, settings: Callable[[], Settings], state: StateFolder, ask: Asker | None):
        self._settings = settings
        self._state = state
        self._ask = ask
        self._watch = SetupWatch(settings().team, state.root)
        self._hooks: Hooks | None = None
        self._changed: list[str] = []  # files of the set-up, during this prompt
        self._had_run = False
        self._start = ""
        self._prompt: str | None = None

    def begin_task(self, run: "Run", prompt: str | None, saved: "SavedRun") -> list[Judge]:
        team = self._settings().team
        if self._hooks is None and (team.hooks or team.rules):
            from hooks.dispatch import Hooks

            self._hooks = Hooks(team, run, saved.name, self._state.store, self._ask, self._mode)
            self._start = "resume" if saved.prompts else "clear" if self._had_run else "startup"
            self._had_run = True
        self._prompt = prompt
        if prompt is None and saved.prompts and saved.prompts[-1].status == "blocked":
            self._prompt = saved.prompts[-1].text  # going on must not get it past the hooks
        return list(self._hooks.judges()) if self._hooks else []

    def before_prompt(self) -> None:
        start = self._start
        self._start = ""
        if self._hooks:
            self._hooks.before_prompt(self._prompt, start)

    def around_call(self, tool: str, args: dict[str, Any], act: "Act") -> ToolResult:
        try:
            return self._hooks.around_call(tool, args, act) if self._hooks else act(args, None)
        finally:
            self._changed += self._watch.look()  # at once, as the run could be killed

    def before_question(self, text: str) -> None:
        self._notify("permission_prompt", text)

    def after_prompt(self, run: "Run", end: End) -> None:
        if changed := sorted({*self._changed, *self._watch.look()}):
            end.warnings.append(
                f"{', '.join(changed)} changed. Whatever that loosens or runs waits for your trust."
            )
        self._changed = []
        if self._hooks and end.status == "answered":
            fields = {"stop_hook_active": False, "last_assistant_message": end.answer}
            self._hooks.notify("Stop", "", fields)
        was_long = time.monotonic() - run.budget.started >= config.BELL_SECONDS
        if was_long and end.status != "interrupted":
            self._notify("idle_prompt", "Corral is waiting for your input")

    def close(self) -> None:
        self._watch.look()
        if self._hooks:
            self._hooks.close()
        self._hooks = None

    def _notify(self, kind: str, message: str) -> None:
        if self._hooks:
            fields = {"notification_type": kind, "title": "Corral", "message": message}
            self._hooks.notify("Notification", kind, fields)

    def _mode(self) -> str:
        settings = self._settings()
        if settings.plan or settings.approve == "read-only":
            return "plan"
        return "default" if settings.approve == "ask" else "acceptEdits"
