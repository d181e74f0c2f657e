"""Where the user keeps their own settings, keys and instructions for Corral."""

import os
from pathlib import Path

PROGRAM_FOLDER = Path(__file__).resolve().parent.parent


def config_folder() -> Path:
    return Path(os.path.expanduser(os.environ.get("XDG_CONFIG_HOME") or "~/.config"), "corral")


def claude_folder() -> Path:
    """Where Claude Code keeps the user's own."""
    return Path(os.path.expanduser(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"))
