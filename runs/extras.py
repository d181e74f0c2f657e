"""The optional packages, which only those who use MCP or an editor need."""

import importlib.util
import os
import sys
from pathlib import Path

from runs.stop import Stop
from workspace.quoting import command_of
from workspace.user_folders import PROGRAM_FOLDER

_REQUIREMENTS = {"mcp": "mcp>=2.4.1,<3", "acp": "agent-client-protocol>=1.1,<2"}


def require_extra(name: str) -> None:
    if advice := missing_extra(name):
        raise Stop(f"--{name} {advice}")


def missing_extra(name: str) -> str:
    """How to install it, or "" if it is there. Each extra brings a module of its own name."""
    found = importlib.util.find_spec(name)
    if found and found.origin:  # a mere folder of that name has no origin
        return ""
    return f"needs the extra `{name}`. Install it with: {_install_command(name)}"


def _install_command(name: str) -> str:
    settings = Path(sys.prefix, "pyvenv.cfg")
    is_uvs = os.path.isfile(settings) and "\nuv = " in settings.read_text(errors="replace")
    if is_uvs and (PROGRAM_FOLDER / "uv.lock").exists():
        words = ["uv", "sync", "--project", str(PROGRAM_FOLDER), "--inexact", "--extra", name]
    elif is_uvs:
        words = ["uv", "pip", "install", "--python", sys.executable, _REQUIREMENTS[name]]
    else:
        words = [sys.executable, "-m", "pip", "install", _REQUIREMENTS[name]]
    return command_of(words)
