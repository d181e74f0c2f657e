"""Settles what flags, environment and config.py say, and refuses what cannot work."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import config
from cli.flags import Arguments
from runs.saved.state_folder import StateFolder, state_home
from runs.settings import Settings
from runs.stop import Stop
from workspace.errors import ToolError
from workspace.files.text import decode, normalise
from workspace.paths import root_of
from workspace.sandbox.python import python_in

PROGRAM_FOLDER = Path(__file__).resolve().parent.parent


def settle(arguments: Arguments) -> Settings:
    """A flag wins over the environment, and the environment over config.py."""
    given = arguments.given
    tools = given.get("tools") or (config.WORKSPACE_TOOLS if "workspace" in given else config.TOOLS)
    usual_workspace = config.OPS_WORKING_DIR if tools == "ops" else config.WORKING_DIR
    workspace = os.path.expanduser(given.get("workspace", usual_workspace))
    return Settings(
        workspace=workspace,
        is_own_project="workspace" in given,
        state_home=state_home(),
        tools=tools,
        check=given.get("check"),
        tests=given.get("tests"),
        protect=tuple(given.get("protect", ())),
        max_iterations=given.get("max_iterations"),
        max_seconds=given.get("max_seconds", config.MAX_SECONDS),
        max_tokens=given.get("max_tokens", config.MAX_TOKENS),
        backend=given.get("backend") or os.environ.get("CORRAL_BACKEND") or config.BACKEND,
        model=given.get("model"),
        base_url=given.get("base_url"),
        context_tokens=given.get("context_tokens"),
        request_seconds=given.get("request_seconds"),
        approve=given.get("approve", config.APPROVE),
        sandbox=given.get("sandbox", config.SANDBOX),
        python=_interpreter(given["python"], root_of(workspace)) if "python" in given else None,
        script_seconds=given.get("script_seconds"),
        allow_network=given.get("allow_network", False),
        allow_read=tuple(given.get("allow_read", ())),
        allow_write=tuple(given.get("allow_write", ())),
        allow_host=tuple(given.get("allow_host", ())),
        pass_env=tuple(given.get("pass_env", ())),
        stream=not (arguments.json or arguments.quiet) and sys.stdout.isatty(),
    )


def checked_root(settings: Settings) -> Path:
    """The workspace's real path. A folder that is missing or too wide is refused."""
    named, is_ops = settings.workspace, settings.tools == "ops"
    if not os.path.isdir(named):
        if settings.is_own_project:
            raise Stop(f"-C {named}: there is no such folder.", "usage")
        if is_ops:
            samples = PROGRAM_FOLDER / "runbooks"
            remedy = f"Put your runbooks there, or try -C {samples}"
            raise Stop(f"there is no {config.OPS_WORKING_DIR}. {remedy}")
        raise Stop(f"there is no {named} here. Use -C . to work in this folder, or try --demo.")
    root = root_of(named)
    if root_of(os.path.expanduser("~")).is_relative_to(root) or root == root.parent:
        what = "the root folder" if root == root.parent else "or holds your home folder"
        raise Stop(f"{root} is {what}, too wide a workspace. Name a project with -C.", "usage")
    is_installed = PROGRAM_FOLDER.parent.name in ("site-packages", "dist-packages")
    if is_installed and root.is_relative_to(PROGRAM_FOLDER) and not is_ops:
        raise Stop(f"{root} is part of Corral's installation. Work on a copy of it.", "usage")
    return root


def state_for(settings: Settings) -> StateFolder:
    root, home = checked_root(settings), settings.state_home
    if home.is_relative_to(root) or root.is_relative_to(home / "workspaces"):
        raise Stop(f"the state folder {home} overlaps the workspace. Set CORRAL_HOME elsewhere.")
    return StateFolder(root, home)


def prompt_text(prompt: str | None) -> str | None:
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


def _interpreter(given: str, root: Path) -> str:
    named = os.path.expanduser(given)
    found = python_in(named) or shutil.which(named)
    if not found:
        raise Stop(
            f"--python {named}: there is no such program. Give an interpreter's path.", "usage"
        )
    found = os.path.abspath(found)
    # A pyenv or asdf shim is a shell script, which could not find its Python once confined.
    if Path(found).parent.name == "shims" and not Path(found).resolve().is_relative_to(root):
        asked = [found, "-I", "-S", "-c", "import sys; print(sys.executable)"]
        found = subprocess.run(asked, capture_output=True, text=True).stdout.strip() or found
    return found
