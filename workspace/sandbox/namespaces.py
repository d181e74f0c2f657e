"""Finishes a bubblewrap sandbox from outside, before its command starts.

It mounts what bubblewrap cannot, or only slowly, and opens the ports on which Corral will listen.
The supervisor runs this in a child process, so it imports little.
"""

import _socket
import ctypes
import os
import sys

_NS_GET_USERNS = 0xB701
_READ_ONLY, _REMOUNT, _BIND = 1, 32, 4096
_KEPT_FLAGS = 2 | 4 | 8 | 1024 | 2048  # nosuid, nodev, noexec, noatime and nodiratime


def finish(
    pid: int,
    channel: int,
    overlays: list[tuple[str, ...]],
    binds: list[tuple[str, str, bool]],
    ports: list[int],
) -> None:
    assert sys.platform == "linux"
    libc = ctypes.CDLL(None, use_errno=True)

    def checked(result: int, subject: str) -> int:
        if result < 0:
            raise OSError(ctypes.get_errno(), f"{subject}: {os.strerror(ctypes.get_errno())}")
        return result

    def mount(source: str, place: str, kind: bytes | None, flags: int, options: str = "") -> None:
        words = os.fsencode(source), os.fsencode(place), kind, ctypes.c_ulong(flags)
        checked(libc.mount(*words, os.fsencode(options)), place)

    mounts, network = (os.open(f"/proc/{pid}/ns/{name}", os.O_RDONLY) for name in ("mnt", "net"))
    libc.setns(libc.ioctl(mounts, _NS_GET_USERNS), 0)  # root may have made no user namespace
    if ports:
        checked(libc.setns(network, 0), "its network")
        _send_listeners(channel, ports)
    if overlays or binds:
        checked(libc.setns(mounts, 0), "its mounts")
    for place, *layers in overlays:
        for folder in layers[1:]:
            os.makedirs(folder, exist_ok=True)
        lower, upper, work = (_escaped(folder) for folder in layers)
        # Without "volatile", each command would end by flushing the whole disk.
        options = f"lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile"
        mount("overlay", place, b"overlay", 0, options)
    for source, place, is_writable in binds:
        if os.path.lexists(place):  # an overlay may have removed it
            mount(source, place, None, _BIND)
            if not is_writable:
                kept = os.statvfs(place).f_flag & _KEPT_FLAGS  # the kernel refuses to drop these
                mount("", place, None, _REMOUNT | _BIND | _READ_ONLY | kept)


def _escaped(path: str) -> str:
    return path.replace("\\", "\\\\").replace(",", "\\,").replace(":", "\\:")


def _send_listeners(channel: int, ports: list[int]) -> None:
    """A socket stays in the network where it was made, whichever process then holds it."""
    sender = _socket.socket(fileno=channel)
    for port in ports:
        try:
            listener = _socket.socket(_socket.AF_INET6)
            listener.setsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY, 0)
        except OSError:
            listener = _socket.socket(_socket.AF_INET)
        listener.bind(("", port))  # this network has only its loopback
        listener.listen(128)
        descriptor = listener.fileno().to_bytes(4, sys.byteorder)
        sender.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
    sender.detach()
