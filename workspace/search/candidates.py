"""Rules out files by their bytes alone, which is many times quicker than decoding them.

ripgrep, where it is installed, only saves work: it rules out no file that `_lacks` would not.
"""

import contextlib
import itertools
import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from workspace.files.notebooks import is_notebook
from workspace.search.lines import OutOfTime
from workspace.search.matchers import Literals
from workspace.trusted_programs import find_program

MIN_FILES_FOR_RIPGREP = 250  # fewer are read sooner than it starts
RIPGREP_SECONDS = 1  # for a batch of files; if it is slower, the search goes on without it

File = tuple[str, str]  # its name in the workspace, and its path

_FIRST_READ, _LARGEST = 2**16, 2**22  # a larger file is always a candidate
# In a folder, ripgrep also leaves out each file that has a NUL, is too large or cannot be read.
_RIPGREP = "--no-config --files-without-match --null --hidden --no-ignore --max-depth=1 --no-mmap"
_RIPGREP += f" --encoding=none --no-unicode --fixed-strings --max-filesize={_LARGEST - 1}"


class Candidates:
    def __init__(self, literals: Literals, root: Path) -> None:
        texts, self._ignores_case = literals
        # ASCII is the same bytes in every encoding but UTF-16 and UTF-32, which have NULs.
        # Where case is ignored, i, k and s also match letters outside ASCII.
        gap = r"[^ -~]|[iks]" if self._ignores_case else r"[^ -~]"
        runs = (re.split(gap, text.lower() if self._ignores_case else text) for text in texts)
        self._needles = [max(each, key=len).encode() for each in runs]
        self._may_be_ascii = self._ignores_case or any(map(str.isascii, texts))
        self._ripgrep = find_program("rg", root) if all(self._needles) else None

    def among(self, files: Iterable[File], deadline: float) -> Iterator[File]:
        """Those that may hold a match, in order. ripgrep reads a batch while the next is listed."""
        with contextlib.ExitStack() as stack:
            previous: Iterable[File] = []
            for batch in itertools.chain(_batches(files), [[]]):
                current = self._start_ripgrep(batch, stack)
                for file in previous:
                    if time.monotonic() > deadline:
                        raise OutOfTime
                    if not self._lacks(file[1]):
                        yield file
                previous = current

    def _lacks(self, path: str) -> bool:
        if (self._may_be_ascii and not all(self._needles)) or is_notebook(path):
            return False
        try:
            descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
            try:
                data = os.read(descriptor, _FIRST_READ)
                data += os.read(descriptor, _LARGEST) if len(data) == _FIRST_READ else b""
            finally:
                os.close(descriptor)
        except OSError:
            return False
        if len(data) >= _LARGEST or 0 in data:
            return False
        if not self._may_be_ascii and data.isascii():
            return True
        data = data.lower() if self._ignores_case else data
        return not any(needle in data for needle in self._needles)

    def _start_ripgrep(self, batch: list[File], stack: contextlib.ExitStack) -> Iterable[File]:
        """Returns the files that it does not rule out. If it fails, those are all of them."""
        if not self._ripgrep or len(batch) < MIN_FILES_FOR_RIPGREP:
            return batch
        words = [self._ripgrep, *_RIPGREP.split()]
        if self._ignores_case:
            words.append("--ignore-case")
        words += [word for needle in self._needles for word in ("-e", needle.decode())]
        words += {path.rpartition(os.sep)[0] + os.sep for _, path in batch}
        try:
            output = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            process = subprocess.Popen(
                words, stdout=output, stderr=subprocess.DEVNULL, cwd=os.sep, env={}
            )
        except OSError:
            return batch
        stack.enter_context(process)
        stack.callback(process.kill)

        def the_rest() -> Iterator[File]:
            # The folders may be full of files that this search ignores.
            (timer := threading.Timer(RIPGREP_SECONDS, process.kill)).start()
            stack.callback(timer.cancel)
            if process.wait() not in (0, 1, 2):
                self._ripgrep = None
            output.seek(0)
            lacking = set(os.fsdecode(output.read()).split("\0")[:-1])
            yield from (file for file in batch if file[1] not in lacking or is_notebook(file[1]))

        return the_rest()


def _batches(files: Iterable[File]) -> Iterator[list[File]]:
    """Of whole folders. They start small, as a search for a common word soon has its fill."""
    batch: list[File] = []
    size = MIN_FILES_FOR_RIPGREP
    for file in files:
        if len(batch) >= size and os.path.dirname(file[1]) != os.path.dirname(batch[-1][1]):
            yield batch
            batch = []
            size = min(2 * size, 2000)
        batch.append(file)
    yield batch
