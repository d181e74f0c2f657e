"""Replaces secrets with masks, and puts them back when a file is written.

A mask never spans lines, so line numbers stay true. The same secret always gets the same mask, so
masking the file on disk again tells what each mask stands for.
"""

import bisect
import copy
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import config
from workspace.errors import ToolError
from workspace.password_places import is_sample, only_in_samples, syntax_of
from workspace.secrets.passwords import chosen_passwords
from workspace.secrets.private_keys import MARGIN as MARGIN
from workspace.secrets.private_keys import headless_lines
from workspace.secrets.public_values import is_public
from workspace.secrets.shapes import Secret, secrets_in
from workspace.secrets.variables import secret_values
from workspace.secrets.words import continues_a_word, looks_random

_MASK = re.compile(r"\[masked:[^\]\s]{1,80}\]")
# Among the fields that a server sent with a turn, these hold encrypted data.
OPAQUE_FIELDS = ("thought_signature", "signature", "encrypted_content", "data")
_NUMBERED_PAGE = re.compile(r"(?m)(?>(?:^\d+\|.*\n)+)(?P<footer>\[Lines \d)?")
_OPEN_WORD = re.compile(r"[!-~]*")


class Masker:
    def __init__(self, variables: Mapping[str, str] | None = None) -> None:
        self._masks: dict[str, str] = {}  # by known value
        self._names: dict[str, str] = {}  # by mask
        # Learns the secrets that are in the workspace's .env files by now, once a run has set it.
        self.refresh: Callable[[], None] = lambda: None
        self.root: Path | None = None  # the workspace, once a run has set it
        self._is_real: dict[str, bool] = {}  # of each chosen password: False if a sample made it up
        self._file = ""  # that holds the text
        self._is_for_own_words = False
        self.add_variables(os.environ if variables is None else variables)

    def for_file(self, name: str) -> "Masker":
        """For the text of one file. `name` is its path in the workspace."""
        masker = copy.copy(self)  # the two share what they learn
        masker._file = name
        return masker

    def for_own_words(self) -> "Masker":
        """For what Corral or the model says. A password there is made up, unless it is known."""
        masker = copy.copy(self)
        masker._is_for_own_words = True
        return masker

    def add_variables(self, variables: Mapping[str, str]) -> None:
        for name, value in secret_values(variables):
            self.add(name, value)

    def add(self, name: str, value: str, shortest: int | None = None) -> None:
        """Mask this value from now on, also as JSON or a URL would spell it."""
        label = re.sub(r"\W", "_", name)[:60]
        lines = [
            line for line in map(str.strip, value.splitlines()) if not line.startswith("-----")
        ]
        for line in lines:
            if len(line) < (shortest or config.MIN_SECRET_CHARS):
                continue
            in_url = quote(line, safe="", errors="replace")
            for spelling in (line, json.dumps(line)[1:-1], in_url, unquote(line)):
                if spelling not in self._masks:
                    is_taken = f"[masked:{label}]" in self._names
                    suffix = f".{_digest(_salt() + spelling)[:7]}" if is_taken else ""
                    self._names[mask := f"[masked:{label}{suffix}]"] = label
                    self._masks = self._masks | {spelling: mask}  # another thread may be masking

    def names_in(self, masked: str) -> list[str]:
        """What the masks in this text stand for, in words for the person."""
        names = (self._names.get(mask) for mask in _MASK.findall(masked))
        return list(dict.fromkeys(filter(None, names)))

    def mask(self, text: str) -> str:
        return self.mask_window(text, 0, len(text))[0]

    def mask_window(self, text: str, start: int, end: int) -> tuple[str, int]:
        """Mask text[start:end]. Also return `end`, moved on if it fell inside a secret."""
        pieces = []
        for first, last, mask in self._spans(text):
            if last > start and first < end:
                pieces += [text[start:first], mask]
                start = last
                end = max(end, last)
        return "".join(pieces) + text[start:end], end

    def mask_all(self, value: Any, opaque: tuple[str, ...] = ("thought_signature",)) -> Any:
        """Mask every string in JSON-like data, such as an event or a record of the journal."""
        if isinstance(value, str):
            return self.for_own_words().mask(value)
        if isinstance(value, dict):
            # A signature is opaque, and must go back to the model unchanged.
            return {
                key: item
                if key in opaque
                else self.mask_all(item, OPAQUE_FIELDS if key == "part_metadata" else opaque)
                for key, item in value.items()
            }
        return [self.mask_all(it, opaque) for it in value] if isinstance(value, list) else value

    def settled_length(self, text: str, is_in_word: bool = True) -> int:
        """For text that is still arriving: its length, less an ending that may become a secret.

        Unless it `is_in_word`, only a long start of a known secret counts.
        """
        open_word = _OPEN_WORD.match(text[: -MARGIN - 1 : -1]) if is_in_word else None
        held = len(open_word[0]) if open_word else 0
        for value in self._masks:
            starts = (size for size in range(len(value), held, -1) if text.endswith(value[:size]))
            held = next(starts, held)
        return len(text) - held if is_in_word or held >= config.MIN_SECRET_CHARS else len(text)

    def restore(self, text: str, original: str) -> str:
        """Turn the masks in `text` back into the secrets that they hid in `original`."""
        if not _MASK.search(text):
            return text
        hidden: dict[str, set[str]] = {}
        for first, last, mask in self._spans(original):
            hidden.setdefault(mask, set()).add(original[first:last])
        literal = set(_MASK.findall(original))
        restored = ""
        places = []
        position = 0
        for match in _MASK.finditer(text):
            mask = match[0]
            if mask in hidden and (mask in literal or len(hidden[mask]) > 1):
                raise ToolError(
                    f"{mask} stands for two things in this file, so a write could "
                    "confuse them. Ask the user to change the file."
                )
            if mask in hidden:
                (value,) = hidden[mask]
                restored += text[position : match.start()] + value
                places.append((len(restored) - len(value), len(restored)))
                position = match.end()
            elif mask not in literal:
                raise ToolError(
                    f"{mask} stands for a secret, and can only be written back to the file that "
                    "it came from. Have the code read the value from the environment."
                )
        restored += text[position:]
        still_masked = [(first, last) for first, last, _ in self._spans(restored)]
        # Without its header, a page from the middle of a long key would not be recognised.
        loses_a_header = len(headless_lines(restored)) > len(headless_lines(original))
        if loses_a_header or not all(_lies_in(still_masked, *place) for place in places):
            raise ToolError("This change would expose a masked secret. Leave the text around it.")
        return restored

    def _spans(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Each secret's start, end and mask, in order. Secrets that overlap become one."""
        bare = _with_numbers_blanked(text)
        # A numbered page was masked as it was read, when its file was still known.
        judge = self if bare == text or self._file else self.for_own_words()
        found = [*secrets_in(bare), *judge._chosen_passwords(bare)]
        for value in self._masks:
            first = text.find(value)
            while first >= 0:
                if not _is_part_of_a_word(text, first, value):
                    found.append(Secret(first, first + len(value), "", may_be_weak=True))
                first = text.find(value, first + len(value))
        masks = mask_spans(text) if found else []
        merged: list[Secret] = []
        for secret in sorted(found, key=lambda each: (each.start, -each.end, each.may_be_weak)):
            holds_a_mask = secret.name and "[masked:" in text[secret.start : secret.end + 7]
            if _lies_in(masks, secret.start, secret.end) or (holds_a_mask and secret.may_be_weak):
                continue
            if merged and secret.start < merged[-1].end:
                merged[-1] = merged[-1]._replace(end=max(secret.end, merged[-1].end))
            else:
                merged.append(secret)
        for secret in merged:
            yield secret.start, secret.end, self._mask_for(text[secret.start : secret.end], secret)

    def _chosen_passwords(self, text: str) -> Iterator[Secret]:
        if self._is_for_own_words and True not in self._is_real.values():
            return
        found = [
            Secret(start, end, name, may_be_weak=True)
            for start, end, name in chosen_passwords(text, syntax_of(self._file))
            if not is_public(text, (start, end))
        ]
        if not self._is_for_own_words:
            self._judge({text[each.start : each.end] for each in found})
        yield from (each for each in found if self._is_real.get(text[each.start : each.end]))

    def _judge(self, passwords: set[str]) -> None:
        """Note which are real. One that is real in one place is masked in all others."""
        if self.root:
            passwords = passwords - {self.root.name}  # masking it would garble every path
        new = {each for each in passwords if each not in self._is_real}
        if not self._file:
            made_up = only_in_samples(self.root, new) if self.root else set()
            self._is_real.update({each: each not in made_up for each in new})
        elif is_sample(self._file):
            self._is_real.update(dict.fromkeys(new, False))
        else:
            self._is_real.update(dict.fromkeys(passwords, True))

    def _mask_for(self, value: str, secret: Secret) -> str:
        if value in self._masks:
            return self._masks[value]
        digest = _digest(_salt() + value if secret.may_be_weak else value)
        mask = f"[masked:{digest[: 7 if secret.may_be_weak else 10]}]"
        self._names.setdefault(mask, secret.name or "a secret")
        return mask


def _with_numbers_blanked(text: str) -> str:
    """Spaces in place of a read's line numbers, which would pass for a table's first column."""

    def blanked(page: re.Match[str]) -> str:
        if not page["footer"]:
            return page[0]
        return re.sub(r"(?m)^\d+\|", lambda number: " " * len(number[0]), page[0])

    return _NUMBERED_PAGE.sub(blanked, text) if "\n[Lines " in text else text


def _is_part_of_a_word(text: str, first: int, value: str) -> bool:
    """The password 12345678 also turns up by chance, as in 0123456789. A random one does not."""
    end = first + len(value)
    before = text[max(0, first - 12) : first]
    after = text[end : end + 1]
    is_joined = (after.isascii() and after.isalnum()) or continues_a_word(before)
    return is_joined and value.isalnum() and not looks_random(value)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def _salt() -> str:
    """Keeps a weak password from being guessed from its mask. It stays the same from run to run,
    so that a resumed run can write its masks back, and it never leaves this machine.
    """
    installed = os.stat(__file__)
    return f"{installed.st_ino} {installed.st_mtime_ns} "


def _lies_in(spans: list[tuple[int, int]], first: int, last: int) -> bool:
    place = bisect.bisect(spans, first, key=lambda span: span[0])
    return place > 0 and last <= spans[place - 1][1]


def mask_spans(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in _MASK.finditer(text)]
