"""Reads the YAML header of a skill, a command or a rule."""

import contextlib
import re
from typing import Any, NamedTuple

_HEADER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+):(.*(?:\n[ \t-].*)*)", re.MULTILINE)
_ITEM = re.compile(r"^[ \t]*- +(.*)", re.MULTILINE)
_PLAIN_DESCRIPTION = re.compile(r"^description: +(\w.* #.*)", re.MULTILINE)


class Document(NamedTuple):
    header: str | None
    body: str
    first_line: int  # the number of the body's first line

    def fields(self) -> dict[str, Any]:
        """Each value is a text, a list or a table."""
        if not self.header:
            return {}
        import yaml  # only a run that has such files pays for it

        # To YAML, a description such as `Fix issue #12` ends at the #.
        header = _PLAIN_DESCRIPTION.sub(r"description: >-\n \1", self.header)
        with contextlib.suppress(yaml.YAMLError, RecursionError):
            if isinstance(fields := yaml.load(header, yaml.BaseLoader), dict):
                return fields
        # Real headers have colons and stars without quotes. YAML refuses them; other agents do not.
        return {key: _loose_value(value) for key, value in _FIELD.findall(header)}


def split_header(text: str) -> Document:
    if header := _HEADER.match(text):
        return Document(header[1], text[header.end() :], text.count("\n", 0, header.end()) + 1)
    return Document(None, text, 1)


def _loose_value(text: str) -> str | list[str]:
    if not text.partition("\n")[0].strip() and (items := _ITEM.findall(text)):
        return [item.strip().strip("\"'") for item in items]
    return text.strip().lstrip(">|-").strip("\"'")
