"""Markdown, diffs and outcomes, as text."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cli.terminal import calls, diffs, markdown
from cli.terminal.wrapping import wrapped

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


def test_outcomes():
    found = "a.py-1- see b.py:7: x\na.py:2: hit\n[Not searched, as binary: c]"
    assert calls.outcome("search_files", {"result": found})[1:] == ("1 match in 1 file", ())
    assert not calls.outcome("get_file_content", {"result": "Error: in a log\n"}).has_failed
    assert not calls.outcome(
        "run_command", {"result": "STDOUT:\nError: x\nProcess exited with code 1"}
    ).has_failed
    noisy = "Process exited with code 1\nSTDOUT:\nthe cause\nSTDERR:\n" + "warning\n" * 50
    assert calls.outcome("run_command", {"result": noisy}).lines[:2] == (
        "the cause",
        "… 39 earlier lines",
    )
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
