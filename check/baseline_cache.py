"""What one check learns for the next, kept in the workspace's cache. Losing it does no harm."""

import contextlib
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from check.reports import Case, Report
from runs.saved.entries import Entry
from workspace.files.atomic import write_atomically
from workspace.secrets.masking import Masker

_REPORTS_KEPT = 2  # of a prompt's start and of its end


class Memory:
    def __init__(self, cache: Path, root: Path, command: str, masker: Masker) -> None:
        self._cache = cache
        self._root = root
        self._command = command
        self._masker = masker

    def key(self, entries: Mapping[str, Entry | None]) -> str:
        """Names this check on a workspace with these files."""
        files = sorted(e for e in entries.items() if e[1] and e[1].kind in ("file", "link"))
        return hashlib.sha256(ascii([self._command, files]).encode()).hexdigest()

    def report(self, key: str) -> Report | None:
        with contextlib.suppress(KeyError, TypeError):
            report = Report(*self._read("reports")[key])
            return report._replace(cases=[Case(*case) for case in report.cases])
        return None

    def keep_report(self, key: str, report: Report) -> None:
        others = [each for each in self._read("reports").items() if each[0] != key]
        masked = self._masker.mask_all(json.loads(json.dumps(report)))
        self._write("reports", dict([*others, (key, masked)][-_REPORTS_KEPT:]))

    def refused(self) -> list[str]:
        """The files that are still as they were when a pass was refused because of them."""
        return [path for path, was in self._read("refused").items() if self._digest(path) == was]

    def keep_refused(self, paths: list[str]) -> None:
        self._write("refused", {path: self._digest(path) for path in paths})

    def _digest(self, path: str) -> str:
        with contextlib.suppress(OSError), open(self._root / path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
        return ""

    def _read(self, name: str) -> dict[str, Any]:
        with contextlib.suppress(OSError, ValueError, TypeError):
            return dict(json.loads((self._cache / f"{name}.json").read_bytes()))
        return {}

    def _write(self, name: str, data: dict[str, Any]) -> None:
        with contextlib.suppress(OSError):
            path = self._cache / f"{name}.json"
            write_atomically(path, [json.dumps(data).encode()], 0o600, durable=False)
