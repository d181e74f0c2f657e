"""Reads config.toml and corral.toml. The keys are the long flags' names, checked as flags are."""

import argparse
import difflib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import config
from cli.flag_table import Flag
from cli.flags import reader_of, setting_flags
from runs.stop import Stop
from session.setup.backends import maker_of
from workspace.errors import ToolError
from workspace.files.settings_text import read_settings_text
from workspace.files.text import plain_punctuation
from workspace.paths import root_of
from workspace.user_folders import config_folder


class Layer(NamedTuple):
    """The settings from one place, by the names of their fields in Settings."""

    source: str
    values: dict[str, Any]


def settings_path() -> Path:
    return config_folder() / "config.toml"


def read_settings_file(workspace: str) -> tuple[list[Layer], list[str]]:
    """The layers that apply to this workspace, strongest first, and notices for the person."""
    path = settings_path()
    root = root_of(workspace)
    if not os.path.lexists(path):
        misnamed = os.path.exists(f"{path}.txt")  # as Notepad saves it
        return [], [f"{path}.txt is not read: its name must be {path.name}."] * misnamed
    import tomllib  # only a run that has such a file pays for it

    top = tomllib.loads(settings_text(path))
    tables = top.pop("workspace", {})
    if not _holds_tables(tables):
        example = '[workspace."/path/to/project"]'
        raise _wrong(path, f"workspace takes a table for each folder, such as {example}")
    layers = [_layer(str(path), top, path.parent)]
    for name, table in tables.items():
        source = f'{path} [workspace."{name}"]'
        folder = os.path.expanduser(name)
        if not os.path.isabs(folder) or not folder.isprintable():
            raise _wrong(source, "name the folder by its whole path, with / between its parts")
        layer = _layer(source, table, Path(folder))
        if _is_same_folder(folder, root):
            layers.insert(0, layer)
    if not lies_inside(path, root):
        return layers, []

    ignored = []
    for layer in layers:
        for name in [name for name, value in layer.values.items() if not _is_safe(name, value)]:
            ignored.append(name.replace("_", "-"))
            del layer.values[name]
    reason = "it lies inside the workspace, where the model can write. Use flags for these."
    return layers, [f"Ignored {', '.join(ignored)} in {path}: {reason}"] * bool(ignored)


def read_project_file(path: Path) -> dict[str, Any]:
    """The settings in a corral.toml, whether or not they are trusted."""
    import tomllib

    table = tomllib.loads(settings_text(path))
    if "workspace" in table:
        raise _wrong(path, "it is for its own folder, so it takes no workspace. Put its keys first")
    return _layer(str(path), table, path.parent).values


def lies_inside(path: Path, root: Path) -> bool:
    """Whether the file, or any link on the way to it, is in the workspace."""
    waiting = [path.absolute()]
    seen = set()
    while waiting:
        place = waiting.pop()
        for step in (place, *place.parents):
            step = root_of(str(step.parent)) / step.name
            if _is_same_folder(str(step.parent), root):
                return True
            if step not in seen and os.path.islink(step):
                seen.add(step)
                waiting.append(step.parent / os.readlink(step))
    return False


def _is_safe(name: str, value: Any) -> bool:
    """Whether this can neither move an endpoint nor loosen a safeguard. A new flag is not."""
    match name:
        case "model":
            return maker_of(value) in (None, "gemini")  # else it would choose a back end
        case (
            "effort"
            | "context_tokens"
            | "request_seconds"
            | "protect"
            | "hide"
            | "verbose"
            | "plan"
        ):
            return True
        case "approve":
            return value in (config.APPROVE, "read-only") or config.APPROVE == "auto"
        case "sandbox":
            return value in (config.SANDBOX, "require")
        case "tests":
            return value in ("keep", "prove")
        case "max_iterations":
            return bool(value <= config.MAX_ITERS)
        case "max_seconds" | "max_tokens" | "max_cost":
            return bool(value <= (getattr(config, name.upper()) or value))
    return value is False


def _holds_tables(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(each, dict) for each in value.values())


def _is_same_folder(folder: str, root: Path) -> bool:
    try:
        return os.path.samefile(folder, root)
    except OSError:
        return False


