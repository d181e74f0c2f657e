"""Who decides on writes and scripts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from workspace.errors import ToolError


class Decision(NamedTuple):
    allowed: bool
    always: bool = False
    reason: str = ""


# Takes a question and a diff (or ""). There is no asker where there is no terminal.
Asker = Callable[[str, str], Decision]


@dataclass
class Approval:
    mode: str  # auto, ask or read-only
    ask: Asker | None
    notice: Callable[[str], None]
    own_project: bool  # the user named the workspace with -C
    _unconfined: bool | None = None

    def require(self, question: str, diff: str = "") -> None:
        if self.mode != "ask":
            return
        if self.ask is None:
            self.notice(f"Denied, as --approve ask has no terminal to ask on: {question}")
            raise ToolError("Denied: this needs approval, and there is no terminal to ask on")
        decision = self.ask(question, diff)
        if not decision.allowed:
            raise ToolError(f"The user denied this. {decision.reason}".strip())
        if decision.always:
            self.mode = "auto"

    def require_unconfined(self) -> None:
        if self._unconfined is None:
            warning = "Scripts cannot be confined: neither bubblewrap nor Landlock works here."
            if self.own_project and self.ask is None:
                self.notice(f"{warning} None will run unless you pass --sandbox off.")
                self._unconfined = False
            else:
                self.notice(f"{warning} They would run with all your rights.")
                question = "Run scripts unconfined?"
                self._unconfined = (
                    not (self.own_project and self.ask) or self.ask(question, "").allowed
                )
        if not self._unconfined:
            raise ToolError("Scripts cannot be confined here; the user can pass --sandbox off")
