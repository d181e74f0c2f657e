"""Work that outgrows the model's context, on a scripted model."""

import itertools
import json
import os

import pytest
from fake_hosted import refusal, whole
from fake_server import Raw, read, script, write
from google.genai import types
from helpers import journals, put

import prompts
from backends import context
from backends.protocol import Reply
from call_function import call_function
from runs.events import Call
from runs.history import text_of, user_text
from runs.repeats import Repeats
from runs.run import plain_run
from turns.compaction import as_sent, compact

TASK = "Keep  these words,\nexactly: d\u00e9j\u00e0 vu."
PAGE = "def rate(amount):\n    return amount * 2\n" * 30


@pytest.fixture
def work(corral, ollama, ws):
    """Plays the steps, and answers each request for a summary with `summary`."""

    def run(*steps, summary="I read many files.", tokens=4096, words=(TASK,)):
        ollama.context = tokens
        ollama.play(*steps)
        said = whole({"content": summary}) if isinstance(summary, str) else summary
        ollama.complaint = lambda body: None if "tools" in body else said
        return corral(*ollama.flags, "--json", "--max-iterations", 999, *words)

    put(ws, {f"{n}.py": PAGE for n in range(9)})
    return run


def reads(count):
    return [read(f"{n % 9}.py", offset=n) for n in range(count)]


def turns_of(ollama):
    return [body["messages"] for body in ollama.requests if "tools" in body]


def of_type(ran, kind):
    return [event for event in ran.events if event["type"] == kind]


@pytest.mark.slow
def test_500_turns_in_16000_tokens(work, ollama, monkeypatch):
    """The server itself checks that each call has its response."""
    texts_measured, count = [0] * 502, context.tokens_in

    def counting(text):
        texts_measured[501 - len(ollama.steps)] += 1
        return count(text)

    monkeypatch.setattr(context, "tokens_in", counting)
    ran = work(write("new.py", PAGE), *reads(499), "done", tokens=16000)
    sent = turns_of(ollama)
    assert ran.code == 0 and len(sent) == 501
    assert max(ollama.sizes) < 3 * 16000  # bytes; code has about four to a token
    assert all(TASK in messages[1]["content"] for messages in sent)
    assert "I read many files." in sent[-1][1]["content"] and "new.py" in sent[-1][1]["content"]
    assert 3 < len(of_type(ran, "compact")) == len(ollama.requests) - 501 < 15
    only_grew = [after[: len(before)] == before for before, after in itertools.pairwise(sent)]
    assert sum(only_grew) > 450
    assert 0 < sum(texts_measured[300:500]) < 1.2 * sum(texts_measured[100:300])


@pytest.mark.slow
@pytest.mark.parametrize("summary", [refusal("broken", 500), refusal("no", 400), ""])
def test_work_goes_on_when_the_summary_fails(work, ollama, summary):
    ran = work(*reads(45), "done", summary=summary)
    recap = turns_of(ollama)[-1][1]["content"]
    assert ran.code == 0 and TASK in recap and "get_file_content" in recap
    assert "without a summary" in ran.out and max(ollama.sizes) < 3.5 * 4096


@pytest.mark.slow
def test_resume_replay_and_undo_are_whole_across_a_summary(work, ollama, corral, ws):
    put(ws, {"ok.py": ""})
    first = work(write("new.py", "x"), read("ok.py"), *reads(30), "one")
    assert of_type(first, "compact") and journals()[0].read_text().count("amount * 2") > 800
    ran = work(write("0.py", "blind"), "two", words=["--continue", "--check", "ok.py", "More."])
    recap = turns_of(ollama)[-1][1]["content"]
    assert ran.code == 0 and TASK in recap and "I read many files." in recap
    assert "More." not in recap and (ws / "0.py").read_text() == PAGE
    run = ran.events[-1]["run"]
    assert corral("--undo", run).code == 0 and not (ws / "new.py").exists()
    assert len(of_type(corral("--json", "--replay", run), "call")) == 33


def test_one_large_write_does_not_strand_the_run(work, ollama, ws):
    ran = work(write("big.py", PAGE * 20), write("big.py", "blind"), "done")
    assert ran.code == 0 and (ws / "big.py").read_text() == PAGE * 20
    assert "left out" in turns_of(ollama)[1][2]["tool_calls"][0]["function"]["arguments"]
    assert not of_type(ran, "compact")


def test_a_prompt_that_never_fitted_does_not_strand_the_next(work, ollama):
    assert work(words=["word " * 9000]).events[-1]["status"] == "context"
    ran = work("done", words=["--continue", "Less."])
    assert ran.code == 0 and "1 of your earlier prompts" in ran.out
    assert turns_of(ollama)[-1][-1]["content"] == "Less."


def test_a_reply_that_had_no_room_gets_more(work, ollama):
    ran = work(*reads(4), whole({"content": "half"}, "length"), "done")
    assert ran.code == 0
    assert ollama.requests[-1]["max_tokens"] > ollama.requests[4]["max_tokens"]


