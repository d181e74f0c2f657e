"""Warns of a change that leaves Python, JSON, TOML or a notebook invalid."""

import ast
import json
import re
import sys
import warnings
from pathlib import Path

import config

_STRING_OR_EXTRA = re.compile(r'("(?:\\.|[^"\\])*")|//.*|/\*(?s:.*?)\*/')
_STRING_OR_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[\]}])')
_TAKES_COMMENTS = re.compile(
    r"\.jsonc$|/[tj]sconfig[^/]*$|/\.vscode/|devcontainer\.json$|/\.eslintrc"
)


def syntax_warning(path: Path, old: str, new: str, data: bytes) -> str:
    """`data` is the new text in the file's encoding."""
    ending, problem = path.suffix.lower(), ""
    if ending in (".py", ".pyi") and len(data) <= config.MAX_SYNTAX_CHECK_BYTES:
        problem = _python_problem(data)
    elif ending == ".toml" and len(data) <= config.MAX_SYNTAX_CHECK_BYTES:
        problem = _toml_problem(new)
    elif ending == ".ipynb":
        problem = _json_problem(new) or _notebook_problem(new)
    elif ending in (".json", ".jsonc") and (problem := _json_problem(new)):
        had_comments = _json_problem(old) and not _json_problem(_without_comments(old))
        if had_comments or _TAKES_COMMENTS.search(path.as_posix()):
            problem = _json_problem(_without_comments(new))
    return f"\nWarning: {problem}" if problem else ""


def _python_problem(source: bytes) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line, reason = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        version = "{}.{}".format(*sys.version_info)
        return f"syntax error at line {line}, for Python {version}: {reason}"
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


def _json_problem(text: str) -> str:
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        return f"syntax error at line {error.lineno}, so this is not valid JSON: {error.msg}"
    except RecursionError:
        pass
    return ""


def _without_comments(text: str) -> str:
    """Many tools allow comments and trailing commas in their JSON. Line numbers stay true."""
    for pattern in (_STRING_OR_EXTRA, _STRING_OR_LAST_COMMA):
        text = pattern.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    return text


def _notebook_problem(text: str) -> str:
    notebook = json.loads(text)
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells"), list):
        return 'this is not a valid notebook: the object at line 1 has no list "cells"'
    for number, cell in enumerate(notebook["cells"], 1):
        fields = cell if isinstance(cell, dict) else {}
        needed = ["cell_type", "source", *["outputs"] * (fields.get("cell_type") == "code")]
        if missing := [name for name in needed if name not in fields]:
            return f'this is not a valid notebook: cell {number} has no "{missing[0]}"'
    return ""
