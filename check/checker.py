"""Runs the check after an answer, and tells the model or the person what stands in the way."""

import contextlib
import os
import re

import config
import prompts
from check.baseline_cache import Memory
from check.check import Check, module_file
from check.old_tests import OldTests, Tests
from check.reports import Report
from check.running import Runner, Wait
from check.verdict import OLD_TESTS, Objection, Verdict
from runs.asking import Asker, Question
from runs.events import Checked, Checking, End
from runs.run import Run
from runs.saved.effects import Effects
from runs.saved.entries import Change, Entry, changed_files, net_changes
from runs.saved.store import StoreError
from runs.settings import Settings
from runs.stop import Stop
from runs.tool_result import ToolResult
from undo.describe import Describer
from undo.recorder import Recorder
from workspace.errors import ToolError
from workspace.generated import fits, holds_dependencies
from workspace.wording import list_names

_AT_THE_START = "as things were at the start"
_INTERPRETED = (".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".rb", ".php", ".sh")
_PYTEST = (
    r"(?m)\bpy\.?test\b(?![-/])|= test session starts =|^\W*(no tests ran|\d+ \w+ed\b.*) in \d"
)


def has_work(effects: Effects) -> bool:
    """Build output does not count, as a mere look at the project can leave that."""
    return bool(set(changed_files(effects.changes)) - effects.by_products())


class Checker:
    """Checks one prompt. `earlier` is what unfinished prompts before it have changed."""

    name = "the check"

    def __init__(
        self,
        check: Check,
        run: Run,
        recorder: Recorder,
        ask: Asker | None,
        settings: Settings,
        earlier: Effects,
        may_be_question: bool,  # then an answer that changed no file is not checked
    ) -> None:
        self.check = check
        self._run = run
        self._recorder = recorder
        self._ask = ask
        self._earlier = earlier
        self._may_be_question = may_be_question
        self._passed: bool | None = None  # None: it has not been run
        self._checked_in_turn = 0
        self._root = recorder.state.root
        self._store = recorder.state.store
        self._seconds = settings.script_seconds or config.CHECK_SECONDS
        self._runner = Runner(check, self._run, self._seconds)
        self._tests = Tests(settings.protect, settings.source, check.script)
        self._memory = Memory(self._run.scripts.cache, self._root, check.command, self._run.masker)
        self._refused_before = self._memory.refused() if check.keeps_tests else []
        self._starts: dict[str, Report] = {}  # by the memory's key
        self._reports: list[Report] = []  # those of the latest verdict
        self._proof: list[str] = []
        self._has_objected = False

    def objection(self, answer: str) -> str | None:
        is_unchecked_question = self._may_be_question and self._passed is None
        if is_unchecked_question and not has_work(self._recorder.effects):
            self._run.events.notice("No file was changed, so the check was not run.")
            return None
        self._passed = False  # it stays so if the check is broken off
        self._checked_in_turn = self._run.task.turns
        failure = self._failure(answer)
        self._passed = failure is None
        return failure

    def check_without_answer(self) -> None:
        """For a model that has run out of turns."""
        if self._checked_in_turn != self._run.task.turns and has_work(self._recorder.effects):
            self.objection("")

    def introduction(self) -> str:
        text = prompts.CHECK_COMMAND.format(command=self.check.whole_command)
        text += prompts.CHECK_KEEPS_TESTS if self.check.keeps_tests else ""
        return text + (prompts.CHECK_NEEDS_PROOF if self.check.tests == "prove" else "")

    def describe(self, end: End) -> None:
        """Add what the person should know of the tests to the prompt's ending."""
        end.check_passed = self._passed
        if end.status == "max_iterations" and self._passed is False:
            end.status = "check_failed"
            end.error = f"{end.error} The check still fails."
        try:
            old = self._old_tests(net_changes(self._run.task.changes))
            swayed = {*old.tests, *old.files} - set(old.scripts)
        except StoreError:  # then their names must do
            swayed = set(filter(self._tests.may_sway, end.changed_files))
        end.changed_tests = [path for path in end.changed_files if path in swayed]
        end.proved_by = self._proof if end.check_passed else []
        edited = {change.path for change in net_changes(self._run.task.changes) if change.before}
        if self.check.keeps_tests and not end.check_passed and (unproved := edited & swayed):
            self._memory.keep_refused([*self._memory.refused(), *unproved])
        ours = changed_files([*self._earlier.changes, *self._run.task.changes])
        if left := [path for path in self._refused_before if path not in ours]:
            end.warnings.append(
                "A change that an earlier run's check refused, or never passed, is still there: "
                f"{list_names(left)}. It counts as the start. Undo that run (see --history), or "
                "accept the change with --tests may-change."
            )

    def _failure(self, answer: str) -> str | None:
        """Run the check. Returns what to tell the model, or None if it passed."""
        check = self.check
        run = self._run
        run.scripts.jobs.stop_all("for the check")
        run.events.emit(Checking(check.command))
        try:
            run.scripts.admit_check(self._root, check.command, run.gate)
        except ToolError as refusal:
            raise Stop(f"the check cannot run. {refusal}", "check_failed") from None
        if failure := self._impostor():
            return prompts.CHECK_FAILED.format(output=failure)
        with contextlib.ExitStack() as stack:
            with run.gate.running(self._seconds):
                wait_for_start = self._begin_learning_start(stack)
                known = len(self._recorder.effects.changes)
                now = self._runner.on_workspace()
                lack = self._lack_of_a_pass(now)
                has_passed = self._announce(check.command, now, lack)
            if not has_passed:
                return prompts.CHECK_FAILED.format(output=now.output + lack)
            # That run saw the real folders below its own, so it is void if this one built in them.
            if wait_for_start and all(
                map(self._is_by_product, self._recorder.effects.changes[known:])
            ):
                self._keep_start(wait_for_start(), self._memory.key(self._files_at_start()))
        if check.tests == "may-change":
            self._memory.keep_refused([])
        return self._failure_to_earn(now, answer) if check.keeps_tests else None

    def _lack_of_a_pass(self, report: Report) -> str:
        """Why an exit code of 0 is not enough; else ""."""
        if report.code != 0:
            return ""
        if report.failures and self.check.keeps_tests:
            names = self._run.masker.mask(list_names([case.name for case in report.failures]))
            return prompts.TESTS_FAILED.format(tests=names)
        is_pytest = re.search(_PYTEST, f"{self.check.command}\n{report.output}")
        return prompts.NO_TEST_PASSED if is_pytest and not report.having("passed") else ""

    def _begin_learning_start(self, stack: contextlib.ExitStack) -> Wait | None:
        """Beside the check itself, so that the person waits for one run. A build must go alone."""
        changes = self._changes()
        is_interpreted = any(change.path.endswith(_INTERPRETED) for change in changes)
        if not (self.check.keeps_tests and is_interpreted and self._runner.can_run_two):
            return None
        if (key := self._memory.key(self._files_at_start())) in self._starts or self._memory.report(
            key
        ):
            return None
        files = self._old_tests(changes).as_they_were()
        return stack.enter_context(self._runner.started_on_copy(_AT_THE_START, files))

    def _is_by_product(self, change: Change) -> bool:
        is_cache = change.is_generated and holds_dependencies(str(self._root / change.path))
        return is_cache or fits(os.path.basename(change.path), config.BUILD_FILES)

    def _failure_to_earn(self, now: Report, answer: str) -> str | None:
        changes = self._changes()
        files_at_start = self._files_at_start()
        start_key = self._memory.key(files_at_start)
        key = self._memory.key(self._recorder.files())
        if start_key == key:
            self._starts[key] = now
        # A remembered start can be out of date, so it may only lead to a pass.
        remembered = None if start_key in self._starts else self._memory.report(start_key)
        for start in (remembered, None) if remembered else (None,):
            if not start and start_key not in self._starts:
                files = self._old_tests(changes).as_they_were()
                self._keep_start(self._runner.on_copy(_AT_THE_START, files), start_key)
            self._reports = [start or self._starts[start_key], now]
            old = self._old_tests(changes)
            old.add_what_snapshots_miss(self._effects())
            verdict = Verdict(self._runner, old, *self._reports)
            had_tests = (self._tests.is_test(path) for path, was in files_at_start.items() if was)
            if not (objection := verdict.objection(had_tests)):
                break
        if objection and (told := self._object(objection, changes, answer)):
            return told
        if verdict.on_old_tests and not objection:
            self._announce(f"{self.check.command} ({OLD_TESTS})", verdict.on_old_tests)
        if self.check.tests == "prove":
            self._proof = verdict.proof()
            can_tell = now.cases or self._reports[0].passed
            lack = prompts.NOT_PROVED if can_tell else prompts.CANNOT_PROVE
            said = list_names(self._proof) or lack
            label = f"{self.check.command} (proof of the fix)"
            self._run.events.emit(Checked(label, bool(self._proof), said))
            if not self._proof:
                return lack
        self._run.events.emit(Checking("", is_further=True))
        self._memory.keep_report(key, now)
        self._memory.keep_refused(
            [path for path in self._memory.refused() if path not in old.changed]
        )
        return None

    def _keep_start(self, report: Report, key: str) -> None:
        self._starts[key] = report
        if report.code is None:
            self._run.events.notice(
                "On the files as they were, the check timed out. So it is not known in full "
                "which tests ran at the start."
            )
        else:
            self._memory.keep_report(key, report)

    def _effects(self) -> Effects:
        return Effects.joined([self._earlier, self._recorder.effects])

    def _changes(self) -> list[Change]:
        effects = self._effects()
        every = (*effects.changes, *effects.shared)  # what may be another run's may be ours too
        return net_changes(each for each in every if not each.is_generated)

    def _files_at_start(self) -> dict[str, Entry | None]:
        return {**self._recorder.files(), **{each.path: each.before for each in self._changes()}}

    def _old_tests(self, changes: list[Change]) -> OldTests:
        command = self.check.command
        return OldTests(self._root, self._tests, changes, self._store, command, self._reports)

    def _object(self, objection: Objection, changes: list[Change], answer: str) -> str | None:
        """Returns what to tell the model, or None if the person accepts the changes."""
        run = self._run
        why = objection.why
        has_objected = self._has_objected
        purpose = OLD_TESTS if objection.output else "compared with the start"
        label = f"{self.check.command} ({purpose})"
        run.events.emit(Checked(label, False, objection.output or objection.told))
        self._memory.keep_refused([*self._memory.refused(), *objection.files])
        self._has_objected = True
        if self._ask:
            shown = [change for change in changes if change.path in objection.files]
            diff = "".join(text for _, text in Describer(self._store, run.masker).diffs(shown))
            decision = self._ask(Question(f"The check {why}. Accept?", diff, offers_always=False))
            if decision.allowed:
                return None
            return prompts.TEST_CHANGES_REFUSED.format(reason=decision.reason) + objection.told
        remedy = (
            "Review the changes with --diff. --tests may-change accepts such changes, and "
            "--source GLOB marks files that are not tests."
        )
        if has_objected:  # the answer says why the tests must change, so it is shown
            raise Stop(f"the check {why}. {remedy}", "check_failed", answer)
        run.events.notice(f"The check {why}. {remedy}")
        return objection.told

    def _announce(self, label: str, report: Report, lack: str = "") -> bool:
        """Returns whether it passed."""
        passed = report.code == 0 and not lack
        summary = ToolResult.of_command("", report.code).summary
        self._run.events.emit(Checked(label, passed, report.output + lack, summary))
        return passed

    def _impostor(self) -> str | None:
        """A file in the workspace that `-m` would run in place of the installed module."""
        if not self.check.arguments or self.check.script:
            return None
        module = self.check.arguments[1]
        if not (found := module_file(self._root, module.split(".")[0])):
            return None
        text = f"{found} would run in place of the module {module}. Remove it."
        self._run.events.emit(Checked(self.check.command, False, text))
        return text
