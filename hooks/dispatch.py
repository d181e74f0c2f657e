"""What the rules and the hooks do at each event of a run."""

import os
from collections.abc import Callable
from typing import Any

import config
from hooks.changed_files import note_on_changes
from hooks.claude_terms import ClaudeCall, as_claude_call, as_claude_response, from_claude_input
from hooks.hook_reply import Reply
from hooks.hook_runner import HookRunner
from hooks.hook_scripts import digests_of_scripts
from hooks.permission_rules import covers, meets_condition
from hooks.settings_files import fits
from runs.asking import Asker, Question
from runs.events import End
from runs.run import Act, Run
from runs.saved.store import Store
from runs.stop import Stop
from runs.team import Hook, Team
from runs.tool_result import DENIED, ToolResult
from workspace.errors import Denied
from workspace.gate import Ruling
from workspace.paths import root_of
from workspace.wording import list_names, printable

MAX_STOP_OBJECTIONS = 8  # in one task
_MAX_NOTICE_CHARS = 400
_WITHOUT_MATCHER = ("UserPromptSubmit", "Stop")

DENIED_BY_RULE = "The user's rule {rule} forbids this. Do not look for a way around it."
DENIED_BY_HOOK = "A hook of the user's refused this call: {reason}"
FROM_HOOK = "[From a hook of the user's:]\n{text}"
MUST_GO_ON = "A hook of the user's does not accept that you stop yet: {reason}"
GUARD_CHANGED = (
    "A hook guards this call, and its script has changed since the user trusted it. Until they "
    "trust it again, such calls are refused. Tell them so."
)


