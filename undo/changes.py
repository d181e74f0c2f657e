"""Shows, takes back and brings back what prompts changed, and reports how that went."""

import os
from dataclasses import dataclass

import config
from runs.events import End, Events, Report
from runs.saved.effects import HOOKS, Effects
from runs.saved.entries import Change, changed_files, folders_above
from runs.saved.journal import Journal
from runs.saved.loading import Prompt, SavedRun, Undo
from runs.saved.state_folder import StateFolder
from undo.describe import Describer
from undo.git.records import git_changes_of
from undo.recovery import open_run
from undo.reversal import Reversal, redo, undo
from workspace.packages import by_package
from workspace.repository import repository_root
from workspace.wording import list_names, printable


@dataclass
class Changes:
    state: StateFolder
    events: Events

    def diff_latest(self, journal: Journal) -> End:
        """What undo_latest would take back, or else what it last took back."""
        saved = open_run(self.state, journal, self.events)
        prompt = saved.latest_standing() or saved.latest_changing()
        if prompt is None:
            return self.nothing("No prompt of this conversation has changed a file.")
        self._name(prompt)
        return self.diff([prompt])

    def undo_latest(self, journal: Journal) -> End:
        prompt = open_run(self.state, journal, self.events).latest_standing()
        if prompt is None:
            return self.nothing("Nothing to undo in this conversation.")
        self._name(prompt)
        return self.undo(journal, [prompt])

    def redo_latest(self, journal: Journal) -> End:
        return self.redo(journal, open_run(self.state, journal, self.events))

    def diff(self, prompts: list[Prompt], as_patch: bool = False) -> End:
        effects = Effects.joined(prompt.effects for prompt in prompts)
        root = self.state.root
        if all(prompt.undone for prompt in prompts):
            self.events.notice("These changes have been undone.")
        describer = Describer(self.state.store, self.events.masker, exact=as_patch)
        if as_patch and (top := repository_root(root)) and top != root:
            describer.prefix = root.relative_to(top).as_posix() + "/"
        shown, folders = effects.sorted_out()
        for path, diff in describer.diffs(shown):
            if diff:  # a renamed file is shown under its new name
                self.events.emit(Report(diff, {"diff": path}))
        for folder, line in folders.items():
            self.events.emit(Report(line + "\n", {"diff": folder}))
        if in_git := git_changes_of(prompts):
            self.events.emit(Report(f"In git: {list_names(in_git)}"))
        for warning in effects.warnings():
            self.events.emit(Report(warning))
        if as_patch and describer.inexact:
            names = list_names(describer.inexact)
            self.events.notice(f"As a patch, this cannot reproduce the changes to: {names}")
        return End("ok", changed_files=effects.names())

    def undo(self, journal: Journal, prompts: list[Prompt]) -> End:
        effects = Effects.joined(prompt.effects for prompt in prompts)

        def announce(steps: list[Change]) -> None:
            paths = effects.by_commands - effects.by_products()
            if names := [path for path in changed_files(steps) if path in paths]:
                self.events.notice(
                    "Changed while a command ran, so any edit of yours from that time goes too, "
                    f"and a redo brings it back: {list_names(names)}"
                )

        reversal = undo(self.state, journal, prompts, announce)
        end = self._report(reversal, "undo", "Undid the changes to")
        later = effects.paths_that_run_later()
        paths = (p for key in later if key != HOOKS for p in later[key] if p not in effects.written)
        if staying := [path for path in paths if os.path.lexists(self.state.root / path)]:
            names = by_package(staying)
            self.events.notice(f"Still changed, and can run outside confinement: {names}")
        return end

    def redo(self, journal: Journal, saved: SavedRun) -> End:
        """With no undo left, the last redo is tried again: it may have had to leave files alone."""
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

    def _redo_files(self, journal: Journal, saved: SavedRun, undone: Undo) -> End:
        reversal = redo(self.state, journal, saved, undone)
        return self._report(reversal, "redo", "Redid the changes to")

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
        done = Effects(reversal.done, effects.written, effects.ignored)
        shown, folders = done.sorted_out()
        paths = [f"{each.path}/" if each.is_folder else each.path for each in shown]
        paths += folders
        if paths:
            events.emit(Report(f"{lead}: {list_names(paths)}", {"restored": paths}))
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
        if minor := set(reversal.by_products):
            names = list_names(sorted({_outermost(p, minor | effects.ignored) for p in minor}))
            events.notice(f"Not taken back, being build output, dependencies or ignored: {names}")
        end = End("ok", changed_files=done.names())
        if reversal.left or git.left:
            names = list_names([*sorted(reversal.left), *git.left])
            end.status = "incomplete"
            end.error = f"could not {verb} {names}. --diff shows the run's changes."
        return end


def start_of(prompt: Prompt) -> str:
    most = config.HISTORY_PROMPT_CHARS
    text = " ".join(prompt.text[: 10 * most].split())
    return text if len(text) <= most else text[: most - 3] + "..."


def _outermost(path: str, among: set[str]) -> str:
    return [path, *(folder for folder in folders_above(path) if folder in among)][-1]
