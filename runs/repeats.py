"""Notices a model that goes round in circles."""

import json
import re
from functools import cached_property

import config
import prompts
from runs.events import Call
from runs.stop import Stop

_TIMING = re.compile(r"\b\d{1,6}\.\d{1,9} ?(?:m?s|seconds)\b")
# What differs between two runs of one program, although nothing has changed.
_INCIDENTAL = re.compile(
    "|".join(
        (
            r"\b\d{1,9}(?:\.\d{1,9})? ?(?:[mun\u00b5]?s|secs?|seconds?|milliseconds)\b",
            r"\bduration_ms:? [\d.]+",
            r"\b\d\d?:\d\d:\d\d(?:[.,]\d+)?",
            r"\b0x[0-9a-f]{6,16}\b|(?<=\w)@[0-9a-f]{6,8}\b",  # addresses, also Java's
            r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
            r"(?:[/\\](?:te?mp|var/folders)[/\\]|\bpytest-(?:of-|\d)|\.?\btmp(?=\w{6}))[^\s'\":]*",
            r"\b(?:pid|process|thread|goroutine|seed|port|node)[ :=#-]{1,3}\d+|==\d+==",
            r"(?<=' )\(\d+\)(?= panicked)",  # Rust's thread number
            r"(?:localhost|127\.0\.0\.1):\d{4,5}\b",
        )
    ),
    re.IGNORECASE,
)


def without_timings(result: str) -> str:
    return _TIMING.sub("", result)


class _Step:
    def __init__(self, action: object, result: str, may_vary: bool) -> None:
        self._action = hash(json.dumps(action, sort_keys=True, default=str))
        self._result = result
        self._may_vary = may_vary

    def repeats(self, other: "_Step") -> bool:
        return self._action == other._action and self._essence == other._essence

    @cached_property
    def _essence(self) -> str:
        """It is slow to work out, and most actions are never repeated."""
        return _INCIDENTAL.sub("", self._result) if self._may_vary else self._result


class Repeats:
    def __init__(self) -> None:
        self._trail: list[_Step] = []
        self._times = 0
        self._what = ""  # was repeated

    def note(self, call: Call, result: str, changes: object) -> str:
        """Return a warning to add to the result, or "". A call that changed other files is new."""
        may_vary = call.kind not in ("read", "search")  # text from files is the same each time
        what = f"the model repeated the same {call.name} call"
        self._add(what, _Step([what, call.args, changes], result, may_vary))
        if self._times < config.REPEATS_TO_WARN:
            return ""
        return f"\n[{prompts.REPEATING.format(times=self._times)}]"

    def note_objection(self, judge: str, objection: str) -> None:
        self._add(f"{judge} failed", _Step(judge, objection, may_vary=True))

    def check(self) -> None:
        if self._times >= config.REPEATS_TO_STOP:
            raise Stop(
                f"stopped a loop: {self._what} {self._times} times with the same result. "
                "Reword the task, or try another --model.",
                "loop",
            )

    def _add(self, what: str, step: _Step) -> None:
        self._trail.append(step)
        self._times = max(map(self._times_in_cycle, range(1, len(self._trail) // 2 + 2)))
        self._what = what

    def _times_in_cycle(self, period: int) -> int:
        trail = self._trail
        length = period
        while length < len(trail) and trail[~length].repeats(trail[~(length - period)]):
            length += 1
        return (length - 1) // period + 1
