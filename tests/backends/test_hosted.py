"""--backend openai, against stand-ins for the servers that people use."""

import json

import fake_hosted
import pytest
from fake_hosted import FakeHosted, refusal, streamed, turns, whole
from fake_server import Raw, call, read, sse
from google.genai import types
from helpers import put

import prompts
from call_function import available_functions, function_map

FUNCTION = {"name": "get_files_info", "arguments": "{}"}
CALL = {"id": "abc123XYZ", "type": "function", "function": FUNCTION}


@pytest.fixture
def serve(corral, ws):
    """Starts a server, whose run() plays some steps on it."""
    servers = []

    def start(kind=FakeHosted):
        servers.append(server := kind())

        def run(*steps, flags=(), **options):
            server.play(*steps)
            there = ["--backend", "openai", "--base-url", f"{server.url}/v1", "--model", "m"]
            return corral(*there, *flags, "the task", **options)

        server.run = run
        return server

    yield start
    for server in servers:
        server.close()
    assert not any(server.refusals for server in servers)


@pytest.fixture
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr("runs.stop.Cancellation.sleep", lambda _, seconds: waited.append(seconds))
    return waited


def detail(**fields):
    return {"reasoning_details": [{"type": "reasoning.text", "index": 0, **fields}]}


def thinking(text):
    return {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}


@pytest.mark.parametrize(
    ("pieces", "kept"),
    [
        (
            [{"reasoning_content": "Po"}, {"reasoning_content": "nder"}],
            {"reasoning_content": "Ponder"},
        ),
        (
            [{"reasoning": "Po", "role": "assistant"}, {"reasoning": "nder"}],
            {"reasoning": "Ponder"},
        ),
        (
            [detail(text="Po"), detail(text="nder"), detail(signature="sig")],
            detail(text="Ponder", signature="sig"),
        ),
        ([thinking("Po"), thinking("nder")], thinking("Ponder")),
        (
            [],
            {"tool_calls": [CALL | {"extra_content": {"google": {"thought_signature": "Ponder"}}}]},
        ),
    ],
)
@pytest.mark.parametrize("live", [False, True])
@pytest.mark.slow
def test_what_came_with_a_turn_goes_back_there_alone(serve, corral, gemini, pieces, kept, live):
    server, other = serve(), serve()
    turn = {"role": "assistant", "content": "", "tool_calls": [CALL]} | kept
    step = streamed(*pieces, {"tool_calls": turn["tool_calls"]}) if live else whole(turn)
    assert "Ponder" not in server.run(step, "one", live=live).out
    other.run("two", flags=["--continue"])
    gemini.play("three")
    assert corral("--continue", "more").code == 0
    server.run("four", flags=["--continue"])
    assert [turns(request)[0] for request in server.requests[1:]] == [turn, turn]
    assert "Ponder" not in other.sent() + gemini.sent() and "chat_server" not in gemini.sent()


@pytest.mark.parametrize(
    ("kind", "refused"),
    [
        (fake_hosted.OpenAI, 2),
        (fake_hosted.DeepSeek, 1),
        (fake_hosted.Kimi, 1),
        (fake_hosted.ProxiedClaude, 1),
        (fake_hosted.CompatibleGemini, 1),
        (fake_hosted.Mistral, 3),
        (fake_hosted.Groq, 1),
    ],
)
@pytest.mark.slow
def test_a_complaint_is_heeded_once_even_in_a_run_begun_elsewhere(
    serve, corral, gemini, kind, refused
):
    gemini.play(read("a"))
    corral("--max-iterations", 1, "task")
    server, flags = serve(kind), ["--continue", "--context-tokens", 32000]
    marked = streamed({"channel": "analysis", "tool_calls": [CALL]})
    ran = server.run(marked, read("b"), read("c"), "done", flags=flags, live=True)
    assert (ran.code, len(server.requests)) == (0, 4 + refused)
    assert ran.err.count("requests now go") == refused


def test_a_model_that_needs_the_responses_api(serve):
    ran = serve(fake_hosted.OpenAI).run(flags=["--model", "newest"])
    assert ran.code == 1 and "--backend responses" in ran.err


@pytest.mark.parametrize("reason", ["error", "insufficient_system_resource", "model_length", "new"])
def test_half_an_answer_is_never_success(serve, reason):
    ran = serve().run(*[whole({"content": "half"}, reason)] * 4)
    assert ran.code == 1 and "Response:" not in ran.out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bad", "said"),
    [
        (
            refusal("Provider error", metadata={"raw": '{"error": {"message": "the cause"}}'}),
            "the cause",
        ),
        (Raw([{"error": {"message": "the cause"}}], 400), "400: the cause. Check"),
        (refusal("The model m does not exist", 404), "Check --base-url and --model"),
        (refusal("You exceeded your quota", 429, code="insufficient_quota"), "Add credit"),
        (refusal("Your credit balance is too low to access the API"), "Add credit"),
        (refusal("Rate limit exceeded: free-models-per-day", 429), "quota is daily"),
        (refusal("Quota exceeded", 429, details=[{"quotaId": "RequestsPerDay"}]), "is daily"),
        (Raw([{"error": {"message": "Please pass a valid API key"}}], 400), "CORRAL_API_KEY"),
        (refusal("Slow down", 429, {"Retry-After": "7200"}), "120 minutes"),
        (whole({"content": None, "refusal": "I cannot"}), "I cannot"),
    ],
)
def test_a_lasting_fault_names_its_cause(serve, bad, said):
    ran = serve().run(bad)
    assert ran.code == 1 and said in ran.err.splitlines()[0] and "ollama" not in ran.err.lower()


