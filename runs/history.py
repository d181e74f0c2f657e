"""Builds the turns of a history, and repairs one that was cut short."""

import base64
from typing import Any

from google.genai import types

import prompts
from runs.events import Events, Message, Result
from runs.saved.loading import Record, SavedRun

# Google's stand-in for the signature of a call that another model made. The SDK encodes it again.
NO_SIGNATURE = "skip_thought_signature_validator"
SERVER_FIELDS = "chat_server"  # a key in the metadata of a turn's first part


def user_text(text: str) -> types.Content:
    return types.Content(role="user", parts=[types.Part(text=text)])


def response_to(call: types.FunctionCall, response: dict[str, str]) -> types.Content:
    answer = types.FunctionResponse(id=call.id, name=call.name, response=response)
    return types.Content(role="user", parts=[types.Part(function_response=answer)])


def text_of(content: types.Content) -> str:
    return "".join(part.text or "" for part in content.parts or [] if not part.thought)


def calls_in(content: types.Content) -> list[types.FunctionCall]:
    return [part.function_call for part in content.parts or [] if part.function_call]


def responses_in(content: types.Content) -> list[types.FunctionResponse]:
    return [part.function_response for part in content.parts or [] if part.function_response]


def result_text(response: types.FunctionResponse) -> str:
    return "\n".join(map(str, (response.response or {}).values()))


def server_fields(content: types.Content) -> dict[str, Any]:
    """What a chat server sent with this turn, and wants back: its reasoning, for example."""
    metadata = content.parts[0].part_metadata if content.parts else None
    return dict((metadata or {}).get(SERVER_FIELDS, {}))


def without_server_fields(content: types.Content) -> types.Content:
    if not (content.parts and server_fields(content)):
        return content
    first = content.parts[0].model_copy(update={"part_metadata": None})
    return types.Content(role=content.role, parts=[first, *content.parts[1:]])


def add_message(messages: list[types.Content], content: types.Content, events: Events) -> None:
    events.emit(Message(content.model_dump(mode="json", exclude_none=True)))
    messages.append(content)


def add_response(messages: list[types.Content], response: types.Content) -> None:
    """The responses to one turn's calls share one user turn."""
    if messages[-1].role == "model":
        messages.append(response)
    else:
        messages[-1].parts = [*(messages[-1].parts or []), *(response.parts or [])]


def answer_open_calls(
    messages: list[types.Content], events: Events | None, first_has_acted: bool = False
) -> None:
    """Every call needs a response, also one that was interrupted. None is run again."""
    for position, call in enumerate(_open_calls(messages)):
        has_acted = first_has_acted and not position
        response = {"result": prompts.INTERRUPTED if has_acted else prompts.NOT_RUN}
        add_response(messages, response_to(call, response))
        if events:
            events.emit(Result(call.name or "", response, call.id))


def from_records(saved: SavedRun, records: list[Record]) -> list[types.Content]:
    try:
        return _rebuild(records)
    except (ValueError, LookupError):
        raise saved.damage("in its conversation") from None


def _rebuild(records: list[Record]) -> list[types.Content]:
    """A run can stop after a call is saved and before its result is. Such calls get a response."""
    messages: list[types.Content] = []
    has_acted = False
    for record in records:
        if record["type"] == "prompt" and not record.get("resumed"):
            answer_open_calls(messages, None, has_acted)
            messages.append(user_text(record["text"]))
        elif record["type"] == "message":
            answer_open_calls(messages, None, has_acted)
            messages.append(types.Content.model_validate(record["content"]))
        elif record["type"] == "result":
            calls, text = _open_calls(messages), record["response"].get("result")
            if calls or text not in (prompts.INTERRUPTED, prompts.NOT_RUN):
                add_response(messages, response_to(calls[0], record["response"]))
        has_acted = call_has_acted([record], has_acted)
    return messages


def call_has_acted(records: list[Record], before: bool = False) -> bool:
    """Whether a write or a script had started since the last turn or result was saved."""
    for record in reversed(records):
        if record["type"] in ("message", "result", "write", "script"):
            return record["type"] in ("write", "script")
    return before


def _open_calls(messages: list[types.Content]) -> list[types.FunctionCall]:
    answered = len(responses_in(messages[-1])) if messages else 0
    return calls_in(messages[-2 if answered else -1])[answered:] if messages else []


def replace_signatures(messages: list[types.Content]) -> bool:
    """Make a history fit for a model that did not write it. Returns whether anything changed."""
    changed = False
    for content in messages:
        first_call = next((part for part in content.parts or [] if part.function_call), None)
        for part in content.parts or []:
            signature = base64.urlsafe_b64decode(NO_SIGNATURE) if part is first_call else None
            changed |= part.thought_signature != signature
            part.thought_signature = signature
    return changed
