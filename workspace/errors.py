"""The failure that the model can mend."""

from pathlib import Path


class ToolError(Exception):
    """Goes back to the model as a tool result, behind "Error: "."""


class Denied(ToolError):
    """The person has refused the call, or could not be asked."""


class Closed(ToolError):
    """A path that only the person can open: one outside the workspace, or a secret file."""

    def __init__(self, message: str, place: Path) -> None:
        super().__init__(message)
        self.place = place
