"""A sandbox that is started while the model thinks, and waits for its next command.

Setting one up takes far longer than most commands. The spare copies the last command's launch,
and is used only if the next launch turns out the same. The mounts that guard files, such as
hidden secrets and git's view, are made once the command has come, so they miss no change.
"""

import contextlib
import os
from pathlib import Path

from sandbox.processes import Launch, Process
from sandbox.temporary import TemporaryFolder


class Spare:
    def __init__(self, last: Launch, temporary: TemporaryFolder) -> None:
        """Raises OSError if it cannot be started."""
        assert last.entry
        self._launch = _without_command(last)
        self._mounted = last.entry.mounted_ahead
        with contextlib.ExitStack() as cleanup:
            self.scratch = cleanup.enter_context(temporary.scratch(Path(last.scratch)))
            self._identities = self._identify_mounted()
            self._process: Process | None = Process(self._launch, is_shell=True)
            self._cleanup = cleanup.pop_all()

    def run(self, launch: Launch) -> Process | None:
        """Start that launch's command. None means that it needs a new sandbox, and has not run."""
        process = self._process
        self._process = None
        assert process
        try:
            is_same = _without_command(launch) == self._launch
            if is_same and self._identify_mounted() == self._identities and process.give(launch):
                return process
        except BaseException:
            process.stop()
            raise
        process.stop()
        return None

    def close(self) -> None:
        """A command that has run in it needs its scratch folder until then."""
        if self._process:
            self._process.stop()
        self._cleanup.close()

    def _identify_mounted(self) -> list[tuple[int, int] | None]:
        """A mount goes on showing a file or a folder that has been replaced."""
        return list(map(_identity, self._mounted))


def _without_command(launch: Launch) -> Launch:
    return launch._replace(command=[], watched_writes=None)


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino
