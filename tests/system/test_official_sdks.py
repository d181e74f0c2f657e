"""The makers' SDKs check our requests against their types, and read our mocks' replies."""

import json

import PIL.Image
import pytest
from fake_anthropic import FakeAnthropic
from fake_responses import FakeResponses
from fake_server import call, read
from helpers import put
from pydantic import TypeAdapter

pytestmark = pytest.mark.slow


def checked(value):
    """Pydantic checks an Iterable only as it is read, and leaves out the keys that it does not know."""
    if isinstance(value, dict):
        return {key: checked(item) for key, item in value.items()}
    is_scalar = value is None or isinstance(value, str | int | float)
    return value if is_scalar else list(map(checked, value))


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("kind", [FakeAnthropic, FakeResponses])
def test_requests_and_mock_replies_fit_the_sdks_types(corral, gemini, ws, kind, live):
    from anthropic.types import message_create_params as messages
    from openai.types.responses import response_create_params as responses
    from sdk_readings import by_corral, by_sdk

    put(ws, {"a": "text"})
    PIL.Image.new("RGB", (8, 8)).save(ws / "shot.png")
    gemini.play(read("a"), "another model's turn")
    corral("-C", ws, "task")
    server, replies = kind(), []
    render = server.render

    def record(path, body, step):
        replies.append(render(path, body | {"stream": live}, step))
        return replies[-1]

    server.render = record
    server.play([read("shot.png"), call("get_files_info")], read("a"), "done")
    ran = corral("-C", ws, *server.flags, "--effort", "high", "--continue", "more", live=live)
    server.close()
    assert ran.code == 0 and not server.refusals and "image/png" in server.sent()

    api = server.flags[1]
    of_api = {
        "anthropic": messages.MessageCreateParams,
        "responses": responses.ResponseCreateParams,
    }
    adapter = TypeAdapter(of_api[api])
    for request in server.requests:
        assert checked(adapter.validate_python(request)) == request
    for reply in replies:
        body = reply.body if isinstance(reply.body, str) else json.dumps(reply.body)
        assert by_sdk(api, body, strict=True) == by_corral(api, body)
