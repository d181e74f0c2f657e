"""What the first request carries, and the project's instructions."""

import json
import shutil
from pathlib import Path

import pytest
from fake_server import call, edit, read, write
from helpers import TOKEN, put

import config
import prompts
from runs.conversation import Conversation
from runs.events import Events
from runs.run import Run
from session.briefing import briefing, opening_notes
from workspace.secrets.masking import Masker

PADDING = {f"lib/m{number}.py": "" for number in range(13)}  # so that a project is not tiny


def note(gemini):
    return gemini.requests[-1]["contents"][0]["parts"][0]["text"]


def full_run(ws, limit=None):
    events = Events(Masker())
    conversation = Conversation(events, str(ws), "full")
    run = Run(events.masker, events, str(ws), conversation=conversation)
    run.window.limit = limit
    return run


def test_the_outline_puts_source_first_and_the_request_stays_small(act, gemini, ws):
    put(ws, {f"docs/a-page-about-topic-{number}.md": "" for number in range(60)})
    put(ws, dict.fromkeys(["src/app/core.py", "tests/test_core.py", "out/x.py"], "#" * 9000))
    put(ws, {".gitignore": "out"})
    act()
    assert "src/app/core.py\ntests/test_core.py" in note(gemini) and "out/" not in note(gemini)
    assert "Project: Python." in note(gemini)
    put(ws, {f"src/part{n % 25}/module_{n}.py": "" for n in range(400)})
    act()
    assert "src/part24/" in note(gemini)
    shutil.rmtree(ws / "src")
    put(ws, {f"src/m{number:03}.py": "" for number in range(103)})  # fills the outline's budget
    act()
    assert len(note(gemini)) > config.MAX_OUTLINE_CHARS - 200
    assert max(gemini.sizes) < 5529


def test_a_tiny_project_is_sent_whole_and_counts_as_read_after_a_resume(
    corral, gemini, ws, tmp_path
):
    put(tmp_path, {"outside.txt": "dear diary"})
    put(ws, {"a.py": f"t = '{TOKEN}'", "b.py": "b = 1", "secrets.yml": "hidden", "i.png": b"\0"})
    (ws / "link.txt").symlink_to("../outside.txt")
    gemini.play("seen", write("b.py", "b = 2"), "done")
    corral("-C", ws, "look at secrets.yml")
    corral("-C", ws, "--continue", "go on")
    assert "t = '[masked:" in note(gemini) and gemini.results()[0].startswith("Success")
    assert not [text for text in (TOKEN, "hidden", "dear diary") if text in gemini.sent()]


def test_small_files_that_the_prompt_names_are_attached(ws):
    put(ws, PADDING | {"src/a.py": "AAA", "src/b.py": "BBB", "big.py": "C" * 20_000, "d.py": "DDD"})
    text = opening_notes(full_run(ws), "Fix `src/a.py:12`, big.py and b.py.", True).text
    assert [word in text for word in ("AAA", "BBB", "CCC", "DDD")] == [True, True, False, False]


def test_attached_lines_are_masked_and_do_not_license_an_overwrite(corral, gemini, ws):
    source = f"def log_in():\n    return '{TOKEN}'\ndef fix(): ...\n" + "def two_of(): ...\n" * 900
    put(ws, {"big.py": source, "secrets.yaml": source})
    notes = opening_notes(full_run(ws), "fix @big.py#L1-L2, secrets.yaml", False).text
    assert notes.count("def ") == 1 and "def log_in" in notes and TOKEN not in notes
    gemini.play(write("big.py", "gone"), "done")
    assert corral("-C", ws, "fix @big.py#L1-L2").code == 0
    assert "you have not read all of it" in gemini.results()[0]


def test_an_at_path_is_attached_in_any_tool_set_or_refused_aloud(corral, gemini, ws):
    put(ws, {"a b.txt": "AAA", "c.py": "CCC", "big": "x" * 200_000, ".env": "EEE", "p.txt": "PPP"})
    gemini.play("done")
    prompt = '@"a b.txt" (@c.py:3), @big @.env @../x @gone.py @property me@c.py\n<stdin>\n@p.txt'
    ran = corral(prompt)
    assert [word in note(gemini) for word in ("AAA", "CCC", "EEE", "PPP")] == [
        True,
        True,
        False,
        False,
    ]
    refused = [line.split()[0] for line in ran.err.splitlines() if "is not attached" in line]
    assert refused == ["@big", "@.env", "@../x", "@gone.py"] and "too large" in ran.err


def test_the_start_of_each_request_never_changes(corral, gemini, ws):
    put(ws, {"AGENTS.md": "Use tabs.", "a.py": "a = 1", "sub/AGENTS.md": "Use spaces."})
    gemini.play(write("sub/new.py", "x"), edit("a.py", "1", "2"), "done", read("a.py"), "done")
    corral("-C", ws, "one")
    corral("-C", ws, "--continue", "two, in a.py")
    assert len(gemini.requests) == 5
    for before, after in zip(gemini.requests, gemini.requests[1:], strict=False):
        start = after | {"contents": after["contents"][: len(before["contents"])]}
        assert json.dumps(start) == json.dumps(before)


