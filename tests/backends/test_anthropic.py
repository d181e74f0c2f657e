"""--backend anthropic, against a stand-in that checks signatures and keeps a cache."""

import json

import pytest
from fake_anthropic import FakeAnthropic, error, invalid, message, named_events, stream_of
from fake_server import Raw, call, read
from helpers import put

THINKING = {"type": "thinking", "thinking": "Hm", "signature": "s"}
HALF = {"type": "text", "text": "half"}


@pytest.fixture
def claude(start):
    return start(FakeAnthropic)


def kinds(request):
    return [[block["type"] for block in each["content"]] for each in request["messages"]]


def test_a_turn_goes_back_whole_and_in_order_also_after_a_resume(work, claude, ws):
    put(ws, {"a": "first", "b": "second"})
    assert work(claude, [read("a"), call("get_files_info")], "one").code == 0
    assert work(claude, "two", flags=["--continue", "more"]).out.endswith("two\n")
    turn = ["thinking", "tool_use", "redacted_thinking", "text", "tool_use"]
    assert kinds(claude.requests[-1])[2:5] == [turn, ["tool_result"] * 2, ["thinking", "text"]]
    assert claude.results()[0].startswith("1|first") and claude.requests[0]["max_tokens"] == 128_000


def test_stale_thinking_is_dropped_with_a_compaction_and_new_thinking_is_kept(work, claude, ws):
    put(ws, {name: f"{name} line\n" * 1200 for name in "abcdef"})
    ran = work(claude, *map(read, "abcdef"), "done", flags=["--context-tokens", 20000, "task"])
    kept = [json.dumps(each).count('"signature"') for each in claude.requests]
    assert ran.code == 0 and "Shortened" in ran.err and "asks" not in ran.err
    drop = next(n for n in range(1, len(kept)) if kept[n] <= kept[n - 1])
    assert drop > 1 and kept[drop + 1] == kept[drop] + 1


def test_thinking_that_is_refused_is_dropped(work, claude):
    refused = invalid("messages.1.content.0: Invalid `signature` in `thinking` block")
    ran = work(claude, read("a"), refused, read("b"), "done")
    assert [json.dumps(each).count('"signature"') for each in claude.requests] == [0, 1, 0, 1]
    assert ran.code == 0 and "without the earlier thinking" in ran.err


def test_each_request_reads_all_of_the_one_before_from_the_cache(work, claude, ws):
    put(ws, {"a": "text\n" * 1900})
    many = [read(f"file{number}") for number in range(30)]
    ran = work(claude, read("a"), many, read("b"), "done", flags=["--json", "task"])
    sizes = [event["prompt_tokens"] for event in ran.events if event["type"] == "reply"]
    assert ran.events[-1]["usage"]["cached_tokens"] >= sum(sizes[1:-1]) > 5000


@pytest.mark.parametrize("is_told", [True, False])
def test_an_older_model_gets_a_budget(work, claude, is_told):
    claude.thinking, claude.most_tokens, claude.tells_of_models = "enabled", 32_000, is_told
    ran = work(claude, read("a"), "done", flags=["--effort", "low", "task"])
    assert ran.code == 0 and (len(claude.requests) == 2) == is_told
    assert claude.requests[-1]["thinking"] == {"type": "enabled", "budget_tokens": 2048}
    assert claude.requests[-1]["max_tokens"] == 32_000


def test_a_budget_is_not_switched_on_in_mid_task(work, claude, gemini):
    claude.thinking = "enabled"
    work(gemini, read("a"), flags=["--max-iterations", 1, "task"])
    work(claude, "done", flags=["--continue"])
    work(claude, "done", flags=["--continue", "more"])
    assert ["thinking" in each for each in claude.requests] == [False, True]


@pytest.mark.parametrize(
    "overflow",
    [
        invalid("prompt is too long: 9100 tokens > 8192 maximum"),
        invalid("input length and `max_tokens` exceed context limit: 9100 + 64000 > 8192"),
        error(413, "request_too_large", "Request exceeds the maximum allowed number of bytes."),
    ],
)
def test_overflow_makes_room(work, claude, ws, overflow):
    put(ws, {"a": "1234567890" * 900})
    claude.tells_of_models = False
    assert work(claude, read("a"), overflow, "done").code == 0
    assert "left out" in claude.results()[0]


@pytest.mark.parametrize(
    "fault",
    [
        error(529, "overloaded_error", "Overloaded"),
        error(429, "rate_limit_error", "Slow down", {"Retry-After": "0"}),
        error(500, "api_error", "Internal server error"),
        named_events({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}),
        stream_of(message(reason="end_turn")),
        stream_of(message(THINKING, reason="max_tokens")),
        stream_of(message(HALF, reason=None)),
    ],
)
def test_a_passing_fault_is_retried(work, claude, fault):
    ran = work(claude, fault, "done")
    assert ran.code == 0 and "Retrying" in ran.err and "half" not in ran.out


@pytest.mark.parametrize(
    ("fault", "status", "said"),
    [
        (error(401, "authentication_error", "invalid x-api-key"), "model_error", "CORRAL_API_KEY"),
        (error(404, "not_found_error", "model: claude-x"), "model_error", "--model"),
        (invalid("Your credit balance is too low to access the API"), "quota", "Add credit"),
        (invalid("You have reached your specified API usage limits"), "quota", "raise that"),
        (
            error(429, "rate_limit_error", "You have reached your API usage limits"),
            "quota",
            "raise",
        ),
        (invalid("anthropic-workspace-id is required"), "model_error", "scoped to one workspace"),
        (stream_of(message(HALF, reason="max_tokens")), "truncated", "truncated"),
        (
            stream_of(message(HALF, reason="refusal", stop_details={"category": "cyber"})),
            "blocked",
            "refused: cyber",
        ),
        (Raw("", 307, headers={"Location": "/v1/messages"}), "model_error", "No redirect"),
    ],
)
def test_a_lasting_fault_ends_the_run_at_once(work, claude, fault, status, said):
    end = work(claude, fault, flags=["--json", "task"]).events[-1]
    assert (end["status"], len(claude.requests)) == (status, 1) and said in end["error"]


def test_the_key_goes_in_one_header_and_in_the_other_if_that_is_refused(work, claude, monkeypatch):
    monkeypatch.setenv("CORRAL_API_KEY", "key-of-a-gateway")
    refused = error(401, "authentication_error", "Missing API key")
    assert work(claude, refused, read("a"), "done").code == 0
    sent = [(each["Authorization"], each["x-api-key"]) for each in claude.headers]
    assert sent == [("Bearer key-of-a-gateway", None), *[(None, "key-of-a-gateway")] * 2]
    ran = work(claude, refused, refused)
    assert (ran.code, len(claude.requests)) == (1, 5) and "Set CORRAL_API_KEY" in ran.err


def test_arguments_are_streamed_as_they_are_written_unless_that_is_refused(work, claude):
    refused = invalid("tools.0.custom.eager_input_streaming: Extra inputs are not permitted")
    assert work(claude, refused, "done").code == 0
    asked = [{tool.get("eager_input_streaming") for tool in it["tools"]} for it in claude.requests]
    assert asked == [{True}, {None}]


def test_streamed_arguments_that_are_no_json_are_asked_for_again(work, claude, ws):
    block = {"type": "tool_use", "id": "toolu_1", "name": "write_file", "input": {}}
    half = {"type": "input_json_delta", "partial_json": '{"file_path": "a", "content": "ha'}
    broken = named_events(
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": half},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
    )
    ran = work(claude, broken, "done")
    assert ran.code == 0 and "not valid JSON" in ran.err and not (ws / "a").exists()
