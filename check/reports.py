"""Reads which tests ran, from the reports that reporters/ asks for, or else from the output."""

import contextlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from workspace.files.text import start_of

MAX_TEST_REPORT_BYTES = 64 * 2**20
STAND_IN = "stand-in"  # the file that a script's stand-in makes when it is run

# The lines of cargo, go, ctest, TAP and node's own format.
_RESULT_LINES = (
    r"^test (?P<title>.+?)(?: \(line \d+\))?(?: - [\w ]+)? \.\.\. (?P<status>ok|FAILED|ignored)",
    r"--- (?P<status>PASS|FAIL|SKIP): (?P<title>\S+) \(",
    r"^ *\d+/\d+ Test +#\d+: (?P<title>.+?) \.+[ *]*(?P<status>[A-Z].*?) +[\d.]+ sec$",
    r"^ *(?P<status>ok|not ok) \d+ (?:- )?(?P<title>.+?)(?P<note> # (?i:SKIP|TODO).*)?$",
    r"^ *(?P<status>[✔✖﹣⚠]) (?P<title>.+) \(\d+\.\d+ms\)(?P<note> # .*)?$",
)
_PASSED = {"ok", "PASS", "Passed", "✔", "passed"}
_SKIPPED = {"ignored", "SKIP", "Skipped", "Not Run (Disabled)", "skipped", "pending", "todo"}
_GO_PACKAGE = r"(?m)^(?:ok  |FAIL)\t(\S+)(.*)"
# The totals of pytest, jest, vitest and cargo; then unittest's.
_TOTALS = r"(?m)^(?:[= ]*\d+ \w+.* in [\d.]+s| *Tests:? +\d|test result:).*"
_UNITTEST_TOTALS = r"(?m)(?:^Ran (\d+) tests? in .*\n\n)?^(OK$|OK \(.*\)$|FAILED \(\w[\w ]*=.*)"


class Case(NamedTuple):
    group: str  # its module, class, package or file, where the runner says
    title: str  # "" where the runner only counts
    status: str  # passed, failed, skipped; or broken, for a whole group that did not load
    reason: str = ""  # where it was skipped

    @property
    def name(self) -> str:
        return f"{self.group} {self.title}".strip() or "a test that the runner does not name"

    @property
    def function(self) -> str:
        """The title as its file spells it, with no parameters, subtest or Rust module."""
        return re.sub(r"\[.*\]$|^(Test\w+)/.*|^(?:\w+::)+", r"\1", self.title)


class Report(NamedTuple):
    """One run of the check."""

    code: int | None  # None: it ran out of time
    output: str
    cases: list[Case]
    programs: list[str]  # the workspace's files that Python or node ran as programs
    ran_stand_in: bool = False

    def having(self, *statuses: str) -> list[Case]:
        return [case for case in self.cases if case.status in statuses]

    @property
    def failures(self) -> list[Case]:
        return self.having("failed", "broken")

    @property
    def passed(self) -> bool:
        return self.code == 0 and not self.failures

    def not_passed_in(self, later: "Report") -> list[Case]:
        """The tests that ran here, and did not pass there.

        Parameters are counted and not compared, as they may hold a time or come from the source.
        """
        passed = later.having("passed")
        left = Counter((case.group, case.function) for case in passed)
        missing = []
        for case in self.having("passed") + self.having("failed"):
            left[case.group, case.function] -= 1
            missing += [case] if left[case.group, case.function] < 0 else []
        for case in self.having("broken"):
            missing += [] if any(each.group.startswith(case.group) for each in passed) else [case]
        return missing


def read_reports(folder: Path, root: Path, code: int | None, output: str, printed: str) -> Report:
    """`root` is where the check ran. `printed` is all of its output, of which `output` is shown."""
    cases: list[Case] = []
    programs = set()
    for path in sorted(folder.iterdir()):
        if path.is_symlink() or not path.is_file() or path.stem == "nested":
            continue
        text = (start_of(path, MAX_TEST_REPORT_BYTES) or b"").decode(errors="replace")
        # A report can be half written. Its tests then count as not run.
        with contextlib.suppress(ValueError, LookupError, TypeError, ElementTree.ParseError):
            if path.suffix == ".rows":
                for kind, name in re.findall(r"(?m)^(\w+)\t(.*)", text):
                    if kind == "program":
                        programs.add(Path(os.path.relpath(name, root)).as_posix())
                    else:
                        cases.append(_from_unittest(name, kind))
            elif path.suffix == ".xml":
                cases += _from_pytest(text)
            elif path.suffix == ".json":
                cases += _from_jest(text, root)
            elif not path.with_suffix(".json").exists():
                cases += _from_output(text, root)
    cases = cases or _from_output(printed, root)
    return Report(code, output, cases, sorted(programs), (folder / STAND_IN).exists())


