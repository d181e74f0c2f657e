"""The MCP servers that an editor passes on. They are confined, as those of a file are."""

from collections.abc import Iterator, Sequence

from acp import schema

from mcp_tools.specs import ServerSpec
from runs.events import Events


def specs_of(servers: Sequence[object], events: Events) -> Iterator[ServerSpec]:
    for server in servers:
        match server:
            case schema.McpServerStdio():
                variables = {each.name: each.value for each in server.env}
                yield ServerSpec(server.name, (server.command, *server.args), variables)
            case schema.HttpMcpServer() | schema.SseMcpServer():
                headers = {each.name: each.value for each in server.headers}
                is_sse = isinstance(server, schema.SseMcpServer)
                yield ServerSpec(server.name, url=server.url, headers=headers, uses_sse=is_sse)
            case schema.AcpMcpServer():
                events.notice(
                    f"The MCP server {server.name} is not used: it has no command or URL."
                )
