import errno
import os
import re

import pytest
from helpers import linux_only, put, tree
from hypothesis import given
from hypothesis import strategies as st

import config
from functions.edit_file import edit_file
from functions.get_file_content import get_file_content
from functions.get_files_info import get_files_info
from functions.write_file import write_file

ENCODINGS = [
    (b"", "utf-8"),
    (b"\xef\xbb\xbf", "utf-8"),
    (b"\xff\xfe", "utf-16-le"),
    (b"\xfe\xff", "utf-16-be"),
    (b"\xff\xfe\0\0", "utf-32-le"),
    (b"", "utf-16-le"),
    (b"", "cp1252"),
]
LINES = st.lists(
    st.tuples(st.text("ab é€\t\\", max_size=5), st.sampled_from(["\n", "\r\n", "\r"])), max_size=8
)


def test_a_listing_is_sorted_capped_and_survives_odd_entries(ws, monkeypatch):
    put(ws, {"b.txt": "12345", "a/x": ""})
    (ws / "c").symlink_to("nowhere")
    lines = get_files_info(ws).splitlines()
    assert re.fullmatch(r"- a: file_size=\d+ bytes, is_dir=True", lines[0])
    assert lines[1:] == [
        "- b.txt: file_size=5 bytes, is_dir=False",
        "- c: file_size=7 bytes, is_dir=False",
    ]
    assert get_files_info(ws, "b.txt") == 'Error: "b.txt" is not a directory'
    monkeypatch.setattr(config, "MAX_LISTING_ENTRIES", 2)
    assert get_files_info(ws).endswith("1 more entries not shown]")


def test_a_long_file_is_truncated_at_the_configured_size(calculator, monkeypatch):
    text = (calculator / "lorem.txt").read_text()
    marker = '[...File "lorem.txt" truncated at {} characters]'
    assert get_file_content(calculator, "lorem.txt").startswith(text[:10000] + marker.format(10000))
    monkeypatch.setattr(config, "MAX_CHARS", 50)
    assert get_file_content(calculator, "lorem.txt").startswith(text[:50] + marker.format(50))
    put(calculator, {"exact": "x" * 50})
    assert get_file_content(calculator, "exact") == "x" * 50


@pytest.mark.slow
@given(st.text("ab\né", max_size=60), st.integers(1, 9), st.integers(1, 7))
def test_following_the_hints_reads_the_whole_file(ws, monkeypatch, text, page, block):
    monkeypatch.setattr(config, "MAX_CHARS", page)
    monkeypatch.setattr("workspace.files.pages._BLOCK_CHARS", block)
    put(ws, {"f": text})
    pages, place = "", ()
    while True:
        shown, _, hint = get_file_content(ws, "f", *place).partition("[...File")
        pages += shown
        if not hint:
            break
        place = map(int, re.search(r"start_line=(\d+), offset=(\d+)", hint).groups())
    assert pages == text


def test_a_range_is_read_alone_and_may_be_longer_than_a_page(ws):
    lines = [f"line {number:04}\n" for number in range(1, 7001)]
    put(ws, {"f": "".join(lines)})
    assert get_file_content(ws, "f", 6990, end_line=6991) == "".join(lines[6989:6991])
    assert get_file_content(ws, "f", 4000, end_line=9999) == "".join(lines[3999:])
    cut = get_file_content(ws, "f", end_line=7000)
    assert cut.endswith("at 50000 characters] Continue with start_line=5001, offset=0.")
    assert get_file_content(ws, "f", 5, end_line=4).startswith("Error: end_line")


def test_reading_what_is_no_text(ws):
    put(
        ws,
        {
            "a.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)),
            "two": "a\nb\n",
            "empty": "",
        },
    )
    assert "Binary file (272 bytes)" in get_file_content(ws, "a.png")
    assert get_file_content(ws, ".") == 'Error: File not found or is not a regular file: "."'
    assert get_file_content(ws, "two", start_line=9).endswith("which has 2 lines")
    assert get_file_content(ws, "two", offset=-1).startswith("Error:")
    assert get_file_content(ws, "empty") == ""


@linux_only
def test_a_named_pipe_blocks_no_tool(ws):
    os.mkfifo(ws / "pipe")
    assert "not a regular file" in get_file_content(ws, "pipe")
    assert "not a regular file" in write_file(ws, "pipe", "x")
    assert "pipe" in get_files_info(ws)


def test_writing(ws):
    content = 'print("a\\nb")'
    assert (
        write_file(ws, "a/b/c.py", content)
        == 'Successfully wrote to "a/b/c.py" (13 characters written)'
    )
    assert (ws / "a/b/c.py").read_text() == content
    assert write_file(ws, "a", "x") == 'Error: Cannot write to "a" as it is a directory'
    assert write_file(ws, "a/b/c.py/d", "x").startswith("Error:")
    for bad in (None, {"a": 1}, 3, "\ud800"):
        assert write_file(ws, "a/b/c.py", bad).startswith("Error:")
    assert (ws / "a/b/c.py").read_text() == content


