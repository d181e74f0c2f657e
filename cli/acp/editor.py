"""The editor, as a conversation's thread talks to it. Each call waits for the event loop."""

import asyncio
import concurrent.futures
import contextlib
from typing import Any

from acp import Client, schema

from runs.asking import Decision, Question
from runs.stop import Cancellation

_POLL_SECONDS = 0.05


class Editor:
    def __init__(self, client: Client) -> None:
        self.session_id = ""
        self._client = client
        self._loop = asyncio.get_running_loop()
        self._held: list[Any] | None = []

    def send(self, update: Any) -> None:
        if self._held is not None:
            self._held.append(update)
            return
        sending = self._client.session_update(self.session_id, update)
        with contextlib.suppress(ConnectionError):
            asyncio.run_coroutine_threadsafe(sending, self._loop).result()

    def start_sending(self) -> None:
        """Updates are held back until now, as an editor drops those that it does not expect."""
        held = self._held or []
        self._held = None
        for update in held:
            self.send(update)

    def ask(
        self, question: Question, call: schema.ToolCallUpdate, cancellation: Cancellation
    ) -> Decision:
        """Only a yes that was on offer counts as one."""
        if self._held is not None:
            return Decision(False, reason="The editor cannot be asked before the first prompt.")
        options = _options(question)
        asking = self._client.request_permission(self.session_id, tool_call=call, options=options)
        answer = asyncio.run_coroutine_threadsafe(asking, self._loop)
        try:
            while not concurrent.futures.wait([answer], _POLL_SECONDS).done:
                cancellation.check()
        finally:
            answer.cancel()
        cancellation.check()
        if answer.exception():
            return Decision(False, reason="The editor gave no valid answer to the question.")
        outcome = answer.result().outcome
        if not isinstance(outcome, schema.AllowedOutcome):  # the prompt was cancelled
            raise KeyboardInterrupt
        chosen = next((each.kind for each in options if each.option_id == outcome.option_id), "")
        is_kept = bool(chosen) and outcome.option_id in ("keep", "never")
        always = chosen == "allow_always"
        return Decision(chosen.startswith("allow"), always=always, is_kept=is_kept)


def _options(question: Question) -> list[schema.PermissionOption]:
    option = schema.PermissionOption
    covers = f"for {question.always_for}" if question.always_for else "in this run"
    always = option(option_id="always", name=f"Always {covers}", kind="allow_always")
    kept = [
        option(option_id="keep", name="Always in this project", kind="allow_always"),
        option(option_id="never", name="Never in this project", kind="reject_always"),
    ]
    return [
        option(option_id="yes", name="Yes", kind="allow_once"),
        *[always] * question.offers_always,
        option(option_id="no", name="No", kind="reject_once"),
        *(kept if question.offers_keeping else []),
    ]
