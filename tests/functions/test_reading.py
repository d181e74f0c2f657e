"""Reading in the full tool set: numbered lines, other agents' arguments, PDFs and images."""

import io
import re

import PIL.Image
import pytest
from fake_server import call, edit, read, write
from google.genai import types
from helpers import TOKEN, put
from hypothesis import given
from hypothesis import strategies as st
from made_up_pdf import pdf

import config
from call_function import tool_set
from functions.edit_file import edit_file
from functions.get_file_content import get_file_content
from functions.other_agents import in_our_terms
from functions.search_files import search_files
from functions.write_file import write_file
from runs.origin import Facts
from runs.run import plain_run
from turns.shortening import _cut_result
from workspace.files.images import prepared

SOURCE = "".join(f"value_{n} = {'x' * 20!r}\n" for n in range(1, 801))


@pytest.fixture
def run():
    run = plain_run()
    run.conversation.tools = "full"
    return run


def test_an_ordinary_file_is_one_read_with_its_lines_numbered(ws, run):
    put(ws, {"a.py": SOURCE, "empty": ""})
    lines = get_file_content(ws, "a.py", run=run).split("\n")
    assert len(SOURCE) > 27_000 and len(lines) == 801
    assert lines[411].startswith("412|value_412 ") and lines[-1] == "[Lines 1-800 of 800]"
    assert get_file_content(ws, "empty", run=run) == "[The file is empty]"


def test_a_range_gives_its_numbers_and_the_files_length(ws, run):
    put(ws, {"a": "one\r\n\ttwo\f\r\n\r\nfour"})
    assert get_file_content(ws, "a", 2, end_line=3, run=run) == "2|\ttwo\f\n3|\n[Lines 2-3 of 4]"
    assert get_file_content(ws, "a", 4, end_line=99, run=run) == "4|four\n[Lines 4-4 of 4]"


@given(st.text("ab\n", min_size=1, max_size=150))
@pytest.mark.slow
def test_following_each_page_gives_every_character_once(ws, run, monkeypatch, text):
    monkeypatch.setattr(config, "MAX_RANGE_CHARS", 4)
    put(ws, {"f": text})
    lines = {}
    place = (1, 0)
    while place:
        *rows, note = get_file_content(ws, "f", *place, run=run).split("\n")
        for number, line in (row.split("|") for row in rows):
            lines[int(number)] = lines.get(int(number), "") + line
        more = re.search(r"start_line=(\d+)(?:, offset=(\d+))?", note)
        place = more and (int(more[1]), int(more[2] or 0))
    assert lines == dict(enumerate(text.removesuffix("\n").split("\n"), 1))
    assert note.endswith(f" of {len(lines)}]")


def test_a_small_context_gets_smaller_pages_and_the_schema_says_so(ws, run):
    put(ws, {"a.py": SOURCE})
    assert "50000 characters" in tool_set(run).tools["get_file_content"].schema.description
    run.window.limit = 8000
    assert "6000 characters" in tool_set(run).tools["get_file_content"].schema.description
    page = get_file_content(ws, "a.py", run=run)
    assert page.endswith("'\n[Lines 1-174 of 800. Continue with start_line=175]")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2|    return 1", "2|    return 2"),
        ("    return 1", "2|    return 2"),
        ("    return 1", "1|def f():\n    return 2"),
        ("    return 1", "    return 2\n[Lines 1-2 of 2]"),
    ],
)
def test_line_numbers_never_end_up_in_a_file(ws, run, old, new):
    put(ws, {"a.py": "def f():\n    return 1\n"})
    assert "line numbers" in edit_file(ws, "a.py", old, new, run=run)
    page = get_file_content(ws, "a.py", run=run)
    for name in ("a.py", "copy.py"):
        assert "line numbers" in write_file(ws, name, page, run=run)
        assert "line numbers" in write_file(ws, name, page.rpartition("\n")[0], run=run)
    assert (ws / "a.py").read_text() == "def f():\n    return 1\n"


def test_text_that_only_looks_numbered_is_written(ws, run):
    put(ws, {"a.py": "flags = 1\n"})
    assert write_file(ws, "rows.txt", "1|ann\n2|bob\n", run=run).startswith("Successfully")
    assert edit_file(ws, "rows.txt", "2|bob", "2|bob\n3|cy", run=run).startswith("Successfully")
    assert edit_file(ws, "a.py", "1", "1|2", run=run).startswith("Successfully")


@pytest.mark.parametrize(
    ("given_args", "ours"),
    [
        ({"offset": 40, "limit": 10}, {"start_line": 40, "end_line": 49}),
        ({"offset": "40"}, {"start_line": "40"}),
        ({"limit": 10.0}, {"end_line": 10}),
        ({"offset": 0, "limit": 5}, {"start_line": 0, "end_line": 5}),
        ({"start_line": 7, "limit": 2}, {"start_line": 7, "end_line": 8}),
        ({"start_line": 7, "offset": 900}, {"start_line": 7, "offset": 900}),
        ({"view_range": [3, -1]}, {"start_line": 3}),
        ({"limit": "many"}, {"limit": "many"}),
    ],
)
def test_a_range_as_other_agents_give_it(given_args, ours):
    assert in_our_terms(("start_line", "end_line", "offset"), given_args) == ours