def test_retry_after_is_honoured(serve, waits):
    told = ["7", "0.5", "Wed, 21 Oct 2015 07:28:00 GMT"]
    steps = [refusal("Rate limit", 429, {"Retry-After": value}) for value in told]
    assert serve().run(*steps, "done").code == 0 and waits == [7, 0.5, 0]


def test_a_call_that_the_server_could_not_parse_is_corrected(serve):
    server = serve()
    server.run(refusal("Failed", code="tool_use_failed", failed_generation="<oops"), "done")
    sent = [message["content"] for message in server.requests[1]["messages"][-2:]]
    assert sent == ["<oops", prompts.BAD_CALL]


LM_STUDIO = (
    "Trying to keep the first 9000 tokens. The model is loaded with context length of only 8192"
)


@pytest.mark.parametrize(
    "overflow",
    [
        Raw(
            f"event: error\ndata: {json.dumps({'message': LM_STUDIO})}\n\n",
            200,
            "text/event-stream",
        ),
        sse({"error": {"message": LM_STUDIO}}),
        Raw({"error": LM_STUDIO}),
        refusal("This model's maximum context length is 8192 tokens. You requested 9,900 tokens"),
        refusal("request (9100 tokens) exceeds the available context size (8192 tokens)", 500),
        refusal("prompt is too long: 9100 tokens > 8192 maximum"),
        refusal("Input length 9100 exceeds the maximum allowed input length of 8192 tokens", 422),
        refusal("Request too large on tokens per minute: Limit 8000, Requested 9100", 429),
        refusal(
            "Prompt contains 9100 tokens, too large for model with 8192 maximum context length"
        ),
        refusal("No", code="context_length_exceeded"),
        Raw("", 413),
    ],
)
@pytest.mark.slow
def test_overflow_is_recognised_and_remembered(serve, ws, overflow):
    put(ws, dict.fromkeys("ab", "1234567890" * 900))
    server = serve()
    ran = server.run(read("a"), overflow, read("b"), "done")
    assert ran.code == 0 and all("left out" in result for result in server.results())
    assert len(server.results()[1]) > 3000


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    "thought",
    [
        "<think>hm</think>\n",
        "<thinking>a > b</thinking>",
        "<thought>hm</thought>",
        "[THINK]hm[/THINK]",
        "\u25c1think\u25b7hm\u25c1/think\u25b7",
        "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>",
    ],
)
def test_thinking_in_the_text_is_no_part_of_the_answer(serve, thought, live):
    assert serve().run(thought + "Four.", live=live).out.split() == ["Response:", "Four."]


def test_a_closing_tag_alone_ends_thinking_unless_it_is_quoted(serve):
    server = serve()
    assert server.run("hm, so\n</think>\n\nFour.", flags=["-q"]).out == "Four.\n"
    for quote in ("It ends with `</think>`.", "Like so:\n```\n</think>\n```"):
        assert server.run(quote, flags=["-q"]).out == quote + "\n"


def test_it_needs_an_address(corral, ws):
    ran = corral("--backend", "openai", "task")
    assert ran.code == 2 and "--base-url" in ran.err


def test_a_json_schema_reaches_every_back_end_as_it_is(serve, corral, gemini, monkeypatch):
    schema = {
        "type": "object",
        "properties": {"max_n": {"anyOf": [{"type": "integer"}, {"$ref": "#/$defs/all"}]}},
        "$defs": {"all": {"const": "all"}},
        "additionalProperties": False,
    }
    declared = [types.FunctionDeclaration(name="count", parameters_json_schema=schema)]
    monkeypatch.setattr(available_functions, "function_declarations", declared)
    monkeypatch.setitem(function_map, "count", lambda working_directory, max_n: "three")
    server = serve()
    server.run(call("count", max_n=3), "done")
    assert server.requests[0]["tools"][0]["function"]["parameters"] == schema
    gemini.play("done")
    corral("task")
    assert schema in gemini.requests[0]["tools"][0]["functionDeclarations"][0].values()


def test_a_local_server_is_asked_for_its_context(serve, ws):
    put(ws, {"a": "1234567890" * 900})
    server = serve()
    listed = Raw({"data": [{"id": "some.gguf", "meta": {"n_ctx": 4096}}]})
    server.other_route = {"/v1/models": listed, "/api/ps": Raw({}), "/api/version": Raw({})}.get
    assert "context of 4096" in server.run(read("a"), "done").err


