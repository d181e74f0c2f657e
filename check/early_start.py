"""Runs a check on the files as they are at the start, while the model is still working."""

import contextlib
import os
import shutil
import stat
import sys
import threading
from pathlib import Path

import config
from check.outcomes import Report
from check.running import Bench, Runner, Variant
from check.survey import Survey
from check.workspace_copy import Files, workspace_copy
from workspace.generated import fits
from workspace.secrets.protected import is_secret_file

MAX_FROZEN_FILES = 5000  # in a larger workspace, the copy would delay the first request
MAX_FROZEN_BYTES = 100 * 2**20


class EarlyStart:
    """The run sees a frozen copy at the workspace's own path, above the real dependencies."""

    def __init__(self, runner: Runner, bench: Bench, survey: Survey, files: Files) -> None:
        self._root = bench.root
        self._is_void = False
        with contextlib.ExitStack() as stack:
            scope = stack.enter_context(workspace_copy(bench.root, files, bench.commands, True))
            assert scope.throwaway
            self._open_folders = _freeze(bench.root, survey, scope.throwaway.changes, files)
            names = self._names()
            job, self._wait = stack.enter_context(runner.started(scope, Variant("", files)))
            self._stack = stack.pop_all()

        def watch() -> None:
            if not job.process.ended.wait(bench.seconds):
                job.stop()
            self._is_void = job.was_stopped or self._names() != names

        self._watcher = threading.Thread(target=watch, daemon=True)
        self._watcher.start()

    @staticmethod
    def is_possible(bench: Bench, survey: Survey) -> bool:
        """The model's builds would show through in a build folder."""
        size = sum(status.st_size for status in survey.files.values())
        is_small = len(survey.files) <= MAX_FROZEN_FILES and size <= MAX_FROZEN_BYTES
        return is_small and not survey.has_build_folder and bench.can_run_two

    @property
    def has_ended(self) -> bool:
        return not self._watcher.is_alive()

    def report(self) -> Report | None:
        """None if the run may have seen a file that was made meanwhile."""
        report = self._wait()
        self._watcher.join()
        self.close()
        return None if self._is_void or report.code is None else report

    def close(self) -> None:
        self._stack.close()

    def _names(self) -> set[str]:
        names = set()
        for folder in self._open_folders:
            with contextlib.suppress(OSError):
                for name in os.listdir(self._root / folder):
                    if not (name in config.SKIPPED_FOLDERS or fits(name, config.BUILD_FILES)):
                        names.add(f"{folder}/{name}")
        return names


def _freeze(root: Path, survey: Survey, copy: Path, files: Files) -> list[str]:
    """Returns the folders in which new files of the real workspace would still show."""
    left_out = list(survey.left_out)
    for folder in survey.folders:
        if folder not in files:
            (copy / folder).mkdir(parents=True, exist_ok=True)
    for path, status in survey.files.items():
        is_plain = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
        if not is_plain or is_secret_file(str(root / path)):
            left_out.append(path)
        elif path not in files:
            shutil.copy2(root / path, copy / path, follow_symlinks=False)
    open_folders = [""]
    for folder in survey.folders:
        if any(path.startswith(f"{folder}/") for path in left_out):
            open_folders.append(folder)
        elif sys.platform == "linux":
            os.setxattr(copy / folder, "user.overlay.opaque", b"y")  # it hides the real folder
    return open_folders
