"""What a user of Claude Code has on disk: imports, rules, their own CLAUDE.md, and commands."""

from pathlib import Path

import pytest
from fake_server import call, read, write
from helpers import TOKEN, linux_only, put

from cli.slash_commands import skill_commands
from runs.instructions.arguments import TypedArguments
from runs.instructions.inventory import describe_instructions, describe_skills
from runs.instructions.rules import read_rule

LARGE = {"pad.txt": "x" * 9000}  # so that the project is not sent whole


def test_imports_are_relative_to_their_file_and_go_four_deep(act, gemini, ws):
    chain = {f"docs/{n}.md": f"LEVEL{n} @{n + 1}.md @../CLAUDE.md" for n in range(1, 6)}
    text = (
        "See @docs/1.md, (@my\\ notes.md) `@code.md` a@mail.md @alice @gone.md\n```\n@code.md\n```"
    )
    put(ws, LARGE | chain | {"CLAUDE.md": text, "code.md": "QUOTED", "my notes.md": "SPACED"})
    act()
    prompt = gemini.system_prompt()
    assert [prompt.count(f"LEVEL{n}") for n in range(1, 6)] == [1, 1, 1, 1, 0]
    assert "SPACED" in prompt and "QUOTED" not in prompt and prompt.count("@alice") == 1
    assert "docs/5.md is not read: imports go 4 deep" in act.ran.err
    assert "gone.md is not read: CLAUDE.md imports it, but there is no such file" in act.ran.err
    assert "alice" not in act.ran.err and "mail.md" not in act.ran.err


def test_an_import_brings_only_what_the_model_could_read(act, gemini, ws):
    put(ws.parent, {"outside.md": "PRIVATE", "opened/style.md": "OPENED"})
    put(ws, LARGE | {".env": "A=hidden", "key.md": TOKEN})
    (ws / "link.md").symlink_to("../outside.md")
    names = "@.env @../outside.md @link.md @key.md @../opened/style.md"
    put(ws, {"AGENTS.md": names})
    act(
        write("sub/AGENTS.md", "@../../outside.md"),
        flags=["--allow-read", str(ws.parent / "opened")],
    )
    sent = gemini.sent()
    assert (
        "OPENED" in sent and [each for each in ("PRIVATE", "A=hidden", TOKEN) if each in sent] == []
    )
    assert "outside.md is not read: AGENTS.md imports it" in act.ran.err


def test_a_claude_md_that_extends_agents_md_is_read_too(act, gemini, ws):
    put(ws, LARGE | {"AGENTS.md": "SHARED", "CLAUDE.md": "@AGENTS.md\n\nEXTRA"})
    act()
    prompt = gemini.system_prompt()
    assert (prompt.count("SHARED"), prompt.count("EXTRA")) == (1, 1)
    assert "not read" not in act.ran.err


def test_the_users_file_for_another_agent_holds_everywhere(act, gemini, ws):
    own = {".claude/CLAUDE.md": "MINE @~/notes/git.md", "notes/git.md": "REBASE"}
    put(Path.home(), own | {".codex/AGENTS.md": "SECOND", ".claude/rules/a.md": "MYRULE"})
    act()
    assert all(each in gemini.system_prompt() for each in ("MINE", "REBASE", "MYRULE"))
    assert "SECOND" not in gemini.sent()
    assert "only the first of your own" in "\n".join(describe_instructions(ws))


def test_a_rule_with_paths_waits_for_such_a_file(act, gemini, ws):
    put(ws, LARGE | {"src/api/a.ts": "a", "src/api/b.ts": "b", "src/c.py": "c"})
    put(ws, {".claude/rules/style/all.md": "ALWAYS"})
    put(ws, {".claude/rules/api.md": '---\npaths:\n  - "src/**/*.{ts,tsx}"\n---\nVALIDATE'})
    other, first, second = act(read("src/c.py"), read("src/api/a.ts"), read("src/api/b.ts"))
    assert "ALWAYS" in gemini.system_prompt() and "VALIDATE" not in gemini.system_prompt()
    assert ["VALIDATE" in each for each in (other, first, second)] == [False, True, False]


@pytest.mark.parametrize(
    "paths",
    [
        "src/**/*.ts",
        "**/*.{js,ts}, docs/**",
        '["lib/**", "src/**"]',
        "[**/*.ts, *.md]",
        "\n  - **/*.ts\n  - docs/",
        "\n- ./src",
    ],
)
def test_paths_as_people_write_them(ws, paths):
    rule = read_rule(ws / "r.md", f"---\npaths: {paths}\n---\nText", ws)
    assert rule.fits(ws / "src/a/b.ts") and not rule.fits(ws / "other/b.py")


