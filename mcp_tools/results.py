"""Turns the result of a server's tool into the text and the images that the model gets."""

import base64
import contextlib
import json
from typing import Any

import mcp_types

from runs.tool_result import ToolResult
from workspace.errors import ToolError
from workspace.files.images import Image, prepared


def result_of(result: mcp_types.CallToolResult) -> ToolResult:
    images: list[Image] = []
    parts = [_text_of_part(part, images) for part in result.content]
    data = result.structured_content
    if data is not None and not _is_repeated_in(parts, data):
        parts.append(json.dumps(data, ensure_ascii=False))
    text = "\n".join(parts) or "No output produced"
    if result.is_error and not text.startswith("Error:"):
        text = f"Error: {text}"
    return ToolResult(text, failed=result.is_error, images=tuple(images))


def _is_repeated_in(texts: list[str], data: Any) -> bool:
    """Most servers send their data twice. Their SDKs wrap a plain value as {"result": value}."""
    values: list[Any] = list(texts)
    for place, text in enumerate(texts):
        with contextlib.suppress(ValueError, RecursionError):
            values[place] = json.loads(text)
    meant = [data, *data.values()] if isinstance(data, dict) and len(data) == 1 else [data]
    return any(each in (*texts, *values, texts, values) for each in meant if texts)


def _text_of_part(part: mcp_types.ContentBlock, images: list[Image]) -> str:
    match part:
        case mcp_types.TextContent():
            return part.text
        case mcp_types.ImageContent():
            return _take_image(part.data, images)
        case mcp_types.ResourceLink():
            return f"[A link to {part.uri}: {part.description or part.name}]"
        case mcp_types.EmbeddedResource(resource=mcp_types.TextResourceContents() as resource):
            return f"[{resource.uri}]\n{resource.text}"
        case mcp_types.EmbeddedResource(resource=mcp_types.BlobResourceContents() as resource):
            if (resource.mime_type or "").startswith("image/"):
                return _take_image(resource.blob, images)
            return f"[{resource.uri} is left out, as only text and images can be passed on]"
    return f"[The {part.type} is left out, as only text and images can be passed on]"


def _take_image(encoded: str, images: list[Image]) -> str:
    try:
        images.append(prepared(base64.b64decode(encoded)))
    except (ToolError, ValueError) as problem:
        return f"[An image is left out: {problem}]"
    return f"[An image of {images[-1].description}. It follows these results]"
