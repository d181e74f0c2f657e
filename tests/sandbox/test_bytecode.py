"""Python's bytecode is cached outside the workspace, and never hides an edit."""

import os
import sys
import time

import pytest
from helpers import linux_only, put, sh

pytestmark = linux_only
SHOW = f"{sys.executable} -Sc 'import m; print(m.x)'"
SOURCE = f"{sys.executable} -Svc 'import m' 2>&1 | grep -c 'code object from.*/m\\.cp.*pyc'"


def edit_unseen(old, new):
    """Keeps the file's size and time, as a second edit within one second does."""
    return f"touch -r m.py $TMPDIR/t; sed -i s/{old}/{new}/ m.py; touch -r $TMPDIR/t m.py"


@pytest.mark.slow
def test_bytecode_is_reused_until_an_edit_that_keeps_size_and_time(act, ws, level):
    put(ws, {"m.py": "x = 1"})
    time.sleep(1.02 - time.time() % 1)
    _, reused, _, shown = act(sh(SHOW), sh(SOURCE), sh(edit_unseen(1, 2)), sh(SHOW))
    assert (reused, shown) == ("1\n", "2\n") and os.listdir(ws) == ["m.py"]


@pytest.mark.slow
def test_an_edit_just_after_a_run_is_seen(act, ws, level):
    line = f"echo x = 1 > m.py; {SHOW}; {edit_unseen(1, 2)}"
    assert act(sh(line), sh(SHOW)) == ["1\n", "2\n"]
    assert "pycache" not in act.ran.err


@pytest.mark.slow
def test_the_check_does_not_read_the_cache(act, level):
    check = 'test -z "$PYTHONPYCACHEPREFIX" -a "$PYTHONDONTWRITEBYTECODE"'
    assert act(sh(check), flags=["--check", check])[0].startswith("Process exited with code 1")
