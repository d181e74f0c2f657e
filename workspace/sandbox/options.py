"""What the user has decided about commands."""

from typing import NamedTuple


class CommandOptions(NamedTuple):
    """Each field is named after its flag. None stands for the default in config.py."""

    python: str | None = None
    script_seconds: float | None = None
    sandbox: str | None = None
    allow_network: bool = False
    pass_env: tuple[str, ...] = ()