def test_instructions_come_from_the_user_and_from_the_repositorys_root_down(
    act, gemini, ws, tmp_path
):
    put(Path.home(), {".config/corral/AGENTS.md": "MINE"})
    put(tmp_path, {".git/HEAD": "", "GEMINI.md": "ROOT"})
    put(ws, {"AGENTS.md": "NEAR".encode("utf-16"), "CLAUDE.md": "UNUSED"})
    act()
    words = [word for word in gemini.system_prompt().split() if word.isupper()]
    assert words == ["MINE", "ROOT", "NEAR"] and "UNUSED" not in gemini.sent()
    assert "CLAUDE.md is not read: AGENTS.md is used" in act.ran.err


def test_long_instructions_are_cut_aloud_and_all_shrinks_with_the_context(ws, capsys):
    put(ws, PADDING | {"AGENTS.md": "A rule.\n" * 17_000, "a.py": "a = 1\n" * 500})
    for limit, size in ((None, config.MAX_AGENTS_MD_CHARS), (4096, 2048)):
        run, notices = full_run(ws, limit), []
        run.events.notice = notices.append
        assert size < len(briefing(run).removeprefix(prompts.NO_NETWORK)) < size + 100
        assert len(notices) == 1 and "AGENTS.md is cut" in notices[0]
        assert ("a = 1" in opening_notes(run, "a.py", True).text) == (limit is None)


def test_a_nested_file_comes_once_when_its_folder_is_first_touched(corral, gemini, ws):
    put(ws, PADDING | {"a/CLAUDE.md": "OUTER", "a/b/AGENTS.md": "INNER", "a/b/f": "text"})
    put(ws, {"node_modules/p/AGENTS.md": "FOREIGN"})
    listing = call("get_files_info", directory="node_modules/p")
    gemini.play(read("a/b/f"), read("a/b/f"), listing, "done", read("a/b/f"), "done")
    ran = corral("-C", ws, "one")
    corral("-C", ws, "--continue", "two")
    first, second, _, resumed = gemini.results()
    assert first.index("text") < first.index("OUTER") < first.index("INNER")
    assert second == resumed == "1|text\n[Lines 1-1 of 1]" and "OUTER" not in json.dumps(
        gemini.requests[0]
    )
    assert "FOREIGN" not in gemini.sent() and "node_modules/p/AGENTS.md is not read" in ran.err


@pytest.mark.parametrize(
    ("target", "is_sent"),
    [
        ("CLAUDE.md", True),
        ("docs/AGENTS.md", True),
        ("notes.md", False),
        (".env", False),
        ("../AGENTS.md", False),
    ],
)
def test_a_link_brings_only_an_instruction_file_of_the_project(ws, target, is_sent):
    put(ws, {target: "WORDS"})
    (ws / "AGENTS.md").symlink_to(target)
    run, notices = full_run(ws), []
    run.events.notice = notices.append
    assert ("WORDS" in briefing(run)) == is_sent == (not notices)


@pytest.mark.parametrize(
    "prompt",
    [
        "请看@docs/notes.md 然后总结",
        "请看@docs/notes.md然后总结",
        "见@docs/notes.md。",
        "@docs/说明.md,好",
        "(@docs/notes.md)",
    ],
)
def test_a_mention_needs_no_spaces_around_it(ws, prompt):
    put(ws, {"docs/notes.md": "WORDS", "docs/说明.md": "WORDS"})
    run = full_run(ws)
    run.conversation.tools = "classic"
    assert "WORDS" in opening_notes(run, prompt, False).text
    assert not opening_notes(run, "mail me@docs/notes.md", False).text


@pytest.mark.parametrize("mention", ["@big.py#L122-L125", "@big.py:122-125,", '@"big.py"#L122-125'])
def test_a_mention_can_name_lines(ws, mention):
    put(ws, {"big.py": "".join(f"n = {n}\n" for n in range(1, 30_000))})
    notes = opening_notes(full_run(ws), f"see {mention} please", False).text
    assert "```\n122|n = 122\n123|n = 123\n124|n = 124\n125|n = 125\n[Lines 122-125 of " in notes


def test_claudes_own_files_are_read(ws, tmp_path):
    put(ws, {".claude/CLAUDE.md": "SHARED", "CLAUDE.local.md": "MINE"})
    text = briefing(full_run(ws))
    assert 0 < text.index("SHARED") < text.index("MINE")
    (ws / ".claude").rename(tmp_path / "elsewhere")
    (ws / ".claude").symlink_to(tmp_path / "elsewhere")
    assert "SHARED" not in briefing(full_run(ws))


def test_a_plan_changes_nothing_and_the_next_prompt_acts(corral, gemini, ws):
    gemini.play(write("f", "x"), "I will make these changes: f", write("f", "x"), "done")
    ran = corral("-C", ws, "-q", "--plan", "--check", "false", "add f")
    assert (ran.code, ran.out) == (0, "I will make these changes: f\n") and not (ws / "f").exists()
    assert corral("-C", ws, "--continue", "do it").code == 0 and (ws / "f").exists()
