"""Makes an image fit for any model's server: a known format, and no larger than they all take."""

import io
import os
import warnings
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import config
from workspace.errors import ToolError
from workspace.files.text import start_of

if TYPE_CHECKING:
    import PIL.Image

# These two limits suit every back end.
MAX_IMAGE_SIDE = 2000  # pixels; a larger image is scaled down
MAX_IMAGE_BYTES = 3_750_000
_ENDINGS = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp")
_SENT_AS_THEY_ARE = ("PNG", "JPEG", "WEBP")
_PNG_START = b"\x89PNG\r\n\x1a\n"
_ORIENTATION = 0x0112  # the EXIF tag with which a camera says how it was held


class Image(NamedTuple):
    mime_type: str
    data: bytes
    description: str = ""  # such as "1,280 x 720 pixels"


def is_image(path: Path | str) -> bool:
    return str(path).lower().endswith(_ENDINGS)


def read_image(path: Path) -> Image:
    _refuse_size(os.path.getsize(path))
    return prepared(start_of(path, config.MAX_IMAGE_FILE_BYTES) or b"")


def prepared(data: bytes) -> Image:
    """Raises ToolError if the image is broken or enormous."""
    import PIL.Image  # only a run with an image pays for it

    _refuse_size(len(data))
    data = _without_damaged_metadata(data) if data.startswith(_PNG_START) else data
    enormous = ToolError(f"The image has over {config.MAX_IMAGE_PIXELS:,} pixels. Scale it down")
    try:
        with warnings.catch_warnings(action="ignore"):
            # Pillow knows other formats too, and starts other programs for some.
            picture = PIL.Image.open(io.BytesIO(data), formats=(*_SENT_AS_THEY_ARE, "GIF", "BMP"))
            if picture.width * picture.height > config.MAX_IMAGE_PIXELS:
                raise enormous
            return _fitted(picture, data)
    except PIL.Image.DecompressionBombError:
        raise enormous from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise ToolError("The image is broken, or is no PNG, JPEG, WebP, GIF or BMP") from None


def _without_damaged_metadata(png: bytes) -> bytes:
    """Browsers skip an optional chunk whose checksum is wrong, but Pillow refuses the image."""
    source = io.BytesIO(png)
    kept = [source.read(len(_PNG_START))]
    while size := source.read(4):
        chunk = source.read(4 + int.from_bytes(size))
        checksum = source.read(4)
        is_optional = chunk[:1].islower()
        if not is_optional or zlib.crc32(chunk) == int.from_bytes(checksum):
            kept += [size, chunk, checksum]
    return b"".join(kept)


def _fitted(picture: "PIL.Image.Image", data: bytes) -> Image:
    from PIL.ImageOps import exif_transpose

    side = MAX_IMAGE_SIDE
    described = "{:,} x {:,} pixels".format(*picture.size)
    is_plain = picture.getexif().get(_ORIENTATION, 1) == 1 and getattr(picture, "n_frames", 1) == 1
    fits = max(picture.size) <= side and len(data) <= MAX_IMAGE_BYTES
    if fits and is_plain and picture.format in _SENT_AS_THEY_ARE:
        picture.load()  # so that a broken one is refused here, and not by the server
        return Image(f"image/{picture.format.lower()}", data, described)
    if max(picture.size) > side:
        described += f", scaled down to fit {side:,}"
    is_photo = picture.format in ("JPEG", "MPO")
    picture.draft("RGB", (side, side))  # a large JPEG decodes far quicker so
    picture = exif_transpose(picture)
    if picture.mode.startswith("I"):  # 16-bit grey, which `convert` would clip and not scale
        picture = picture.convert("I").point(lambda value: value / 256)
    picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    picture.thumbnail((side, side))
    kinds = [("PNG", 0)] * (not is_photo) + [("WEBP" if picture.mode == "RGBA" else "JPEG", 85)]
    for kind, quality in [*kinds, ("JPEG", 50)]:
        saved = io.BytesIO()
        (picture.convert("RGB") if kind == "JPEG" else picture).save(saved, kind, quality=quality)
        if saved.tell() <= MAX_IMAGE_BYTES:
            break
    return Image(f"image/{kind.lower()}", saved.getvalue(), described)


def _refuse_size(size: int) -> None:
    if size > config.MAX_IMAGE_FILE_BYTES:
        raise ToolError(f"The image is over {config.MAX_IMAGE_FILE_BYTES >> 20} MiB. Scale it down")
