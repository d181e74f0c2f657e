"""Does a conversation's work on a thread of its own, so that a cancel is heard meanwhile."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from cli.acp.editor_dialogue import EditorDialogue
from runs.events import End

T = TypeVar("T")


class Worker:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._cancels = 0

    async def open(self, begin: Callable[[], EditorDialogue]) -> None:
        self.conversation = await self.call(begin)

    async def call(self, job: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(job))

    async def answer(self, blocks: Sequence[object]) -> End:
        """A prompt waits for those before it. A cancel ends all that were sent before it."""
        conversation = self.conversation
        cancels = self._cancels

        def work() -> End:
            # A cancel may have come between prompts.
            conversation.session.cancellation.is_requested = False
            return conversation.answer(blocks) if cancels == self._cancels else End("interrupted")

        try:
            end = await self.call(work)
        except asyncio.CancelledError:  # the editor has cancelled the request itself
            self.cancel()
            raise
        return end if cancels == self._cancels else End("interrupted")

    def use_mode(self, mode: str) -> None:
        self.conversation.use_mode(mode)
        self._thread.submit(self.conversation.settle_mode)

    def cancel(self) -> None:
        self._cancels += 1
        self.conversation.session.cancel()

    async def close(self) -> None:
        def end() -> None:
            with self.conversation.session.cancellation.held():
                self.conversation.session.close()

        self.cancel()
        await self.call(end)
        self._thread.shutdown()
