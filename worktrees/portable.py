"""Makes a copy's Python environments find their own place, where they named the project's.

Under bubblewrap that changes nothing, as the copy is at the project's path. It is for the other
sandboxes, and for the person's own shell in the copy.
"""

import contextlib
import os
import re
import shlex
import stat
from collections.abc import Callable
from pathlib import Path

from workspace.files.atomic import write_atomically
from workspace.files.text import start_of

_MAX_FILE_BYTES = 2**20
# Both a shell and Python can read this. It is how pip starts a script whose path is too long.
_FIRST_LINES = """#!/bin/sh
'''exec' "$(dirname -- "$(realpath -- "$0")")"/{python} "$0" "$@"
' '''
"""
_PYTHON_LINE = re.compile(
    r"#!(/\S+/bin/python[\w.]*)\n|#!/bin/sh\n'''exec' (.+) \"\$0\".*\n' '''.*\n"
)
_OWN_PREFIX = '"$(cd -- "$(dirname -- "${BASH_SOURCE[0]:-$0}")/.." && pwd)"'


def make_portable(folder: Path, original: Path, project: Path) -> None:
    """`folder` is a copy of `original`, a folder of dependencies. It may hold environments."""
    for settings in (folder / "pyvenv.cfg", *folder.glob("*/pyvenv.cfg")):
        if settings.is_file():
            prefix = settings.parent
            _Environment(prefix, original / prefix.relative_to(folder), project).make_portable()


class _Environment:
    def __init__(self, prefix: Path, original: Path, project: Path) -> None:
        self._prefix = prefix
        self._original = original
        self._project = project

    def make_portable(self) -> None:
        for script in self._prefix.glob("bin/*"):
            self._rewrite(script, self._activation if script.name == "activate" else self._script)
        for packages in ("lib/*/site-packages", "Lib/site-packages"):
            for file in self._prefix.glob(f"{packages}/*.pth"):
                self._rewrite(file, self._search_path)
            for file in self._prefix.glob(f"{packages}/*editable*.py"):
                self._rewrite(file, self._finder)

    def _rewrite(self, file: Path, change: Callable[[str, Path], str]) -> None:
        """`change` also gets the file's folder in the project. The file may be a hard link."""
        status = file.lstat()
        if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_FILE_BYTES:
            return
        if file.resolve().parent != self._prefix.resolve() / file.parent.relative_to(self._prefix):
            return  # a link leads there
        with contextlib.suppress(UnicodeError):  # a program
            text = (start_of(file, _MAX_FILE_BYTES) or b"").decode()
            new = change(text, self._original / file.parent.relative_to(self._prefix))
            if new != text:
                write_atomically(file, [new.encode()], stat.S_IMODE(status.st_mode), durable=False)

    def _script(self, text: str, folder: Path) -> str:
        found = _PYTHON_LINE.match(text)
        if not found or "from __future__" in text:  # that may follow only one string
            return text
        python = Path((found[1] or found[2]).strip("'\""))
        if python.parent != folder:
            return text
        return _FIRST_LINES.format(python=shlex.quote(python.name)) + text[found.end() :]

    def _activation(self, text: str, folder: Path) -> str:
        setting = rf"""(?m)(?<=VIRTUAL_ENV=)(['"]?){re.escape(str(self._original))}\1$"""
        return re.sub(setting, lambda match: _OWN_PREFIX, text)

    def _search_path(self, text: str, folder: Path) -> str:
        """Python takes a relative line from the folder that the file is in."""
        lines = text.splitlines(keepends=True)
        for number, line in enumerate(lines):
            if Path(line.rstrip()).is_relative_to(self._project):
                lines[number] = f"{os.path.relpath(line.rstrip(), folder)}\n"
        return "".join(lines)

    def _finder(self, text: str, folder: Path) -> str:
        """setuptools and hatchling write a module that maps each package to its path."""
        up = os.path.join(os.pardir, os.path.relpath(self._project, folder))
        project = f"__import__('os').path.abspath(__file__ + {os.sep + up!r})"
        start = re.escape(repr(str(self._project))[1:-1])
        literal = rf"""(['"]){start}((?:[/\\][^'"\n]*)?)\1"""
        return re.sub(literal, lambda found: f"({project} + {found[1]}{found[2]}{found[1]})", text)
