"""Records what commands do in git's views, and says what of that the repository still lacks."""

import contextlib
from collections.abc import Callable, Iterable

import prompts
from runs.saved.entries import Difference
from runs.saved.git_steps import GitStep, by_folder, net_differences
from runs.saved.journal import Journal
from runs.saved.loading import Prompt, SavedRun
from runs.saved.state_folder import StateFolder
from undo.git.state import parse_key, summary
from undo.git.unguarded import UnguardedRepository
from undo.git.views import Views
from workspace.wording import list_names

_UNSIGNED = "The user's git signs commits. This one is unsigned, as commands get no key."


class GitRecorder:
    def __init__(
        self,
        state: StateFolder,
        journal: Journal,
        warn: Callable[[str], None],
        is_allowed: bool = False,
    ) -> None:
        self._journal = journal
        self.views = Views(state.root, state.staging(journal.run) / "git", state.store, warn)
        self.is_allowed = is_allowed  # by --allow-git, or by the answer "always"
        self.has_news = False  # the current prompt has changed a view
        self._prompt = 0
        self._unguarded = UnguardedRepository(state)

    def begin_prompt(self, saved: SavedRun) -> None:
        self._prompt = saved.prompts[-1].number if saved.prompts else 0
        self.has_news = False
        self.views.load(waiting_steps(saved), saved.git_objects)

    def collect(self) -> None:
        views = self.views
        for folder, view in views.views.items():
            if (found := view.collect()) is None:
                continue
            step = GitStep(self._prompt, folder, found.changes, has_lost_work=found.has_lost_work)
            if found.has_new_commits:
                step.skipped_hooks = views.skipped_hooks(view)
                if views.signs_commits(view):
                    views.notes.append(_UNSIGNED)
            self._journal.append(
                "git_step",
                durable=True,
                **step.fields(),
                objects=found.objects,
                old_objects=found.old_objects,
            )
            view.add(step, found.objects)
            if step.skipped_hooks:
                views.tell(hooks_warning([step]))
            if found.changes and not (self.has_news or self.is_allowed):
                views.notes.append(prompts.GIT_IS_PRIVATE)
            self.has_news = True

    def before_command(self) -> None:
        self.collect()  # a job may have used git
        self.views.hidden = ()  # until it turns out to be a confined one
        if not self.views.guard_the_real_ones:
            with contextlib.suppress(OSError):
                self._unguarded.look()

    def changed_directly(self) -> list[str]:
        """What changed in the real repository since before_command(), if commands can write it."""
        if self.views.guard_the_real_ones:
            return []
        return self._unguarded.changes(self.views.sandbox)


def waiting_steps(saved: SavedRun) -> dict[str, list[GitStep]]:
    """By git folder, the steps that are neither applied nor undone."""
    return by_folder(step for prompt in saved.prompts for step in prompt.git if step.is_waiting)


def unapplied(saved: SavedRun) -> list[str]:
    return _words_for(step for steps in waiting_steps(saved).values() for step in steps)


def git_changes_of(prompts: list[Prompt]) -> list[str]:
    """What these prompts did, applied or not."""
    return _words_for(step for each in prompts for step in each.git if step.stage != "applying")


def holds_commits(steps: Iterable[GitStep]) -> bool:
    """Whether they lead to a commit or stash. It may hold work that has left the files."""
    return any(
        after and after != before and not after.startswith("ref: ")
        for of_one_folder in by_folder(steps).values()
        for key, before, after in net_differences(of_one_folder)
        if parse_key(key).kind in ("stash", "ref", "HEAD", "operation")
    )


def hooks_warning(steps: Iterable[GitStep]) -> str:
    hooks = list(dict.fromkeys(hook for step in steps for hook in step.skipped_hooks))
    if not hooks:
        return ""
    return f"Your hooks may not have checked these commits, which lacked: {list_names(hooks)}."


def news_of_git(saved: SavedRun) -> str:
    """For the model, at the start of a prompt."""
    names = unapplied(saved)
    return prompts.GIT_NOT_APPLIED.format(list_names(names)) if names else ""


def words_for(folder: str, changes: Iterable[Difference]) -> list[str]:
    is_main = folder.rpartition("/")[0].strip("./") == ""
    return [words if is_main else f"{words} in {folder}" for words in summary(changes)]


def _words_for(steps: Iterable[GitStep]) -> list[str]:
    folders = by_folder(steps).items()
    return [words for name, each in folders for words in words_for(name, net_differences(each))]
