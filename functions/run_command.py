import os
from pathlib import Path

from google.genai import types

import config
from functions.tool import Effect, tool
from runs.run import Run
from runs.tool_result import ToolResult
from sandbox.output import Outcome, with_notes
from workspace.errors import ToolError
from workspace.paths import root_of


def time_limits(run: Run | None = None) -> tuple[float, float]:
    """The usual time limit, and the most that the model can ask for."""
    most = (run and run.scripts.options.script_seconds) or config.MAX_COMMAND_SECONDS
    return min(config.COMMAND_SECONDS, most), most


def schema_for(run: Run | None = None) -> types.FunctionDeclaration:
    usual, most = time_limits(run)
    shell = "cmd.exe" if os.name == "nt" else "shell"
    users_limit = run.scripts.options.script_seconds if run else None
    afterwards = f"It is stopped at {most:g}" if users_limit else "Then it goes on as a job"
    return types.FunctionDeclaration(
        name="run_command",
        description=f"Run a {shell} command in the project folder, with no input, "
        "and get its output. For tests, builds, git, servers, and moving or deleting files.",
        parameters=types.Schema(
            type=types.Type.OBJECT,
            properties={
                "command": types.Schema(type=types.Type.STRING),
                "seconds": types.Schema(
                    type=types.Type.INTEGER,
                    description=f"Default: {usual:g}; at most {most:g}. {afterwards}",
                ),
                "background": types.Schema(
                    type=types.Type.BOOLEAN,
                    description="For a server or a watcher: run it as a job",
                ),
            },
            required=["command"],
        ),
    )


schema_run_command = schema_for()


@tool(schema_run_command, Effect.CONFINED, "execute")
def run_command(
    working_directory: str,
    command: str,
    seconds: int | None = None,
    background: bool = False,
    *,
    run: Run,
) -> ToolResult:
    if not command.strip():
        raise ToolError("The command is empty")
    if seconds is not None and seconds < 0:
        raise ToolError("seconds cannot be negative")
    usual, most = time_limits(run)
    limit = min(seconds or usual, most)
    root = root_of(working_directory)

    outcome = run.scripts.run(
        root,
        command,
        run.gate,
        run.budget.allow,
        limit,
        run.read_only,
        background,
        may_outlast=True,
    )
    result = result_of(outcome, root, run)
    if outcome.has_timed_out and run.scripts.options.script_seconds:
        advice = "It was stopped at the user's limit. With background, a command has none"
        return result._replace(text=f"{result.text.rstrip()}\n[{advice}]")
    return result


def result_of(outcome: Outcome, root: Path, run: Run) -> ToolResult:
    text, notes = run.scripts.report_in_parts(root, outcome, run.masker)
    result = ToolResult.of_command(with_notes(text, notes), outcome.code)
    result = result._replace(output_lines=text.rstrip("\n").count("\n") + 1)
    if outcome.job:  # its note starts with the job's state
        return result._replace(summary=outcome.job.partition(". ")[0], failed=bool(outcome.code))
    return result
