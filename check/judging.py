"""Judges some changes by one check. A model's answer and --verify get the same verdicts here."""

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import config
from check import model_texts
from check.check import Check, module_file
from check.old_tests import OldTests
from check.outcomes import Report, names_of
from check.proof import proof_variants, proving_tests
from check.running import Bench, Runner, Variant
from check.verdict import OLD_TESTS, Objection, Verdict
from runs.events import Checked, Checking, End
from runs.saved.entries import Change
from runs.tool_result import ToolResult
from workspace.generated import fits, holds_dependencies, is_cache
from workspace.wording import list_names

AT_THE_START = "as things were at the start"
_AS_THEY_ARE = Variant("to list the tests", {})
_INTERPRETED = (".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".rb", ".php", ".sh")
_REPORTS = (".coverage*", "coverage*", "htmlcov", ".nyc_output", ".hypothesis", "*.xml", "*.log")
_NAMES_TESTS_ONLY_IF_ASKED = r"\b(jest|vitest|mocha)\b"
_PYTEST = (
    r"(?m)\bpy\.?test\b(?![-/])|= test session starts =|^\W*(no tests ran|\d+ \w+ed\b.*) in \d"
)


class Work(Protocol):
    """The changes that are judged."""

    is_read_only: bool  # then even the check itself runs on a copy

    def old_tests(self, check: Check, reports: Sequence[Report]) -> OldTests:
        """The changes as they stand now. The check itself may have added some."""

    def had_tests(self, check: Check) -> bool:
        """Whether any file had a test's name at the start."""

    def recorded_changes(self) -> Sequence[Change]:
        """In order, with build output. Later changes are appended."""

    def known_start(self, check: Check) -> Callable[[], Report | None] | None:
        """Gives an earlier run on the start, if there is one. That can be out of date."""


@dataclass
class Finding:
    check: Check
    failure: str = ""  # the output, if the check itself did not pass
    objection: Objection | None = None
    proof: list[str] = field(default_factory=list)
    fates: dict[str, list[str]] = field(default_factory=dict)
    start: Report | None = None
    now: Report | None = None  # with all tests listed


def describe_findings(findings: Sequence[Finding], end: End) -> None:
    def joined(lists: Callable[[Finding], list[str]]) -> list[str]:
        return list(dict.fromkeys(name for each in findings for name in lists(each)))

    end.proved_by = joined(lambda each: each.proof)
    end.weakened_tests = joined(lambda each: each.fates.get("weakened", []))
    end.skipped_tests = joined(lambda each: each.fates.get("skipped", []))
    end.removed_tests = joined(lambda each: each.fates.get("removed", []))


def lack_of_proof(findings: Sequence[Finding]) -> str:
    """What to tell the model under `--tests prove`, or "". One check's proof is enough."""
    if any(each.proof for each in findings):
        return ""
    can_tell = any(
        each.now and (each.now.cases or (each.start and each.start.passed)) for each in findings
    )
    return model_texts.NOT_PROVED if can_tell else model_texts.CANNOT_PROVE


class Judgement:
    """`tests` is the value of --tests."""

    def __init__(self, check: Check, tests: str, work: Work, bench: Bench) -> None:
        self._check = check
        self._tests = tests
        self._work = work
        self._bench = bench
        self._runner = Runner(check, bench)
        self._keeps_tests = tests != "may-change"
        self._seeks_proof = tests == "prove" or (work.is_read_only and self._keeps_tests)

    def finding(self) -> Finding:
        check = self._check
        self._bench.events.emit(Checking(check.command))
        with contextlib.closing(self._runner):
            if impostor := self._impostor():
                self._bench.events.emit(Checked(check.command, False, impostor))
                return Finding(check, failure=impostor)
            now = self._run_the_check()
            lack = self._lack_of_a_pass(now)
            self._announce(check.command, now, lack)
            if now.code != 0 or lack:
                return Finding(check, failure=now.output + lack)
            finding = self._judge_the_pass(now) if self._keeps_tests else Finding(check)
        self._bench.events.emit(Checking("", is_further=True))
        return finding

    def _run_the_check(self) -> Report:
        """The further runs start beside it where they can, so that the person waits for one."""
        work = self._work
        if self._keeps_tests and self._bench.can_run_two:
            self._start_further_runs()
        if work.is_read_only:
            return self._runner.on_copy(Variant("", {}, lists_tests=False))
        known = len(work.recorded_changes())
        now = self._runner.on_workspace()
        # They ran on overlays of the workspace. Discard them if the check wrote there meanwhile.
        if not all(map(self._is_harmless, work.recorded_changes()[known:])):
            self._runner.close()
        return now

    def _start_further_runs(self) -> None:
        command = self._check.command
        old = self._work.old_tests(self._check, ())
        if not any(path.endswith(_INTERPRETED) for path in old.changed):
            return  # a build must go alone
        variants = [Variant(OLD_TESTS, old.files)] if old.files else []
        if not self._work.known_start(self._check):
            variants.append(Variant(AT_THE_START, old.as_they_were()))
        if self._seeks_proof and old.tests:
            variants += proof_variants(old, "pytest" in command)
        if re.search(_NAMES_TESTS_ONLY_IF_ASKED, command + old.text("package.json")):
            variants.append(_AS_THEY_ARE)
        for variant in variants:
            self._runner.start_ahead(variant)

    def _is_harmless(self, change: Change) -> bool:
        """A cache or a report, which no other run reads."""
        if change.is_generated and holds_dependencies(str(self._bench.root / change.path)):
            return True
        patterns = (*_REPORTS, *config.BUILD_FILES)
        return any(is_cache(name) or fits(name, patterns) for name in change.path.split("/"))

    def _lack_of_a_pass(self, report: Report) -> str:
        """Why an exit code of 0 is not enough; else ""."""
        if report.code != 0:
            return ""
        if report.failures and self._keeps_tests:
            names = self._bench.events.masker.mask(list_names(names_of(report.failures)))
            return model_texts.TESTS_FAILED.format(tests=names)
        is_listed_later = self._keeps_tests and not report.runners and not report.cases
        return (
            model_texts.NO_TEST_PASSED
            if self._is_idle_pytest(report) and not is_listed_later
            else ""
        )

    def _is_idle_pytest(self, report: Report) -> bool:
        text = f"{self._check.command}\n{report.output}"
        is_pytest = "pytest" in report.runners or re.search(_PYTEST, text)
        return bool(is_pytest) and not report.having("passed")

    def _judge_the_pass(self, now: Report) -> Finding:
        known_start = self._work.known_start(self._check)
        if known_start and (start := known_start()):
            finding = self._compare(start, now)
            if not finding.objection or finding.objection.output:
                return self._told(finding)
        # Tests that seem to be missing are looked for again, as that start may be out of date.
        files = self._work.old_tests(self._check, ()).as_they_were()
        start = (
            self._runner.on_copy(Variant(AT_THE_START, files)) if files or now.is_partial else now
        )
        if start.code is None:
            self._bench.events.notice(
                "On the files as they were, the check timed out. So it is not known in full "
                "which tests ran at the start."
            )
        return self._told(self._compare(start, now))

    def _compare(self, start: Report, now: Report) -> Finding:
        runner = self._runner
        is_unlisted = not now.runners and (start.runners or (now.cases and not now.names_tests))
        if now.is_partial or is_unlisted or self._is_idle_pytest(now):
            now = runner.on_copy(_AS_THEY_ARE)
            if failed := now.failures_of_tests:
                lack = model_texts.TESTS_FAILED.format(tests=list_names(names_of(failed)))
                return Finding(self._check, failure=self._bench.events.masker.mask(lack))
            if self._is_idle_pytest(now):
                return Finding(self._check, failure=now.output + model_texts.NO_TEST_PASSED)
            # The check has passed. Here the flags for listing may have changed its exit code.
            now = now._replace(code=0, cases=[c for c in now.cases if c.status != "broken"])
        old = self._work.old_tests(self._check, (start, now))
        verdict = Verdict(runner, old, start, now)
        objection = verdict.objection(lambda: self._work.had_tests(self._check))
        finding = Finding(self._check, "", objection, fates=verdict.fates(), start=start, now=now)
        if self._seeks_proof:
            finding.proof = proving_tests(runner, old, start, now, self._tests == "prove")
        return finding

    def _told(self, finding: Finding) -> Finding:
        command = self._check.command
        emit = self._bench.events.emit
        if finding.failure:
            emit(Checked(f"{command} ({_AS_THEY_ARE.label})", False, finding.failure))
        elif objection := finding.objection:
            purpose = OLD_TESTS if objection.output else "compared with the start"
            emit(Checked(f"{command} ({purpose})", False, objection.output or objection.told))
        return finding

    def _announce(self, label: str, report: Report, lack: str) -> None:
        passed = report.code == 0 and not lack
        summary = ToolResult.of_command("", report.code).summary
        self._bench.events.emit(Checked(label, passed, report.output + lack, summary))

    def _impostor(self) -> str:
        """A new file that `-m` would run in place of an installed module."""
        arguments = self._check.arguments or []
        if arguments[:1] != ["-m"]:
            return ""
        module = arguments[1]
        found = module_file(self._bench.root, module.split(".")[0])
        old = self._work.old_tests(self._check, ())
        if found and found in old.changed and not old.existed(found) and old.hides_runner(found):
            return model_texts.IMPOSTOR.format(path=found, module=module)
        return ""