def _from_unittest(name: str, status: str) -> Case:
    if whole := re.fullmatch(r"unittest\.loader\.\w+\.(.*)|(?:setUp|tearDown)\w+ \((.*)\)", name):
        return Case(whole[1] or whole[2], "", "broken" if status == "failed" else status)
    group, _, title = name.partition(" ")[0].rpartition(".")
    return Case(group, title, status)


def _from_pytest(text: str) -> list[Case]:
    cases = {}  # a test whose teardown fails too is listed twice
    for test in ElementTree.fromstring(text).iter("testcase"):
        group = test.get("classname", "")
        title = test.get("name", "")
        skip = test.find("skipped")
        if test.find("failure") is not None or test.find("error") is not None:
            case = Case(group, title, "failed") if group else Case(title, "", "broken")
        elif skip is not None:
            case = Case(group, title, "skipped", (skip.text or "").partition(": ")[0])
        else:
            case = Case(group, title, "passed")
        if title:  # one that was cut off has none
            cases[group, title] = case
    return list(cases.values())


def _from_jest(text: str, root: Path) -> Iterator[Case]:
    """Vitest writes the same format."""
    for file in json.loads(text)["testResults"]:
        path = os.path.relpath(file["name"], root)
        tests = file["assertionResults"]
        if file["status"] == "failed" and not tests:
            yield Case(path, "", "broken")
        for test in tests:
            group = " ".join(filter(None, [path, *test["ancestorTitles"]]))
            yield Case(group, test["title"], _status(test["status"]))


def _from_output(text: str, root: Path) -> list[Case]:
    text = re.sub(r"\x1b[\[(][\d;]*[mB]", "", text).replace(f"{root}/", "")
    text = re.sub(r"(?ms)^✖ failing tests:$.*", "", text)  # node lists them again
    # Go names a package after its tests. For the other runners there is just one part.
    parts = [*re.split(_GO_PACKAGE, text), "", ""]
    cases = []
    for lines, package, remark in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        cases += [Case(package, "", "broken")] if remark.endswith(" failed]") else []
        for found in (each for line in _RESULT_LINES for each in re.finditer(line, lines, re.M)):
            status = "skipped" if found.groupdict().get("note") else _status(found["status"])
            if status == "failed" and re.fullmatch(r"\S+\.[cm]?[jt]s", found["title"]):
                cases.append(Case("", "", "broken"))  # node's way to say that a file did not load
            else:
                cases.append(Case(package, found["title"], status))
    return cases or _from_totals(text)


def _from_totals(text: str) -> list[Case]:
    counts: Counter[str] = Counter()
    for line in re.findall(_TOTALS, text):
        for number, word in re.findall(r"(\d{1,6}) (passed|failed|error|skipped)", line):
            counts[word.replace("error", "broken")] += int(number)
    for number, word in re.findall(r"(?m)^  (\d{1,6}) (pass|fail)ing\b", text):  # mocha
        counts[f"{word}ed"] += int(number)
    for ran, verdict in re.findall(_UNITTEST_TOTALS, text):
        not_passed = sum(map(int, re.findall(r"=(\d+)", verdict)))
        not_run = sum(map(int, re.findall(r"(?:skipped|expected failures)=(\d+)", verdict)))
        passed = max(0, int(ran or 0) - not_passed)
        counts.update(passed=passed, failed=max(0, int(ran or 0) - not_run - passed))
        counts.update(broken=verdict.startswith("FAILED"))
    return [Case("", "", status) for status in counts.elements()]


def _status(word: str) -> str:
    return "passed" if word in _PASSED else "skipped" if word in _SKIPPED else "failed"