@given(LINES, st.sampled_from(ENCODINGS))
@pytest.mark.slow
def test_what_is_read_and_written_back_changes_only_where_the_text_did(ws, lines, encoding):
    bom, name = encoding
    text = "x=1 and some more text\r\n" + "".join(line + end for line, end in lines)
    put(ws, {"f": bom + text.encode(name)})
    shown = get_file_content(ws, "f")
    if name != "cp1252":  # a guess may differ
        assert shown == text.replace("\r\n", "\n").replace("\r", "\n")
    write_file(ws, "f", shown.replace("x=1", "x=2"))
    assert (ws / "f").read_bytes() == bom + text.replace("x=1", "x=2").encode(name)
    edit_file(ws, "f", "x=2", "x=3")
    assert (ws / "f").read_bytes() == bom + text.replace("x=1", "x=3").encode(name)


@given(st.binary(max_size=40))
@pytest.mark.slow
def test_an_edit_keeps_any_other_bytes(ws, noise):
    put(ws, {"f": b"x=1 " + noise})
    edited = edit_file(ws, "f", "x=1", "x=2").startswith("Successfully")
    assert (ws / "f").read_bytes() == (b"x=2 " if edited else b"x=1 ") + noise


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"\xef\xbb\xbfx=1\r\ny=2\r\n", "x=1\ny=2", "x=1\ny=3", b"\xef\xbb\xbfx=1\r\ny=3\r\n"),
        (b"# caf\xe9\nx=1\n", "café\nx=1", "café\nx=2", b"# caf\xe9\nx=2\n"),
        ("hi\r\n".encode("utf-16"), "hi", "hi\nho", "hi\r\nho\r\n".encode("utf-16")),
        (b"a\nb\r\nc\r\nd\r\n", "a\nb", "a\nB\nB", b"a\nB\r\nB\r\nc\r\nd\r\n"),
        (b"# coding: koi8-r\n\xd1x\n", "x", "\u0436", b"# coding: koi8-r\n\xd1\xd6\n"),
        (
            b"#!/bin/sh\n# Input encoding: latin-1\nx",
            "x",
            "é",
            b"#!/bin/sh\n# Input encoding: latin-1\n\xc3\xa9",
        ),
        (
            b'<meta charset="latin-1">\xc3\xa9x',
            "x",
            "é",
            b'<meta charset="latin-1">\xc3\xa9\xc3\xa9',
        ),
        (b"a", "a", r"\1\n", rb"\1\n"),
    ],
)
def test_an_edit_changes_only_the_bytes_that_it_must(ws, before, old, new, after):
    put(ws, {"f": before})
    assert edit_file(ws, "f", old, new).startswith("Successfully")
    assert (ws / "f").read_bytes() == after


@pytest.mark.parametrize(
    ("old", "new", "hints"),
    [
        ("    return 1", "x", ["2: \treturn 1", "whitespace", r"'\treturn 1'", "'    return 1'"]),
        ("def g():", "x", ["1: def f():"]),
        ("x = 0", "y", ["2 times", "lines 3, 4", "replace_all"]),
        ("return", "return", ["the same", "line 2"]),
        ("", "x", ["empty"]),
        ("aa", "b", ["2 times"]),
        ("def", "日本", ["cp1252"]),
    ],
)
def test_a_refused_edit_says_how_to_get_it_right(ws, old, new, hints):
    content = b"def f():\n\treturn 1\nx = 0\nx = 0\n# aaa \xe9\n"
    put(ws, {"f.py": content})
    result = edit_file(ws, "f.py", old, new)
    assert result.startswith("Error:")
    assert [hint for hint in hints if hint not in result] == []
    assert (ws / "f.py").read_bytes() == content


def test_replace_all_and_syntax_warnings(ws):
    put(ws, {"f.py": "a = 1\nb = a\n"})
    assert "2 replaced" in edit_file(ws, "f.py", "a", "c", replace_all=True)
    assert "syntax error at line 2" in edit_file(ws, "f.py", "b = c", "b = (")
    assert "syntax error at line 1" in write_file(ws, "g.py", "def")
    assert "syntax" not in write_file(ws, "g.txt", "def")


@pytest.mark.parametrize(
    ("name", "content", "warning"),
    [
        ("a.json", '{\n"a": 1,\n}', "at line [23], so this is not valid JSON"),
        ("a.toml", "a = 1\nb = \n", "at line 2, so this is not valid TOML"),
        ("a.toml", "a = [\n1,\n", "at line 2, so this is not valid TOML"),
        ("a.ipynb", '{"cells": [\n{]}', "at line 2"),
        ("a.ipynb", '{"cells": [{"cell_type": "code", "source": ""}]}', 'cell 1 has no "outputs"'),
        ("tsconfig.json", '{// why\n"a": "//",\n}', None),
        ("tsconfig.json", '{/* a\nb */\n"a" 1}', "at line 3"),
    ],
)
def test_broken_json_and_toml_get_a_warning(ws, name, content, warning):
    result = write_file(ws, name, content)
    assert re.search(warning, result) if warning else "Warning" not in result


