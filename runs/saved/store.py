"""What is kept for undo, each thing under a name of 64 hex digits. docs/format.md has the forms."""

import contextlib
import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from workspace.files.atomic import open_private
from workspace.files.removal import remove_tree
from workspace.files.stamps import Stamp

Index = dict[str, list[int]]  # of a pack. By digest: [offset, size]

# The endings of names. A gzipped copy has none.
LINK = ".link"
SECRET = ".secret"
FOLDER = ".folder"
PLAIN = ".plain"
SAME = ".same"

PACK_PREFIX = "pack-"
SALT_BYTES = 16
_SALT = "salt"
_GZIP = 31  # zlib's name for the format that `zcat` reads
_BLOCK_BYTES = 2**20
_FILES_WORTH_A_PACK = 100
_LENGTH_BYTES = 8
# A copy gets this time once it is known to be whole and on the disk. Any write takes it away.
_SEAL_SECONDS = 946_684_800


class StoreError(Exception):
    """The store cannot be written, or has lost something. Not to be taken for a workspace error."""


class Version(NamedTuple):
    """Identifies a file's content without reading it. A move keeps it, and a write changes it."""

    inode: int
    size: int
    modified: int

    @classmethod
    def of(cls, file: os.stat_result | Stamp) -> "Version":
        if isinstance(file, Stamp):
            return cls(file.inode, file.size, file.modified)
        return cls(file.st_ino, file.st_size, file.st_mtime_ns)

    @property
    def name(self) -> str:
        return hashlib.sha256(f"link {self.inode} {self.size} {self.modified}".encode()).hexdigest()


def link_name(status: os.stat_result) -> str:
    return Version.of(status).name


