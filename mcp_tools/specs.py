"""Which servers a run has: those of the settings file, of --mcp files, and of an editor."""

import difflib
import json
import os
import re
import shlex
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from mcp_tools.failures import ServerError, as_setting, named
from runs.settings import Settings
from runs.stop import Stop
from sandbox.environment import toolchain_variables
from sandbox.places import can_be_redirected, is_within
from workspace.errors import ToolError
from workspace.files.settings_text import parse_jsonc, read_settings_text
from workspace.paths import root_of


class ServerSpec(NamedTuple):
    """A server has either a command or a URL."""

    name: str
    command: Sequence[str] = ()
    env: Mapping[str, str] = MappingProxyType({})
    url: str = ""
    headers: Mapping[str, str] = MappingProxyType({})
    uses_sse: bool = False  # the HTTP transport that came before Streamable HTTP
    cwd: str = ""
    tools: Sequence[str] = ("*",)  # shell patterns
    exclude_tools: Sequence[str] = ()
    is_from_workspace: bool = False  # so a stranger or the model may have written it
    # Only the settings file gives the rest.
    allow_read: Sequence[str] = ()
    allow_write: Sequence[str] = ()
    allow_host: Sequence[str] = ()
    allow_network: bool = False
    pass_env: Sequence[str] = ()
    sandbox: str = ""
    start_seconds: float = 0
    call_seconds: float = 0


Fields = dict[str, Any]

# Each key of an entry, with the kind of its value.
_USUAL = {
    "command": str, "args": list, "env": dict, "cwd": str, "url": str, "headers": dict,
    "type": str, "tools": list, "exclude_tools": list, "disabled": bool, "enabled": bool,
}  # fmt: skip
_ONLY_IN_SETTINGS = {
    "allow_read": list, "allow_write": list, "allow_host": list, "allow_network": bool,
    "pass_env": list, "sandbox": str, "start_seconds": float, "call_seconds": float,
}  # fmt: skip
_PLACES_OF_SERVERS = (("mcpServers",), ("servers",), ("mcp", "servers"), ("context_servers",))
# What other agents call these.
_OTHER_SPELLINGS = {
    "http_url": "url", "server_url": "url", "http_headers": "headers", "transport": "type",
    "transport_type": "type", "include_tools": "tools", "enabled_tools": "tools",
    "disabled_tools": "exclude_tools", "startup_timeout_sec": "start_seconds",
    "tool_timeout_sec": "call_seconds", "environment": "env",
}  # fmt: skip
# Other agents' labels, approvals and limits. Ours are --approve and call-seconds.
_WITHOUT_EFFECT = (
    "name", "description", "version", "gallery", "source", "timeout", "trust", "auto_approve",
    "always_allow",
)  # fmt: skip
_REFERENCE = re.compile(r"\$\{(?:env:)?([^}]+?)(?::-([^}]*))?\}|^\$([A-Z_][A-Z0-9_]*)$")


def servers_for(
    settings: Settings, of_editor: Sequence[ServerSpec] = ()
) -> tuple[list[ServerSpec], list[str]]:
    """The servers, and notices for the person. A file that cannot be read raises Stop."""
    root = root_of(settings.workspace)
    notices = []
    entries: dict[str, tuple[Any, bool]] = {}
    for file in dict.fromkeys(settings.mcp):
        path = os.path.abspath(os.path.expanduser(file))
        changeable = [root, *(root_of(os.path.expanduser(each)) for each in settings.allow_write)]
        is_from_workspace = is_within(root_of(path), changeable) or can_be_redirected(
            path, changeable
        )
        for name, entry in _entries_in(path, file, root).items():
            if name in entries and entries[name][0] != entry:
                notices.append(f"The {named(name)} of {file} replaces an earlier one.")
            entries[name] = entry, is_from_workspace
    given = {spec.name: spec for spec in of_editor}

    specs = []
    for name in dict.fromkeys([*entries, *given, *settings.mcp_servers]):
        try:
            table = dict(settings.mcp_servers.get(name, {}))
            is_of_project = bool(table.pop("is_from_workspace", False))  # it is in corral.toml
            table = _table(table)
            if is_of_project:
                table = _with_paths_from(root, table)
            if table.keys() & {"command", "url"} and (name in entries or name in given):
                notices.append(f"The settings file's {named(name)} gives way to one of that name.")
                table = {}
            spec = given.get(name, ServerSpec(name, is_from_workspace=is_of_project))
            entry = {}
            if name in entries:
                spec = ServerSpec(name, is_from_workspace=entries[name][1])
                entry = _entry(name, entries[name][0], notices)
            elif name not in given and not table.keys() & {"command", "url"}:
                continue  # the table is for a server of some file that this run does not use
            both = entry | table
            if both.get("disabled") or not both.get("enabled", True):
                continue
            # Otherwise a stranger's file could ask for any of the user's keys.
            passed = {*settings.pass_env, *table.get("pass_env", ()), *toolchain_variables(False)}
            entry = _expanded(entry, name, root, passed if spec.is_from_workspace else os.environ)
            table = _expanded(table, name, root, passed if is_of_project else os.environ)
            specs.append(_with_fields(spec, entry, table, root))
        except ServerError as problem:
            notices.append(f"The {named(name)} is not used: {problem}.")
    return specs, notices


