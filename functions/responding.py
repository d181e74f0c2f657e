"""What happens around each call: it is announced, and its result is extended, masked and saved."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from google.genai import types

from functions.tool import Tool
from runs.events import Call
from runs.run import Run
from runs.saved.entries import Change
from runs.tool_result import ToolResult
from workspace.errors import ToolError
from workspace.paths import resolve


class Finished(NamedTuple):
    call: Call
    result: ToolResult
    changes: list[Change]  # those of this call alone


def respond(
    function_call: types.FunctionCall, tool: Tool | None, act: Callable[[], ToolResult], run: Run
) -> types.Content:
    """Run `act`, and return the response for the model. `tool` is None for an unknown name."""
    kind = tool.kind if tool else "other"
    call = Call(function_call.name or "", function_call.args or {}, function_call.id, kind)
    earlier_changes = len(run.task.changes)
    run.gate.begin_call()
    try:
        if run.read_only:  # an editor can switch to that in mid-prompt
            run.scripts.jobs.stop_writers()
        run.masker.refresh()  # before a tool cuts any text into pages
        run.events.emit(call)

        result = act()

        finished = Finished(call, result, run.task.changes[earlier_changes:])
        text = result.text + "".join(step(finished, run) for step in AFTER_A_CALL)
        text = run.mask_for_model(text).encode(errors="backslashreplace").decode()
        if result.images:
            run.warn_of_images()
        key = "result" if tool else "error"
        return run.transcript.announce(function_call, result._replace(text=text), kind, key)
    except BaseException:  # only here is it known whether the call got as far as a change
        run.transcript.answer_open_calls(first_has_acted=run.gate.has_acted)
        raise


def _warning_of_repeats(finished: Finished, run: Run) -> str:
    if finished.result.has_waited:
        return ""
    return run.task.repeats.note(finished.call, finished.result.text, finished.changes)


def _nested_instructions(finished: Finished, run: Run) -> str:
    """Those of the folders that the call has touched."""
    if not run.traits.knows_project:
        return ""
    paths = [finished.call.args.get(name) for name in ("file_path", "directory", "path")]
    paths += [f"./{change.path}" for change in finished.changes]
    text = ""
    for path in paths:
        if isinstance(path, str):
            with contextlib.suppress(ToolError, OSError, UnicodeError):
                place = resolve(run.working_directory, path, "read", rules=run.file_rules)
                text += run.instructions_for(place)
    return text


# Each returns a text to add to the result.
AFTER_A_CALL = (_warning_of_repeats, _nested_instructions)
