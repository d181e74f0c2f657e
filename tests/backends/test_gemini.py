import base64
import json

import pytest
from fake_gemini import KEY, error, reply
from fake_server import DROP, HANG, Raw, call, read, script, sse, write
from helpers import PROJECT, put

import config
from backends.gemini.backend import GeminiBackend
from runs.settings import Settings
from session.setup.models import context_tokens

BODIES = PROJECT.parent / "shared/gemini-replies"
TEXT = {"text": "half an answ"}
WRITES = {"functionCall": {"name": "write_file", "args": {"file_path": "f", "content": ""}}}


@pytest.fixture
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr("runs.stop.Cancellation.sleep", lambda _, seconds: waited.append(seconds))
    return waited


def quota(name, delay="7s", message="You exceeded your current quota"):
    return error(
        429,
        message,
        "RESOURCE_EXHAUSTED",
        {"violations": [{"quotaId": name}]},
        {"retryDelay": delay},
    )


def test_parallel_calls_are_answered_in_one_turn_with_ids_and_signatures(corral, gemini, ws):
    put(ws, {"a": "A"})
    gemini.play([read("a"), read("a"), call("nonsense")], "done")
    assert corral("task").code == 0
    _, asked, answered = gemini.requests[1]["contents"]
    assert base64.urlsafe_b64decode(asked["parts"][0]["thoughtSignature"]) in gemini.signers
    assert [part["functionResponse"]["id"] for part in answered["parts"]] == [
        "id-1-0",
        "id-1-1",
        "id-1-2",
    ]
    assert gemini.results() == ["A", "A", "Unknown function: nonsense"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bad", "attempts", "said"),
    [
        (Raw({}), 3, "empty reply"),
        (Raw(""), 3, "empty reply"),
        (Raw({"candidates": []}), 3, "empty reply"),
        (Raw({"candidates": [{"finishReason": "STOP"}]}), 3, "empty reply"),
        (Raw(reply()), 3, "empty reply"),
        (Raw(reply({"text": ""})), 3, "empty reply"),
        (Raw(reply({"text": "hm", "thought": True})), 3, "empty reply"),
        (Raw(reply({"fromTheFuture": 1})), 3, "empty reply"),
        (Raw(reply(reason="MALFORMED_FUNCTION_CALL", finishMessage="print(x)")), 4, "print(x)"),
        (Raw(reply(reason="MALFORMED_RESPONSE")), 4, "MALFORMED_RESPONSE"),
        (Raw(reply(WRITES, reason="OTHER")), 2, "OTHER"),
        (Raw(reply(TEXT, reason=None)), 2, "ended early"),
        (Raw("<html>", 200, "text/html"), 4, "cannot be read"),
        (Raw(b"\xff\xfe", 502, "text/html"), 9, "502"),
        (Raw({"candidates": 7}), 4, "cannot be read"),
        (DROP, 4, "broke"),
        (error(503, "high demand", "UNAVAILABLE"), 9, "high demand"),
        (error(500, "oops", "INTERNAL"), 4, "oops"),
        (quota("RequestsPerMinute"), 4, "per-minute"),
        (quota("InputTokensPerModelPerMinute"), 3, "too large"),
    ],
)
def test_a_passing_fault_is_retried_aloud_and_within_bounds(
    corral, gemini, ws, waits, bad, attempts, said
):
    put(ws, {"s.py": "open('log', 'a').write('x')"})
    gemini.play(script("s.py"), bad, "done")
    ran = corral("--sandbox", "off", "task")
    assert (ran.code, ran.err.count("Retrying"), (ws / "log").read_text()) == (0, 1, "x")
    assert gemini.requests[1] == gemini.requests[2]

    gemini.play(*[bad] * 10)
    ran = corral("task")
    (line,) = [line for line in ran.err.splitlines() if line.startswith("Error:")]
    assert (ran.code, ran.out, 10 - len(gemini.steps)) == (1, "", attempts)
    assert said in line and "None" not in line and not (ws / "f").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bad", "said"),
    [
        *[
            (Raw(reply(WRITES, reason=reason)), reason)
            for reason in (
                "SAFETY",
                "RECITATION",
                "SPII",
                "MAX_TOKENS",
                "CONTINUATION",
                "MISSING_THOUGHT_SIGNATURE",
                "TOO_MANY_TOOL_CALLS",
                "NO_IMAGE",
                "BRAND_NEW",
            )
        ],
        (Raw({"promptFeedback": {"blockReason": "BLOCKLIST"}}), "BLOCKLIST"),
        (
            error(400, "bad", "INVALID_ARGUMENT", {"reason": "API_KEY_INVALID"}),
            "key from the environment",
        ),
        (error(401, "unsupported", "UNAUTHENTICATED"), "key from the environment"),
        (error(400, "User location is not supported", "FAILED_PRECONDITION"), "location"),
        (error(429, "Your prepayment credits are depleted"), "credits"),
        (error(429, "Your project has exceeded its monthly spending cap."), "monthly spending cap"),
        (error(403, "disabled", "PERMISSION_DENIED"), "disabled"),
        (
            quota("RequestsPerDay"),
            f"midnight Pacific time; until then, use --model {config.FALLBACK_MODEL}",
        ),
        (quota("RequestsPerMinute", message="metric x, limit: 0, model y"), "no quota"),
        (quota("RequestsPerMinute", "67202s"), "1120 minutes"),
    ],
)
def test_a_lasting_fault_stops_at_once_with_one_line(corral, gemini, ws, waits, bad, said):
    gemini.play(bad)
    ran = corral("task")
    failure, how_to_resume = ran.err.splitlines()
    assert (ran.code, waits, len(gemini.requests)) == (1, [], 1)
    assert said in failure and "--resume" in how_to_resume and not (ws / "f").exists()


