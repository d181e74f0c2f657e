import json

import pytest
from fake_gemini import KEY
from fake_ollama import FakeWholeOllama, lines
from fake_server import Call, Raw, call, read, sse, write
from helpers import put

import config
import prompts
from backends.ollama.address import ollama_url

LISTING = '{"name": "get_files_info", "arguments": {"directory": "."}}'


@pytest.fixture
def local(corral, ollama, ws):
    def run(*steps, flags=(), **options):
        ollama.play(*steps)
        return corral(*ollama.flags, *flags, "the task", **options)

    return run


def failure(status, message):
    return Raw({"error": {"message": message, "type": "api_error"}}, status)


@pytest.mark.parametrize("live", [False, True])
def test_a_whole_job(local, ollama, ws, live):
    ran = local(
        [write("a", "A"), write("b", "B")], read("a"), "All done.", flags=["--verbose"], live=live
    )
    assert ran.code == 0 and ran.out.count("All done.") == 1 and "300 prompt tokens" in ran.out
    assert (ws / "b").read_text() == "B" and ollama.results()[2] == "A"
    assert (ollama.requests[0]["model"], ollama.requests[0]["stream"]) == ("qwen3:8b", live)


def test_only_its_own_key_goes_there_and_never_through_a_proxy(
    local, ollama, gemini, ws, monkeypatch
):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:0")
    monkeypatch.setenv("HTTP_PROXY", gemini.url)
    put(ws, {"f": KEY})
    assert local(read("f"), "done").code == 0
    assert (
        KEY not in ollama.sent() + str(ollama.headers[0])
        and "Authorization" not in ollama.headers[0]
    )
    monkeypatch.setenv("CORRAL_API_KEY", "server-key")
    local("done", flags=["--base-url", f"{ollama.url}/v1"])
    assert ollama.headers[-1]["Authorization"] == "Bearer server-key" and not gemini.requests


def test_a_run_moves_from_one_back_end_to_the_other(local, corral, gemini, ollama):
    local(write("a", "A"), "one")
    gemini.play(read("a"), "two")
    assert corral("--continue", "more").code == 0
    assert local("three", flags=["--continue"]).code == 0
    assert ollama.results() == gemini.results() and len(ollama.results()) == 2


@pytest.mark.parametrize(
    "mistake",
    [
        "",
        Call("get_files_info", '{"directory": '),
        Call("get_files_info", "[1]"),
        '<tool_call>{"name": "get_',
        failure(500, "error parsing tool call"),
    ],
)
def test_a_mistake_gets_a_correction_and_a_bounded_retry(local, ollama, mistake):
    assert local(mistake, read("f"), "done").code == 0
    assert ollama.requests[1]["messages"][-1]["content"].startswith("Your ")
    assert "temperature" not in ollama.sent()
    assert "Your " not in json.dumps(ollama.requests[2]["messages"][1:])
    assert local(*[mistake] * 5).code == 1 and len(ollama.steps) == 2


def test_an_unknown_tool_is_told_the_known_ones(local, ollama):
    local(call("ls"), "done")
    assert ollama.results()[0].startswith("Unknown function: ls. The functions are: get_files_info")


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    ("text", "is_call"),
    [
        (LISTING, True),
        (f"<tool_call>[{LISTING}]</tool_call>", True),
        (f"```json\n{LISTING}\n```", True),
        (f"<think>hm</think>\n<tool_call>\n{LISTING}\n</tool_call>", True),
        (f"You could send {LISTING}", False),
        ('{"name": "Ada"}', False),
        ("[1, 2]", False),
    ],
)
def test_a_message_that_is_nothing_but_a_call_is_one(local, text, is_call, live):
    called = " - Calling function: get_files_info\nResponse:\ndone\n"
    assert local(text, "done", live=live).out == (called if is_call else f"Response:\n{text}\n")


def test_a_call_in_text_needs_approval_too(local, ws):
    text = json.dumps({"name": "write_file", "arguments": {"file_path": "f", "content": "x"}})
    assert (
        "Denied" in local(text, "done", flags=["--approve", "ask"]).err and not (ws / "f").exists()
    )


@pytest.mark.parametrize("told", [4096, None])
def test_the_history_is_fitted_oldest_first(local, ollama, ws, told):
    ollama.context = told
    put(ws, {name: f"{name} words " * 450 for name in ("one", "two", "six")})
    ran = local(read("one"), read("two"), read("six"), write("one", "x"), "done")
    fitted = ollama.requests[3]["messages"]
    assert fitted[1]["content"] == "the task" and len(fitted) == 8
    assert "left out" in fitted[3]["content"] and fitted[7]["content"] == "six words " * 450
    assert "4096 tokens" in ran.err and "OLLAMA_CONTEXT_LENGTH" in ran.err
    assert (ws / "one").read_text() != "x"


