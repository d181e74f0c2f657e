"""Runs the check after an answer, and decides whether its pass was earned."""

import os
import re
import shlex
import tempfile
from collections.abc import Callable, Sequence

import config
import prompts
from runs.events import Checked, Checking
from runs.run import Run
from runs.stop import Stop
from runs.tool_result import ToolResult
from session.asking import Asker, Question
from session.check.check import Check, module_file
from session.check.mixed_files import is_mixed
from session.check.old_tests import OldTests, Tests
from session.check.workspace_copy import workspace_copy
from workspace.errors import ToolError
from workspace.files.atomic import write_atomically
from workspace.files.text import start_of
from workspace.paths import list_names, root_of
from workspace.sandbox.confinement import Scope
from workspace.sandbox.output import Outcome
from workspace.undo.describe import Describer
from workspace.undo.entries import Change, net_changes
from workspace.undo.store import Store, StoreError

_COPY_PREFIX = "corral_original_"
_PYTEST = re.compile(r"\bpy\.?test\b")
_PYTEST_OUTPUT = re.compile(
    r"(?m)= test session starts =|^\W*(no tests ran|\d+ (skipped|deselected|xfailed)\b.*) in \d"
)
_SOME_PASSED = re.compile(r"(?m)^[= ]*(\d+ \w+, )*[1-9]\d* passed\b.* in \d")
_PASSED_CASE = re.compile(rb"<testcase [^>]*(/>|>(?!<(skipped|failure|error)))")
_NO_TESTS_FOUND = 5  # pytest's and unittest's exit code


