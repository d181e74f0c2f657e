from google.genai import types

import config
from functions.tool import Effect, tool
from runs.run import Run
from workspace.errors import ToolError
from workspace.paths import resolve, root_of, suggestion
from workspace.search.matchers import matcher_for
from workspace.search.search import NO_MATCHES, glob_filter, search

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
        },
        required=["pattern"],
    ),
)


@tool(schema_search_files, Effect.READS)
def search_files(
    working_directory: str,
    pattern: str,
    directory: str = ".",
    glob: str | None = None,
    regex: bool = False,
    *,
    run: Run,
) -> str:
    root, start = root_of(working_directory), resolve(working_directory, directory, "search")
    if not start.exists():
        raise ToolError(f'"{directory}" is not a directory{suggestion(working_directory, start)}')

    wanted = glob_filter(glob, start.relative_to(root).as_posix())
    seconds = run.budget.allow(config.SEARCH_SECONDS)
    with matcher_for(pattern, regex, seconds) as matcher:
        found = search(root, start, wanted, matcher, run.masker, seconds)
    if glob and found == NO_MATCHES:
        return f'{found} in files named "{glob}"; try without glob'
    return found
