"""Turns the entries that hold into settings, rules and hooks."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from cli.flags import setting_flags
from cli.team.discovery import Found, read_setup, users_source
from cli.team.entry import Entry, has_strictness, strictness
from cli.team.trust import Trust, Verdict, lines_of
from runs.asking import Asker
from runs.team import CallRule, Team
from workspace.file_rules import FileRule, holds_project, rule_for_glob
from workspace.user_folders import claude_folder
from workspace.wording import counted, printable


class Setup(NamedTuple):
    values: dict[str, Any]  # of corral.toml
    file_rules: list[FileRule]
    team: Team
    notices: list[str]


@dataclass
class _Rules:
    for_files: list[FileRule] = field(default_factory=list)
    for_calls: list[CallRule] = field(default_factory=list)
    unenforced: list[str] = field(default_factory=list)
    needless: list[str] = field(default_factory=list)


def setup_of(
    root: Path,
    usual: Mapping[str, Any],  # the settings without the project's
    moves_backend: Callable[[str], bool],
    has_flag: bool,  # --trust
    has_check: bool,  # from a flag, or from the user's own settings
    ask: Asker | None,
    may_save: bool,
) -> Setup:
    found = read_setup(root, moves_backend)
    trust = Trust(root, usual, may_save)
    verdict = trust.decide(list(dict.fromkeys(found.entries)), has_flag, has_check, ask)
    entries = [*verdict.in_force, *found.users]
    rules = _rules_of(entries, root)

    hooks = [entry.hook for entry in verdict.in_force if entry.kind == "hook"]
    has_question = False
    if users := [entry.hook for entry in found.users if entry.kind == "hook"]:
        from cli.team.notifiers import with_leave

        users, has_question = with_leave(users, root, ask)
        hooks += users

    notices = [*found.notices, *filter(None, [verdict.notice])]
    notices += [f"Not enforced: {line}." for line in rules.unenforced]
    if found.skipped_hooks:
        skipped = counted(len(found.skipped_hooks), "hook")
        notices.append(f"Corral passes over {skipped}. --doctor says which, and why.")
    named = [entry.hook for entry in (*found.entries, *entries) if entry.kind == "hook"]
    team = Team(
        tuple(hooks),
        tuple(rules.for_calls),
        has_question=has_question or bool(verdict.waiting),
        findings=tuple(_findings(found, verdict, rules, trust.path)),
        watched=tuple(found.watched),
        watched_hooks=tuple(dict.fromkeys(hook.command for hook in named)),
        in_force=tuple(verdict.in_force),
        edit_note=trust.edit_note,
    )
    values = _values_of(verdict.in_force, usual)
    return Setup(values, rules.for_files, team, notices)


def _values_of(entries: list[Entry], usual: Mapping[str, Any]) -> dict[str, Any]:
    """A list adds to the user's own, but the project's checks replace theirs."""
    values: dict[str, Any] = {}
    lists = {flag.field for flag in setting_flags().values() if flag.repeats}
    for name, value, _ in (entry.value for entry in entries if entry.kind == "setting"):
        if name == "hide":
            continue
        if name == "mcp_servers":
            marked = {
                server: table | {"is_from_workspace": True} for server, table in value.items()
            }
            values[name] = values.get(name, {}) | marked
        elif name in lists:
            earlier = values.get(name, [] if name == "check" else usual.get(name, []))
            values[name] = [*earlier, value]
        elif (
            name not in values
            or not has_strictness(name)
            or strictness(name, value) > strictness(name, values[name])
        ):
            values[name] = value
    return values


def _rules_of(entries: list[Entry], root: Path) -> _Rules:
    rules = _Rules()
    for entry in entries:
        source = entry.source
        folder = Path(os.path.normpath(root / ("../" * source.count("../"))))
        if entry.kind == "ignore":
            pattern, *exceptions = entry.value
            label = f"{pattern} in {source}"
            rules.for_files.append(
                FileRule("hide", folder, pattern, label, tuple(exceptions), spares_builds=True)
            )
        elif entry.kind == "setting" and entry.value[0] == "hide":
            glob = entry.value[1]
            rules.for_files.append(rule_for_glob(glob, folder, f'hide = "{glob}" in {source}'))
        elif entry.kind == "rule":
            _add_permission_rule(entry, root, folder, rules)
    return rules


def _add_permission_rule(entry: Entry, root: Path, folder: Path, rules: _Rules) -> None:
    from hooks.permission_rules import NeedlessRule, Unenforceable, parse_rule

    effect, text = entry.value
    top = claude_folder() if entry.source == users_source() else folder
    named = f"{effect} {printable(text)} in {entry.source}"
    try:
        rule = parse_rule(effect, text, entry.source, top, folder)
    except NeedlessRule as reason:
        rules.needless.append(f"{named}: {reason}")
    except Unenforceable as reason:
        rules.unenforced.append(f"{named}, as {reason}")
    else:
        if isinstance(rule, CallRule):
            rules.for_calls.append(rule)
        else:
            rules.for_files.append(rule)
            if holds_project(rule, root):
                rules.unenforced.append(
                    f"{named}, inside the workspace, which it would close whole"
                )


def _findings(found: Found, verdict: Verdict, rules: _Rules, record: Path) -> list[tuple[str, str]]:
    waiting = lines_of(verdict.waiting, verdict.in_force)
    kept = [f"Your answers are kept in {record}"] if found.files and record.exists() else []
    topics = {
        "Set-up": [*found.files, *kept],
        "Not trusted": waiting,
        "Passed over": [*rules.unenforced, *rules.needless, *found.skipped_hooks, *found.unused],
    }
    return [(topic, line) for topic, lines in topics.items() for line in lines]