def test_a_per_minute_quota_is_waited_out_as_told(corral, gemini, ws, waits):
    gemini.play(quota("RequestsPerMinute", "34.4s"), "done")
    assert "in 35.4 s" in corral("task").err
    assert waits == [35.4]


def test_a_truncated_answer_is_shown_as_such(corral, gemini, ws):
    gemini.play(Raw(reply(TEXT, reason="MAX_TOKENS")))
    ran = corral("task")
    assert (ran.code, ran.out) == (1, "Response (truncated):\nhalf an answ\n")


@pytest.mark.slow
def test_a_server_that_never_answers_or_is_not_there(corral, gemini, ws, monkeypatch):
    monkeypatch.setattr(config, "REQUEST_SECONDS", 0.3)
    gemini.play(HANG, HANG, HANG)
    assert "timed out after 0.3 s (3 attempts)" in corral("task").err
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", "http://127.0.0.1:0")
    assert "Error: cannot connect" in corral("task").err


def test_only_the_default_model_falls_back(corral, gemini, ws):
    gone = error(404, "no longer available", "NOT_FOUND")
    gemini.play(call("get_files_info"), gone, call("get_files_info"), "done")
    ran = corral("--verbose", "task")
    assert config.FALLBACK_MODEL in ran.err and f"Model: {config.FALLBACK_MODEL}" in ran.out
    assert [config.MODEL in path for path in gemini.paths] == [True, True, False, False]
    gemini.play(gone)
    assert corral("--model", config.MODEL, "task").code == 1


def test_temperature_stops_once_a_later_model_answers(corral, gemini, ws):
    gemini.signers[b"sig"] = None
    part = {"functionCall": {"name": "get_files_info"}, "thoughtSignature": "c2ln"}
    gemini.play(Raw(reply(part, model="gemini-3.5-flash-lite")), "done")
    corral("task")
    assert [each.get("generationConfig", {}).get("temperature") for each in gemini.requests] == [
        0,
        None,
    ]


def test_refused_signatures_are_replaced_once(corral, gemini, ws):
    corrupt = error(400, "Corrupted thought signature.", "INVALID_ARGUMENT")
    gemini.play(call("get_files_info"), corrupt, corrupt)
    assert corral("task").code == 1
    assert "skip_thought_signature_validator" in json.dumps(gemini.requests[2])


def test_too_long_an_input_is_fitted_and_its_files_count_as_unread(act, gemini, ws):
    put(ws, {"old": "old text " * 1100, "new": "new text " * 100})
    too_long = error(
        400, "The input token count (200) exceeds the maximum number of tokens allowed (190)."
    )
    written = act(read("old"), read("new"), too_long, write("old", "x"))[-1]
    fitted = json.dumps(gemini.requests[3])
    assert "left out" in fitted and "new text " * 100 in fitted and "not read" in written


def test_other_variables_of_the_sdk_change_nothing(corral, gemini, ws, monkeypatch):
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "false")
    monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", "http://127.0.0.1:0")
    monkeypatch.setenv("GOOGLE_API_KEY", "another-key")
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:0")
    gemini.play("done")
    assert corral("task").code == 0
    assert gemini.headers[0]["x-goog-api-key"] == KEY


def test_an_overload_is_outlasted_for_two_minutes(corral, gemini, ws, waits, monkeypatch):
    monkeypatch.setattr(config, "RETRY_WAIT_SECONDS", 1)
    gemini.play(*[error(503, "high demand", "UNAVAILABLE")] * 8, "done")
    ran = corral("task")
    assert ran.code == 0 and ran.err.count("Retrying in") == 8
    assert 120 < sum(waits) < 160 and len(set(waits)) == 8


def test_each_kind_of_bad_reply_has_its_own_count(corral, gemini, ws):
    malformed = Raw(reply(reason="MALFORMED_FUNCTION_CALL"))
    gemini.play(malformed, malformed, Raw(reply()), "done")
    assert corral("task").code == 0


def test_a_rerouted_model_gets_one_notice_and_its_own_advice(corral, gemini, ws):
    gemini.signers[b"sig"] = None
    part = {"functionCall": {"name": "get_files_info"}, "thoughtSignature": "c2ln"}
    gemini.play(*[Raw(reply(part, model=config.FALLBACK_MODEL))] * 2, quota("RequestsPerDay"))
    notice, failure, _ = corral("task").err.splitlines()
    assert f"for {config.MODEL} with {config.FALLBACK_MODEL}" in notice
    assert f"quota for {config.FALLBACK_MODEL}" in failure and "--model" not in failure
    gemini.play(Raw(reply(TEXT, model=f"{config.MODEL}-preview-09-2025")))
    assert corral("task").err == ""


