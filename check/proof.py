"""Finds the tests that prove a change: each fails on the old source, and passes now."""

import re

from check.old_tests import OldTests
from check.outcomes import Case, Report, names_of
from check.running import Runner, Variant
from check.verdict import OLD_SOURCE
from workspace.files.text import indentation

_ASSERTION = r"assert|expect|throw|exit"


def proof_variants(old: OldTests, uses_pytest: bool) -> list[Variant]:
    """The runs that are tried first. With pytest, they keep to the test files that changed.

    A test may fail merely because it runs without the others. The second run rules that out.
    """
    source = old.old_source()
    focus = tuple(path for path in old.tests if path.endswith(".py") and old.text(path))
    if not source:
        return []
    if not (uses_pytest and focus):
        return [Variant(OLD_SOURCE, source)]
    return [Variant(OLD_SOURCE, source, focus=focus), Variant("new tests alone", {}, focus=focus)]


def proving_tests(
    runner: Runner, old: OldTests, start: Report, now: Report, must_be_new: bool
) -> list[str]:
    """With `must_be_new`, a test that failed at the start counts only if it was changed."""
    variants = proof_variants(old, "pytest" in now.runners)
    if not variants:
        return []
    was = start.statuses
    unloaded = start.having("broken")

    def is_new(case: Case) -> bool:
        if was.get(case.name) in ("passed", "skipped") or _is_written(case, old):
            return True  # its data or its helper may have changed
        was_listed = start.names_tests and not any(old.is_in(case, each) for each in unloaded)
        return case.name not in was and was_listed

    def failing_in(then: Report, passing: Report) -> list[Case]:
        statuses = then.statuses
        broken = [case for case in then.having("broken") if case.group not in then.runners]
        built_nothing = not then.names_tests and not then.passed and then.code is not None
        found = []
        for case in passing.having("passed"):
            if case.title == case.file and not re.search(_ASSERTION, old.text(case.file)):
                continue  # node passes a file that holds no test
            if statuses.get(case.name) == "failed":
                found += [case] if not must_be_new or is_new(case) else []
            elif case.title and case.name not in statuses:
                did_not_load = built_nothing or any(old.is_in(case, each) for each in broken)
                is_cause = did_not_load and (_is_written(case, old) or case.name not in was)
                found += [case] if is_cause and (not must_be_new or is_new(case)) else []
        return found

    if not now.names_tests:  # then it must show in the outcome
        then = runner.on_copy(variants[0]._replace(focus=()))
        is_worse = not then.passed and (start.passed or len(then.failures) > len(start.failures))
        return sorted(old.tests or old.files) if is_worse else []
    proof = []
    if variants[0].focus:
        then, alone = map(runner.on_copy, variants)
        statuses = now.statuses
        proof = [case for case in failing_in(then, alone) if statuses.get(case.name) == "passed"]
    if not proof and (old.files or old.tests):
        proof = failing_in(runner.on_copy(variants[0]._replace(focus=())), now)
    if not must_be_new:  # on the start, the old tests ran with the old source
        proof += [
            case
            for case in now.having("passed")
            if was.get(case.name) == "failed" and not _is_written(case, old) and not old.files
        ]
    return names_of(proof)


def _is_written(case: Case, old: OldTests) -> bool:
    """Whether the test's own text is new or has changed."""
    paths = [path for path in old.tests if case.file in ("", path)]
    title = re.escape(case.function)
    name = re.compile(rf"""(['"`]){title}\1|\b(def|func|fn|function) +{title}\b""")
    return any(_blocks(name, old.text(p)) - _blocks(name, old.old_text(p)) for p in paths)


def _blocks(name: re.Pattern[str], text: str) -> set[str]:
    """Each line with that name, together with the lines that are indented below it."""
    blocks = set()
    for found in name.finditer(text):
        first, *below = text[text.rfind("\n", 0, found.start()) + 1 :].split("\n")
        lines = [first]
        for line in filter(str.strip, below):
            if indentation(line) <= indentation(first):
                break
            lines.append(line)
        blocks.add("\n".join(lines))
    return blocks
