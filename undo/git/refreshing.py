"""Lets git note in an index that files are unchanged, so that it need not read them again.

Plain `git status` does that by itself. A command's git does not, as it takes no optional locks.
"""

from pathlib import Path

from undo.git.folder import GitFolder
from undo.git.runner import Git

_MANY_TIMES = 50  # git reads fewer files in no time
_REFRESH = ("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")


def is_racy(folder: GitFolder, prefix: str) -> bool:
    """Git distrusts the files that changed in the second in which it wrote the index.

    After a clone, that is most of them.
    """
    stamp = folder.listing(prefix).get("index")
    if stamp is None:
        return False
    second = (stamp.modified // 10**9 % 2**32).to_bytes(4)
    return folder.read(f"{prefix}index").count(second) >= _MANY_TIMES


def refresh_index(git: Git, top: Path, prefix: str = "", index: Path | None = None) -> None:
    """Git must be able to read `top`. A file that needs a filter stays as doubtful as it was."""
    variables = {"GIT_WORK_TREE": str(top)}
    if index:
        variables["GIT_INDEX_FILE"] = str(index)
    git.run(*_REFRESH, "--force-write-index", prefix=prefix, variables=variables, may_fail=True)