def test_a_request_larger_than_the_quota_is_fitted_at_once(act, ws, waits):
    put(ws, {"f": "1234567890" * 900})
    over = quota("InputTokensPerMinute", message="metric: x_input_token_count, limit: 6000")
    assert "left out" in act(read("f"), over)[0] and not waits


def test_an_answer_streams_once_and_a_broken_stream_is_no_answer(corral, gemini, ws):
    gemini.play(
        sse(reply(TEXT, reason=None)), sse(reply(TEXT, reason=None), '{"cand'), "the whole answer"
    )
    ran = corral("task", live=True)
    assert "stream" in gemini.paths[0] and ran.err.count("Retrying") == 2
    assert ran.out.endswith("\nResponse:\nthe whole answer\n") and ran.out.count("whole") == 1
    assert len(gemini.requests[-1]["contents"]) == 1


@pytest.mark.parametrize(
    ("model", "given", "known"),
    [(None, None, 1_048_576), (None, 9000, 9000), ("gemma-4-31b-it", None, None)],
)
def test_the_context_size_that_usage_is_shown_against(model, given, known):
    settings = Settings._make([None] * len(Settings._fields))._replace(context_tokens=given)
    assert context_tokens(GeminiBackend(None, model), settings) == known


PUBLIC_BODIES = {
    "call-id-signature.json": "Calling function: lookup_refund_policy",
    "calls-parallel-2.5.json": "Calling function: best_language_to_learn",
    "calls-parallel-same-name.json": "Calling function: generate_topic",
    "unexpected-tool-call.json": "Calling function: list_files",
    "text-cached-tokens.json": "I have recorded a tree",
    "error-400-bad-key.json": "Error: Gemini rejected the API key",
    "error-400-context-too-long.json": "Error: the task does not fit",
    "error-403-service-disabled.json": "Error: Gemini denied the key",
    "error-404-retired-model.json": "takes over",
    "error-404-unknown-model.json": "takes over",
    "error-429-requests-per-day.json": "Error: the daily quota",
    "error-429-requests-per-minute.json": "Retrying in 35.4 s",
    "error-429-tokens-per-minute.json": "Retrying in 49",
    "error-503-high-demand.json": "high demand",
    "malformed-function-call.json": "Retrying: Gemini's reply was unusable",
    "max-tokens-no-parts.json": "Error: the reply was truncated",
    "max-tokens-partial-text.json": "Response (truncated):\nThe capital of France is",
    "other-no-content.json": "Retrying: Gemini's reply ended early",
    "safety-empty-content.json": "Error: Gemini stopped its reply (SAFETY)",
    "stream-call-then-empty-text.sse": "Calling function: get_user_country",
    "stream-thoughts-then-call.sse": "Calling function: now",
    "stream-text-signature-last.sse": "Alice (age 30) living at 123 Main St",
    "stream-error-midway.sse": "499 CANCELLED",
    "stream-prompt-blocked.sse": "Error: Gemini blocked the prompt",
    "stream-recitation.sse": "Error: Gemini stopped its reply (RECITATION)",
}


@pytest.mark.skipif(
    not BODIES.is_dir(), reason="the public reply bodies are not beside the project"
)
@pytest.mark.parametrize(("name", "said"), PUBLIC_BODIES.items())
def test_public_reply_bodies(corral, gemini, ws, waits, name, said):
    body, streamed = (BODIES / name).read_bytes(), name.endswith(".sse")
    for piece in body.split(b'"thoughtSignature": "')[1:]:
        gemini.signers[base64.urlsafe_b64decode(piece.split(b'"')[0])] = None
    status = int(name.split("-")[1]) if name.startswith("error") else 200
    gemini.play(Raw(body, status, "text/event-stream" if streamed else "application/json"), "done")
    ran = corral("task", live=streamed)
    assert said in ran.out + ran.err and "Calculating the Days" not in ran.out
    assert ran.code == said.startswith(("Error", "Response (truncated)"))


def unfinished(text):
    return Raw(reply({"text": text}, reason="CONTINUATION", continuationToken="dG9rZW4="))


def test_a_long_reply_goes_on_within_the_limits(work, gemini):
    end = work(
        gemini, unfinished("One, "), unfinished("two, "), "three", flags=["--json", "task"]
    ).events[-1]
    assert (end["answer"], end["usage"]["requests"], end["usage"]["prompt_tokens"]) == (
        "One, two, three",
        3,
        300,
    )
    assert [each.get("continuationToken") for each in gemini.requests] == [
        None,
        "dG9rZW4=",
        "dG9rZW4=",
    ]
    for flags, count, status in [([], 9, "truncated"), (["--max-tokens", 200], 2, "max_tokens")]:
        ran = work(gemini, *[unfinished("on")] * count, flags=[*flags, "--json", "task"])
        assert ran.events[-1]["status"] == status and not gemini.steps
