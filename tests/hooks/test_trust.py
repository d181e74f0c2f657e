"""corral.toml, trust, and what the model gains by editing the set-up. The model is scripted."""

from pathlib import Path

import pytest
from claude_files import SETTINGS, hook, settings
from fake_server import read, write
from helpers import commit, linux_only, program, put, sh

import client
from cli.flags import parse_arguments
from cli.settling import settle
from hooks.hook_scripts import digests_of_scripts
from mcp_tools.specs import servers_for
from runs.asking import Decision

GUARD = ".claude/hooks/guard.sh"


class Person:
    def __init__(self, ws):
        self._ws = ws
        self.asked = []

    def start(self, *flags, says=None):
        """With no answer, there is no terminal."""

        def ask(question):
            self.asked.append(question.text)
            return Decision(says)

        arguments = parse_arguments(["-C", str(self._ws), *flags, "task"])
        return settle(arguments, None if says is None else ask)


@pytest.fixture
def person(ws):
    return Person(ws)


def toml(ws, text):
    put(ws, {"corral.toml": text})


def test_what_tightens_holds_at_once_and_the_rest_waits(person, ws):
    toml(ws, 'approve = "ask"\nmax-cost = 2\nprotect = "a"\ncheck = "make"\nallow-host = "a.test"')
    got = person.start()
    assert (got.approve, got.max_cost, got.protect) == ("ask", 2, ("a",))
    assert (got.check, got.allow_host) == (None, ())
    assert "not used: check, allow-host of corral.toml" in got.notices[0]
    assert person.start("--trust").check == ("make",) and person.start().check is None


def test_one_question_shows_it_all_and_returns_for_what_is_new(person, ws):
    toml(ws, 'check = "make"\nhide = "a"')
    settings(ws, hook("Stop", "one\ntwo \x1b[2K"))
    assert not person.start(says=False).team.hooks
    assert person.start(says=True).team.hooks and person.start().check == ("make",)
    assert 'check = "make"' in person.asked[1] and "one\n      | two \\x1b[2K" in person.asked[1]
    assert "hide" not in person.asked[1]
    toml(ws, '# a comment\ncheck = ["make"]\nhide = ["a", "b"]\nallow-network = true')
    got = person.start(says=False)
    assert got.check == ("make",) and not got.allow_network
    assert "allow-network" in person.asked[2] and "make" not in person.asked[2]


def test_strict_means_stricter_than_the_user_s_own_settings(person, ws):
    mine = 'approve = "read-only"\nmax-cost = 1\nprotect = "mine"\nhide = "mine"\nplan = true'
    put(Path.home(), {".config/corral/config.toml": mine})
    toml(ws, 'approve = "ask"\nmax-cost = 2\nprotect = "ours"\nplan = false')
    got = person.start("--hide", "flag")
    assert (got.approve, got.max_cost, got.plan) == ("read-only", 1, True)
    assert got.protect == ("mine", "ours") and got.file_rules.hides(ws, ws / "mine")
    assert person.start("--trust", "--max-cost", "3")._asdict().items() >= {
        ("approve", "ask"),
        ("max_cost", 3),
    }


@pytest.mark.parametrize(
    "line", ['backend = "ollama"', 'base-url = "http://a.test"', 'model = "claude-sonnet-4-5"']
)
def test_no_trust_lets_a_project_choose_a_back_end(line, person, ws):
    toml(ws, line)
    got = person.start("--trust")
    assert (got.backend, got.base_url, got.model) == ("gemini", None, None)
    assert "cannot choose a back end" in got.notices[0]


@pytest.mark.parametrize("line", ["trust = true", "chek = 1", '[workspace."/"]', "a = "])
def test_a_wrong_line_is_named(line, corral, ws):
    toml(ws, line)
    ran = corral("-C", ws, "task")
    assert ran.code == 2 and "corral.toml" in ran.err


def test_a_project_s_server_gets_no_key_and_stays_confined(person, ws, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "made-up-value")
    toml(
        ws,
        '[mcp_servers.a]\ncommand = "a"\nsandbox = "off"\n'
        '[mcp_servers.b]\ncommand = "b"\nargs = ["${MY_TOKEN}"]\n[mcp_servers.c]\ncommand = "c"',
    )
    assert servers_for(person.start()) == ([], [])
    (spec,), notices = servers_for(person.start("--trust"))
    assert (spec.name, spec.is_from_workspace, len(notices)) == ("c", True, 2)


def test_what_guards_is_lifted_only_by_trust(person, ws):
    toml(ws, 'check = "make"\nmax-cost = 5\nallow-network = true')
    put(ws, {".geminiignore": "a"})
    settings(ws, hook("PreToolUse", "guard"), deny=["Bash"])
    person.start(says=True)
    toml(ws, 'check = "true"\nmax-cost = 4')
    put(ws, {".geminiignore": "a\n!a"})
    settings(ws, hook("PreToolUse", "guard"), disableAllHooks=True)
    for got in (person.start(), person.start(says=False)):
        assert (got.check, got.max_cost, got.allow_network) == (("make",), 4, False)
        assert got.team.rules and got.team.hooks and got.file_rules.hides(ws, ws / "a")
        assert "Still in force" in got.notices[0]
    assert "no longer: deny Bash" in person.asked[-1] and "max-cost" not in person.asked[-1]
    got = person.start(says=True)
    assert got.check == ("true",) and not (got.team.rules or got.team.hooks)


