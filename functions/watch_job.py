from google.genai import types

from functions.run_command import result_of, time_limits
from functions.tool import Effect, tool
from runs.run import Run
from runs.tool_result import ToolResult
from workspace.errors import ToolError
from workspace.paths import root_of

JOB_WAIT_SECONDS = 30  # of watch_job, unless the model asks for more

schema_watch_job = types.FunctionDeclaration(
    name="watch_job",
    description="Wait for a job's end, or a background one's new output; or stop it.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "job": types.Schema(type=types.Type.INTEGER),
            "seconds": types.Schema(
                type=types.Type.INTEGER,
                description=f"The longest wait. Default: {JOB_WAIT_SECONDS}",
            ),
            "stop": types.Schema(type=types.Type.BOOLEAN),
        },
        required=["job"],
    ),
)


@tool(schema_watch_job, Effect.CONFINED, "execute")
def watch_job(
    working_directory: str, job: int, seconds: int | None = None, stop: bool = False, *, run: Run
) -> ToolResult:
    if seconds is not None and seconds < 0:
        raise ToolError("seconds cannot be negative")
    wait = min(JOB_WAIT_SECONDS if seconds is None else seconds, time_limits(run)[1])
    root = root_of(working_directory)
    outcome = run.scripts.watch_job(job, run.budget.allow(wait), run.gate, stop)
    has_waited = wait > 0 and run.scripts.jobs.get(job).is_running
    return result_of(outcome, root, run)._replace(has_waited=has_waited)
