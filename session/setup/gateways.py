"""Where the user's environment sends requests: the makers' own variables for gateways and clouds.

They count only in the environment. A .env may come with a stranger's project.
"""

import os

from runs.stop import Stop

OPENAI_ADDRESSES = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
ANTHROPIC_ADDRESSES = ("ANTHROPIC_BASE_URL",)
VERTEX_SWITCHES = ("GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI")  # the first wins
# By back end, the variables that choose a cloud which Corral cannot sign in to.
OTHER_CLOUDS = {
    "anthropic": {
        "CLAUDE_CODE_USE_BEDROCK": "Amazon Bedrock",
        "CLAUDE_CODE_USE_VERTEX": "Claude on Vertex AI",
        "CLAUDE_CODE_USE_FOUNDRY": "Claude on Azure",
    },
    "responses": dict.fromkeys(
        ("AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_BASE_URL", "AZURE_OPENAI_RESOURCE_NAME"),
        "Azure OpenAI",
    ),
}


def is_set(value: str | None) -> bool:
    return (value or "").strip().lower() not in ("", "0", "false", "no", "off")


def address_from(names: tuple[str, ...]) -> str | None:
    return next((os.environ[name].strip() for name in names if is_set(os.environ.get(name))), None)


def uses_vertex() -> bool:
    return is_set(next((os.environ[name] for name in VERTEX_SWITCHES if name in os.environ), None))


def refuse_other_cloud(backend: str) -> None:
    """The user expects their project to stay in that cloud, so it must not go to the maker."""
    for name, cloud in OTHER_CLOUDS.get(backend, {}).items():
        if is_set(os.environ.get(name)):
            raise Stop(
                f"{name} chooses {cloud}, which Corral does not support, so nothing was sent. "
                f"Name a server with --backend {backend} --base-url URL, or unset {name}.",
                "usage",
            )


def anthropic_headers() -> dict[str, str]:
    """ANTHROPIC_CUSTOM_HEADERS has one `Name: value` a line. Gateways route or bill by them."""
    lines = os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
    pairs = [line.partition(":") for line in lines if line.strip()]
    if not all(name.strip() and colon and (name + value).isascii() for name, colon, value in pairs):
        raise Stop('ANTHROPIC_CUSTOM_HEADERS needs one "Name: value" a line, in ASCII.', "usage")
    return {name.strip(): value.strip() for name, _, value in pairs}