def test_other_agents_calls_work_or_are_told_what_to_send(act, ws):
    put(ws, {"a.py": SOURCE})
    page, found, printed, refused = act(
        [
            call("get_file_content", path="a.py", offset=400, limit=2),
            call("search_files", pattern="VALUE_80", output_mode="count", **{"-i": True}),
            call("run_command", command="echo hi", description="Greet", timeout=120_000),
            call("run_command", command="ls", workdir="src"),
        ]
    )
    assert page.startswith("400|value_400") and page.endswith("[Lines 400-401 of 800]")
    assert (found, printed.strip()) == ("a.py (2)", "hi")
    assert 'unknown argument "workdir". run_command expects: command' in refused


def test_an_attached_file_is_numbered_too(corral, gemini, ws):
    put(ws, {"a.py": "one\ntwo\n"})
    gemini.play("done")
    corral("-C", ws, "explain @a.py")
    assert r"1|one\n2|two\n[Lines 1-2 of 2]" in gemini.sent()


def test_a_pdf_is_read_and_searched_as_text(ws, run):
    put(ws, {"spec.pdf": pdf(["Retry three times", TOKEN], [], ["The end"])})
    page = get_file_content(ws, "spec.pdf", run=run)
    assert page.startswith("1|[Page 1 of 3]\n2|Retry three times\n3|[masked:")
    assert page.endswith("5|[No text]\n6|[Page 3 of 3]\n7|The end\n[Lines 1-7 of 7]")
    assert search_files(ws, "end", "spec.pdf", run=run) == "spec.pdf:7: The end"
    assert get_file_content(ws, "spec.pdf").startswith("Error: Binary file")  # the classic set


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "reason"), [(pdf([]), "no text"), (b"%PDF-1.7\n\0 cut off", "damaged")]
)
def test_a_pdf_without_text_is_refused_with_the_cause(ws, run, data, reason):
    put(ws, {"a.pdf": data})
    assert reason in get_file_content(ws, "a.pdf", run=run)


def test_a_pdf_that_takes_too_long_is_given_up(ws, run, monkeypatch):
    monkeypatch.setattr("workspace.files.documents.CONVERSION_SECONDS", 0.001)
    put(ws, {"a.pdf": pdf(["slow"])})
    assert "takes over 0.001 seconds" in get_file_content(ws, "a.pdf", run=run)


def test_a_16_bit_image_keeps_its_shades_when_scaled():
    saved = io.BytesIO()
    PIL.Image.new("I;16", (2400, 10), 0x4000).save(saved, "PNG")
    scaled = PIL.Image.open(io.BytesIO(prepared(saved.getvalue()).data))
    assert scaled.width == 2000 and scaled.getpixel((5, 5)) == (64, 64, 64)


@pytest.mark.parametrize("space", ["\u202f", "\u00a0", "\u3000"])
def test_a_dropped_screenshot_is_attached_whatever_space_its_name_has(corral, gemini, ws, space):
    path = ws / f"Screenshot at 9.41.00{space}AM.png"
    PIL.Image.new("RGB", (3, 2)).save(path)
    gemini.play("done")
    ran = corral("-C", ws, "what is " + str(path).replace(" ", "\\ "))
    assert "Attached Screenshot" in ran.err and "3 x 2 pixels" in gemini.sent()


def test_utf_8_with_a_stray_byte_stays_utf_8(act, ws):
    before = "café = 1\r\n".encode() + b"# \x92\r\nname = 'x'\r\n"
    put(ws, {"a.txt": before})
    page, edited, written = act(
        read("a.txt"), edit("a.txt", "'x'", "'ö'"), write("a.txt", "\ufffd")
    )
    assert page.startswith("1|café = 1\n2|# \ufffd\n") and edited.startswith("Successfully")
    assert "would lose them" in written
    assert (ws / "a.txt").read_bytes() == before.replace(b"'x'", "'ö'".encode())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("API接口.md", "API 接口.md"),
        ("a\u202fb.md", "a b.md"),
        ("user-guide/a.md", "user_guide/a.md"),
        ("it\u2019s.md", "it's.md"),
    ],
)
def test_a_new_file_that_looks_like_another_names_it(ws, monkeypatch, old, new):
    monkeypatch.setattr(config, "MAX_NAMES_COMPARED", 1)
    put(ws, {old: "old"} | {f"note{n}.md": "" for n in range(20)})
    other = ascii(old.partition("/")[0])[1:-1] if "\u202f" in old else old.partition("/")[0]
    assert f'Did you mean "{other}' in get_file_content(ws, new)
    assert f'If you meant "{other}"' in write_file(ws, new, "new")
    assert "Note" not in write_file(ws, "note20.md", "new") + write_file(ws, "_note1.md", "new")


def test_a_page_that_is_shortened_says_where_to_read_on(ws, run):
    put(ws, {"a.py": SOURCE, "wide": "x" * 9000})
    facts = Facts(files=("a.py",), kind="read")
    short = _cut_result(get_file_content(ws, "a.py", 11, run=run), 400, types.FunctionCall(), facts)
    assert "\n20|value_20 = 'xxxxxxxxxxxxxxxxxxxx'\n[..." in short
    assert short.endswith("start_line=21, offset=0.")
    short = _cut_result(get_file_content(ws, "wide", run=run), 402, types.FunctionCall(), facts)
    assert short.startswith(f"1|{'x' * 400}\n") and short.endswith("start_line=1, offset=400.")
