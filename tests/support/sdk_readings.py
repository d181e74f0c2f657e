"""What the makers' own SDKs make of a reply, and what Corral makes of the same bytes.

Neither connects anywhere. The SDKs are slow to import, so no quick test may import this.
"""

import json

import anthropic
import httpx2
import openai

from backends.anthropic.api import MessagesApi
from backends.responses.api import ResponsesApi
from backends.server import Server
from backends.server_backend import ServerBackend
from runs.history import calls_in, server_fields, text_of, user_text
from runs.run import plain_run
from turns.attempts import new_request

ADDRESS = "https://in-process.invalid/v1"


def _client(body, status=200):
    kind = "application/json" if body.lstrip().startswith("{") else "text/event-stream"

    def answer(request):
        if request.method == "GET":
            return httpx2.Response(404)
        return httpx2.Response(status, text=body, headers={"Content-Type": kind})

    return httpx2.Client(transport=httpx2.MockTransport(answer))


def _reading(text, calls, thinking, prompt, response, cached):
    return {
        "text": "".join(text.split()),
        "calls": calls,
        "thinking": thinking,
        "tokens": (prompt, response, cached),
    }


def by_corral(api, body, status=200):
    """Raises what the back end raises."""
    server, run = Server(ADDRESS, "key"), plain_run()
    server.client = _client(body, status)
    speaks = {"anthropic": MessagesApi, "responses": ResponsesApi}[api](server, "model")
    request = new_request([user_text("task")], "system", [], run)
    content = ServerBackend(server, speaks, "model", None).reply(request).content
    blocks = server_fields(content).get("message", {}).get("blocks", [])
    sealed = [b.get(name) for b in blocks for name in ("signature", "data", "encrypted_content")]
    calls = [(call.id, call.name, call.args) for call in calls_in(content)]
    return _reading(
        text_of(content), calls, list(filter(None, sealed)), *run.budget.spent.usages[0][:3]
    )


def by_sdk(api, body, strict=False):
    """With `strict`, the reply must fit the SDK's types."""
    options = {"api_key": "key", "base_url": ADDRESS, "http_client": _client(body)}
    options["_strict_response_validation"] = strict
    is_whole = body.lstrip().startswith("{")
    if api == "anthropic":
        return _by_anthropic(anthropic.Anthropic(**options).messages, is_whole)
    return _by_openai(openai.OpenAI(**options).responses, is_whole)


def _by_anthropic(messages, is_whole):
    request = {"model": "model", "max_tokens": 1, "messages": []}
    if is_whole:
        reply = messages.create(**request)
    else:
        with messages.stream(**request) as stream:
            reply = stream.get_final_message()
    text = "".join(block.text for block in reply.content if block.type == "text")
    calls = [(b.id, b.name, b.input) for b in reply.content if b.type == "tool_use"]
    sealed = [
        getattr(b, name, None)
        for b in reply.content
        for name in ("signature", "data", "encrypted_content")
    ]
    usage = reply.usage
    cached = usage.cache_read_input_tokens or 0
    prompt = usage.input_tokens + cached + (usage.cache_creation_input_tokens or 0)
    return _reading(text, calls, list(filter(None, sealed)), prompt, usage.output_tokens, cached)


def _by_openai(responses, is_whole):
    if is_whole:
        reply = responses.create(model="model", input="task")
        items = reply.output
    else:
        events = list(responses.create(model="model", input="task", stream=True))
        reply = events[-1].response
        items = [event.item for event in events if event.type == "response.output_item.done"]
    calls = [
        (i.call_id, i.name, json.loads(i.arguments)) for i in items if i.type == "function_call"
    ]
    sealed = list(filter(None, (getattr(item, "encrypted_content", None) for item in items)))
    usage = reply.usage
    cached = usage.input_tokens_details.cached_tokens
    return _reading(
        reply.output_text, calls, sealed, usage.input_tokens, usage.output_tokens, cached
    )
