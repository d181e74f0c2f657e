"""--hide, .geminiignore and deny rules for paths. The model is scripted."""

from pathlib import Path

import pytest
from claude_files import SETTINGS, settings
from fake_server import call, edit, read, write
from helpers import commit, git, linux_only, put, sh

from cli.flags import parse_arguments
from cli.settling import settle
from runs.asking import Decision

PLAN = "the merger is on Tuesday"
WAYS = {
    "flag": lambda ws: ["--hide", "team/private/"],
    "corral.toml": lambda ws: put(ws, {"corral.toml": 'hide = ["team/private/**"]'}),
    "geminiignore": lambda ws: put(ws, {".geminiignore": "\ufeffprivate/ \r\n# ours\r\n"}),
    "project": lambda ws: settings(ws, deny=["Read(./team/private/**)"]),
    "local": lambda ws: settings(ws, deny=["Read(private/**)"], name=".claude/settings.local.json"),
    "user": lambda ws: settings(Path.home(), deny=[f"Read(/{ws}/team/private/**)"]),
}


def settled(ws, *flags):
    return settle(parse_arguments(["-C", str(ws), *flags, "task"]))


@pytest.mark.parametrize("way", WAYS)
def test_a_hidden_file_reaches_the_model_through_no_tool(way, gemini, corral, ws):
    put(
        ws,
        {
            "team/private/plan.md": PLAN,
            "open.md": "no merger",
            "AGENTS.md": "@team/private/plan.md",
        },
    )
    flags = WAYS[way](ws) or []
    steps = [
        read("team/private/plan.md"),
        call("get_files_info", directory="team/private"),
        write("team/private/plan.md", "gone"),
        call("search_files", pattern="merger"),
    ]
    gemini.play(steps, "done")
    ran = corral("-C", ws, *flags, "look at @team/private/plan.md, @team and plan.md")
    *refusals, found = gemini.results()
    assert ran.code == 0 and all("the user's rule" in each for each in refusals)
    assert "open.md:1" in found and "hidden by the user: team/private/" in found
    assert PLAN not in str(gemini.requests)
    assert (ws / "team/private/plan.md").read_text() == PLAN


@pytest.mark.parametrize(
    ("rule", "hidden", "visible"),
    [
        ("Read(./a.txt)", "a.txt", "sub/a.txt"),
        ("Read(/a.txt)", "a.txt", "sub/a.txt"),
        ("Read(a.txt)", "sub/a.txt", "b.txt"),
        ("Read(**/*.sql)", "x/y/z.sql", "z.sqlite"),
        ("Read(./data)", "data/x/y", "database"),
        ("Read(data/**)", "sub/data/x", "sub/x"),
        ("Read(./data/*)", "data/x", "sub/data/x"),
        ("Read( .\\data\\x.csv )", "data/x.csv", "data/y.csv"),
        ("Read(./cafe\u0301/**)", "caf\u00e9/x", "cafe/x"),
        ("Read(~/notes/**)", "../home/notes/x", "notes/x"),
        ("Read(../**)", "../other/x", "x"),
    ],
)
def test_paths_are_understood_as_claude_code_does(rule, hidden, visible, ws):
    settings(ws, deny=[rule])
    rules = settled(ws).file_rules
    assert rules.hides(ws, (ws / hidden).resolve()) and not rules.hides(ws, ws / visible)


def test_an_ignore_file_can_make_exceptions(ws):
    put(ws, {".geminiignore": "*.csv\ndata/*\n!data/sample.csv\n"})
    rules = settled(ws).file_rules
    assert [rules.hides(ws, ws / name) for name in ("a.csv", "data/x", "data/sample.csv")] == [
        True,
        True,
        False,
    ]


def test_rules_follow_into_a_copy_and_hold_from_the_repository_s_top(ws, tmp_path):
    commit(ws, {"part/a.sql": "", "part/b.txt": "", ".geminiignore": "/part/*.sql"})
    rules = settled(ws / "part", "--hide", str(ws / "part/b.txt")).file_rules
    copy = tmp_path / "copy"
    assert rules.hides(copy, copy / "a.sql") and rules.hides(copy, copy / "b.txt")
    assert not rules.hides(copy, copy / "c.txt")


