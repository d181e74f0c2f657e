"""Finds what changed since the files left a git revision.

Git only reads objects and names here, and the files are compared without it. So no filter, hook,
file monitor or other program that the repository's settings name is ever started.
"""

import os
import stat
import subprocess
from collections.abc import Callable
from pathlib import Path

import config
from check.accepted_start import blob_name
from runs.saved.entries import Change, Entry, read_entry, uncovered
from runs.saved.store import Store
from runs.stop import Stop
from workspace.secrets.protected import is_secret_file
from workspace.trusted_programs import find_program

_LINK = "120000"
_SUBMODULE = "160000"
_FILTERED = (b"version https://git-lfs.github.com/spec/", b"\0GITCRYPT\0")
_NO_PROGRAMS = ("-c", "core.fsmonitor=false", "--no-pager", "--no-replace-objects")
# A partial clone would fetch what it lacks, with a program that its settings name.
_NO_FETCH = {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0"}


class GitBase:
    def __init__(self, root: Path, revision: str) -> None:
        self._root = root
        self._program = find_program("git", root) or ""
        if not self._program:
            raise Stop("--verify needs git, which is not on PATH. Install it.")
        self.commit = self._fork_point(revision)
        self.files: dict[str, tuple[str, str]] = {}  # at that commit: each one's mode and object
        for row in self._rows("ls-tree", "-r", "-z", self.commit):
            fields, _, path = row.partition("\t")
            mode, _, name = fields.split()
            if not {"", ".", "..", ".git"} & set(path.split("/")):
                self.files[path] = (mode, name)

    def changes(self, store: Store, is_hook: Callable[[str], bool]) -> list[Change]:
        """Both sides are kept in `store`. Of the ignored files, only hooks of runners count."""
        staged = {}
        sparse = set()
        for row in self._rows("ls-files", "-z", "-t", "--stage"):
            fields, _, path = row.partition("\t")
            tag, mode, name, _ = fields.split()
            staged[path] = (mode, name)
            if tag == "S" and not os.path.lexists(self._root / path):
                sparse.add(path)
        others = ("ls-files", "-z", "--others", "--exclude-standard")
        untracked = [
            *self._rows(*others),
            *filter(is_hook, self._rows(*others, "-i", "--directory")),
        ]
        untracked = [p for p in untracked if not set(p.split("/")) & set(config.SKIPPED_FOLDERS)]
        paths = sorted({*self.files, *staged, *untracked} - sparse)
        paths = [path for path in paths if self._may_differ(path, staged.get(path))]
        blobs = self._blobs([self.files[path][1] for path in paths if path in self.files])
        changes = []
        for path in paths:
            before = None
            if path in self.files:
                mode, name = self.files[path]
                if blobs[name].startswith(_FILTERED) and staged.get(path) == self.files[path]:
                    continue
                before = _entry(mode, blobs[name], store)
            after = read_entry(self._root, path, store)
            if before and after and after.kind == "file" == before.kind:
                before = before._replace(mode=after.mode & ~0o111 | before.mode & 0o111)
            changes.append(Change(path, before, after))
        return changes

    def _fork_point(self, revision: str) -> str:
        flag = f"--verify {revision}"
        asked = self._git("rev-parse", "--is-shallow-repository")
        if asked.returncode:
            said = os.fsdecode(asked.stderr).strip().partition("\n")[0].removeprefix("fatal: ")
            raise Stop(f"{flag}: git cannot read a repository at {self._root}: {said}.", "usage")
        deepen = ""
        if asked.stdout.strip() == b"true":
            deepen = (
                " This is a shallow clone, so history may be missing. Fetch it with "
                "`git fetch --unshallow`, or check out with `fetch-depth: 0`."
            )
        found = self._git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        if found.returncode:
            remedy = "Check the spelling, and name a branch, tag or commit, such as origin/main."
            raise Stop(f"{flag}: git knows no such revision. {remedy}{deepen}", "usage")
        shared = self._git("merge-base", found.stdout.decode().strip(), "HEAD")
        if shared.returncode:
            remedy = deepen or " Name the revision that this work began from."
            raise Stop(f"{flag}: it shares no commit with HEAD.{remedy}", "usage")
        return shared.stdout.decode().strip()

    def _may_differ(self, path: str, staged: tuple[str, str] | None) -> bool:
        place = self._root / path
        old = self.files.get(path)
        is_submodule = any(each and each[0] == _SUBMODULE for each in (old, staged))
        if is_submodule or path.endswith("/") or is_secret_file(str(place)):
            return False
        if old is None:
            return os.path.lexists(place)
        mode, name = old
        try:
            status = place.lstat()
            if stat.S_ISLNK(status.st_mode):
                data = os.fsencode(os.readlink(place))
            elif stat.S_ISREG(status.st_mode):
                data = place.read_bytes()
            else:
                return True
        except OSError:
            return True
        if os.name != "nt" and mode == "100755" and not status.st_mode & stat.S_IXUSR:
            return True
        hash_name = "sha1" if len(name) == 40 else "sha256"
        if blob_name(data, hash_name).hex() == name:
            return False
        return blob_name(data.replace(b"\r\n", b"\n"), hash_name).hex() != name  # core.autocrlf

    def _blobs(self, names: list[str]) -> dict[str, bytes]:
        asked = "".join(f"{name}\n" for name in names).encode()
        data = self._git("cat-file", "--batch", text=asked).stdout
        blobs = {}
        start = 0
        for name in names:
            end = data.find(b"\n", start)
            header = data[start : max(end, start)].split()
            if len(header) != 3:
                raise Stop(
                    f"this clone lacks files of {self.commit[:12]}, as a partial clone does. "
                    f"Fetch them with `git diff {self.commit[:12]} >/dev/null`, or clone in full."
                )
            start = end + 1 + int(header[2]) + 1
            blobs[name] = data[end + 1 : start - 1]
        return blobs

    def _rows(self, *arguments: str) -> list[str]:
        ran = self._git(*arguments)
        if ran.returncode:
            said = os.fsdecode(ran.stderr).strip().rpartition("\n")[2]
            raise Stop(f"git {arguments[0]} failed ({said}). Try a full clone.")
        return [os.fsdecode(row) for row in ran.stdout.split(b"\0") if row]

    def _git(self, *arguments: str, text: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
        command = [self._program, *_NO_PROGRAMS, *arguments]
        variables = os.environ | _NO_FETCH
        return subprocess.run(
            command, cwd=self._root, env=variables, input=text, capture_output=True
        )


def _entry(mode: str, data: bytes, store: Store) -> Entry:
    if mode == _LINK:
        return Entry("link", 0, os.fsdecode(data))
    if data.startswith(_FILTERED):
        return uncovered("git keeps it through a filter")
    return Entry("file", int(mode, 8) & 0o777, store.add(data))
