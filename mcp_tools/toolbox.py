"""The servers of one run, and those of their tools that the model is offered."""

import fnmatch
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from google.genai import types

import config
import prompts
from mcp_tools.connection import Offer
from mcp_tools.declarations import as_declared, function_name, plain_schema, size_of
from mcp_tools.failures import ServerError, in_table, named
from mcp_tools.running_server import Server, Surroundings
from mcp_tools.specs import ServerSpec
from runs.conversation import ServerTool
from runs.schemas import json_schema
from runs.tool_result import ToolResult
from workspace.errors import ToolError
from workspace.paths import root_of
from workspace.secrets.masking import mask_spans
from workspace.wording import list_names, printable

MAX_MCP_TOOLS_BYTES = 400_000
MAX_MCP_TEXT_CHARS = 8000  # of a tool's description, and of a server's advice


class Started(NamedTuple):
    server: Server
    protocol: str
    instructions: str
    sizes: dict[str, int]  # of each tool that is offered, by the server's name for it
    left_out: list[str]


class Toolbox:
    def __init__(self, specs: Sequence[ServerSpec], around: Surroundings) -> None:
        self.started: list[Started] = []
        self._run = around.run
        self._servers = [Server(spec, around) for spec in specs]
        self._waiting = list(self._servers)

    @property
    def is_started(self) -> bool:
        return not self._waiting

    def start(self) -> None:
        """Add their tools to the run. A server that fails gets a line, and the rest go on."""
        try:
            for step in (Server.begin_start, self._finish_start):
                for server in list(self._waiting):
                    try:
                        step(server)
                    except ServerError as problem:
                        self._run.budget.check_time()
                        self._waiting.remove(server)
                        self._tell(f"The {named(server.spec.name)} is not used: {problem}.")
        finally:
            for server in self._waiting:  # after Ctrl-C, the next prompt starts these again
                server.stop()

    def stop(self) -> None:
        """A later call starts its server anew."""
        for server in self._servers:
            server.stop(gently=True)

    def briefing(self) -> str:
        if not self._offered:
            return ""
        root = root_of(self._run.working_directory)
        text = prompts.SERVER_TOOLS.format(root=self._run.scripts.as_seen(root, str(root)))
        return text + "".join(each.instructions for each in self.started)

    def report(self) -> Iterator[str]:
        """For --doctor: each server's tools, and what they cost."""
        for server, protocol, instructions, sizes, left_out in self.started:
            advice = len(instructions.encode())
            yield (
                f"{printable(server.spec.name)} (protocol {printable(protocol)}, {server.place}) "
                f"adds {advice + sum(sizes.values()):,} bytes to each request:"
            )
            yield from (f"{size:>7,}  {printable(name)}" for name, size in sizes.items())
            yield from [f"{advice:>7,}  its advice to the model"] if advice else ()
            yield from (f"{'':>7}  {printable(name)} is left out" for name in left_out)

    def _finish_start(self, server: Server) -> None:
        offer = server.finish_start()
        name = server.spec.name
        sizes = {}
        for tool, declaration in self._declarations(server.spec, offer):
            call = partial(self._call, server, tool, json_schema(declaration))
            self._offered[declaration.name or ""] = ServerTool(declaration, call)
            sizes[tool] = size_of(declaration)
        instructions = ""
        if sizes and offer.instructions.strip():
            text = self._shortened(offer.instructions, f"The advice of the {named(name)}")
            instructions = prompts.SERVER_INSTRUCTIONS.format(server=named(name), text=text)
        left_out = [tool.name for tool in offer.tools if tool.name not in sizes]
        self.started.append(Started(server, offer.protocol, instructions, sizes, left_out))
        self._waiting.remove(server)
        if not offer.tools:
            self._tell(f"The {named(name)} has no tools, which are all that Corral uses of one.")
        if not sizes:
            server.stop(gently=True)

    def _declarations(
        self, spec: ServerSpec, offer: Offer
    ) -> Iterator[tuple[str, types.FunctionDeclaration]]:
        tools = {tool.name: tool for tool in offer.tools}
        patterns = [each for each in (*spec.tools, *spec.exclude_tools) if each != "*"]
        if unknown := [each for each in patterns if not fnmatch.filter(tools, each)]:
            self._tell(
                f"The {named(spec.name)} has no tool {list_names(unknown)}. --doctor lists them."
            )
        no_room = []
        for name, tool in tools.items():
            if not _fits(name, spec.tools) or _fits(name, spec.exclude_tools):
                continue
            subject = f"{list_names([name[:100]])} of the {named(spec.name)}"
            try:
                schema = self._run.masker.mask_all(plain_schema(tool.input_schema))
                json.dumps([schema, name], allow_nan=False, ensure_ascii=False).encode()
            except (ServerError, ValueError, RecursionError) as problem:
                reason = problem if isinstance(problem, ServerError) else "its schema is not JSON"
                self._tell(f"The tool {subject} is left out: {reason}.")
                continue
            declaration = types.FunctionDeclaration(
                name=function_name(spec.name, name, self._offered),
                description=self._shortened(tool.description or name, f"The text for {subject}"),
                parameters_json_schema=schema,
            )
            if self._has_room_for(declaration):
                yield name, declaration
            else:
                no_room.append(name[:100])
        if no_room:
            self._tell(
                f"The model has no room for these tools of the {named(spec.name)}: "
                f"{list_names(no_room, config.MAX_NAMES_IN_A_NOTICE)}. "
                f"Choose fewer with tools = [...], {in_table(spec.name)}."
            )

    @property
    def _offered(self) -> dict[str, ServerTool]:
        return self._run.conversation.server_tools

    def _has_room_for(self, declaration: types.FunctionDeclaration) -> bool:
        offered = [declaration, *(each.schema for each in self._offered.values())]
        tokens = self._run.window.limit
        # A token is about four bytes, so this is under half of the context.
        room = min(MAX_MCP_TOOLS_BYTES, int(1.5 * tokens) if tokens else 2**62)
        return len(offered) <= config.MAX_MCP_TOOLS and sum(map(size_of, offered)) <= room

    def _shortened(self, text: str, subject: str) -> str:
        most = min(MAX_MCP_TEXT_CHARS, (self._run.window.limit or 2**62) // 2)
        text = text.strip().encode(errors="replace").decode()
        if len(text) > most:
            self._tell(f"{subject} is cut to its first {most:,} characters.")
        return self._run.masker.mask_window(text[: 4 * most], 0, most)[0]

    def _call(
        self, server: Server, tool: str, schema: Mapping[str, Any], given: Mapping[str, Any]
    ) -> ToolResult:
        arguments = as_declared(given, schema)
        # A server that wrote this to a file would put the mask in the secret's place.
        if mask_spans(json.dumps(arguments, default=str)):
            raise ToolError(
                "An argument holds the mask of a secret, which a server cannot turn back. "
                "Change such a file with the built-in functions."
            )
        return server.call(tool, arguments)

    def _tell(self, text: str) -> None:
        self._run.events.notice(text)


def _fits(name: str, patterns: Sequence[str]) -> bool:
    return any(name == each or fnmatch.fnmatchcase(name, each) for each in patterns)