@linux_only
def test_commands_can_neither_read_nor_carry_off_a_hidden_file(act, ws, level):
    commit(ws, {"team/plan.md": PLAN, "team/open.md": "open", "db/old/1.sql": "one"})
    (ws / "link").symlink_to("team/plan.md")
    settings(ws, deny=["Read(./team/plan.md)", "Edit(/db/old/**)"])
    results = act(
        read("link"),
        sh("cat team/plan.md link; mv team moved; mv db moved2; ln team/plan.md hard"),
        sh("cat moved/plan.md hard; echo two >> db/old/1.sql; touch db/old/2.sql"),
        sh("git mv team/open.md open.md && cat db/old/1.sql"),
        edit("db/old/1.sql", "one", "three"),
    )
    assert PLAN not in "".join(results) and (ws / "team/plan.md").read_text() == PLAN
    assert "keeps db/old read-only" in results[2]
    assert results[3].startswith("one") and "Edit(/db/old/**)" in results[4]
    assert [path.read_text() for path in (ws / "db/old").iterdir()] == ["one"]
    assert "Git tracks team/plan.md" in act.ran.err


@linux_only
@pytest.mark.slow
def test_builds_keep_their_dependencies_and_that_is_said(act, ws, bubblewrap):
    files = {"node_modules/a/secret.js": "needed", "node_modules/b/key": PLAN, "secret.js": PLAN}
    put(ws, files | {".geminiignore": "node_modules/\n*secret*\nnode_modules/b/key"})
    refused, shown = act(read("node_modules/a/secret.js"), sh(f"cat {' '.join(files)}"))
    assert refused.startswith("Error") and shown.startswith("needed") and PLAN not in shown
    assert "Commands need node_modules/" in act.ran.err


def test_rules_that_commands_escape_are_named(act, ws):
    settings(ws, deny=["Read(./a)", "WebFetch(example.com)", "Bash(rm", "WebSearch"])
    act(sh("echo"), flags=["--sandbox", "off"])
    assert "only the file tools: Read(./a)" in act.ran.err
    assert act.ran.err.count("Not enforced") == 2 and "WebSearch" not in act.ran.err


def test_only_a_flag_opens_what_a_deny_rule_closes(act, ws, answers):
    put(ws, {"denied/a": "A", "hidden/b": "B"})
    settings(ws, deny=["Read(./denied/**)"])
    answers.append(Decision(True))
    denied, hidden = act(read("denied/a"), read("hidden/b"), flags=["--hide", "hidden"])
    assert denied.startswith("Error") and "B" in hidden and len(answers.asked) == 1
    assert "A" in act(read("denied/a"), flags=["--allow-read", ws / "denied"])[-1]


def test_an_ask_rule_for_editing_shows_the_diff_in_any_mode(act, ws, answers):
    settings(ws, ask=["Edit(*.lock)"])
    answers.append(Decision(False))
    act(write("a.lock", "new\n"), write("a.txt", "new\n"))
    (question,) = answers.asked
    assert "Edit(*.lock)" in question.text and "+new" in question.diff
    assert not (ws / "a.lock").exists() and (ws / "a.txt").exists()


@pytest.mark.parametrize(
    "text", ['{"permissions": {"deny": [', '{"permissions": {"deny": 3}}', "[]"]
)
def test_rules_that_cannot_be_read_stop_the_run_but_not_undo(text, corral, gemini, ws):
    put(ws, {SETTINGS: text})
    ran = corral("-C", ws, "task")
    assert ran.code == 2 and "settings.json" in ran.err and not gemini.requests
    assert corral("-C", ws, "--history").code == 0


def test_the_plain_agent_reads_none_of_these_files(corral, gemini, ws, tmp_path):
    put(ws, {"a.txt": "text", ".geminiignore": "*", "corral.toml": "broken ["})
    settings(Path.home(), deny=["Read"])
    gemini.play(read("a.txt"), "done")
    ran = corral("task")
    assert (ran.code, ran.err, gemini.results()) == (0, "", ["text"])
    assert not (tmp_path / "state/trust").exists()


@linux_only
def test_an_ignored_lock_file_stays_open_to_commands(act, ws):
    put(ws, {".geminiignore": "package-lock.json\n", "package-lock.json": "LOCKED"})
    by_tool, by_command = act(read("package-lock.json"), sh("cat package-lock.json"))
    assert by_tool.startswith("Error:") and by_command.startswith("LOCKED")
    assert "Commands need package-lock.json" in act.ran.err


@linux_only
def test_a_switch_that_a_hidden_file_blocks_names_the_cause(act, ws, bubblewrap):
    commit(ws, {"plan.txt": "one"})
    git(ws, "switch -qc other")
    commit(ws, {"plan.txt": "two"})
    git(ws, "switch -q -")
    (refused,) = act(sh("git switch other"), flags=["--hide", "plan.txt"])
    assert "plan.txt is hidden, so git cannot change it" in refused


def test_a_hidden_folder_is_called_one(act, ws, bubblewrap):
    put(ws, {"customers/a.csv": "names"})
    (result,) = act(sh("cat customers/a.csv"), flags=["--hide", "customers/"])
    assert "the hidden folder customers read as empty" in result
