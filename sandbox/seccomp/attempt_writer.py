"""Notes what a command asked for and its policy denies. Runs in the supervisor."""

import os

MAX_RECORDS_OF_A_KIND = 500
_SYSTEM_VIEWS = ("/proc/", "/dev/", "/sys/")  # no flag opens more of these


class Places:
    """Real paths, each with all that lies below it."""

    def __init__(self, paths: list[str]) -> None:
        self._starts = tuple(path.rstrip("/") + "/" for path in paths)

    def __contains__(self, path: str) -> bool:
        return f"{path}/".startswith(self._starts)


class AttemptWriter:
    def __init__(
        self,
        log: int,
        places: dict[str, list[str]],
        private: dict[str, str],  # each private folder, and the real one that it stands for
        moved: dict[str, str],  # where the command sees a folder, and where that really is
    ) -> None:
        self._moved = moved
        self._log = log
        self._open = Places(places["read"] + places["write"])
        self._writable = Places(places["write"])
        self._read_only = Places(places["read_only"])
        self._hidden = Places(places["hide"])
        self._private = private
        self._mounted = Places(places["mounted"])  # where the command sees a private folder
        self._recorded: dict[str, set[str]] = {}

    def note_path(self, thread: int, action: str, path: str) -> None:
        """`action` is "look", "read", "write" or "socket". A look asks only whether it exists."""
        if path.startswith(_SYSTEM_VIEWS):
            return
        for seen, source in self._moved.items():
            if f"{path}/".startswith(f"{seen}/"):
                path = source + path[len(seen) :]
        path, own_path = self._users_and_own(path)
        if own_path and os.path.exists(own_path):
            return
        real = real_path(path)
        if real and real in self._hidden:
            if action != "look":
                self.record(thread, action, real)
        elif action != "write":
            if real and real not in self._open:
                self.record(thread, "socket" if action == "socket" else "read", real)
        elif not (own_path and os.path.isdir(os.path.dirname(own_path))):
            self._note_write(thread, real or _real_path_of_new(path))

    def record(self, thread: int, kind: str, target: str) -> None:
        targets = self._recorded.setdefault(kind, set())
        is_full = len(targets) >= MAX_RECORDS_OF_A_KIND
        if is_full or target in targets or target.startswith(_SYSTEM_VIEWS):
            return
        targets.add(target)
        try:
            with open(f"/proc/{thread}/cmdline", "rb") as file:
                program = os.path.basename(os.fsdecode(file.read(512).partition(b"\0")[0]))
            os.write(self._log, os.fsencode(f"{kind}\0{target}\0{program}\0"))
        except OSError:  # the caller was killed
            return

    def _users_and_own(self, path: str) -> tuple[str, str]:
        """What the path means outside, and where it lies in a private folder, if it does."""
        for own, users in self._private.items():
            if f"{path}/".startswith(f"{own}/"):
                return users + path[len(own) :], path
            is_covered = users in self._mounted and f"{path}/".startswith(f"{users}/")
            if is_covered and path not in self._open:  # open places show through
                return path, own + path[len(users) :]
        return path, ""

    def _note_write(self, thread: int, real: str) -> None:
        is_denied = real not in self._writable or real in self._read_only or real in self._hidden
        if real and is_denied:
            self.record(thread, "write", real)


def real_path(path: str) -> str:
    """With all links followed, or "" if there is no such file. Faster than os.path.realpath."""
    try:
        held = os.open(path, os.O_PATH)
    except OSError:
        return ""
    try:
        return os.readlink(f"/proc/self/fd/{held}")
    except OSError:
        return ""
    finally:
        os.close(held)


def _real_path_of_new(path: str) -> str:
    folder, name = os.path.split(path.rstrip("/"))
    real = real_path(folder)
    return real and os.path.join(real, name)
