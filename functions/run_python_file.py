from google.genai import types

from functions.run_command import result_of
from functions.tool import FILE_PATH, Effect, tool
from runs.run import Run
from runs.tool_result import ToolResult
from workspace.errors import ToolError
from workspace.paths import resolve, root_of, suggestion
from workspace.wording import list_names

schema_run_python_file = types.FunctionDeclaration(
    name="run_python_file",
    description="Run a Python file with optional command-line arguments, and get its output.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "file_path": FILE_PATH,
            "args": types.Schema(type=types.Type.ARRAY, items=types.Schema(type=types.Type.STRING)),
        },
        required=["file_path"],
    ),
)


@tool(schema_run_python_file, Effect.GATED, "execute")
def run_python_file(
    working_directory: str, file_path: str, args: list[str] | None = None, *, run: Run
) -> ToolResult:
    root = root_of(working_directory)
    arguments = [_script(working_directory, file_path, run), *(args or [])]
    # Runs `python ARGUMENTS` once approved: confined, with a time limit, and recorded for undo.
    outcome = run.scripts.run(root, arguments, run.gate, run.budget.allow)
    return result_of(outcome, root, run)


def _script(working_directory: str, file_path: str, run: Run) -> str:
    root = root_of(working_directory)
    # Refuses a path outside the workspace, and one that the user has closed.
    path = resolve(working_directory, file_path, "execute", rules=run.file_rules)
    if not path.is_file():
        hint = suggestion(working_directory, path)
        if not hint and (scripts := sorted(each.name for each in root.glob("*.py"))):
            hint = f". Scripts: {list_names(scripts)}"
        raise ToolError(f'"{file_path}" does not exist or is not a regular file{hint}')
    if path.suffix.lower() != ".py":
        raise ToolError(f'"{file_path}" is not a Python file')
    name = str(path.relative_to(root))
    return f"./{name}" if name.startswith("-") else name  # or Python would take it for an option