def test_another_server_has_no_limit_unless_it_is_given_one(local, ollama, ws):
    ollama.is_ollama = False
    put(ws, {"f": "1234567890" * 1000})
    elsewhere = ["--base-url", f"{ollama.url}/v1"]
    assert local(read("f"), "done", flags=elsewhere).err == ""
    assert "Shortened" in local(read("f"), "done", flags=[*elsewhere, "--context-tokens", 4000]).err


def test_a_task_that_cannot_fit_is_never_sent(local, ollama):
    ran = local(flags=["--context-tokens", 200])
    assert ran.code == 1 and "does not fit" in ran.err and not ollama.requests


def test_a_reply_to_a_prompt_that_was_cut_is_not_used(local, ollama, ws):
    ollama.context = 4096
    put(ws, {"f": "words " * 600})
    cut = Raw({"choices": [{"message": {"content": "nonsense"}}], "usage": {"prompt_tokens": 4096}})
    assert (
        local(read("f"), cut, "done").out.endswith("done\n") and "left out" in ollama.results()[0]
    )


@pytest.mark.parametrize(
    ("bad", "remedy"),
    [
        (failure(404, "model 'qwen3:8b' not found"), "ollama pull qwen3:8b"),
        (failure(400, "x does not support tools"), "ollama pull"),
        (failure(401, "no"), "CORRAL_API_KEY"),
        (Raw("404 page not found", 404), "--base-url"),
    ],
)
def test_a_lasting_fault_gets_one_line_with_its_remedy(work, start, bad, remedy):
    ran = work(start(FakeWholeOllama), bad)
    assert ran.code == 1 and remedy in ran.err.splitlines()[0]


def test_a_server_that_is_not_running(local, corral, ollama, monkeypatch):
    for trial in ("try_confinement", "try_toolchains"):  # slow, and tested elsewhere
        monkeypatch.setattr(f"cli.commands.doctor.{trial}", lambda *_: "")
    assert "has qwen3:8b; context: 32768" in corral("--doctor", "--backend", "ollama").out
    ollama.close()
    assert "`ollama serve`" in corral("--backend", "ollama", "task").err.splitlines()[0]
    assert "`ollama serve`" in corral("--doctor", "--backend", "ollama").out


