"""Turns a server's tool into a name and a schema that every back end takes."""

import contextlib
import hashlib
import json
import re
from collections.abc import Container, Mapping
from typing import Any
from urllib.parse import unquote

from google.genai import types

import config
from mcp_tools.failures import ServerError

MAX_MCP_SCHEMA_PARTS = 20_000
MAX_MCP_NAME_CHARS = 64
_HOLD_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas")
_HOLD_VALUES = ("const", "default", "enum", "examples")
_LEFT_OUT = ("$schema", "$id", "$comment", "$defs", "definitions", "$ref")
_KINDS = {
    str: "string", int: "number", float: "number", bool: "boolean", list: "array", dict: "object",
    type(None): "null",
}  # fmt: skip


def function_name(server: str, tool: str, taken: Container[str]) -> str:
    """The prefix keeps a server from standing in for a tool of ours."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{tool}")
    most = MAX_MCP_NAME_CHARS
    if len(name) <= most and name not in taken:
        return name
    digest = hashlib.sha256(json.dumps([server, tool]).encode()).hexdigest()[:8]
    return f"{name[: most - 9]}_{digest}"


def plain_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """An object's schema with its references written out. No remote one is ever fetched."""
    parts_left = MAX_MCP_SCHEMA_PARTS

    def plain(node: Any, following: tuple[str, ...], depth: int) -> Any:
        nonlocal parts_left
        parts_left -= 1
        if parts_left < 0 or depth > config.MAX_ARGUMENT_DEPTH:
            raise ServerError("its schema is too large")
        if isinstance(node, list):
            return [plain(item, following, depth + 1) for item in node]
        if not isinstance(node, dict):
            return node
        result: dict[str, Any] = {}
        # A reference to itself or to nothing we have allows any value. The server checks it.
        if isinstance(reference := node.get("$ref"), str) and reference not in following:
            result = plain(_target(schema, reference), (*following, reference), depth + 1)
        for key, value in node.items():
            if key in _HOLD_SCHEMAS_BY_NAME and isinstance(value, dict):
                # `true` is a schema too, but not to every back end.
                named = {k: v if isinstance(v, dict) else {} for k, v in value.items()}
                result[key] = {k: plain(v, following, depth + 1) for k, v in named.items()}
            elif key not in _LEFT_OUT:
                result[key] = value if key in _HOLD_VALUES else plain(value, following, depth + 1)
        if result.get("type") == "array":
            result.setdefault("items", {})  # OpenAI refuses an array without it
        return result

    top: dict[str, Any] = plain(schema, ("#",), 0)
    if not isinstance(top.get("properties"), dict):
        top["properties"] = {}
    # Several back ends refuse a choice of schemas at the top, so all their arguments are offered.
    for key in ("allOf", "anyOf", "oneOf"):
        choices = top.pop(key, None)
        for choice in choices if isinstance(choices, list) else ():
            if isinstance(choice, dict) and isinstance(choice.get("properties"), dict):
                top["properties"] = choice["properties"] | top["properties"]
    required = top.pop("required", None)
    if isinstance(required, list):
        top["required"] = [n for n in required if isinstance(n, str) and n in top["properties"]]
    return top | {"type": "object"}


def as_declared(arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Small models put quotes around numbers and lists, and give null for what they leave out."""
    mended = dict(arguments)
    for name, value in arguments.items():
        kinds = _kinds_of(schema["properties"].get(name, {}))
        if not kinds or _KINDS.get(type(value)) in kinds:
            continue
        if value is None and name not in schema.get("required", ()):
            del mended[name]
        elif isinstance(value, str):
            with contextlib.suppress(ValueError, RecursionError):
                meant = json.loads(value)
                json.dumps(meant, allow_nan=False)
                if _KINDS[type(meant)] in kinds:
                    mended[name] = meant
    return mended


def _kinds_of(schema: Any) -> set[str]:
    """The types that a value may have. Empty if the schema does not settle that."""
    if not isinstance(schema, dict):
        return set()
    if kind := schema.get("type"):
        return {"number" if k == "integer" else str(k) for k in _as_list(kind)}
    choices = [_kinds_of(each) for each in _as_list(schema.get("anyOf", []))]
    return set().union(*choices) if all(choices) else set()


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def size_of(declaration: types.FunctionDeclaration) -> int:
    """About how many bytes it adds to every request."""
    return len(declaration.model_dump_json(by_alias=True, exclude_none=True).encode())


def _target(schema: dict[str, Any], reference: str) -> dict[str, Any]:
    node: Any = schema if reference.startswith("#/") else None
    for step in unquote(reference).split("/")[1:]:
        if isinstance(node, list):
            node = {str(number): item for number, item in enumerate(node)}
        key = step.replace("~1", "/").replace("~0", "~")
        node = node.get(key) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}
