"""Settles what flags, environment, settings file and config.py say, and refuses what cannot work.

A new flag needs its row in flag_table.py and a field of the same name in runs/settings.py.
"""

import os
import sys
from pathlib import Path
from types import MappingProxyType
from typing import Any

import config
from cli.flags import Arguments
from cli.settings_file import Layer, read_settings_file
from cli.team.discovery import PROJECT_FILE
from cli.team.in_force import Setup, setup_of
from runs.asking import Asker
from runs.saved.state_folder import state_home
from runs.settings import ENVIRONMENT, FLAG, Settings
from runs.stop import Stop
from runs.team import Team
from runs.tool_set_traits import TRAITS
from session.setup.backends import maker_of
from workspace.file_rules import FileRules, rule_for_glob
from workspace.paths import root_of

_OUTPUTS = ("json", "quiet", "verbose")
_OF_ONE_BACKEND = ("model", "base_url", "context_tokens")
# Others, such as --undo, must work whatever has become of the project's files.
_USING_THE_PROJECT = ("prompt", "continue", "resume", "replay", "verify", "merge", "doctor", "acp")


def settle(arguments: Arguments, ask: Asker | None = None) -> Settings:
    """A flag wins, then the environment, the workspace's table, corral.toml, the top of the
    settings file, and config.py. `ask` is for what needs the person's trust.
    """
    given = dict(arguments.given) | {name: True for name in _OUTPUTS if getattr(arguments, name)}
    workspace, is_own_project = _workspace(given)
    # The demo must work the same for everyone.
    in_file, notices = ([], []) if arguments.action == "demo" else read_settings_file(workspace)
    layers = [Layer(FLAG, given), _environment(), *in_file]
    setup = Setup({}, [], Team(), [])
    if is_own_project and arguments.action in _USING_THE_PROJECT and os.path.isdir(workspace):
        setup = _setup(root_of(workspace), layers, in_file[-1:], arguments, ask)
    layers.insert(len(layers) - len(in_file[-1:]), Layer(PROJECT_FILE, setup.values))
    values, sources = _merged(layers)

    if values.get("tools") == "ops":
        workspace, is_own_project = _workspace(values)
        values.pop("check", None)  # these tools run no scripts
    if "python" in values:
        values["python"] = _interpreter(values["python"], sources["python"], root_of(workspace))
    root = root_of(workspace)
    hidden = [glob for layer in layers for glob in layer.values.get("hide", ())]  # all of them
    file_rules = [rule_for_glob(glob, root, f"--hide {glob}") for glob in hidden]
    output = next((name for name in _OUTPUTS if values.get(name)), "plain")
    defaults = {
        "tools": config.WORKSPACE_TOOLS if is_own_project else config.TOOLS,
        "max_seconds": config.MAX_SECONDS,
        "max_tokens": config.MAX_TOKENS,
        "max_cost": config.MAX_COST,
        "backend": config.BACKEND,
        "approve": config.APPROVE,
        "sandbox": config.SANDBOX,
    }
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in (defaults | values).items()
        if name in Settings._fields and name != "workspace"
    }
    return Settings(
        workspace=workspace,
        is_own_project=is_own_project,
        state_home=state_home(),
        output=output,
        stream=output in ("plain", "verbose") and sys.stdout.isatty(),
        shows_cost=output == "json" or (output == "plain" and sys.stdout.isatty()),
        sources=MappingProxyType(sources),
        notices=(*notices, *setup.notices),
        file_rules=FileRules(root, (*file_rules, *setup.file_rules)),
        team=setup.team,
        **fields,
    )


