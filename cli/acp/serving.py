"""Answers an editor's requests. A session of the protocol is one of our runs, and has its name."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import acp
from acp import RequestError, schema
from acp.connection import StreamDirection, StreamEvent

import config
from cli.acp.editor import Editor
from cli.acp.editor_dialogue import EditorDialogue, settings_in
from cli.acp.saved_sessions import page_of_sessions
from cli.acp.transport import Lines, take_standard_streams
from cli.acp.worker import Worker
from cli.flags import Arguments
from cli.settling import settle
from cli.signals import ending_on_signals
from runs.events import End, Events, ending_for
from runs.stop import Stop
from session.setup.folders import state_for
from session.setup.keys import Keys
from session.setup.models import choose_model
from workspace.secrets.masking import Masker
from workspace.user_folders import config_folder

if TYPE_CHECKING:
    from session.session import Loop

_STOP_REASONS: dict[str, schema.StopReason] = {
    "answered": "end_turn",
    "ok": "end_turn",
    "interrupted": "cancelled",
    "max_iterations": "max_turn_requests",
    "max_tokens": "max_tokens",
    "truncated": "max_tokens",
    "blocked": "refusal",
}
_INVALID_PARAMS = -32602
_INTERNAL_ERROR = -32603
_NOT_FOUND = -32002
_AUTH_REQUIRED = -32000
_ERROR_CODES = {"usage": _INVALID_PARAMS, "not_found": _NOT_FOUND, "no_key": _AUTH_REQUIRED}
_KEY_METHOD = "api-key"


def serve(arguments: Arguments, loop: "Loop") -> int:
    """Serve until standard input ends or a signal comes. Return the exit code."""
    one_line = logging.StreamHandler()
    one_line.addFilter(_without_traceback)
    logging.getLogger("acp").handlers = [one_line]
    asyncio.run(_serve(Service(arguments, loop), *take_standard_streams()))
    return 0


async def _serve(service: "Service", incoming: BinaryIO, outgoing: BinaryIO) -> None:
    lines = Lines(incoming, outgoing, service.cancel_all)
    with ending_on_signals(lines.end_soon):
        try:
            # The SDK answers "method not found" for each method that Service lacks.
            await acp.run_agent(cast(acp.Agent, service), lines, observers=[service.observe])
        finally:
            await service.close_all()


class Service:
    """The SDK calls each method by its name in the protocol."""

    def __init__(self, arguments: Arguments, loop: "Loop") -> None:
        self._arguments = arguments
        self._loop = loop
        self._workers: dict[str, Worker] = {}
        self._opening = asyncio.Lock()  # the first session loads the SDK, and two would clash

    def on_connect(self, client: acp.Client) -> None:
        self._client = client

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        how = f"Put GEMINI_API_KEY=... in {config_folder() / '.env'}. Get it at {config.KEY_PAGE}"
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="corral", title="Corral", version=config.VERSION),
            auth_methods=[schema.AuthMethodAgent(id=_KEY_METHOD, name="API key", description=how)],
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(embedded_context=True, image=True),
                mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities(), close=schema.SessionCloseCapabilities()
                ),
            ),
        )

    async def authenticate(self, method_id: str, **_: Any) -> schema.AuthenticateResponse:
        """There is nothing to sign in to, so this only looks for the key again."""
        if method_id != _KEY_METHOD:
            raise RequestError(_INVALID_PARAMS, f'The one way to authenticate is "{_KEY_METHOD}".')
        with _failures_as_errors():
            masker = Masker()
            choose_model(settle(self._arguments), Keys(masker, Events(masker)))
        return schema.AuthenticateResponse()

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[object], **_: Any
    ) -> schema.NewSessionResponse:
        conversation = (await self._open(cwd, mcp_servers, None)).conversation
        name = conversation.session.journal.run
        return schema.NewSessionResponse(
            session_id=name, modes=conversation.modes(), config_options=conversation.options()
        )

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[object], **_: Any
    ) -> schema.LoadSessionResponse:
        worker = await self._open(cwd, mcp_servers, session_id)
        with _failures_as_errors():
            await worker.call(worker.conversation.recap)
        await self._offer_commands(session_id)
        modes = worker.conversation.modes()
        options = worker.conversation.options()
        return schema.LoadSessionResponse(modes=modes, config_options=options)

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        def page() -> schema.ListSessionsResponse:
            state = state_for(settings_in(cwd, self._arguments)) if cwd else None
            return page_of_sessions(state, cursor)

        with _failures_as_errors():
            return await asyncio.to_thread(page)

    async def prompt(
        self, session_id: str, prompt: Sequence[object], **_: Any
    ) -> schema.PromptResponse:
        worker = self._worker(session_id)
        with _failures_as_errors():
            end = await worker.answer(prompt)
        if end.status not in _STOP_REASONS:
            raise _error_for(end)
        return schema.PromptResponse(stop_reason=_STOP_REASONS[end.status])

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session_id in self._workers:
            self._workers[session_id].cancel()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        worker = self._worker(session_id)
        with _failures_as_errors():
            worker.use_mode(mode_id)

    async def set_config_option(
        self, session_id: str, config_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        worker = self._worker(session_id)
        with _failures_as_errors():
            if config_id == "mode":
                worker.use_mode(str(value))
            elif config_id == "model":
                await worker.call(lambda: worker.conversation.session.configure(model=str(value)))
            else:
                raise Stop(f'there is no option "{config_id}". Give mode or model.', "usage")
        return schema.SetSessionConfigOptionResponse(config_options=worker.conversation.options())

    async def close_session(self, session_id: str, **_: Any) -> None:
        worker = self._worker(session_id)
        del self._workers[session_id]
        with _failures_as_errors():
            await worker.close()

    async def observe(self, event: StreamEvent) -> None:
        """An editor takes a new session's commands only once it has been told of that session."""
        result = event.message.get("result")
        if event.direction == StreamDirection.OUTGOING and result and "sessionId" in result:
            await self._offer_commands(result["sessionId"])

    def cancel_all(self) -> None:
        for worker in self._workers.values():
            worker.cancel()

    async def close_all(self) -> None:
        self.cancel_all()
        while self._workers:
            await self._workers.popitem()[1].close()

    async def _open(self, folder: str, servers: Sequence[object], run: str | None) -> Worker:
        editor = Editor(self._client)
        worker = Worker()

        def begin() -> EditorDialogue:
            settle_here = partial(settings_in, folder, self._arguments)
            return EditorDialogue(settle_here, editor, self._loop, servers, run)

        async with self._opening:
            if run in self._workers:  # a run has one writer
                await self.close_session(run)
            with _failures_as_errors():
                await worker.open(begin)
            self._workers[editor.session_id] = worker
        return worker

    def _worker(self, session_id: str) -> Worker:
        if session_id not in self._workers:
            raise RequestError(_NOT_FOUND, f'No session "{session_id}" is open. Load it first.')
        return self._workers[session_id]

    async def _offer_commands(self, session_id: str) -> None:
        if worker := self._workers.get(session_id):
            with contextlib.suppress(ConnectionError):
                await self._client.session_update(
                    session_id, worker.conversation.offered_commands()
                )


@contextlib.contextmanager
def _failures_as_errors() -> Iterator[None]:
    try:
        yield
    except Exception as failure:
        raise _error_for(ending_for(failure)) from None


def _error_for(end: End) -> RequestError:
    code = _ERROR_CODES.get(end.status, _INTERNAL_ERROR)
    return RequestError(code, f"Error: {end.error}", {"status": end.status})


def _without_traceback(record: logging.LogRecord) -> bool:
    """The SDK logs one for any notification that it does not know."""
    record.exc_info = None
    return True
