from google.genai import types

import config
from functions.tool import Effect, tool
from runs.run import Run
from runs.tool_result import ToolResult
from workspace.ops.runbooks import is_note
from workspace.paths import root_of
from workspace.search.matchers import matcher_for
from workspace.search.search import search

schema_search_notes = types.FunctionDeclaration(
    name="search_notes",
    description="Search the runbooks for a word, and get the lines that hold it.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "query": types.Schema(type=types.Type.STRING, description="One word or phrase")
        },
        required=["query"],
    ),
)


@tool(schema_search_notes, Effect.READS, "search")
def search_notes(working_directory: str, query: str, *, run: Run) -> ToolResult:
    root = root_of(working_directory)
    seconds = run.budget.allow(config.SEARCH_SECONDS)
    matcher = matcher_for(query.strip(), is_regex=False, ignore_case=True)
    is_hidden = run.file_rules.for_reading(root).rule_at
    found = search(root, root, is_note, is_hidden, matcher, run.masker, seconds)
    return ToolResult(found.text(), summary=found.summary())
