"""Chooses a prompt's check, and the moment at which its tests count."""

from check.check import Check
from check.checker import Checker, has_work
from runs.asking import Asker
from runs.run import Run
from runs.saved.effects import Effects
from runs.saved.loading import Prompt
from runs.settings import Settings
from undo.recorder import Recorder


def checker_for(
    goes_on: bool,
    earlier: list[Prompt],
    settings: Settings,
    run: Run,
    recorder: Recorder,
    ask: Asker | None,
) -> Checker | None:
    """After an unfinished prompt, the tests still count as they were before that one.

    Otherwise the model could weaken them, stop, and be resumed with the weak ones.
    """
    last = earlier[-1] if earlier else None
    saved = Check(**last.check) if last and last.check else None
    if settings.check:
        check = Check.parse(settings.check, settings.workspace, settings.tests)
    elif saved and goes_on and settings.check is None:
        check = saved._replace(tests=settings.tests or saved.tests)
    else:
        return None
    is_unfinished = last is not None and last.status != "answered"
    if last and saved and last.in_conversation and not has_work(last.effects):
        is_unfinished |= saved.since < last.number  # a question is not checked, so it ends nothing
    if last and (is_unfinished or goes_on):
        check = check._replace(since=saved.since if saved else last.number)
    else:
        check = check._replace(since=last.number + 1 if last else 1)
    before = earlier[:-1] if goes_on else earlier
    counted = [each for each in before if each.number >= check.since and not each.undone]
    effects = Effects.joined(each.effects for each in counted)
    may_be_question = settings.in_conversation and not goes_on
    return Checker(check, run, recorder, ask, settings, effects, may_be_question)
