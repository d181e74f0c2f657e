"""Makes one prompt of the blocks that an editor sends: text, links to files, and their contents."""

import base64
import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from acp import schema

import prompts
from cli.prompt_input import checked_prompt
from cli.slash_commands import built_in_commands
from runs.stop import Stop
from workspace.errors import ToolError
from workspace.file_rules import FileRules
from workspace.files.images import Image, prepared
from workspace.secrets.protected import is_secret
from workspace.wording import fenced


def prompt_images(blocks: Sequence[object]) -> list[Image]:
    try:
        return [prepared(base64.b64decode(data)) for data in map(_image_in, blocks) if data]
    except (ToolError, ValueError) as problem:
        raise Stop(f"an image cannot be used ({problem}).", "usage") from None


def _image_in(block: object) -> str:
    match block:
        case schema.ImageContentBlock(data=data):
            return data
        case schema.EmbeddedResourceContentBlock(
            resource=schema.BlobResourceContents(blob=data, mime_type=kind)
        ) if (kind or "").startswith("image/"):
            return data
    return ""


def prompt_text(blocks: Sequence[object], root: Path, rules: FileRules) -> str:
    """A file becomes an @path, so that it is attached under the same rules as on a terminal."""
    typed = "".join(each.text for each in blocks if isinstance(each, schema.TextContentBlock))
    if next(iter(typed.split()), "") in built_in_commands():
        return checked_prompt(typed.strip())  # some editors add the open file to every prompt
    words = ""
    attached = []
    for block in blocks:
        match block:
            case schema.TextContentBlock(text=text):
                piece = text
            case schema.ResourceContentBlock(uri=uri):
                piece = _reference(uri, root, attach=True)
            case schema.EmbeddedResourceContentBlock(
                resource=schema.TextResourceContents(uri=uri, text=text)
            ):
                path = _path_of(uri)
                is_ours = path is not None and (
                    _is_secret(path) or rules.hides(root, path) or _is_saved(path, text, root)
                )
                piece = _reference(uri, root, attach=is_ours)
                if not is_ours:  # a selection, a buffer that is not saved, or no file at all
                    attached.append(prompts.FROM_EDITOR.format(name=piece, text=fenced(text)))
            case _ if _image_in(block):
                piece = "" if typed.strip() else prompts.ONLY_AN_IMAGE
            case _:
                raise Stop("Corral takes text and images. Remove the sound or binary.", "usage")
        is_apart = not words[-1:].strip() or not piece[:1].strip()
        words += piece if is_apart else f" {piece}"
    return checked_prompt("\n\n".join([words.strip(), *attached]))


def _reference(uri: str, root: Path, attach: bool) -> str:
    path = _path_of(uri)
    if path is None:
        return uri
    # The editor may know the workspace by a link to it.
    top = next((above for above in path.parents if os.path.realpath(above) == str(root)), None)
    name = path.relative_to(top).as_posix() if top else str(path)
    lines = unquote(urlsplit(uri).fragment)
    return (f'@"{name}"' if attach else name) + (f" ({lines})" if lines else "")


def _path_of(uri: str) -> Path | None:
    with contextlib.suppress(ValueError, OSError):
        parts = urlsplit(uri)
        path = url2pathname(parts.path)
        if parts.scheme == "file" and parts.netloc in ("", "localhost") and "\0" not in path:
            return Path(path)
    return None


def _is_secret(path: Path) -> bool:
    return any(is_secret(Path(each.anchor), each) for each in (path, Path(os.path.realpath(path))))


def _is_saved(path: Path, text: str, root: Path) -> bool:
    data = text.encode(errors="replace")
    with contextlib.suppress(OSError):
        if path.resolve().is_relative_to(root) and path.is_file():
            return path.stat().st_size == len(data) and path.read_bytes() == data
    return False
