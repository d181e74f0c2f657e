"""Reads what reporters/ wrote during one run of a check, or else the check's output."""

import contextlib
import json
import os
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from check.outcomes import Case, Report
from check.runner_output import cases_in, status_of
from workspace.files.text import start_of

MAX_TEST_REPORT_BYTES = 64 * 2**20
STAND_IN = "stand-in"  # the file that a script's stand-in makes when it is run

_DAMAGE = (ValueError, LookupError, TypeError)  # a report can be half written
_PRECEDENCE = ("unfinished", "skipped", "passed", "failed", "broken")


class _RunnerCall(NamedTuple):
    """A check may start a runner several times."""

    runner: str
    cases: list[Case]
    is_retry: bool = False  # of the tests that failed


def read_reports(
    folder: Path, root: Path, code: int | None, output: str, printed: str, may_retry: bool = False
) -> Report:
    """`root` is where the check ran. `printed` is all of its output, of which `output` is shown.

    With `may_retry`, a test that fails and then passes in a later call counts as passed.
    """
    files = [path for path in folder.iterdir() if path.is_file() and not path.is_symlink()]
    calls = []
    programs: set[str] = set()
    for path in sorted(files, key=lambda path: (path.stat().st_mtime_ns, path)):
        if path.suffix == ".programs":
            programs.update(_relative(line, root) for line in _text(path).splitlines() if line)
        with contextlib.suppress(*_DAMAGE):
            if path.suffix == ".rows":
                calls.append(_from_python(path, root))
            elif path.suffix == ".log":
                calls.append(_from_wrapper(path, root))
    cases = _joined(calls, may_retry) if calls else cases_in(printed.replace(f"{root}/", ""))
    is_partial = any(path.suffix == ".partial" for path in files)
    runners = sorted({call.runner for call in calls})
    ran_stand_in = (folder / STAND_IN).exists()
    return Report(code, output, cases, sorted(programs), runners, is_partial, ran_stand_in)


def _joined(calls: list[_RunnerCall], may_retry: bool) -> list[Case]:
    """A test that several calls run is listed once. Any failure counts, unless it was retried."""
    joined: dict[tuple[str, str, int], Case] = {}
    for number, call in enumerate(calls):
        is_retry = may_retry or call.is_retry
        if is_retry and not any(case.status in ("failed", "broken") for case in call.cases):
            joined.pop((call.runner, "", 1), None)  # that runner's own failure
        seen: Counter[tuple[str, str]] = Counter()
        for case in call.cases:
            # With no group, the same title in another call may be another test.
            title = case.title if case.group or is_retry else f"{case.title} in call {number}"
            seen[case.group, title] += 1
            key = (case.group, title, seen[case.group, title])
            earlier = joined.get(key)
            if not earlier or (is_retry and case.status == "passed") or _wins(case, earlier):
                joined[key] = case
    return list(joined.values())


def _wins(case: Case, other: Case) -> bool:
    return _PRECEDENCE.index(case.status) > _PRECEDENCE.index(other.status)


def _from_python(path: Path, root: Path) -> _RunnerCall:
    header, *lines = _text(path).split("\n")[:-1]
    cases: dict[tuple[str, str], Case] = {}
    for row in map(json.loads, lines):
        file = _relative(row.get("file", ""), root)
        raised_in = [_relative(each, root) for each in row.get("raised_in", ())]
        case = Case(str(row["group"]), str(row["title"]), row["status"], file, raised_in)
        earlier = cases.get((case.group, case.title))
        if case.status in _PRECEDENCE and not (earlier and earlier.status == "failed"):
            cases[case.group, case.title] = case  # a failed subtest or teardown counts
    skipped = tuple(f"{group}." for (group, title), case in cases.items() if not title)
    for key, case in cases.items():
        if case.status == "unfinished" and f"{case.group}.".startswith(skipped):
            cases[key] = case._replace(status="skipped")  # with its class, by unittest
    call = json.loads(header)
    return _RunnerCall(str(call["runner"]), list(cases.values()), call["is_retry"])


def _from_wrapper(log: Path, root: Path) -> _RunnerCall:
    runner, code, folder, *_ = _text(log.with_suffix(".exit")).split("\n")
    cases = []
    with contextlib.suppress(*_DAMAGE):
        cases = list(_from_jest(_text(log.with_suffix(".json")), root))
    for case in [] if cases else cases_in(_text(log).replace(f"{folder}/", "")):
        file = case.file and _relative(os.path.join(folder, case.file), root)
        place = _relative(folder, root)
        group = case.group or (place if case.title and place != "." else "")
        cases.append(case._replace(group=group, file=file))
    if code != "0" and not any(case.status in ("failed", "broken") for case in cases):
        cases.append(Case(runner, "", "broken"))
    return _RunnerCall(runner, cases)


def _from_jest(text: str, root: Path) -> Iterator[Case]:
    """Vitest writes the same format."""
    for file in json.loads(text)["testResults"]:
        path = _relative(file["name"], root)
        tests = file["assertionResults"]
        if file["status"] == "failed" and not any(test["status"] == "failed" for test in tests):
            yield Case(path, "", "broken", path)
        for test in tests:
            group = " ".join(filter(None, [path, *test["ancestorTitles"]]))
            yield Case(group, test["title"], status_of(test["status"]), path)


def _text(path: Path) -> str:
    try:
        return (start_of(path, MAX_TEST_REPORT_BYTES) or b"").decode(errors="replace")
    except OSError:
        return ""


@lru_cache(maxsize=256)  # each test names its file
def _relative(path: str, root: Path) -> str:
    try:
        return Path(os.path.relpath(path, root)).as_posix()
    except ValueError:  # it is empty, or on another drive
        return path