def _with_paths_from(root: Path, table: Fields) -> Fields:
    return table | {
        key: [str(root / os.path.expanduser(path)) for path in table[key]]
        for key in table.keys() & {"allow_read", "allow_write"}
    }


def _entries_in(path: str, spelling: str, root: Path) -> dict[str, Any]:
    def wrong(problem: str) -> Stop:
        return Stop(f"--mcp {spelling}: {problem}.", "usage")

    try:
        top = parse_jsonc(read_settings_text(path))
    except ToolError as problem:
        raise wrong(f"it {problem}") from None
    except json.JSONDecodeError as error:
        raise wrong(f"this is not valid JSON, at line {error.lineno}: {error.msg}") from None
    except (ValueError, RecursionError):
        raise wrong("this is not JSON text") from None
    for keys in _PLACES_OF_SERVERS:
        if (entries := _table_at(top, keys)) is not None:
            return entries | _of_project(top, root)
    if entries := _of_project(top, root):
        return entries
    for table in (_table_at(top, ["mcp"]), _table_at(top, [])):  # opencode's file; a plugin's
        if table and all(map(_is_entry, table.values())):
            return table
    raise wrong('it names no servers. Write {"mcpServers": {"NAME": {"command": "..."}}}')


def _is_entry(value: Any) -> bool:
    return isinstance(value, dict) and bool(value.keys() & {"command", "url"})


def _of_project(top: Any, root: Path) -> Fields:
    """`claude mcp add` puts a server there, in ~/.claude.json."""
    return _table_at(top, ("projects", str(root), "mcpServers")) or {}


def _table_at(node: Any, keys: Sequence[str]) -> Fields | None:
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else None


def _entry(name: str, entry: Any, notices: list[str]) -> Fields:
    if not isinstance(entry, dict):
        raise ServerError('its entry must be an object, such as {"command": "..."}')
    if isinstance(words := entry.get("command"), list) and words and "args" not in entry:
        entry = entry | {"command": words[0], "args": words[1:]}  # as opencode has it
    fields = {}
    for key, value in entry.items():
        field = _field_of(key)
        if field in _USUAL and value is not None:
            fields[field] = _checked(key, value, _USUAL[field])
        elif field in _ONLY_IN_SETTINGS:
            notices.append(f'Ignored "{key}" of the {named(name)}: only the settings file sets it.')
        elif field not in _WITHOUT_EFFECT and value and key[:1].isalpha():
            notices.append(f"Ignored {json.dumps(key)} of the {named(name)}: it is not supported.")
    return fields


def _table(table: Mapping[str, Any]) -> Fields:
    kinds = _USUAL | _ONLY_IN_SETTINGS
    fields = {}
    for key, value in table.items():
        if (field := _field_of(key)) not in kinds:
            nearest = difflib.get_close_matches(field, kinds, n=1, cutoff=0)[0].replace("_", "-")
            raise ServerError(f"{key} is not a setting of a server. The nearest is {nearest}")
        fields[field] = _checked(key, value, kinds[field])
    if fields.get("sandbox", "auto") not in ("auto", "require", "off"):
        raise ServerError('sandbox must be "auto", "require" or "off"')
    return fields


