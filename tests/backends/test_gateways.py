"""Keys go where the user's environment says, and gateways' quirks cost no work."""

import io
import json
import os
import signal
import subprocess
import sys

import PIL.Image
import pytest
from fake_anthropic import FakeAnthropic, message
from fake_gemini import reply
from fake_hosted import FakeHosted, refusal, streamed, whole
from fake_responses import FakeResponses, response, said, stream_of
from fake_server import HANG, Raw, read, write
from helpers import PROJECT, journals, linux_only, put, wait_for

from cli.flags import parse_arguments
from cli.settling import settle
from main import run_agent
from session.session import Session


@pytest.mark.parametrize(
    ("kind", "model", "address", "path", "key"),
    [
        (FakeAnthropic, "claude-sonnet-5-6", "ANTHROPIC_BASE_URL", "", "ANTHROPIC_API_KEY"),
        (FakeAnthropic, "claude-sonnet-5-6", "ANTHROPIC_BASE_URL", "/", "ANTHROPIC_AUTH_TOKEN"),
        (FakeResponses, "gpt-6.2-sol", "OPENAI_BASE_URL", "/v1", "OPENAI_API_KEY"),
    ],
)
def test_a_gateway_in_the_environment_is_followed(
    start, corral, ws, monkeypatch, kind, model, address, path, key
):
    server = start(kind)
    server.play("done")
    monkeypatch.setenv(address, server.url + path)
    monkeypatch.setenv(key, "gw-8Hq2mZ7xLp")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: shop")
    assert corral("--model", model, "task").code == 0
    assert server.headers[-1]["Authorization"] == "Bearer gw-8Hq2mZ7xLp"
    assert (server.headers[-1].get("X-Team") == "shop") == (kind is FakeAnthropic)


def test_a_gateway_in_a_dotenv_is_not_followed_and_its_key_goes_nowhere(
    start, corral, ws, tmp_path, monkeypatch
):
    gateway, maker = start(FakeResponses), start(FakeResponses)
    monkeypatch.setattr("config.OPENAI_URL", maker.url)
    put(tmp_path, {".env": f"OPENAI_API_KEY=gw-8Hq2mZ7xLp\nOPENAI_BASE_URL={gateway.url}\n"})
    ran = corral("--model", "gpt-6.2-sol", "task")
    assert ran.code == 2 and "Export OPENAI_BASE_URL" in ran.err
    assert gateway.requests == maker.requests == []


@pytest.mark.parametrize(
    ("variable", "model"),
    [("CLAUDE_CODE_USE_BEDROCK", "claude-sonnet-5-6"), ("AZURE_OPENAI_ENDPOINT", "gpt-6.2-sol")],
)
def test_another_cloud_is_named_and_nothing_is_sent(
    start, corral, ws, monkeypatch, variable, model
):
    maker = start(FakeResponses)
    for name in ("ANTHROPIC", "OPENAI"):
        monkeypatch.setattr(f"config.{name}_URL", maker.url)
        monkeypatch.setenv(f"{name}_API_KEY", "sk-8Hq2mZ7xLp")
    monkeypatch.setenv(variable, "1")
    ran = corral("--model", model, "task")
    assert (ran.code, maker.requests) == (2, []) and "does not support" in ran.err


def test_an_address_that_ends_in_anthropic_works(start, work):
    server = start(FakeAnthropic)
    route = server.other_route
    server.other_route = lambda path: route(path.replace("/anthropic/", "/"))
    assert work(server, "done", flags=["--base-url", f"{server.url}/anthropic", "task"]).code == 0
    assert server.paths[-1] == "/anthropic/v1/messages"


def test_vertex_is_reached_through_the_sdk(gemini, corral, ws, tmp_path, monkeypatch):
    token = Raw({"access_token": "signed-in", "expires_in": 3600, "token_type": "Bearer"})
    login = {"type": "external_account", "audience": "a", "subject_token_type": "t"}
    login |= {"token_url": f"{gemini.url}/token", "credential_source": {"file": "subject"}}
    put(tmp_path, {"login.json": json.dumps(login), "subject": "me"})
    seen = []

    def answer(path, headers, data):
        seen.append((path, headers.get("Authorization"), headers.get("x-goog-api-key")))
        return token if path == "/token" else Raw(reply({"text": "done"}))

    gemini._answer = answer
    # The SDK would ask Google for the project's name.
    monkeypatch.setattr(
        "google.auth.external_account.Credentials.get_project_id", lambda *_, **__: "shop"
    )
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", gemini.url)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "missing.json"))
    assert "GOOGLE_CLOUD_PROJECT" in corral("task").err
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "shop")
    assert "gcloud auth" in corral("task").err and seen == []
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "login.json"))
    assert corral("task").code == 0
    path, authorization, key = seen[-1]
    assert "/projects/shop/locations/global/publishers/google/models/gemini-2.5-flash" in path
    assert (authorization, key) == ("Bearer signed-in", None)


