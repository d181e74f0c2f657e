"""Keeps long work within the model's context: old results go first, then old turns are summarised.

Each step frees much at once. In between, requests only grow at their end, so caches hit.
"""

import contextlib
from collections.abc import Iterator

from google.genai import types

import config
from backends.context import estimate, overhead, room_in, size_of
from backends.protocol import Backend, Request, TooLong
from backends.request_images import images_in, with_latest_images
from runs.events import Compacted
from runs.history import text_of, user_text
from runs.origin import Origin
from runs.run import Run
from runs.stop import Stop
from runs.transcript import Transcript
from turns.shortening import drop_images, drop_stale, trim
from turns.summary import list_of_calls, recap, write_summary

# A share is a part of the room that the context has for messages.
RECENT_SHARE = 0.35  # the latest turns, which stay whole
FREED_SHARE = 0.3  # if dropping old results frees less, old turns are summarised


def as_sent(run: Run) -> list[types.Content]:
    """The history as a request carries it."""
    transcript = run.transcript
    window = run.window
    if window.summarised and not window.recap:  # it was stopped before its recap was saved
        window.recap = recap(run)
    kept = list(map(transcript.as_sent, range(window.summarised, len(transcript.messages))))
    return with_latest_images([window.recap, *kept] if window.recap else kept)


def tell_of_dropped_images(run: Run) -> None:
    places = range(run.window.summarised, len(run.transcript.messages))
    held = sum(len(images_in(run.transcript.as_sent(place))) for place in places)
    if held and held > sum(len(images_in(content)) for content in as_sent(run)):
        limit = f"{config.MAX_REQUEST_IMAGES} images, of {config.MAX_REQUEST_IMAGE_BYTES >> 20} MiB"
        run.events.notice_once(
            f"A request holds at most {limit} in all, so the oldest are left out."
        )


def compact(backend: Backend, run: Run) -> bool:
    """Summarise all but the latest turns, on request. Returns whether that was done."""
    before = size_of(as_sent(run))
    space = room_in(run.window.limit) if run.window.limit else None
    end = _recent_start(run.transcript, int(min(before, space or before) * RECENT_SHARE))
    if not _replaceable(run.transcript, end):
        return False
    with saving_changes(run):
        if summary := write_summary(backend, end, space, run):
            _replace(end, summary, run)
        elif count := drop_stale(run.transcript, end):
            run.events.notice(f"Shortened {count} of the old tool results and calls instead.")
    # A guess, until the next reply brings the real count.
    run.window.used = run.window.used * size_of(as_sent(run)) // before
    return bool(summary)


def make_room(backend: Backend, request: Request, too_long: TooLong, run: Run) -> None:
    """Change the window so that `request`, made anew, fits. Raises Stop if nothing can."""
    transcript = run.transcript
    window = run.window
    count = len(run.transcript.messages)
    window.limit = too_long.context_tokens or window.limit
    corrections = estimate(request) - overhead(request) - size_of(as_sent(run))
    space = too_long.room - overhead(request) - corrections
    task = transcript.written_by(Origin.PERSON, range(count))[-1:]
    if size_of(user_text(text_of(each)) for each in task) > space:
        raise does_not_fit(too_long)

    def free() -> int:
        return space - size_of(as_sent(run))

    def summarise(end: int) -> None:
        if summary := write_summary(backend, end, space, run):
            _replace(end, summary, run)
        elif free() < space * FREED_SHARE / 2:
            _replace(end, list_of_calls(end, space, run), run, is_by_model=False)

    recent = _recent_start(transcript, int(space * RECENT_SHARE))
    shortened = drop_images(transcript, recent)
    wanted = space * FREED_SHARE
    if not shortened or free() < wanted:
        shortened += drop_stale(transcript, recent)
    if free() < wanted <= _replaceable(transcript, recent):
        summarise(recent)
    shortened += trim(transcript, -free())
    if free() < 0 and not too_long.truncated:
        everything = count - (transcript.origin(count - 1) is Origin.PERSON)
        if everything > window.summarised:
            summarise(everything)
        if free() < 0 and window.recap:
            window.recap = recap(run, size_of([window.recap]) + free())
    if free() < 0:
        raise does_not_fit(too_long)
    if shortened and window.shortened:
        what = f"{shortened} of the tool results and calls"
        run.events.notice(f"Shortened {what} to fit {too_long.limit}. {too_long.remedy}")


@contextlib.contextmanager
def saving_changes(run: Run) -> Iterator[None]:
    """Save what is shortened in this block, so that a resumed run sends the very same start."""
    window = run.window
    shortened = dict(window.shortened)
    old_recap = window.recap
    try:
        yield
    finally:
        messages = {
            str(place): content.model_dump(mode="json", exclude_none=True)
            for place, content in window.shortened.items()
            if content is not shortened.get(place)
        }
        text = text_of(window.recap) if window.recap and window.recap is not old_recap else ""
        if messages or text:
            run.transcript.save("shorten", {"messages": messages, "recap": text})


def does_not_fit(too_long: TooLong) -> Stop:
    problem = f"the task does not fit {too_long.limit}. {too_long.remedy}"
    return too_long.truncated or Stop(problem, "context")


def _recent_start(transcript: Transcript, tokens: int) -> int:
    """Where the latest turns start that fit in `tokens`. The very last turn always counts."""
    first = transcript.window.summarised
    start = len(transcript.messages)
    for place in reversed(range(first, start)):
        tokens -= size_of([transcript.as_sent(place)])
        if tokens < 0 and start < len(transcript.messages):
            break
        origin = transcript.origin(place)
        follows_note = place > first and transcript.origin(place - 1) is Origin.CORRAL
        # A result never parts from its call, nor a prompt from the files that came with it.
        if origin is not Origin.TOOLS and not (origin is Origin.PERSON and follows_note):
            start = place
    return start


def _replaceable(transcript: Transcript, end: int) -> int:
    """The tokens before `end` that a summary could stand for."""
    places = range(transcript.window.summarised, end)
    return size_of(transcript.as_sent(n) for n in places if transcript.origin(n) != Origin.PERSON)


def _replace(end: int, summary: str, run: Run, is_by_model: bool = True) -> None:
    window = run.window
    summary = run.masker.for_own_words().mask(summary)
    run.events.emit(Compacted(summary, end, is_by_model))
    run.transcript.forget_files(range(window.summarised, end))
    window.summary = summary
    window.summarised = end
    window.shortened = {at: each for at, each in window.shortened.items() if at >= end}
    window.recap = recap(run)
