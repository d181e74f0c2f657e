"""A conversation in an editor: the prompts and /commands of a terminal's, shown as updates."""

import contextlib
import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acp import schema

from cli.acp.content import block
from cli.acp.editor import Editor
from cli.acp.prompt_blocks import prompt_images, prompt_text
from cli.acp.servers import specs_of
from cli.acp.updates import Updates
from cli.console import Console
from cli.dialogue import Dialogue
from cli.flags import Arguments
from cli.settling import settle
from cli.slash_commands import commands_of
from runs.asking import Asker, Decision, Question
from runs.events import End, Event, Events, Start, ending_for
from runs.saved.loading import load
from runs.saved.state_folder import StateFolder
from runs.settings import Settings
from runs.stop import Stop
from session.session import Session
from session.setup.folders import state_for
from undo.describe import Describer

if TYPE_CHECKING:
    from session.session import Loop

MODES = {
    "auto": "Write files and run confined commands without asking",
    "ask": "Ask before each write and each command",
    "read-only": "Change nothing",
    "plan": "Look, change nothing, and answer with a plan",
}
# An editor opens and closes its conversations itself, and a program can open nothing.
_OF_A_TERMINAL = ("/resume", "/cost", "/clear", "/exit", "/allow")


def settings_in(folder: str, arguments: Arguments, ask: Asker | None = None) -> Settings:
    """The editor names the project. -C can name a folder from there."""
    if not os.path.isabs(folder) or not os.path.isdir(folder):
        raise Stop(f'"{folder}" is not the whole path of a folder. Open a project.', "usage")
    workspace = Path(folder, os.path.expanduser(arguments.given.get("workspace", "")))
    given = {**arguments.given, "workspace": str(workspace)}
    return settle(arguments._replace(given=given), ask)._replace(output="json", stream=True)


class EditorConsole(Console):
    def __init__(self, updates: Updates) -> None:
        super().__init__(as_json=True)  # so that nothing is drawn on a terminal
        self._updates = updates

    def listener(self, event: Event) -> None:
        self._updates(event)


