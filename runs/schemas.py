"""Reads a tool's declaration as JSON Schema, and checks arguments against it."""

import json
import os
from collections.abc import Mapping
from typing import Any

from google.genai import types

from workspace.errors import ToolError

_TYPES: dict[str, type | tuple[type, ...]] = {
    "string": str,
    "integer": int,
    "number": (int, float),
    "boolean": bool,
    "array": list,
    "object": dict,
}
# What other agents call our arguments. Models that were trained on those send them here too.
_OTHER_NAMES = {
    "file_path": ("path", "filePath", "filename", "file"),
    "directory": ("path", "dir_path"),
    "content": ("file_text", "contents"),
    "old_text": ("old_string", "old_str", "oldText", "oldString"),
    "new_text": ("new_string", "new_str", "newText", "newString"),
    "pattern": ("query",),
    "glob": ("include",),
    "command": ("cmd",),
    "seconds": ("timeout",),
}


def json_schema(declaration: types.FunctionDeclaration) -> dict[str, Any]:
    if declaration.parameters_json_schema:
        return dict(declaration.parameters_json_schema)
    schema = (declaration.parameters or types.Schema()).json_schema
    text = schema.model_dump_json(by_alias=True, exclude_none=True)
    return {"type": "object", "properties": {}, **json.loads(text, object_hook=_without_null)}


def with_arguments(
    declaration: types.FunctionDeclaration, **more: types.Schema
) -> types.FunctionDeclaration:
    """A copy of a declaration that takes more optional arguments."""
    extended = declaration.model_copy(deep=True)
    assert extended.parameters and extended.parameters.properties
    extended.parameters.properties.update(more)
    return extended


def under_our_names(
    declaration: types.FunctionDeclaration, args: Mapping[str, Any]
) -> dict[str, Any]:
    ours, renamed = json_schema(declaration).get("properties", {}), dict(args)
    for name in ours:
        for other in _OTHER_NAMES.get(name, ()):
            if other in renamed and other not in ours and name not in renamed:
                renamed[name] = renamed.pop(other)
    return renamed


def validate(declaration: types.FunctionDeclaration, args: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments to call the tool with. A null counts as left out."""
    schema = json_schema(declaration)
    properties = {k: v for k, v in schema.get("properties", {}).items() if k != "working_directory"}
    required = [name for name in schema.get("required", []) if name in properties]
    given = {k: v for k, v in args.items() if v is not None and k != "working_directory"}
    try:
        for name in given.keys() - properties.keys():
            raise ValueError(f'unknown argument "{name}"')
        for name in set(required) - given.keys():
            raise ValueError(f'missing argument "{name}"')
        return {name: _convert(name, value, properties[name]) for name, value in given.items()}
    except ValueError as error:
        expected = ", ".join(
            f"{name} ({_describe(each)}{'' if name in required else ', optional'})"
            for name, each in properties.items()
        )
        raise ToolError(f"{error}. {declaration.name} expects: {expected or 'nothing'}") from None


def _without_null(schema: dict[str, Any]) -> dict[str, Any]:
    """A null counts as left out anyway, and some servers take only one type."""
    kind = schema.get("type")
    if isinstance(kind, list):
        schema["type"] = next((each for each in kind if each != "null"), "null")
    elif kind == "null" and "anyOf" in schema:
        del schema["type"]
    return schema


def _convert(name: str, value: Any, schema: dict[str, Any], in_list: bool = False) -> Any:
    kind = str(schema.get("type"))
    if isinstance(value, float) and value.is_integer() and kind in ("integer", "string"):
        value = int(value)  # JSON has one kind of number
    if kind == "string" and in_list and type(value) in (int, float):
        value = str(value)
    elif kind == "string" and isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif kind == "array" and isinstance(value, tuple):
        value = list(value)
    elif kind in ("integer", "boolean") and isinstance(value, str) and _is_literal(value):
        value = json.loads(value.lower())  # small models put quotes around everything
    if kind in _TYPES and (
        not isinstance(value, _TYPES[kind]) or isinstance(value, bool) != (kind == "boolean")
    ):
        subject = f'each item of "{name}"' if in_list else f'"{name}"'
        raise ValueError(f"{subject} must be of type {_describe(schema)}")
    if "enum" in schema and value not in schema["enum"]:
        raise ValueError(f'"{name}" must be one of {schema["enum"]}')
    if kind == "array":
        return [_convert(name, item, schema.get("items", {}), in_list=True) for item in value]
    return value


def _is_literal(text: str) -> bool:
    return text.lower() in ("true", "false", "0") or (text.isdecimal() and text[0] in "123456789")


def _describe(schema: dict[str, Any]) -> str:
    items = f" of {_describe(schema['items'])}" if "items" in schema else ""
    return f"{schema.get('type', 'any')}{items}"
