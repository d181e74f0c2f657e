"""Refuses settings that cannot work, before a request is spent."""

import os

from runs.settings import Settings
from runs.stop import Stop
from sandbox.commands import Commands
from sandbox.hosts import parse_host
from sandbox.options import problem_with_host, problem_with_place
from workspace.paths import root_of
from workspace.repository import is_in_git_folder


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
        from mcp_tools.specs import servers_for
        from runs.extras import require_extra

        servers_for(settings)  # it refuses a file that cannot be read
        require_extra("mcp")
    for line in settings.check or ():
        from check.check import Check, refuse_if_it_cannot_start

        check = Check.parse(line, settings.folder)
        commands = Commands(settings.command_options())
        refuse_if_it_cannot_start(check, root_of(settings.folder), commands)
