"""Arranges for the kernel to show a command's attempts (attempt_log.py). It works on Linux only."""

import errno
import functools
import os

from sandbox.interface import Prepared
from sandbox.places import real_paths
from sandbox.processes import Launch, Observation, WatchedWrites
from sandbox.seccomp.filters import ALLOW, NOTIFY, Argument, Rule, build_filter, fail_with
from sandbox.seccomp.syscalls import this_processor

_SIGCHLD = 17
_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_O_PATH = 0o10000000  # asks for a mere handle, as bubblewrap does hundreds of times
_FROM_CURRENT_FOLDER = Argument(0, _AT_FDCWD)
_ALWAYS = [Rule(NOTIFY)]
_UNLESS_WALKING = [Rule(NOTIFY, [_FROM_CURRENT_FOLDER])]

# A stopped call takes some ten times as long. So two kinds pass unseen, which programs make by the
# thousand as they walk a tree: those that start from an open folder, and those that follow no link.
OBSERVED_CALLS = {
    **dict.fromkeys(("open", "creat", "stat", "access", "chdir", "execve", "connect"), _ALWAYS),
    **dict.fromkeys(("mkdir", "rmdir", "unlink", "rename"), _ALWAYS),
    **dict.fromkeys(("faccessat", "faccessat2"), _UNLESS_WALKING),
    **dict.fromkeys(("mkdirat", "unlinkat", "renameat", "renameat2"), _UNLESS_WALKING),
    "openat": [Rule(NOTIFY, [_FROM_CURRENT_FOLDER, Argument(2, 0, _O_PATH)])],
    "rt_sigaction": [Rule(NOTIFY, [Argument(0, _SIGCHLD)])],  # for interruptions.py
    "newfstatat": [Rule(NOTIFY, [_FROM_CURRENT_FOLDER, Argument(3, 0, _AT_SYMLINK_NOFOLLOW)])],
    "statx": [Rule(NOTIFY, [_FROM_CURRENT_FOLDER, Argument(2, 0, _AT_SYMLINK_NOFOLLOW)])],
}


def observed(prepared: Prepared, watched: WatchedWrites | None = None) -> Launch:
    """Its launch, such that `Process.attempts` tells what the command was denied."""
    policy = prepared.policy
    processor = this_processor()
    if policy is None or processor is None:
        return prepared.launch
    private = {mount.source: mount.place for mount in prepared.private_folders}
    if policy.private:
        private.setdefault(str(policy.private.home), os.path.realpath(os.path.expanduser("~")))
    shown = [(each.place, each.is_writable) for each in policy.substitutes]
    if prepared.private_folders:  # only a sandbox that can mount shows views in place
        shown += [(str(each.real), each.is_writable) for each in policy.repositories]
    changeable = [place for place, is_writable in shown if is_writable]
    if policy.throwaway:
        changeable.append(str(policy.workspace))
    places = {
        "read": real_paths([*policy.read, *(place for place, _ in shown)]),
        "write": real_paths([*policy.write, *changeable]),
        "read_only": [place for place in policy.read_only if place not in changeable],
        "hide": list(policy.hide),
        "mounted": [mount.place for mount in prepared.private_folders],
    }
    moved = {policy.moved.place: policy.moved.source} if policy.moved else {}
    observation = Observation(_filter(bool(watched)), processor.numbers, places, private, moved)
    return prepared.launch._replace(observation=observation, watched_writes=watched)


@functools.cache
def _filter(watches_writes: bool) -> bytes:
    processor = this_processor()
    assert processor
    if not watches_writes:
        return build_filter(processor, OBSERVED_CALLS, unknown=ALLOW)
    from sandbox.seccomp.write_reporter import CHANGING_CALLS, WRITING_FLAGS

    rules = OBSERVED_CALLS | dict.fromkeys(CHANGING_CALLS, _ALWAYS)
    writing = [Rule(NOTIFY, [Argument(2, flag, flag)]) for flag in WRITING_FLAGS]
    rules["openat"] = writing + OBSERVED_CALLS["openat"]
    # It would change files unseen. Programs take it for missing, as they do in Docker.
    rules["io_uring_setup"] = [Rule(fail_with(errno.ENOSYS))]
    return build_filter(processor, rules, unknown=ALLOW)