class Store:
    def __init__(self, folder: Path, staging: Path | None = None, dry: bool = False) -> None:
        """With `staging`, what is added waits there for commit(). A `dry` store only names it."""
        self.folder = folder
        self._staging = staging
        self._dry = dry
        self._target = staging or folder
        self._folders = [folder, staging] if staging else [folder]
        self._packs: dict[str, Index] = {}
        self._has_loaded_packs = False
        self._damaged: set[str] = set()  # packs
        self._sound: set[str] = set()  # names that this process has written or verified
        self.written_bytes = 0
        self._pack: PackWriter | None = None
        self._loose: set[str] | None = None  # during a batch, to save asking for each file

    def add(self, data: bytes, durable: bool = False, ending: str = "") -> str:
        digest = hashlib.sha256(data).hexdigest()
        if self._dry or (self._pack and digest in self._pack.index) or self.has(digest):
            return digest
        if self._pack and not ending:
            with self._writing():
                self._pack.add(digest, data)
            self.written_bytes += len(data)
            return digest
        return self._add_blocks([data], durable, ending)

    def add_file(self, path: str, durable: bool = False) -> str:
        with open(path, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size < _BLOCK_BYTES:
                return self.add(file.readall(), durable)
            if self._dry:
                return hashlib.file_digest(file, "sha256").hexdigest()
            # Large files seldom shrink, and to try would take ten times as long as the copy.
            return self._add_blocks(iter(lambda: file.read(_BLOCK_BYTES), b""), durable, level=0)

    def add_secret(self, path: str, durable: bool = False) -> str:
        """The name goes into the journal, so a salt keeps it from confirming a guess."""
        return self.add(self._salt() + Path(path).read_bytes(), durable, SECRET)

    def add_link(self, path: str, status: os.stat_result) -> str | None:
        """Keep a file by a hard link, which outlasts its removal but not a write in place."""
        name = link_name(status)
        if self._dry:
            return name
        place = f"{self.folder}{os.sep}{name}{LINK}"
        try:
            try:
                os.link(path, place)
            except FileExistsError:
                if not self.link_to(name):
                    os.unlink(place)
                    os.link(path, place)
        except OSError:  # another file system, or one without hard links
            return None
        return name

    def move_in(self, copy: str) -> str:
        """Take over a copy that lies on the store's file system. It keeps its time."""
        with self._writing():
            os.chmod(copy, 0o600)
            with open(copy, "rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
                self.written_bytes += file.tell()
            os.replace(copy, self.folder / (digest + PLAIN))
        return digest

    def note_same(self, version_name: str, digest: str) -> None:
        """That version of a file has this content, which is in the store."""
        place = self.folder / (version_name + SAME)
        with self._writing(), open(place, "w", opener=open_private) as file:
            file.write(digest)

    def resolved(self, name: str) -> str:
        """For the name of a version: the name of its content, if that is known."""
        place = f"{self.folder}{os.sep}{name}{SAME}"
        if not os.access(place, os.R_OK):
            return name
        with open(place, errors="replace") as file:
            digest = file.read()
        return digest if len(digest) == len(name) and digest.isalnum() else name

    @contextlib.contextmanager
    def batch(self, files: int, durable: bool = False) -> Iterator[None]:
        """Surrounds the adding of about that many files. If they are many, they share a pack."""
        if files < _FILES_WORTH_A_PACK or self._dry:
            yield
            return
        with self._writing():
            self._pack = pack = PackWriter(self._temporary())
        try:
            self._loose = {name[:64] for name in self._names()}
            self._load_packs(again=True)
            yield
            if pack.index:
                name = PACK_PREFIX + os.urandom(8).hex()
                with self._writing():
                    pack.finish(durable)
                    os.replace(pack.path, self._target / name)
                self._packs[name] = pack.index
                self._sound.add(name)
        finally:
            self._pack = self._loose = None
            with contextlib.suppress(OSError):
                pack.file.close()
            Path(pack.path).unlink(missing_ok=True)

    def has(self, digest: str) -> bool:
        """Whether a whole copy is here. A power cut can leave an empty one, so it is verified."""
        if digest in self._sound:
            return True
        if self._loose is None or digest in self._loose:
            place = self.find(digest) or self.find(digest + SECRET)
            if place and _is_sound(place, _unzipped(place, digest)):
                self._sound.add(digest)
                return True
            if self.link_to(digest) or self.find(digest + PLAIN):
                return True
            self._load_packs()
        return any(
            digest in index and self._is_sound_pack(name) for name, index in self._packs.items()
        )

    def link_to(self, digest: str) -> str | None:
        """The hard link of this name, unless its file has been written to since."""
        for folder in self._folders:
            with contextlib.suppress(OSError):
                if link_name(os.lstat(place := f"{folder}/{digest}{LINK}")) == digest:
                    return place
        return None

    def was_overwritten(self, digest: str) -> bool:
        """Whether this was kept by a link, and the file has since been written to."""
        return bool(self.find(digest + LINK)) and not self.link_to(digest)

    def blocks(self, digest: str) -> Iterator[bytes]:
        """Yield the content; raise at the end if it is not what was stored."""
        digest = self.resolved(digest)
        place = self.find(digest) or self.find(digest + SECRET)
        self._load_packs(again=not place and all(digest not in i for i in self._packs.values()))
        for name, index in self._packs.items():
            if digest in index:
                with contextlib.suppress(StoreError):
                    yield from self._unpacked(name, [digest])
                    return
        if place:
            yield from _unzipped(place, digest)
        elif plain := self.find(digest + PLAIN):
            yield from _verified(plain, digest)
        elif link := self.link_to(digest):
            with open(link, "rb") as file:
                yield from iter(lambda: file.read(_BLOCK_BYTES), b"")
        elif self.was_overwritten(digest):
            raise StoreError("it was too large to copy, and has since been changed in place")
        else:
            raise _lost(f"{self.folder}{os.sep}{digest}")

    def read(self, digest: str) -> bytes:
        return b"".join(self.blocks(digest))

    def find(self, name: str) -> str | None:
        places = (f"{folder}{os.sep}{name}" for folder in reversed(self._folders))
        return next(filter(os.path.lexists, places), None)

    def commit(self, needed: Iterable[str] = ()) -> None:
        """Move the staged copies into the store. Secrets go there only if `needed`."""
        needed = set(needed)
        with self._writing():
            for name in _listing(self._staging) if self._staging else []:
                if name.startswith(PACK_PREFIX) or len(name) == 64 or name[:64] in needed:
                    os.replace(self._target / name, self.folder / name)

    def share_with(self, other: "Store") -> None:
        """Make all that is here available in another store, on the same file system."""
        places = [(self.folder / name, other.folder / name) for name in _listing(self.folder)]
        for here, there in [*places, (self.folder.parent / _SALT, other.folder.parent / _SALT)]:
            if here.exists() and not there.exists():
                try:
                    os.link(here, there)
                except OSError:
                    if here.is_dir():
                        os.rename(here, there)
                    else:
                        shutil.copy2(here, there)

    def keep_only(self, digests: set[str]) -> None:
        self._load_packs(again=True)
        names = os.listdir(self.folder)
        versions = {name[:64] for name in names if name.endswith(SAME)} & digests
        digests = digests | set(map(self.resolved, versions))
        for name in names:
            place = self.folder / name
            if name in self._packs:
                wanted = [digest for digest in self._packs[name] if digest in digests]
                if wanted and len(wanted) == len(self._packs[name]):
                    continue
                self._repack(name, wanted)
            elif name[:64] in digests:
                continue
            if place.is_dir() and not place.is_symlink():
                remove_tree(place)
            else:
                place.unlink()

    def _repack(self, name: str, wanted: list[str]) -> None:
        index = self._packs[name]
        self._packs[name] = {}  # or all would count as stored already
        with self.batch(len(wanted), durable=True), open(self.folder / name, "rb") as file:
            for digest in wanted:
                file.seek(index[digest][0])
                self.add(file.read(index[digest][1]), durable=True)

    def _names(self) -> list[str]:
        return [name for folder in self._folders for name in _listing(folder)]

    def _load_packs(self, again: bool = False) -> None:
        if again or not self._has_loaded_packs:
            self._has_loaded_packs = True
            for name in self._names():
                if name.startswith(PACK_PREFIX) and name not in self._packs:
                    self._packs[name] = read_index(self.find(name) or "")

    def _is_sound_pack(self, name: str) -> bool:
        if name not in self._sound and name not in self._damaged:
            is_sound = _is_sound(self.find(name) or "", self._unpacked(name, self._packs[name]))
            (self._sound if is_sound else self._damaged).add(name)
        return name in self._sound

    def _unpacked(self, name: str, digests: Iterable[str]) -> Iterator[bytes]:
        place = self.find(name) or name
        try:
            with open(place, "rb") as file:
                for digest in digests:
                    offset, size = self._packs[name][digest]
                    file.seek(offset)
                    if hashlib.sha256(data := file.read(size)).hexdigest() != digest:
                        raise _lost(place)
                    yield data
        except OSError:
            raise _lost(place) from None

    def _add_blocks(
        self, blocks: Iterable[bytes], durable: bool, ending: str = "", level: int = 1
    ) -> str:
        hasher = hashlib.sha256()
        deflater = zlib.compressobj(level, wbits=_GZIP)
        with self._writing():
            temporary = self._temporary()
            try:
                with open(temporary, "wb", opener=open_private) as file:
                    for block in blocks:
                        hasher.update(block)
                        file.write(deflater.compress(block))
                    file.write(deflater.flush())
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
                    self.written_bytes += file.tell()
                place = self._target / (hasher.hexdigest() + ending)
                os.replace(temporary, place)
            finally:
                Path(temporary).unlink(missing_ok=True)
        self._sound.add(hasher.hexdigest())
        return hasher.hexdigest()

    def _temporary(self) -> str:
        self._target.mkdir(0o700, exist_ok=True)
        return f"{self._target}{os.sep}new-{os.urandom(6).hex()}"

    def _salt(self) -> bytes:
        place = self.folder.parent / _SALT
        with self._writing(), open(place, "a+b", opener=open_private) as file:
            if file.tell() < SALT_BYTES:
                file.write(os.urandom(SALT_BYTES))
            file.seek(0)
            return file.read(SALT_BYTES)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"{self.folder} cannot be written ({error.strerror})") from error


class PackWriter:
    """Puts many contents in one file, since making a file costs far more than filling it.

    A pack holds the contents, then a JSON index, then the index's length in eight bytes.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.index: Index = {}
        self.file = open(path, "wb", _BLOCK_BYTES, opener=open_private)  # noqa: SIM115
        self._size = 0

    def add(self, digest: str, data: bytes) -> None:
        self.file.write(data)
        self.index[digest] = [self._size, len(data)]
        self._size += len(data)

    def finish(self, durable: bool) -> None:
        index = json.dumps(self.index, separators=(",", ":")).encode()
        self.file.write(index + len(index).to_bytes(_LENGTH_BYTES))
        self.file.flush()
        if durable:
            os.fsync(self.file.fileno())
        self.file.close()


def read_index(path: str) -> Index:
    """A damaged pack counts as empty."""
    try:
        with open(path, "rb") as file:
            end = file.seek(-_LENGTH_BYTES, os.SEEK_END)
            length = int.from_bytes(file.read())
            file.seek(end - length)
            index = json.loads(file.read(length))
    except (OSError, ValueError, OverflowError):
        return {}
    return index if isinstance(index, dict) else {}


def _listing(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def _unzipped(place: str, digest: str) -> Iterator[bytes]:
    hasher = hashlib.sha256()
    inflater = zlib.decompressobj(_GZIP)
    with contextlib.suppress(OSError, zlib.error), open(place, "rb") as file:
        while not inflater.eof:
            packed = inflater.unconsumed_tail or file.read(_BLOCK_BYTES)
            block = inflater.decompress(packed, _BLOCK_BYTES)
            if not packed and not block:
                break
            hasher.update(block)
            yield block
    if hasher.hexdigest() != digest:
        raise _lost(place)


def _verified(place: str, digest: str) -> Iterator[bytes]:
    hasher = hashlib.sha256()
    with contextlib.suppress(OSError), open(place, "rb") as file:
        while block := file.read(_BLOCK_BYTES):
            hasher.update(block)
            yield block
    if hasher.hexdigest() != digest:
        raise _lost(place)


def _is_sound(place: str, verified_blocks: Iterator[bytes]) -> bool:
    """Read a copy through, unless it is sealed. Then seal it."""
    try:
        status = os.stat(place)
        if status.st_mtime == _SEAL_SECONDS and status.st_size:
            return True
        for _ in verified_blocks:
            pass
        with open(place, "r+b") as file:
            os.fsync(file.fileno())
        os.utime(place, (_SEAL_SECONDS, _SEAL_SECONDS))
    except (OSError, StoreError):
        return False
    return True


def _lost(place: str) -> StoreError:
    return StoreError(f"the saved copy {place} is missing or damaged")
