"""The line editor at a conversation's prompt."""

import contextlib
import itertools
import sys
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping

from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app
from prompt_toolkit.filters import Condition, has_completions, is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import History, ThreadedHistory
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent, merge_key_bindings
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout.processors import TabsProcessor
from prompt_toolkit.output import ColorDepth, create_output
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style

from cli.dialogue import Command, is_command
from cli.terminal.completion import PromptCompleter, can_complete
from cli.terminal.keyboard import SHIFT_ENTER
from cli.terminal.pastes import Pastes
from cli.terminal.status_line import next_mode, status_line
from cli.terminal.styles import has_colour, size_of, with_known_signs
from runs.printing import harmless
from runs.saved.loading import load
from runs.saved.state_folder import StateFolder
from runs.stop import Stop
from session.session import Session

MAX_HISTORY_PROMPTS = 1000  # that the Up key brings back
_OWN_COLOURS = "noinherit fg:default bg:default"
_STYLE = {
    "prompt": "bold ansicyan",
    "status": "ansibrightblack",
    "completion-menu": _OWN_COLOURS,
    "completion-menu.completion.current": f"{_OWN_COLOURS} reverse",
    "completion-menu.meta.completion": _OWN_COLOURS,
    "completion-menu.meta.completion.current": _OWN_COLOURS,
    "scrollbar.background": _OWN_COLOURS,
    "scrollbar.button": f"{_OWN_COLOURS} reverse",
}


@Condition
def _is_completing() -> bool:
    return can_complete(get_app().current_buffer.document.text_before_cursor)


class Editor:
    def __init__(self, commands: Mapping[str, Command], session: Session) -> None:
        state = session.state
        self._pastes = Pastes()
        self._completer = PromptCompleter(commands, state.root)
        output = create_output(sys.stderr)
        if isinstance(output, Vt100_Output):
            output.enable_cpr = False  # a terminal that does not say where its cursor is would lag
        self._session: PromptSession[str] = PromptSession(
            lambda: _lead(session),
            refresh_interval=1,  # a job may end meanwhile
            tempfile_suffix=".md",
            multiline=True,
            prompt_continuation="  ",
            history=_LateHistory(_SavedPrompts(state)),
            completer=self._completer,
            complete_in_thread=True,
            complete_while_typing=_is_completing,
            reserve_space_for_menu=7,
            key_bindings=merge_key_bindings([_keys(session), _paste_keys(self._pastes)]),
            input_processors=[TabsProcessor(char1=" ", char2=" ")],
            enable_suspend=True,
            style=Style.from_dict(_STYLE),
            color_depth=ColorDepth.ANSI_COLORS_ONLY
            if has_colour(sys.stderr)
            else ColorDepth.MONOCHROME,
            output=output,
        )

    def read(self, typed: str, is_entered: bool, when_shown: Callable[[], None]) -> str:
        """`typed` starts the text. Raises EOFError on Ctrl-D and KeyboardInterrupt on Ctrl-C."""
        self._completer.forget_paths()

        def shown(application: object) -> None:
            when_shown()

        self._session.app.after_render += shown
        try:
            text = self._session.prompt(
                default=self._pastes.folded(typed), accept_default=is_entered, handle_sigint=False
            )
            return self._pastes.unfolded(text)
        finally:
            self._session.app.after_render -= shown


def _lead(session: Session) -> StyleAndTextTuples:
    """The status line is left out of the last drawing, so it does not stay on the screen."""
    prompt = ("class:prompt", "> ")
    if get_app().is_done:
        return [prompt]
    status = with_known_signs(harmless(status_line(session)), sys.stderr)
    return [("class:status", status[: size_of(sys.stderr).columns - 1] + "\n"), prompt]


class _LateHistory(ThreadedHistory):
    async def load(self) -> AsyncGenerator[str, None]:
        async for text in super().load():
            yield text
        get_app().invalidate()  # a search that was typed meanwhile has found nothing so far


class _SavedPrompts(History):
    """The prompts of this workspace's runs. They are saved masked, and forgotten with their run."""

    def __init__(self, state: StateFolder) -> None:
        super().__init__()
        self._state = state

    def load_history_strings(self) -> Iterator[str]:
        distinct = (text for text, _ in itertools.groupby(self._newest_first()))
        return itertools.islice(distinct, MAX_HISTORY_PROMPTS)

    def store_string(self, string: str) -> None:
        """The session has saved it."""

    def _newest_first(self) -> Iterator[str]:
        for path in self._state.journals():
            with contextlib.suppress(Stop):  # --history reports a damaged run
                yield from (each.text for each in reversed(load(path, history=False).prompts))


def _keys(session: Session) -> KeyBindings:
    keys = KeyBindings()
    ANSI_SEQUENCES.update(dict.fromkeys(SHIFT_ENTER, Keys.Enter))

    @keys.add("c-q")
    @keys.add("enter", filter=~is_searching)
    def enter(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        before = event.current_buffer.document.text_before_cursor
        # Where a terminal does not mark a paste, more keys are already waiting behind its Enter.
        is_pasted = bool(event.key_processor.input_queue) and not is_command(buffer.text)
        menu = buffer.complete_state
        is_choosing = menu and menu.current_completion and len(menu.completions) > 1
        if is_pasted or event.data in SHIFT_ENTER:
            buffer.newline(copy_margin=False)
        elif is_choosing and not is_command(buffer.text):
            buffer.complete_state = None
        elif before.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.newline(copy_margin=False)
        else:
            buffer.validate_and_handle()

    @keys.add("c-j")  # many terminals send Shift-Enter as a line feed
    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.newline(copy_margin=False)

    @keys.add("tab", filter=~_is_completing)
    def indent(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\t")

    @keys.add("s-tab", filter=~has_completions)
    def change_mode(event: KeyPressEvent) -> None:
        next_mode(session)

    return keys


def _paste_keys(pastes: Pastes) -> KeyBindings:
    keys = KeyBindings()

    @keys.add(Keys.BracketedPaste, filter=~is_searching)
    def paste(event: KeyPressEvent) -> None:
        text = event.data.replace("\r\n", "\n").replace("\r", "\n")
        event.current_buffer.insert_text(pastes.folded(text))

    def label_behind_cursor() -> tuple[int, int] | None:
        buffer = get_app().current_buffer
        return pastes.label_around(buffer.text, buffer.cursor_position - 1)

    @keys.add("backspace", filter=Condition(lambda: bool(label_behind_cursor())))
    def delete_paste(event: KeyPressEvent) -> None:
        if span := label_behind_cursor():
            start, end = span
            event.current_buffer.cursor_position = start
            event.current_buffer.delete(end - start)

    @keys.add("c-g", filter=~is_searching)
    def open_editor(event: KeyPressEvent) -> None:
        event.current_buffer.text = pastes.unfolded(event.current_buffer.text)
        event.current_buffer.open_in_editor()

    return keys
