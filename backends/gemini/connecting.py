"""Makes the SDK's client, for the Gemini API or for Vertex AI."""

import logging
import os
import re
import warnings

import httpx2
from google import genai
from google.genai import types

from backends.http import client_setup, is_loopback
from backends.watchdog import RequestWatchdog
from runs.stop import Stop


def make_client(api_key: str | None, watchdog: RequestWatchdog) -> genai.Client:
    """With no key, it is for Vertex AI."""
    # The SDK's remarks would reach stderr raw; we word each case ourselves.
    logging.getLogger("google_genai").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module=r"google\.(genai|auth)")
    with client_setup():
        if api_key:
            options = _options("GOOGLE_GEMINI_BASE_URL", watchdog)
            options.api_version = "v1beta"  # the "-latest" model names exist only there
            return genai.Client(api_key=api_key, vertexai=False, http_options=options)
        options = _options("GOOGLE_VERTEX_BASE_URL", watchdog)
        if project := os.environ.get("GOOGLE_CLOUD_PROJECT"):
            location = os.environ.get("GOOGLE_CLOUD_LOCATION") or "global"
            return genai.Client(
                vertexai=True, project=project, location=location, http_options=options
            )
        if key := os.environ.get("GOOGLE_API_KEY", "").strip():
            return genai.Client(vertexai=True, api_key=key, http_options=options)
    raise Stop(
        "the environment chooses Vertex AI, but names no project. Export GOOGLE_CLOUD_PROJECT, "
        "or GOOGLE_API_KEY for express mode.",
        "no_key",
    )


def _options(address_variable: str, watchdog: RequestWatchdog) -> types.HttpOptions:
    address = os.environ.get(address_variable)  # the SDK reads it too
    if address and not re.fullmatch(r"https?://[^\s/]+\S*", address):
        raise Stop(f"{address_variable} is no http:// or https:// address. Correct or unset it.")
    tls = httpx2.create_ssl_context()  # made once here; the SDK would make three
    direct: dict[str, None] = {}
    if address and is_loopback(address):
        direct[f"all://{httpx2.URL(address).netloc.decode()}"] = None
    return types.HttpOptions(
        client_args={
            "verify": tls,
            "mounts": direct,
            "event_hooks": watchdog.hooks(),
            "follow_redirects": False,  # the key would go along
        },
        async_client_args={"verify": tls, "ssl": tls},
    )
