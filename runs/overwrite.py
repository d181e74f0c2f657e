"""The three refusals that keep write_file from destroying text that the model does not know."""

import re

import config
from runs.seen import Seen
from workspace.errors import ToolError
from workspace.line_ends import normalise
from workspace.writing import Original

_REMARK = re.compile(r"^[ \t]*(?:#|//|/\*|<!--|--|;|\[?\.\.\.|\[?…|\().*", re.MULTILINE)
_STANDS_FOR_TEXT = re.compile(
    r"\b(rest|remainder) of (the )?(\w+ )?"
    r"(code|file|class|function|method|module|test|content|impl)"
    r"|(\.\.\.|…)\W{0,5}(existing|previous|original|other|remaining|unchanged|same|rest)\b"
    r"|\b(code|file|methods|functions|tests|lines|else|rest) (\w+ ){0,2}"
    r"(unchanged|the same|omitted)"
    r"|\b(existing|previous|original) code( here|\W*$)|\bsame as before",
    re.IGNORECASE,
)


def refuse_blind_overwrite(original: Original, name: str, content: str, seen: Seen) -> None:
    refusal = f'Cannot overwrite "{name}"'
    if original.unreadable:
        raise ToolError(f"{refusal}: {original.unreadable}")
    text = normalise(original.text)
    if gap := seen.gap(original.path, text):
        if len(text) > config.MAX_CHARS:
            raise ToolError(f"{refusal}: {gap}. Read every page of it first.")
        seen.shown(original.path, text)
        raise ToolError(f"{refusal}: {gap}. Write again with its text in mind, which is:\n{text}")
    if len(content) < len(text):
        for remark in map(str.strip, _REMARK.findall(content)):
            if _STANDS_FOR_TEXT.search(remark) and remark not in text:
                raise ToolError(
                    f'{refusal}: "{remark}" is a placeholder, and the text that it stands for '
                    "would be lost. Send the whole file."
                )