def test_gemini_is_summarised_too(corral, gemini, ws):
    put(ws, {f"{n}.py": PAGE for n in range(9)})
    said = {"content": {"parts": [{"text": "I read."}]}, "finishReason": "STOP"}
    gemini.complaint = lambda body: None if "tools" in body else Raw({"candidates": [said]})
    gemini.play(*reads(30), "done")
    assert corral("--context-tokens", 4096, "--max-iterations", 99, TASK).code == 0
    assert "I read." in gemini.requests[-1]["contents"][0]["parts"][0]["text"]


def test_compacting_on_request(ws):
    class Summariser:
        def reply(self, request):
            assert "amount * 2" in text_of(request.messages[0]) and not request.tools
            return Reply(user_text("The gist."), "scripted")

    put(ws, {"f": PAGE})
    run, history = plain_run(), [user_text(TASK)]
    run.transcript.messages, run.transcript.pinned = history, {"from AGENTS.md": "Use tabs."}
    assert not compact(Summariser(), run)
    reading = types.Part.from_function_call(name="get_file_content", args={"file_path": "f"})
    history += [types.Content(role="model", parts=[reading]), call_function(reading.function_call)]
    history.append(types.Content(role="model", parts=[types.Part(text="done")]))
    before = json.dumps([each.model_dump() for each in history])
    assert compact(Summariser(), run)
    recap, answer = map(text_of, as_sent(run))
    assert all(text in recap for text in (TASK, "Use tabs.", "The gist.", prompts.RECAP))
    assert answer == "done" and json.dumps([each.model_dump() for each in history]) == before


@pytest.mark.slow
def test_a_failing_run_that_differs_only_by_chance_is_a_loop(corral, gemini, ws):
    put(ws, {"t.py": "import tempfile; raise SystemExit(f'{tempfile.mkdtemp()} {object()}')"})
    gemini.play(*[script("t.py")] * 5)
    assert corral("--json", "task").events[-1]["status"] == "loop"


@pytest.mark.parametrize(
    ("output", "is_loop"),
    [
        ("tmp_path = PosixPath('/tmp/pytest-of-ada/pytest-{n}/test_a0') in {n}.5s", True),
        (r"C:\Users\ada\AppData\Local\Temp\{hex}\f at 0x0000{hex}", True),
        ("12:00:0{n} Thing@{hex} pid={n}1 took {n}ms on 127.0.0.1:5000{n}", True),
        ("thread 'a' (1{n}) panicked; duration_ms: {n}.1; =={n}==ERROR; seed: {n}", True),
        ("{n} tests failed", False),
        ("a.py:{n}: expected 0x{n}", False),
    ],
)
def test_what_counts_as_the_same_result(output, is_loop):
    repeats = Repeats()
    for n in range(3):
        warning = repeats.note(
            Call("run_command", {}, None, "execute"),
            output.format(n=n, hex=os.urandom(4).hex()),
            [],
        )
    assert bool(warning) == is_loop


def test_attached_files_are_cut_only_as_far_as_needed_and_then_count_as_unread(work, ollama, ws):
    put(ws, {"a.txt": "1234567890" * 200})
    too_long = refusal("request (2500 tokens) exceeds the available context size (2048 tokens)")
    ollama.is_ollama = False
    words = ["--base-url", f"{ollama.url}/v1", "Shorten @a.txt"]
    work(too_long, write("a.txt", "blind"), "done", words=words)
    note = turns_of(ollama)[1][1]["content"]
    assert "left out" in note and len(note) > 800 and (ws / "a.txt").read_text() != "blind"


@pytest.mark.slow
def test_nested_instructions_stay_pinned_across_a_resume(work, ollama, ws):
    rules = "Name things plainly.\n" * 550
    put(ws, {"sub/AGENTS.md": rules, "sub/f": "x"})
    flags = ["-C", ws, "--context-tokens", 16000]
    work(read("sub/f"), "one", tokens=16000, words=[*flags, TASK])
    ran = work(
        *reads(150), read("sub/f"), "two", tokens=16000, words=[*flags, "--continue", "More."]
    )
    sent = json.dumps(turns_of(ollama)[-1])
    assert of_type(ran, "compact") and sent.count("[Instructions from sub/AGENTS.md") == 1
    assert 300 < sent.count("Name things plainly.") < 550 and "used up the room" not in ran.out


def test_a_note_that_repeats_a_prompt_is_still_a_note():
    transcript = plain_run().transcript
    transcript.messages.append(user_text(TASK))
    transcript.add_text(TASK)
    assert [transcript.origin(0), transcript.origin(1)] == ["person", "corral"]


def test_a_repeated_batch_of_any_size_is_a_loop(corral, gemini, ws):
    put(ws, dict.fromkeys("abcdefg", "x"))
    gemini.play(*[[read(name) for name in "abcdefg"]] * 30)
    assert corral("--json", "-C", ws, "task").events[-1]["status"] == "loop"
    assert len(gemini.requests) == 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tools", "turns", "warned_in"), [("full", 100, [96]), ("classic", 20, [])]
)
def test_the_full_set_has_100_turns_and_a_warning(corral, gemini, ws, tools, turns, warned_in):
    gemini.play(*(read(f"{n}") for n in range(101)))
    assert f"within {turns} iterations" in corral("--tools", tools, "task").err
    last = [json.dumps(body["contents"][-1]) for body in gemini.requests]
    assert len(last) == turns
    assert [n for n, text in enumerate(last, 1) if "Turns left" in text] == warned_in
