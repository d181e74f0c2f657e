"""Claude caches a request only up to a marked block. Its own API and gateways mark alike."""

from backends.server import Json


def marked(blocks: list[Json]) -> list[Json]:
    return [*blocks[:-1], blocks[-1] | {"cache_control": {"type": "ephemeral"}}]


def with_cache_marks(messages: list[Json]) -> list[Json]:
    """Marks the end of this request, and where the one before it ended.

    The server looks back only 20 blocks from a mark, and one turn's calls and results can be more.
    """
    turns = [place for place, each in enumerate(messages) if each["role"] == "assistant"]
    ends = {len(messages) - 1, *(place - 1 for place in turns[-1:])}
    return [
        message | {"content": marked(message["content"])}
        if (place in ends or message["role"] == "system") and message["role"] != "assistant"
        else message
        for place, message in enumerate(messages)
    ]
