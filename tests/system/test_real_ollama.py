"""Opt-in tests on a real server and real models. tests/support/real_ollama.py sets them up."""

import os
import random
import socket

import pytest
from fake_server import call
from helpers import PROJECT, put

from backends.context import room_in

HOST, MODEL = os.environ.get("OLLAMA_HOST"), os.environ.get("CORRAL_MODEL")


@pytest.fixture
def real(corral, calculator, monkeypatch):
    assert HOST and MODEL, "run these through tests/support/real_ollama.py"
    monkeypatch.setenv("OLLAMA_HOST", HOST)
    return lambda *words, **options: corral(
        "--backend", "ollama", "--model", MODEL, *words, **options
    )


def results_of(ran, tool):
    found = [event for event in ran.events if event["type"] == "result" and event["name"] == tool]
    return "\n".join(event["response"]["result"] for event in found)


@pytest.fixture
def brief(monkeypatch):
    """The smallest model rambles when it is shown tools, so it is shown little else."""
    monkeypatch.setattr("prompts.system_prompt", "Answer in one word.")


@pytest.mark.ollama
def test_an_answer_with_its_usage(real, brief):
    end = real("--json", "What is the capital of France?").events[-1]
    assert end["status"] == "answered" and end["answer"].strip()
    assert end["usage"]["prompt_tokens"] > 100 and end["usage"]["response_tokens"] > 0


@pytest.mark.ollama
def test_a_streamed_answer_with_its_usage(real, brief):
    ran = real("--verbose", "What is the capital of France?", live=True)
    assert ran.code == 0 and ran.out.index("Response:") < ran.out.index("Prompt tokens:")
    assert "Prompt tokens: 0" not in ran.out


@pytest.mark.ollama
def test_the_errors(real, monkeypatch):
    assert "`ollama pull absent`" in real("--model", "absent", "hi").err
    assert "does not support tools" in real("--model", "no-tools", "hi").err
    assert "does not fit the model's context of 8192" in real("1 2 3 " * 20_000).err
    assert "context: " in real("--doctor").out
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{unused.getsockname()[1]}")
        assert "`ollama serve`" in real("hi").err


@pytest.mark.ollama
@pytest.mark.parametrize("backend", ["anthropic", "responses"])
def test_its_other_apis(real, brief, gemini, corral, backend):
    """The smallest model makes no call, so the history gets one from a scripted model."""
    there = ["--backend", backend, "--base-url", f"http://{HOST}/v1"]
    gemini.play(call("get_files_info", directory="pkg"), "Two files.")
    corral("List pkg")
    end = real(*there, "--json", "--continue", "What is the capital of France?").events[-1]
    assert end["status"] == "answered" and end["answer"].strip()
    assert end["usage"]["prompt_tokens"] > 100 and end["usage"]["response_tokens"] > 0
    ran = real(*there, "--verbose", "--effort", "low", "--continue", "And of Italy?", live=True)
    assert ran.code == 0 and ran.out.index("Response:") < ran.out.index("Prompt tokens:")
    assert "not found" in real(*there, "--model", "absent", "hi").err
    assert "does not support tools" in real(*there, "--model", "no-tools", "hi").err
    assert "does not fit the model's context" in real(*there, "1 2 3 " * 20_000).err
    assert "context: " in real(*there, "--doctor").out


@pytest.mark.real_model
def test_a_real_model_calls_a_coding_tool(real):
    ran = real("--json", "--max-iterations", 2, "Run main.py with the argument '3 + 7 * 2'")
    assert '"result": 17' in results_of(ran, "run_python_file")


@pytest.mark.real_model
def test_a_real_model_calls_an_ops_tool(real):
    task = "Search the runbooks for systemctl and summarise the recommended check"
    ran = real("--json", "--max-iterations", 2, "--tools", "ops", "-C", PROJECT / "runbooks", task)
    assert "systemctl status ssh" in results_of(ran, "search_notes")


@pytest.mark.real_model
def test_a_long_read_is_cut_to_fit_by_the_servers_own_count(real, calculator):
    put(calculator, {"data.txt": random.Random(1).randbytes(6000).hex(" ", 4)})
    ran = real("--json", "--max-iterations", 2, "--context-tokens", 1600, "Read the file data.txt")
    sizes = [event["prompt_tokens"] for event in ran.events if event["type"] == "reply"]
    assert results_of(ran, "get_file_content") and "Shortened" in ran.out
    assert sizes[0] + 100 < sizes[1] < room_in(1600)  # some of the file, and room for the reply
