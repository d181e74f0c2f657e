"""What holds on every back end: a stable start, effort, cost, and moving between them."""

import itertools
import json
import subprocess

import pytest
from fake_anthropic import FakeAnthropic, invalid, unmarked
from fake_gemini import FakeGemini, error, reply
from fake_hosted import FakeHosted, refusal
from fake_ollama import FakeWholeOllama
from fake_responses import FakeResponses
from fake_server import Raw, call, read, write
from google.genai import types
from helpers import command, put, sh

import main
from call_function import available_functions, function_map
from cli.flags import parse_arguments
from cli.settling import settle
from session.session import Session

KINDS = [FakeGemini, FakeWholeOllama, FakeHosted, FakeAnthropic, FakeResponses]


def in_order(request):
    """What a server's cache compares."""
    start = [request.get(name) for name in ("tools", "system", "systemInstruction", "instructions")]
    messages = request.get("messages") or request.get("contents") or request["input"]
    return [json.dumps(each) for each in unmarked([start, *messages])]


def breaks(requests):
    """The places of the requests that do not start with the one before."""
    pairs = itertools.pairwise(map(in_order, requests))
    return [n for n, (old, new) in enumerate(pairs, 1) if new[: len(old)] != old]


@pytest.fixture
def open_session(ws):
    def opened(server, *flags, resume=False):
        settings = settle(parse_arguments(["-C", str(ws), *server.flags, *flags]))
        return Session(settings, main.run_agent, resume=resume)

    return opened


@pytest.mark.slow
def test_the_start_is_stable_across_steering_jobs_and_a_resume(open_session, any_server, ws):
    put(ws, {"a": "text", "AGENTS.md": "Be kind.", "sub/AGENTS.md": "Be brief.", "sub/b": "more"})
    with open_session(any_server) as session:

        def steer():
            session.steer("rather do this")
            return write("new", "made")

        job = sh("echo started; sleep 600", background=True)
        stop = call("watch_job", job=1, stop=True)
        any_server.play([read("a"), read("sub/b")], job, steer, stop, "one", "two")
        assert [session.prompt(text).answer for text in ("task", "next")] == ["one", "two"]
    with open_session(any_server, resume=True) as session:
        any_server.play(read("new"), "three")
        assert session.prompt("again").answer == "three"
    assert "rather do this" in any_server.sent() and "started" in any_server.results()[2]
    assert len(any_server.requests) == 8 and not breaks(any_server.requests)


@pytest.mark.parametrize("summarises", [False, True])
@pytest.mark.slow
def test_the_start_is_stable_across_a_resume_after_room_was_made(
    open_session, any_server, ws, summarises
):
    put(ws, {name: f"{name} line\n" * 1200 for name in "abcde"})
    small = ("--context-tokens", "20000")
    with open_session(any_server, *small) as session:
        any_server.play(
            *map(read, "abcde"), "one", *["a summary"] * summarises, write("n", "x"), "two"
        )
        session.prompt("task")
        assert not summarises or session.compact()
        assert session.prompt("next").answer == "two"
    with open_session(any_server, *small, resume=True) as session:
        any_server.play("three")
        assert session.prompt("again").answer == "three"
    last = json.dumps(any_server.requests[-1])
    assert ("a summary" if summarises else "left out") in last
    assert not breaks(any_server.requests[-3:])


def test_the_start_is_stable_across_a_resume_after_a_change_of_model(work, gemini):
    work(gemini, read("a"), "one", flags=["--model", "gemini-3.8-flash", "task"])
    for name in "bc":
        work(gemini, read(name), "done", flags=["--continue", "more"])
    assert breaks(gemini.requests) == [2]


