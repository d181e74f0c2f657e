import contextlib

from google.genai import types

import config
from functions.tool import Effect, tool
from runs.run import Run
from runs.tool_result import ToolResult
from workspace.errors import ToolError
from workspace.paths import root_of, suggestion
from workspace.search.file_filter import glob_filter
from workspace.search.matchers import BadRegex, as_regex, matcher_for
from workspace.search.search import Findings, search

MAX_SEARCH_CONTEXT_LINES = 50

schema_search_files = types.FunctionDeclaration(
    name="search_files",
    description="Find the lines that hold a text, as path:line: text. Case matters.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "pattern": types.Schema(type=types.Type.STRING, description="The text to find"),
            "directory": types.Schema(
                type=types.Type.STRING, description="A relative path. Default: ."
            ),
            "glob": types.Schema(
                type=types.Type.STRING, description="Optional file filter, such as *.py"
            ),
            "regex": types.Schema(type=types.Type.BOOLEAN, description="pattern is a Python regex"),
            "context": types.Schema(
                type=types.Type.INTEGER, description="Lines to show around each"
            ),
        },
        required=["pattern"],
    ),
)


@tool(schema_search_files, Effect.READS, "search")
def search_files(
    working_directory: str,
    pattern: str,
    directory: str = ".",
    glob: str | None = None,
    regex: bool = False,
    context: int = 0,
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
    if not 0 <= context <= MAX_SEARCH_CONTEXT_LINES:
        raise ToolError(f"context must be from 0 to {MAX_SEARCH_CONTEXT_LINES}")
    prefix = ""
    if not start.is_relative_to(root):  # a place that the person has opened
        root = start if start.is_dir() else start.parent
        prefix = f"{root.as_posix()}/"
    wanted = glob_filter(glob, root.name)

    def look(text: str, is_regex: bool) -> Findings:
        seconds = run.budget.allow(config.SEARCH_SECONDS)
        matcher = matcher_for(text, is_regex)
        return search(root, start, wanted, matcher, run.masker, seconds, context, prefix)

    # Models often get `regex` wrong, and a second try here saves a request.
    try:
        found = look(pattern, regex)
        note = ""
    except BadRegex as error:
        found = look(pattern, False)
        note = f"\n[{error}. It was searched for as plain text.]"
        if not found.lines:
            raise
    if not regex and not found.lines and not found.stop and (meant := as_regex(pattern)):
        with contextlib.suppress(BadRegex):
            if (again := look(meant, True)).lines:
                found = again
                note = "\n[No line holds that text, so it was taken as a regex.]"
    if glob and not found.lines and not found.stop:
        note = f' in files named "{glob}" ({found.files} searched); try without glob'
    return ToolResult(found.text() + note + found.omissions(), summary=found.summary())
