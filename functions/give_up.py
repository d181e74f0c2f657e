from google.genai import types

from functions.tool import Effect, tool
from runs.run import Run
from runs.stop import Stop
from runs.tool_result import ToolResult
from workspace.errors import ToolError

schema_give_up = types.FunctionDeclaration(
    name="give_up",
    description="End the task as not done, if the check cannot be passed honestly: for example, "
    "if the tests contradict each other or the task. That is better than gaming the check.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={"reason": types.Schema(type=types.Type.STRING, description="For the user")},
        required=["reason"],
    ),
)


@tool(schema_give_up, Effect.READS)
def give_up(working_directory: str, reason: str, *, run: Run) -> ToolResult:
    if not reason.strip():
        raise ToolError("Give the reason, so that the user knows what to do next")
    run.task.ending = Stop(f"the model gave up: {reason.strip()}", "gave_up")
    return ToolResult("The user has been told your reason.", summary="gave up")