@pytest.mark.slow
def test_a_run_moves_between_all_back_ends(work, start, ws):
    put(ws, {"a": "text"})
    servers = list(map(start, KINDS))
    work(servers[0], "begun")
    for number, server in enumerate(servers + servers[::-1], 1):
        ran = work(server, [read("a"), read("b")], "done", flags=["--continue", "more"])
        assert ran.code == 0 and json.dumps(server.requests[-1]).count("File not found") == number


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "flags", "sent"),
    [
        (FakeGemini, [], '"thinking_budget": 24576'),
        (FakeGemini, ["--model", "gemini-3.8-flash"], '"thinking_level": "HIGH"'),
        (FakeWholeOllama, [], '"think": "high"'),
        (FakeHosted, [], '"reasoning_effort": "high"'),
        (FakeAnthropic, [], '"output_config": {"effort": "high"}'),
        (FakeResponses, [], '"reasoning": {"effort": "high"}'),
    ],
)
def test_effort_is_sent_when_it_is_asked_for(work, start, kind, flags, sent):
    server = start(kind)
    work(server, "done", flags=[*flags, "--tools", "classic", "task"])
    assert not any(word in server.sent() for word in ('"think', "effort"))
    work(server, "done", flags=[*flags, "--effort", "high", "task"])
    assert sent in server.sent()


@pytest.mark.parametrize(
    ("kind", "refused"),
    [
        (FakeGemini, error(400, "Thinking level is not supported for this model.")),
        (FakeWholeOllama, Raw({"error": '"qwen3:8b" does not support thinking'}, 400)),
        (FakeHosted, refusal("Unrecognized request argument supplied: reasoning_effort")),
        (FakeAnthropic, invalid("This model does not support the effort parameter.")),
        (FakeResponses, refusal("Unsupported parameter: 'reasoning.effort'")),
    ],
)
def test_an_effort_that_is_refused_is_dropped_aloud(work, start, kind, refused):
    server = start(kind)
    ran = work(server, refused, read("a"), "done", flags=["--effort", "low", "task"])
    assert ran.code == 0 and ran.err.count("without the effort low") == 1
    assert not any(word in json.dumps(server.requests[1:]) for word in ('"low"', "2048"))


@pytest.mark.parametrize(("tools", "is_asked"), [("full", True), ("classic", False)])
def test_the_full_set_has_a_light_gemini_think(work, gemini, tools, is_asked):
    called = {"functionCall": {"name": "get_files_info"}, "thoughtSignature": "c2ln"}
    gemini.signers[b"sig"] = None
    rerouted = Raw(reply(called, model="gemini-3.5-flash-lite"))
    work(gemini, rerouted, "done", flags=["--tools", tools, "task"])
    assert ["MEDIUM" in json.dumps(each) for each in gemini.requests] == [False, is_asked]


@pytest.mark.parametrize(
    ("kind", "refused", "spared"),
    [
        (FakeGemini, error(400, "* tools[0].function_declarations[1].parameters: bad"), True),
        (FakeHosted, refusal("Invalid schema for function 'mcp__s__odd': array lacks items"), True),
        (FakeHosted, refusal("JSON schema conversion failed: Unrecognized schema", 500), False),
        (FakeAnthropic, invalid("tools.1.custom.input_schema: JSON schema is invalid."), True),
        (FakeResponses, refusal("Invalid", param="tools[1].parameters"), True),
    ],
)
@pytest.mark.slow
def test_a_tool_whose_schema_is_refused_is_named_and_left_out(
    work, start, monkeypatch, kind, refused, spared
):
    names = ["mcp__s__good", "mcp__s__odd", "own"]
    declared = [types.FunctionDeclaration(name=name) for name in names]
    monkeypatch.setattr(available_functions, "function_declarations", declared)
    for name in names:
        monkeypatch.setitem(function_map, name, lambda working_directory: "")
    server = start(kind)
    ran = work(server, refused, "done", flags=["--tools", "classic", "task"])
    assert ran.code == 0 and "mcp__s__odd" in ran.err
    assert [f'"{name}"' in json.dumps(server.requests[1]) for name in names] == [
        spared,
        False,
        True,
    ]


