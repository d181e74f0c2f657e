"""Does from outside what bubblewrap cannot do for a sandbox, or only slowly.

The supervisor runs `Entry` for each command, so this imports little.
As a helper program, it makes sockets in the commands' network: namespaces CHANNEL NETWORK
"""

import _socket
import ctypes
import os
import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NS_GET_USERNS = 0xB701
_NS_GET_PARENT = 0xB702
_NEW_USER_NAMESPACE = 0x10000000
_READ_ONLY = 1
_REMOUNT = 32
_BIND = 4096
_RECURSIVE = 16384
_KEPT_FLAGS = 2 | 4 | 8 | 1024 | 2048  # nosuid, nodev, noexec, noatime and nodiratime
_libc = ctypes.CDLL(None, use_errno=True)
# The descriptors by which bubblewrap and the waiting shell get their namespaces and pipes.
_PROCESSES = 5
_USERS = 6
_INFO = 7
_READY = 8
_GO = 9
# Runs in the sandbox. It says that it is there, and waits until the sandbox has been finished.
# The line that ends the wait is empty, or else sets the command for a spare sandbox.
_WAIT = (
    'echo >&8 && IFS= read -r corral_line <&9 && eval "$corral_line" && cd -P "$PWD" && '
    'exec "$@" 5<&- 6<&- 8>&- 9<&-'
)


class Entry:
    """supervisor.Entry says when each step runs."""

    is_wrapper = True

    def __init__(
        self, wrapper: list[str], shared: tuple[int, ...], finishing: "tuple[Any, ...]"
    ) -> None:
        """`shared` holds the arguments for `join`, and `finishing` the last ones for `finish`."""
        self._wrapper = wrapper
        self._shared = shared
        self._finishing = finishing
        self._user_namespace = 0
        self._line = ""  # for _WAIT
        self._ours: list[int] = []
        self._theirs: dict[int, int] = {}  # by the number that each gets in the command

    def before_start(self) -> None:
        if self._shared or any(self._finishing):
            info = os.pipe()
            ready = os.pipe()
            go = os.pipe()
            self._ours = [info[0], ready[0], go[1]]
            self._theirs = {_INFO: info[1], _READY: ready[1], _GO: go[0]}
        if self._shared:
            self._user_namespace = join(*self._shared)
            self._theirs[_PROCESSES] = os.dup(self._shared[0])
            self._theirs[_USERS] = os.dup(self._user_namespace)

    def enter(self, command: list[str]) -> list[str]:
        if not self._theirs:
            return [*self._wrapper, *command]
        spare = max(_GO, *self._theirs.values())
        for number, descriptor in self._theirs.items():  # out of each other's way first
            os.dup2(descriptor, spare + number, inheritable=False)
        for number in self._theirs:
            os.dup2(spare + number, number)
        program, *options = self._wrapper
        options = ["--info-fd", str(_INFO), *options]
        if self._shared:
            options = ["--pidns", str(_PROCESSES), "--userns2", str(_USERS), *options]
        return [program, *options, "/bin/sh", "-c", _WAIT, "sh", *(command or ["\n"])]

    def accepts(self, command: list[str]) -> bool:
        """For a sandbox that was entered with no command. Its shell has a line break as $1."""
        quoted = (word.replace("'", "'\\''").replace("\n", "'\"$1\"'") for word in command)
        self._line = "set -- '" + "' '".join(quoted) + "'"
        self._close_theirs()
        ready = select.poll()
        ready.register(self._ours[1], select.POLLIN)
        return ready.poll()[0][1] == select.POLLIN  # with POLLHUP, the sandbox has ended

    def after_start(self, channel: int) -> None:
        self._close_theirs()
        if self._ours and not os.fork():
            self._finish_and_exit(channel)
        for descriptor in self._ours:
            os.close(descriptor)

    def processes(self) -> list[int] | None:
        """In a shared space, orphans go to its first process and not to the supervisor."""
        if not self._user_namespace:
            return None
        pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
        return [pid for pid in pids if is_inside(pid, self._user_namespace)]

    def after_end(self) -> None:
        pass

    def _close_theirs(self) -> None:
        while self._theirs:
            os.close(self._theirs.popitem()[1])

    def _finish_and_exit(self, channel: int) -> None:
        """If this fails, the command never starts."""
        info, ready, go = self._ours
        try:
            if os.read(ready, 1):
                pid = int(os.read(info, 4096).split(b'"child-pid":')[1].split()[0].strip(b","))
                finish(pid, channel, *self._finishing)
                with open(go, "wb") as pipe:
                    pipe.write(os.fsencode(self._line + "\n"))
        except OSError as error:
            line = f"Cannot set up the confinement: {error.filename or ''} {error.strerror}\n"
            os.write(2, os.fsencode(line))
        finally:
            os._exit(0)


def join(processes: int, *others: int) -> int:
    """Enter the namespaces that commands share. Returns a new user namespace for this command.

    The user namespace marks this command's processes, and keeps other commands out of their memory.
    """
    maps = {"uid_map": f"{os.getuid()} 0 1", "setgroups": "deny", "gid_map": f"{os.getgid()} 0 1"}
    _enter_owner_of(processes)
    for namespace in others:
        _checked(_libc.setns(namespace, 0), "the shared namespaces")
    ours, theirs = _socket.socketpair()
    if not (child := os.fork()):
        ours.close()
        theirs.send(b"." if _libc.unshare(_NEW_USER_NAMESPACE) == 0 else b"!")
        theirs.recv(1)
        os._exit(0)
    try:
        ours.recv(1)
        for name, text in maps.items():
            with open(f"/proc/{child}/{name}", "wb", buffering=0) as file:
                file.write(text.encode())
        return os.open(f"/proc/{child}/ns/user", os.O_RDONLY)
    finally:
        ours.close()
        theirs.close()
        os.waitpid(child, 0)