def test_a_refused_prompt_is_left_out_of_the_next(start, work, corral, ws):
    server = start(FakeAnthropic)
    work(server, "first")
    refused = Raw(message(reason="refusal"))
    assert work(server, write("f", "x"), refused, flags=["-c", "FORBIDDEN"]).code == 1
    assert work(server, "fine", flags=["-c", "reworded"]).code == 0
    sent = json.dumps(server.requests[-1])
    assert "FORBIDDEN" not in sent and "first" in sent and "It had changed: f" in sent
    assert corral("-C", ws, "--undo").code == 0 and not (ws / "f").exists()


def test_commentary_is_no_answer(start, work):
    server = start(FakeResponses)
    remark = said("I'll read the tests first", "msg_0", "commentary")
    steps = stream_of(response(remark)), stream_of(response(remark, said("Fixed.")))
    assert work(server, *steps, flags=["-q", "task"]).out == "Fixed.\n"


def test_a_stream_goes_on_after_one_bad_argument(start, work):
    server = start(FakeHosted)
    bad = {"index": 0, "id": "a", "function": {"name": "write_file", "arguments": '{"file_'}}
    assert work(server, streamed({"tool_calls": [bad]}), "done", live=True).code == 0
    assert [request["stream"] for request in server.requests] == [True, True]


def test_later_pieces_of_calls_need_no_index(start, work, ws):
    server = start(FakeHosted)
    pieces = []
    for index, name in enumerate("ab"):
        head = {"name": "write_file", "arguments": f'{{"file_path": "{name}", '}
        pieces.append({"index": index, "id": name, "function": head})
        pieces.append({"function": {"arguments": '"content": "x"}'}})
    work(server, streamed(*({"tool_calls": [piece]} for piece in pieces)), "done", live=True)
    assert sorted(os.listdir(ws)) == ["a", "b"]


def test_an_id_that_the_gateway_refuses_is_shortened(start, work):
    server = start(FakeResponses)
    server.check = lambda *request: None
    call = {"type": "function_call", "id": "fc_" + "x" * 397, "call_id": "call_1"}
    call |= {"name": "get_files_info", "arguments": "{}"}
    too_long = refusal("Invalid 'input[2].id': string too long. Expected maximum length 64.")
    assert work(server, stream_of(response(call)), too_long, "done").code == 0
    sent = server.requests[-1]["input"][-2]
    assert (sent["id"][:3], len(sent["id"]), sent["call_id"]) == ("fc_", 64, "call_1")


def test_one_refused_image_costs_only_that_one(start, work, ws):
    server = start(FakeHosted)
    for name, width in (("a", 1), ("b", 2), ("c", 3)):
        data = io.BytesIO()
        PIL.Image.new("RGB", (width, 1)).save(data, "PNG")
        put(ws, {f"{name}.png": data.getvalue()})
    bad = refusal("Could not process image")
    ran = work(server, [read("a.png"), read("b.png")], bad, bad, read("c.png"), "done")
    sent = json.dumps(server.requests[-1])
    assert (ran.code, sent.count("data:image"), sent.count("server refused it")) == (0, 2, 1)


def test_the_full_set_learns_once_which_model_answers(gemini, work):
    rerouted = Raw(reply({"text": "done"}, model="gemini-3.5-flash-lite"))
    for _ in range(2):
        assert "Google answers" in work(gemini, rerouted).err
    first, second = (request["generationConfig"] for request in gemini.requests)
    assert "temperature" in first and "temperature" not in second and "thinkingConfig" in second


def test_room_is_made_before_the_price_doubles(start, work, ws):
    server = start(FakeResponses)
    large = response(said("done"), usage={"input_tokens": 100_000, "output_tokens": 1})
    server.play(stream_of(large))
    with Session(settle(parse_arguments(server.flags)), run_agent) as session:
        session.prompt("task")
        assert session.window.limit == 272_000


@pytest.mark.parametrize("cost", [0.0123, 0])
def test_a_gateways_own_cost_is_used(start, work, cost):
    answer = whole({"content": "done"})
    answer.body["usage"] = {"prompt_tokens": 9, "completion_tokens": 1, "cost": cost}
    end = work(start(FakeHosted), answer, flags=["--json", "task"]).events[-1]
    assert end["usage"]["cost_usd"] == cost


@linux_only
@pytest.mark.slow
def test_corral_ends_with_the_program_that_called_it(gemini, ws):
    gemini.play(HANG)
    code = f"import sys; sys.path[0] = {str(PROJECT)!r}; import client; client.run('task', {str(ws)!r})"
    with subprocess.Popen([sys.executable, "-c", code]) as caller:
        wait_for(lambda: gemini.requests)
        caller.send_signal(signal.SIGTERM)
    wait_for(lambda: '"status":"terminated"' in journals()[0].read_text())
