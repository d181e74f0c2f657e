"""Turns the result of a server's tool into the text that the model gets."""

import json

import mcp_types

import config
from workspace.secrets.masking import MARGIN, Masker


def text_of_result(result: mcp_types.CallToolResult, masker: Masker) -> str:
    parts = list(map(_text_of_part, result.content))
    # Where there is text too, it usually says the same.
    has_text = any(isinstance(part, mcp_types.TextContent) for part in result.content)
    if result.structured_content is not None and not has_text:
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    text = "\n".join(parts) or "No output produced"
    if result.is_error and not text.startswith("Error:"):
        text = f"Error: {text}"
    shown, end = masker.mask_window(text[: config.MAX_CHARS + MARGIN], 0, config.MAX_CHARS)
    if end < len(text):
        shown += f"\n[...{len(text) - end} more characters left out. Ask for less.]"
    return shown


def _text_of_part(part: mcp_types.ContentBlock) -> str:
    match part:
        case mcp_types.TextContent():
            return part.text
        case mcp_types.ResourceLink():
            return f"[A link to {part.uri}: {part.description or part.name}]"
        case mcp_types.EmbeddedResource(resource=mcp_types.TextResourceContents() as resource):
            return f"[{resource.uri}]\n{resource.text}"
        case mcp_types.EmbeddedResource():
            return f"[{part.resource.uri} is left out, as only text can be passed on]"
    return f"[The {part.type} ({part.mime_type}) is left out, as only text can be passed on]"
