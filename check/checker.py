"""Runs the checks after an answer, and tells the model or the person what stands in the way."""

import contextlib
import hashlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import config
from check import model_texts
from check.baseline_cache import BaselineCache
from check.check import Check
from check.early_start import EarlyStart
from check.judging import Finding, Judgement, describe_findings, lack_of_proof
from check.old_tests import OldTests, Tests
from check.outcomes import Report
from check.running import Bench, Runner
from check.survey import Survey
from check.verdict import Objection
from runs.asking import Asker, Question
from runs.events import Checked, End
from runs.run import Run
from runs.saved.effects import Effects
from runs.saved.entries import Change, changed_files, net_changes
from runs.saved.store import StoreError
from runs.settings import Settings
from runs.stop import Stop
from undo.describe import Describer
from undo.recorder import Recorder
from workspace.errors import ToolError
from workspace.generated import BYTECODE, holds_dependencies
from workspace.wording import list_names

_REMEDY = (
    "Read them with --diff. To accept them, commit them or go on with --tests may-change. "
    "If one of those files is source, name it with --source."
)


def has_work(effects: Effects) -> bool:
    """Build output does not count, as a mere look at the project can leave that."""
    return bool(set(changed_files(effects.changes + effects.unclaimed)) - effects.by_products())


class Checker:
    """Checks one prompt. `earlier` is what prompts before it changed, and nobody has accepted."""

    name = "the check"
    is_read_only = False

    def __init__(
        self,
        checks: list[Check],
        run: Run,
        recorder: Recorder,
        ask: Asker | None,
        settings: Settings,
        earlier: Effects,
        goes_on: bool,
    ) -> None:
        self._checks = checks
        self._rule = settings.tests or "keep"
        self._run = run
        self._recorder = recorder
        self._ask = ask
        self._earlier = earlier
        self._goes_on = goes_on
        # Then an answer that changed no file is not checked.
        self._may_be_question = settings.in_conversation and not goes_on
        self._root = recorder.state.root
        self._store = recorder.state.store
        seconds = settings.script_seconds or config.CHECK_SECONDS
        self._bench = Bench(
            self._root, run.scripts, run.gate, run.events, lambda: run.budget, seconds
        )
        self._settings = settings
        self._cache = BaselineCache(run.scripts.cache, run.masker)
        self._starts: dict[str, Callable[[], Report | None]] = {}  # by command
        self._options = run.scripts.options  # under which those ran
        self._early_runs = contextlib.ExitStack()

        self._passed: bool | None = None  # None: it has not been run
        self._findings: list[Finding] = []  # the latest
        self._judged_state: object = None  # what those are about
        self._judged_messages = 0
        self._checked_in_turn = 0

    def record(self) -> dict[str, Any]:
        """For the journal."""
        return {"commands": [check.command for check in self._checks], "tests": self._rule}

    def introduction(self) -> str:
        commands = [check.whole_command for check in self._checks]
        text = model_texts.CHECK_COMMAND.format(command=commands[0])
        if len(commands) > 1:
            text = model_texts.CHECK_COMMANDS.format(commands=", ".join(f"`{c}`" for c in commands))
        text += model_texts.IT_IS_RUN
        text += "" if self._rule == "may-change" else model_texts.KEEPS_TESTS
        return text + (model_texts.NEEDS_PROOF if self._rule == "prove" else "")

    def begin(self) -> None:
        """Learn which tests the start has, while the model works."""
        if self._rule == "may-change" or self._run.scripts.refusal(self._root):
            return
        survey = Survey(self._root)
        key = _key_of(survey, self._changes())
        is_possible = EarlyStart.is_possible(self._bench, survey) and not self._goes_on
        for check in self._checks:
            if report := self._cache.report(check.command, key):
                self._starts[check.command] = _giving(report)
            elif is_possible:
                with contextlib.suppress(OSError, StoreError, ToolError):  # it is only a saving
                    files = self.old_tests(check, ()).as_they_were()
                    early = EarlyStart(Runner(check, self._bench), self._bench, survey, files)
                    self._starts[check.command] = cache(early.report)
                    self._early_runs.callback(self._end_early_run, early, check, key)

    def _end_early_run(self, early: EarlyStart, check: Check, key: str) -> None:
        """After a mere question, the next prompt starts from the same files."""
        with contextlib.closing(early), contextlib.suppress(Stop):
            if self._passed is None and early.has_ended and (report := early.report()):
                self._cache.keep(check.command, key, report)

    def objection(self, answer: str) -> str | None:
        is_unchecked_question = self._may_be_question and self._passed is None
        if is_unchecked_question and not self._has_work():
            self._run.events.notice("No file was changed, so the check was not run.")
            return None
        self._passed = False  # it stays so if the check is broken off
        self._checked_in_turn = self._run.task.turns
        self._run.scripts.jobs.stop_all("for the check")
        self._recorder.settle()
        is_repeated = self._is_as_judged()
        if not is_repeated:
            # A failed try is taken back unasked, which must not cost the person a save.
            with self._recorder.sparing_unsure_changes(self._settings.tries > 1):
                self._judge()
        told = self._what_stands_in_the_way(answer, is_repeated)
        self._passed = told is None
        if self._passed:
            self._keep_as_next_start()
        return model_texts.UNCHANGED + told if told and is_repeated else told

    def check_without_answer(self) -> None:
        """For a model that has run out of turns."""
        if self._checked_in_turn != self._run.task.turns and self._has_work():
            self.objection("")

    def _has_work(self) -> bool:
        self._recorder.settle(keeps_watching=True)  # a job may have written since the last command
        return has_work(self._recorder.effects)

    def describe(self, end: End) -> None:
        """Add what the person should know of the tests to the prompt's ending."""
        self._early_runs.close()
        end.check_passed = self._passed
        if end.status == "max_iterations" and self._passed is False:
            end.status = "check_failed"
            end.error = f"{end.error} The check still fails."
        describe_findings(self._findings, end)
        if not self._passed:
            end.proved_by = []
        reports = [each.now for each in self._findings if each.now]
        try:
            swayed = {p for check in self._checks for p in self.old_tests(check, reports).to_name}
        except StoreError:  # then their names must do
            swayed = set(filter(self._tests(self._checks[0]).may_sway, end.changed_files))
        end.changed_tests = [path for path in end.changed_files if path in swayed]
        inherited = sorted(swayed & set(changed_files(self._earlier.changes)))
        if inherited and end.status == "needs_review":
            end.warnings.append(
                "An earlier prompt changed these, and nobody has accepted that yet "
                f"(see --history): {list_names(inherited)}."
            )

    # What a Judgement asks

    def old_tests(self, check: Check, reports: Sequence[Report]) -> OldTests:
        old = OldTests(
            self._root, self._tests(check), self._changes(), self._store, check.command, reports
        )
        old.add_what_snapshots_miss(self._effects())
        return old

    def had_tests(self, check: Check) -> bool:
        files = {**self._recorder.files(), **{each.path: each.before for each in self._changes()}}
        tests = self._tests(check)
        return any(tests.is_test(path) for path, was in files.items() if was)

    def recorded_changes(self) -> Sequence[Change]:
        return self._recorder.effects.changes

    def known_start(self, check: Check) -> Callable[[], Report | None] | None:
        """Tests may load now that did not before a dependency was installed."""
        has_new_dependencies = any(
            change.is_generated
            and not change.path.endswith(BYTECODE)
            and holds_dependencies(str(self._root / change.path))
            for change in self.recorded_changes()
        )
        return None if has_new_dependencies else self._starts.get(check.command)

    # The verdict

    def _judge(self) -> None:
        run = self._run
        self._findings = []
        self._judged_state = None
        for check in self._checks:
            self._bench.admit(check)
            if self._options != run.scripts.options:  # the person has opened something since
                self._options = run.scripts.options
                self._starts = {}
            finding = Judgement(check, self._rule, self, self._bench).finding()
            self._findings.append(finding)
            if start := finding.start:
                self._starts[check.command] = _giving(start)
        self._judged_state = self._state()
        self._judged_messages = len(run.transcript.messages)

    def _state(self) -> object:
        """Changes with any file, also one that the person saves, and with what is opened."""
        effects = self._recorder.effects
        recorded = len(effects.changes) + sum(map(len, effects.runs_later.values()))
        return Survey(self._root).digest, recorded, self._run.scripts.options

    def _is_as_judged(self) -> bool:
        if self._judged_state is None or self._judged_state != self._state():
            return False
        # A command may have mended what lies outside the files, such as a package cache.
        later = self._run.transcript.messages[self._judged_messages :]
        calls = [part.function_call for message in later for part in message.parts or ()]
        ran_a_command = any(call and call.name == "run_command" for call in calls)
        return not (ran_a_command and any(each.failure for each in self._findings))

    def _what_stands_in_the_way(self, answer: str, is_repeated: bool) -> str | None:
        """What to tell the model, or None if the answer stands."""
        findings = self._findings
        if failed := [each for each in findings if each.failure]:
            outputs = [
                model_texts.ONE_FAILED.format(command=each.check.whole_command, output=each.failure)
                for each in failed
            ]
            output = "\n\n".join(outputs) if len(findings) > 1 else failed[0].failure
            return model_texts.CHECK_FAILED.format(output=output)
        objections = [each.objection for each in findings if each.objection]
        mendable = [each.told for each in objections if each.blames_source]
        if mendable and not is_repeated:
            return self._run.masker.mask("\n".join(mendable))
        if objections and (refusal := self._review(objections, answer)):
            return self._run.masker.mask(refusal)
        if self._rule != "prove":
            return None
        lack = lack_of_proof(findings)
        said = lack or list_names([name for each in findings for name in each.proof])
        self._run.events.emit(
            Checked(f"{self._checks[-1].command} (proof of the fix)", not lack, said)
        )
        return lack or None

    def _review(self, objections: list[Objection], answer: str) -> str:
        """Returns what to tell the model, or "" if the person accepts the changes."""
        why = "; and it ".join(dict.fromkeys(each.why for each in objections))
        if not self._ask:
            status = (
                "check_failed" if any(each.has_skips for each in objections) else "needs_review"
            )
            raise Stop(f"the check {why}. {_REMEDY}", status, answer)
        files = {path for each in objections for path in each.files}
        shown = [change for change in self._changes() if change.path in files]
        diff = "".join(text for _, text in Describer(self._store, self._run.masker).diffs(shown))
        decision = self._ask(Question(f"The check {why}. Accept?", diff, offers_always=False))
        if decision.allowed:
            return ""
        told = "\n".join(each.told for each in objections)
        return model_texts.REFUSED.format(reason=decision.reason) + told

    def _keep_as_next_start(self) -> None:
        key = _key_of(Survey(self._root), [])
        for finding in self._findings:
            if finding.now:
                self._cache.keep(finding.check.command, key, finding.now)

    def _tests(self, check: Check) -> Tests:
        """One check's script may be what another check tests."""
        return Tests(self._settings.protect, self._settings.source, check.script)

    def _effects(self) -> Effects:
        return Effects.joined([self._earlier, self._recorder.effects])

    def _changes(self) -> list[Change]:
        every = self._effects().by_anyone()  # what may be another's may be the model's too
        return net_changes(each for each in every if not each.is_generated)


def _giving(report: Report) -> Callable[[], Report]:
    return lambda: report


def _key_of(survey: Survey, changes: list[Change]) -> str:
    """Names the files as they would be without those changes."""
    olds = [(change.path, change.before) for change in changes]
    return hashlib.sha256(ascii([survey.digest, olds]).encode()).hexdigest()
