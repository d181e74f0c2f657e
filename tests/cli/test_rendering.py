"""Markdown, diffs and outcomes, as text."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cli.terminal import calls, closing, markdown
from cli.terminal import diff_view as diffs
from cli.terminal.live import Live
from cli.terminal.screen import Screen
from cli.terminal.wrapping import details, wrapped
from runs.events import Call, Changed, End, Result, Thought
from runs.tool_result import ToolResult
from workspace.files.diffs import unified_diff

ANSWER = """# Plan

Edit __init__.py so that List<T> &#x202e; gives 2*3*4.
<div>kept</div>

1. one

2. two

```python
x = 1

y = 2
```

| name | note |
|---|---|
| a | b |

See [this](http://127.0.0.1/page) ![alt](pic.png) :smile:

[ref]: somewhere
"""


def test_markdown_keeps_what_programmers_write():
    shown = "\n".join(markdown.render(ANSWER))
    assert shown.startswith("Plan\n\nEdit __init__.py so that List<T> &#x202e; gives 2*3*4.\n<div>")
    for text in ("this (http://127.0.0.1/page)", "pic.png", ":smile:", "[ref]: somewhere"):
        assert text in shown


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_streamed_answer_ends_up_as_the_whole_one(monkeypatch, size):
    monkeypatch.setattr(markdown, "_SETTLE_SECONDS", 0)
    stream = markdown.Stream()
    early = [line for at in range(0, len(ANSWER), size) for line in stream.add(ANSWER[at:][:size])]
    assert "Plan" in early and early + stream.finish() == markdown.render(ANSWER)


@pytest.mark.slow
@settings(max_examples=60)
@given(st.lists(st.sampled_from([*"\n\n*_`[]()<>|#\x1b", "- ", "> ", "```", "\n|-|\n", "Q", "Q"])))
def test_markdown_neither_drops_a_word_nor_passes_a_control_code(pieces):
    text = "".join(pieces)
    shown = "\n".join(markdown.render(text))
    assert "\x1b" not in shown
    assert shown.count("Q") == text.count("Q") or re.search("```.*Q", text)  # a fence's language


def test_a_diff_is_numbered_by_its_hunks():
    diff = "diff --git a/x b/y\nrename from x\n--- a/x\n+++ b/y\n@@ -9,2 +9,2 @@\n--- gone\r\n+++ new\r\n same\r\n@@ -20 +20,0 @@\n-end\r\n"
    assert diffs.drawn(diffs.rows_of(diff), 60) == [
        "  y",
        "  rename from x",
        "   9 - -- gone",
        "   9 + ++ new",
        "  10   same",
        "  ⋮",
        "  20 - end",
    ]
    line_ends = diffs.rows_of("@@ -1 +1 @@\n-a\r\n+a\n")
    assert diffs.drawn(line_ends, 60) == ["  1 - a\\r", "  1 + a"]
    one_long_line = diffs.rows_of("@@ -0,0 +1 @@\n+" + "x" * 10_000)
    assert diffs.drawn(one_long_line, 60, 3, "/diff")[3:] == ["  … 1 more line; /diff shows all"]


def ran(text, code):
    return calls.outcome("execute", ToolResult.of_command(text, code))


def test_outcomes():
    found = ToolResult("a.py:2: hit\n[Not searched, as binary: c]", summary="1 match in 1 file")
    assert calls.outcome("search", found)[1:] == ("1 match in 1 file", ())
    assert not ran("STDOUT:\nError: x\nProcess exited with code 1", 0).has_failed
    noisy = "Process exited with code 1\nError: the cause\n" + "warning\n" * 50
    assert ran(noisy, 1).lines[:2] == ("Error: the cause", "⋮")
    assert (
        calls.action("get_file_content", {"file_path": "a", "start_line": 5, "end_line": 9})[1]
        == "a:5-9"
    )


def test_wide_characters_fit_and_a_cut_is_marked():
    assert wrapped("日本語" * 10, 20, "", 2) == ["日本語日本語日本語日", "本語日本語日本語日…"]


def test_the_changed_part_of_a_line_is_marked(monkeypatch):
    monkeypatch.setattr("cli.terminal.styles.has_colour", lambda stream: True)
    removed, added = diffs.drawn(diffs.rows_of("@@ -1 +1 @@\n-limit = 10 s\n+limit = 20 s\n"), 60)
    assert "\x1b[31;7m1\x1b[0m" in removed and "\x1b[32;7m2\x1b[0m" in added


def test_the_cause_and_the_count_are_shown_wherever_they_stand():
    passes = "t.c:1:other:PASS\n" * 20
    failed = f"Process exited with code 8\nSTDOUT:\n{passes}t.c:312:detach:FAIL: no\n{passes}end\n{'-' * 70}"
    lines = ran(failed, 8).lines
    assert (
        lines[:3] == ("… 20 earlier lines", "t.c:312:detach:FAIL: no", "⋮") and lines[-1] == "end"
    )
    node = (
        "STDOUT:\n# tests 9\n# suites 1\n# pass 9\n# fail 0\n# skipped 0\n# todo 0\n# duration_ms 8"
    )
    assert "# pass 9" in ran(node, 0).lines


def test_a_numbered_list_keeps_its_full_stops():
    assert markdown.render("9. 2 files\n10. done") == [" 9. 2 files", "10. done"]


def test_the_rest_of_a_long_line_of_output_is_indented():
    assert details(["  " + "word " * 20], rows=3)[1] == "  │     word word word word word word"


def test_renames_and_whole_folders_get_one_name():
    renamed = {"lib/a.py": "src/a.py", "lib/d/b.py": "src/d/b.py", "new.js": "old.js"}
    end = End("answered", changed_files=sorted([*renamed, *renamed.values()]), renamed=renamed)
    end.line_counts = {"new.js": [1, 1]}
    assert closing.changes(end, True) == "Changed: src/ → lib/ (2 files), old.js → new.js (+1 -1)"
    paths = [
        "a",
        "big/",
        "big/d/",
        *(f"big/d/{n}" for n in range(6)),
        "empty/",
        "small/",
        "small/f",
    ]
    assert closing.by_folder(paths) == ["a", "big/ (6 files)", "empty/", "small/f"]


def test_a_long_list_of_changes_is_grouped_and_not_cut():
    paths = [*(f"docs/{n}.md" for n in range(50)), "src/a.py", "z.py", "build/"]
    end = End("answered", changed_files=paths, line_counts={"src/a.py": [1, 0]})
    sources = "docs/ (50 files), src/a.py (+1), z.py"
    assert closing.changes(end, True) == f"Changed: {sources} · output and dependencies: build/"


def test_deleted_files_and_lock_files_leave_room_for_the_work(capsys):
    def shown(*changes):
        screen = Screen(Live(enabled=False), "/diff")
        screen(Call("run_command", {"command": "x"}, None, "execute"))
        for path, old, new in changes:
            screen(Changed(path, unified_diff(path, old, new)))
        screen(Result("run_command", {"result": "No output produced"}, None, exit_code=0))
        return capsys.readouterr().out.splitlines()[2:]

    long = "line\n" * 100
    assert shown(("a.md", long, None), ("uv.lock", "", long), ("z.py", "", "x\n")) == [
        "  File a.md deleted (-100)",
        "  File uv.lock changed (+100)",
        "  z.py",
        "  1 + x",
    ]
    assert shown(*((f"{n}", long, "") for n in range(30))) == [
        "  30 files changed; /diff shows all"
    ]


def test_skills_and_the_tools_of_servers_are_named_plainly():
    assert calls.action("read_skill", {"name": "pdf", "file_path": "a.md"}) == ("Skill", "pdf a.md")
    assert calls.outcome("read", ToolResult("one\ntwo\n")) == (False, "2 lines", ())
    assert calls.action("mcp__db__run__it", {"id": 1}) == ("db: run__it", "id=1")


@pytest.mark.parametrize(
    "text",
    [
        " 2. a\n 5. b\n 9. c",
        " 1) a\n 1) b",
        " + added\n\n - removed",
        "src/**/*.py and tests/**/*.py",
        "a/*/b and c/*/d, or */x and y/*",
        "test_*.py, then *_test.py",
        "a*b*c and 2**3**4",
        "_private_ and __main__",
        r"C:\\new\_dir matches \.py$ and \\\\server",
        "handlers[0](event)",
    ],
)
def test_rendering_never_changes_what_was_said(text):
    assert "\n".join(markdown.render(text)) == text


def test_real_emphasis_is_still_rendered():
    text = "**Done:** it is *really* fixed (**`a.py`**). 是**对**的\n\n- one"
    assert markdown.render(text) == ["Done: it is really fixed (`a.py`). 是对的", "", " • one"]


def test_thinking_is_folded_into_one_line(capsys):
    screen = Screen(Live(enabled=False), "/diff")
    for event in (Thought("**First** this.\n"), Thought("Then that. " * 50), Call("f", {}, None)):
        screen(event)
    thought, _call = capsys.readouterr().out.splitlines()
    assert thought.startswith("• Thought: First this. Then") and thought.endswith("…")


@pytest.mark.parametrize(("seconds", "rings"), [(0, 1), (60, 0)])
def test_the_bell_rings_after_a_long_task(corral, gemini, ws, monkeypatch, seconds, rings):
    monkeypatch.setattr("config.BELL_SECONDS", seconds)
    monkeypatch.setattr("cli.console.can_redraw", lambda stream: True)
    gemini.play("done")
    assert corral("task").err.count("\a") == rings
