"""The failure that the model can mend."""


class ToolError(Exception):
    """Goes back to the model as a tool result, behind "Error: "."""
