"""At a prompt's end, applies what commands did in git, if the person allows it."""

from runs.asking import Question
from runs.events import End
from runs.run import Run
from runs.saved.git_steps import GitStep
from runs.saved.loading import load
from runs.stop import Stop
from session.approval import Gatekeeper
from undo.git.applying import apply_git
from undo.git.preview import question_about
from undo.git.records import holds_commits, hooks_warning, unapplied, waiting_steps
from undo.git.state import parse_key

_ONLY_IN_THE_RUN = (
    "If work of yours was stashed, or committed on another branch, it is only in this run. "
    "Apply that or undo it, to get the work back."
)


def offer_git_changes(run: Run, gate: Gatekeeper, end: End) -> None:
    recorder = gate.recorder
    git = recorder.git
    ask = gate.approval.ask
    try:
        recorder.settle(keeps_watching=True)  # a job may still write as it is stopped
        if not (git.has_news or git.is_allowed) or run.read_only:
            return
        saved = load(recorder.journal.path, history=False)
        end.git_unapplied = unapplied(saved)
        if not end.git_unapplied:
            return
        waiting = waiting_steps(saved)
        steps = [step for of_one_folder in waiting.values() for step in of_one_folder]
        skipped_hooks = hooks_warning(steps)
        # Leave that was given beforehand does not cover a commit that a hook has not seen.
        is_allowed = git.is_allowed and not skipped_hooks
        if ask and not is_allowed and end.status != "interrupted":
            text = question_about(waiting, git.views)
            if run.task.changes:
                text += " If you decline, the edits stay."
            decision = ask(Question(text, takes_reason=False))
            is_allowed = decision.allowed
            git.is_allowed |= decision.always
        if is_allowed:
            with gate.cancellation.held():
                outcome = apply_git(recorder.state, recorder.journal, saved, git.views.sandbox)
                end.git_applied = outcome.done
                end.git_unapplied = unapplied(load(recorder.journal.path, history=False))
            end.warnings += outcome.warnings
            if outcome.left:
                end.warnings.append(f"Not applied: {outcome.reasons()}.")
        elif skipped_hooks:
            end.warnings.append(skipped_hooks)
        if end.git_unapplied and holds_commits(steps) and _has_moved_work(run, steps):
            end.warnings.append(_ONLY_IN_THE_RUN)
    except KeyboardInterrupt:  # at the question, it means no
        pass
    except Stop as failure:
        end.warnings.append(f"Git's changes could not be saved: {failure}")


def _has_moved_work(run: Run, steps: list[GitStep]) -> bool:
    """A plain commit leaves the work in the files. A stash or a switch takes it away."""
    changes = (change for step in steps for change in step.differences)
    moves = (parse_key(key).kind in ("stash", "HEAD") for key, old, new in changes if old != new)
    return bool(run.task.changes) and any(moves)
