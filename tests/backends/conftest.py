"""Fixtures that start a scripted server of any kind, and point Corral at it."""

import pytest
from fake_gemini import FakeGemini
from fake_hosted import FakeHosted
from fake_ollama import FakeWholeOllama

from cli.flags import parse_arguments
from cli.settings import settle
from session.session import Session

KINDS = [FakeGemini, FakeWholeOllama, FakeHosted]


def flags_for(server):
    if isinstance(server, FakeGemini):
        return []
    backend = "ollama" if server.is_ollama else "openai"
    return ["--backend", backend, "--base-url", f"{server.url}/v1"]


@pytest.fixture
def start(gemini):
    servers = []

    def started(kind):
        servers.append(gemini if kind is FakeGemini else kind())
        return servers[-1]

    yield started
    for server in servers:
        server.close()
    assert not any(server.refusals for server in servers)


@pytest.fixture(params=KINDS)
def any_server(request, start):
    return start(request.param)


@pytest.fixture
def connect(ws):
    def backend(server, **changes):
        settings = settle(parse_arguments(flags_for(server)))._replace(**changes)
        return Session(settings, None).backend

    return backend
