import pytest
from helpers import put

import config
from functions.search_files import search_files


def paths(result):
    return sorted(line.split(":")[0] for line in result.splitlines())


@pytest.mark.parametrize("regex", [False, True])
def test_every_encoding_is_searched_and_binaries_are_not(ws, regex):
    text = "one\r\ncafé au lait\r\n"
    put(ws, {name: text.encode(name) for name in ("utf-8", "utf-16", "cp1252")})
    put(ws, {"binary": b"\0\1\2 lait caf\xc3\xa9"})
    expected = "cp1252:2: café au lait\nutf-16:2: café au lait\nutf-8:2: café au lait"
    assert search_files(ws, "lait", regex=regex) == expected
    assert search_files(ws, "café", regex=regex) == expected


def test_literal_regex_and_glob(ws):
    put(ws, {"a.py": "f(x)\nfx\n", "sub/b.txt": "f(x)", "sub/c.py": "f(x)"})
    assert search_files(ws, "^f(x)$", regex=True) == "a.py:2: fx"
    assert paths(search_files(ws, "f(x)", glob="*.py")) == ["a.py", "sub/c.py"]
    assert paths(search_files(ws, "f(x)", glob="**/*.py")) == ["a.py", "sub/c.py"]
    assert paths(search_files(ws, "f(x)", glob="sub/*.{py,txt}")) == ["sub/b.txt", "sub/c.py"]
    assert "not a valid regular expression" in search_files(ws, "(", regex=True)
    assert search_files(ws, "x", "nowhere").startswith("Error:")


def test_large_files_and_long_lines_keep_true_line_numbers(ws):
    across_the_cut = "y" * (2**18 - 8192 - 3) + "needle" + "y" * 2**19
    put(ws, {"lines": "hay\n" * 200_000 + "needle\n", "wide": across_the_cut + "\nneedle"})
    first, wide, last = search_files(ws, "needle").splitlines()
    assert (first, last) == ("lines:200001: needle", "wide:2: needle")
    assert wide.startswith("wide:1: ...y") and "needle" in wide and len(wide) < 250


def test_results_are_capped(ws):
    put(ws, {"f": "x\n" * 500})
    lines = search_files(ws, "x").splitlines()
    assert len(lines) == config.MAX_SEARCH_MATCHES + 1 and "truncated" in lines[-1]


def test_a_pattern_that_would_run_for_years_is_stopped(ws, monkeypatch):
    monkeypatch.setattr(config, "SEARCH_SECONDS", 0.5)
    put(ws, {"f": "a" * 80 + "b"})
    assert "stopped after 0.5 seconds" in search_files(ws, "(a+)+$", regex=True)
