"""Words the closing lines of a prompt."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import config
from cli.terminal.styles import duration
from runs.events import End
from runs.saved.entries import folders_above
from workspace.wording import counted, list_names, list_paths

if TYPE_CHECKING:
    from runs.window import Window


def ends_a_prompt(end: End) -> bool:
    """Commands such as --undo end too, but they name their own files."""
    return end.seconds is not None and end.status not in ("ok", "incomplete")


def changes(end: End, with_counts: bool) -> str:
    names = _counted_changes(end) if with_counts else end.changed_files
    if not names:
        return "No file changed."
    output = [name for name in end.changed_files if name.endswith("/")]
    sources = [name for name in names if name not in output]
    lead = f"Changed: {list_paths(sources)}" if sources else "No source file changed"
    return f"{lead} · output and dependencies: {list_names(output)}" if output else lead


def _counted_changes(end: End) -> list[str]:
    """Each file with its lines, or a group of files with its size.

    Files that moved with their folder are a group. So are a folder's files, if the list is long.
    """
    old_paths = set(end.renamed.values())
    paths = [path for path in end.changed_files if path not in old_paths]
    groups: dict[str, list[str]] = {}
    for path in paths:
        old = end.renamed.get(path)
        counts = describe_counts(*end.line_counts.get(path, (0, 0)))
        group = name = (f"{old} → {path}" if old else path) + (f" ({counts})" if counts else "")
        if old and not counts:
            group = _move_of(old, path)
        elif len(paths) > config.MAX_NAMES_LISTED and "/" in path and not path.endswith("/"):
            group = path[: path.index("/") + 1]
        groups.setdefault(group, []).append(name)
    return [
        names[0] if len(names) == 1 else f"{group} ({counted(len(names), 'file')})"
        for group, names in groups.items()
    ]


def _move_of(old: str, new: str) -> str:
    """src/a/b.py and lib/a/b.py give "src/ → lib/"."""
    before = old.split("/")
    after = new.split("/")
    if before[-1] != after[-1]:
        return f"{old} → {new}"
    while before and after and before[-1] == after[-1]:
        del before[-1], after[-1]
    return f"{'/'.join(before) or '.'}/ → {'/'.join(after) or '.'}/"


def by_folder(paths: list[str]) -> list[str]:
    """Shortens a list that holds folders, which end in "/", together with the paths in them."""
    folders = {path[:-1] for path in paths if path.endswith("/")}
    held: dict[str, list[str]] = {}
    for path in paths:
        outer = [folder for folder in folders_above(path) if folder in folders]
        files = held.setdefault(f"{outer[-1]}/" if outer else path, [])
        files += [] if path.endswith("/") else [path]
    names = []
    for name, files in held.items():
        is_many = len(files) > config.MAX_NAMES_IN_A_NOTICE
        names += [f"{name} ({counted(len(files), 'file')})"] if is_many else files or [name]
    return names


def problems(end: End, is_reviewed: bool = False) -> Iterator[tuple[str, str]]:
    """Each line with its style. `is_reviewed`: the person has accepted the changed tests."""
    if end.proved_by:
        yield f"Fails without the fix, and passes with it: {list_names(end.proved_by)}", "good"
    if end.changed_tests and not is_reviewed:
        yield f"Test files changed, so review them: {list_names(end.changed_tests)}", "warning"
    for lead, tests in (
        ("Old tests that fail as they were written", end.weakened_tests),
        ("Old tests that are now skipped", end.skipped_tests),
        ("Old tests that are gone", end.removed_tests),
    ):
        if tests:
            yield f"{lead}: {list_names(tests)}", "warning"
    for warning in end.warnings:
        yield warning, "warning"
    if end.git_applied:
        repository = "the copy's repository" if end.merge else "your repository"
        yield f"Applied to {repository}: {list_names(end.git_applied)}", "bold"
    if names := list_names(end.git_unapplied):
        yield f"Kept with the run, and not in your repository: {names}", "warning"
    if end.error and end.status == "needs_review":
        yield f"Needs review: {end.error}", "warning"
    elif end.error:
        yield (end.error if end.status == "interrupted" else f"Error: {end.error}"), "bad"


def cost(end: End, window: "Window | None") -> str:
    parts = [counted(end.usage["requests"], "request")]
    tokens = end.usage["total_tokens"]
    parts += [counted(tokens, "token")] if tokens else []  # a replay has none
    parts += [f"{end.usage['cached_tokens']:,} cached"] if end.usage["cached_tokens"] else []
    parts += [describe_cost(end.usage["cost_usd"])] if tokens else []
    parts += [] if end.seconds is None else [duration(end.seconds)]
    if window and window.used:
        parts.append(describe_context(window))
    return " · ".join(parts)


def describe_context(window: "Window") -> str:
    if not window.limit:
        return f"{window.used:,} tokens in context"
    return f"context {max(window.used / window.limit, 0.01):.0%} full"


def describe_cost(amount: float | None) -> str:
    return "cost unknown" if amount is None else f"about {dollars(amount)}"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 else f"${max(amount, 0.0001):.4f}"


def describe_usage(usage: dict[str, int], separator: str = "") -> str:
    """Programs read --verbose, so it has no separator between thousands."""
    return (
        f"{counted(usage['requests'], 'request')}, "
        f"{usage['prompt_tokens']:{separator}} prompt tokens, "
        f"{usage['response_tokens']:{separator}} response tokens"
    )


def describe_counts(added: int, removed: int) -> str:
    return " ".join(f"{sign}{number}" for sign, number in (("+", added), ("-", removed)) if number)