def test_a_stream_that_ends_early_is_no_answer(local):
    half = {"choices": [{"delta": {"content": "half "}}]}
    assert (
        local(sse(half), sse(half, {"error": {"message": "crashed"}}), sse(half), live=True).code
        == 1
    )


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", config.OLLAMA_URL),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":8080", "http://localhost:8080/v1"),
        ("box:1", "http://box:1/v1"),
        ("https://box/", "https://box/v1"),
        ("[::]:2", "http://[::1]:2/v1"),
    ],
)
def test_ollama_host_as_people_set_it(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert ollama_url(None) == url


def test_a_page_that_does_not_fit_says_where_to_read_on(local, ollama, ws):
    ollama.context = 4096
    put(ws, {"f": "1234567890" * 900})
    local(read("f", offset=5), "done")
    shown, _, hint = ollama.results()[0].partition("\n[...")
    assert hint.endswith(f"start_line=1, offset={5 + len(shown)}.") and len(shown) > 1000


def test_a_gateway_is_sent_nothing_and_its_user_is_told_the_back_end(corral, ollama, ws):
    ollama.is_ollama = False
    ran = corral("--backend", "ollama", "--base-url", f"{ollama.url}/v1", "task")
    assert ran.code != 0 and not ollama.requests
    assert f"use --backend openai --base-url {ollama.url}/v1" in ran.err


def test_a_correction_shows_the_reply_that_it_is_about(local, ollama):
    local(Call("write_file", '{"file_path": oops'), "done")
    shown, correction = ollama.requests[1]["messages"][-2:]
    assert (shown["role"], correction["role"]) == ("assistant", "user")
    assert '{"file_path": oops' in shown["content"]


def test_a_context_that_is_smaller_than_given_is_noticed(local, ollama, ws):
    ollama.context = 4096
    put(ws, {"f": "1234567890" * 900})
    ran = local(read("f"), "done", flags=["--context-tokens", 32000])
    assert "only 4096" in ran.err and "left out" in ollama.results()[0]


def test_a_gemini_model_in_the_env_file_is_not_sent_to_ollama(corral, ollama, ws, tmp_path):
    put(tmp_path, {".env": "CORRAL_MODEL=gemini-3.8-flash"})
    ollama.play("done")
    assert corral("--backend", "ollama", "task").code == 0
    assert ollama.requests[0]["model"] == "qwen3:8b"


class TestItsOwnApi:
    @pytest.fixture
    def ollama(self, monkeypatch):
        server = FakeWholeOllama()
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        yield server
        server.close()
        assert not server.refusals

    def test_a_stock_install_gets_room_for_real_files(self, local, ollama, ws):
        put(ws, {"f": "1234567890" * 900})
        ran = local([read("f"), write("g", "a\u2028b")], "done", flags=["--verbose"])
        assert (ran.code, ollama.results()[0]) == (0, "1234567890" * 900)
        assert "200 prompt tokens" in ran.out and (ws / "g").read_text("utf-8") == "a\u2028b"
        last = ollama.requests[-1]
        assert last["options"].keys() == {"num_ctx", "num_predict"} and not last["truncate"]
        assert last["messages"][2]["thinking"] == "Hm, a call."

    @pytest.mark.parametrize(
        ("server", "shown", "flags", "asked"),
        [
            (4096, {}, [], 16384),
            (32768, {}, [], 32768),
            (4096, {"parameters": "stop x\nnum_ctx    6000"}, [], 6000),
            (4096, {"model_info": {"llama.context_length": 8192}}, [], 8192),
            (4096, {}, ["--context-tokens", 20000], 20000),
            (4096, {}, ["--context-tokens", 90000], 40960),
        ],
    )
    def test_the_context_that_is_asked_for(self, local, ollama, server, shown, flags, asked):
        ollama.context, ollama.shown = server, ollama.shown | shown
        ran = local("done", flags=flags)
        assert ollama.requests[0]["options"]["num_ctx"] == asked
        assert ("only 40960" in ran.err) == (90000 in flags)

    def test_a_cloud_model_has_its_whole_context(self, local, ollama, ws):
        put(ws, dict.fromkeys("abc", "1234567890" * 900))
        ran = local([read(name) for name in "abc"], "done", flags=["--model", "big:cloud"])
        assert ran.err == "" and "num_ctx" not in ollama.requests[0]["options"]

    def test_a_reply_that_thinking_used_up_is_tried_without(self, local, ollama):
        assert local(lines({"thinking": "hm"}, reason="length"), read("f"), "done").code == 0
        assert [request.get("think") for request in ollama.requests] == [None, False, None]

    def test_an_error_in_mid_stream(self, local, ollama):
        broken = Raw('{"error": "error parsing tool call"}\n', 200, "application/x-ndjson")
        assert local(broken, "done").code == 0
        assert ollama.requests[1]["messages"][-1]["content"] == prompts.BAD_CALL

    def test_less_context_is_asked_for_when_memory_is_short(self, local, ollama):
        assert local(failure(500, "model requires more system memory (9 GiB)"), "done").code == 0
        assert [each["options"]["num_ctx"] for each in ollama.requests] == [16384, 8192]


@pytest.mark.parametrize(
    "said",
    [
        "XML syntax error on line 8: element <function> closed by </parameter>",
        "expected element type <function> but have <parameter>",
        "failed to parse JSON: unexpected end of JSON input",
        "invalid character ']' after object key:value pair",
        "EOF",
    ],
)
@pytest.mark.parametrize("status", [200, 500])
def test_each_error_of_a_call_parser_gets_the_correction(work, start, said, status):
    server = start(FakeWholeOllama)
    assert work(server, Raw({"error": said}, status), "done").code == 0
    assert server.requests[1]["messages"][-1]["content"] == prompts.BAD_CALL


def test_a_call_that_leaks_in_tags_is_never_the_answer(work, start):
    server = start(FakeWholeOllama)
    leak = "The file contains it.\n<function=get_files_info>\n</function>\n</tool_call>"
    assert work(server, leak, "done").out.endswith("done\n")
    assert server.requests[1]["messages"][-1]["content"] == prompts.CALL_IN_TEXT
    assert work(server, leak, leak, leak).code == 1


@pytest.mark.parametrize(
    ("model", "fault", "advice"),
    [
        ("big", Raw({"error": "model requires more system memory (40 GiB)"}, 500), "smaller model"),
        ("big:cloud", Raw({"error": "unauthorized", "signin_url": "x"}, 401), "ollama signin"),
    ],
)
def test_what_no_retry_can_mend_gets_its_advice(work, start, model, fault, advice):
    flags = ["--model", model, "--context-tokens", 8192, "task"]
    ran = work(start(FakeWholeOllama), fault, flags=flags)
    assert ran.code == 1 and advice in ran.err
