"""What a run did in git, step by step, and how far each step has come."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from runs.saved.entries import Difference

Objects = dict[str, str]  # a pack or a file of Git LFS: its place, and its name in the store

UNKNOWN = "?"  # both sides of a HEAD that was not recorded. It fits any


@dataclass
class GitStep:
    """What one command changed in one git folder, or what an apply or an undo made of that."""

    prompt: int
    folder: str  # from the workspace
    differences: list[Difference]
    # "applying": an apply has begun, and may have been killed. The step is still in the view too.
    stage: Literal["in_view", "applying", "applied"] = "in_view"
    undone: bool = False
    is_taken_back: bool = False  # an undo has left nothing of it in the repository
    skipped_hooks: list[str] = field(default_factory=list)  # those that could not run
    has_lost_work: bool = False  # the command did more, which could not be kept

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "GitStep":
        step = cls(int(record["prompt"]), str(record["folder"]), [])
        step.differences = [Difference(*row) for row in record["differences"]]
        step.skipped_hooks = list(record.get("skipped_hooks", ()))
        step.has_lost_work = bool(record.get("has_lost_work"))
        return step

    def fields(self) -> dict[str, Any]:
        """For the journal."""
        usual = {"prompt": self.prompt, "folder": self.folder, "differences": self.differences}
        rare = {"skipped_hooks": self.skipped_hooks, "has_lost_work": self.has_lost_work}
        return usual | {name: value for name, value in rare.items() if value}

    @property
    def is_waiting(self) -> bool:
        return self.stage == "in_view" and not self.undone

    def reversed(self) -> "GitStep":
        return GitStep(self.prompt, self.folder, reversed_differences(self.differences))


def reversed_differences(changes: Iterable[Difference]) -> list[Difference]:
    return [Difference(key, after, before) for key, before, after in changes]


def net_differences(steps: Iterable[GitStep]) -> list[Difference]:
    """One for each key, from its first value to its last."""
    net: dict[str, Difference] = {}
    for step in steps:
        for change in step.differences:
            first = net.get(change.key)
            if first is None or first.before == UNKNOWN:
                net[change.key] = change
            elif change.before != change.after:
                # What a step only rested on is no start of a change.
                start = change.before if first.before == first.after else first.before
                net[change.key] = Difference(change.key, start, change.after)
    return list(net.values())


def by_folder(steps: Iterable[GitStep]) -> dict[str, list[GitStep]]:
    found: dict[str, list[GitStep]] = {}
    for step in steps:
        found.setdefault(step.folder, []).append(step)
    return found


def changes_anything(steps: Iterable[GitStep]) -> bool:
    nets = map(net_differences, by_folder(steps).values())
    return any(change.before != change.after for net in nets for change in net)
