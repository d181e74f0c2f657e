"""Tells the model and the person what confinement has stopped, and asks whether to open it."""

import itertools
import re

import config
import prompts
from sandbox import denials as obstacles
from sandbox.jobs import Job
from sandbox.output import Outcome
from workspace.gate import Gate


class Hints:
    def __init__(self) -> None:
        self._told: set[str] = set()  # to the person, who hears each once
        self._hidden_told = ""  # to the model

    def add_to(self, outcome: Outcome, job: Job, python: str, gate: Gate) -> Outcome:
        launch, grants, proxy = job.setup
        output = obstacles.error_output(job.line, outcome)
        text, found = f"{output}\n{job.line}", proxy.take_refusals() if proxy else []
        if job.confinement and grants and output:
            network = job.confinement.network
            port = None if grants.network else obstacles.wanted_local_port(text)
            if port and not network.is_for_a_job(port):
                if proxy and network.ask_for_port(port, gate):
                    opened = prompts.NOW_OPEN.format(name=f"localhost:{port}")
                    return outcome._replace(obstacles=(opened,))
                flag = f"--allow-host localhost:{port}" if proxy else "--allow-network"
                found.append(f"the user's server on port {port} is closed; {flag} opens it")
            found = found or obstacles.obstacles(output, grants, launch.environment, python)
        if outcome.code:
            found += obstacles.missing_variables(text, launch.environment)
        if grants and launch.wrapper:  # only bubblewrap hides files and moves folders
            errors = "\n".join([job.line, *obstacles.file_errors(output)])
            found += filter(None, [obstacles.hidden_files(grants, named_in=errors)])
            lost = (
                each for each in obstacles.lost_files(grants, job.line) if each not in self._told
            )
            found += itertools.islice(lost, config.MAX_NAMES_IN_A_NOTICE)
            outcome = outcome._replace(hidden=obstacles.hidden_files(grants))
        if launch.shared and re.search(r"\b(lsof|fuser)\b", job.line):
            found.append("no command can see a job's ports or files, but ps and kill work")
        for place, obstacle in enumerate(found):
            if isinstance(obstacle, obstacles.Openable) and gate.approve_access(obstacle.access):
                found[place] = prompts.NOW_OPEN.format(name=obstacle.access.name)
                outcome = outcome._replace(hidden=self._hidden_told)
            elif obstacle not in self._told:
                self._told.add(obstacle)
                gate.warn(f"Confinement: {obstacle}.")
        return outcome._replace(obstacles=tuple(found))

    def for_model(self, outcome: Outcome) -> str:
        """The hidden files are listed once, and again when they change."""
        found = list(outcome.obstacles)
        if outcome.hidden != self._hidden_told and (outcome.code or outcome.stdout.is_shell):
            self._hidden_told = outcome.hidden
            found += [outcome.hidden] if outcome.hidden not in ("", *found) else []
        if not found:
            return ""
        hints = ". ".join(found)
        hints += ". Only the user can give a flag" if "--" in hints else ""
        is_cause = outcome.obstacles and (outcome.code or outcome.has_timed_out)
        return f"{'Confinement may be why' if is_cause else 'Confinement'}: {hints}"
