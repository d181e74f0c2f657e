"""Images on their way to each kind of server, and thinking on its way back."""

import base64
import json

import pytest
from fake_gemini import error, reply
from fake_hosted import FakeHosted, Mistral, refusal, streamed
from fake_ollama import FakeWholeOllama, lines
from fake_server import read, sse
from google.genai import types
from helpers import TOKEN

import config
import prompts
from agent import generate_content
from backends.context import IMAGE_TOKENS, size_of
from backends.request_images import images_in, with_latest_images
from runs.conversation import Conversation
from runs.events import Events, Notice, Text, Thought
from runs.run import Run
from workspace.secrets.masking import Masker

PIXELS = b"\x89PNG made-up pixels"
ENCODED = base64.b64encode(PIXELS).decode()


def shown(text="look", count=1, data=PIXELS):
    image = types.Part(inline_data=types.Blob(mime_type="image/png", data=data))
    return types.Content(role="user", parts=[types.Part(text=text), *[image] * count])


@pytest.fixture
def talk(connect, ws):
    """Takes turns on a server until it answers, and returns the events."""

    def run(server, steps, messages=None, tools="full", stream=False, **settings):
        events, masker, backend = [], Masker(), connect(server, **settings)
        sink = Events(masker, events.append)
        state = Run(masker, sink, conversation=Conversation(sink, str(ws), tools), stream=stream)
        messages = messages or [shown()]
        server.play(*steps)
        while generate_content(backend, messages, run=state) is None:
            pass
        return events

    return run


def texts(events, kind):
    return [event.text for event in events if isinstance(event, kind)]


def test_every_back_end_sends_an_image(talk, any_server):
    talk(any_server, [read("a"), "done"])
    assert [json.dumps(each).count(ENCODED) for each in any_server.requests] == [1, 1]


def test_an_image_joins_a_message_where_roles_must_alternate(talk, start):
    server = start(Mistral)
    steps = [refusal("Conversation roles must alternate"), "done"]
    talk(server, steps, [shown(count=0), shown()])
    (message,) = server.requests[-1]["messages"][1:]
    assert [part["type"] for part in message["content"]] == ["text", "text", "image_url"]


def test_an_image_is_not_estimated_as_text():
    assert size_of([shown(data=PIXELS * 9999)]) - size_of([shown(count=0)]) == IMAGE_TOKENS


def test_old_images_give_way_in_large_steps():
    history = [shown(str(number)) for number in range(60)]
    sent = [with_latest_images(history[:end]) for end in range(1, 61)]
    counts = [sum(len(images_in(each)) for each in messages) for messages in sent]
    assert max(counts) == 20 and min(counts[10:]) == 10 and all(images_in(m[-1]) for m in sent)
    assert sum(sent[n][:-1] != sent[n - 1] for n in range(1, 60)) == 4
    assert prompts.IMAGE_DROPPED in sent[-1][0].parts[1].text and images_in(history[0])


def test_the_size_of_images_is_limited_too_and_the_person_is_told(talk, gemini, monkeypatch):
    monkeypatch.setattr(config, "MAX_REQUEST_IMAGE_BYTES", 3 * len(PIXELS))
    events = talk(gemini, [read("a"), "done"], [shown(count=5)])
    assert json.dumps(gemini.requests[-1]).count(ENCODED) == 3
    assert len([text for text in texts(events, Notice) if "oldest are left out" in text]) == 1


def test_compaction_drops_old_images_first(talk, gemini):
    said = types.Content(role="model", parts=[types.Part(text="I see. " * 99)])
    history = [each for _ in range(12) for each in (shown(), said)] + [shown()]
    talk(gemini, ["done"], history, context_tokens=24000)
    assert 0 < gemini.sent().count(ENCODED) < 5 and gemini.sent().count("I see.") == 12 * 99


def test_a_model_that_cannot_see_gets_a_note(talk, start, gemini):
    blind, hosted = start(FakeWholeOllama), start(FakeHosted)
    blind.shown["capabilities"] = ["completion", "tools"]
    for server, refusals in [
        (blind, []),
        (hosted, [refusal("unknown variant `image_url`, expected `text`")]),
        (hosted, [refusal("No endpoints found that support image input", 404)]),
        (hosted, [refusal("image input is not supported - provide the mmproj", 500)]),
        (gemini, [error(400, "Image input modality is not enabled for this model")]),
    ]:
        events = talk(server, [*refusals, read("a"), "done"])
        last = json.dumps(server.requests[-1])
        assert prompts.IMAGE_UNSEEN in last and ENCODED not in last
        assert len(texts(events, Notice)) == 1


THOUGHT = ["I hold ", TOKEN[:9], TOKEN[9:], " in mind for rather a long time, and then", " stop"]


@pytest.mark.parametrize(
    ("kind", "step"),
    [
        (None, sse(*(reply({"text": t, "thought": True}) for t in THOUGHT), reply({"text": "Hi"}))),
        (FakeWholeOllama, lines(*({"thinking": t} for t in THOUGHT), {"content": "Hi"})),
        (FakeHosted, streamed(*({"reasoning_content": t} for t in THOUGHT), {"content": "Hi"})),
        (
            FakeHosted,
            streamed(
                *({"reasoning": t, "reasoning_details": [{"text": t}]} for t in THOUGHT),
                {"content": "Hi"},
            ),
        ),
        (FakeHosted, streamed(*({"content": t} for t in ["<think>", *THOUGHT, "</th", "ink>Hi"]))),
    ],
)
def test_thinking_is_streamed_masked_and_before_the_text(talk, start, gemini, kind, step):
    events = talk(start(kind) if kind else gemini, [step], stream=True)
    assert "".join(texts(events, Thought)) == Masker().mask("".join(THOUGHT)) != "".join(THOUGHT)
    assert texts(events, Text | Thought)[-1] == "".join(texts(events, Text)) == "Hi"


@pytest.mark.parametrize("tools", ["classic", "full"])
@pytest.mark.parametrize("stream", [False, True])
def test_gemini_is_asked_for_thoughts_only_where_they_are_shown(talk, gemini, tools, stream):
    talk(gemini, ["done"], tools=tools, stream=stream)
    assert ("thoughts" in gemini.sent().lower()) == (tools == "full" and stream)
