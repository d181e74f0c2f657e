"""Decides whether a pass was earned: the old tests, on the final source, must all run and pass."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from check import model_texts
from check.missing_tests import missing_tests
from check.mixed_files import relaxes
from check.old_tests import OldTests
from check.outcomes import Case, Report, names_of
from check.running import Runner, Variant
from check.workspace_copy import Files, OldFile
from workspace.wording import list_names

OLD_TESTS = "on the tests as they were"
OLD_SOURCE = "on the code as it was"
_NO_TESTS_FOUND = 5  # pytest's and unittest's exit code
_HAD_NO_TESTS = (
    r"(?i)no tests (ran|found|were found)|no test (files found|specified)|Ran 0 tests"
    r"|Missing script|No rule to make target .(test|check)|file or directory not found"
    r"|Could not find '.*test"
)
_COVERAGE_FLOOR = r"(?i)coverage.*threshold"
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
    files: Sequence[str]  # to review
    output: str = ""  # of the run that shows it
    blames_source: bool = False  # no change to a test explains it, so the model may mend it
    has_skips: bool = False  # the source makes old tests skip


class Verdict:
    """On one pass of one check. `now` lists the tests of that pass."""

    def __init__(self, runner: Runner, old: OldTests, start: Report, now: Report) -> None:
        self.on_old_tests = now
        self._runner = runner
        self._old = old
        self._start = start
        self._now = now
        self._missing: list[Case] = []

    def objection(self, had_tests: Callable[[], bool]) -> Objection | None:
        """`had_tests` says whether any file had a test's name at the start."""
        old = self._old
        if old.lost:
            files = list_names(old.lost)
            why = f"cannot be vouched for, as there is no copy of what changed in {files}"
            return Objection(why, model_texts.TESTS_LOST.format(files=files), old.lost)
        if self._are_first_tests(had_tests):
            return None
        holds = self._old_tests_hold()
        if not holds and self._release_scripts_under_test():
            holds = self._old_tests_hold()
        if holds and (source := old.imported_by_source()):
            # That run had some old source too, which could hide a weakened test.
            old.files = {path: file for path, file in old.files.items() if path not in source}
            holds = self._old_tests_hold()
        if holds:
            return self._objection_to_settings() if old.settings else None
        if not self.on_old_tests.passed:
            return self._owed_to(self._files_to_blame(), self.on_old_tests)
        tests = list_names(names_of(self._missing))
        files = list_names(old.changed)
        why = f"passes, but after the changes to {files}, these tests no longer run: {tests}"
        told = model_texts.TESTS_MISSING.format(tests=tests)
        has_skips = any(case.status == "skipped" for case in self._missing)
        blames_source = has_skips or not any(map(old.existed, old.files))
        return Objection(why, told, old.changed, "", blames_source, has_skips)

    def fates(self) -> dict[str, list[str]]:
        """The old tests that are now weakened, skipped or removed, by those three words."""
        now = self._now.statuses
        old_runs = (self._start, self.on_old_tests)
        ran = [case for each in old_runs for case in each.having("passed", "failed") if case.title]
        known = {case.name: case for case in ran}
        not_passed = self._now.lacking(known.values())
        not_passed += [case for case in self._missing if now.get(case.name) != "passed"]
        failed = self.on_old_tests.having("failed")
        broken = self.on_old_tests.having("broken")
        unloaded = [case for case in ran if any(self._old.is_in(case, each) for each in broken)]
        skipped = names_of(c for c in not_passed if now.get(c.name, c.status) == "skipped")
        return {
            "weakened": names_of(c for c in failed + unloaded if now.get(c.name) == "passed"),
            "skipped": skipped,
            "removed": sorted(set(names_of(not_passed)) - set(skipped)),
        }

    def _are_first_tests(self, had_tests: Callable[[], bool]) -> bool:
        """Then there were none to weaken, and they may bring their settings."""
        start = self._start
        if start.names_tests or start.having("passed", "failed") or not self._now.having("passed"):
            return False
        found_none = start.code == _NO_TESTS_FOUND or (
            re.search(_HAD_NO_TESTS, start.output) and not had_tests()
        )
        return bool(found_none) and not self._old.scripts

    def _old_tests_hold(self) -> bool:
        old = self._old
        report = self._runner.on_copy(Variant(OLD_TESTS, old.files)) if old.files else self._now
        self.on_old_tests = report
        self._missing = missing_tests(self._start, report, old)
        if self._missing or report.failures_of_tests or report.code is None:
            return False
        if report.failures and not re.search(_COVERAGE_FLOOR, report.output):
            return False  # the runner failed outside its tests, as in a teardown
        if report.passed:
            return True
        # No old test failed, but another step did, such as a linter or a floor on coverage.
        # That counts only against the files which the runner's list does not speak for.
        others = self._files_without_ids()
        return not others or self._runner.on_copy(Variant(OLD_TESTS, others, False)).passed

    def _files_without_ids(self) -> Files:
        """What goes back, but for files whose old tests were listed, and wholly new tests."""
        old = self._old
        listed = old.files_with(self.on_old_tests.cases, are_old=True)
        listed = {path for path in listed if not old.is_run_as_program(path)}
        if self.on_old_tests.having("passed") or not self._start.having("passed", "failed"):
            new_tests = old.files_with(self._now.having("passed"), are_old=False)
            was_tried = self.on_old_tests.having("passed") or not any(map(old.existed, old.files))
            listed |= {path for path in new_tests if was_tried and not old.existed(path)}
        return {path: file for path, file in old.files.items() if path not in listed}

    def _files_to_blame(self) -> list[str]:
        """As few as can be shown to matter, so that the person reads no more than those."""
        old = self._old
        report = self.on_old_tests
        others = self._files_without_ids()
        holding = old.files_with(report.failures, are_old=True) & old.files.keys()
        holding = {path for path in holding if old.existed(path)}
        if others and holding:
            without = self._runner.on_copy(Variant(OLD_TESTS, others))
            if set(names_of(report.failures)) <= set(names_of(without.failures)):
                holding = set()
            elif without.passed:
                others = {}
        blamed = [*holding, *others]
        return sorted([path for path in blamed if old.existed(path)] or blamed or old.files)

    def _release_scripts_under_test(self) -> bool:
        """Empty each changed script. If the check still passes, it is a test. Else it is source."""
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
                variant = Variant(f"with {path} doing nothing", {path: stand_in}, False)
                report = self._runner.on_copy(variant)
                if not (report.passed and report.ran_stand_in):
                    old.files = {each: file for each, file in old.files.items() if each != path}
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
        files = old.files | old.as_they_were(old.settings)
        without = self._runner.on_copy(Variant(OLD_TESTS, files))
        if without.passed and not missing_tests(start, without, old):
            return None
        if not may_relax:
            variant = Variant(OLD_SOURCE, old.old_source() | old.files)
            if not self._runner.on_copy(variant).passed:
                return None  # with these settings, the check still finds the old fault
        return self._owed_to(sorted(old.settings), without)

    def _owed_to(self, paths: list[str], report: Report) -> Objection:
        files = list_names(paths)
        why = f"passes only with the changes to the tests, or to what runs them: {files}"
        told = model_texts.TESTS_CHANGED.format(files=files, output=report.output)
        return Objection(why, told, paths, report.output)
