"""Finds the old tests that did not run on the final source, also those that never loaded before."""

import re

from check.old_tests import OldTests
from check.outcomes import Case, Report

_SKIP = re.compile(r"(?i)skip|runif|xfail|expectedfail|todo|ignore|disabled|pending")
_NO_PARAMETERS = re.compile(r"\[(NOTSET|[a-z_]+0(-\w+0)*)\]$")  # pytest's id for an empty list
_DEFINED = re.compile(r"(?:def|class|function|func|fn) +(\w+)|(\w+)(?: *:[^=\n]*)? *=(?!=)")


def missing_tests(start: Report, report: Report, old: OldTests) -> list[Case]:
    """`report` is of the old tests on the final source. A skipped test has that status."""
    statuses = report.statuses
    skipped_groups = [case for case in report.having("skipped") if case.group and not case.title]
    missing = []
    for case in report.lacking(start.having("passed", "failed")):
        is_skipped = statuses.get(case.name) == "skipped" or any(
            old.is_in(case, group) for group in skipped_groups
        )
        missing.append(case._replace(status="skipped") if is_skipped else case)
    known = {case.name for case in start.cases if case.status not in ("broken", "unfinished")}
    missing += [
        case
        for case in report.having("skipped")
        if (case.name not in known or not (case.group or case.title))
        and _is_skipped_by_source(case, start, report, old)
    ]
    missing += report.having("unfinished")
    found = [case for case in report.having("passed", "skipped") if not _is_bare_file(case, old)]
    found = [case for case in found if case not in skipped_groups]
    for group in start.having("broken"):
        if group.group not in start.runners and not any(old.is_in(c, group) for c in found):
            missing.append(group)
    if not start.names_tests:
        missing += [Case(path, "", "broken", path) for path in old.dropped_rust_modules()]
    return missing


def _is_bare_file(case: Case, old: OldTests) -> bool:
    """Node passes a file whose tests never started."""
    return case.title == case.file != "" and "node:test" in old.old_or_present_text(case.file)


def _is_skipped_by_source(case: Case, start: Report, report: Report, old: OldTests) -> bool:
    """For a test that the start did not reach. Its own file may skip it, as on another system."""
    source = old.changed_source
    if not set(source).isdisjoint(case.raised_in):
        return True
    added = "\n".join(map(old.added_lines, source))
    if not (case.group or case.title):  # the runner only counts
        has_more = len(report.having("skipped")) > len(start.having("skipped"))
        return has_more and bool(re.search(r"(?i)skip", added))
    if not case.file:
        return "go" in report.runners and ".Skip" in added
    lines = old.old_or_present_text(case.file).splitlines()
    conditions = [
        "\n".join([*_if_above(lines, number), line, *_rest_below(lines, number)])
        for number, line in enumerate(lines)
        if _SKIP.search(line)
    ]
    if not conditions:  # with pytest, a shared hook or marker may still skip it
        is_explained = case.file.endswith(".py") and not _NO_PARAMETERS.search(case.title)
        return not is_explained or bool(re.search(r"(?i)skip", added))
    defined = {name for pair in _DEFINED.findall(added) for name in pair} - {"", "reason"}
    words = re.findall(r"\w+", re.sub(r"reason *=.*", "", "\n".join(conditions)))
    return bool(re.search(r"(?i)\.only\b|skip\w*\(|SkipTest", added)) or not defined.isdisjoint(
        words
    )


def _if_above(lines: list[str], number: int) -> list[str]:
    return [line for line in lines[max(number - 1, 0) : number] if re.match(r"\s*if\b", line)]


def _rest_below(lines: list[str], number: int) -> list[str]:
    return lines[number + 1 : number + 2] if lines[number].endswith("(") else []
