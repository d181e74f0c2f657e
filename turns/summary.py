"""Has the model summarise old turns, and words the message that then stands for them."""

import json

from google.genai import types

import config
import prompts
from backends.context import room_in, size_of, tokens_in
from backends.protocol import Backend, TooLong
from runs.history import calls_in, responses_in, result_text, text_of, user_text
from runs.origin import Origin
from runs.run import Run
from runs.saved.entries import changed_files
from runs.stop import Stop
from runs.transcript import Transcript
from turns.attempts import Attempts, new_request
from turns.shortening import cut
from workspace.wording import list_names

SUMMARY_SHARE = 0.15
PROMPTS_SHARE = 0.5  # the person's earlier prompts, which stay word for word
MAX_SUMMARY_TOKENS = 2000
SUMMARY_ATTEMPTS = 2
_ENDS_THE_RUN = ("max_seconds", "max_tokens", "max_cost", "terminated")


def write_summary(backend: Backend, end: int, space: int | None, run: Run) -> str:
    """The model's summary of all before `end`, for `space` tokens of messages. "" if it fails."""
    length = _summary_tokens(space)
    order = prompts.SUMMARISE.format(words=max(30, length // 3))
    entries = [prompts.EARLIER_SUMMARY + run.window.summary] if run.window.summary else []
    kept = len(entries)
    entries += _entries(run.transcript, end)
    attempts = Attempts(run, most=SUMMARY_ATTEMPTS, stream=False)
    try:
        for _ in range(config.REQUEST_ATTEMPTS):
            record = _fitted(entries, kept, space and space - tokens_in(order))
            request = new_request([user_text(f"{record}\n\n{order}")], prompts.SUMMARISER, [], run)
            try:
                text = text_of(attempts.send(backend, request).content).strip()
            except TooLong as too_long:
                space = min(too_long.room, space or too_long.room) * 3 // 4
                continue
            if text:
                return _within(text, length)
            break
        problem = "the model wrote none"
    except Stop as stop:
        if stop.status in _ENDS_THE_RUN:
            raise
        problem = str(stop).rstrip(".")
    run.events.notice(f"Going on without a summary of the earlier turns: {problem}.")
    return ""


def list_of_calls(end: int, space: int, run: Run) -> str:
    """Stands in for a summary that the model did not write."""
    turns = run.transcript.messages[run.window.summarised : end]
    calls = [call for each in turns for call in calls_in(each)]
    lines = [run.window.summary, prompts.NO_SUMMARY, *(_call_as_text(each)[:100] for each in calls)]
    return _within("\n".join(filter(None, lines)), _summary_tokens(space))


def recap(run: Run, most_tokens: int | None = None) -> types.Content:
    """The summary, with all that must stay word for word."""
    transcript = run.transcript
    window = run.window
    said = list(map(text_of, transcript.written_by(Origin.PERSON, range(window.summarised))))
    later = range(window.summarised, len(transcript.messages))
    still_sent = transcript.written_by(Origin.PERSON, later)
    earlier, task = (said, []) if still_sent else (said[:-1], said[-1:])
    changed = sorted(window.changed.union(changed_files(run.task.changes)))
    facts = [prompts.CHANGED_SO_FAR.format(files=list_names(changed))] if changed else []

    def worded(kept: list[str], summary: str) -> types.Content:
        words = [prompts.USER_SAID.format(text=text) for text in [*kept, *task]]
        told = prompts.SUMMARY.format(text=summary)
        parts = [prompts.RECAP, *transcript.pinned.values(), *words, told, *facts, prompts.GO_ON]
        return user_text(run.masker.for_own_words().mask("\n\n".join(parts)))

    summary = window.summary
    share = int(room_in(window.limit) * PROMPTS_SHARE) if window.limit else None
    if most_tokens is not None:  # the last resort, as when a run moves to a smaller model
        spare = most_tokens - size_of([worded(earlier, "")])
        summary = _within(summary, max(spare, (most_tokens - size_of([worded([], "")])) // 8, 0))
        share = most_tokens - size_of([worded([], summary)])
    kept = earlier if share is None else _prompts_within(earlier, share)
    if len(kept) < len(earlier):
        run.events.notice(
            f"{len(earlier) - len(kept)} of your earlier prompts no longer fit the model's "
            "context word for word. Only the summary tells of them."
        )
    return worded(kept, summary)


def _prompts_within(texts: list[str], tokens: int) -> list[str]:
    """The first prompt has the first claim, and then the latest."""
    kept = set()
    for place in [0, *reversed(range(1, len(texts)))][: len(texts)]:
        if (size := tokens_in(prompts.USER_SAID.format(text=texts[place])) + 2) <= tokens:
            tokens -= size
            kept.add(place)
    return [text for place, text in enumerate(texts) if place in kept]


def _summary_tokens(space: int | None) -> int:
    most = MAX_SUMMARY_TOKENS
    return min(most, int(space * SUMMARY_SHARE)) if space else most


def _entries(transcript: Transcript, end: int) -> list[str]:
    """The turns as plain text. As real calls they would need signatures, and invite more calls."""
    entries = []
    writers = {Origin.MODEL: "Agent", Origin.PERSON: "User"}
    for place in range(transcript.window.summarised, end):
        content = transcript.messages[place]
        if text := text_of(content):
            entries.append(f"{writers.get(transcript.origin(place), 'Note')}: {text}")
        entries += [f"Call: {_call_as_text(call)}" for call in calls_in(content)]
        entries += [f"Result: {result_text(each)}" for each in responses_in(content)]
    return entries


def _call_as_text(call: types.FunctionCall) -> str:
    return f"{call.name} {json.dumps(call.args or {}, ensure_ascii=False)}"


def _fitted(entries: list[str], kept: int, tokens: int | None) -> str:
    """Cut the longest entries first, but leave the first `kept` whole."""
    half = max(map(len, entries), default=0)
    while True:
        text = "\n".join([*entries[:kept], *(cut(each, half, half) for each in entries[kept:])])
        if tokens is None:
            return text
        if half < config.STALE_CHARS // 4 or _fits(text, tokens):
            return _within(text, tokens)
        half = half * 2 // 3


def _within(text: str, tokens: int) -> str:
    """`text`, with as much of its middle left out as is needed."""
    short = text
    half = len(text) // 2
    while half and not _fits(short, tokens):
        half = half * 4 // 5
        short = cut(text, half, half)
    return short


def _fits(text: str, tokens: int) -> bool:
    return len(text) <= 8 * tokens and tokens_in(text) <= tokens  # no token is longer than that