class Hooks:
    def __init__(
        self,
        team: Team,
        run: Run,
        name: str,  # of the saved run
        store: Store,
        ask: Asker | None,
        mode: Callable[[], str],  # as Claude Code names it
    ) -> None:
        self._team = team
        self._run = run
        self._name = name
        self._store = store
        self._ask = ask
        self._mode = mode
        self._root = root_of(run.working_directory)
        self._runner = HookRunner(run, team.hooks)
        self._summary = run.window.summary
        self._answers: dict[tuple[str, str], bool] = {}  # by a changed script's path and digest

    def before_prompt(self, prompt: str | None, start: str) -> None:
        """`start` says how the session has begun, or is "" after its first prompt."""
        replies = self._after_a_summary()
        if start:
            replies += self._fire("SessionStart", start, {"source": start})
        if prompt is not None:
            replies += self._fire("UserPromptSubmit", "", {"prompt": prompt})
        if notes := self._context(replies):
            self._run.transcript.post(notes)
        for reply in replies:
            is_of_prompt = reply.hook.event == "UserPromptSubmit"
            if reply.stop_reason is not None or (is_of_prompt and reply.objection is not None):
                reason = _in_one_line(reply.stop_reason or reply.objection or "it gave no reason")
                raise Stop(f"the {reply.hook} refused the prompt: {reason}", "blocked")
            if reply.objection is not None:
                self._run.events.notice(f"The {reply.hook} says: {_in_one_line(reply.objection)}")

    def around_call(self, tool: str, args: dict[str, Any], act: Act) -> ToolResult:
        directory = self._run.working_directory
        call = as_claude_call(tool, args, directory)
        ruling = self._ruling_of_rules(call)
        fields = {"tool_name": call.name, "tool_use_id": f"toolu_{os.urandom(12).hex()}"}

        before = self._fire("PreToolUse", call.name, fields | {"tool_input": call.input}, call)
        self._refuse_if_blocked(before)
        for reply in before:
            if reply.new_input is not None and reply.new_input != call.input:
                args = from_claude_input(tool, call._replace(input=reply.new_input))
                call = call._replace(input=reply.new_input)
                self._run.events.notice(f"The {reply.hook} has changed the call's arguments.")
                ruling = self._ruling_of_rules(call)

        result = act(args, ruling or _ruling_of_hooks(before))

        if result.summary == DENIED:
            return result
        result = result._replace(text=self._run.masker.mask(result.text))
        return self._after_call(call, fields | {"tool_input": call.input}, result, before)

    def judges(self) -> list["StopJudge"]:
        has_any = any(each.event == "Stop" and not each.is_unconfined for each in self._team.hooks)
        return [StopJudge(self._at_stop)] if has_any else []

    def notify(self, event: str, kind: str, fields: dict[str, Any]) -> None:
        """For the hooks that decide nothing: those for notifications, and unconfined ones."""
        for hook in self._matching(event, kind):
            if (event == "Notification" or hook.is_unconfined) and not self._changed_scripts(hook):
                self._runner.notify(
                    hook, self._with_usual(event, self._run.masker.mask_all(fields))
                )

    def close(self) -> None:
        self._runner.close()
        self._tell([])

    def _after_call(
        self, call: ClaudeCall, fields: dict[str, Any], result: ToolResult, before: list[Reply]
    ) -> ToolResult:
        run = self._run
        earlier_changes = len(run.task.changes)
        if result.failed:
            after = self._fire(
                "PostToolUseFailure", call.name, fields | {"error": result.text}, call
            )
        else:
            fields = fields | {"tool_response": as_claude_response(call, result)}
            after = self._fire("PostToolUse", call.name, fields, call)
        self._end_task_if_asked(after)
        for reply in after:
            if reply.new_output is not None:
                result = result._replace(text=self._capped(reply.new_output), output_lines=None)
            if reply.objection:
                run.events.notice(f"The {reply.hook} says: {_in_one_line(reply.objection)}")
        objections = [Reply(it.hook, context=it.objection) for it in after if it.objection]
        changes = run.task.changes[earlier_changes:]
        if note := note_on_changes(changes, call.input.get("file_path", ""), run, self._store):
            run.transcript.post(note)  # not in the result, where the person would see it twice
        context = self._context([*before, *after, *objections, *self._after_a_summary()])
        return result._replace(text=f"{result.text}\n{context}") if context else result

    def _after_a_summary(self) -> list[Reply]:
        """Such hooks repeat what a summary may have lost."""
        is_new = self._run.window.summary not in (self._summary, "")
        self._summary = self._run.window.summary
        return self._fire("SessionStart", "compact", {"source": "compact"}) if is_new else []

    def _at_stop(self, answer: str, is_again: bool) -> str | None:
        run = self._run
        earlier_changes = len(run.task.changes)
        fields = {"stop_hook_active": is_again, "last_assistant_message": run.masker.mask(answer)}
        replies = self._fire("Stop", "", fields)
        for reply in replies:
            if reply.stop_reason is not None:  # it outranks any objection
                run.events.notice(
                    f"The {reply.hook} ends the work. {_in_one_line(reply.stop_reason)}"
                )
                return None
        objecting = [reply for reply in replies if reply.objection is not None]
        if not objecting:
            if untrusted := next((reply for reply in replies if reply.is_untrusted), None):
                why = "has not judged the answer, as its script has changed since it was trusted"
                raise Stop(f"the {untrusted.hook} {why}.", "needs_review", answer)
            return None
        notes = []
        for reply in objecting:
            reason = reply.objection or "it gave no reason"
            run.events.notice(f"The {reply.hook} objects: {_in_one_line(reason)}")
            notes.append(MUST_GO_ON.format(reason=self._capped(reason)))
        notes.append(note_on_changes(run.task.changes[earlier_changes:], "", run, self._store))
        return "\n".join(filter(None, [*notes, self._context(replies)]))

    def _ruling_of_rules(self, call: ClaudeCall) -> Ruling | None:
        rules = [rule for rule in self._team.rules if covers(rule, call)]
        for rule in rules:
            if rule.effect == "deny":
                self._run.events.notice(f"Denied by the rule {printable(rule.label)}.")
                raise Denied(DENIED_BY_RULE.format(rule=rule.label))
        return Ruling(True, f"The rule {printable(rules[0].label)} asks first.") if rules else None

    def _refuse_if_blocked(self, replies: list[Reply]) -> None:
        self._end_task_if_asked(replies)
        reasons = []
        for reply in replies:
            if reply.is_untrusted and not reply.hook.is_async:
                raise Denied(GUARD_CHANGED)
            if reply.objection is not None or reply.stop_reason is not None:
                reasons.append(reply.objection or reply.stop_reason or "it gave no reason")
                first_line = _in_one_line(reasons[-1].partition("\n")[0])
                self._run.events.notice(f"Denied by the {reply.hook}: {first_line}")
        if reasons:
            raise Denied(DENIED_BY_HOOK.format(reason=self._capped("\n".join(reasons))))

    def _end_task_if_asked(self, replies: list[Reply]) -> None:
        for reply in replies:
            if reply.stop_reason is not None:
                reason = _in_one_line(reply.stop_reason) or "it gave no reason"
                self._run.task.ending = Stop(f"the {reply.hook} ended the work: {reason}")

    def _fire(
        self, event: str, subject: str, fields: dict[str, Any], call: ClaudeCall | None = None
    ) -> list[Reply]:
        trusted = []
        replies = []
        for hook in self._matching(event, subject, call):
            if hook.is_unconfined:
                continue
            if self._is_still_trusted(hook):
                trusted.append(hook)
            else:
                replies.append(Reply(hook, is_untrusted=True))
        if trusted:
            replies += self._runner.run(trusted, self._with_usual(event, fields))
            self._run.masker.refresh()
        self._tell(replies)
        # A text is masked before it is cut, so that no piece of a secret gets out.
        return list(map(self._masked, replies))

    def _matching(self, event: str, subject: str, call: ClaudeCall | None = None) -> list[Hook]:
        """A command that stands in several files runs once."""
        hooks = {
            hook.command: hook
            for hook in self._team.hooks
            if hook.event == event
            and (event in _WITHOUT_MATCHER or fits(hook.matcher, subject))
            and (not hook.condition or (call and meets_condition(hook.condition, call, self._root)))
        }
        return list(hooks.values())

    def _changed_scripts(self, hook: Hook) -> dict[str, str]:
        """With their digests. Those that the person has accepted in this run are left out."""
        now = digests_of_scripts(hook.command, self._root)
        changed = {
            name: now.get(name, "")
            for name in sorted({*now, *hook.scripts})
            if now.get(name, "") != hook.scripts.get(name, "")
        }
        return dict(each for each in changed.items() if not self._answers.get(each))

    def _is_still_trusted(self, hook: Hook) -> bool:
        if not (changed := self._changed_scripts(hook)):
            return True
        news = f"{list_names(list(changed))} changed since you trusted the {hook}."
        if self._ask and not all(each in self._answers for each in changed.items()):
            question = Question(f"{news} Run it?", offers_always=False, takes_reason=False)
            self._answers |= dict.fromkeys(changed.items(), self._ask(question).allowed)
            if not self._changed_scripts(hook):
                return True
        result = ", and the calls that it guards are refused" if hook.event == "PreToolUse" else ""
        remedy = "Put the script back, or trust it when Corral next starts on a terminal."
        self._run.events.notice_once(f"{news} It is not run{result}. {remedy}")
        return False

    def _with_usual(self, event: str, fields: dict[str, Any]) -> dict[str, Any]:
        usual = {"session_id": self._name, "hook_event_name": event}
        return usual | {"permission_mode": self._mode()} | fields

    def _tell(self, replies: list[Reply]) -> None:
        events = self._run.events
        for reply in map(self._masked, [*self._runner.take_late_replies(), *replies]):
            if reply.problem:
                events.notice_once(f"The {reply.hook} {_in_one_line(reply.problem).rstrip('.')}.")
            if reply.message:
                events.notice(f"The {reply.hook} says: {self._capped(reply.message)}")

    def _masked(self, reply: Reply) -> Reply:
        mask = self._run.masker.mask
        texts = {name: mask(it) for name, it in reply._asdict().items() if isinstance(it, str)}
        return reply._replace(**texts)  # type: ignore[arg-type]

    def _context(self, replies: list[Reply]) -> str:
        texts = (self._capped(reply.context) for reply in replies if reply.context)
        return "\n".join(FROM_HOOK.format(text=text) for text in texts)

    def _capped(self, text: str) -> str:
        left_out = len(text) - config.MAX_CHARS
        note = f"\n[...{left_out:,} more characters left out]"
        return text if left_out <= 0 else text[: config.MAX_CHARS] + note


class StopJudge:
    """The Stop hooks of one task. runs/task.py says what each method is for."""

    name = "the Stop hook"

    def __init__(self, at_stop: Callable[[str, bool], str | None]) -> None:
        self._at_stop = at_stop
        self._objections = 0
        self._was_overruled = False

    def introduction(self) -> str:
        return ""

    def objection(self, answer: str) -> str | None:
        objection = self._at_stop(answer, self._objections > 0)
        self._was_overruled = objection is not None and self._objections == MAX_STOP_OBJECTIONS
        if objection is None or self._was_overruled:
            return None
        self._objections += 1
        return objection

    def describe(self, end: End) -> None:
        if self._was_overruled:
            end.warnings.append(f"A Stop hook still objects, after {MAX_STOP_OBJECTIONS} tries.")


def _ruling_of_hooks(replies: list[Reply]) -> Ruling | None:
    for reply in replies:
        if reply.decision == "ask":
            return Ruling(
                True, f"The {reply.hook} asks first. {_in_one_line(reply.reason)}".strip()
            )
    return Ruling(False) if any(reply.decision == "allow" for reply in replies) else None


def _in_one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _MAX_NOTICE_CHARS else f"{line[:_MAX_NOTICE_CHARS]}..."