def is_inside(pid: int, user_namespace: int) -> bool:
    """No process can leave a user namespace, but for one nested in it."""
    try:
        namespace = os.open(f"/proc/{pid}/ns/user", os.O_RDONLY)
    except OSError:
        return False
    while namespace >= 0 and not os.path.sameopenfile(namespace, user_namespace):
        inner = namespace
        namespace = _libc.ioctl(namespace, _NS_GET_PARENT)
        os.close(inner)
    if namespace >= 0:
        os.close(namespace)
    return namespace >= 0


def finish(
    pid: int,
    channel: int,
    overlays: list[tuple[str, ...]],
    binds: list[tuple[str, str, bool, int]],
    private: list[tuple[str, str]],
    ports: list[int],
) -> None:
    """Links are followed only inside the sandbox, so none that a command has left leads out."""
    mounts, network = (os.open(f"/proc/{pid}/ns/{name}", os.O_RDONLY) for name in ("mnt", "net"))
    _enter_owner_of(mounts)
    if ports:
        _checked(_libc.setns(network, 0), "its network")
    for port in ports:
        _send(channel, _listener(port))
    _checked(_libc.setns(mounts, 0), "its mounts")
    for overlay in overlays:
        _overlay(*overlay)
    for bind in binds:
        _bind(*bind)
    for folder, place in private:
        _copy_mounts(place, folder, os.stat(place).st_dev)
        _mount(folder, place, None, _BIND | _RECURSIVE)


def _overlay(place: str, lower: str, upper: str, work: str) -> None:
    for folder in (upper, work):
        os.makedirs(folder, exist_ok=True)
    layers = "lowerdir={},upperdir={},workdir={}".format(*map(_escaped, (lower, upper, work)))
    try:
        # Without "volatile", each command would end by flushing the whole disk. With an
        # index, a job and a command could not use one upper folder.
        _mount("overlay", place, b"overlay", 0, f"{layers},userxattr,volatile,index=off")
    except OSError:
        if place != lower or not os.statvfs(place).f_flag & _READ_ONLY:
            raise  # else it is a toolchain, which then stays read-only


def _bind(source: str, place: str, is_writable: bool, inode: int) -> None:
    if not (inode or os.path.lexists(place)):  # an overlay may have removed it
        return
    # A job may be renaming folders meanwhile, so the place is held, and then checked.
    os.chdir(os.path.dirname(place))
    name = os.path.basename(place)
    if inode and os.lstat(name).st_ino != inode:
        raise OSError(0, f"{place} was replaced just now. Try again")
    _mount(name if source == place else source, name, None, _BIND)
    if not is_writable:
        kept = os.statvfs(name).f_flag & _KEPT_FLAGS  # the kernel refuses to drop these
        _mount("", name, None, _REMOUNT | _BIND | _READ_ONLY | kept)


def _copy_mounts(folder: str, target: str, device: int) -> None:
    """Show in `target` all that bubblewrap has mounted and linked below `folder`."""
    for entry in os.scandir(folder):
        place = os.path.join(target, entry.name)
        link = os.readlink(entry) if entry.is_symlink() else None
        if os.path.islink(place) and os.readlink(place) != link:
            os.unlink(place)
        if link:
            if not os.path.lexists(place):
                os.symlink(link, place)
            continue
        if entry.is_dir():
            os.makedirs(place, exist_ok=True)
        elif not os.path.lexists(place):
            os.close(os.open(place, os.O_CREAT, 0o600))
        if entry.stat().st_dev == device:
            _copy_mounts(entry.path, place, device)
        else:
            _mount(entry.path, place, None, _BIND | _RECURSIVE)


def _mount(source: str, place: str, kind: bytes | None, flags: int, options: str = "") -> None:
    words = os.fsencode(source), os.fsencode(place), kind, ctypes.c_ulong(flags)
    _checked(_libc.mount(*words, os.fsencode(options)), place)


def _escaped(path: str) -> str:
    return path.replace("\\", "\\\\").replace(",", "\\,").replace(":", "\\:")


def _enter_owner_of(namespace: int) -> None:
    """This fails if we are there already, as when root has made no user namespace."""
    _libc.setns(owner := _libc.ioctl(namespace, _NS_GET_USERNS), 0)
    os.close(owner)


def _checked(result: int, subject: str) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{subject}: {os.strerror(ctypes.get_errno())}")


def _socket_for_both_versions() -> _socket.socket:
    try:
        both = _socket.socket(_socket.AF_INET6)
        both.setsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY, 0)
        return both
    except OSError:
        return _socket.socket(_socket.AF_INET)


def _listener(port: int) -> _socket.socket:
    listener = _socket_for_both_versions()
    listener.bind(("", port))  # this network has only its loopback
    listener.listen(128)
    return listener


def _send(channel: int, new: _socket.socket) -> None:
    """A socket stays in the network where it was made, whichever process then holds it."""
    sender = _socket.socket(fileno=channel)
    descriptor = new.fileno().to_bytes(4, sys.byteorder)
    sender.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
    sender.detach()
    new.close()


def _serve_sockets(channel: int, network: int) -> None:
    _enter_owner_of(network)
    _checked(_libc.setns(network, 0), "the commands' network")
    while os.read(channel, 1):
        _send(channel, _socket_for_both_versions())


if __name__ == "__main__":
    _serve_sockets(*map(int, sys.argv[1:]))
