"""Puts Corral's calls, results and messages as Claude Code would, since hooks look for those."""

import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from runs.tool_result import ToolResult
from workspace.errors import ToolError
from workspace.paths import resolve, root_of
from workspace.quoting import command_of

if TYPE_CHECKING:
    from google.genai import types

# Each tool's name there, and that of each argument which differs.
_TOOLS: dict[str, tuple[str, dict[str, str]]] = {
    "run_command": ("Bash", {"background": "run_in_background"}),
    "edit_file": ("Edit", {"old_text": "old_string", "new_text": "new_string"}),
    "write_file": ("Write", {}),
    "get_file_content": ("Read", {}),
    "search_files": ("Grep", {"directory": "path", "ignore_case": "-i", "context": "-C"}),
    "get_files_info": ("Glob", {"directory": "path"}),
    "fetch_url": ("WebFetch", {}),
    "read_skill": ("Skill", {"name": "skill"}),
}


class ClaudeCall(NamedTuple):
    name: str
    input: dict[str, Any]


def as_claude_call(tool: str, args: Mapping[str, Any], directory: str) -> ClaudeCall:
    if tool == "run_python_file":
        words = ["python", args["file_path"], *(args.get("args") or ())]
        return ClaudeCall("Bash", {"command": command_of(words)})
    if tool not in _TOOLS:
        return ClaudeCall(tool, dict(args))
    name, renamed = _TOOLS[tool]
    given = {renamed.get(key, key): value for key, value in args.items() if value is not None}
    for key in given.keys() & {"file_path", "path"} if name != "Skill" else ():
        given[key] = _whole_path(directory, given[key])
    if "seconds" in given:
        given["timeout"] = given.pop("seconds") * 1000
    if name == "Read":
        given.pop("offset", None)  # ours counts characters
        if "end_line" in given:
            given["limit"] = given.pop("end_line") - given.get("start_line", 1) + 1
        if "start_line" in given:
            given["offset"] = given.pop("start_line")
    if name == "Grep" and not given.get("pattern"):
        name = "Glob"
    if name == "Glob":
        given["pattern"] = given.pop("glob", "*")
    return ClaudeCall(name, given)


def from_claude_input(tool: str, call: ClaudeCall) -> dict[str, Any]:
    """The arguments that a hook's `updatedInput` stands for."""
    if tool == "run_python_file":
        raise ToolError("A hook wants to change this call, which needs --tools full")
    if tool not in _TOOLS:
        return call.input
    ours = {theirs: name for name, theirs in _TOOLS[tool][1].items()}
    args = {ours.get(key, key): value for key, value in call.input.items() if key != "description"}
    if isinstance(args.get("timeout"), int | float):
        args["seconds"] = max(1, int(args.pop("timeout") // 1000))
    if call.name == "Read" and "offset" in args:
        args["start_line"] = args.pop("offset")
    if call.name == "Read" and isinstance(args.get("limit"), int):
        args["end_line"] = int(args.get("start_line", 1)) + args.pop("limit") - 1
    if call.name == "Glob" and (pattern := args.pop("pattern", "")) and tool == "search_files":
        args["glob"] = pattern
    return args


def as_claude_response(call: ClaudeCall, result: ToolResult) -> dict[str, Any]:
    if call.name == "Bash":
        return {"stdout": result.text, "stderr": "", "interrupted": False}
    response = {"success": True, "content": result.text}
    if "file_path" in call.input:
        response["filePath"] = call.input["file_path"]
    return response


def as_claude_transcript(messages: Sequence["types.Content"], directory: str) -> str:
    """One JSON object a line, with each message's text, calls and results."""
    lines = []
    for message in messages:
        role = "assistant" if message.role == "model" else "user"
        blocks = [block for part in message.parts or () if (block := _block(part, directory))]
        lines.append(json.dumps({"type": role, "message": {"role": role, "content": blocks}}))
    return "".join(f"{line}\n" for line in lines)


def _block(part: "types.Part", directory: str) -> dict[str, Any]:
    if call := part.function_call:
        theirs = ClaudeCall(call.name or "", call.args or {})
        with contextlib.suppress(TypeError, KeyError):  # the model gave wrong arguments
            theirs = as_claude_call(theirs.name, theirs.input, directory)
        return {"type": "tool_use", "id": call.id, "name": theirs.name, "input": theirs.input}
    if response := part.function_response:
        text = "\n".join(map(str, (response.response or {}).values()))
        return {"type": "tool_result", "tool_use_id": response.id, "content": text}
    return {"type": "text", "text": part.text} if part.text and not part.thought else {}


def _whole_path(directory: str, path: str) -> str:
    """The place that the tool will use, so that a link or an odd spelling fools no hook."""
    try:
        return str(resolve(directory, path, "read"))
    except (ToolError, OSError, ValueError) as refusal:
        return str(getattr(refusal, "place", os.path.normpath(root_of(directory) / path)))
