"""Tells the model and the person what confinement has stopped, and asks whether to open it."""

import itertools
import re

import config
import prompts
from sandbox import denials
from sandbox.interface import Prepared
from sandbox.output import Outcome
from workspace.gate import Gate


class Hints:
    def __init__(self) -> None:
        self._told: set[str] = set()  # to the person, who hears each once
        self._hidden_told = ""  # to the model

    def add_to(
        self, outcome: Outcome, line: str, prepared: Prepared, python: str, gate: Gate
    ) -> Outcome:
        policy = prepared.policy
        proxy = prepared.proxy
        output = denials.error_output(line, outcome)
        text = f"{output}\n{line}"
        found = proxy.take_refusals() if proxy else []
        if policy and policy.hosts and output:
            port = None if policy.has_all_network else denials.wanted_local_port(text)
            if port and not policy.hosts.is_for_a_job(port):
                if proxy and policy.hosts.ask_for_port(port, gate):
                    opened = prompts.NOW_OPEN.format(name=f"localhost:{port}")
                    return outcome._replace(denials=(opened,))
                flag = f"--allow-host localhost:{port}" if proxy else "--allow-network"
                found.append(f"the user's server on port {port} is closed; {flag} opens it")
            found = found or denials.denials_in(output, prepared, python)
        if outcome.code:
            found += denials.missing_variables(text, prepared.launch.environment)
        if policy and prepared.hides_files:
            errors = "\n".join([line, *denials.file_errors(output)])
            if named := denials.hidden_files(policy, named_in=errors):
                found.append(named)
            outcome = outcome._replace(hidden=denials.hidden_files(policy))
        lost = (each for each in denials.lost_files(prepared, line) if each not in self._told)
        found += itertools.islice(lost, config.MAX_NAMES_IN_A_NOTICE)
        if prepared.neighbours == "jobs" and re.search(r"\b(lsof|fuser)\b", line):
            found.append("no command can see a job's ports or files, but ps and kill work")
        for index, denial in enumerate(found):
            if isinstance(denial, denials.Openable) and gate.approve_access(denial.access):
                found[index] = prompts.NOW_OPEN.format(name=denial.access.name)
                outcome = outcome._replace(hidden=self._hidden_told)
            elif denial not in self._told:
                self._told.add(denial)
                gate.warn(f"Confinement: {denial}.")
        return outcome._replace(denials=tuple(found))

    def for_model(self, outcome: Outcome) -> str:
        """The hidden files are listed once, and again when they change."""
        found = list(outcome.denials)
        if outcome.hidden != self._hidden_told and (outcome.code or outcome.stdout.is_shell):
            self._hidden_told = outcome.hidden
            found += [outcome.hidden] if outcome.hidden not in ("", *found) else []
        if not found:
            return ""
        hints = ". ".join(found)
        hints += ". Only the user can give a flag" if "--" in hints else ""
        is_cause = outcome.denials and (outcome.code or outcome.has_timed_out)
        return f"{'Confinement may be why' if is_cause else 'Confinement'}: {hints}"
