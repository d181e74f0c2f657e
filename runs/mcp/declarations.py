"""Turns a server's tool into a name and a schema that every back end takes."""

import hashlib
import json
import re
from collections.abc import Container
from typing import Any
from urllib.parse import unquote

from google.genai import types

import config
from runs.mcp.wording import ServerError

_HOLD_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas")
_HOLD_VALUES = ("const", "default", "enum", "examples")
_LEFT_OUT = ("$schema", "$id", "$comment", "$defs", "definitions", "$ref")


def function_name(server: str, tool: str, taken: Container[str]) -> str:
    """The prefix keeps a server from standing in for a tool of ours."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{tool}")
    most = config.MAX_MCP_NAME_CHARS
    if len(name) <= most and name not in taken:
        return name
    digest = hashlib.sha256(json.dumps([server, tool]).encode()).hexdigest()[:8]
    return f"{name[: most - 9]}_{digest}"


def plain_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """An object's schema with its references written out. No remote one is ever fetched."""
    parts_left = config.MAX_MCP_SCHEMA_PARTS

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
