"""--verify: judges the changes since a git revision by the checks, with no model."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

import config
from check.check import Check
from check.git_base import GitBase
from check.judging import Finding, Judgement, describe_findings, lack_of_proof
from check.old_tests import OldTests, Tests
from check.outcomes import Report
from check.running import Bench
from cli.console import Console
from cli.signals import signals_to
from cli.team.on_a_branch import objection_to_setup
from runs import events
from runs.events import End
from runs.limits import Budget
from runs.saved.entries import Change, changed_files
from runs.saved.store import Store
from runs.settings import Settings
from sandbox.commands import Commands
from sandbox.denial_reports import closing_line
from sandbox.temporary import TemporaryFolder
from session.setup.folders import state_for
from session.setup.preflight import refuse_bad_options
from workspace.env_files import mask_workspace_secrets
from workspace.errors import ToolError
from workspace.gate import Gate
from workspace.wording import counted, list_names


class _Branch:
    """The work that is judged. check/judging.py says what each method is for."""

    is_read_only = True

    def __init__(self, root: Path, base: GitBase, settings: Settings, store: Store) -> None:
        self._root = root
        self._base = base
        self._settings = settings
        self._store = store
        self.changes = base.changes(store, self._tests(None).is_hook)

    def old_tests(self, check: Check, reports: Sequence[Report]) -> OldTests:
        tests = self._tests(check.script)
        return OldTests(self._root, tests, self.changes, self._store, check.command, reports)

    def had_tests(self, check: Check) -> bool:
        return any(map(self._tests(check.script).is_test, self._base.files))

    def objection_to_setup(self) -> str:
        return objection_to_setup(self._settings, self._root, self.changes, self._base.files)

    def recorded_changes(self) -> Sequence[Change]:
        return self.changes

    def known_start(self, check: Check) -> Callable[[], Report | None] | None:
        return None

    def _tests(self, script: str | None) -> Tests:
        return Tests(self._settings.protect, self._settings.source, script)


class _Gate(Gate):
    def __init__(self, console: Console) -> None:
        self._console = console

    def approve_command(self, command: str, unconfined: bool = False) -> None:
        raise ToolError(
            "Nothing here can confine it. Install bubblewrap, or use --sandbox off on a machine "
            "that is thrown away, as in CI."
        )

    def warn(self, text: str) -> None:
        self._console.events.notice_once(text)


def verify(revision: str, settings: Settings, console: Console) -> End:
    state = state_for(settings)
    root = state.root
    base = GitBase(root, revision)
    refuse_bad_options(settings)
    mask_workspace_secrets(root, console.events.masker)
    checks = [Check.parse(line, settings.folder) for line in dict.fromkeys(settings.check or ())]
    rule = settings.tests or "keep"
    options = settings.command_options()._replace(cache=state.folder / "cache")
    budget = Budget(settings.max_seconds)
    seconds = settings.script_seconds or config.CHECK_SECONDS
    with (
        signals_to(budget.cancellation),
        contextlib.closing(Commands(options)) as commands,
        TemporaryFolder() as folder,
    ):
        branch = _Branch(root, base, settings, Store(folder))
        bench = Bench(root, commands, _Gate(console), console.events, lambda: budget, seconds)
        findings = []
        for check in checks:
            bench.admit(check)
            findings.append(Judgement(check, rule, branch, bench).finding())
        reports = [each.now for each in findings if each.now]
        changed_tests = {p for check in checks for p in branch.old_tests(check, reports).to_name}
        denials = commands.end_prompt()
    end = _ending(findings, rule)
    if end.status == "ok" and (why := branch.objection_to_setup()):
        end = End("needs_review", error=f"{why}. --tests may-change accepts that.")
    if denials:
        end.went_without = [{"name": each.name, "flag": each.flag} for each in denials]
        end.warnings.append(closing_line(denials))
    end.check_passed = end.status == "ok"
    end.changed_files = changed_files(branch.changes)
    end.changed_tests = sorted(changed_tests)
    describe_findings(findings, end)
    _show_report(findings, end, f"{revision} ({base.commit[:12]})", console)
    return end


def _ending(findings: list[Finding], rule: str) -> End:
    if failed := [each.check.command for each in findings if each.failure]:
        return End("check_failed", error=f"the check fails: {list_names(failed)}")
    if objections := [each.objection for each in findings if each.objection]:
        why = "; and it ".join(dict.fromkeys(each.why for each in objections))
        status = "check_failed" if any(each.has_skips for each in objections) else "needs_review"
        return End(status, error=f"the check {why}. --tests may-change accepts that.")
    if rule == "prove" and lack_of_proof(findings):
        return End("check_failed", error="no new or changed test fails on the code as it was.")
    return End("ok")


def _show_report(findings: list[Finding], end: End, base: str, console: Console) -> None:
    """A log in CI must show why a check failed."""
    parts = []
    for each in findings:
        if each.failure:
            parts.append(f"$ {each.check.command}\n{each.failure.strip()}\n")
        elif each.objection and each.objection.output:
            command = f"{each.check.command} (on the tests as they were)"
            parts.append(f"$ {command}\n{each.objection.output.strip()}\n")
    verdict = "Verified" if end.status == "ok" else "Not verified"
    parts.append(f"{verdict}: {counted(len(end.changed_files), 'file')} changed since {base}.")
    console.events.emit(events.Report("\n".join(parts)))
