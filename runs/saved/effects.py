"""All that a prompt changed, sorted into sources and by-products such as build output."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import config
from runs.saved.entries import (
    FROM_GENERATED,
    Change,
    changed_files,
    folders_above,
    net_changes,
    why_uncovered,
)
from workspace.generated import BYTECODE, fits
from workspace.packages import by_package
from workspace.wording import counted, list_names, printable

HOOKS = ".git/hooks"  # in `runs_later`, it stands for the hooks that lie among the sources
_RUNS_LATER = "was changed, and can run later outside confinement"

Inside = dict[
    str, list[str]
]  # by generated folder: the names under which inside.py has its changes


@dataclass
class Effects:
    changes: list[Change] = field(default_factory=list)  # in order, generated folders included
    written: set[str] = field(default_factory=set)  # by tools, not by commands
    ignored: set[str] = field(default_factory=set)  # outermost, among what commands changed
    runs_later: dict[str, list[str]] = field(default_factory=dict)  # folder: the paths in it
    inside: Inside = field(default_factory=dict)  # caches are here, and not in `changes`
    partly_kept: list[str] = field(default_factory=list)  # generated folders that lost a file
    unsure: set[str] = field(default_factory=set)  # the person may have had a part in these
    unclaimed: list[Change] = field(default_factory=list)  # the person's, so not in `changes`
    outside: list[str] = field(default_factory=list)  # opened servers and places that were used
    shared: list[Change] = field(default_factory=list)  # may be another run's, so not in `changes`
    git_directly: list[str] = field(default_factory=list)  # changed in git, and not through a view
    parts: list["Effects"] = field(default_factory=list, compare=False)  # those that were added

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Effects":
        """For a journal's `write` or `script_end`."""
        changes = record["changes"]
        effects = cls.of_write(changes) if record["type"] == "write" else cls(list(changes))
        by_commands = {change.path for change in changes} - effects.written
        effects.unsure = set(record.get("unsure", by_commands))
        effects.inside = dict(record.get("inside", {}))
        effects.partly_kept = list(record.get("partly_kept", ()))
        effects.unclaimed = list(record.get("unclaimed", ()))
        effects.outside = list(record.get("outside", ()))
        effects.shared = list(record.get("shared", ()))
        effects.ignored = set(record.get("ignored", ()))
        effects.runs_later |= record.get("runs_later", {})
        effects.git_directly = list(record.get("git_directly", ()))
        return effects

    def fields(self) -> dict[str, Any]:
        """For that record."""
        names = ["runs_later", "shared", "git_directly"]
        names += ["inside", "partly_kept", "unclaimed", "outside"]
        more = {name: getattr(self, name) for name in names}
        more["ignored"] = sorted(self.ignored)
        fields = {"changes": self.changes, **{name: each for name, each in more.items() if each}}
        if self.unsure != {change.path for change in self.changes} - self.written:
            fields["unsure"] = sorted(self.unsure)
        return fields

    @classmethod
    def of_write(cls, changes: list[Change]) -> "Effects":
        effects = cls(list(changes), {change.path for change in changes})
        for path in (change.path for change in changes if not change.is_folder):
            holders = [f for f in folders_above(path) if _is_dependency_folder(f)]
            if holders:
                effects.runs_later.setdefault(holders[-1], []).append(path)
        return effects

    @classmethod
    def joined(cls, parts: Iterable["Effects"]) -> "Effects":
        whole = cls()
        for part in parts:
            whole.add(part)
        return whole

    def add(self, later: "Effects") -> None:
        self.changes += later.changes
        self.written |= later.written
        self.ignored |= later.ignored
        self.unsure |= later.unsure
        self.unclaimed += later.unclaimed
        self.partly_kept += later.partly_kept
        self.outside = sorted({*self.outside, *later.outside})
        self.parts += later.parts or [later]
        for folder, names in later.inside.items():
            self.inside.setdefault(folder, []).extend(names)
        self.shared += later.shared
        self.git_directly = list(dict.fromkeys(self.git_directly + later.git_directly))
        for folder, paths in later.runs_later.items():
            self.runs_later.setdefault(folder, []).extend(paths)

    def by_anyone(self) -> list[Change]:
        """In order, and with those that may be the person's or another run's."""
        parts = self.parts or [self]
        return [c for part in parts for c in (*part.changes, *part.shared, *part.unclaimed)]

    def narrowed(self, is_wanted: Callable[[str], bool]) -> "Effects":
        """For showing. Only the changes to some paths."""
        later = {key: list(filter(is_wanted, paths)) for key, paths in self.runs_later.items()}
        return replace(
            self,
            changes=[change for change in self.changes if is_wanted(change.path)],
            shared=[change for change in self.shared if is_wanted(change.path)],
            unclaimed=[change for change in self.unclaimed if is_wanted(change.path)],
            partly_kept=list(filter(is_wanted, self.partly_kept)),
            runs_later={key: paths for key, paths in later.items() if paths},
            parts=[],
        )

    def note_hooks(self, hook_paths: set[str]) -> None:
        for path in (
            change.path for change in self.changes if change.after and not change.is_folder
        ):
            if not hook_paths.isdisjoint([path, *folders_above(path)]):
                self.runs_later.setdefault(HOOKS, []).append(path)

    def sorted_out(self) -> tuple[list[Change], dict[str, str]]:
        """The changes to show one by one, sources first, and a line for each other folder."""
        net = net_changes(self.changes)
        holders = {change.path: self._ignored_holder(change.path) for change in net}
        files = Counter(holders[c.path] for c in net if not c.is_folder and not c.is_generated)
        created = {change.path for change in net if change.is_folder and not change.before}
        bulky = {
            holder
            for holder, count in files.items()
            if holder and (holder in created or count > config.MAX_NAMES_IN_A_NOTICE)
        }
        lines = {}
        for folder in bulky:
            count = counted(files[folder], "file")
            lines[f"{folder}/"] = f"Ignored folder {printable(folder)}/: {count} changed"
        shown = []
        for change in net:
            if change.is_generated:
                name = f"{change.path}/"
                lines[name] = f"Generated folder {printable(name)} {verb_for(change)}"
            elif holders[change.path] not in bulky or change.path in self.written:
                shown.append(change)
        shown.sort(key=lambda change: holders[change.path] is not None)
        return shown, dict(sorted(lines.items()))

    def names(self) -> list[str]:
        shown, folders = self.sorted_out()
        return [*(change.path for change in shown if not change.is_folder), *folders]

    def beyond_cover(self) -> list[str]:
        """Each with its reason."""
        names = [f"{folder}/ (some files had no copy)" for folder in sorted(set(self.partly_kept))]
        for path, before, after in net_changes(self.changes):
            if gap := next((s for s in (before, after) if s and s.kind == "uncovered"), None):
                names.append(f"{path} ({why_uncovered(path, gap)})")
            elif before and before.kind == "generated" and not after and path not in self.inside:
                names += [] if path.endswith(BYTECODE) else [f"{path}/ (generated, so not copied)"]
        return names

    def paths_that_run_later(self) -> dict[str, list[str]]:
        """By folder, with all bytecode together. What starts by itself comes first."""
        gone = {change.path for change in self.changes if change.is_generated} - {
            change.path for change in net_changes(self.changes) if change.after
        }
        groups: dict[str, set[str]] = {}
        for folder, paths in self.runs_later.items():
            if folder not in gone:
                group = BYTECODE if folder.endswith(BYTECODE) else folder
                groups.setdefault(group, set()).update(paths)
        return {
            folder: sorted(paths, key=lambda p: (not p.endswith((".pth", "customize.py")), p))
            for folder, paths in sorted(groups.items())
        }

    def warnings(self) -> list[str]:
        sentences = []
        if names := self.beyond_cover():
            sentences.append(f"Undo cannot take back the changes to {list_names(names)}.")
        sentences += [self.shared_warning()] if changed_files(self.shared) else []
        sentences += [self.unclaimed_warning()] if changed_files(self.unclaimed) else []
        sentences += [self.git_warning()] if self.git_directly else []
        later = self.paths_that_run_later()
        if hooks := later.pop(HOOKS, None):
            sentences.append(f"Code that git runs as a hook {_RUNS_LATER}: {list_names(hooks)}.")
        if paths := [path for paths in later.values() for path in paths]:
            folders = list_names([f"{each}/" for each in later], config.MAX_NAMES_IN_A_NOTICE)
            what = "Bytecode" if list(later) == [BYTECODE] else f"Code in {folders}"
            how = _RUNS_LATER
            if all(path.endswith("/") for path in paths):  # no file in them is new
                how = "was removed or moved, which undo cannot take back"
            sentences.append(f"{what} {how}: {by_package(paths)}.")
        return sentences

    def shared_warning(self) -> str:
        names = list_names(changed_files(self.shared))
        return f"Changed while another run's command ran too, so undo leaves it alone: {names}."

    def unclaimed_warning(self) -> str:
        net = (change for change in net_changes(self.unclaimed) if not change.is_folder)
        names = list_names([f"{c.path}/" if c.is_generated else c.path for c in net])
        return f"Undo leaves these, as you or another program may have changed them: {names}."

    def outside_warning(self) -> str:
        names = list_names(self.outside)
        return f"Not undone, being outside the workspace: whatever commands did at {names}."

    def git_warning(self) -> str:
        names = list_names(self.git_directly)
        return f"Undo cannot take back what changed in git itself while commands ran: {names}."

    def by_products(self) -> set[str]:
        """The changed paths that can be built again. Undo may leave them, and still succeed."""
        originals = {change.path: change.before for change in reversed(self.changes)}
        generated = {change.path for change in self.changes if change.is_generated}
        found = generated | {c.path for c in self.changes if c.after == FROM_GENERATED}
        for path, original in originals.items():
            if generated and not generated.isdisjoint(folders_above(path)):
                found.add(path)
            elif path not in self.written and self._ignored_holder(path):
                name = path.rpartition("/")[2]
                if name not in config.VERSION_CONTROL and (
                    not original or fits(name, config.BUILD_FILES)
                ):
                    found.add(path)
        return found

    def _ignored_holder(self, path: str) -> str | None:
        if not self.ignored:
            return None
        return next((each for each in (path, *folders_above(path)) if each in self.ignored), None)


def verb_for(change: Change) -> str:
    return "created" if not change.before else "changed" if change.after else "deleted"


def _is_dependency_folder(folder: str) -> bool:
    name = folder.rpartition("/")[2]
    return name == "site-packages" or (
        name in config.SKIPPED_FOLDERS and fits(name, config.DEPENDENCY_FOLDERS)
    )
