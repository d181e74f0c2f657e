"""Asks whether a hook of the user's own may run unconfined, as a notifier needs the desktop."""

import hashlib
import json
from pathlib import Path

from cli.team.trust import save
from hooks.hook_scripts import scripts_of
from runs.asking import Asker, Question
from runs.stop import Stop
from runs.team import Hook
from workspace.files.digests import digest_of
from workspace.user_folders import state_home
from workspace.wording import printable

_EVENTS = ("Notification", "Stop")


def answers_path() -> Path:
    return state_home() / "trust" / "notifiers.json"


def with_leave(hooks: list[Hook], root: Path, ask: Asker | None) -> tuple[list[Hook], bool]:
    """The hooks, and whether any has yet to be asked about. An answer holds in all projects."""
    answers = _read()
    has_question = False
    settled = []
    for hook in hooks:
        if _may_be_notifier(hook):
            key = _key(hook, root)
            if key not in answers and ask:
                answers[key] = ask(_question(hook)).allowed
                save(answers_path(), answers)
            has_question |= key not in answers
            hook = hook._replace(is_unconfined=answers.get(key) is True)
        settled.append(hook)
    return settled, has_question


def _may_be_notifier(hook: Hook) -> bool:
    """Never one that runs a script of the workspace, which the model can write."""
    return hook.is_users and hook.event in _EVENTS and not hook.scripts


def _key(hook: Hook, root: Path) -> str:
    digests = sorted(map(digest_of, scripts_of(hook.command, root)))
    return hashlib.sha256(json.dumps([hook.event, hook.command, digests]).encode()).hexdigest()


def _question(hook: Hook) -> Question:
    lines = [
        f"{hook.source} has a {hook.event} hook:",
        f"  {printable(hook.command)}",
        "In the sandbox, it cannot reach your desktop. Say yes only if it just notifies you.",
        "Run it unconfined, in all projects?",
    ]
    return Question("\n".join(lines), offers_always=False, takes_reason=False)


def _read() -> dict[str, bool]:
    try:
        return dict(json.loads(answers_path().read_bytes()))
    except OSError:
        return {}
    except (ValueError, TypeError):
        raise Stop(f"{answers_path()} is damaged. Delete it, and you are asked again.") from None
