"""What holds for a request to any back end: silence, size, proxies, hanging up, corrections."""

import contextlib
import itertools
import json
import select
import socket
import socketserver
import threading
import time

import pytest
from fake_gemini import reply
from fake_server import HANG, Raw, event, read, write

import config
import prompts
from runs.stop import Cancellation

LISTING = '{"name": "get_files_info", "arguments": {"directory": "."}}'


@pytest.fixture(params=["gemini", "ollama"])
def server(request, monkeypatch, ws):
    monkeypatch.setenv("CORRAL_BACKEND", request.param)
    server = request.getfixturevalue(request.param)

    def piece(text, is_last=False):
        if request.param == "gemini":
            return event(reply({"text": text}, reason="STOP" if is_last else None))
        return json.dumps({"message": {"content": text}, "done": is_last}) + "\n"

    server.piece = piece
    return server


@pytest.mark.slow
def test_the_limit_is_on_silence_and_a_silent_reply_is_streamed_next(server, corral):
    def slowly():
        for n in range(12):
            time.sleep(0.1)
            yield server.piece("word ", is_last=n == 11)

    server.play(HANG, Raw(slowly(), 200, "text/event-stream"))
    ran = corral("--request-seconds", 0.9, "task")
    assert (ran.code, ran.out.count("word"), ran.err.count("timed out after 0.9 s")) == (0, 12, 1)
    assert "stream" in server.paths[1] or server.requests[1]["stream"]


def test_cancelling_closes_the_connection(server, corral, monkeypatch):
    def check(self):
        if server.requests:
            raise KeyboardInterrupt

    monkeypatch.setattr(Cancellation, "check", check)
    server.play(HANG)
    assert corral("task").code == 130 and server.hung_up.wait(30)


@pytest.mark.parametrize("is_text", [True, False])
def test_an_endless_reply_is_refused(server, corral, monkeypatch, is_text):
    monkeypatch.setattr(config, "MAX_REPLY_CHARS", 5000)
    monkeypatch.setattr(config, "MAX_REPLY_BYTES", 2**23 if is_text else 2**20)
    if is_text:
        server.play(Raw(itertools.repeat(server.piece("word " * 200)), 200, "text/event-stream"))
    else:
        server.play(Raw(itertools.repeat(" " * 2**16)))
    ran = corral("task", live=is_text)
    assert ran.code == 1 and f"limit of {'5000 characters' if is_text else '1 MiB'}" in ran.err


def test_deeply_nested_arguments_are_refused(server, corral):
    server.play(*[write("f", json.loads("[" * 300 + "]" * 300))] * 3)
    ran = corral("task")
    assert ran.code == 1 and "Error: the model's call had arguments nested more than 50" in ran.err


def test_a_socks_proxy_works(server, corral, monkeypatch):
    port, asked = int(server.url.rpartition(":")[2]), []

    class Socks(socketserver.BaseRequestHandler):
        """Leads every connection to the scripted server."""

        def handle(self):
            near = self.request
            near.recv(99)
            near.sendall(b"\5\0")
            asked.append(near.recv(999))
            near.sendall(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
                while data := (ready := select.select([near, far], [], [])[0][0]).recv(2**16):
                    (far if ready is near else near).sendall(data)

    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks)
    proxy.daemon_threads = True
    threading.Thread(target=proxy.serve_forever, args=(0.005,), daemon=True).start()
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")
    for name in ("GOOGLE_GEMINI_BASE_URL", "OLLAMA_HOST"):
        monkeypatch.setenv(name, "http://model.invalid")
    server.play("through the proxy")
    ran = corral("-q", "task")
    proxy.shutdown()
    proxy.server_close()
    assert ran.out == "through the proxy\n" and b"model.invalid" in asked[0]


@pytest.mark.parametrize(
    ("text", "correction"),
    [
        (
            f"```json\n{LISTING}\n```\nThen I know more.",
            prompts.CALL_IN_TEXT,
        ),
        (f"First the files: <tool_call>{LISTING}</tool_call>", prompts.CALL_IN_TEXT),
        ("<function=get_files_info>\n</function>\n</tool_call> Then I know.", prompts.CALL_IN_TEXT),
    ],
)
def test_a_call_in_the_text_is_corrected(corral, ollama, ws, text, correction):
    ollama.play(text, read("f"), "done")
    ran = corral("--backend", "ollama", "task")
    assert ran.out == " - Calling function: get_file_content\nResponse:\ndone\n"
    assert [each["content"] for each in ollama.requests[1]["messages"][-2:]] == [text, correction]
    assert len(ollama.requests[2]["messages"]) == 4


def test_corrections_are_bounded(server, corral):
    server.play(*(f"Try {n}: <tool_call>{LISTING}</tool_call> now." for n in range(9)))
    ran = corral("task")
    assert len(server.requests) == 3 and "although the model wrote a call" in ran.err


@pytest.mark.parametrize(
    "answer",
    [
        "I fixed it. Let me know if you need more.",
        "It is in a.py. I'll fix it if you like.",
        "Shall I go on? I will edit b.py next, once you agree.",
        "Let me check what I found: the sum is wrong.\n\nI mended it, and the tests pass.",
        "Let me summarise:\n- a.py is mended\n- the tests pass",
        "Understood. I'll use tabs from now on.",
        'The comment says "I will fix this".',
        f"A call looks like this:\n```json\n{LISTING}\n```",
        f"The log holds `<tool_call>{LISTING}</tool_call>`.",
        f"Let's look at the format. A call is written so:\n```\n{LISTING}\n```\nIt has two keys.",
        "To finish, you need to run the migration.",
    ],
)
def test_a_true_answer_costs_no_more_requests(corral, gemini, ws, answer):
    gemini.play(answer)
    ran = corral("-q", "Fix it.")
    assert (ran.out, ran.err) == (answer + "\n", "")
