"""Fixtures that start a scripted server of any kind, and point Corral at it."""

import pytest
from fake_anthropic import FakeAnthropic
from fake_gemini import FakeGemini
from fake_hosted import FakeHosted
from fake_ollama import FakeWholeOllama
from fake_responses import FakeResponses

from cli.flags import parse_arguments
from cli.settling import settle
from session.session import Session

KINDS = [FakeGemini, FakeWholeOllama, FakeHosted, FakeAnthropic, FakeResponses]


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
def work(corral, ws):
    """Plays some steps on a server, through the command line and with the full tool set."""

    def run(server, *steps, flags=("task",), **options):
        server.play(*steps)
        return corral("-C", ws, *server.flags, *flags, **options)

    return run


@pytest.fixture
def connect(ws):
    def backend(server, **changes):
        settings = settle(parse_arguments(server.flags))._replace(**changes)
        return Session(settings, None).backend

    return backend
