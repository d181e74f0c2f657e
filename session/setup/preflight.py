"""Refuses settings that cannot work, before a request is spent."""

import os
from pathlib import Path

from runs.saved.state_folder import StateFolder
from runs.stop import Stop
from session.setup.settings import Settings
from workspace.git.views import Views
from workspace.paths import root_of
from workspace.repository import is_in_git_folder
from workspace.sandbox.commands import Commands
from workspace.sandbox.grants import follow_links, is_within
from workspace.sandbox.hosts import parse_host
from workspace.sandbox.options import CommandOptions
from workspace.user_folders import config_folder


def commands_for(
    settings: Settings, state: StateFolder | None = None, git: Views | None = None
) -> Commands:
    """With no state folder, no cache lasts. With no views, git's folders are read-only."""
    shared = set(CommandOptions._fields) & set(Settings._fields)
    options = CommandOptions(**{name: getattr(settings, name) for name in shared})
    return Commands(
        options._replace(
            allow_read=tuple(map(os.path.expanduser, options.allow_read)),
            allow_write=tuple(map(os.path.expanduser, options.allow_write)),
            cache=state.folder / "cache" if state else None,
            git=git,
        )
    )


def refuse_bad_options(settings: Settings) -> None:
    root = root_of(settings.workspace)
    for flag, paths in (
        ("--allow-read", settings.allow_read),
        ("--allow-write", settings.allow_write),
    ):
        for path in paths:
            if problem := problem_with_place(path, root, settings.state_home):
                raise Stop(f"{flag} {path}: {problem}", "usage")
    for path in settings.allow_write:
        if is_in_git_folder(root_of(os.path.expanduser(path)), root):
            raise Stop(f"--allow-write {path}: that is git's own. Use --allow-git.", "usage")
    for host in settings.allow_host:
        if problem := problem_with_host(host):
            raise Stop(f"--allow-host {host}: {problem}", "usage")
        if (named := parse_host(host)).is_this_machine and named.port in settings.publish:
            both = f"--publish {named.port} and --allow-host {host}"
            raise Stop(f"{both} would lead that port to itself. Give one of them.", "usage")
    if settings.mcp:
        from session.mcp.servers import servers_for
        from session.setup.extras import require_extra

        servers_for(settings)  # it refuses a file that cannot be read
        require_extra("mcp")
    if settings.check:
        from session.check.check import Check, refuse_if_it_cannot_start

        check = Check.parse(settings.check, settings.workspace)
        refuse_if_it_cannot_start(check, root, commands_for(settings))


def problem_with_place(path: str, root: Path, state_home: Path) -> str:
    full = os.path.abspath(os.path.expanduser(path))
    if "\0" in full or not os.path.exists(full):
        return "there is no such file or folder."
    real = os.path.realpath(full)
    if is_within(root_of(os.path.expanduser("~")), [real]) or is_within(real, ["/proc", "/dev"]):
        return "that is too wide. Name the one folder that is needed."
    for ours in map(os.path.realpath, (state_home, config_folder())):
        if is_within(ours, [real]) or is_within(real, [ours]):
            return f"that would open Corral's own {ours}. Name the one folder that is needed."
    if os.name != "nt" and any(is_within(link, [root]) for link in follow_links(full)[1]):
        return f"a command could point that link elsewhere. Name its target, {real}."
    return ""


def problem_with_host(text: str) -> str:
    try:
        host = parse_host(text)
    except ValueError:
        return "give one host's name alone, such as example.com or localhost:5432."
    if host.is_this_machine and host.port is None:
        return f"name the port too, such as {host}:5432."
    return ""
