"""--backend responses, against a stand-in that stores nothing."""

import pytest
from fake_anthropic import named_events
from fake_hosted import refusal
from fake_responses import FakeResponses, response, said, stream_of
from fake_server import read
from helpers import put
from PIL import Image


@pytest.fixture
def gpt(start):
    return start(FakeResponses)


def kinds(request):
    return [item["type"] for item in request["input"]]


def failed(code, text):
    return stream_of(response(status="failed", error={"code": code, "message": text}))


def incomplete(reason, *items):
    return stream_of(response(*items, status="incomplete", incomplete_details={"reason": reason}))


def test_reasoning_is_saved_and_sent_back(work, gpt, ws):
    put(ws, {"a": "first", "b": "second"})
    assert work(gpt, [read("a"), read("b")], "one").code == 0
    assert work(gpt, "two", flags=["--continue", "more"]).out.endswith("two\n")
    assert kinds(gpt.requests[-1]).count("reasoning") == 2
    assert [result.split()[0] for result in gpt.results()] == ["1|first", "1|second"]
    assert len({each["prompt_cache_key"] for each in gpt.requests}) == 1


def test_encrypted_reasoning_is_not_estimated_as_text(work, gpt):
    ran = work(gpt, *map(read, "abcdefgh"), "done", flags=["--context-tokens", 8000, "task"])
    assert (ran.code, ran.err) == (0, "") and gpt.sizes[-1] > 40_000


def test_reasoning_that_is_refused_is_dropped(work, gpt):
    stale = refusal("The content could not be verified.", code="invalid_encrypted_content")
    assert work(gpt, read("a"), stale, read("b"), "done").code == 0
    assert [kinds(each).count("reasoning") for each in gpt.requests] == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("complaint", "param", "gone"),
    [
        ("Your organization must be verified to generate reasoning summaries", "reasoning.summary", '"summary": "auto"'),
        ("Your organization must be verified to stream this model", "stream", '"stream"'),
        ("Encrypted content is not supported with this model.", "include", '"include"'),
    ],
)  # fmt: skip
def test_what_an_account_or_a_model_lacks_is_left_out(work, gpt, complaint, param, gone):
    ran = work(gpt, refusal(complaint, param=param), read("a"), "done", live=True)
    assert ran.code == 0 and gpt.sent().count(gone) == 1


def test_a_model_that_would_not_think_is_asked_to(work, gpt):
    gpt.usual_effort = "none"
    work(gpt, read("a"), "done")
    assert [each.get("reasoning") for each in gpt.requests] == [None, {"effort": "medium"}]


def test_an_overflow_in_the_stream_makes_room(work, gpt, ws):
    put(ws, {"a": "1234567890" * 900})
    overflow = failed("context_length_exceeded", "Your input exceeds the context window.")
    assert work(gpt, read("a"), overflow, "done").code == 0 and "left out" in gpt.results()[0]


@pytest.mark.parametrize(
    "fault",
    [
        failed("server_error", "An error occurred"),
        failed("rate_limit_exceeded", "Rate limit reached"),
        named_events({"type": "error", "code": "server_error", "message": "Oops"}),
        named_events({"type": "response.output_text.delta", "delta": "half"}),
        incomplete("max_output_tokens"),
    ],
)
def test_a_passing_fault_is_retried(work, gpt, fault):
    ran = work(gpt, fault, "done")
    assert ran.code == 0 and "Retrying" in ran.err and "half" not in ran.out


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        (incomplete("max_output_tokens", said("half")), "truncated"),
        (incomplete("content_filter", said("half")), "blocked"),
        (failed("invalid_prompt", "Your prompt was flagged"), "blocked"),
        (failed("insufficient_quota", "You exceeded your current quota"), "quota"),
        (stream_of(response(said("") | {"content": [{"type": "refusal", "refusal": "No"}]})), "blocked"),
    ],
)  # fmt: skip
def test_a_lasting_fault_ends_the_run_at_once(work, gpt, fault, status):
    assert work(gpt, fault, flags=["--json", "task"]).events[-1]["status"] == status


@pytest.mark.parametrize("live", [False, True])
def test_two_messages_of_one_reply_do_not_run_together(work, gpt, live):
    ran = work(gpt, stream_of(response(said("One."), said("Two.", "msg_2"))), live=live)
    assert "One.\n\nTwo." in ran.out


def test_the_last_event_may_be_large(work, gpt):
    """It repeats the tools and all the reasoning."""
    assert work(gpt, stream_of(response(said("done"), instructions="x" * 2**21))).err == ""


@pytest.mark.parametrize("code", ["server_is_overloaded", "slow_down"])
def test_an_overload_in_the_stream_gets_the_patience_of_a_busy_server(work, gpt, code):
    assert work(gpt, *[failed(code, "Please try again later.")] * 6, "done").code == 0


def test_an_image_that_is_refused_in_the_stream_is_left_out(work, gpt, ws):
    Image.new("RGB", (8, 8)).save(ws / "a.png")
    assert work(gpt, read("a.png"), failed("image_parse_error", "Unreadable"), "done").code == 0
    assert ["input_image" in str(each) for each in gpt.requests] == [False, True, False]
