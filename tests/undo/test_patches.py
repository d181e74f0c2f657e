"""A piped --diff is a patch that git applies, in both directions."""

import itertools
import shutil
import subprocess

import pytest
from helpers import TOKEN, linux_only, put, tree
from hypothesis import given
from hypothesis import strategies as st
from recording import Recording

import main
from workspace.files.diffs import count_lines, unchanged_lines

pytestmark = [linux_only, pytest.mark.skipif(not shutil.which("git"), reason="needs git")]

LINES = "".join(f"line {n}\n" for n in range(20))
FILES = {  # name: (before, after)
    "crlf.txt": (b"a\r\nb\r\n", b"a\r\nc\r\n"),
    "latin.txt": (b"caf\xe9\n", b"th\xe9\n"),
    "bom.txt": (b"\xef\xbb\xbfa\n", b"\xef\xbb\xbfb"),
    "wide.txt": ("a\n".encode("utf-16"), "b\n".encode("utf-16")),
    "escape.txt": (b"plain\n", b"\x1b]0;title\x07\rover\n"),
    "image.bin": (b"\0\1\2" * 50, b"\0\3" * 90),
    "app/with space.txt": (b"a\n", b"b\n"),
    'odd "\té\udcff': (b"a\n", b"b\n"),
    "emptied": (b"a\n", b""),
    "made empty": (None, b""),
    "made/new.sh": (None, b"echo\n"),
    "gone": (b"--- a/gone\n", None),
    "old.py": (b"same\n", None),
    "renamed file.py": (None, b"same\n"),
    "before.py": (LINES.encode(), None),
    "edited.py": (None, LINES.encode() + b"more\n"),
    "tool.sh": (b"tool\n", b"tool\n"),
    "trailing.txt": (b"x\n", b"y\n"),
}


def piped_diff(capfdbinary, ws):
    assert main.main(["-C", str(ws), "--diff"]) == 0
    return capfdbinary.readouterr()


@pytest.mark.parametrize("repository", [None, ".", ".."])
def test_git_applies_a_diff_both_ways(tmp_path, capfdbinary, repository):
    ws = tmp_path / "top/app"
    put(ws, {name: old for name, (old, _) in FILES.items() if old is not None})
    (ws / "link").symlink_to("gone")
    if repository:
        subprocess.run(["git", "init", "-q", repository], cwd=ws, check=True)
    before = tree(ws)
    with Recording(ws) as run, run.command():
        for name, (_, new) in FILES.items():
            (ws / name).unlink() if new is None else put(ws, {name: new})
        for name in ("tool.sh", "made/new.sh"):
            (ws / name).chmod(0o755)
        (ws / "link").unlink()
        (ws / "link").symlink_to("crlf.txt")
    after, (patch, _) = tree(ws), piped_diff(capfdbinary, ws)
    assert b"\x1b" not in patch and patch.count(b"rename from") == 2 and b"-line 1" not in patch
    assert run.end.line_counts["edited.py"] == [1, 0]
    for flags, expected in ((["-R"], before), ([], after)):
        subprocess.run(["git", "apply", *flags], input=patch, cwd=ws, check=True)
        assert tree(ws) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "latin-1"])
def test_a_patch_holds_no_secret_and_says_that_it_falls_short(ws, capfdbinary, encoding):
    with Recording(ws) as run, run.command():
        put(ws, {"f": f"é {TOKEN}\n".encode(encoding)})
    patch, said = piped_diff(capfdbinary, ws)
    assert b"[masked:" in patch and b"GIT binary" not in patch and TOKEN.encode() not in patch
    assert b"cannot reproduce the changes to: f" in said


@given(*[st.lists(st.sampled_from("abcdefghijk"), max_size=40)] * 2)
@pytest.mark.slow
def test_long_stretches_are_split_correctly(monkeypatch, old, new):
    monkeypatch.setattr("workspace.files.diffs.MAX_COMPARED_LINES", 3)
    pairs = list(unchanged_lines(old, new))
    assert all(i < k and j < m for (i, j), (k, m) in itertools.pairwise(pairs))
    added, removed = count_lines(*("".join(f"{x}\n" for x in side) for side in (old, new)))
    assert len(old) + added - removed == len(new)
    assert sum(old[i] == new[j] for i, j in pairs) >= len(old) - removed


def test_a_change_to_every_other_line_gets_the_shortest_diff():
    old = [f"line {n}\n" for n in range(49_000)]
    new = ["first\n", *(line if n % 2 else line.upper() for n, line in enumerate(old))]
    assert count_lines("".join(old), "".join(new)) == [24_501, 24_500]
