"""Says why a place or a host cannot be opened to commands."""

import os
from pathlib import Path

from sandbox.grants import follow_links, is_within
from sandbox.hosts import parse_host
from workspace.paths import root_of
from workspace.user_folders import config_folder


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
