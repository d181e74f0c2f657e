"""Spots a reply that talks of work in place of doing it. Nothing in such a reply is ever run.

A call that leaked as text is corrected on any model. The other rules go by English phrases, and
a wrong guess drops an answer, so they are only for a small model that was asked for a change.
"""

import itertools
import os
import re
from typing import NamedTuple

import config
import prompts
from backends.protocol import Reply, Request
from runs.history import calls_in, responses_in, result_text, text_of
from runs.run import Run
from runs.tool_result import DENIED
from runs.transcript import Transcript
from turns.shortening import cut
from turns.summary import call_as_text

_CODE_BLOCK = r"(?s)```.*?(?:```|\Z)"
_QUOTED = r"(?m)`[^`\n]*`|\"[^\"\n]*\"|\u201c[^\u201d\n]*\u201d|^ *>.*"
_SENTENCE_END = r"(?<=[.!?])\s+|\n+"
_LIST_ITEM = r"(?m)^[ \t]*(?:\d+[.)]|[-*]) .*"
_INTENT = (
    r"(?i)\b(?:I(?:'ll| will| am going to|'m going to| need to)|let me|let's|we(?:'ll| will))"
    r"(?: (?:now|first|then|next|also|just|need to|try to|go ahead and|proceed to))* "
    r"(?:start|begin|proceed|read|open|look|take a look|check|inspect|examine|review|search|find"
    r"|list|run|execute|test|verify|call|use|fix|edit|change|update|modify|correct|replace|rename"
    r"|write|create|add|remove|apply|implement|make|do|try|investigate)\b"
)
# An offer, a question or a promise for later is a proper end of an answer.
_WAITS = (
    r"(?i)\?|\b(?:if|once|when|unless|after you|let me know|from now on|in (?:the )?future"
    r"|next time|going forward|later|make sure)\b"
)
_EXPLAINS = (
    r"(?i)\b(?:examples?|for instance|e\.g|looks? like|format|contains|says"
    r"|did not|didn't|won't)\b"
)
_ASKS_FOR_CHANGE = (
    r"(?i)(?:^|[.,;:!\n] *|\b(?:and|please|then|you) )(?:fix|repair|correct|change|edit"
    r"|update|modify|rename|replace|add|create|write|implement|make|remove|delete|refactor|move"
    r"|convert|set)\b"
)
_ASKS_FOR_A_PLAN = r"(?i)\b(?:a|the|your) plan\b|\b(?:nothing|anything|no \w+) yet\b|\bchange no"


class Nudge(NamedTuple):
    problem: str  # for the person
    correction: str  # for the model


def nudge_for(reply: Reply, request: Request, run: Run) -> Nudge | None:
    if reply.is_scripted or calls_in(reply.content) or not request.tools:
        return None
    text = text_of(reply.content).replace("\u2019", "'")
    prose = re.sub(_QUOTED, "_", re.sub(_CODE_BLOCK, "", text))
    is_meant = reply.is_from_small_model or re.search(f"{_INTENT}|</?tool_call>|<function=", prose)
    if is_meant and _holds_call(text, request):
        problem = "the model wrote a call in its text, where it does not run"
        return Nudge(problem, prompts.CALL_IN_TEXT)
    if not reply.is_from_small_model or not request.is_for_change:
        return None
    if _ends_with_intent(prose):
        problem = "the model announced a step and did not take it"
        return Nudge(problem, prompts.ONLY_ANNOUNCED)
    if run.budget.nudges >= 2 * config.MAX_NUDGES:  # perhaps no change is needed after all
        return None
    failures = _unmended_failures(run.transcript)
    if any(failure.is_denied for failure in failures):
        return None
    if failures:
        call, error = (cut(it, config.STALE_CHARS, config.STALE_CHARS) for it in failures[-1][:2])
        correction = prompts.CALL_FAILED.format(call=call, error=error)
        return Nudge("the model stopped after a failed call", correction)
    return None if run.changes else Nudge("the model has changed no file", prompts.NOTHING_CHANGED)


def asks_for_change(run: Run) -> bool:
    """Whether the person asked for a change that the model is able to make."""
    if run.read_only or run.traits.is_for_machine or re.search(_ASKS_FOR_A_PLAN, run.budget.task):
        return False
    return bool(re.search(_ASKS_FOR_CHANGE, run.budget.task))


class _Failure(NamedTuple):
    call: str
    error: str
    is_denied: bool


def _unmended_failures(transcript: Transcript) -> list[_Failure]:
    """Those of the last turn, and edits that no later one made good."""
    failures: dict[str, _Failure] = {}
    for place, (turn, results) in enumerate(itertools.pairwise(transcript.messages), 1):
        if not calls_in(turn) and turn.role == "model":  # the answer to an earlier prompt
            failures.clear()
        pairs = zip(calls_in(turn), responses_in(results), strict=False)
        for part, (call, result) in enumerate(pairs):
            facts = transcript.facts(place, part)
            path = (call.args or {}).get("file_path", "") if facts.kind == "edit" else ""
            name = os.path.basename(str(path))  # the folder may have been the mistake
            if not facts.failed or facts.exit_code is not None:  # failing tests are no bad call
                failures.pop(name, None)
            elif name or results is transcript.messages[-1]:
                failure = _Failure(call_as_text(call), result_text(result), facts.summary == DENIED)
                failures[name or failure.call] = failure
    return list(failures.values())


def _holds_call(text: str, request: Request) -> bool:
    """Whether a call stands in the text, with no word nearby that says it is only quoted."""
    names = "|".join(re.escape(tool.name or "") for tool in request.tools)
    as_json = rf'"name"\s*:\s*"(?:{names})"\s*,\s*"(?:arguments|parameters|args)"'
    call = re.search(rf"{as_json}|<function=(?:{names})>|^(?:{names})\(", text, re.MULTILINE)
    if not call:
        return False
    nearby = text[: call.start()][-200:], text.rpartition("}")[2][:200] if "}" in text else ""
    return not any(re.search(_EXPLAINS, words) for words in nearby)


def _ends_with_intent(prose: str) -> bool:
    """The last sentence counts, and so does the one that leads into a closing list."""
    for text in (prose, re.sub(_LIST_ITEM, "", prose)):
        last = re.split(_SENTENCE_END, text.strip()[-1000:])[-1]
        if re.search(_WAITS, last):
            return False
        if re.search(_INTENT, last):
            return True
    return False
