"""Where the user's settings, keys and instructions for Corral are, and where its state is."""

import os
from pathlib import Path

PROGRAM_FOLDER = Path(__file__).resolve().parent.parent


def state_home() -> Path:
    base = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    home = os.environ.get("CORRAL_HOME") or os.path.join(base, "corral")
    return Path(os.path.realpath(os.path.expanduser(home)))


def config_folder() -> Path:
    return Path(os.path.expanduser(os.environ.get("XDG_CONFIG_HOME") or "~/.config"), "corral")


def claude_folder() -> Path:
    """Where Claude Code keeps the user's own."""
    return Path(os.path.expanduser(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"))
