"""What a hook's exit code and output mean."""

import json
from typing import Any, NamedTuple

from runs.team import Hook

_BLOCKING_CODE = 2
_TAKE_PLAIN_OUTPUT = ("SessionStart", "UserPromptSubmit")


class Reply(NamedTuple):
    hook: Hook
    objection: str | None = None  # why it blocks. None: it does not
    decision: str = ""  # "ask" or "allow", before a call
    reason: str = ""  # for asking
    context: str = ""  # for the model
    message: str = ""  # for the person
    problem: str = ""  # it failed, which blocks nothing
    stop_reason: str | None = None  # it ends the work
    new_input: dict[str, Any] | None = None
    new_output: str | None = None
    is_untrusted: bool = False  # it was not run, as a script of it has changed


def reply_of(hook: Hook, code: int, stdout: str, stderr: str) -> Reply:
    stdout = stdout.strip()
    stderr = stderr.strip()
    reply = Reply(hook)
    if (fields := _object_in(stdout)) is not None:
        reply = _from_json(hook, fields)
    elif code not in (0, _BLOCKING_CODE):
        last_lines = " ".join((stderr or stdout).splitlines()[-2:])
        return Reply(hook, problem=f"failed with exit code {code}: {last_lines}".rstrip(": "))
    elif code == 0 and hook.event in _TAKE_PLAIN_OUTPUT:
        reply = Reply(hook, context=stdout)
    elif code == 0 and stdout.startswith('{"'):
        reply = Reply(hook, problem="printed JSON that is not valid")
    if code == _BLOCKING_CODE:
        reason = stderr or reply.objection or (stdout if fields is None else "")
        reply = reply._replace(objection=reason)
    if hook.is_async:
        notes = filter(None, [reply.context, reply.objection])
        return Reply(hook, context="\n".join(notes), message=reply.message)
    return reply


def _object_in(text: str) -> dict[str, Any] | None:
    try:
        fields: dict[str, Any] | None = json.loads(text) if text.startswith("{") else None
    except (ValueError, RecursionError):
        return None
    return fields


def _from_json(hook: Hook, fields: dict[str, Any]) -> Reply:
    specific = fields.get("hookSpecificOutput")
    fields = fields | (specific if isinstance(specific, dict) else {})

    def text(*names: str) -> str:
        value = next(filter(None, map(fields.get, names)), "")
        return value if isinstance(value, str) else json.dumps(value)

    decision = text("permissionDecision", "decision")
    reason = text("permissionDecisionReason", "reason")
    new_input = fields.get("updatedInput")
    new_output = fields.get("updatedToolOutput", fields.get("updatedMCPToolOutput"))
    if isinstance(new_output, dict):
        new_output = new_output.get("stdout", new_output.get("content", new_output))
    if new_output is not None and not isinstance(new_output, str):
        new_output = json.dumps(new_output)
    return Reply(
        hook,
        objection=reason if decision in ("deny", "block") else None,
        # Corral cannot put a call off, so the person decides on it now.
        decision={"approve": "allow", "defer": "ask"}.get(decision, decision),
        reason=reason,
        context=text("additionalContext"),
        message=text("systemMessage"),
        stop_reason=text("stopReason") if fields.get("continue") is False else None,
        new_input=new_input if isinstance(new_input, dict) else None,
        new_output=new_output,
    )
