"""Words a server's failure as one line, with the setting that would mend it."""

import json
import re
import shlex

import config
from workspace.errors import ToolError
from workspace.secrets.masking import Masker
from workspace.user_folders import config_folder
from workspace.wording import printable

MAX_MCP_EXCERPT_CHARS = 300  # of a server's own words, in a notice
_FLAG = re.compile(
    r"--(allow-read|allow-write|allow-host|pass-env) ((?:'[^']*'|\"'\")+|[^\s;]+)"
    r"|--(allow-network|sandbox off)"
)


class ServerError(ToolError):
    """Its text goes on a sentence about the server, such as "it exited with code 1"."""


def named(server: str) -> str:
    return f'MCP server "{printable(server)}"'


def as_setting(server: str, advice: str) -> str:
    """Reword advice that names a flag. That would open the same to the model's commands too."""

    def setting(flag: re.Match[str]) -> str:
        if flag[3]:
            return 'sandbox = "off"' if flag[3] == "sandbox off" else "allow-network = true"
        value = shlex.split(flag[2])[0] if flag[2].startswith("'") else flag[2]
        return f"{flag[1]} = {json.dumps([value], ensure_ascii=False)}"

    reworded, count = _FLAG.subn(setting, advice)
    return f"{reworded}, {in_table(server)}" if count else advice


def in_table(server: str) -> str:
    key = server if re.fullmatch(r"[\w-]+", server, re.ASCII) else json.dumps(server)
    return f"under [mcp_servers.{key}] in {config_folder() / 'config.toml'}"


def excerpt(text: str, masker: Masker) -> str:
    """A server's own words, on one short line. They are masked first, as half a key would pass."""
    line = " ".join(masker.mask(text[: config.MAX_CHARS]).split())
    most = MAX_MCP_EXCERPT_CHARS
    return printable(line[:most] + " [cut]" if len(line) > most else line.rstrip("."))