def test_a_limit_on_the_reply_is_no_overflow(serve):
    server = serve()
    less = refusal("`max_tokens` must be at most `4096`, which is less than the `context_window`")
    assert server.run(less, "done", flags=["--context-tokens", 99000]).code == 0
    assert ["max_tokens" in request for request in server.requests] == [True, False]


def test_the_room_for_a_reply_is_not_taken_for_the_size_of_the_request(serve, ws):
    put(ws, {"a": "1234567890" * 900})
    server = serve()
    too_much = refusal(
        "This endpoint's maximum context length is 131072 tokens. However, you requested about "
        "140172 tokens (9100 of text input, 131072 in the output)."
    )
    assert server.run(read("a"), too_much, "done").code == 0
    assert server.results() == ["1234567890" * 900]
    assert server.requests[-1]["max_tokens"] in range(100_000, 131072 - 9100)


@pytest.mark.parametrize(
    ("message", "goes_on_streaming"),
    [("the upstream stream was reset", True), ("Cannot use tools with stream", False)],
)
def test_a_servers_own_fault_is_no_complaint(serve, message, goes_on_streaming):
    server = serve()
    assert server.run(refusal(message, 500), "done", live=True).code == 0
    assert ("stream" in server.requests[1]) == goes_on_streaming


def test_a_plain_connection_is_not_used_twice(serve):
    """llama.cpp can close it after a stream, so a quick next request would break."""
    server = serve()
    assert server.run(read("a"), "done", live=True).code == 0
    assert [headers["Connection"] for headers in server.headers] == ["close", "close"]


ARGUMENTS = '{"directory": "."}'


def piece(arguments, **head):
    named = {"name": "get_files_info"} if head else {}
    return {"tool_calls": [{"index": 0, "function": named | {"arguments": arguments}, **head}]}


@pytest.mark.parametrize(
    "again",
    [
        {"delta": piece(ARGUMENTS)},
        {"delta": piece(ARGUMENTS, id="a")},
        {"delta": piece(ARGUMENTS, type="function")},
        {"message": piece(ARGUMENTS, id="a")},
    ],
)
def test_a_gateway_may_repeat_the_arguments_and_give_no_finish_reason(serve, again):
    server = serve()
    choices = [{"delta": piece(ARGUMENTS[:5], id="a")}, {"delta": piece(ARGUMENTS[5:])}, again]
    usage = {"usage": {"prompt_tokens": 9, "completion_tokens": 2}}
    step = sse(*({"choices": [choice]} for choice in choices), usage, "[DONE]")
    assert server.run(step, "done", live=True).err == ""
    (called,) = turns(server.requests[1])[0]["tool_calls"]
    assert called["function"]["arguments"] == ARGUMENTS


@pytest.mark.parametrize(
    "unreadable",
    [sse("{not JSON"), sse({"choices": [{"delta": {}}]})],
)
def test_after_a_stream_that_cannot_be_read_the_next_attempt_does_not_stream(serve, unreadable):
    server = serve()
    assert server.run(unreadable, read("a"), "done", live=True).code == 0
    assert [request["stream"] for request in server.requests] == [True, False, True]


def test_thinking_that_is_only_in_the_total_is_counted(serve):
    usage = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 905}
    answer = {"choices": [{"message": {"content": "Hi"}}], "usage": usage}
    usage["prompt_cache_hit_tokens"] = 64
    counted = serve().run(Raw(answer), flags=["--json"]).events[-1]["usage"]
    assert (counted["response_tokens"], counted["cached_tokens"]) == (805, 64)


def test_a_query_stays_last(serve):
    server = serve()
    server.check, server.other_route = (
        lambda *request: None,
        lambda path: None if "/chat/" in path else Raw({}),
    )
    address = f"{server.url}/openai/deployments/d?api-version=2026-01-01"
    assert server.run("done", flags=["--base-url", address]).code == 0
    assert server.paths == ["/openai/deployments/d/chat/completions?api-version=2026-01-01"]


def test_claude_gets_cache_marks_through_a_gateway_that_takes_them(serve):
    server, flags = serve(), ["--model", "anthropic/claude-sonnet-5"]
    server.run(read("a"), read("b"), refusal("Unknown field: cache_control"), "done", flags=flags)
    marks = [["cache_control" in str(m) for m in each["messages"]] for each in server.requests]
    assert marks[2:] == [[True, False, False, True, False, True], [False] * 6]
    server.run("done")
    assert "cache_control" not in str(server.requests[-1])


@pytest.mark.parametrize(
    "said", ["You have reached your session usage limit", "Usage limit reached for 5 hour"]
)
def test_a_limit_that_lasts_hours_is_not_retried(serve, said):
    ran = serve().run(refusal(said, 429))
    assert ran.code == 1 and "lasts for hours" in ran.err


def test_after_two_garbled_calls_the_next_attempt_does_not_stream(serve):
    server, garbled = serve(), streamed(piece('{"a{"a": 1}', id="a"))
    assert server.run(garbled, garbled, "done", live=True).code == 0
    assert [request["stream"] for request in server.requests] == [True, True, False]
