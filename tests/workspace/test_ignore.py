"""Ignore rules and the index, compared with real git."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import put
from hypothesis import given, settings
from hypothesis import strategies as st

from workspace import ignore
from workspace.ignore import IgnoreRules, walk
from workspace.repository import repository_root, tracked_files

pytestmark = pytest.mark.skipif(
    not shutil.which("git") or os.name == "nt", reason="needs git, and names that Windows lacks"
)


def git(folder, *arguments):
    options = ["user.name=t", "user.email=t@example.com", "protocol.file.allow=always"]
    flags = [word for option in options for word in ("-c", option)]
    done = subprocess.run(["git", *flags, *arguments], cwd=folder, check=True, capture_output=True)
    return set(os.fsdecode(done.stdout).split("\0")) - {""}


def seen_by_git(folder):
    return git(folder, "ls-files", "-zco", "--exclude-standard")


def seen_by_us(folder):
    return {path for path, entry in walk(folder, folder) if not entry.is_dir()}


def test_rules_from_every_source_and_tracked_files_mean_what_they_mean_to_git(ws):
    git(ws, "init")
    put(Path.home(), {".config/git/ignore": "*.mine\n"})
    rules = "\ufeff*.log\r\n!keep.log\r\n/top\r\nbuild/\r\napp/**/*.tmp\n\\#x\nIcon\r\r\nend\\ \nx[0-9] \n"
    put(ws, {".gitignore": rules, ".git/info/exclude": "*.local", "app/.gitignore": "!b.log\n/gen"})
    names = (
        "a.log b.log keep.log top build/x build/kept gen/x d/e.tmp #x Icon/x x1 xa a.mine a.local"
    )
    names = [*names.split(), "d/Icon\r", "end ", "end", "venv/kept"]
    put(ws, {folder + name: "" for name in names for folder in ("", "app/")})
    git(ws, "add", "-f", "app/a.log", "app/build/kept", "venv/kept", "app/venv/kept")
    assert {"app/a.log", "app/build/kept", "Icon/x"} <= seen_by_us(ws) == seen_by_git(ws)
    assert seen_by_us(ws / "app") == seen_by_git(ws / "app")
    assert seen_by_us(ws / "build") == {"x", "kept"}  # a workspace is never ignored as a whole


@pytest.mark.parametrize("value", ["1", "on", "TRUE", "2", "0", "off"])
def test_every_spelling_of_ignorecase(ws, value):
    git(ws, "init")
    git(ws, "config", "core.ignorecase", value)
    put(ws, {".gitignore": "*.LOG", "a.log": ""})
    assert seen_by_us(ws) == seen_by_git(ws)


@pytest.mark.parametrize("rules", ["*\n!*/\n!*.x", "sub/*\n!sub/*.x", "*.*\n!*.x", "/*\n!/sub"])
def test_a_subfolder_of_a_repository_that_lets_only_some_files_in(ws, rules):
    git(ws, "init")
    put(ws, {".gitignore": rules} | dict.fromkeys(["sub/a.x", "sub/a.y", "sub/d/b.x"], ""))
    assert seen_by_us(ws / "sub") == seen_by_git(ws / "sub")


@pytest.mark.parametrize("form", ["2", "4", "sha256", "split"])
def test_every_form_of_the_index_is_read(ws, form):
    git(ws, "init", f"--object-format={'sha256' if form == 'sha256' else 'sha1'}")
    put(ws, {f"d/{'é' * (n % 90)}{n}": "" for n in range(200)})
    git(ws, "add", ".")
    if form != "sha256":
        git(ws, "update-index", "--split-index" if form == "split" else f"--index-version={form}")
    put(ws, {"later": "", "d/0": "changed"})
    git(ws, "add", "-N", "later")
    git(ws, "add", "d/0")
    git(ws, "rm", "--cached", "d/é1")
    assert tracked_files(ws) == git(ws, "ls-files", "-z")
    assert tracked_files(ws / "d") == git(ws / "d", "ls-files", "-z")
    os.truncate(ws / ".git/index", 70)
    assert tracked_files(ws) == frozenset()


def test_worktrees_and_submodules(ws, tmp_path):
    inner, tree = tmp_path / "inner", tmp_path / "tree"
    put(inner, {".gitignore": "*.gen", "kept.gen": ""})
    put(ws, {".gitignore": "*.log", "kept.log": ""})
    for folder in (inner, ws):
        git(folder, "init")
        git(folder, "add", "-f", ".")
        git(folder, "commit", "-m", "first")
    git(ws, "worktree", "add", tree)
    git(tree, "submodule", "add", inner, "lib")
    put(ws, {".git/info/exclude": "*.local"})
    put(tree, dict.fromkeys(["a.local", "a.log", "lib/a.log", "lib/a.gen"], ""))
    assert repository_root(tree / "lib") == tree / "lib"
    assert tracked_files(tree) == git(tree, "ls-files", "-z", "--recurse-submodules")
    assert seen_by_us(tree) == tracked_files(tree) | {"lib/a.log"}


def test_of_ten_thousand_rules_only_the_likely_ones_are_compiled(ws, monkeypatch):
    forms = ["file{}.txt", "*.x{}", "dir{}/*.o", "*tmp{}_*", "**/gen{}/**"]
    put(ws, {".gitignore": "\n".join(forms[n % 5].format(n) for n in range(10_000))})
    compiled, real = [], ignore.compile_glob
    monkeypatch.setattr(ignore, "compile_glob", lambda glob: compiled.append(glob) or real(glob))
    rules = IgnoreRules(ws)
    paths = ["file9995.txt", "a.x9996", "dir9997/a.o", "atmp9998_", "a/gen9999/b", "file1.txt"]
    assert [rules.ignores(path, False) for path in paths] == [True] * 5 + [False]
    assert len(compiled) == 5


def test_many_wildcards_do_not_take_hours(ws):
    put(ws, {".gitignore": "*a" * 30 + "*[b]"})
    assert [IgnoreRules(ws).ignores("a" * 200 + end, False) for end in "bc"] == [True, False]


STEPS = ["a", "b", "*", "**", "*.x", "?", "[!a]", "[a-c]*", "[[:alpha:]].x", "\\a", "[", "*f*x"]
RULE = st.tuples(
    st.sampled_from(["", "!", "/", "!/"]),
    st.lists(st.sampled_from(STEPS), min_size=1, max_size=3).map("/".join),
    st.sampled_from(["", "/", " "]),
).map("".join)


@pytest.mark.slow
@settings(max_examples=100)
@given(st.lists(RULE, max_size=4), st.lists(RULE, max_size=2))
def test_any_rules_mean_what_they_mean_to_git(ws, outer, inner):
    if not (ws / ".git").exists():
        put(ws, dict.fromkeys(["f.x", "a/a", "a/f.x", "a/b/a", "a/b/f.x", "b/b", "b/a/b"], ""))
        git(ws, "init")
        git(ws, "add", "b/a/b")
    put(ws, {".gitignore": "\n".join(outer), "a/.gitignore": "\n".join(inner)})
    assert seen_by_us(ws) == seen_by_git(ws)
