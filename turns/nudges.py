"""Spots a reply that talks of work in place of doing it. Nothing in such a reply is ever run.

A wrong guess costs a request, so the rules are narrow, and the widest is for small models alone.
"""

import itertools
import os
import re
from typing import NamedTuple

from google.genai import types

import config
import prompts
from backends.protocol import Reply, Request
from runs.history import calls_in, responses_in, result_text, text_of
from runs.run import Run
from turns.shortening import cut
from turns.summary import call_as_text
from workspace.patterns import lazy_pattern

_WRITERS = ("write_file", "edit_file")
_CODE_BLOCK = lazy_pattern(r"```.*?(?:```|\Z)", re.DOTALL)
_QUOTED = lazy_pattern(r"`[^`\n]*`|\"[^\"\n]*\"|\u201c[^\u201d\n]*\u201d|^ *>.*", re.MULTILINE)
_SENTENCE_END = lazy_pattern(r"(?<=[.!?])\s+|\n+")
_LIST_ITEM = lazy_pattern(r"^[ \t]*(?:\d+[.)]|[-*]) .*", re.MULTILINE)
_INTENT = lazy_pattern(
    r"\b(?:I(?:'ll| will| am going to|'m going to| need to)|let me|let's|we(?:'ll| will))"
    r"(?: (?:now|first|then|next|also|just|need to|try to|go ahead and|proceed to))* "
    r"(?:start|begin|proceed|read|open|look|take a look|check|inspect|examine|review|search|find"
    r"|list|run|execute|test|verify|call|use|fix|edit|change|update|modify|correct|replace|rename"
    r"|write|create|add|remove|apply|implement|make|do|try|investigate)\b",
    re.IGNORECASE,
)
# An offer, a question or a promise for later is a proper end of an answer.
_WAITS = lazy_pattern(
    r"\?|\b(?:if|once|when|unless|after you|let me know|from now on|in (?:the )?future|next time"
    r"|going forward|later|make sure)\b",
    re.IGNORECASE,
)
_EXPLAINS = lazy_pattern(
    r"\b(?:examples?|for instance|e\.g|looks? like|format|contains|says|did not|didn't|won't)\b",
    re.IGNORECASE,
)
_ASKS_FOR_CHANGE = lazy_pattern(
    r"(?:^|[.,;:!\n] *|\b(?:and|please|then|you) )(?:fix|repair|correct|change|edit|update|modify"
    r"|rename|replace|add|create|write|implement|make|remove|delete|refactor|move|convert|set)\b",
    re.IGNORECASE,
)


class Nudge(NamedTuple):
    problem: str  # for the person
    correction: str  # for the model


def nudge_for(reply: Reply, request: Request, run: Run) -> Nudge | None:
    if reply.is_scripted or calls_in(reply.content) or not request.tools:
        return None
    text = text_of(reply.content).replace("\u2019", "'")
    prose = _QUOTED.sub("_", _CODE_BLOCK.sub("", text))
    means_it = reply.is_from_small_model or _INTENT.search(prose) or "<tool_call>" in prose
    if means_it and _holds_call(text, request):
        problem = "the model wrote a call in its text, where it does not run"
        return Nudge(problem, prompts.CALL_IN_TEXT)
    if _ends_with_intent(prose) and not run.read_only:
        problem = "the model announced a step and did not take it"
        return Nudge(problem, prompts.ONLY_ANNOUNCED)
    if not reply.is_from_small_model or not request.is_for_change:
        return None
    if run.budget.nudges >= 2 * config.MAX_NUDGES:  # perhaps no change is needed after all
        return None
    failures = _unmended_failures(request.messages)
    if any("denied" in error.lower() for _, error in failures):
        return None
    if failures:
        call, error = (cut(each, config.STALE_CHARS, config.STALE_CHARS) for each in failures[-1])
        correction = prompts.CALL_FAILED.format(call=call, error=error)
        return Nudge("the model stopped after a failed call", correction)
    return None if run.changes else Nudge("the model has changed no file", prompts.NOTHING_CHANGED)


def asks_for_change(run: Run) -> bool:
    """Whether the person asked for a change that the model is able to make."""
    if run.read_only or run.tools == "ops" or not run.window.prompts:
        return False
    return bool(_ASKS_FOR_CHANGE.search(run.window.prompts[-1].partition("\n<stdin>\n")[0]))


def _unmended_failures(messages: list[types.Content]) -> list[tuple[str, str]]:
    """Calls with their errors: those of the last turn, and edits that no later one made good."""
    failures: dict[str, tuple[str, str]] = {}
    for turn, results in itertools.pairwise(messages):
        if not calls_in(turn) and turn.role == "model":  # the answer to an earlier prompt
            failures.clear()
        for call, result in zip(calls_in(turn), responses_in(results), strict=False):
            path = (call.args or {}).get("file_path", "") if call.name in _WRITERS else ""
            name = os.path.basename(str(path))  # the folder may have been the mistake
            if not (text := result_text(result)).startswith("Error:"):
                failures.pop(name, None)
            elif name or results is messages[-1]:
                failures[name or call_as_text(call)] = call_as_text(call), text
    return list(failures.values())


def _holds_call(text: str, request: Request) -> bool:
    """Whether a call stands in the text, with no word nearby that says it is only quoted."""
    names = "|".join(re.escape(tool.name or "") for tool in request.tools)
    as_json = rf'"name"\s*:\s*"(?:{names})"\s*,\s*"(?:arguments|parameters|args)"'
    call = re.search(rf"{as_json}|<function=(?:{names})>|^(?:{names})\(", text, re.MULTILINE)
    if not call:
        return False
    return not any(
        map(_EXPLAINS.search, (text[: call.start()][-200:], text.rpartition("}")[2][:200]))
    )


def _ends_with_intent(prose: str) -> bool:
    """The last sentence counts, and so does the one that leads into a closing list."""
    for text in (prose, _LIST_ITEM.sub("", prose)):
        last = _SENTENCE_END.split(text.strip()[-1000:])[-1]
        if _WAITS.search(last):
            return False
        if _INTENT.search(last):
            return True
    return False
