"""Notices a model that goes round in circles."""

import json
import re

import config
import prompts
from runs.stop import Stop

_LONGEST_CYCLE = 3
_TIMING = re.compile(r"\b\d{1,6}\.\d{1,9} ?(?:m?s|seconds)\b")


def without_timings(result: str) -> str:
    return _TIMING.sub("", result)


class Repeats:
    def __init__(self) -> None:
        self._trail: list[int] = []
        self._times = 0
        self._name = ""

    def note(self, name: str, args: object, result: str, changes: object) -> str:
        """Return a warning to add to the result, or "". A call's changes are part of it."""
        call = [name, args, without_timings(result), changes]
        self._trail.append(hash(json.dumps(call, sort_keys=True, default=str)))
        self._times = max(map(self._times_in_cycle, range(1, _LONGEST_CYCLE + 1)))
        self._name = name
        if self._times < config.REPEATS_TO_WARN:
            return ""
        return f"\n[{prompts.REPEATING.format(times=self._times)}]"

    def check(self) -> None:
        if self._times >= config.REPEATS_TO_STOP:
            raise Stop(
                f"stopped a loop: the model repeated the same {self._name} call {self._times} "
                "times with the same result. Reword the task, or try another --model.",
                "loop",
            )

    def _times_in_cycle(self, period: int) -> int:
        trail, length = self._trail, period
        while length < len(trail) and trail[~length] == trail[~(length - period)]:
            length += 1
        return (length - 1) // period + 1
