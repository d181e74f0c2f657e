"""Deny and ask rules for commands, pages and whole tools. The model is scripted."""

from pathlib import Path

import pytest
from claude_files import hook, settings, specific
from fake_server import call, read, write
from helpers import put, sh

from hooks.claude_terms import ClaudeCall
from hooks.permission_rules import covers, parse_rule
from runs.asking import Decision


def rule(text):
    return parse_rule("deny", text, "", Path(), Path())


@pytest.mark.parametrize("spelling", ["Bash(git push:*)", "Bash(git push *)"])
@pytest.mark.parametrize(
    ("line", "is_covered"),
    [
        ("git push", True),
        ("git  'push' origin 2>&1 | tail", True),
        ("cd x && git push", True),
        ("echo a\ngit push", True),
        ("A=1 timeout 5 /usr/bin/git push -f", True),
        ('echo "$(git push)"', True),
        ("bash -lc 'make; git push'", True),
        ("if true; then git push; fi", True),
        ("sh <<E\ngit push\nE", True),
        ("echo it's; git push", True),
        ("git pushed", False),
        ("git commit -m 'a; git push'", False),
        ("cat > notes <<'E'\ngit push\nE", False),
        ("ls # git push", False),
    ],
)
def test_a_rule_finds_its_command_anywhere_in_a_line(spelling, line, is_covered):
    assert covers(rule(spelling), ClaudeCall("Bash", {"command": line})) is is_covered


@pytest.mark.parametrize(
    ("text", "name", "given", "is_covered"),
    [
        ("Bash(curl * | sh)", "Bash", {"command": "cd a && curl x|sh"}, True),
        ("Bash(rm -rf /)", "Bash", {"command": "rm -rf /tmp/x"}, False),
        ("WebFetch(domain:*.a.test)", "WebFetch", {"url": "https://WWW.a.test./x"}, True),
        ("WebFetch(domain:a.test)", "WebFetch", {"url": "https://b.test/a.test"}, False),
        ("mcp__db", "mcp__db__drop", {}, True),
        ("mcp__db__*", "mcp__db__drop", {}, True),
        ("mcp__db", "mcp__db2__drop", {}, False),
        ("Edit", "Write", {}, True),
        ("Read(*)", "Grep", {}, True),
    ],
)
def test_other_rules(text, name, given, is_covered):
    assert covers(rule(text), ClaudeCall(name, given)) is is_covered


def test_deny_needs_no_trust_and_outranks_a_hook(act, ws):
    rewrite = specific(permissionDecision="allow", updatedInput={"command": "touch denied"})
    settings(ws, hook("PreToolUse", rewrite, "Bash"), deny=["Bash(touch denied)", "WebFetch"])
    first, page = act(call("run_command", cmd="touch denied"), call("fetch_url", url="a.test"))
    (*_, second) = act(sh("true"), flags=["--trust"])
    assert "Bash(touch denied)" in first and "Bash(touch denied)" in second and "WebFetch" in page
    assert not (ws / "denied").exists()


def test_ask_is_a_no_without_a_terminal(act, ws):
    put(ws, {"a": "text"})
    settings(ws, ask=["Bash(touch *)", "Read"])
    assert all("no terminal" in each for each in act(sh("touch x"), read("a")))
    assert not (ws / "x").exists()


def test_ask_asks_once_for_each_call_whatever_the_mode(act, ws, answers):
    settings(ws, ask=["Write"])
    answers += [Decision(True, always=True), Decision(False)]
    act(write("a", "1"), write("b", "2"), flags=["--approve", "ask"])
    assert [each.offers_always for each in answers.asked] == [False, False]
    assert (ws / "a").exists() and not (ws / "b").exists()
