"""What Corral writes into a view, so that git there is quick and prints no hidden file."""

import os

from helpers import commit, git, sh


def test_a_racy_index_is_refreshed_in_the_view_alone(ws, act, level):
    commit(ws, {str(number): "same\n" for number in range(60)})
    for file in ws.glob("[0-9]*"):
        os.utime(file, (10**9, 10**9))
    git(ws, "update-index --refresh")
    (ws / "7").write_text("edit\n")  # of the same size, and in the same second
    for file in (ws / "7", ws / ".git/index"):
        os.utime(file, (10**9, 10**9))
    (result,) = act(sh('git status -s; stat -c %Y "$(git rev-parse --git-path index)"'))
    status, written = result.splitlines()[:2]
    assert status == " M 7" and int(written) > 10**9
    assert (ws / ".git/index").stat().st_mtime == 10**9


def test_git_prints_no_file_that_a_rule_hides(ws, act, level):
    commit(
        ws, {"my plans/q [1].md": "launch in May\n", "note.txt": "launch later\n", "a": "open\n"}
    )
    line = "git log -p; git grep launch; git grep launch HEAD"
    (result,) = act(sh(line), flags=["--hide", "my plans/", "--hide", "note.txt"])
    assert "+open" in result and "launch in" not in result and "launch later" not in result
