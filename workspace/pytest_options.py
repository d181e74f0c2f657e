"""Options that let a workspace's pytest run where it is put, and leave nothing behind."""

import os
import re
import shlex
from pathlib import Path

from workspace.reading import start_of

# The files that pytest takes its settings from, with the section that each must have.
_SETTINGS_FILES = {
    "pytest.toml": b"",
    ".pytest.toml": b"",
    "pytest.ini": b"",
    ".pytest.ini": b"",
    "pyproject.toml": rb"\[tool\.pytest\b",
    "tox.ini": rb"\[pytest\]",
    "setup.cfg": rb"\[tool:pytest\]",
}
_MAX_SETTINGS_BYTES = 2**20


def pytest_options(root: Path, scratch: str, level: str) -> str:
    options = ["-o", f"cache_dir={scratch}/pytest"]
    # Pytest looks for settings in the folders above too. Landlock lets it see them, not read them.
    if level == "landlock" and _lies_below_settings(root) and not _has_settings(root):
        options += ["-c", os.devnull, "--rootdir", str(root), "--confcutdir", str(root)]
    return shlex.join(options)


def _lies_below_settings(root: Path) -> bool:
    return any(os.path.isfile(above / name) for above in root.parents for name in _SETTINGS_FILES)


def _has_settings(root: Path) -> bool:
    return any(_holds(root / name, section) for name, section in _SETTINGS_FILES.items())


def _holds(path: Path, section: bytes) -> bool:
    try:
        data = start_of(path, _MAX_SETTINGS_BYTES)
    except OSError:
        return False
    return data is not None and bool(re.search(section, data))
