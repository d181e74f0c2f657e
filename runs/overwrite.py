"""The three refusals that keep write_file from destroying text that the model does not know."""

import re

import config
from runs.seen import Seen
from workspace.errors import ToolError
from workspace.line_ends import normalise
from workspace.writing import Original

_REMARK = r"(?m)^[ \t]*(?:#|//|/\*|<!--|--|;|\[?\.\.\.|\[?…|\().*"
_STANDS_FOR_TEXT = (
    r"(?i)\b(rest|remainder) of (the )?(\w+ )?"
    r"(code|file|class|function|method|module|test|content|impl)"
    r"|(\.\.\.|…)\W{0,5}(existing|previous|original|other|remaining|unchanged|same|rest)\b"
    r"|\b(code|file|methods|functions|tests|lines|else|rest) (\w+ ){0,2}"
    r"(unchanged|the same|omitted)"
    r"|\b(existing|previous|original) code( here|\W*$)|\bsame as before"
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
        for remark in map(str.strip, re.findall(_REMARK, content)):
            if re.search(_STANDS_FOR_TEXT, remark) and remark not in text:
                raise ToolError(
                    f'{refusal}: "{remark}" is a placeholder, and the text that it stands for '
                    "would be lost. Send the whole file."
                )
