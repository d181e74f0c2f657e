"""What one run of a check says about its tests."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Case(NamedTuple):
    """The statuses are passed, failed and skipped, and these two.

    unfinished  The runner found the test, and ended before it had a result
    broken      A whole group did not load, or the runner itself failed
    """

    group: str  # its module, class, package or file, where the runner says
    title: str  # "" for a whole group, and where the runner only counts
    status: str
    file: str = ""  # from the workspace, where the runner says
    raised_in: Sequence[str] = ()  # the files that were running when it was skipped

    @property
    def name(self) -> str:
        """The test's id."""
        separator = "::" if self.group.partition("::")[0].endswith(".py") else " "
        name = separator.join(filter(None, [self.group, self.title]))
        return name or "a test that the runner does not name"

    @property
    def function(self) -> str:
        """The title as its file spells it, with no parameters, subtest or Rust module."""
        return re.sub(r"(?s)\[.*\]$|^(Test\w+)/.*|^(?:\w+::)+", r"\1", self.title)


class Report(NamedTuple):
    code: int | None  # None: it ran out of time
    output: str
    cases: list[Case]
    programs: Sequence[str] = ()  # the workspace's files that Python or node ran as programs
    runners: Sequence[str] = ()
    is_partial: bool = False  # a runner names all of its tests only when it is given a flag
    ran_stand_in: bool = False

    def having(self, *statuses: str) -> list[Case]:
        return [case for case in self.cases if case.status in statuses]

    @property
    def failures(self) -> list[Case]:
        return self.having("failed", "broken")

    @property
    def failures_of_tests(self) -> list[Case]:
        """Without a runner's bare exit code."""
        return [case for case in self.failures if case.title or case.group not in self.runners]

    @property
    def passed(self) -> bool:
        return self.code == 0 and not self.failures

    @property
    def names_tests(self) -> bool:
        return any(case.title for case in self.cases)

    @property
    def statuses(self) -> dict[str, str]:
        return {case.name: case.status for case in self.cases if case.title}

    def lacking(self, wanted: Iterable[Case]) -> list[Case]:
        """Those tests that did not pass here.

        Parameters may come from the source or the clock, so a new row can stand for one that is
        gone. A row that failed must pass itself, unless its id looks like a time or an address.
        """
        spare = Counter((case.group, case.title) for case in self.having("passed"))
        unmatched = []
        for case in wanted:
            if spare[case.group, case.title] > 0:
                spare[case.group, case.title] -= 1
            else:
                unmatched.append(case)
        others = Counter(
            (group, Case(group, title, "").function) for group, title in spare.elements()
        )
        listed = self.statuses
        lacking = []
        for case in unmatched:
            may_change = case.status != "failed" or re.search(r"[\da-f]{6}|\d:\d\d", case.title)
            if may_change and case.name not in listed and others[case.group, case.function] > 0:
                others[case.group, case.function] -= 1
            else:
                lacking.append(case)
        return lacking


def names_of(cases: Iterable[Case]) -> list[str]:
    return list(dict.fromkeys(case.name for case in cases))
