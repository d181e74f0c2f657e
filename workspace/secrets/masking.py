"""Replaces secrets with masks, and puts them back when a file is written.

A mask never spans lines, so line numbers stay true. The same secret always gets the same mask, so
masking the file on disk again tells what each mask stands for.
"""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import config
from workspace.errors import ToolError

# How much text to keep on each side of a cut, so that a secret across the cut is still found.
MARGIN = 8192

_MASK = re.compile(r"\[masked:[^\]\s]{1,80}\]")
_SECRET_NAME = re.compile(
    r"SECRET|WEBHOOK_URL|PASSW|PASSPHRASE|CREDENTIAL|APIKEY|TOKEN(?!IZER)|(^|_)(KEYS?|PASS|PWD|PAT|AUTH|DSN)(_|$)"
)
_HARMLESS_NAME = re.compile(
    r"^PWD$|(?<!WEBHOOK)_(FILE|PATH|DIR|SOCK|URL|URI|HOST|NAME|TYPE|MODE|USER)$"
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
# Each shape starts with a literal, which keeps the search fast.
_TOKEN = re.compile(
    r"""AIza[\w-]{35,200} | AQ\.[\w-]{30,400} | ya29\.[\w.-]{30,2000} | GOCSPX-[\w-]{20,200}
    | gh[pousr]_[A-Za-z0-9]{30,255} | github_pat_\w{30,255} | glpat-[\w-]{20,255}
    | sk-(?<![A-Za-z0-9]sk-)(?=[\w-]{0,100}[A-Z0-9])[\w-]{20,400}
    | sk_(?:live|test)_[A-Za-z0-9]{16,255} | rk_(?:live|test)_[A-Za-z0-9]{16,255}
    | AKIA[A-Z0-9]{16}\b | ASIA[A-Z0-9]{16}\b | xox[abeprs]-[A-Za-z0-9-]{10,255}
    | hf_[A-Za-z0-9]{30,100} | npm_[A-Za-z0-9]{36} | pypi-Ag[\w-]{50,2000}
    | SG\.[\w-]{22}\.[\w-]{43} | eyJ[\w-]{8,1000}\.eyJ[\w-]{8,5000}\.[\w-]{8,1000}""",
    re.VERBOSE | re.ASCII,
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(.{0,8000}?)(?:-----END |\Z)", re.DOTALL
)
_KEY_LINE = re.compile(r"(?<!\\)[A-Za-z0-9+/=]{16,}")
_OPEN_WORD = re.compile(r"[!-~]*")


class Masker:
    def __init__(self, variables: Mapping[str, str] | None = None) -> None:
        self._masks: dict[str, str] = {}
        self.add_variables(os.environ if variables is None else variables)

    def add_variables(self, variables: Mapping[str, str]) -> None:
        for name, value in sorted(variables.items()):
            if _SECRET_NAME.search(name.upper()) and not _HARMLESS_NAME.search(name.upper()):
                if not (os.path.isabs(value) and os.path.exists(value)):
                    self.add(name, value)
            elif password := _URL_PASSWORD.search(value):
                self.add(name, password[1])

    def add(self, name: str, value: str, shortest: int | None = None) -> None:
        label = re.sub(r"\W", "_", name)[:60]
        for line in map(str.strip, value.splitlines()):
            if len(line) >= (shortest or config.MIN_SECRET_CHARS) and line not in self._masks:
                taken = f"[masked:{label}]" in self._masks.values()
                number = f".{len(self._masks)}" if taken else ""
                self._masks[line] = f"[masked:{label}{number}]"

    def mask(self, text: str) -> str:
        return self.mask_window(text, 0, len(text))[0]

    def mask_window(self, text: str, start: int, end: int) -> tuple[str, int]:
        """Mask text[start:end]. Also return `end`, moved on if it fell inside a secret."""
        pieces = []
        for first, last, mask in self._spans(text):
            if last > start and first < end:
                pieces += [text[start:first], mask]
                start, end = last, max(end, last)
        return "".join(pieces) + text[start:end], end

    def mask_all(self, value: Any) -> Any:
        """Mask every string in JSON-like data."""
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, dict):
            # A signature is opaque, and must go back to the model unchanged.
            return {
                key: item if key == "thought_signature" else self.mask_all(item)
                for key, item in value.items()
            }
        return [self.mask_all(item) for item in value] if isinstance(value, list) else value

    def settled_length(self, text: str) -> int:
        """For text that is still arriving: its length, less an ending that may become a secret."""
        open_word = _OPEN_WORD.match(text[: -MARGIN - 1 : -1])
        held = len(open_word[0]) if open_word else 0
        for value in self._masks:
            starts = (size for size in range(len(value), held, -1) if text.endswith(value[:size]))
            held = next(starts, held)
        return len(text) - held

    def restore(self, text: str, original: str) -> str:
        """Turn the masks in `text` back into the secrets that they hid in `original`."""
        if not _MASK.search(text):
            return text
        hidden = {mask: original[first:last] for first, last, mask in self._spans(original)}
        literal = set(_MASK.findall(original))
        for mask in _MASK.findall(text):
            if mask in hidden and mask in literal:
                raise ToolError(
                    f"This file holds both a secret and its mask, {mask}, so a write could "
                    "confuse them. Ask the user to change the file."
                )
            if mask not in hidden and mask not in literal:
                raise ToolError(
                    f"{mask} stands for a secret, and can only be written back to the file that "
                    "it came from. Have the code read the value from the environment."
                )
        restored = _MASK.sub(lambda match: hidden.get(match[0], match[0]), text)
        shown = self.mask(restored)
        if any(mask in text and value in shown for mask, value in hidden.items()):
            raise ToolError("This change would expose a masked secret. Leave the text around it.")
        return restored

    def _spans(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Each secret's start, end and mask, in order. Secrets that overlap become one."""
        found = [match.span() for match in _TOKEN.finditer(text)]
        for block in _PRIVATE_KEY.finditer(text):
            found += [line.span() for line in _KEY_LINE.finditer(text, *block.span(1))]
        for value in self._masks:
            first = text.find(value)
            while first >= 0:
                found.append((first, first + len(value)))
                first = text.find(value, first + len(value))
        masks = mask_spans(text) if found else []
        merged: list[list[int]] = []
        for first, last in sorted(found):
            if any(start <= first and last <= end for start, end in masks):
                continue
            if merged and first < merged[-1][1]:
                merged[-1][1] = max(last, merged[-1][1])
            else:
                merged.append([first, last])
        for first, last in merged:
            yield first, last, self._mask_for(text[first:last])

    def _mask_for(self, value: str) -> str:
        # A known value is masked by its name, since the hash of a weak password could be cracked.
        digest = hashlib.sha256(value.encode(errors="backslashreplace")).hexdigest()
        return self._masks.get(value, f"[masked:{digest[:10]}]")


def mask_spans(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in _MASK.finditer(text)]
