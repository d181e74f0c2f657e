"""Lets git learn that a new copy's files are unchanged. Until then, each `git status` reads all."""

import contextlib
import os
import shutil
import threading

from sandbox.choice import strongest_sandbox
from undo.git.folder import GitFolder
from undo.git.refreshing import refresh_index
from undo.git.runner import Git, running_git
from workspace.copies import Copy
from workspace.files.stamps import stamp_of

_MIN_INDEX_BYTES = 2**16  # about 700 files. Git reads fewer in no time


def refresh_index_meanwhile(copy: Copy) -> None:
    """The model's first turn need not wait for it."""
    index = copy.top / ".git" / "index"
    if index.is_file() and index.stat().st_size > _MIN_INDEX_BYTES:
        threading.Thread(target=refresh_own_index, args=(copy,)).start()


def refresh_own_index(copy: Copy) -> None:
    """Git works on a second index, so that a kill leaves no lock on the real one."""
    folder = copy.top / ".git"
    index = folder / "index"
    new = copy.notes / "index" / "index"
    with contextlib.suppress(OSError):  # git is then slower, and just as right
        new.parent.mkdir(exist_ok=True)
        before = stamp_of(index.stat())
        shutil.copy2(index, new)
        sandbox = strongest_sandbox(copy.top, copy.notes)
        with running_git(sandbox, copy.top, [copy.top], [new.parent]) as runner:
            refresh_index(Git(runner, GitFolder(folder)), copy.top, index=new)
        if stamp_of(index.stat()) == before:
            os.replace(new, index)