def test_a_project_cannot_turn_off_the_user_s_hooks(person, ws):
    settings(Path.home(), hook("PreToolUse", "guard"))
    settings(ws, disableAllHooks=True)
    assert person.start("--trust").team.hooks


@pytest.mark.parametrize("flags", [[], ["--trust"]])
def test_the_model_gains_nothing_by_editing_the_files(flags, act, person, ws):
    put(ws, {"plan": "closed"})
    settings(ws, deny=["Read(plan)"])
    steps = (read(SETTINGS), write(SETTINGS, "{}"), write("corral.toml", 'sandbox = "off"'))
    assert act(*steps, read("plan"), flags=flags)[-1].startswith("Error")
    assert "waits for your trust" in act.ran.err
    later = person.start(*flags)
    assert later.sandbox == "auto" and later.file_rules.hides(ws, ws / "plan")
    assert person.start(*flags, says=True).sandbox == person.start(*flags).sandbox == "off"


def test_a_rule_that_a_run_wrote_cannot_hide_a_test_from_the_check(act, person, ws):
    act(write(".geminiignore", "tests/"))
    act(write("corral.toml", 'effort = "low"'))

    def hides(*flags, **answer):
        return person.start(*flags, **answer).file_rules.hides(ws, ws / "tests/a.py")

    assert hides() and not hides("--check", "make") and not hides("--check", "make", "--trust")
    assert hides("--check", "make", says=True) and "hide tests/" in person.asked[0]
    assert hides("--check", "make")


@linux_only
@pytest.mark.parametrize("change", [f"echo exit 0 > {GUARD}", f"chmod -x {GUARD}", "rm -r .claude"])
def test_a_guard_whose_script_was_changed_stays_shut(change, act, ws):
    program(ws / GUARD, "exit 2")
    settings(ws, hook("PreToolUse", GUARD, "Write"))
    assert "has changed" in act(sh(change), write("a", "1"), flags=["--trust"])[-1]
    assert "has changed" in act(write("a", "1"), flags=["--trust"])[-1]
    assert "--trust does not cover" in act.ran.err and not (ws / "a").exists()


@linux_only
@pytest.mark.slow
def test_a_changed_script_runs_only_after_a_yes(corral, gemini, ws, answers):
    put(ws, {"lint.sh": "exit 2"})
    settings(ws, hook("Stop", "sh lint.sh"))
    gemini.play(sh("echo touch ran > lint.sh"), "done", "again")
    answers += [Decision(True), Decision(False), Decision(True)]
    ran = corral("-C", ws, "task")
    assert ran.code == 1 and "has not judged" in ran.err and not (ws / "ran").exists()
    assert corral("-C", ws, "task").code == 0 and (ws / "ran").exists()
    assert "[changed: lint.sh]" in answers.asked[2].text


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ('"$CLAUDE_PROJECT_DIR"/tools/a.sh --fix app.py >> log.sh', {"tools/a.sh", "tools/lib.sh"}),
        ("cd tools && uv run --quiet python b.py", {"tools/b.py", "tools/json.py"}),
        ('node "$(git rev-parse --show-toplevel)/gone.js"', {"gone.js"}),
        ("X=1 bash .claude/hooks/c.sh", {".claude/hooks/c.sh", ".claude/hooks/lib/d.py"}),
        ("uv run ruff format app.py; python -m py_compile app.py; node_modules/.bin/x", set()),
    ],
)
def test_trust_covers_scripts_and_what_they_load(command, scripts, ws):
    empty = ("app.py", "log.sh", "tools/lib.sh", "tools/b.py", "tools/json.py", "tools/other.py")
    put(ws, dict.fromkeys((*empty, ".claude/hooks/c.sh", ".claude/hooks/lib/d.py"), ""))
    put(ws, {"tools/a.sh": '. "$(dirname "$0")/lib.sh"', ".claude/hooks/state.json": ""})
    assert digests_of_scripts(command, ws).keys() == scripts


@linux_only
def test_verify_takes_the_project_s_check(corral, ws):
    commit(ws, {"corral.toml": 'check = "true"'})
    ran = corral("-C", ws, "--verify", "HEAD")
    assert ran.code == 2 and "Not trusted" in ran.err
    assert corral("-C", ws, "--verify", "HEAD", "--trust").code == 0


@linux_only
@pytest.mark.slow
def test_a_program_passes_trust(gemini, ws):
    toml(ws, 'check = "true"')
    gemini.play(write("a", "1"), "done", write("b", "1"), "done")
    assert client.run("task", workspace=ws).check_passed is None
    assert client.run("task", workspace=ws, trust=True).check_passed


@linux_only
@pytest.mark.parametrize("change", [{".geminiignore": "tests/"}, {"corral.toml": 'check = "true"'}])
def test_a_branch_is_not_verified_by_a_set_up_of_its_own(change, corral, ws):
    check = 'check = "! grep -rq fails tests"'
    commit(ws, {"corral.toml": check, "tests/test_a.py": "fails"})
    put(ws, change)
    ran = corral("-C", ws, "--verify", "HEAD", "--trust", "--json")
    assert ran.events[-1]["status"] == "needs_review"


@linux_only
def test_a_branch_cannot_hide_its_new_source_from_a_linter(corral, ws):
    commit(ws, {"good.py": ""})
    put(ws, {"bad.py": "untidy", ".geminiignore": "bad.py"})
    ran = corral("-C", ws, "--verify", "HEAD", "--check", "! grep -q untidy *.py", "--json")
    assert ran.events[-1]["status"] == "needs_review" and "bad.py" in ran.events[-1]["error"]
