import pytest
from helpers import commit, put

from workspace.copies import find_copy

IDENTITY = "[user]\nname=A\nemail=a@example.com\n[init]\ndefaultBranch=main\n"
LINES = "".join(f"line {number}\n" for number in range(1, 21))


@pytest.fixture
def project(ws, tmp_path):
    """A project with no git."""
    put(tmp_path, {"home/.gitconfig": IDENTITY})
    put(ws, {"a": LINES, "src/b": "b\n"})
    return ws


@pytest.fixture
def repository(project):
    commit(
        project, {".gitignore": "node_modules/\n.venv/\nbuild/\n*.db\n*.log\n.env\n__pycache__\n"}
    )
    return project


@pytest.fixture
def copy_of(ws):
    """Makes a copy with no session, and returns its top."""
    from worktrees.entering import open_copy

    def make(name="task", root=ws):
        open_copy(root, name, make.notices.append)
        return find_copy(root, name).top

    make.notices = []
    return make


@pytest.fixture
def here(corral, ws):
    return lambda *words: corral("-C", ws, *words)


@pytest.fixture
def work(act):
    """A prompt in the copy "task"."""

    def run(*steps, flags=()):
        results = act(*steps, flags=["--worktree", "task", *flags])
        run.ran = act.ran
        return results

    return run
