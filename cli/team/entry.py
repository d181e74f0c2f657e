"""One thing that a project's files ask for, and what it takes for that to hold."""

import json
import math
import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

from runs.team import Hook
from workspace.wording import printable

_FROM_LOOSE_TO_STRICT = {
    "approve": ("auto", "ask", "read-only"),
    "sandbox": ("off", "auto", "require"),
    "tests": ("may-change", "keep", "prove"),
    "plan": (False, True),
    "allow_network": (True, False),
    "allow_git": (True, False),
}
LIMITS = ("max_iterations", "max_seconds", "max_tokens", "max_cost")
_HARMLESS = ("effort", "verbose", "request_seconds")
_GUARDING_EVENTS = ("UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop")


class Role(Enum):
    HARMLESS = auto()
    TIGHTENS = auto()  # it holds at once, and only trust lifts it
    JUDGES = auto()  # it runs something that can object, so both adding and lifting it need trust
    LOOSENS = auto()  # it needs trust, and ends when it is removed

    @property
    def needs_trust(self) -> bool:
        return self in (Role.JUDGES, Role.LOOSENS)

    @property
    def guards(self) -> bool:
        return self in (Role.TIGHTENS, Role.JUDGES)


class Entry(NamedTuple):
    """Its parts are texts, so that it can be saved and compared."""

    source: str  # the file, from the workspace
    kind: str  # setting, rule, ignore or hook
    text: str  # `value` as JSON

    @classmethod
    def of(cls, source: str, kind: str, value: Any) -> "Entry":
        return cls(source, kind, json.dumps(value, sort_keys=True, default=str))

    @classmethod
    def of_hook(cls, hook: Hook) -> "Entry":
        return cls.of(hook.source, "hook", hook._asdict() | {"scripts": dict(hook.scripts)})

    @property
    def value(self) -> Any:
        """By kind: [name, value, digest of the file that it names], [effect, rule],
        [pattern, exceptions...], or the fields of a Hook.
        """
        return json.loads(self.text)

    @property
    def hook(self) -> Hook:
        return Hook(**self.value)

    @property
    def hides_files(self) -> bool:
        if self.kind == "rule":
            return bool(re.match(r"(?!Bash|WebFetch|Skill|Edit|Write)\w+\s*\(", self.value[1]))
        return self.kind == "ignore" or (self.kind == "setting" and self.value[0] == "hide")

    def role(self, usual: Mapping[str, Any]) -> Role:
        """`usual` has the settings as they are without the project's."""
        if self.kind == "hook":
            return Role.JUDGES if self.hook.event in _GUARDING_EVENTS else Role.LOOSENS
        if self.kind != "setting":
            return Role.TIGHTENS
        name, value, _ = self.value
        if name in ("hide", "protect"):
            return Role.TIGHTENS
        if name in ("check", "output_schema"):
            return Role.JUDGES
        if name in _HARMLESS or value == usual.get(name, False):
            return Role.HARMLESS
        if not has_strictness(name):
            return Role.LOOSENS
        is_stricter = strictness(name, value) > strictness(name, usual.get(name))
        return Role.TIGHTENS if is_stricter else Role.LOOSENS

    def is_as_strict_as(self, other: "Entry") -> bool:
        if self.kind == other.kind == "setting":
            name, value, _ = self.value
            other_name, other_value, _ = other.value
            if name == other_name and has_strictness(name):
                return strictness(name, value) >= strictness(name, other_value)
        return self == other

    def __str__(self) -> str:
        """In full, as the person is to judge it."""
        value = self.value
        if self.kind == "setting":
            text = f"{value[0].replace('_', '-')} = {json.dumps(value[1], ensure_ascii=False)}"
        elif self.kind == "hook":
            hook = self.hook
            when = " ".join(filter(None, [hook.event, hook.matcher, hook.condition]))
            text = f"{when}{' (async)' if hook.is_async else ''}: {hook.command}"
        else:
            text = " ".join(["hide", *value] if self.kind == "ignore" else value)
        return "\n      | ".join(printable(line.expandtabs(2)) for line in text.strip().split("\n"))


def has_strictness(name: str) -> bool:
    return name in LIMITS or name in _FROM_LOOSE_TO_STRICT


def strictness(name: str, value: Any) -> float:
    if name in LIMITS:
        return -float(value or math.inf)
    return _FROM_LOOSE_TO_STRICT[name].index(value or False)
