"""Which back end, address and key a run gets. Nothing here connects to a maker."""

import pytest
from fake_anthropic import FakeAnthropic
from fake_gemini import KEY
from fake_hosted import FakeHosted
from fake_server import Raw, read
from helpers import put, sh

import config
from cli.console import Console
from cli.dialogue import Dialogue
from cli.flags import parse_arguments
from cli.settling import settle
from cli.slash_commands import commands_of
from runs.events import Events, Report
from runs.stop import Stop
from session.setup.keys import Keys
from session.setup.models import choose_model, switch_model
from workspace.secrets.masking import Masker

KEYS = {f"{name}_API_KEY": f"{name}-7f3a9c1e5b" for name in ("ANTHROPIC", "OPENAI", "CORRAL")}
GATEWAY = "https://gateway.example/v1"


@pytest.fixture
def chosen(monkeypatch, ws):
    """The back end, the address and whose key it gets, after some flags and /model lines."""
    monkeypatch.delenv("GOOGLE_GEMINI_BASE_URL")

    def choose(flags, *switches, has=("ANTHROPIC", "OPENAI", "CORRAL", "GEMINI")):
        for name in has:
            monkeypatch.setenv(f"{name}_API_KEY", f"{name}-7f3a9c1e5b")
        settings = settle(parse_arguments(flags.split()))
        keys = Keys(Masker(), Events(Masker()))
        now = first = choose_model(settings, keys)
        for words in switches:
            now = switch_model(words, now, first, settings, keys)
        return now.backend, now.address, now.key and now.key.value.partition("-")[0]

    return choose


CLAUDE = ("anthropic", config.ANTHROPIC_URL, "ANTHROPIC")
GPT = ("responses", config.OPENAI_URL, "OPENAI")
GEMINI = ("gemini", config.GEMINI_URL, "GEMINI")


@pytest.mark.parametrize(
    ("flags", "switches", "expected"),
    [
        ("", [], GEMINI),
        ("--model claude-opus-5", [], CLAUDE),
        ("--model gpt-6-sol", [], GPT),
        ("--model o3", [], GPT),
        ("--backend anthropic", [], CLAUDE),
        ("--backend ollama --model gpt-oss:20b", [], ("ollama", None, "CORRAL")),
        ("", ["claude-opus-5"], CLAUDE),
        ("", ["responses"], GPT),
        ("--model claude-opus-5", ["gemini-3.8-flash"], GEMINI),
        ("--model claude-opus-5", ["ollama qwen3:8b"], ("ollama", None, None)),
        (f"--backend openai --base-url {GATEWAY}", ["claude-x"], ("openai", GATEWAY, "CORRAL")),
        (f"--backend openai --base-url {GATEWAY}", ["anthropic claude-x"], CLAUDE),
        (f"--backend anthropic --base-url {GATEWAY}", ["gpt-6-sol"], GPT),
        (f"--backend anthropic --base-url {GATEWAY}", ["gpt-6-sol", "claude-x"], ("anthropic", GATEWAY, "CORRAL")),
    ],
)  # fmt: skip
def test_each_key_goes_where_it_belongs(chosen, flags, switches, expected):
    assert chosen(flags, *switches) == expected


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://api.anthropic.com/v1/", "ANTHROPIC"),
        ("https://API.anthropic.com:443", "ANTHROPIC"),
        ("http://api.anthropic.com/v1", None),
        ("api.anthropic.com/v1", None),
        ("https://api.anthropic.com:8443/v1", None),
        ("https://api.anthropic.com.gateway.example/v1", None),
        ("https://api.anthropic.com@gateway.example/v1", None),
        ("https://generativelanguage.googleapis.com/v1", None),
    ],
)
def test_a_makers_key_is_for_its_own_address_alone(chosen, url, key):
    assert chosen(f"--backend anthropic --base-url {url}", has=["ANTHROPIC", "GEMINI"])[2] == key


def test_a_named_back_end_takes_the_one_key_that_is_there(chosen):
    chat = f"--backend openai --base-url {config.OPENAI_URL}"
    assert chosen(chat, has=["OPENAI"])[2] == "OPENAI"
    assert chosen("--backend anthropic", has=["CORRAL"])[2] == chosen(chat, has=[])[2] == "CORRAL"


def test_a_back_end_that_a_name_chose_takes_no_other_key(chosen):
    with pytest.raises(Stop, match="ANTHROPIC_API_KEY environment variable not set"):
        chosen("--model claude-opus-5", has=["CORRAL", "OPENAI", "GEMINI"])


def test_with_only_another_makers_key_the_error_says_what_to_type(chosen):
    with pytest.raises(Stop, match=f"(?s)^GEMINI_API_KEY env.*--model {config.OPENAI_MODEL}"):
        chosen("", has=["OPENAI"])


def test_only_the_users_own_files_choose_a_back_end(chosen, tmp_path):
    put(tmp_path, {"home/.config/corral/.env": "CORRAL_MODEL=gpt-6-sol"})
    assert chosen("") == GPT and chosen("--backend anthropic") == CLAUDE
    put(tmp_path, {".env": "CORRAL_MODEL=claude-opus-5"})
    with pytest.raises(Stop, match="cannot choose a back end"):
        chosen("")


def test_a_makers_key_is_masked_and_kept_from_commands_and_gateways(work, start, ws, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEYS["ANTHROPIC_API_KEY"])
    put(ws.parent, {".env": f"OPENAI_API_KEY={KEYS['OPENAI_API_KEY']}"})
    put(ws, {"notes": f"{KEYS['ANTHROPIC_API_KEY']} and {KEYS['OPENAI_API_KEY']}"})
    claude = start(FakeAnthropic)
    assert work(claude, read("notes"), sh("env | grep -c _API_KEY"), "done").code == 0
    assert "7f3a9c1e5b" not in claude.sent() + "".join(map(str, claude.headers))
    assert claude.results()[0].count("[masked:") == 2 and "0" in claude.results()[1]


def test_no_key_follows_a_redirect(work, start, any_server, monkeypatch):
    monkeypatch.setenv("CORRAL_API_KEY", KEY)
    other = start(FakeHosted)
    moved = Raw("", 307, headers={"Location": f"{other.url}/v1/chat/completions"})
    assert work(any_server, moved).code == 1 and not other.requests


def test_a_conversation_lists_switches_and_tells_its_cost(session, start, gemini):
    claude = start(FakeAnthropic)
    opened = session(*claude.flags)
    conversation = Dialogue(opened, Console(as_json=True), commands_of(opened))
    claude.play(read("a"), "one", "three")
    gemini.play("two")
    for line in ("/model", "task", "/model gemini-3.8-flash", "/effort low", "/model", "more"):
        conversation.handle(line)
    assert (opened.settings.backend, opened.settings.base_url) == ("gemini", None)
    for line in ("/effort default", "/model anthropic", "again", "/usage"):
        conversation.handle(line)
    said = "\n".join(event.text for event in opened.heard if isinstance(event, Report))
    assert "offers: claude-opus-5-6, claude-sonnet-5-6" in said
    assert "offers: gemini-3.8-flash\n" in said and "LOW" in gemini.sent()
    assert "4 requests" in said and "about $0.0" in said and "effort" not in claude.sent()
