import shlex

from google.genai import types

import config
from functions.tool import Effect, tool
from runs.run import Run
from runs.tool_result import ToolResult
from sandbox.environment import named_variables
from sandbox.processes import Launch, run_process
from workspace.errors import ToolError
from workspace.ops.allowed_commands import USAGES, checked_words
from workspace.paths import root_of
from workspace.trusted_programs import find_program, trusted_path

SHELL_VARIABLES = ("KUBECONFIG", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")

schema_run_shell = types.FunctionDeclaration(
    name="run_shell",
    description=f"Check this machine with one of these commands: {USAGES}",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "cmd": types.Schema(
                type=types.Type.STRING, description="One allowed command, such as df -h"
            )
        },
        required=["cmd"],
    ),
)


@tool(schema_run_shell, Effect.READS, "execute")
def run_shell(working_directory: str, cmd: str, *, run: Run) -> ToolResult:
    root = root_of(working_directory)
    words = checked_words(cmd)
    program = find_program(words[0], root)
    if program is None:
        raise ToolError(f'"{words[0]}" is not installed on this machine (not found on PATH)')

    run.gate.approve_command(shlex.join(words))
    environment = named_variables(
        [*config.SCRIPT_VARIABLES, *SHELL_VARIABLES, *run.scripts.options.pass_env]
    )
    launch = Launch([program, *words[1:]], root.anchor, environment | {"PATH": trusted_path(root)})
    outcome = run_process(launch, run.budget.allow(config.SHELL_SECONDS), run.gate.watch)
    return ToolResult.of_command(outcome.report(config.MAX_SHELL_CHARS, run.masker), outcome.code)
