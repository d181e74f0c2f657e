"""Notices a model that goes round in circles."""

import json
import re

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


class Repeats:
    def __init__(self) -> None:
        self._trail: list[int] = []
        self._times = 0
        self._what = ""  # was repeated

    def note(self, call: Call, result: str, changes: object) -> str:
        """Return a warning to add to the result, or "". A call that changed other files is new."""
        if call.kind not in ("read", "search"):  # text from files is the same each time anyway
            result = _INCIDENTAL.sub("", result)
        what = f"the model repeated the same {call.name} call"
        self._add(what, [call.args, result, changes])
        if self._times < config.REPEATS_TO_WARN:
            return ""
        return f"\n[{prompts.REPEATING.format(times=self._times)}]"

    def note_objection(self, judge: str, objection: str) -> None:
        self._add(f"{judge} failed", _INCIDENTAL.sub("", objection))

    def check(self) -> None:
        if self._times >= config.REPEATS_TO_STOP:
            raise Stop(
                f"stopped a loop: {self._what} {self._times} times with the same result. "
                "Reword the task, or try another --model.",
                "loop",
            )

    def _add(self, what: str, facts: object) -> None:
        self._trail.append(hash(json.dumps([what, facts], sort_keys=True, default=str)))
        self._times = max(map(self._times_in_cycle, range(1, len(self._trail) // 2 + 2)))
        self._what = what

    def _times_in_cycle(self, period: int) -> int:
        trail = self._trail
        length = period
        while length < len(trail) and trail[~length] == trail[~(length - period)]:
            length += 1
        return (length - 1) // period + 1
