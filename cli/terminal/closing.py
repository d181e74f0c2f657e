"""Words the closing lines of a prompt."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cli.terminal.styles import counted, duration
from runs.events import End
from workspace.paths import list_names

if TYPE_CHECKING:
    from runs.window import Window


def ends_a_prompt(end: End) -> bool:
    """Commands such as --undo end too, but they name their own files."""
    return end.seconds is not None and end.status not in ("ok", "incomplete")


def changes(end: End, with_counts: bool) -> str:
    names = list(end.changed_files)
    for index, path in enumerate(names if with_counts else ()):
        if counts := describe_counts(*end.line_counts.get(path, (0, 0))):
            names[index] = f"{path} ({counts})"
    return f"Changed: {list_names(names)}" if names else "No file changed."


def problems(end: End) -> Iterator[tuple[str, str]]:
    """Each line with its style."""
    if end.changed_tests:
        yield f"Test files changed, so review them: {list_names(end.changed_tests)}", "warning"
    for warning in end.warnings:
        yield warning, "warning"
    if end.error:
        yield (end.error if end.status == "interrupted" else f"Error: {end.error}"), "bad"


def cost(end: End, window: "Window | None") -> str:
    parts = [counted(end.usage["requests"], "request"), counted(end.usage["total_tokens"], "token")]
    parts += [] if end.seconds is None else [duration(end.seconds)]
    if window and window.used:
        used, limit = window.used, window.limit
        parts.append(f"context {used / limit:.0%} full" if limit else f"{used:,} in context")
    return " · ".join(parts)


def describe_usage(usage: dict[str, int]) -> str:
    return (
        f"{usage['requests']} request{'' if usage['requests'] == 1 else 's'}, "
        f"{usage['prompt_tokens']} prompt tokens, {usage['response_tokens']} response tokens"
    )


def describe_counts(added: int, removed: int) -> str:
    return " ".join(f"{sign}{number}" for sign, number in (("+", added), ("-", removed)) if number)
