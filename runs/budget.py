"""What one prompt has spent, and its limits on time and tokens."""

import time
from dataclasses import dataclass, field

from runs.stop import Stop


@dataclass
class Budget:
    max_seconds: float | None = None
    max_tokens: int | None = None
    turns: int = 0
    requests: int = 0
    prompt_tokens: int = 0
    response_tokens: int = 0  # thoughts included, as they are billed
    model: str | None = None  # the one that last answered
    started: float = field(default_factory=time.monotonic)

    def usage(self) -> dict[str, int]:
        return {
            "requests": self.requests,
            "prompt_tokens": self.prompt_tokens,
            "response_tokens": self.response_tokens,
            "total_tokens": self.prompt_tokens + self.response_tokens,
        }

    def allow(self, seconds: float) -> float:
        """`seconds`, or the time that is left if that is less."""
        if self.max_seconds is None:
            return seconds
        return max(0, min(seconds, self.started + self.max_seconds - time.monotonic()))

    def check_time(self) -> None:
        if not self.allow(1):
            message = f"stopped at the time limit (--max-seconds {self.max_seconds:g})."
            raise Stop(message, "max_seconds")

    def check(self) -> None:
        """Called before each request."""
        self.check_time()
        spent = self.prompt_tokens + self.response_tokens
        if self.max_tokens is not None and spent >= self.max_tokens:
            message = f"stopped at the token limit (--max-tokens {self.max_tokens}; {spent} spent)."
            raise Stop(message, "max_tokens")
