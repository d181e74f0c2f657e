"""What the tests of released runs share."""

import os
import re

import pytest


@pytest.fixture(autouse=True)
def usual_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


def changed_lines(diff):
    return {line for line in diff.splitlines() if re.match(r"[-+](?!--|\+\+)", line)}
