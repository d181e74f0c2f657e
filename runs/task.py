"""The work on one prompt: its limits, its changes, and the judges of its answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import config
import prompts
from runs.events import End
from runs.limits import Budget
from runs.repeats import Repeats
from runs.saved.entries import Change
from runs.stop import Stop

LAST_TURNS = 5  # in a long task, the model is warned when this many are left


class Judge(Protocol):
    """Decides whether an answer ends the task. --check is one."""

    name: str  # as the person knows it, such as "the check"

    def introduction(self) -> str:
        """What the model should know before it starts."""

    def objection(self, answer: str) -> str | None:
        """What to tell the model, or None if the answer stands. Raising Stop ends the task."""

    def describe(self, end: End) -> None:
        """Add the verdict to the task's ending."""


@dataclass
class Task:
    """Each prompt gets a new one, so nothing here outlives its prompt."""

    budget: Budget = field(default_factory=Budget)
    max_iterations: int = field(default_factory=lambda: config.MAX_ITERS)
    judges: Sequence[Judge] = ()
    changes: list[Change] = field(default_factory=list)  # without generated folders
    effort: str | None = None  # how much the model may think
    warns_of_last_turns: bool = False
    # Is given the turns so far, once they are used up. A yes grants as many again.
    may_go_on: Callable[[int], bool] = lambda turns: False
    # Tells the model of the files that a line names, which the person typed in mid-prompt.
    introduce: Callable[[str], None] = lambda line: None

    turns: int = 0
    repeats: Repeats = field(default_factory=Repeats)
    answered_by: str | None = None  # the model that gave the latest reply
    ending: Stop | None = None  # a tool has asked for it
    _extra_turns: int = 0

    def has_turns_left(self) -> bool:
        if not self._turns_left and self.may_go_on(self.turns):
            self._extra_turns += self.max_iterations
        return self._turns_left > 0

    def begin_turn(self) -> str:
        """Returns a warning for the model once its turns are nearly used up; else ""."""
        left = self._turns_left
        self.turns += 1
        warn_at = min(LAST_TURNS, (self.max_iterations + self._extra_turns) // 4)
        if self.warns_of_last_turns and left == warn_at:
            return prompts.LAST_TURNS.format(turns=left)
        return ""

    def check_limits(self) -> None:
        """Raise Stop if the model gave up or is going round in circles, or the time is up."""
        if self.ending:
            raise self.ending
        self.repeats.check()
        self.budget.check_time()

    @property
    def _turns_left(self) -> int:
        return self.max_iterations + self._extra_turns - self.turns
