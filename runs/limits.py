"""What stops a prompt early: its time, its tokens, its cost, or a model that repeats itself."""

import json
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import config
import prompts
from runs.cost import Usage, cost_of
from runs.events import Call, End
from runs.stop import Cancellation, Stop

LAST_TURNS = 5  # and its model is warned when this many are left
_TIMING = re.compile(r"\b\d{1,6}\.\d{1,9} ?(?:m?s|seconds)\b")
# What differs between two runs of one program, although nothing has changed.
CHECK = "--check"  # a failed check counts as a call of this name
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
        self._name = ""

    def note(self, call: Call, result: str, changes: object) -> str:
        """Return a warning to add to the result, or "". A call that changed other files is new."""
        if call.kind not in ("read", "search"):  # text from files is the same each time anyway
            result = _INCIDENTAL.sub("", result)
        facts = [call.name, call.args, result, changes]
        self._trail.append(hash(json.dumps(facts, sort_keys=True, default=str)))
        self._times = max(map(self._times_in_cycle, range(1, len(self._trail) // 2 + 2)))
        self._name = call.name
        if self._times < config.REPEATS_TO_WARN:
            return ""
        return f"\n[{prompts.REPEATING.format(times=self._times)}]"

    def check(self) -> None:
        if self._times >= config.REPEATS_TO_STOP:
            what = f"the model repeated the same {self._name} call"
            raise Stop(
                f"stopped a loop: {'the check failed' if self._name == CHECK else what} "
                f"{self._times} times with the same result. "
                "Reword the task, or try another --model.",
                "loop",
            )

    def _times_in_cycle(self, period: int) -> int:
        trail, length = self._trail, period
        while length < len(trail) and trail[~length] == trail[~(length - period)]:
            length += 1
        return (length - 1) // period + 1


@dataclass
class Budget:
    """What one prompt has spent, and may spend."""

    max_seconds: float | None = None
    max_tokens: int | None = None
    cancellation: Cancellation = field(default_factory=Cancellation)
    max_cost: float | None = None
    shows_cost: bool = False
    effort: str | None = None  # how much the model may think
    task: str = ""  # the person's own words
    repeats: Repeats = field(default_factory=Repeats)
    turns: int = 0
    last_turn: int | None = None  # where the model is to be warned before it
    requests: int = 0
    nudges: int = 0  # corrections of replies that only talked of work
    spent: list[Usage] = field(default_factory=list)
    model: str | None = None  # the one that last answered
    earlier_tries: Sequence[End] = ()  # what they spent counts against the limits too
    ending: Stop | None = None  # a tool has asked for it
    started: float = field(default_factory=time.monotonic)

    @property
    def prompt_tokens(self) -> int:
        return sum(usage.prompt for usage in self.spent)

    @property
    def response_tokens(self) -> int:
        return sum(usage.response for usage in self.spent)

    @property
    def cost(self) -> float | None:
        return cost_of(self.spent) if self.shows_cost or self.max_cost else None

    def usage(self) -> dict[str, int]:
        return {
            "requests": self.requests,
            "prompt_tokens": self.prompt_tokens,
            "response_tokens": self.response_tokens,
            "total_tokens": self.prompt_tokens + self.response_tokens,
            "cached_tokens": sum(usage.cached for usage in self.spent),
        }

    def add(self, other: "Budget") -> None:
        self.requests += other.requests
        self.spent += other.spent

    def warning(self) -> str:
        """For the model, once its turns are nearly used up; else ""."""
        if self.last_turn is None:
            return ""
        left = min(LAST_TURNS, self.last_turn // 4)
        is_time = left and self.last_turn - self.turns + 1 == left
        return prompts.LAST_TURNS.format(turns=left) if is_time else ""

    def allow(self, seconds: float) -> float:
        """`seconds`, or the time that is left if that is less."""
        if self.max_seconds is None:
            return seconds
        spent = time.monotonic() - self.started + sum(t.seconds or 0 for t in self.earlier_tries)
        return max(0, min(seconds, self.max_seconds - spent))

    def check_time(self) -> None:
        self.cancellation.check()
        if not self.allow(1):
            message = f"stopped at the time limit (--max-seconds {self.max_seconds:g})."
            raise Stop(message, "max_seconds")

    def begin_request(self) -> None:
        self.check()
        self.requests += 1

    def check(self) -> None:
        """Raises Stop at a limit."""
        self.check_time()
        spent = self.prompt_tokens + self.response_tokens
        spent += sum(each.usage["total_tokens"] for each in self.earlier_tries)
        if self.max_tokens is not None and spent >= self.max_tokens:
            message = f"stopped at the token limit (--max-tokens {self.max_tokens}; {spent} spent)."
            raise Stop(message, "max_tokens")
        if self.max_cost and (spent or self.model):
            if self.model and self.cost is None:
                raise Stop("the cost is unknown, so --max-cost cannot be kept to.", "max_cost")
            costs = [self.cost, *(each.usage["cost_usd"] for each in self.earlier_tries)]
            cost = sum(filter(None, costs))
            if cost >= self.max_cost:
                limit = f"--max-cost {self.max_cost:g}; about ${cost:.4f} spent"
                raise Stop(f"stopped at the cost limit ({limit}).", "max_cost")
