import pytest
from fake_server import call
from helpers import put
from hypothesis import given
from hypothesis import strategies as st

import config
from functions.search_files import search_files


def paths(result):
    return sorted(line.split(":")[0] for line in result.splitlines())


@pytest.mark.parametrize("regex", [False, True])
def test_every_encoding_is_searched_and_binaries_are_not(ws, regex):
    text = "one\r\ncafé au lait\r\n"
    put(ws, {name: text.encode(name) for name in ("utf-8", "utf-16", "cp1252")})
    put(ws, {"binary": bytes(range(256)) + b" lait caf\xc3\xa9"})
    expected = "cp1252:2: café au lait\nutf-16:2: café au lait\nutf-8:2: café au lait"
    expected += "\n[Not searched, as binary: binary]"
    assert search_files(ws, "lait", regex=regex) == expected
    assert search_files(ws, "café", regex=regex) == expected


@pytest.mark.parametrize(
    "pattern",
    [
        "colou?r",
        "colo*r",
        "colx{0}or",
        "x|color",
        "col(x|o)r",
        "col[x|o]r",
        "x|.olor",
        r"^\s*col",
        "(?i)COL",
    ],
)
def test_no_file_is_ruled_out_by_a_part_of_a_regex_that_may_be_absent(ws, pattern):
    put(ws, {"f": "color"})
    assert search_files(ws, pattern, regex=True) == "f:1: color"


def test_literal_regex_and_glob(ws):
    put(ws, {"a.py": "f(x)\nfx\n", "sub/b.txt": "f(x)", "sub/c.py": "f(x)"})
    assert search_files(ws, "^f(x)$", regex=True) == "a.py:2: fx"
    assert paths(search_files(ws, "f(x)", glob="*.py")) == ["a.py", "sub/c.py"]
    assert paths(search_files(ws, "f(x)", glob="**/*.py")) == ["a.py", "sub/c.py"]
    assert paths(search_files(ws, "f(x)", glob="sub/*.{py,txt}")) == ["sub/b.txt", "sub/c.py"]
    assert "not a valid regular expression" in search_files(ws, "[", regex=True)
    assert search_files(ws, "x", "nowhere").startswith("Error:")


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("app/[id]/*.tsx", "app/[id]/a.tsx"),
        ("{src,tests}/*.{py,md}", "src/a.py tests/a.md"),
        ("*.md, *.tsx", "app/[id]/a.tsx tests/a.md"),
        ("calculator/src/**", "src/a.py"),
        ("./**/src/**/*.py", "src/a.py"),
        (".py", "a.py src/a.py"),
        ("*.py !src", "a.py"),
        ("tests/", "tests/a.md"),
    ],
)
def test_globs_as_models_send_them(ws, glob, expected):
    put(ws, dict.fromkeys(["app/[id]/a.tsx", "src/a.py", "tests/a.md", "a.py"], "x"))
    assert paths(search_files(ws, "x", glob=glob)) == expected.split()


def test_a_wrong_regex_flag_costs_no_request(ws):
    put(ws, {"f": "one(\ntwo\n"})
    assert search_files(ws, "one|two").startswith("f:1: one(\nf:2: two\n[No line holds that text")
    assert search_files(ws, "one(", regex=True).startswith("f:1: one(\n[The pattern is not a valid")


def test_an_ignored_folder_is_named_as_passed_over_and_searched_when_named(ws):
    files = ["build/x/a.log", "data/a", "node_modules/p/a", "src/a", "src/a.log", ".env"]
    put(ws, dict.fromkeys(files, "hit") | {".gitignore": "build/\ndata/*\n*.log"})
    found, note = search_files(ws, "hit").splitlines()
    assert found == "src/a:1: hit"
    assert "build/, node_modules/, data/a, src/a.log; secret: .env" in note
    for folder, name in zip(["build", "data", "node_modules/p"], files, strict=False):
        assert search_files(ws, "hit", folder) == f"{name}:1: hit"


@pytest.mark.slow
@given(st.lists(st.sampled_from(["hit", "a", "bb", ""]), max_size=25), st.integers(1, 3))
def test_context_is_the_same_wherever_the_file_is_cut(ws, monkeypatch, lines, context):
    monkeypatch.setattr("workspace.search.lines.BLOCK", 16)
    monkeypatch.setattr("workspace.search.lines.MARGIN", 4)
    put(ws, {"f": "".join(f"{line}\n" for line in lines)})
    near = [n for n in range(len(lines)) if "hit" in lines[max(0, n - context) : n + context + 1]]
    expected = []
    for n in near:
        lead = f"f:{n + 1}:" if lines[n] == "hit" else f"f-{n + 1}-"
        expected += ["--"] * (n != near[0] and n - 1 not in near) + [f"{lead} {lines[n]}"]
    assert search_files(ws, "hit", context=context) == ("\n".join(expected) or "No matches found")


