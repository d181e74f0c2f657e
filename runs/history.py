"""Makes the SDK's messages, and takes them apart."""

import base64
from typing import Any

from google.genai import types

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
