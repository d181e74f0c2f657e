"""Tells from a diff which tests were added or edited, so that a further run can keep to those."""

import difflib
import re
from collections.abc import Collection
from typing import NamedTuple

from workspace.files.text import indentation

_COMMENT_OR_DECORATOR = ("@", "#", "//")


class ChangedTests(NamedTuple):
    added: set[str]
    edited: set[str]
    at_risk: set[str]  # the old tests that the change may have weakened


def changed_tests(old: str, new: str, titles: Collection[str]) -> ChangedTests:
    """A line belongs to the last test that is named on it or above it."""
    before = old.splitlines()
    after = new.splitlines()
    old_titles = _named(before, titles)
    owners: list[set[str]] = []
    for line in after:
        owners.append(_named([line], titles) or (owners[-1] if owners else set()))
    touched: set[str] = set()
    at_risk: set[str] = set()
    for kind, _, end, first, last in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if kind == "equal":
            continue
        code = [n for n in range(first, last) if _is_code(after[n])]
        touched.update(*(owners[n] for n in code))
        rest = next(filter(_is_code, before[end:]), "")
        is_whole_new_test = (
            kind == "insert"
            and code
            and _named([after[code[0]]], titles) - old_titles
            and indentation(rest) <= indentation(after[code[0]])  # it cuts no old test in two
        )
        at_risk |= _named(after[first:last], old_titles) if is_whole_new_test else old_titles
    return ChangedTests(touched - old_titles, touched & old_titles, at_risk)


def _named(lines: list[str], titles: Collection[str]) -> set[str]:
    text = "\n".join(lines)
    quoted = (each[1] for each in re.findall(r"""(['"`])(.*?)\1""", text))
    return {name for name in (*re.findall(r"\w+", text), *quoted) if name in titles}


def _is_code(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith(_COMMENT_OR_DECORATOR)
