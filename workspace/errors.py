"""The failure that the model can mend."""


class ToolError(Exception):
    """Goes back to the model as a tool result, behind "Error: "."""


class Denied(ToolError):
    """The person has refused the call, or could not be asked."""
