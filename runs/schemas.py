"""Reads a tool's declaration as JSON Schema, and checks arguments against it."""

import json
import os
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any

from google.genai import types
from pydantic import BeforeValidator, TypeAdapter, ValidationError

from workspace.errors import ToolError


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


def validate(declaration: types.FunctionDeclaration, args: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments to call the tool with. A null counts as left out."""
    schema = json_schema(declaration)
    properties = {k: v for k, v in schema.get("properties", {}).items() if k != "working_directory"}
    required = [name for name in schema.get("required", []) if name in properties]
    given = {k: v for k, v in args.items() if v is not None and k != "working_directory"}
    try:
        if unknown := [name for name in given if name not in properties]:
            raise ValueError(f'unknown argument "{unknown[0]}"')
        if missing := [name for name in required if name not in given]:
            raise ValueError(f'missing argument "{missing[0]}"')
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
    """pydantic also takes "3" for 3 and "true" for true, which small models often send."""
    kind = str(schema.get("type"))
    try:
        value = _adapter(kind, in_list).validate_python(value)
    except ValidationError:
        subject = f'each item of "{name}"' if in_list else f'"{name}"'
        raise ValueError(f"{subject} must be of type {_describe(schema)}") from None
    if "enum" in schema and value not in schema["enum"]:
        raise ValueError(f'"{name}" must be one of {schema["enum"]}')
    if kind == "array":
        return [_convert(name, item, schema.get("items", {}), in_list=True) for item in value]
    return value


@cache
def _adapter(kind: str, in_list: bool) -> TypeAdapter[Any]:
    annotations: dict[str, Any] = {
        "string": Annotated[str, BeforeValidator(_word_as_text if in_list else _path_as_text)],
        "integer": Annotated[int, BeforeValidator(_refuse_boolean)],
        "number": Annotated[int | float, BeforeValidator(_refuse_boolean)],
        "boolean": bool,
        "array": list,
        "object": dict,
    }
    return TypeAdapter(annotations.get(kind, Any))


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _word_as_text(value: Any) -> Any:
    """A script's arguments often come as numbers, and Gemini sends 3 as 3.0."""
    if type(value) in (int, float):
        return str(value).removesuffix(".0")
    return _path_as_text(value)


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("pydantic would take true for 1")
    return value


def _describe(schema: dict[str, Any]) -> str:
    items = f" of {_describe(schema['items'])}" if "items" in schema else ""
    return f"{schema.get('type', 'any')}{items}"
