"""Finds the servers on a Mac that are not the commands' own."""

import os
import re
import subprocess

_NETSTAT = ("/usr/sbin/netstat", "-an", "-p", "tcp")
_LSOF = ("/usr/sbin/lsof", "-nP", "-iTCP", "-sTCP:LISTEN", "-Fpn")  # only the user's processes
_PS = ("/bin/ps", "-axo", "pid=,ppid=")
_SECONDS = 10


def ports_of_others(has_jobs: bool) -> set[int] | None:
    """None if they cannot be listed."""
    table = _output_of(_NETSTAT)
    if "Proto" not in table:
        return None
    ports = {
        int(port) for port in re.findall(r"(?m)^tcp\S*(?: +\d+){2} +\S+\.(\d+) .*LISTEN", table)
    }
    return ports - _ports_of_jobs() if has_jobs else ports


def _ports_of_jobs() -> set[int]:
    """Each job is a session, whose leader is a child of ours: its supervisor."""
    pairs = (line.split() for line in _output_of(_PS).splitlines())
    supervisors = {int(pid) for pid, parent in pairs if int(parent) == os.getpid()}
    ours: set[int] = set()
    others: set[int] = set()
    ports = others
    for line in _output_of(_LSOF).splitlines():
        if line.startswith("p"):
            ports = ours if _session_of(int(line[1:])) in supervisors else others
        elif line.startswith("n"):
            ports.add(int(line.rpartition(":")[2]))
    return ours - others


def _session_of(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except OSError:
        return None


def _output_of(command: tuple[str, ...]) -> str:
    try:
        ran = subprocess.run(command, capture_output=True, timeout=_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return ran.stdout.decode(errors="replace")
