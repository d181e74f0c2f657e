"""Which of the history's images a request carries. A note stands in for each of the others."""

import base64

from google.genai import types

import config
import prompts


def images_in(content: types.Content) -> list[types.Blob]:
    return [part.inline_data for part in content.parts or [] if part.inline_data]


def as_base64(image: types.Blob) -> str:
    return base64.b64encode(image.data or b"").decode()


def data_url(image: types.Blob) -> str:
    return f"data:{image.mime_type};base64,{as_base64(image)}"


def without_images(content: types.Content, note: str, count: int | None = None) -> types.Content:
    """A copy with `note` in place of the first `count` images, or of all."""
    parts = list(content.parts or [])
    places = [place for place, part in enumerate(parts) if part.inline_data][:count]
    for place in places:
        parts[place] = types.Part(text=f"\n{note}\n")
    return types.Content(role=content.role, parts=parts) if places else content


def with_latest_images(messages: list[types.Content]) -> list[types.Content]:
    """At a limit, half of the images go at once, so that the next requests start alike."""
    sizes: list[int] = []  # of the images that stay
    dropped = 0

    def is_over(share: float) -> bool:
        return (
            len(sizes) > config.MAX_REQUEST_IMAGES * share
            or sum(sizes) > config.MAX_REQUEST_IMAGE_BYTES * share
        )

    for new in filter(None, map(images_in, messages)):
        sizes += [len(image.data or b"") for image in new]
        if is_over(1):
            while is_over(1) or (is_over(1 / 2) and len(sizes) > len(new)):
                del sizes[0]
                dropped += 1
    kept = []
    for content in messages:
        kept.append(without_images(content, prompts.IMAGE_DROPPED, dropped) if dropped else content)
        dropped = max(0, dropped - len(images_in(content)))
    return kept