def test_large_files_and_long_lines_keep_true_line_numbers(ws):
    across_the_cut = "y" * (2**18 - 8192 - 3) + "needle" + "y" * 2**19
    put(ws, {"lines": "hay\n" * 200_000 + "needle\n", "wide": across_the_cut + "\nneedle"})
    first, wide, last = search_files(ws, "needle").splitlines()
    assert (first, last) == ("lines:200001: needle", "wide:2: needle")
    assert wide.startswith("wide:1: ...y") and "needle" in wide and len(wide) < 250


def test_results_are_capped(ws):
    put(ws, {"a": "x\n" * 500, "b": "x\nx\n", "src/c": "x"})
    for regex in (False, True):
        lines = search_files(ws, "x", regex=regex).splitlines()
        assert lines[config.MAX_SEARCH_MATCHES - 1 :] == [
            "a:100: x",
            "[...truncated at 100 of 503 matches in 3 files. The rest are in:]",
            "a (400)",
            "b (2)",
            "src/c (1)",
        ]


def test_too_many_files_to_name_are_still_counted(ws, monkeypatch):
    monkeypatch.setattr(config, "MAX_LISTING_ENTRIES", 1)
    put(ws, {"a": "x", "b": "x\nx\n", "src/c": "x"})
    assert search_files(ws, "x", files_only=True) == "b (2)\n[...and 2 more, with 2 together]"
    assert search_files(ws, glob="*").endswith("1 of 3 files. The rest are in:]\n./ (1)\nsrc/ (1)")


def test_files_alone_by_name_or_by_content(ws):
    put(ws, {"url.py": "One", "web/url.py": "one\none", "web/urls.py": "", ".env": "one"})
    for arguments in ({"glob": "url.py"}, {"glob": "**/url.py"}, {"pattern": "**/url.py"}):
        for regex in (False, True):
            assert search_files(ws, regex=regex, **arguments).startswith("url.py\nweb/url.py")
    found = search_files(ws, "one", ignore_case=True, files_only=True)
    assert found == "url.py (1)\nweb/url.py (2)\n[Not searched, as secret: .env]"
    assert search_files(ws).startswith("Error: Give a pattern")


def test_context_lines_name_their_file(ws):
    put(ws, {"a": "hit\nafter", "b": "before\nhit"})
    assert search_files(ws, "hit", context=1) == "a:1: hit\na-2- after\n--\nb-1- before\nb:2: hit"


def test_a_pattern_that_would_run_for_years_is_stopped(ws, monkeypatch):
    monkeypatch.setattr(config, "SEARCH_SECONDS", 0.5)
    put(ws, {"f": "a" * 80 + "b"})
    assert "stopped after 0.5 seconds" in search_files(ws, "(a|aa)+$", regex=True)


def test_a_pattern_that_would_fill_the_memory_is_refused(ws):
    assert "repeats something over" in search_files(ws, "((a?){9999}){9999}", regex=True)


@pytest.mark.parametrize("pattern", ['f"{e}"', "f.{2}e}", "[[:alpha:]]}", r"\{e\}"])
def test_braces_and_classes_mean_what_a_model_expects(ws, pattern):
    put(ws, {"f": 'f"{e}"\nf""\n'})
    assert search_files(ws, pattern, regex=True) == 'f:1: f"{e}"'


def test_a_search_for_a_files_name_finds_the_file(ws):
    put(ws, {"src/util.py": "x = 1\n", "a.toml": "see util\n"})
    assert search_files(ws, "util.py").endswith("but these fit: src/util.py]")
    assert search_files(ws, "*.py") == "src/util.py"
    assert search_files(ws, "util") == search_files(ws, "see util\n") == "a.toml:1: see util"


def test_binary_files_are_only_counted_if_something_was_found(ws):
    put(ws, {"a.png": b"\x89\0\0\1", "b.png": b"\x89\0\0\2", "c.py": "hit"})
    assert search_files(ws, "hit").endswith("[Not searched, as binary: 2 files]")
    assert search_files(ws, "miss").endswith("[Not searched, as binary: a.png, b.png]")


def test_the_full_set_takes_other_agents_names_for_arguments(act, ws):
    put(ws, {"src/a.txt": "old"})
    edited, found, both = act(
        call("edit_file", path="src/a.txt", old_string="old", new_string="new"),
        call("search_files", query="new", path="src"),
        call("get_file_content", path="src/a.txt", file_path="b.txt"),
    )
    assert (ws / "src/a.txt").read_text() == "new" and "Error" not in edited
    assert "src/a.txt:1" in found and 'unknown argument "path"' in both


def test_too_much_context_is_cut_down_with_a_note(ws):
    put(ws, {"f": "hit\n" + "a long line of some function\n" * 300})
    assert search_files(ws, "hit", context=500).endswith(
        "f-101- a long line of some function\n[context is at most 100]"
    )
