"""Shows, takes back and brings back what prompts changed, and reports how that went."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import config
from runs.events import End, Events, Report
from runs.saved.effects import HOOKS, Effects
from runs.saved.entries import GENERATED, Change, changed_files, folders_above
from runs.saved.inside import generated_folder_of
from runs.saved.journal import Journal
from runs.saved.loading import Prompt, SavedRun, Undo
from runs.saved.state_folder import StateFolder
from undo.describe import Describer
from undo.git.records import git_changes_of
from undo.recovery import open_run
from undo.reversal import Reversal, redo, undo
from undo.selection import concerns, resolve_paths, selector, with_other_names
from workspace.generated import is_cache
from workspace.packages import by_package
from workspace.repository import repository_root
from workspace.wording import list_names, list_paths, printable


@dataclass
class Changes:
    state: StateFolder
    events: Events

    def diff_latest(self, journal: Journal, typed: Sequence[str] = ()) -> End:
        """What undo_latest would take back, or else what it last took back."""
        saved = open_run(self.state, journal, self.events)
        only = self.selected(typed, saved.prompts, "show")
        prompt = latest_standing(saved, only) or latest_changing(saved, only)
        if prompt is None:
            return self.nothing("No prompt of this conversation has changed a file.")
        self._name(prompt)
        return self.diff([prompt], only=only)

    def diff_all(self, journal: Journal) -> End:
        prompts = open_run(self.state, journal, self.events).prompts
        if not any(prompt.has_changes for prompt in prompts):
            return self.nothing("No prompt of this conversation has changed a file.")
        return self.diff(prompts)

    def undo_latest(self, journal: Journal, typed: Sequence[str] = ()) -> End:
        saved = open_run(self.state, journal, self.events)
        only = self.selected(typed, saved.prompts, "undo")
        prompt = latest_standing(saved, only)
        if prompt is None:
            where = f"of {list_names(only)}" if only else "in this conversation"
            end = self.nothing(f"Nothing to undo {where}.")
            self.name_outside([] if only else saved.prompts[-1:])
            return end
        self._name(prompt)
        return self.undo(journal, [prompt], only)

    def redo_latest(self, journal: Journal, typed: Sequence[str] = ()) -> End:
        saved = open_run(self.state, journal, self.events)
        return self.redo(journal, saved, self.selected(typed, saved.prompts, "redo"))

    def selected(self, typed: Sequence[str], prompts: list[Prompt], verb: str) -> list[str]:
        """The files and folders that the person has named. An empty list stands for all."""
        if not typed:
            return []
        effects = Effects.joined(prompt.effects for prompt in prompts)
        return resolve_paths(self.state.root, typed, effects, verb)

    def diff(self, prompts: list[Prompt], as_patch: bool = False, only: Sequence[str] = ()) -> End:
        effects = self._to_show(prompts, only)
        root = self.state.root
        describer = Describer(self.state.store, self.events.masker, exact=as_patch)
        if as_patch and (top := repository_root(root)) and top != root:
            describer.prefix = root.relative_to(top).as_posix() + "/"
        shown, folders = effects.sorted_out()
        for path, diff in describer.diffs(shown):
            if diff:  # a renamed file is shown under its new name
                self.events.emit(Report(diff, {"diff": path}))
        for folder, line in folders.items():
            self.events.emit(Report(line + "\n", {"diff": folder}))
        if not only and (in_git := git_changes_of(prompts)):
            self.events.emit(Report(f"In git: {list_names(in_git)}"))
        for warning in effects.warnings():
            self.events.emit(Report(warning))
        if as_patch and describer.inexact:
            names = list_names(describer.inexact)
            self.events.notice(f"As a patch, this cannot reproduce the changes to: {names}")
        return End("ok", changed_files=effects.names())

    def undo(self, journal: Journal, prompts: list[Prompt], only: Sequence[str] = ()) -> End:
        effects = Effects.joined(prompt.effects for prompt in prompts)
        only = self._with_other_names(only, effects)

        def announce(steps: list[Change]) -> None:
            paths = effects.unsure - effects.by_products()
            if not only and (names := [path for path in changed_files(steps) if path in paths]):
                self.events.notice(
                    "Changed while a command or a tool ran, so any edit of yours from that time "
                    f"goes too, and --redo --only FILE brings it back: {list_names(names)}"
                )

        reversal = undo(self.state, journal, prompts, announce, only)
        end = self._report(reversal, "undo", "Undid the changes to")
        if only:
            if git_changes_of(prompts):
                self.events.notice("Only files were undone. What changed in git stays.")
            return end
        if staying := code_that_stays(reversal, self.state.root):
            names = by_package(staying)
            self.events.notice(f"Still changed, and can run outside confinement: {names}")
        if changed_files(effects.unclaimed):
            self.events.notice(f"{effects.unclaimed_warning()} --only FILE undoes one anyway.")
        self.name_outside(prompts)
        return end

    def undo_wholly(self, journal: Journal, prompts: list[Prompt]) -> str:
        """Take back all or nothing, in silence. Returns why it had to be nothing, or ""."""
        effects = Effects.joined(prompt.effects for prompt in prompts)
        if lost := effects.beyond_cover():
            return f"undo cannot take back what it did to {list_names(lost)}."
        reversal = undo(self.state, journal, prompts)
        silent = Changes(self.state, Events(self.events.masker))
        obstacle = silent._report(reversal, "undo", "").error or ""
        staying = [p for p in code_that_stays(reversal, self.state.root) if not p.endswith(".pyc")]
        if staying and not obstacle:
            obstacle = f"undo cannot take back what it did to {list_names(staying)}."
        if obstacle:
            silent.redo_latest(journal)
        return obstacle

    def name_outside(self, prompts: list[Prompt]) -> None:
        effects = Effects.joined(prompt.effects for prompt in prompts)
        if effects.outside:
            self.events.notice(effects.outside_warning())

    def redo(self, journal: Journal, saved: SavedRun, only: Sequence[str] = ()) -> End:
        """With no undo left, the last redo is tried again: it may have had to leave files alone."""
        if only:
            if (undone := saved.latest_undo(list(only))) is None:
                return self.nothing(f"Nothing to redo: {list_names(list(only))} was not undone.")
            prompts = (each for each in saved.prompts if each.number in undone.prompts)
            only = self._with_other_names(only, Effects.joined(each.effects for each in prompts))
            return self._redo_files(journal, saved, undone, only)
        undone = saved.undos[-1] if saved.undos else saved.last_redone
        if rewind := saved.to_redo():
            has_files = bool(saved.undos) and saved.undos[-1].prompts == rewind["undone"]
            end = self._redo_files(journal, saved, saved.undos[-1]) if has_files else End("ok")
            journal.append("rewind_reversed", durable=True)
            self.events.emit(Report(f"Prompt {rewind['prompt']} and what followed it are back."))
            return end
        if undone is None:
            return self.nothing(f"Nothing to redo: run {saved.name} has not been undone.")
        return self._redo_files(journal, saved, undone)

    def _redo_files(
        self, journal: Journal, saved: SavedRun, undone: Undo, only: Sequence[str] = ()
    ) -> End:
        reversal = redo(self.state, journal, saved, undone, only)
        return self._report(reversal, "redo", "Redid the changes to")

    def _to_show(self, prompts: list[Prompt], only: Sequence[str]) -> Effects:
        """What still stands of the chosen changes. If nothing does, then all of them."""
        whole = Effects.joined(prompt.effects for prompt in prompts)
        chosen = whole.narrowed(selector(self._with_other_names(only, whole), whole))
        chosen.changes += [each for each in chosen.unclaimed if each.path in only]
        if not any(prompt.undone or prompt.undone_paths for prompt in prompts):
            return chosen
        parts = (prompt.effects.narrowed(prompt.stands) for prompt in prompts)
        standing = Effects.joined(parts).narrowed(selector(only, whole))
        if not changed_files(standing.changes):
            self.events.notice("These changes have been undone.")
            return chosen
        if gone := [name for name in chosen.names() if name not in standing.names()]:
            self.events.notice(f"Undone, and so not shown: {list_names(gone)}")
        return standing

    def _with_other_names(self, only: Sequence[str], effects: Effects) -> list[str]:
        if not only:
            return []
        describer = Describer(self.state.store, self.events.masker)
        return with_other_names(only, describer.renames(effects.sorted_out()[0]))

    def nothing(self, text: str) -> End:
        self.events.notice(text)
        return End("ok")

    def _name(self, prompt: Prompt) -> None:
        """After an undo or a mere question, it is not the prompt that was typed last."""
        self.events.emit(Report(f"Prompt {prompt.number}: {start_of(prompt)}"))

    def _report(self, reversal: Reversal, verb: str, lead: str) -> End:
        effects = reversal.effects
        events = self.events
        git = reversal.git
        done = Effects(
            _by_generated_folder(reversal.done, effects), effects.written, effects.ignored
        )
        shown, folders = done.sorted_out()
        paths = [f"{each.path}/" if each.is_folder else each.path for each in shown]
        paths += folders
        if paths:
            events.emit(Report(f"{lead}: {list_paths(paths)}", {"restored": paths}))
        if git.done:
            events.emit(Report(f"{lead} git: {list_names(git.done)}", {"git": git.done}))
        if not (paths or reversal.left or reversal.by_products or git.done or git.left):
            events.emit(Report(f"Nothing is left to {verb}: that is done already."))
        if git.left:
            events.notice(f"Left alone in git: {git.reasons()}.")
        if effects.git_directly:
            events.notice(effects.git_warning())
        for path, reason in sorted(reversal.left.items()):
            events.notice(f"Left alone: {printable(path)}, as {reason}.")
        minor = {generated_folder_of(path, effects) or path for path in reversal.by_products}
        if minor := {path for path in minor if not is_cache(path)}:
            names = list_names(sorted({_outermost(p, minor | effects.ignored) for p in minor}))
            events.notice(
                f"Not taken back, being output that was changed since or not kept: {names}"
            )
        end = End("ok", changed_files=done.names())
        if reversal.left or git.left:
            names = list_names([*sorted(reversal.left), *git.left])
            end.status = "incomplete"
            end.error = f"could not {verb} {names}. --diff shows the run's changes."
        return end


def latest_changing(saved: SavedRun, only: Sequence[str]) -> Prompt | None:
    if not only:
        return saved.latest_changing()
    return next((each for each in reversed(saved.prompts) if concerns(each.effects, only)), None)


def latest_standing(saved: SavedRun, only: Sequence[str]) -> Prompt | None:
    if not only:
        return saved.latest_standing()
    for prompt in reversed(saved.prompts):
        standing = prompt.effects.narrowed(prompt.stands)
        standing.changes = [each for each in standing.changes if not each.is_folder]
        standing.inside = {f: names for f, names in standing.inside.items() if prompt.stands(f)}
        if concerns(standing, only):
            return prompt
    return None


def code_that_stays(reversal: Reversal, root: Path) -> list[str]:
    """The changed code that can run outside confinement, and that an undo has not taken back."""
    effects = reversal.effects
    later = effects.paths_that_run_later()
    left = set(reversal.by_products)
    return [
        path
        for folder, paths in later.items()
        for path in paths
        if folder != HOOKS and path not in effects.written
        if path in left or not generated_folder_of(path, effects)
        if os.path.lexists(root / path)
    ]


def _by_generated_folder(steps: list[Change], effects: Effects) -> list[Change]:
    """One change stands for all the steps in a generated folder, and none for those in a cache."""
    folders = {step.path: generated_folder_of(step.path, effects) for step in steps}
    named = {folder for folder in folders.values() if folder and not is_cache(folder)}
    outside = [step for step in steps if not folders[step.path]]
    return outside + [Change(folder, GENERATED, GENERATED) for folder in named]


def start_of(prompt: Prompt) -> str:
    most = config.HISTORY_PROMPT_CHARS
    text = " ".join(prompt.text[: 10 * most].split())
    return text if len(text) <= most else text[: most - 3] + "..."


def _outermost(path: str, among: set[str]) -> str:
    return [path, *(folder for folder in folders_above(path) if folder in among)][-1]
