"""Writes Claude Code's settings files for the tests of rules, hooks and trust."""

import json
import shlex

from helpers import put

SETTINGS = ".claude/settings.json"


def hook(event, command, matcher="", **more):
    return event, {"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}


def settings(folder, *hooks, deny=(), ask=(), name=SETTINGS, **more):
    table = {}
    for event, group in hooks:
        table.setdefault(event, []).append(group)
    top = {"permissions": {"deny": list(deny), "ask": list(ask)}, "hooks": table, **more}
    put(folder, {name: json.dumps(top, indent=2)})


def printing(**fields):
    """A command that answers with this JSON."""
    return f"echo {shlex.quote(json.dumps(fields))}"


def specific(**fields):
    return printing(hookSpecificOutput=fields)
