"""Settles what flags, environment and config.py say, and refuses what cannot work."""

import os
import sys
from pathlib import Path

import config
from cli.flags import Options
from runs.state import State, state_home
from runs.stop import Stop
from workspace.errors import ToolError
from workspace.line_ends import normalise
from workspace.paths import root_of
from workspace.text import decode

PROGRAM_FOLDER = Path(__file__).resolve().parent.parent


def tool_set(options: Options) -> str:
    return str(options.tools or (config.WORKSPACE_TOOLS if options.workspace else config.TOOLS))


def working_directory(options: Options) -> str:
    is_ops = tool_set(options) == "ops"
    named = options.workspace or (config.OPS_WORKING_DIR if is_ops else config.WORKING_DIR)
    folder = os.path.expanduser(named)
    if not os.path.isdir(folder):
        if options.workspace:
            raise Stop(f"-C {named}: there is no such folder.", "usage")
        if is_ops:
            samples = PROGRAM_FOLDER / "runbooks"
            raise Stop(f"there is no {named}. Put your runbooks there, or try -C {samples}")
        raise Stop(f"there is no {named} here. Use -C . to work in this folder, or try --demo.")
    root = root_of(folder)
    if root_of(os.path.expanduser("~")).is_relative_to(root) or root == root.parent:
        what = "the root folder" if root == root.parent else "or holds your home folder"
        raise Stop(f"{root} is {what}, too wide a workspace. Name a project with -C.", "usage")
    is_installed = PROGRAM_FOLDER.parent.name in ("site-packages", "dist-packages")
    if is_installed and root.is_relative_to(PROGRAM_FOLDER) and not is_ops:
        raise Stop(f"{root} is part of Corral's installation. Work on a copy of it.", "usage")
    return folder


def state_for(folder: str) -> State:
    root, home = root_of(folder), state_home()
    if home.is_relative_to(root) or root.is_relative_to(home / "workspaces"):
        raise Stop(f"the state folder {home} overlaps the workspace. Set CORRAL_HOME elsewhere.")
    return State(root, home)


def backend_name(options: Options) -> str:
    name = options.backend or os.environ.get("CORRAL_BACKEND") or config.BACKEND
    if name not in ("gemini", "ollama"):
        raise Stop(f'CORRAL_BACKEND is "{name}". Set it to gemini or ollama.', "usage")
    if options.base_url and name == "gemini":
        raise Stop(
            "--base-url needs --backend ollama. For Gemini, set GOOGLE_GEMINI_BASE_URL.", "usage"
        )
    return str(name)


def prompt_text(options: Options) -> str | None:
    prompt: str | None = options.prompt
    if prompt == "-":
        data = sys.stdin.buffer.read(4 * config.MAX_PROMPT_CHARS + 4) if sys.stdin else b""
        try:
            prompt = normalise(decode(data)[0]).strip()
        except ToolError:
            raise Stop("standard input is not text. Send the prompt as text.", "usage") from None
    return None if prompt is None else checked_prompt(prompt)


def checked_prompt(prompt: str) -> str:
    if not prompt.strip():
        raise Stop("the prompt is empty. Say what you want done.", "usage")
    if len(prompt) > config.MAX_PROMPT_CHARS:
        limit = f"the prompt is over {config.MAX_PROMPT_CHARS} characters"
        raise Stop(f"{limit}. Put the text in a file, and name that.", "usage")
    return prompt.encode(errors="replace").decode()
