"""Decides whether a pass was earned, by running the check on copies with some changes put back."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import prompts
from check.changed_tests import ChangedTests, changed_tests
from check.mixed_files import relaxes
from check.old_tests import OldTests
from check.reports import Case, Report
from check.running import Runner
from check.workspace_copy import OldFile
from workspace.wording import list_names

OLD_TESTS = "on the tests as they were"
_NO_TESTS_FOUND = 5  # pytest's and unittest's exit code
_HAD_NO_TESTS = (
    r"(?i)no tests (ran|found|were found)|no test (files found|specified)|Ran 0 tests"
    r"|Missing script|No rule to make target .(test|check)|file or directory not found"
)
_NAME_OF_A_JUDGE = r"(?i)(\b|_)(check|lint|verif|validat|test|ci\b)[^/]*$"
# Each stands in for a script. It does nothing but say that it was run as a program.
_STAND_INS = {
    "python": 'import os\nif __name__ == "__main__": open(os.environ["CORRAL_STAND_IN"], "w")',
    "node": 'import("fs").then(fs => fs.writeFileSync(process.env.CORRAL_STAND_IN, ""))',
    "sh": ': >"$CORRAL_STAND_IN"',
}


class Objection(NamedTuple):
    why: str  # for the person. It follows "the check"
    told: str  # for the model
    files: list[str]  # to review
    output: str = ""  # of the run that shows it


class Verdict:
    """On one pass of the check."""

    def __init__(self, runner: Runner, old: OldTests, start: Report, now: Report) -> None:
        self.on_old_tests: Report | None = None  # if such a run was needed
        self._runner = runner
        self._old = old
        self._start = start
        self._now = now
        self._titles = {case.function for case in start.cases + now.cases} - {""}

    def objection(self, were_tests: Iterable[bool]) -> Objection | None:
        """`were_tests` says of each file at the start whether it has a test's name."""
        old = self._old
        start = self._start
        if old.lost:
            files = list_names(old.lost)
            why = f"cannot be vouched for, as there is no copy of what changed in {files}"
            return Objection(why, prompts.TESTS_LOST.format(files=files), old.lost)
        found_none = start.code == _NO_TESTS_FOUND or (
            re.search(_HAD_NO_TESTS, start.output) and not any(were_tests)
        )
        if found_none and self._now.having("passed") and not start.cases and not old.scripts:
            return None  # there were no tests to weaken
        if old.files and not self._only_adds_tests():
            self.on_old_tests = self._runner.on_copy(OLD_TESTS, old.files)
            if not self._holds(self.on_old_tests) and self._release_scripts_under_test():
                self.on_old_tests = (
                    self._runner.on_copy(OLD_TESTS, old.files) if old.files else None
                )
        judged = self.on_old_tests or self._now
        changed = old.changed
        if not judged.passed:
            return self._owed_to(sorted(old.files), judged)
        if missing := start.not_passed_in(judged) + self._skipped_by(changed):
            tests = list_names(list(dict.fromkeys(case.name for case in missing)))
            files = list_names(changed)
            why = f"passes, but after the changes to {files}, these tests no longer run: {tests}"
            return Objection(why, prompts.TESTS_MISSING.format(tests=tests), changed)
        return self._objection_to_settings() if old.settings else None

    def proof(self) -> list[str]:
        """The new or changed tests that pass now, and fail on the source as it was."""
        old = self._old
        start = self._start
        label = "on the code as it was"
        if not (old.tests or old.files):
            return []
        changes = [self._changes_in(path) for path in {*old.tests, *old.files}]
        edited = {title for each in changes for title in each.edited}
        written = edited.union(*(each.added for each in changes))
        was = {case.name: case.status for case in start.cases}

        def counts(case: Case) -> bool:
            if case.name in was:  # its data or a helper may have changed
                return was[case.name] == "passed" or case.function in edited
            return case.function in written or not case.function.isidentifier()

        candidates = [case for case in self._now.having("passed") if case.title and counts(case)]
        for only in (written, ()) if written else ((),):
            then = self._runner.on_copy(label, old.old_source(), only)
            statuses = {case.name: case.status for case in then.cases}
            broken = tuple(case.group for case in then.having("broken"))
            if not only and not then.cases and not then.passed and (start.cases or start.passed):
                broken = ("",)  # nothing could be built
            for case in candidates:
                if case.function in written and case.group.startswith(broken):
                    statuses.setdefault(case.name, "failed")
            if names := [case.name for case in candidates if statuses.get(case.name) == "failed"]:
                return names
        # Where tests have no names, it must show in the outcome.
        is_worse = not then.passed and (start.passed or len(then.failures) > len(start.failures))
        return sorted(old.tests or old.files) if is_worse and not self._titles else []

    def _only_adds_tests(self) -> bool:
        """Then it is enough to run those old tests that failed, or that may have been weakened."""
        old = self._old
        start = self._start
        only = {case.function for case in start.failures}
        # An early failure may have kept old tests from running at the start.
        unseen = self._titles - {case.function for case in start.cases}
        are_named_in_full = all(title.isidentifier() for title in self._titles)
        for path in old.files:
            changes = self._changes_in(path)
            is_empty = not old.text(path) and not old.old_text(path)  # such as __init__.py
            if path not in old.tests or not (changes.added or is_empty):
                return False
            if changes.at_risk and not are_named_in_full:  # a title may be put together
                return False
            only = only | changes.at_risk
            unseen = unseen - changes.added
        only |= unseen
        if "" in only or start.not_passed_in(self._now) or not (only or start.passed):
            return False
        if not only:
            return True
        chosen = start._replace(cases=[case for case in start.cases if case.function in only])
        report = self._runner.on_copy(OLD_TESTS, old.files, only)
        return report.passed and not chosen.not_passed_in(report)

    def _release_scripts_under_test(self) -> bool:
        """A script that judges can be gutted, and the check passes. One that is judged cannot."""
        old = self._old
        released = False
        for path in [each for each in old.scripts if each in old.files]:
            if re.search(_NAME_OF_A_JUDGE, path):
                continue
            first_line = (old.old_text(path) or old.text(path)).partition("\n")[0]
            first_line = first_line if first_line.startswith("#!") else ""
            is_node = re.search(r"node|\.[cm]?[jt]s$", first_line or path)
            is_python = re.search(r"python|\.py$", first_line or path)
            if is_node or is_python or re.search(r"sh\b", first_line or path):
                code = _STAND_INS["node" if is_node else "python" if is_python else "sh"]
                stand_in = OldFile(f"{first_line}\n{code}\n".encode(), 0o755)
                report = self._runner.on_copy(f"with {path} doing nothing", {path: stand_in})
                if not (report.passed and report.ran_stand_in):
                    del old.files[path]
                    released = True
        return released

    def _objection_to_settings(self) -> Objection | None:
        """A new dependency or compiler flag is welcome, unless it lowers the bar."""
        old = self._old
        start = self._start
        may_relax = any(relaxes(old.old_text(path), text) for path, text in old.settings.items())
        tests_were_mended = self._now.having("passed") and (start.failures or not start.cases)
        if not may_relax and (start.passed or tests_were_mended):
            return None
        without = self._runner.on_copy(OLD_TESTS, old.files | old.as_they_were(old.settings))
        if self._holds(without):
            return None
        if not may_relax:
            files = old.old_source() | old.files
            if not self._runner.on_copy("on the code as it was", files).passed:
                return None  # with these settings, the check still finds the old fault
        return self._owed_to(sorted(old.settings), without)

    def _skipped_by(self, changed: list[str]) -> list[Case]:
        """Tests that the changed source skips. A start that did not load could not list them."""
        known = {case.name for case in self._start.cases}
        source = [path for path in changed if path not in self._old.tests]
        return [
            case
            for case in self._now.having("skipped")
            if case.name not in known and any(f"/{path}:" in f"/{case.reason}" for path in source)
        ]

    def _holds(self, report: Report) -> bool:
        return report.passed and not self._start.not_passed_in(report)

    def _changes_in(self, path: str) -> ChangedTests:
        return changed_tests(self._old.old_text(path), self._old.text(path), self._titles)

    def _owed_to(self, paths: list[str], report: Report) -> Objection:
        files = list_names(paths)
        why = f"passes only with the model's changes to the tests, or to what runs them: {files}"
        told = prompts.TESTS_CHANGED.format(files=files, output=report.output)
        return Objection(why, told, paths, report.output)
