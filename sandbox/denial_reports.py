"""Tells the model and the person what a command went without, and asks whether to open it."""

import itertools
import os
import re
from collections.abc import Sequence

import config
import prompts
from sandbox.denials import Denial, denial_of
from sandbox.evidence import Evidence, lost_files
from sandbox.interface import Prepared
from sandbox.output import Outcome
from sandbox.places import is_within
from sandbox.policy import Policy
from sandbox.seccomp.attempt_log import Attempt
from workspace.gate import Access, Gate
from workspace.secrets.masking import Masker
from workspace.wording import list_names

_NO_LSOF = Denial("", "no command can see a job's ports or files, but ps and kill work")


class DenialReports:
    def __init__(self) -> None:
        self._told: set[str] = set()  # to the person, who hears each once
        self._hidden_told = ""  # to the model
        self._went_without: dict[Denial, None] = {}  # in this prompt
        self._for_next_result: list[Denial] = []

    def note(self, denials: Sequence[Denial]) -> None:
        """The command that is about to start goes without these."""
        self._for_next_result += denials

    def add_to(
        self,
        outcome: Outcome,
        line: str,
        prepared: Prepared,
        attempts: Sequence[Attempt],
        gate: Gate,
    ) -> Outcome:
        found = prepared.proxy.take_refusals() if prepared.proxy else []
        if prepared.policy:
            has_failed = bool(outcome.code) or outcome.has_timed_out
            evidence = Evidence(prepared, line, has_failed, lacked_a_host=bool(found))
            found += evidence.denials(attempts)
            if prepared.hides_files:
                outcome = outcome._replace(hidden=hidden_files(prepared.policy))
            if has_failed and prepared.policy.repositories and "git" in line:
                found += _in_the_way_of_git(outcome, prepared.policy)
        lost = (each for each in lost_files(prepared, line) if str(each) not in self._told)
        found += itertools.islice(lost, config.MAX_NAMES_IN_A_NOTICE)
        if prepared.neighbours == "jobs" and re.search(r"\b(lsof|fuser)\b", line):
            found.append(_NO_LSOF)

        left_out = len(found) - config.MAX_NAMES_IN_A_NOTICE
        if left_out > 0:
            found.sort(key=lambda each: each.offer is None)
        found = found[: config.MAX_NAMES_IN_A_NOTICE]
        offers = [each.offer for each in found if each.offer]
        opened = gate.approve_accesses(offers) if offers else []
        sentences = [prompts.NOW_OPEN.format(name=access.name) for access in opened]
        if opened:
            outcome = outcome._replace(hidden=self._hidden_told)
        closed = [*self._for_next_result, *(each for each in found if each.offer not in opened)]
        self._for_next_result = []
        for denial in dict.fromkeys(closed):
            self._tell_person(denial, gate)
            sentences.append(str(denial))
        if left_out > 0:
            sentences.append(f"{left_out} more were refused")
        return outcome._replace(denials=tuple(sentences))

    def for_model(self, outcome: Outcome) -> str:
        """The hidden files are listed once, and again when they change."""
        found = list(outcome.denials)
        if outcome.hidden != self._hidden_told and (outcome.code or outcome.stdout.is_shell):
            self._hidden_told = outcome.hidden
            found += [outcome.hidden] if outcome.hidden else []
        if not found:
            return ""
        text = ". ".join(found)
        text += ". Only the user can give a flag" if "--" in text else ""
        is_cause = outcome.denials and (outcome.code or outcome.has_timed_out)
        return f"{'Confinement may be why' if is_cause else 'Confinement'}: {text}"

    def take_went_without(self) -> list[Denial]:
        found = list(self._went_without)
        self._went_without = {}
        return found

    def _tell_person(self, denial: Denial, gate: Gate) -> None:
        if denial.name:
            self._went_without[denial._replace(offer=None)] = None
        if str(denial) not in self._told:
            self._told.add(str(denial))
            gate.warn(f"Confinement: {denial}.")


def _in_the_way_of_git(outcome: Outcome, policy: Policy) -> list[Denial]:
    """Git blames "your local changes" for a hidden file that a switch or a merge would change."""
    listed = re.findall(r"(?m)^\t(.+)$", outcome.stdout.last(config.MAX_CHARS, Masker({})))
    problem = "{} is hidden, so git cannot change it, and a stash does not help"
    paths = {name: str(policy.workspace / name) for name in listed}
    return [
        denial_of(Access("write", path), problem, name, is_offered=False)
        for name, path in paths.items()
        if is_within(path, policy.hide)
    ]


def closing_line(went_without: Sequence[Denial]) -> str:
    names = list_names(list(dict.fromkeys(each.name for each in went_without)))
    flags = " ".join(dict.fromkeys(each.flag for each in went_without if each.flag))
    return f"Commands went without {names}. To open that, give {flags}"


def hidden_files(policy: Policy) -> str:
    """A sentence that lists the workspace's hidden files, which look empty to `ls` too."""
    names = [
        os.path.relpath(path, policy.folder)
        for path, shown in sorted(policy.hide.items(), key=lambda each: len(each[0]))
        if not shown and is_within(path, [policy.folder])
    ]
    if not names:
        return ""
    listed = list_names(names, config.MAX_NAMES_IN_A_NOTICE)
    return (
        f"secret files read as empty ({listed}), and cannot be changed, moved or removed; "
        "--allow-read FILE opens one"
    )
