"""The three tool sets, each with its system prompt."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from google.genai import types

import prompts
from functions.edit_file import edit_file
from functions.fetch_url import fetch_url
from functions.get_file_content import full_schema, get_file_content
from functions.get_files_info import get_files_info
from functions.give_up import give_up
from functions.read_file import read_file
from functions.read_skill import read_skill
from functions.run_command import run_command, schema_for
from functions.run_python_file import run_python_file
from functions.run_shell import run_shell
from functions.search_files import search_files
from functions.search_notes import search_notes
from functions.tool import Effect, Function, Tool, record_of
from functions.watch_job import watch_job
from functions.write_file import write_file
from runs.run import Run

_FULL = (
    get_files_info,
    get_file_content,
    write_file,
    edit_file,
    search_files,
    run_command,
    watch_job,
    fetch_url,
)
_OPS = (run_shell, read_file, search_notes)
_CLASSIC_NAMES = ("get_files_info", "get_file_content", "write_file")

BUILT_IN_READERS = [
    function
    for function in (*_FULL, *_OPS)
    if (record := record_of(function)) and record.effect is Effect.READS
]


class ToolSet(NamedTuple):
    prompt: str
    tools: dict[str, Tool]

    def schemas(self, run: Run) -> list[types.FunctionDeclaration]:
        return [tool.schema for tool in self.tools.values() if tool.is_allowed(run)]


def build_tool_set(
    run: Run,
    declared: types.Tool,
    function_map: Mapping[str, Function],
    read_only: Collection[Function],
) -> ToolSet:
    """Built anew for each use, as a program may register a tool at any time.

    The last three arguments are the registries of call_function.py. What is there wins over a
    built-in tool of the same name.
    """
    prompt, built_in = {
        "classic": (prompts.system_prompt, ()),
        "full": (prompts.system_prompt + prompts.FULL, _FULL),
        "ops": (prompts.OPS, _OPS),
    }[run.conversation.tools]
    schemas = {each.name or "": each for each in declared.function_declarations or []}
    schemas = {
        name: schema
        for name, schema in schemas.items()
        if name in function_map and not run.traits.is_for_machine
    }
    functions = dict(function_map)
    for function in built_in:
        name = function.__name__
        record = record_of(function)
        assert record
        if name in _CLASSIC_NAMES and name not in schemas:
            continue  # the user took it out
        if functions.setdefault(name, function) is function or name not in schemas:
            schemas[name] = record.schema  # it may take more arguments than the classic one
    tools = {name: _tool(schema, functions[name], read_only) for name, schema in schemas.items()}
    reader = tools.get("get_file_content")
    if (
        reader
        and get_file_content in built_in
        and functions["get_file_content"] is get_file_content
    ):
        tools["get_file_content"] = reader._replace(schema=full_schema(run))
    if run_command in built_in and functions["run_command"] is run_command:
        tools["run_command"] = tools["run_command"]._replace(schema=schema_for(run))
        if functions.get("run_python_file") is run_python_file:  # a command does all that it does
            tools.pop("run_python_file", None)
    has_check = bool(run.task.judges)
    if run.conversation.skills.is_usable(run.transcript) and (record := record_of(read_skill)):
        tools.setdefault("read_skill", record)
    if has_check and run.traits.has_long_tasks and (record := record_of(give_up)):
        tools.setdefault("give_up", record)
    # Whatever a server says of its tool, it is taken to change things.
    for name, (schema, call) in run.conversation.server_tools.items():
        tools.setdefault(name, Tool(schema, call, Effect.CHANGES, is_of_server=True))
    return ToolSet(prompt, tools)


def _tool(
    schema: types.FunctionDeclaration, function: Function, read_only: Collection[Function]
) -> Tool:
    record = record_of(function) or Tool(schema, function, Effect.CHANGES)
    effect = Effect.CHANGES if record.effect is Effect.READS else record.effect
    return record._replace(schema=schema, effect=Effect.READS if function in read_only else effect)
