import os
import re
import shutil

import pytest
from helpers import TOKEN, linux_only, put
from hypothesis import given, settings
from hypothesis import strategies as st

import config
from functions.search_files import search_files
from workspace.search import candidates
from workspace.search.matchers import required_texts
from workspace.secrets import protected

needs_ripgrep = pytest.mark.skipif(not shutil.which("rg"), reason="ripgrep is not installed")
WORDS = ["needle", "Needle", "\u017fo\u212a", "sok", "café", "-e", "=x", "a.b", "日本語", TOKEN]
ENCODINGS = ["utf-8", "utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"]
NAMES = [
    "a.py", ".hidden", ".env", "x.log", "n.ipynb", "sub/b", "sub/.ignore", "sub/deep/new\nline",
    "node_modules/c", "-d/é",
]  # fmt: skip
PATTERNS = [
    *((word, False) for word in [*WORDS, "é", "absent"]),
    *((regex, True) for regex in [r"ne+dle$", "(?i)SOK|needle", r"caf.|a\.b", r"\w{6}", "(?i)É"]),
]
CONTENTS = st.builds(
    lambda words, end, encoding, tail: end.join(words).encode(encoding, "replace") + tail,
    st.lists(st.sampled_from([*WORDS, "some plain words"]), max_size=3),
    st.sampled_from(["\n", "\r\n", "\r", " "]),
    st.sampled_from(ENCODINGS),
    st.sampled_from([b"", b"", bytes(range(256)), b"\n" * 70_000 + b"\0", b"\n" * 70_000 + b"sok"]),
)


@pytest.mark.slow
@needs_ripgrep
@linux_only
@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    files=st.dictionaries(st.sampled_from(NAMES), CONTENTS, min_size=3),
    patterns=st.lists(st.sampled_from(PATTERNS), min_size=2, max_size=2),
    glob=st.sampled_from([None, None, "*.py"]),
)
def test_ripgrep_changes_no_result(tmp_path_factory, files, patterns, glob):
    root = tmp_path_factory.mktemp("searched")
    put(root, files | {".gitignore": "*.log", ".rgignore": "*"})
    os.symlink("a.py", root / "link")
    os.mkfifo(root / "pipe")
    for pattern, regex in patterns:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("workspace.search.candidates.MIN_FILES_FOR_RIPGREP", 1)
            with_ripgrep = search_files(root, pattern, glob=glob, regex=regex)
            patch.setattr(candidates, "find_program", lambda name, root: None)
            assert search_files(root, pattern, glob=glob, regex=regex) == with_ripgrep
            patch.setattr(candidates.Candidates, "_lacks", lambda self, path: False)
            reading_all = search_files(root, pattern, glob=glob, regex=regex)
        assert reading_all.split("\n[Not searched")[0] == with_ripgrep.split("\n[Not searched")[0]


@pytest.fixture
def files_read(ws, monkeypatch):
    put(ws, {"has": "needle", "lacks": "hay", "wide": "needle".encode("utf-16")})
    monkeypatch.setattr("workspace.search.candidates.MIN_FILES_FOR_RIPGREP", 1)

    def search():
        read = []
        monkeypatch.setattr(candidates.Candidates, "_lacks", lambda self, path: read.append(path))
        assert search_files(ws, "needle") == "has:1: needle\nwide:1: needle"
        return [name for name in map(os.path.basename, read) if name != "rg"]

    return search


@needs_ripgrep
@linux_only
def test_ripgrep_rules_files_out_whatever_the_users_settings(files_read, tmp_path, monkeypatch):
    put(tmp_path, {"rc": "--invert-match\n"})
    monkeypatch.setenv("RIPGREP_CONFIG_PATH", str(tmp_path / "rc"))
    assert files_read() == ["has", "wide"]


@linux_only
@pytest.mark.parametrize("body", ["exit 2", "exec /bin/sleep 60", "printf %s WS/has"])
def test_a_broken_ripgrep_rules_nothing_out(files_read, ws, tmp_path, monkeypatch, body):
    put(tmp_path, {"bin/rg": f"#!/bin/sh\n{body.replace('WS', str(ws))}"})
    (tmp_path / "bin/rg").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr("workspace.search.candidates.RIPGREP_SECONDS", 0.1)
    assert files_read() == ["has", "lacks", "wide"]


@linux_only
def test_the_workspaces_own_ripgrep_is_never_run(files_read, ws, monkeypatch):
    put(ws, {"rg": f"#!/bin/sh\n: > {ws}/ran"})
    (ws / "rg").chmod(0o755)
    monkeypatch.setenv("PATH", f"{ws}:.")
    assert files_read() == ["has", "lacks", "wide"] and not (ws / "ran").exists()


REGEXES = st.recursive(
    st.sampled_from(["a", "b", "ab", "A", ".", "[ab]", "^", r"\b", ""]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                "{}{}",
                "{}{}",
                "{}|{}",
                "({})?{}",
                "({})+{}",
                "(?:{}){{0}}{}",
                "(?!{}){}",
                "(?i:{}){}",
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=6,
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(pattern=REGEXES, text=st.text("abA ", max_size=6))
@pytest.mark.slow
def test_every_match_holds_one_of_the_literals(pattern, text):
    texts = required_texts(re._parser.parse(pattern))
    assert all(any(each in match[0] for each in texts) for match in re.finditer(pattern, text))


@pytest.mark.parametrize("copy", ["{}", "Copy of {}", "{}.bak", ".{}.swp", "{} (2)", "#{}#"])
def test_no_secret_file_is_ruled_out_by_its_words(copy):
    for pattern in config.SECRET_FILES:
        name = re.sub(r"\[(.).*?\]", r"\1", pattern).replace("*", "x")
        assert protected.may_be_secret(copy.format(name.upper()))
