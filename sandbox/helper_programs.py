"""Corral's own small programs, which run in a Python of their own."""

import os
import sys

from workspace.user_folders import PROGRAM_FOLDER

# Read at start-up. If Corral lies in the workspace, a command could change these files later.
OWN_PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
HELPER_SOURCES = {
    name: (PROGRAM_FOLDER / f"{name}.py").read_text(encoding="utf-8")
    for name in (
        "sandbox/supervisor",
        "sandbox/cache_mirror",
        "sandbox/bubblewrap/namespaces",
        "sandbox/seccomp/listener",
        "sandbox/seccomp/attempt_writer",
        "sandbox/seccomp/interruptions",
        "sandbox/seccomp/write_reporter",
        "sandbox/seccomp/observer",
        "sandbox/landlock/restrict",
        "sandbox/landlock/lookup",
        "sandbox/landlock/guard",
        "sandbox/landlock/waiting",
        "sandbox/landlock/file_calls",
        "sandbox/landlock/own_servers",
        "sandbox/landlock/socket_calls",
        "sandbox/landlock/broker",
        "sandbox/landlock/brokered",
    )
}


def helper_command(name: str) -> list[str]:
    return [OWN_PYTHON, "-I", "-S", "-c", HELPER_SOURCES[name]]
