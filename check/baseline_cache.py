"""Which tests a check found on earlier files. It is in the workspace's cache, and may be lost."""

import contextlib
import hashlib
import json
from pathlib import Path

from check.outcomes import Case, Report
from workspace.files.atomic import write_atomically
from workspace.secrets.masking import Masker


class BaselineCache:
    """Holds one report for each check. A `key` names the files that it ran on."""

    def __init__(self, cache: Path, masker: Masker) -> None:
        self._cache = cache
        self._masker = masker

    def report(self, command: str, key: str) -> Report | None:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            saved = json.loads(self._path(command).read_bytes())
            report = Report(*saved[key])
            return report._replace(cases=[Case(*case) for case in report.cases])
        return None

    def keep(self, command: str, key: str, report: Report) -> None:
        text = self._masker.mask(json.dumps({key: report}, ensure_ascii=False))
        with contextlib.suppress(OSError, UnicodeError):
            write_atomically(self._path(command), [text.encode()], 0o600, durable=False)

    def _path(self, command: str) -> Path:
        name = hashlib.sha256(ascii(command).encode()).hexdigest()[:16]
        return self._cache / f"baseline-{name}.json"
