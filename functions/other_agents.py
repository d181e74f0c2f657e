"""Understands arguments as other agents' tools take them. Models that know those send them here."""

import contextlib
from collections.abc import Collection, Mapping
from typing import Any

_OTHER_NAMES = {
    "file_path": ("path", "filePath", "filename", "file", "absolute_path", "target_file"),
    "directory": ("path", "dir_path"),
    "start_line": ("startLine", "line_start"),
    "end_line": ("endLine", "line_end"),
    "content": ("file_text", "contents"),
    "old_text": ("old_string", "old_str", "oldText", "oldString"),
    "new_text": ("new_string", "new_str", "newText", "newString"),
    "replace_all": ("replaceAll",),
    "pattern": ("query",),
    "glob": ("include",),
    "context": ("-C",),
    "ignore_case": ("-i", "ignoreCase", "case_insensitive"),
    "command": ("cmd",),
    "background": ("run_in_background", "is_background"),
}
# These only tell a person why the call is made, or ask for what is done anyway.
_WITHOUT_EFFECT = ("description", "explanation", "justification", "-n")
_LEAST_MILLISECONDS = 1000  # a `timeout` from here on is not meant in seconds


def in_our_terms(ours: Collection[str], args: Mapping[str, Any]) -> dict[str, Any]:
    """`ours` names the tool's arguments. What is not understood stays, so that it is refused."""
    given = {
        name: value
        for name, value in args.items()
        if value is not None and (name in ours or name not in _WITHOUT_EFFECT)
    }
    for name in ours:
        for other in _OTHER_NAMES.get(name, ()):
            if other in given and other not in ours and name not in given:
                given[name] = given.pop(other)
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        if "end_line" in ours and "limit" not in ours:
            given = _with_line_range(given)
        if "seconds" in ours and "timeout" not in ours and "seconds" not in given:
            given = _with_seconds(given)
        if "files_only" in ours:
            given = _with_search_options(given)
    return given


def _with_line_range(args: dict[str, Any]) -> dict[str, Any]:
    """Elsewhere `offset` is the first line, and `limit` the number of lines."""
    args = dict(args)
    if "view_range" in args:
        args["start_line"], args["end_line"] = args.pop("view_range")
    if args.get("end_line") == -1:
        del args["end_line"]
    is_line = "start_line" not in args or ("limit" in args and int(args["start_line"]) <= 1)
    if "offset" in args and is_line:
        args["start_line"] = args.pop("offset")
    if "limit" in args and "end_line" not in args and int(args["limit"]) > 0:
        args["end_line"] = max(int(args.get("start_line", 1)), 1) + int(args.pop("limit")) - 1
    return args


def _with_seconds(args: dict[str, Any]) -> dict[str, Any]:
    args = dict(args)
    if "timeout_ms" in args:
        args["seconds"] = max(1, int(args.pop("timeout_ms")) // 1000)
    elif "timeout" in args:
        timeout = int(args.pop("timeout"))
        args["seconds"] = timeout // 1000 if timeout >= _LEAST_MILLISECONDS else timeout
    return args


def _with_search_options(args: dict[str, Any]) -> dict[str, Any]:
    args = dict(args)
    if args.get("output_mode") in ("content", "files_with_matches", "count"):
        args["files_only"] = args.pop("output_mode") != "content"
    if sides := [int(args.pop(name)) for name in ("-A", "-B") if name in args]:
        args["context"] = max(sides)
    return args
