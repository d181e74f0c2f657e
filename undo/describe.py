"""Words changes as diffs, with secrets masked: for a person to read, or for git to apply."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import config
from runs.saved.effects import verb_for
from runs.saved.entries import Change, Entry, kind_of
from runs.saved.store import Store, StoreError
from undo import git_patch
from workspace.files.diffs import count_lines, hunks, unified_diff
from workspace.files.text import BinaryFile, decode
from workspace.secrets.masking import Masker
from workspace.wording import printable

# What could drive a terminal at the end of a pipe. Such a file goes into a patch as binary.
_UNSAFE = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")
_MAX_COUNTED_BYTES = 2**20


def diff_of_contents(path: str, old: bytes | None, new: bytes | None, masker: Masker) -> str:
    texts = _readable(old, new)
    if texts is None:
        verb = "created" if old is None else "deleted" if new is None else "changed"
        return f"Binary file {printable(path)} {verb}\n"
    before, after = map(masker.for_file(path).mask, texts)
    return unified_diff(
        printable(path), None if old is None else before, None if new is None else after
    )


@dataclass
class Describer:
    store: Store
    masker: Masker
    exact: bool = False  # the very bytes, for `git apply`, and not the text that they stand for
    prefix: str = ""  # from the repository's top to the workspace, which git's own headers need
    inexact: list[str] = field(default_factory=list)  # the files that a patch cannot reproduce

    def diffs(self, changes: list[Change], most: int | None = None) -> Iterator[tuple[str, str]]:
        """A path and its diff, for each change. After the first `most`, the diffs are empty."""
        if changes:
            self.masker.refresh()  # one of them may have put a new secret in a .env
        renames = self.renames(changes)
        moved = {change.path for change in renames.values()}
        for count, change in enumerate(changes):
            if change.path in moved or (most and count >= most):
                yield change.path, ""
            elif source := renames.get(change.path):
                yield change.path, self._patch(source.path, change._replace(before=source.before))
            else:
                yield change.path, self._diff(change)

    def renames(self, changes: list[Change]) -> dict[str, Change]:
        return find_renames(changes, self._small_content)

    def line_counts(
        self, changes: list[Change], renames: dict[str, Change]
    ) -> dict[str, list[int]]:
        """Lines added and removed, for the first text files of a usual size."""
        files = [c for c in changes if {kind_of(c.before), kind_of(c.after)} <= {"file", None}]
        files = files[: config.MAX_FILES_COUNTED]
        counts = {}
        moved = {change.path for change in renames.values()}
        for change in (each for each in files if each.path not in moved):
            sides = (renames.get(change.path, change).before, change.after)
            old, new = (self._small_content(side) if side else b"" for side in sides)
            if old is not None and new is not None and (texts := _readable(old, new)):
                counts[change.path] = count_lines(*texts)
        return counts

    def _diff(self, change: Change) -> str:
        path, before, after = change
        name = printable(path)
        kinds = {kind_of(before), kind_of(after)} - {None}
        if change.is_uncovered:
            return self._note(path, f"Path {name} {verb_for(change)} (undo does not cover it)")
        if "secret" in kinds:
            return self._note(path, f"Secret file {name} {verb_for(change)}")
        if len(kinds) > 1:  # in a patch, one is deleted and then the other is created
            return self._diff(Change(path, before, None)) + self._diff(Change(path, None, after))
        if kinds == {"folder"}:
            return _mode_line(change) or f"Folder {name} {verb_for(change)}\n"
        return self._patch(path, change)

    def _patch(self, old_path: str, change: Change) -> str:
        path, before, after = change
        lead = _mode_line(change)
        name = printable(path)
        verb = verb_for(change)
        if kind_of(before or after) == "link":
            sides = ((before, "deleted"), (after, "created"))
            lead = "".join(f"Link {name} -> {printable(s.data)} {what}\n" for s, what in sides if s)
            if not self.exact:
                return lead
        header = git_patch.header(self.prefix + old_path, self.prefix + path, before, after)
        has_news = header.count("\n") > 1
        if before and after and before.data == after.data:
            # The empty line keeps git from taking the next file's lines for this one's.
            return lead + (f"{header}\n" if has_news and (self.exact or old_path != path) else "")
        try:
            old, new = (self._content(side) if side else None for side in (before, after))
        except StoreError:
            # What a command leaves in a large file is not stored until something replaces it.
            if before is None or self.store.has(self.store.resolved(before.data)):
                return lead + self._note(path, f"Large file {name} {verb}")
            return lead + self._note(path, f"File {name} {verb} (there is no copy to show)")
        if max(len(old or b""), len(new or b"")) > config.MAX_EDIT_BYTES:
            return lead + self._note(path, f"Large file {name} {verb}")
        readable = _readable(old, new)
        raw = [(data or b"").decode(errors="surrogateescape") for data in (old, new)]
        is_unsafe = any(map(_UNSAFE.search, raw))
        if self.exact and is_unsafe and not self._hold_secrets(path, *raw, *readable or ()):
            shown = hunks(*readable).splitlines() if readable else []
            comments = "".join(f"# {printable(line)}\n" for line in shown)
            note = f"Binary file {name} {verb}\n{comments}"
            return lead + note + header + git_patch.binary_hunks(old, new)
        if self.exact and not is_unsafe and not self._hides_secrets(path, raw, readable):
            body = hunks(*map(self.masker.for_file(path).mask, raw))
            if self._hold_secrets(path, *raw) and body != hunks(*raw):
                self.inexact.append(path)
        elif readable:
            self.inexact.append(path)
            body = hunks(*map(self.masker.for_file(path).mask, readable))
            body = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], body) if self.exact else body
        else:
            return lead + self._note(path, f"Binary file {name} {verb}")
        # Git takes a plain diff's names from the current folder, so it is used wherever it will do.
        modes = {git_patch.mode_of(side) for side in (before, after) if side}
        is_plain = modes == {"100644"} or (not has_news and "120000" not in modes)
        is_plain = is_plain and bool(body) and not (self.prefix and path.startswith(self.prefix))
        if old_path == path and (is_plain or not self.exact):
            return (
                lead
                + git_patch.file_lines(path if before else None, path if after else None)
                + body
            )
        names = (self.prefix + old_path if before else None, self.prefix + path if after else None)
        return lead + header + (git_patch.file_lines(*names) + body if body else "\n")

    def _hold_secrets(self, path: str, *texts: str) -> bool:
        return any(self.masker.for_file(path).mask(text) != text for text in texts)

    def _hides_secrets(self, path: str, raw: list[str], readable: tuple[str, str] | None) -> bool:
        """In another encoding than UTF-8, a secret may show only once the text is decoded."""
        if readable is None or [text.removeprefix("\ufeff") for text in raw] == list(readable):
            return False
        return self._hold_secrets(path, *readable)

    def _note(self, path: str, text: str) -> str:
        self.inexact.append(path)
        return text + "\n"

    def _small_content(self, entry: Entry) -> bytes | None:
        try:
            data = self._content(entry, _MAX_COUNTED_BYTES)
        except StoreError:
            return None
        return data if len(data) <= _MAX_COUNTED_BYTES else None

    def _content(self, entry: Entry, most: int | None = None) -> bytes:
        """It stops reading soon after `most` bytes."""
        if entry.kind == "link":
            return entry.data.encode(errors="surrogateescape")
        data = bytearray()
        for block in self.store.blocks(entry.data):
            data += block
            if len(data) > (most or config.MAX_EDIT_BYTES):
                break
        return bytes(data)


def _readable(old: bytes | None, new: bytes | None) -> tuple[str, str] | None:
    try:
        return decode(old or b"")[0], decode(new or b"")[0]
    except BinaryFile:
        return None


def _mode_line(change: Change) -> str:
    path, before, after = change
    if before and after and before.mode != after.mode:
        return f"Mode of {printable(path)} changed from {before.mode:o} to {after.mode:o}\n"
    return ""


def find_renames(changes: list[Change], read: Callable[[Entry], bytes | None]) -> dict[str, Change]:
    """By each new path, the deletion that it came from. As in git, half must be the same."""
    deleted = [c for c in changes if kind_of(c.before) == "file" and not c.after]
    created = {
        c.path: c.after for c in changes if c.after and c.after.kind == "file" and not c.before
    }
    if not deleted or not created:
        return {}
    renames = _exact_renames(deleted, created)

    def lines(entry: Entry | None) -> set[bytes]:
        content = read(entry) if entry else None
        return set(content.splitlines()) if content else set()

    taken = set(renames.values())
    sources = [change for change in deleted if change not in taken][: config.MAX_FILES_COUNTED]
    targets = [path for path in created if path not in renames][: config.MAX_FILES_COUNTED]
    old = {change: lines(change.before) for change in sources}
    for path in targets:
        if not old:
            break
        new = lines(created[path])
        shares = {c: len(new & was) / max(len(new), len(was), 1) for c, was in old.items()}
        best = max(shares, key=shares.__getitem__)
        if shares[best] >= 0.5:
            renames[path] = best
            del old[best]
    return renames


def _exact_renames(deleted: list[Change], created: dict[str, Entry]) -> dict[str, Change]:
    """Among files with the same content, those that also kept their name are paired first."""
    renames: dict[str, Change] = {}
    for key in (
        lambda path, entry: (entry.data, path.rpartition("/")[2]),
        lambda path, entry: entry.data,
    ):
        taken = set(renames.values())
        sources = defaultdict(list)
        for change in reversed(deleted):
            if change not in taken:
                sources[key(change.path, change.before)].append(change)
        for path, entry in created.items():
            if path not in renames and (found := sources[key(path, entry)]):
                renames[path] = found.pop()
    return renames