def settings_text(path: Path) -> str:
    """The file's text, which is valid TOML."""
    import tomllib

    try:
        text = read_settings_text(path)
    except ToolError as refusal:
        raise _wrong(path, f"it {refusal}") from None
    # Valid TOML is taken as written, since a check's command may hold curly quotes on purpose.
    for spelling in (text, plain_punctuation(text)):
        try:
            tomllib.loads(spelling)
            return spelling
        except (ValueError, RecursionError) as error:
            problem = str(error)
    number = re.search(r"at line (\d+)", problem)
    line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
    remedy = 'Write key = "text", key = 3 or key = true, each key once'
    if "\\" in line:
        remedy = "Put text that has a backslash in single quotes"
    # The line's value is left out, as it could be a key that was pasted here by mistake.
    start = re.match(r"\s*([\w-]*)", line)
    key = f" near {start[1]}" if start and start[1] else ""
    raise _wrong(path, f"this is not valid TOML{key}: {problem}. {remedy}")


def _layer(source: str, table: dict[str, Any], folder: Path) -> Layer:
    flags = setting_flags()
    values: dict[str, Any] = {}
    for key, value in table.items():
        if key.replace("-", "_") == "mcp_servers":
            if not _holds_tables(value):
                raise _wrong(source, f"{key} takes a table for each server: [mcp_servers.NAME]")
            values["mcp_servers"] = values.get("mcp_servers", {}) | value
            continue
        if key == "mcp" and isinstance(value, dict):
            raise _wrong(
                source, "[mcp] is not a table of settings. Did you mean [mcp_servers.NAME]?"
            )
        flag = flags.get(key.replace("_", "-"))
        if flag is None:
            raise _wrong(source, _unknown(key, value, flags))
        if flag.field in values:
            raise _wrong(source, f"{key} is set twice. Remove one")
        try:
            values[flag.field] = _value(flag, value, folder)
        except argparse.ArgumentTypeError as error:
            raise _wrong(source, f"{key}: {error}") from None
    return Layer(source, values)


def _unknown(key: str, value: Any, names: Iterable[str]) -> str:
    if re.search("api.?key", key, re.IGNORECASE):
        return f"{key} is not a setting. Keys belong in {config_folder() / '.env'}"
    if key == "trust":
        return "trust is not a setting. Only the flag --trust, or your answer, gives it"
    if isinstance(value, dict):
        return f'[{key}] is not a table of settings. Did you mean [workspace."/path/to/project"]?'
    nearest = difflib.get_close_matches(key.lower(), names, n=1, cutoff=0)[0]
    return f"{key} is not a setting. The nearest is {nearest}; --help lists them all"


def _value(flag: Flag, value: Any, folder: Path) -> Any:
    if not flag.value:
        if not isinstance(value, bool):
            raise argparse.ArgumentTypeError("write true or false, without quotes")
        return value
    if flag.repeats:
        items = value if isinstance(value, list) else [value]
        return [_one_value(flag, item, folder) for item in items]
    return _one_value(flag, value, folder)


def _one_value(flag: Flag, value: Any, folder: Path) -> Any:
    is_number = flag.value in ("N", "S", "PORT", "USD")
    choices = flag.value.split("|") if flag.value.islower() else []
    if choices and value not in choices:
        near = difflib.get_close_matches(str(value).lower(), choices, n=1)
        guess = f'. Did you mean "{near[0]}"?' if near else ""
        raise argparse.ArgumentTypeError(f"{value!r} is none of {', '.join(choices)}{guess}")
    if type(value) not in ((str, int, float) if is_number else (str,)) or "\0" in str(value):
        raise argparse.ArgumentTypeError("give a number" if is_number else "give a text in quotes")
    value = reader_of(flag)(str(value))
    # A bare name for --python is looked up on PATH.
    if flag.value in ("PATH", "FILE") and (flag.field != "python" or os.path.dirname(value)):
        return str(folder / os.path.expanduser(value))
    # A no-break space from a web page looks right, but the shell would not split at it.
    return value.replace("\u00a0", " ") if isinstance(value, str) else value


def _wrong(source: object, problem: str) -> Stop:
    return Stop(f"{source}: {problem}{'' if problem.endswith('?') else '.'}", "usage")
