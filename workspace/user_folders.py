"""Where the user keeps their own settings, keys and instructions for Corral."""

import os
from pathlib import Path


def config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "corral")