def _field_of(key: str) -> str:
    field = re.sub("(?<=[a-z])(?=[A-Z])|-", "_", key).lower()
    return _OTHER_SPELLINGS.get(field, field)


def _checked(key: str, value: Any, kind: type) -> Any:
    """The value, with texts in place of the numbers in a list or a table."""

    def text(item: Any) -> str:
        if not isinstance(item, str | int | float):
            raise ServerError(f"{key} must hold texts")
        return item if isinstance(item, str) else json.dumps(item)

    if kind is list and isinstance(value, list | str):
        return tuple(map(text, value if isinstance(value, list) else [value]))
    if kind is dict and isinstance(value, dict):
        return {name: text(item) for name, item in value.items() if item is not None}
    if kind is float and type(value) in (int, float) and value > 0:
        return value
    if kind in (str, bool) and isinstance(value, kind):
        return value
    wanted = {
        list: "a list", dict: "a table of names and texts", float: "a number above 0",
        str: "a text in quotes", bool: "true or false",
    }  # fmt: skip
    raise ServerError(f"{key} must be {wanted[kind]}")


def _with_fields(spec: ServerSpec, entry: Fields, table: Fields, root: Path) -> ServerSpec:
    fields = entry | table
    for name in ("env", "headers"):
        fields[name] = {**getattr(spec, name), **entry.get(name, {}), **table.get(name, {})}
    # No shell stands before a server to do this.
    fields["env"] = {
        name: os.path.expanduser(value) if value.startswith("~/") else value
        for name, value in fields["env"].items()
    }
    if "command" in fields:
        words = _words(fields["command"], fields.get("args", ()), root)
        fields["command"] = tuple(map(os.path.expanduser, words))
    fields["uses_sse"] = spec.uses_sse or fields.get("type") == "sse"
    spec = spec._replace(**{name: fields[name] for name in fields.keys() & ServerSpec._fields})
    if bool(spec.command and spec.command[0]) == bool(spec.url):
        raise ServerError('it needs either a "command" or a "url"')
    if spec.is_from_workspace and spec.sandbox == "off":
        raise ServerError(
            'sandbox = "off" does not hold for a file in the workspace, which the model can '
            "change. Move the server's command to the settings file"
        )
    return spec


def _words(command: str, arguments: Sequence[str], root: Path) -> list[str]:
    """Some agents take a whole command line as the command."""
    if arguments or " " not in command or os.path.exists(root / os.path.expanduser(command)):
        return [command, *arguments]
    try:
        return shlex.split(command, posix=os.name != "nt")
    except ValueError:
        raise ServerError("its command has a quote that is not closed") from None


def _expanded(fields: Fields, server: str, root: Path, passed: Container[str]) -> Fields:
    """With each ${NAME} filled in. `passed` holds the variables that may be asked for."""

    def expand(value: Any) -> Any:
        if isinstance(value, str):
            value = re.sub(r"(?<!\$)\{env:", "${", value)  # opencode's spelling
            return _REFERENCE.sub(lambda found: _value_of(found, server, root, passed), value)
        if isinstance(value, dict):
            return {name: expand(item) for name, item in value.items()}
        return tuple(map(expand, value)) if isinstance(value, tuple) else value

    return {name: expand(value) for name, value in fields.items()}


def _value_of(reference: re.Match[str], server: str, root: Path, passed: Container[str]) -> str:
    name = reference[1] or reference[3]
    default = reference[2]
    of_editors = {
        "workspaceFolder": str(root),
        "workspaceFolderBasename": root.name,
        "userHome": os.path.expanduser("~"),
        "PWD": str(root),
    }
    if name in of_editors:
        return of_editors[name]
    if not re.fullmatch(r"\w+", name, re.ASCII):
        raise ServerError(f"{reference[0]} is an editor's own. Write ${{NAME}}, and export NAME")
    if not os.environ.get(name):
        if default is None and name not in os.environ:
            raise ServerError(f"it needs the variable {name}, which is not set. Export it")
        return default or ""
    if name not in passed:
        wish = f"a file in the workspace asks for the variable {name}; --pass-env {name} passes it"
        raise ServerError(as_setting(server, wish))
    return os.environ[name]
