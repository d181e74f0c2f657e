"""Reads the tests from what a runner prints."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterator

from check.outcomes import Case

# The lines of go, ctest, nextest, TAP and node's own format.
_RESULT_LINES = (
    r"--- (?P<status>PASS|FAIL|SKIP): (?P<title>\S+) \(",
    r"^ *\d+/\d+ Test +#\d+: (?P<title>.+?) \.+[ *]*(?P<status>[A-Z].*?) +[\d.]+ sec$",
    r"^ *(?P<status>PASS|LEAK|FAIL|SKIP|SIG\w+|TIMEOUT) \[[ \d.s]*\] (?:\(.*?\) )?"
    r"(?P<group>\S+) (?P<title>\S+)$",
    r"^ *(?P<status>ok|not ok) \d+ (?:- )?(?P<title>.+?)(?P<note> # (?i:SKIP|TODO).*)?$",
    r"^ *(?P<status>[✔✖﹣⚠]) (?P<title>.+) \(\d+\.\d+ms\)(?P<note> # .*)?$",
)
_PASSED = {"ok", "PASS", "LEAK", "Passed", "✔", "passed"}
_SKIPPED = {"SKIP", "Skipped", "Not Run (Disabled)", "skipped", "pending", "todo", "disabled"}
_GO_PACKAGE = r"(?m)^(?:ok  |FAIL)\t(\S+)(.*)"
# With --nocapture, a test's own output can stand on either side of its name.
_CARGO_TEST = r"test (\S+|\S+ - .*?)(?: \(line \d+\))?(?: - [a-z ]+)? \.\.\. (ignored|FAILED)?"
# The totals of pytest, jest, vitest and cargo; then unittest's.
_TOTALS = r"(?m)^(?:[= ]*\d+ \w+.* in [\d.]+s| *Tests:? +\d|test result:).*"
_UNITTEST_TOTALS = r"(?m)(?:^Ran (\d+) tests? in .*\n\n)?^(OK$|OK \(.*\)$|FAILED \(\w[\w ]*=.*)"
# The totals of Maven, RSpec and minitest.
_TOTALS_OF_ALL_RUN = (
    r"(?m)Tests run: (?P<all>\d+), Failures: (?P<failed>\d+), Errors: (?P<errors>\d+), "
    r"Skipped: (?P<skipped>\d+)$",
    r"(?m)^(?P<all>\d+) examples?, (?P<failed>\d+) failures?(?:, (?P<skipped>\d+) pending)?",
    r"(?m)^(?P<all>\d+) runs, \d+ assertions, (?P<failed>\d+) failures, (?P<errors>\d+) errors, "
    r"(?P<skipped>\d+) skips",
)


def cases_in(text: str) -> list[Case]:
    """By name, where the output has names. Otherwise one nameless case for each that it counts."""
    text = re.sub(r"\x1b[\[(][\d;]*[mB]", "", text)
    text = re.sub(r"(?ms)^✖ failing tests:$.*", "", text)  # node lists them again
    text = re.sub(r"(?m)^ +Summary \[.*(\n +[A-Z].* \[.*)*", "", text)  # so does nextest
    text = _without_go_json(text)
    return [*_from_cargo(text), *_from_lines(text)] or _from_totals(text)


def status_of(word: str) -> str:
    return "passed" if word in _PASSED else "skipped" if word in _SKIPPED else "failed"


def _without_go_json(text: str) -> str:
    """`go test -json` wraps the usual lines, and mixes those of its packages."""
    packages: dict[str, list[str]] = {}
    for line in re.findall(r'(?m)^\{"Time":.*"Action":"output".*', text):
        with contextlib.suppress(ValueError, KeyError):
            event = json.loads(line)
            packages.setdefault(event["Package"], []).append(event["Output"])
    return "".join(line for lines in packages.values() for line in lines) or text


def _from_cargo(text: str) -> Iterator[Case]:
    for program in re.split(r"(?m)^running \d+ tests?$", text)[1:]:
        lines, has_ended, _ = program.partition("test result: ")
        failed = re.findall(
            r"(?m)^    (\S.*?)(?: \(line \d+\))?$", lines.partition("\nfailures:")[2]
        )
        for title, word in re.findall(_CARGO_TEST, lines):
            if word == "ignored":
                yield Case("", title, "skipped")
            elif word or title in failed:
                yield Case("", title, "failed")
            else:
                yield Case("", title, "passed" if has_ended else "unfinished")
        if not has_ended and " ... " not in lines:
            yield Case("", "", "unfinished")


def _from_lines(text: str) -> Iterator[Case]:
    # Go names a package after its tests. For the other runners there is just one part.
    parts = [*re.split(_GO_PACKAGE, text), "", ""]
    for lines, package, remark in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if remark.endswith(" failed]"):
            yield Case(package, "", "broken")
        for found in (each for line in _RESULT_LINES for each in re.finditer(line, lines, re.M)):
            fields = found.groupdict()
            title = fields["title"]
            status = "skipped" if fields.get("note") else status_of(fields["status"])
            if not re.fullmatch(r"\S+\.[cm]?[jt]s", title):
                yield Case(fields.get("group") or package, title, status)
            elif status == "failed":  # node names a file only if no test in it has a result
                yield Case(title, "", "broken", title)
            else:
                yield Case("", title, status, title)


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
    for found in (each for line in _TOTALS_OF_ALL_RUN for each in re.finditer(line, text)):
        numbers = Counter({name: int(each) for name, each in found.groupdict("0").items()})
        failed = numbers["failed"] + numbers["errors"]
        passed = numbers["all"] - failed - numbers["skipped"]
        counts.update(passed=passed, failed=failed, skipped=numbers["skipped"])
    most = 10**6  # a test can print any number
    return [Case("", "", status) for status, n in counts.items() for _ in range(min(n, most))]