def _setup(
    root: Path, layers: list[Layer], top: list[Layer], arguments: Arguments, ask: Asker | None
) -> Setup:
    """What the project adds. `top` has the one layer that it can overrule, if there is that."""
    values = _merged(layers)[0]
    if values.get("tools") == "ops":
        return Setup({}, [], Team(), [])
    usual: dict[str, Any] = {
        "approve": config.APPROVE,
        "sandbox": config.SANDBOX,
        "tests": "keep",
        "max_iterations": config.LONG_TASK_FACTOR * config.MAX_ITERS,
        "max_seconds": config.MAX_SECONDS,
        "max_tokens": config.MAX_TOKENS,
        "max_cost": config.MAX_COST,
    }
    if not TRAITS[values.get("tools", config.WORKSPACE_TOOLS)].has_long_tasks:
        usual["max_iterations"] = config.MAX_ITERS
    usual |= _merged(top)[0]

    def moves_backend(model: str) -> bool:
        if "backend" in values or config.BACKEND != "gemini":
            return False  # the name chooses nothing then
        return (maker_of(model) or "gemini") != (maker_of(usual.get("model")) or "gemini")

    has_flag = bool(arguments.given.get("trust"))
    has_check = bool(values.get("check"))
    may_save = arguments.action != "doctor"
    return setup_of(root, usual, moves_backend, has_flag, has_check, ask, may_save)


def _workspace(values: dict[str, Any]) -> tuple[str, bool]:
    """The folder, and whether it is the person's own project."""
    if "workspace" in values:
        return os.path.expanduser(values["workspace"]), True
    if values.get("tools", config.TOOLS) == "ops":
        return os.path.expanduser(config.OPS_WORKING_DIR), False
    usual = os.path.expanduser(config.WORKING_DIR)
    # Another folder in config.py is the person's choice, so it is an error if that is missing.
    if Path(usual) == Path("calculator") and not os.path.isdir(usual):
        return ".", True
    return usual, False


def _environment() -> Layer:
    variables = {"backend": "CORRAL_BACKEND", "model": "CORRAL_MODEL"}
    values = {name: os.environ.get(variable, "").strip() for name, variable in variables.items()}
    return Layer(ENVIRONMENT, {name: value for name, value in values.items() if value})


def _merged(layers: list[Layer]) -> tuple[dict[str, Any], dict[str, str]]:
    """Each setting's value, and where it came from. The first layer is the strongest."""
    values: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for layer in reversed(layers):
        outdated: tuple[str, ...] = ()
        if any(layer.values.get(name) for name in _OUTPUTS):
            outdated += _OUTPUTS
        # Otherwise `--backend gemini` would be handed the file's Ollama model and address.
        if "backend" in values and layer.values.get("backend") not in (None, values["backend"]):
            outdated += _OF_ONE_BACKEND
        servers = {**values.get("mcp_servers", {}), **layer.values.get("mcp_servers", {})}
        values = {
            name: value
            for name, value in values.items()
            if name not in outdated or sources[name] == ENVIRONMENT
        } | layer.values
        if servers:  # a workspace's servers join the others, and win by name
            values["mcp_servers"] = MappingProxyType(servers)
        sources |= dict.fromkeys(layer.values, layer.source)
    backend = values.get("backend", config.BACKEND)
    has_own_address = backend == "gemini" or (backend == "ollama" and os.environ.get("OLLAMA_HOST"))
    if has_own_address and sources.get("base_url") != FLAG:
        values.pop("base_url", None)
    if sources.get("model") == ENVIRONMENT:
        del values["model"]  # session/setup/keys.py reads it, as it may also stand in a .env
    return values, {name: sources[name] for name in values}


def _interpreter(given: str, source: str, root: Path) -> str:
    import shutil
    import subprocess

    from sandbox.python import python_in

    named = os.path.expanduser(given)
    found = python_in(named) or shutil.which(named)
    if not found:
        where = f"--python {named}" if source == FLAG else f'{source}: python = "{named}"'
        raise Stop(f"{where}: there is no such program. Give an interpreter's path.", "usage")
    found = os.path.abspath(found)
    # A pyenv or asdf shim is a shell script, which could not find its Python once confined.
    if Path(found).parent.name == "shims" and not Path(found).resolve().is_relative_to(root):
        asked = [found, "-I", "-S", "-c", "import sys; print(sys.executable)"]
        found = subprocess.run(asked, capture_output=True, text=True).stdout.strip() or found
    return found