def test_a_result_says_what_the_model_would_not_expect(ws):
    put(ws, {"run.sh": "a\r\nb\r\n", "f": "one"})
    os.link(ws / "f", ws / "twin")
    assert "CRLF line ends were kept. To convert" in write_file(ws, "run.sh", "a\nb\n")
    assert "To convert" in edit_file(ws, "run.sh", "\r\n", "\n", replace_all=True)
    assert "hard link" in edit_file(ws, "f", "one", "two")
    assert 'is "__init__.py"' in write_file(ws, "calculator/__init__.py", "")
    assert "Note" not in edit_file(ws, "./f", "two", "three")


@pytest.mark.parametrize("part", [slice(None), slice(1500, 2200), slice(1990, 2030)])
def test_a_difference_far_into_a_long_line_is_shown(ws, part):
    words = " ".join(f"w{number:03}" for number in range(400))
    line = f"{words} it\u2019s the end of {words[::-1]}"
    put(ws, {"f": f"first\n{line}\nlast\n"})
    result = edit_file(ws, "f", line.replace("\u2019", "'")[part], "x")
    assert "Line 2 differs" in result and "U+2019" in result and "it\u2019s" in result
    assert len(result) < 900


METHODS = "".join(f"  int m{n}() {{\n    return {n};\n  }}\n\n" for n in range(19))


@pytest.mark.parametrize(
    ("new", "refused"),
    [
        ("  // ... existing code ...\n", True),
        ("  /* the nineteen getters go here */\n", True),
        ("  // 其余方法保持不变\n\n  int added() { return 1; }\n", True),
        ("  int m0() {\n    return 7;\n  }\n\n  // übrige Methoden wie gehabt\n", True),
        ("  int m0() =>\n    7;\n  // alles andere wie vorher\n", True),
        ("  <!-- … -->\n", True),
        ("  ...\n", True),
        ("", False),
        ("  // The getters were removed: use get().\n", False),
        ("  // One getter serves all.\n  int get(int n) { return n; }\n", False),
        ("".join(f"// {line}\n" for line in METHODS.splitlines()), False),
    ],
)
def test_an_edit_may_not_put_a_placeholder_in_place_of_code(ws, new, refused):
    put(ws, {"A.java": f"class A {{\n{METHODS}}}\n"})
    result = edit_file(ws, "A.java", METHODS, new)
    assert result.startswith("Error:" if refused else "Success")
    assert ("m18()" in (ws / "A.java").read_text()) == (refused or "m18" in new)


def test_modes_and_links_are_kept(ws):
    put(ws, {"run.sh": "old", "locked": "old"})
    (ws / "run.sh").chmod(0o755)
    (ws / "locked").chmod(0o444)
    (ws / "link").symlink_to("run.sh")
    write_file(ws, "link", "new")
    assert "read-only" in write_file(ws, "locked", "new")
    assert tree(ws)["run.sh"] == ("0o100755", b"new")
    assert (ws / "link").is_symlink()


def test_a_full_disk_leaves_the_old_file_whole(ws, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    put(ws, {"f": "old"})
    before = tree(ws)
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in write_file(ws, "f", "new")
    assert tree(ws) == before


def test_a_file_past_the_edit_limit_is_refused(ws, monkeypatch):
    monkeypatch.setattr(config, "MAX_EDIT_BYTES", 10)
    put(ws, {"f": "x" + "y" * 20})
    assert "over 10 bytes" in edit_file(ws, "f", "x", "z")
    assert get_file_content(ws, "f") == "x" + "y" * 20


def test_a_missing_file_is_looked_for_in_other_folders(ws):
    put(ws, {"src/pkg/util.py": "", "tests/util.py": "", "node_modules/x/util.py": ""})
    assert get_file_content(ws, "util.py").endswith("of that name: tests/util.py, src/pkg/util.py")
    assert get_file_content(ws, "pkg/util.py").endswith("of that name: src/pkg/util.py")


@pytest.mark.parametrize(
    ("new", "is_refused"),
    [
        ("    x = 1\n    …\n", True),
        ("    def f(self):  # a stub\n        ...\n", False),
        ('    """A stub."""\n    ...\n', False),
    ],
)
def test_three_dots_are_ordinary_python(ws, new, is_refused):
    methods = "".join(f"    def m{n}(self):\n        return {n}\n" for n in range(19))
    put(ws, {"a.py": f"class A:\n{methods}"})
    assert ("placeholder" in edit_file(ws, "a.py", methods, new)) == is_refused
