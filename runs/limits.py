"""What a prompt has spent, and the limits on its time, tokens and cost."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from runs.cost import Usage, cost_of
from runs.events import End
from runs.stop import Cancellation, Stop


@dataclass
class Spending:
    requests: int = 0
    replies: int = 0  # those that could be used
    usages: list[Usage] = field(default_factory=list)

    @property
    def prompt_tokens(self) -> int:
        return sum(usage.prompt for usage in self.usages)

    @property
    def response_tokens(self) -> int:
        return sum(usage.response for usage in self.usages)

    @property
    def cost(self) -> float | None:
        """In US dollars. Asking for it loads the prices."""
        return cost_of(self.usages)

    def counts(self) -> dict[str, int]:
        return {
            "requests": self.requests,
            "prompt_tokens": self.prompt_tokens,
            "response_tokens": self.response_tokens,
            "total_tokens": self.prompt_tokens + self.response_tokens,
            "cached_tokens": sum(usage.cached for usage in self.usages),
        }

    def add(self, other: "Spending") -> None:
        self.requests += other.requests
        self.replies += other.replies
        self.usages += other.usages


@dataclass
class Budget:
    max_seconds: float | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    cancellation: Cancellation = field(default_factory=Cancellation)
    earlier_tries: Sequence[End] = ()  # what they spent counts against the limits too
    spent: Spending = field(default_factory=Spending)
    started: float = field(default_factory=time.monotonic)

    def allow(self, seconds: float) -> float:
        """`seconds`, or the time that is left if that is less."""
        if self.max_seconds is None:
            return seconds
        used = time.monotonic() - self.started
        used += sum(each.seconds or 0 for each in self.earlier_tries)
        return max(0, min(seconds, self.max_seconds - used))

    def begin_request(self) -> None:
        self.check()
        self.spent.requests += 1

    def check(self) -> None:
        """Raises Stop at a limit."""
        self.check_time()
        self._check_tokens()
        self._check_cost()

    def check_time(self) -> None:
        self.cancellation.check()
        if not self.allow(1):
            message = f"stopped at the time limit (--max-seconds {self.max_seconds:g})."
            raise Stop(message, "max_seconds")

    def _check_tokens(self) -> None:
        spent = self.spent.prompt_tokens + self.spent.response_tokens
        spent += sum(each.usage["total_tokens"] for each in self.earlier_tries)
        if self.max_tokens is not None and spent >= self.max_tokens:
            message = f"stopped at the token limit (--max-tokens {self.max_tokens}; {spent} spent)."
            raise Stop(message, "max_tokens")

    def _check_cost(self) -> None:
        if not self.max_cost:
            return
        if self.spent.replies and self.spent.cost is None:
            raise Stop("the cost is unknown, so --max-cost cannot be kept to.", "max_cost")
        costs = [self.spent.cost, *(each.usage["cost_usd"] for each in self.earlier_tries)]
        cost = sum(filter(None, costs))
        if cost >= self.max_cost:
            limit = f"--max-cost {self.max_cost:g}; about ${cost:.4f} spent"
            raise Stop(f"stopped at the cost limit ({limit}).", "max_cost")
