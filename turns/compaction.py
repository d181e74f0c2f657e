"""Keeps long work within the model's context: old results go first, then old turns are summarised.

Each step frees much at once. In between, requests only grow at their end, so caches hit.
"""

from google.genai import types

import config
from backends.context import estimate, overhead, room_in, size_of
from backends.protocol import Backend, Request, TooLong
from runs.events import Compacted
from runs.history import responses_in
from runs.limits import Budget
from runs.run import Run
from runs.stop import Stop
from turns.shortening import drop_stale, forget, is_prompt, trim
from turns.summary import list_of_calls, recap, write_summary


def as_sent(messages: list[types.Content], run: Run) -> list[types.Content]:
    """The history as a request carries it."""
    window = run.window
    if window.summarised and not window.recap:  # a resumed run
        for content in messages[: window.summarised]:
            forget(content, run)
        window.recap = recap(messages, run)
    return window.messages(messages)


def compact(backend: Backend, messages: list[types.Content], run: Run) -> bool:
    """Summarise all but the latest turns, on request. `run.budget` then holds what that cost."""
    run.budget = Budget(cancellation=run.budget.cancellation)
    before = size_of(as_sent(messages, run))
    space = room_in(run.window.limit) if run.window.limit else None
    end = _recent_start(messages, int(min(before, space or before) * config.RECENT_SHARE), run)
    if not _replaceable(messages, end, run):
        return False
    if summary := write_summary(backend, messages, end, space, run):
        _replace(messages, end, summary, run)
    elif count := drop_stale(messages, end, run):
        run.events.notice(f"Shortened {count} of the old tool results and calls instead.")
    # A guess, until the next reply brings the real count.
    run.window.used = run.window.used * size_of(as_sent(messages, run)) // before
    return bool(summary)


def make_room(
    backend: Backend, messages: list[types.Content], request: Request, too_long: TooLong, run: Run
) -> None:
    """Change the window so that `request`, made anew, fits. Raises Stop if nothing can."""
    window = run.window
    window.limit = too_long.context_tokens or window.limit
    corrections = estimate(request) - overhead(request) - size_of(as_sent(messages, run))
    space = too_long.room - overhead(request) - corrections
    task = next((each for each in reversed(messages) if is_prompt(each, window)), None)
    if size_of([task] if task else []) > space:
        raise does_not_fit(too_long)

    def free() -> int:
        return space - size_of(as_sent(messages, run))

    def summarise(end: int) -> None:
        summary = write_summary(backend, messages, end, space, run)
        if summary or free() < space * config.FREED_SHARE / 2:
            _replace(messages, end, summary or list_of_calls(messages, end, space, run), run)

    recent = _recent_start(messages, int(space * config.RECENT_SHARE), run)
    shortened, wanted = drop_stale(messages, recent, run), space * config.FREED_SHARE
    if free() < wanted <= _replaceable(messages, recent, run):
        summarise(recent)
    shortened += trim(messages, -free(), run)
    if free() < 0 and not too_long.truncated:
        everything = len(messages) - is_prompt(messages[-1], window)
        if everything > window.summarised:
            summarise(everything)
        if free() < 0 and window.recap:
            window.recap = recap(messages, run, size_of([window.recap]) + free())
    if free() < 0:
        raise does_not_fit(too_long)
    if shortened and window.shortened:
        what = f"{shortened} of the tool results and calls"
        run.events.notice(f"Shortened {what} to fit {too_long.limit}. {too_long.remedy}")


def does_not_fit(too_long: TooLong) -> Stop:
    problem = f"the task does not fit {too_long.limit}. {too_long.remedy}"
    return too_long.truncated or Stop(problem, "context")


def _recent_start(messages: list[types.Content], tokens: int, run: Run) -> int:
    """Where the latest turns start that fit in `tokens`. The very last turn always counts."""
    window, start = run.window, len(messages)
    for place in reversed(range(window.summarised, len(messages))):
        tokens -= size_of([window.message(messages, place)])
        if tokens < 0 and start < len(messages):
            break
        has_note = is_prompt(messages[place], window) and place > window.summarised
        has_note = has_note and _is_note(messages[place - 1], run)
        # A result never parts from its call, nor a prompt from the files that came with it.
        if not responses_in(messages[place]) and not has_note:
            start = place
    return start


def _is_note(content: types.Content, run: Run) -> bool:
    return (
        content.role == "user" and not responses_in(content) and not is_prompt(content, run.window)
    )


def _replaceable(messages: list[types.Content], end: int, run: Run) -> int:
    """The tokens before `end` that a summary could stand for."""
    sent = (run.window.message(messages, at) for at in range(run.window.summarised, end))
    return size_of(content for content in sent if not is_prompt(content, run.window))


def _replace(messages: list[types.Content], end: int, summary: str, run: Run) -> None:
    window, summary = run.window, run.masker.mask(summary)
    run.events.emit(Compacted(summary, end))
    for content in messages[window.summarised : end]:
        forget(content, run)
    window.summary, window.summarised = summary, end
    window.shortened = {at: each for at, each in window.shortened.items() if at >= end}
    window.recap = recap(messages, run)
