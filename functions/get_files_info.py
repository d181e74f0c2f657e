import heapq
import os

from google.genai import types

import config
from functions.tool import Effect, tool
from runs.run import Run
from runs.tool_result import ToolResult
from workspace.errors import ToolError
from workspace.links import is_link
from workspace.paths import resolve, suggestion
from workspace.wording import counted, printable

schema_get_files_info = types.FunctionDeclaration(
    name="get_files_info",
    description="List a directory's entries, with their sizes.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "directory": types.Schema(
                type=types.Type.STRING, description="A relative path, such as . or src"
            ),
        },
    ),
)


@tool(schema_get_files_info, Effect.READS, "read")
def get_files_info(working_directory: str, directory: str = ".", *, run: Run) -> ToolResult:
    folder = run.locate(working_directory, directory, "list")  # refuses one outside the workspace
    if not folder.is_dir():
        raise ToolError(f'"{directory}" is not a directory{suggestion(working_directory, folder)}')

    names = os.listdir(folder)
    lines = []
    for name in heapq.nsmallest(config.MAX_LISTING_ENTRIES, names):
        entry = folder / name
        # Following a link that leads outside would tell the model what is there.
        if is_link(entry) and not _leads_inside(working_directory, str(entry)):
            size = entry.lstat().st_size
            is_dir = False
        else:
            size = entry.stat().st_size
            is_dir = entry.is_dir()
        lines.append(f"- {printable(name)}: file_size={size} bytes, is_dir={is_dir}")
    summary = counted(len(names), "entry", "entries")
    if len(names) > len(lines):
        lines.append(f"[...Listing truncated: {len(names) - len(lines)} more entries not shown]")
    return ToolResult("\n".join(lines) or "The directory is empty", summary=summary)


def _leads_inside(working_directory: str, link: str) -> bool:
    try:
        return os.path.exists(resolve(working_directory, link, "list"))
    except ToolError:
        return False