class Checker:
    """Checks one prompt."""

    def __init__(
        self,
        check: Check,
        run: Run,
        store: Store,
        seconds: float,
        protect: Sequence[str],
        earlier: list[Change],  # by unfinished prompts before this one
        in_dependencies: Callable[[], list[str]],
        ask: Asker | None,
    ) -> None:
        self.check, self._run, self._store, self._seconds = check, run, store, seconds
        self._earlier, self._in_dependencies, self._ask = earlier, in_dependencies, ask
        self._root = root_of(run.working_directory)
        self._tests = Tests(protect, check.script)
        self._has_objected = False

    def introduction(self) -> str:
        text = prompts.CHECK_COMMAND.format(command=self.check.whole_command)
        return text + (prompts.CHECK_KEEPS_TESTS if self.check.tests == "keep" else "")

    def changed_tests(self, changed_files: list[str]) -> list[str]:
        """Those for the person to review. The script's original has been run, if it is guarded."""
        guarded = self.check.script if self.check.original else None
        mixed = [change for change in net_changes(self._run.changes) if is_mixed(change.path)]
        try:
            swayed = set(OldTests(self._root, self._tests, mixed, self._store, "").files)
        except StoreError:  # then we cannot tell which of their parts changed
            swayed = {change.path for change in mixed}
        return [
            path
            for path in changed_files
            if path != guarded and (path in swayed or self._tests.may_sway(path))
        ]

    def failure(self, answer: str) -> str | None:
        """Run the check. Returns what to tell the model, or None if it passed."""
        check, run = self.check, self._run
        run.scripts.jobs.stop_all("for the check")
        run.events.emit(Checking(check.command))
        try:
            run.scripts.prepare(self._root, run.gate)
        except ToolError as refusal:
            raise Stop(f"the check cannot run. {refusal}", "check_failed") from None
        failure = self._impostor() or self._failure_of_original_script()
        if failure is None:
            with run.gate.running(self._seconds):
                failure = self._attempt(check.command, self._command(), Scope())[1]
        if failure is not None:
            return prompts.CHECK_FAILED.format(output=failure)
        return self._failure_on_old_tests(answer) if check.tests == "keep" else None

    def _failure_on_old_tests(self, answer: str) -> str | None:
        changes = net_changes([*self._earlier, *self._run.changes])
        old = OldTests(self._root, self._tests, changes, self._store, self.check.command)
        old.leave_out_hooks(self._in_dependencies())
        if not old.files:
            return None
        code, failure = self._attempt_on(old)
        if code == _NO_TESTS_FOUND and old.keep_new_tests():  # then the new tests are all there is
            failure = self._attempt_on(old)[1] if old.files else None
        if failure is None:
            return None
        files = list_names(sorted(old.files))
        told = prompts.TESTS_CHANGED.format(files=files, output=failure)
        why = f"passes only with the model's changes to the tests: {files}"
        if self._ask:
            shown = [change for change in changes if change.path in old.files]
            diffs = Describer(self._store, self._run.masker).diffs(shown)
            diff = "".join(text for _, text in diffs)
            text = self._run.masker.mask(f"The check {why}. Accept them?")
            decision = self._ask(Question(text, diff, offers_always=False))
            if decision.allowed:
                return None
            return prompts.TEST_CHANGES_REFUSED.format(reason=decision.reason) + told
        remedy = "Review them with --diff; --tests may-change accepts such changes."
        if self._has_objected:  # the answer says why the tests must change, so it is shown
            raise Stop(f"the check {why}. {remedy}", "check_failed", answer)
        self._has_objected = True
        self._run.events.notice(f"The check {why}. {remedy}")
        return told

    def _attempt_on(self, old: OldTests) -> tuple[int | None, str | None]:
        label = f"{self.check.command} (on the tests as they were)"
        self._run.events.emit(Checking(label))
        commands = self._run.scripts
        # With no confinement, nothing keeps the command from changing the real workspace too.
        with (
            self._run.gate.running(self._seconds),
            workspace_copy(self._root, old.files, commands) as scope,
        ):
            return self._attempt(label, self._command(), scope)

    def _attempt(
        self, label: str, command: list[str] | str, scope: Scope
    ) -> tuple[int | None, str | None]:
        """The exit code, and the output if that is no pass."""
        run, outcome = self._run, self._execute(command, scope)
        output, passed = run.scripts.report(self._root, outcome, run.masker), outcome.code == 0
        is_pytest = _PYTEST.search(self.check.command) or _PYTEST_OUTPUT.search(output)
        if passed and self.check.tests and is_pytest and not _SOME_PASSED.search(output):
            passed = self._pytest_reports_a_pass(command, scope)
            output = output if passed else f"{output.rstrip()}\n{prompts.NO_TEST_PASSED}"
        run.events.emit(
            Checked(label, passed, output, ToolResult.of_command("", outcome.code).summary)
        )
        return outcome.code, None if passed else output

    def _pytest_reports_a_pass(self, command: list[str] | str, scope: Scope) -> bool:
        """The summary line may only be hidden, by -qq or a pipe. So ask for a report file."""
        with tempfile.TemporaryDirectory(prefix="corral-") as folder:
            report = os.path.join(folder, "report.xml")
            options = {
                "PYTEST_ADDOPTS": shlex.join(["-p", "no:cacheprovider", "--junitxml", report])
            }
            scope = scope._replace(writable=[*scope.writable, folder], variables=options)
            is_zero = self._execute(command, scope).code == 0
            data = b"" if os.path.islink(report) else start_of(report, config.MAX_EDIT_BYTES)
            return is_zero and bool(_PASSED_CASE.search(data or b""))

    def _execute(self, command: list[str] | str, scope: Scope) -> Outcome:
        seconds = self._run.budget.allow(self._seconds)
        return self._run.scripts.execute(self._root, command, seconds, self._run.gate, scope)

    def _command(self, arguments: list[str] | None = None) -> list[str] | str:
        arguments = arguments or self.check.arguments or []
        return self.check.line or self._run.scripts.python_command(self._root, arguments)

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

    def _failure_of_original_script(self) -> str | None:
        """For FILE.py and -m MODULE without --tests, where the script alone is guarded."""
        check = self.check
        if not (check.arguments and check.script and check.original):
            return None
        script, original = self._root / check.script, self._store.read(check.original)
        if start_of(script, config.MAX_UNDO_FILE_BYTES) == original:
            return None
        lead = f"You changed {check.script}, but its original must pass too, and does not.\n"
        if os.path.realpath(script.parent) != str(script.parent) or not script.parent.is_dir():
            return f"{lead}Its folder is gone."
        # Beside the real one, so that its imports and relative paths lead to the same places.
        copy = script.with_name(_COPY_PREFIX + script.name)
        name = copy.relative_to(self._root).as_posix()
        if check.arguments[0] == "-m":
            arguments = ["-m", name.removesuffix(".py").replace("/", "."), *check.arguments[2:]]
        else:
            arguments = [f"./{name}", *check.arguments[1:]]
        label = f"{check.command} (as it was at the start)"
        with self._run.gate.running(self._seconds):
            write_atomically(copy, [original], 0o600, durable=False)
            try:
                failure = self._attempt(label, self._command(arguments), Scope())[1]
            finally:
                copy.unlink(missing_ok=True)
        return None if failure is None else lead + failure
