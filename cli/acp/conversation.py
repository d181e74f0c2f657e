"""A conversation in an editor: the prompts and /commands of a terminal's, shown as updates."""

import os
from collections.abc import Sequence
from pathlib import Path

from acp import schema

from cli.acp.content import block
from cli.acp.editor import Editor
from cli.acp.prompt_blocks import prompt_text
from cli.acp.recap import saved_events
from cli.acp.servers import specs_of
from cli.acp.updates import Updates
from cli.console import Console
from cli.conversation import Conversation
from cli.flags import Arguments
from cli.settings import settle, without_model_of_file
from cli.start import Agent
from runs.events import End, Event, Events, Start
from runs.saved.loading import load
from runs.saved.state_folder import StateFolder
from runs.stop import Cancellation, Stop
from session.asking import Asker, Decision, Question
from session.setup.keys import MODEL, Keys, mask_workspace_secrets
from session.setup.preflight import refuse_bad_options
from session.setup.settings import Settings
from workspace.undo.describe import Describer

MODES = {
    "auto": "Write files and run confined commands without asking",
    "ask": "Ask before each write and each command",
    "read-only": "Change nothing",
}
_OF_A_TERMINAL = ("/clear", "/exit")  # an editor opens and closes its conversations itself


def settings_in(folder: str, arguments: Arguments) -> Settings:
    """The editor names the project. -C can name a folder from there."""
    if not os.path.isabs(folder) or not os.path.isdir(folder):
        raise Stop(f'"{folder}" is not the whole path of a folder. Open a project.', "usage")
    workspace = Path(folder, os.path.expanduser(arguments.given.get("workspace", "")))
    given = {**arguments.given, "workspace": str(workspace)}
    return settle(arguments._replace(given=given))._replace(output="json", stream=True)


class EditorConsole(Console):
    def __init__(self, editor: Editor, root: Path) -> None:
        super().__init__(as_json=True)  # so that nothing is drawn on a terminal
        self.cancellation = Cancellation()
        self._editor, self._updates = editor, Updates(root, editor.send)

    @property
    def asker(self) -> Asker:
        return self._ask

    def listener(self, event: Event) -> None:
        self._updates(event)

    def _ask(self, question: Question) -> Decision:
        mask = self.masker.mask
        question = question._replace(text=mask(question.text), diff=mask(question.diff))
        with self._updates.asking(question) as call:
            return self._editor.ask(question, call, self.cancellation)


class EditorConversation(Conversation):
    def __init__(
        self,
        settings: Settings,
        state: StateFolder,
        editor: Editor,
        agent: Agent,
        servers: Sequence[object],
        run: str | None,
    ) -> None:
        """`run` names a saved run to go on with."""
        console = EditorConsole(editor, state.root)
        for notice in settings.notices:
            console.events.notice(notice)
        keys = Keys(console.masker, console.events)
        settings = without_model_of_file(settings) if keys.get(MODEL) else settings
        refuse_bad_options(settings)
        mask_workspace_secrets(state.root, console.masker)
        super().__init__(settings, state, console, keys, agent, _find(run, state))
        self.cancellation, self._editor = console.cancellation, editor
        self._end, self._shown_mode = End("ok"), settings.approve
        self._servers += specs_of(servers, console.events)
        for name in _OF_A_TERMINAL:
            del self.commands[name]
        self.session.asks_to_go_on = False  # the protocol has an ending for the turn limit
        editor.session_id = run or self.session.journal.run

    def answer(self, blocks: Sequence[object]) -> End:
        self._editor.start_sending()
        self._end = End("ok")
        self.handle(prompt_text(blocks, self.state.root))
        self._show_state()
        return self._end

    def recap(self) -> None:
        def show(event: Event) -> None:
            if isinstance(event, Start):
                self._editor.send(schema.UserMessageChunk(content=block(event.prompt or "")))
            self.console.listener(event)

        self._editor.start_sending()
        masker = self.console.masker
        saved, events = load(self.session.journal.path), Events(masker, show)
        for event in saved_events(saved, Describer(self.state.store, masker)):
            events.emit(event)

    def use_mode(self, mode: str) -> None:
        """Any thread may call this, so that a change holds in mid-prompt. Then call settle_mode."""
        if mode not in MODES:
            raise Stop(f'"{mode}" is no mode. Give auto, ask or read-only.', "usage")
        self.session.approval.mode, self.session.run.read_only = mode, mode == "read-only"
        self._shown_mode = mode

    def settle_mode(self) -> None:
        """The part of a change that must wait until no prompt is running."""
        with self.cancellation.held():
            self.session.use_approval(self.session.approval.mode)

    def modes(self) -> schema.SessionModeState:
        modes = [schema.SessionMode(id=m, name=m, description=text) for m, text in MODES.items()]
        return schema.SessionModeState(current_mode_id=self._shown_mode, available_modes=modes)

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

    def _finish(self, end: End) -> None:
        super()._finish(end)
        end.error = end.error and self.console.masker.mask(end.error)
        self._end = end

    def _show_state(self) -> None:
        """/approve changes the mode, and so does the answer "always"."""
        send, window = self._editor.send, self.session.run.window
        if (mode := self.session.approval.mode) != self._shown_mode:
            self._shown_mode = mode
            send(schema.CurrentModeUpdate(current_mode_id=mode))
        if window.limit and window.used:
            send(schema.UsageUpdate(used=window.used, size=window.limit))


def _find(run: str | None, state: StateFolder) -> Path | None:
    try:
        return None if run is None else state.find(run)
    except Stop as stop:
        raise Stop(str(stop), "not_found") from None