class EditorDialogue(Dialogue):
    def __init__(
        self,
        settle_here: Callable[[Asker | None], Settings],
        editor: Editor,
        loop: "Loop",
        servers: Sequence[object],
        run: str | None,
    ) -> None:
        """`run` names a saved run to go on with."""
        settings = settle_here(None)
        state = state_for(settings)
        self._settle_here = settle_here
        self._untrusted = settings if settings.team.has_question else None  # until it is asked
        self._editor = editor
        self._updates = Updates(state.root, editor.send)
        console = EditorConsole(self._updates)
        for notice in () if self._untrusted else settings.notices:
            console.events.notice(notice)
        self._open_session = partial(
            Session,
            loop=loop,
            listeners=[console.listener],
            asker=self._ask,
            servers=list(specs_of(servers, console.events)),
        )
        session = self._open_session(settings, resume=_find(run, state) if run else False)
        session.asks_to_go_on = False  # the protocol has an ending for the turn limit
        super().__init__(session, console, commands_of(session))
        console.events = session.events
        self._end = End("ok")
        self._shown_mode = self.session.mode
        for name in _OF_A_TERMINAL:
            del self.commands[name]
        opened = session.journal.run
        self._models: list[str] = []
        editor.session_id = run or opened
        threading.Thread(target=self._offer_models, daemon=True).start()

    def answer(self, blocks: Sequence[object]) -> End:
        self._editor.start_sending()
        self._end = End("ok")
        options = self.options()
        try:
            self._ask_for_trust()
        except KeyboardInterrupt as failure:
            return ending_for(failure)
        text = prompt_text(blocks, self.session.state.root, self.session.settings.file_rules)
        self.handle(text, prompt_images(blocks))
        self._show_state()
        if self.options() != options:
            self._editor.send(schema.ConfigOptionUpdate(config_options=self.options()))
        return self._end

    def recap(self) -> None:
        from cli.playback import saved_events

        def show(event: Event) -> None:
            if isinstance(event, Start):
                self._editor.send(schema.UserMessageChunk(content=block(event.prompt or "")))
            self.console.listener(event)

        self._editor.start_sending()
        session = self.session
        masker = session.masker
        describer = Describer(session.state.store, masker)
        events = Events(masker, show)
        for event in saved_events(load(session.journal.path), describer):
            events.emit(event)

    def use_mode(self, mode: str) -> None:
        """Any thread may call this, so that a change holds in mid-prompt. Then call settle_mode."""
        if mode not in MODES:
            raise Stop(f'"{mode}" is no mode. Give auto, ask, read-only or plan.', "usage")
        self.session.switch_mode(mode)
        self._shown_mode = mode

    def settle_mode(self) -> None:
        """The part of a change that must wait until no prompt is running."""
        with self.session.cancellation.held():
            self.session.configure()

    def modes(self) -> schema.SessionModeState:
        modes = [schema.SessionMode(id=m, name=m, description=text) for m, text in MODES.items()]
        return schema.SessionModeState(current_mode_id=self._shown_mode, available_modes=modes)

    def options(self) -> list[Any]:
        """What an editor offers in its menus."""
        modes = [{"value": mode, "name": mode, "description": text} for mode, text in MODES.items()]
        names = dict.fromkeys([self.session.model, *self._models])
        menus = (
            ("mode", self._shown_mode, modes),
            ("model", self.session.model, [{"value": name, "name": name} for name in names]),
        )
        return [
            schema.SessionConfigOptionSelect.model_validate(
                {"type": "select", "id": kind, "name": kind.title(), "category": kind}
                | {"currentValue": current, "options": choices}
            )
            for kind, current, choices in menus
        ]

    def offered_commands(self) -> schema.AvailableCommandsUpdate:
        offered = [
            {
                "name": name.removeprefix("/"),
                "description": command.summary,
                "input": {"hint": command.argument} if command.argument else None,
            }
            for name, command in self.commands.items()
        ]
        return schema.AvailableCommandsUpdate.model_validate({"availableCommands": offered})

    def finish(self, end: End) -> None:
        super().finish(end)
        end.error = end.error and self.session.masker.mask(end.error)
        self._end = end

    def _ask_for_trust(self) -> None:
        """An editor can be asked only during a prompt. A yes needs a session with new settings."""
        if (before := self._untrusted) is None:
            return
        settled = self._settle_here(self._ask)
        for notice in settled.notices:
            self.console.events.notice(notice)
        old = self.session
        now = settled._asdict()
        changes = {name: now[name] for name in now if now[name] != getattr(before, name)}
        self.session = self._open_session(old.settings._replace(**changes), resume=old.journal.run)
        self.session.asks_to_go_on = False
        self.console.events = self.session.events
        old.run.scripts.close()
        old.journal.close()
        self._untrusted = None

    def _ask(self, question: Question) -> Decision:
        with self._updates.asking(question) as call:
            return self._editor.ask(question, call, self.session.cancellation)

    def _offer_models(self) -> None:
        with contextlib.suppress(Stop, RuntimeError):  # the latter: the editor has left meanwhile
            self._models = self.session.offered_models()
            self._editor.send(schema.ConfigOptionUpdate(config_options=self.options()))

    def _show_state(self) -> None:
        """/approve, /plan and /model change what the editor shows."""
        send = self._editor.send
        window = self.session.window
        if (mode := self.session.mode) != self._shown_mode:
            self._shown_mode = mode
            send(schema.CurrentModeUpdate(current_mode_id=mode))
        if window.limit and window.used:
            dollars = self.session.spending.cost
            cost = schema.Cost(amount=dollars, currency="USD") if dollars else None
            send(schema.UsageUpdate(used=window.used, size=window.limit, cost=cost))


def _find(run: str, state: StateFolder) -> str:
    try:
        return state.find(run).stem
    except Stop as stop:
        raise Stop(str(stop), "not_found") from None
