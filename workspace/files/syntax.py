"""Warns of a change that leaves Python, JSON, TOML or a notebook invalid."""

import ast
import importlib.util
import json
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import config
from workspace.files.settings_text import parse_jsonc

_TAKES_COMMENTS = r"\.jsonc$|/[tj]sconfig[^/]*$|/\.vscode/|devcontainer\.json$|/\.eslintrc"


def syntax_warning(path: Path, old: str, new: str, data: bytes) -> str:
    """`data` is the new text in the file's encoding."""
    ending = path.suffix.lower()
    problem = ""
    if ending in (".py", ".pyi") and len(data) <= config.MAX_SYNTAX_CHECK_BYTES:
        problem = _python_problem(new, data)
    elif ending == ".toml" and len(data) <= config.MAX_SYNTAX_CHECK_BYTES:
        problem = _toml_problem(new)
    elif ending == ".ipynb":
        problem = _json_problem(new) or _notebook_problem(new)
    elif ending in (".json", ".jsonc") and (problem := _json_problem(new)):
        had_comments = _json_problem(old) and not _json_problem(old, parse_jsonc)
        if had_comments or re.search(_TAKES_COMMENTS, path.as_posix()):
            problem = _json_problem(new, parse_jsonc)
    return f"\nWarning: {problem}" if problem else ""


def _python_problem(text: str, source: bytes) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = getattr(error, "lineno", None) or 1
        reason = getattr(error, "msg", error)
        version = "{}.{}".format(*sys.version_info)
        return f"syntax error at line {line}, for Python {version}: {reason}"
    if importlib.util.decode_source(source).split() != text.removeprefix("\ufeff").split():
        return "its coding line names another encoding than the one in which it is saved"
    return ""


def _toml_problem(text: str) -> str:
    import tomllib

    try:
        tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"\(at line (\d+)", str(error))
        line = place[1] if place else text.rstrip().count("\n") + 1
        reason = str(error).partition(" (at ")[0]
        return f"syntax error at line {line}, so this is not valid TOML: {reason}"
    return ""


def _json_problem(text: str, parse: Callable[[str], object] = json.loads) -> str:
    try:
        parse(text)
    except json.JSONDecodeError as error:
        return f"syntax error at line {error.lineno}, so this is not valid JSON: {error.msg}"
    except (RecursionError, ValueError):  # too deep, or too long a number, for Python
        pass
    return ""


def _notebook_problem(text: str) -> str:
    notebook = json.loads(text)
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells"), list):
        return 'this is not a valid notebook: the object at line 1 has no list "cells"'
    for number, cell in enumerate(notebook["cells"], 1):
        fields = cell if isinstance(cell, dict) else {}
        needed = ["cell_type", "source"]
        if fields.get("cell_type") == "code":
            needed.append("outputs")
        if missing := [name for name in needed if name not in fields]:
            return f'this is not a valid notebook: cell {number} has no "{missing[0]}"'
    return ""
