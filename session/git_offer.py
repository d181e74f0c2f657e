"""At a prompt's end, applies what commands did in git, if the person allows it."""

from runs.asking import Question
from runs.events import End
from runs.run import Run
from runs.saved.loading import load
from runs.stop import Stop
from session.approval import Gatekeeper
from undo.git.records import apply_git, sets_work_aside, unapplied
from workspace.wording import list_names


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
        is_allowed = git.is_allowed
        if end.git_unapplied and ask and not is_allowed and end.status != "interrupted":
            text = f"Apply to your repository: {list_names(end.git_unapplied)}?"
            text += " A no does not put the files back." * bool(run.task.changes)
            decision = ask(Question(text, takes_reason=False))
            is_allowed = decision.allowed
            git.is_allowed = decision.always
        if end.git_unapplied and is_allowed:
            with gate.cancellation.held():
                outcome = apply_git(recorder.state, recorder.journal, saved)
                end.git_applied = outcome.done
                end.git_unapplied = unapplied(load(recorder.journal.path, history=False))
            end.warnings += [f"Not applied: {outcome.reasons()}."] if outcome.left else []
        elif sets_work_aside(saved) and run.task.changes:
            end.warnings.append(
                "If work of yours was stashed, or committed on another branch, it is only in this "
                "run. Apply that or undo it, to get the work back."
            )
    except KeyboardInterrupt:  # at the question, it means no
        pass
    except Stop as failure:
        end.warnings.append(f"Git's changes could not be saved: {failure}")
