"""Puts a prompt on record with the notes that introduce it, and later its ending."""

import contextlib
import time
from collections.abc import Sequence
from typing import NamedTuple

import prompts
from runs.events import End
from runs.run import Run
from runs.saved.journal import Journal, save_event
from runs.saved.loading import Prompt, Record, SavedRun, load
from runs.saved_usage import usage_to_save
from runs.settings import Settings
from runs.stop import Stop
from sandbox.denial_reports import closing_line
from session.briefing import news_of_undo, opening_notes
from session.kept_safeguards import kept_safeguards
from undo.git.records import news_of_git
from undo.recorder import Recorder
from workspace.files.images import Image
from workspace.wording import list_names


class Given(NamedTuple):
    """A prompt, as the person gave it."""

    text: str | None  # None: go on from where the run stopped
    images: Sequence[Image] = ()
    is_plan: bool = False


def prompt_to_go_on_with(saved: SavedRun) -> Prompt:
    standing = saved.not_rewound()
    if not standing or standing[-1] is not saved.prompts[-1]:
        raise Stop("that run has no prompt to go on with. Give it one.")
    return standing[-1]


def without_refused_prompt(saved: SavedRun, run: Run, journal: Journal) -> SavedRun:
    """If the last prompt was refused, any request that carried it along would be refused too."""
    standing = saved.not_rewound()
    if not standing or standing[-1].status != "blocked":
        return saved
    refused = standing[-1]
    journal.append("rewind", prompt=refused.number, undone=[], is_final=True)
    saved = load(journal.path)
    run.conversation.restore(saved)
    if not refused.undone and (files := refused.effects.names()):
        run.transcript.post(prompts.REFUSED.format(files=list_names(files)))
    return saved


def record_prompt(
    given: Given,
    check: Record | None,
    saved: SavedRun,
    run: Run,
    recorder: Recorder,
    settings: Settings,
) -> str | None:
    """Returns the prompt as the model may see it."""
    pinned = run.transcript.pinned
    pinned.pop("check", None)
    if introduction := _introduction_of_judges(run):
        pinned["check"] = introduction
    run.deliver()  # such as the end of a job, since the last prompt
    news = [news_of_undo(saved), news_of_git(saved)]

    if given.text is None:
        _tell(run, news)
        number = saved.prompts[-1].number
        text = saved.prompts[-1].text
        run.task.changes.extend(saved.prompts[-1].changes)
    else:
        run.masker.refresh()
        text = run.masker.mask(given.text)
        number = saved.prompts[-1].number + 1 if saved.prompts else 1
        _introduce(given._replace(text=text), news, saved, run, settings)

    recorder.journal.append(
        "prompt",
        number=number,
        text=text,
        resumed=given.text is None,
        model=run.conversation.model,
        check=check,
        conversation=settings.in_conversation,
        plan=given.is_plan,
        **kept_safeguards(settings),
    )
    may_run_commands = not run.traits.is_for_machine and not run.read_only
    recorder.begin_prompt(run.task.changes, run.budget, may_run_commands)
    return None if given.text is None else text


def record_ending(end: End, run: Run, recorder: Recorder, settings: Settings) -> None:
    """Add what the prompt spent and changed to its ending, and save that."""
    spent = run.budget.spent
    cost = spent.cost if settings.shows_cost or settings.max_cost else None
    end.usage = {**spent.counts(), "cost_usd": cost}
    end.model = run.task.answered_by
    end.seconds = round(time.monotonic() - run.budget.started, 3)
    end.run = recorder.journal.run
    run.transcript.drop_unsent()
    if not settings.in_conversation:
        with contextlib.suppress(Stop):  # its notice is saved too, which may fail
            run.scripts.jobs.stop_all("as the run has ended")
    recorder.describe(end)
    if denials := run.scripts.end_prompt():
        end.went_without = [{"name": each.name, "flag": each.flag} for each in denials]
        end.warnings.append(closing_line(denials))
    for judge in run.task.judges:
        judge.describe(end)
    run.window.changed.update(end.changed_files)
    with contextlib.suppress(Stop):  # the caller must learn of the end, even if it is not saved
        run.transcript.answer_open_calls()
    with contextlib.suppress(Stop):
        saved = vars(end) | {"usage": usage_to_save(end.usage, spent, run.window.used)}
        save_event(recorder.journal, End(**run.masker.mask_all(saved)))


def introduce_steering(run: Run, is_typed: bool, line: str) -> None:
    notes = opening_notes(run, line, is_first=False, is_typed=is_typed)
    _tell(run, [notes.text], notes.images)


def _tell(run: Run, texts: list[str], images: Sequence[Image] = ()) -> None:
    if images:
        run.warn_of_images()
    if text := "\n\n".join(filter(None, texts)):
        run.transcript.add_text(text, images=images)


def _introduce(
    given: Given, news: list[str], saved: SavedRun, run: Run, settings: Settings
) -> None:
    """Tell the model what it should know before it reads this prompt."""
    standing = saved.not_rewound()
    previous = standing[-1] if standing else None
    notes = opening_notes(run, given.text or "", previous is None, settings.is_typed)
    texts = list(news)
    if previous and previous.status == "interrupted":
        texts.append(prompts.CANCELLED)
    texts.append(notes.text)
    if given.images:
        texts.append(prompts.ATTACHED_IMAGES)
    if given.is_plan:
        texts.append(prompts.PLANNING)
    elif previous and previous.is_plan:
        texts.append(prompts.PLANNING_IS_OVER)
    if introduction := _introduction_of_judges(run):
        texts.append(introduction)
        run.transcript.pin("check", introduction)
    _tell(run, texts, [*notes.images, *given.images])


def _introduction_of_judges(run: Run) -> str:
    return "\n\n".join(filter(None, (judge.introduction() for judge in run.task.judges)))