def test_a_rule_cannot_link_out_of_the_workspace(act, gemini, ws):
    put(ws.parent, {"diary/day.md": "PRIVATE"})
    (ws / ".claude/rules").mkdir(parents=True)
    (ws / ".claude/rules/shared").symlink_to(ws.parent / "diary")
    act()
    assert "PRIVATE" not in gemini.sent() and "shared/day.md is not read" in act.ran.err


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("Fix $ARGUMENTS.", 'Fix 12 "very high".'),
        ("$0/$1/$ARGUMENTS[1]", "12/very high/very high"),
        ("$issue-$level $HOME $5 \\$0", "12-very high $HOME $5 $0"),
        ("$ARGUMENTS-notes.md", '12 "very high"-notes.md'),
    ],
)
def test_arguments(text, filled):
    assert TypedArguments('12 "very high"', ("issue", "level")).fill(text) == filled


@linux_only
def test_a_command_brings_its_files_and_the_output_of_its_commands(corral, gemini, ws, level):
    text = "Review $ARGUMENTS by @guide.txt\nState: !`echo on $0; cat .env; touch made`"
    put(ws, LARGE | {".claude/commands/git/review.md": text, "guide.txt": "GUIDE", ".env": "A=zz9"})
    gemini.play("done", "done")
    assert corral("-C", ws, "/git:review main").code == 0
    sent = gemini.sent()
    assert "Review main by" in sent and "GUIDE" in sent and "on main" in sent and "zz9" not in sent
    assert (ws / "made").exists() and corral("-C", ws, "--undo").code == 0
    assert not (ws / "made").exists()

    assert corral("-C", ws, "/git:review x;touch${IFS}typed").code == 0
    assert "was not run" in gemini.sent() and not (ws / "typed").exists()

    put(ws, {".claude/commands/find.md": 'Found: !`echo "[$ARGUMENTS]" $ARGUMENTS | rev`'})
    gemini.play("done")
    assert corral("-C", ws, "/find don't; $(touch typed)").code == 0
    assert "t'nod[" in gemini.sent() and not (ws / "typed").exists()


def test_commands_are_listed_beside_skills(ws):
    skill = "---\ndescription: The skill\n---\nText"
    hinted = (
        "---\ndescription: Fix one\nargument-hint: [issue]\nallowed-tools: Bash(git:*)\n---\nFix"
    )
    put(ws, {".claude/skills/same/SKILL.md": skill, ".claude/commands/same.md": "The command"})
    put(ws, {".claude/commands/fix.md": hinted, ".claude/commands/plan.md": "# Make a plan"})
    put(Path.home(), {".claude/commands/mine.md": "Mine", ".claude/commands/empty.md": ""})
    assert {name: each[1:3] for name, each in skill_commands(ws).items()} == {
        "/same": ("The skill", "[TEXT]"),
        "/fix": ("Fix one", "[issue]"),
        "/own:plan": ("Make a plan", "[TEXT]"),
        "/mine": ("Mine", "[TEXT]"),
    }
    listed = "\n".join(describe_skills(ws))
    assert (
        "(without its allowed-tools)" in listed and "empty.md is not used: it has no text" in listed
    )


def test_hidden_files_do_not_come_in_as_instructions(act, gemini, ws):
    skill = "---\ndescription: Notes\n---\nText"
    put(
        ws,
        LARGE
        | {"AGENTS.md": "@private/a.md", "CLAUDE.local.md": "HIDDEN", "private/a.md": "HIDDEN"},
    )
    put(ws, {".claude/rules/private/b.md": "HIDDEN", ".claude/skills/notes/private/c.md": "HIDDEN"})
    put(ws, {".claude/skills/notes/SKILL.md": skill})
    put(ws, {".claude/commands/private/d.md": "---\ndescription: HIDDEN\n---\nText"})
    put(Path.home(), {".claude/CLAUDE.md": f"@{ws}/private/a.md"})
    step = call("read_skill", name="notes", file_path="private/c.md")
    act(step, flags=["--hide", "private/", "--hide", "*.local.md"])
    assert "HIDDEN" not in gemini.sent() and "a rule hides it" in act.ran.err