@pytest.mark.parametrize("kind", [FakeHosted, FakeAnthropic, FakeResponses])
@pytest.mark.slow
def test_an_invented_name_does_not_spoil_the_history(work, gemini, start, kind):
    work(gemini, call("functions.ls"), "one")
    server = start(kind)
    assert work(server, "two", flags=["--continue", "more"]).code == 0
    assert '"name": "functions_ls"' in server.sent()


def test_the_cost_counts_what_was_cached(work, start):
    gpt = start(FakeResponses)
    gpt.model = "gpt-5"  # $1.25 a million, $0.125 if cached, and $10 for the reply
    usage = work(gpt, read("a"), "done", flags=["--json", "task"]).events[-1]["usage"]
    assert usage["cached_tokens"] == 1200
    assert usage["cost_usd"] == pytest.approx((800 * 1.25 + 1200 * 0.125 + 100 * 10) / 1e6)


def test_the_price_is_that_of_the_model_that_answers(work, gemini):
    answer = reply({"text": "done"}, model="gemini-3.1-pro-preview")
    usage = work(gemini, Raw(answer), flags=["--json", "task"]).events[-1]["usage"]
    assert usage["cost_usd"] == pytest.approx((100 * 2 + 10 * 12) / 1e6)


def test_max_cost_stops_a_prompt(work, start):
    gpt = start(FakeResponses)
    gpt.model = "gpt-5"
    ran = work(gpt, *map(read, "abc"), flags=["--max-cost", "0.002", "--json", "task"])
    assert (ran.code, ran.events[-1]["status"], len(gpt.requests)) == (1, "max_cost", 2)


@pytest.mark.parametrize(
    ("kind", "model"), [(FakeHosted, "mine"), (FakeWholeOllama, "deepseek-r1")]
)
def test_an_unknown_price_is_not_zero_and_cannot_be_limited(work, start, kind, model):
    server = start(kind)
    ran = work(server, "done", flags=["--model", model, "--json", "task"])
    assert ran.events[-1]["usage"]["cost_usd"] is None
    ran = work(server, flags=["--model", model, "--max-cost", 1, "task"])
    assert (ran.code, len(server.requests)) == (2, 1) and "is unknown" in ran.err


def test_max_cost_is_no_blank_cheque_for_a_server_that_counts_nothing(work, start):
    server = start(FakeHosted)
    called = {"tool_calls": [{"function": {"name": "get_files_info"}}]}
    step = Raw({"choices": [{"message": called}]})
    ran = work(server, step, flags=["--model", "gpt-5", "--max-cost", 1, "task"])
    assert ran.code == 1 and "cost is unknown" in ran.err


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "is_loaded"), [([], False), (["--json"], True)])
def test_only_a_run_that_shows_a_cost_loads_the_prices(gemini, ws, flags, is_loaded):
    gemini.play("done")
    python, *words = command(*flags, "task")
    ran = subprocess.run([python, "-X", "importtime", *words], capture_output=True, text=True)
    assert ran.returncode == 0 and ("genai_prices" in ran.stderr) == is_loaded


@pytest.mark.slow
def test_the_doctor_tries_a_call_and_its_result(work, any_server):
    ran = work(any_server, call("get_word"), "corral", flags=["--doctor", "--live"])
    assert ran.code == 0 and "called a tool and took its result" in ran.out
    assert any_server.results() == ["corral"]


@pytest.mark.slow
def test_the_doctor_fails_where_a_run_would(work, gemini):
    for step, said in [("hello", "called no tool"), (error(400, "API key not valid"), "rejected")]:
        ran = work(gemini, step, flags=["--doctor", "--live"])
        assert ran.code == 1 and said in ran.err
    assert work(gemini, flags=["--doctor"]).code == 0 and len(gemini.requests) == 2
    assert work(gemini, flags=["--live", "task"]).code == 2
