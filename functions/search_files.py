import contextlib
import re
from collections.abc import Callable

from google.genai import types

import config
from functions.tool import Effect, tool
from runs.run import Run
from runs.tool_result import ToolResult
from workspace.errors import ToolError
from workspace.files.pages import page_size
from workspace.paths import root_of, suggestion
from workspace.search.file_filter import glob_filter
from workspace.search.matchers import BadRegex, as_regex, matcher_for
from workspace.search.search import Findings, find_files, search
from workspace.wording import counted, list_names

MAX_SEARCH_CONTEXT_LINES = 100
_LIKE_A_PATH = re.compile(r"[\w./*{},-]{3,}")
_LIKE_A_GLOB = re.compile(r"^\*|/\*|\*\.\w+$")

schema_search_files = types.FunctionDeclaration(
    name="search_files",
    description="Find the lines that hold a text, as path:line: text. "
    "With glob alone, find files by name.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "pattern": types.Schema(type=types.Type.STRING),
            "directory": types.Schema(type=types.Type.STRING, description="Or one file"),
            "glob": types.Schema(type=types.Type.STRING, description="Such as *.py"),
            "regex": types.Schema(type=types.Type.BOOLEAN, description="Python's syntax"),
            "context": types.Schema(type=types.Type.INTEGER, description="Lines around each"),
            "ignore_case": types.Schema(type=types.Type.BOOLEAN),
            "files_only": types.Schema(type=types.Type.BOOLEAN),
        },
    ),
)


@tool(schema_search_files, Effect.READS, "search")
def search_files(
    working_directory: str,
    pattern: str = "",
    directory: str = ".",
    glob: str | None = None,
    regex: bool = False,
    context: int = 0,
    ignore_case: bool = False,
    files_only: bool = False,
    *,
    run: Run,
) -> ToolResult:
    root = root_of(working_directory)
    start = run.locate(working_directory, directory, "search")
    if not start.exists() and "*" in directory and not glob:
        start = root
        glob = directory
    if not start.exists():
        raise ToolError(f'"{directory}" is not a directory{suggestion(working_directory, start)}')
    if context < 0:
        raise ToolError("context cannot be negative")
    around = min(context, MAX_SEARCH_CONTEXT_LINES)
    # Lines of context are asked for in place of a read, so they get more room.
    room = min(config.MAX_CHARS * (3 if around else 1), page_size(run.window.limit))
    is_hidden = run.file_rules.for_reading(root).rule_at
    prefix = ""
    if not start.is_relative_to(root):  # a place that the person has opened
        root = start if start.is_dir() else start.parent
        prefix = f"{root.as_posix()}/"
    wanted = glob_filter(glob, root.name)

    def seconds() -> float:
        return run.budget.allow(config.SEARCH_SECONDS)

    def by_name(accepts: Callable[[str], bool]) -> Findings:
        return find_files(
            root, start, lambda name: wanted(name) and accepts(name), is_hidden, seconds(), prefix
        )

    def by_content(text: str, is_regex: bool) -> Findings:
        matcher = matcher_for(text, is_regex, ignore_case)
        return search(
            root,
            start,
            wanted,
            is_hidden,
            matcher,
            run.masker,
            seconds(),
            around,
            prefix,
            0 if files_only else room,
        )

    if not pattern:
        if not glob and not files_only:
            raise ToolError("Give a pattern to find lines, or a glob alone to find files")
        return _files_result(by_name(wanted))

    if _LIKE_A_PATH.fullmatch(pattern) and _LIKE_A_GLOB.search(pattern) and not regex:
        named = by_name(glob_filter(pattern, root.name))
    else:
        named = None
    try:
        found, note = _found_either_way(by_content, pattern, regex)
    except BadRegex:
        if (
            _LIKE_A_GLOB.search(pattern)
            and (named := by_name(glob_filter(pattern, root.name))).lines
        ):
            return _files_result(named)
        raise
    if not found.counts and not found.stop:
        if named and named.lines:
            return _files_result(named)
        if glob:
            note = f' in files named "{glob}" ({found.files} searched); try without glob'
        if _LIKE_A_PATH.fullmatch(pattern):  # models also search in order to find a file
            named = by_name(lambda name: pattern in name)
    if named and named.lines:
        names = list_names(named.lines[: config.MAX_LISTING_ENTRIES])
        note += f"\n[Names are not searched, but these fit: {names}]"
    if around < context and found.counts:
        note += f"\n[context is at most {around}]"
    text = found.file_list() if files_only else found.text()
    return ToolResult(text + note + found.omissions(), summary=found.summary())


def _found_either_way(
    look: Callable[[str, bool], Findings], pattern: str, is_regex: bool
) -> tuple[Findings, str]:
    """Models often get `regex` wrong, and a second try here saves a request. Also gives a note."""
    try:
        found = look(pattern, is_regex)
    except BadRegex as error:
        found = look(pattern, False)
        if not found.counts:
            raise
        return found, f"\n[{error}. It was searched for as plain text.]"
    if not is_regex and not found.counts and not found.stop and (meant := as_regex(pattern)):
        with contextlib.suppress(BadRegex):
            if (again := look(meant, True)).counts:
                return again, "\n[No line holds that text, so it was taken as a regex.]"
    return found, ""


def _files_result(found: Findings) -> ToolResult:
    summary = counted(found.files, "file") if found.lines else "no matches"
    return ToolResult(found.text() + found.omissions(), summary=summary)
