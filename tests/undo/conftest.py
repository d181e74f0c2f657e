import pytest
from git_helpers import IDENTITY
from helpers import commit, put, sh


@pytest.fixture
def repo(ws, tmp_path):
    put(tmp_path, {"home/.gitconfig": IDENTITY})
    commit(ws, {"a": "one\n", "src/b": "b\n"})
    return ws


@pytest.fixture
def go_on(gemini, corral, repo):
    """One more prompt of the latest run, with one command. Returns what the model got."""

    def run(line, *flags):
        gemini.play(sh(line), "done")
        run.ran = corral("-C", repo, "--continue", *flags, "more")
        assert run.ran.code == 0, run.ran.err
        return gemini.results()[-1]

    return run
