"""Has Corral and the makers' SDKs read recorded replies of the live APIs, and compares them.

    uv run tests/support/replay_recordings.py FOLDER

FOLDER holds VCR cassettes, such as those in tests/ of a clone of pydantic/pydantic-ai.
"""

import collections
import json
import re
import sys
from pathlib import Path

import yaml
from sdk_readings import by_corral, by_sdk

from backends.protocol import Retry, TooLong
from runs.stop import Stop

APIS = {
    "anthropic": r"https://api\.anthropic\.com/v1/messages(\?.*)?",
    "responses": r"https://api\.openai\.com/v1/responses",
}


def replies_in(path):
    for each in yaml.load(path.read_bytes(), yaml.CSafeLoader).get("interactions", []):
        response = each["response"]
        body = response.get("parsed_body") or response.get("body", {}).get("string")
        for api, address in APIS.items():
            if body and re.fullmatch(address, each["request"]["uri"]):
                text = json.dumps(body, default=str) if isinstance(body, dict) else body
                yield (
                    api,
                    text.decode() if isinstance(text, bytes) else text,
                    response["status"]["code"],
                )


def outcome(api, body, status):
    try:
        ours = by_corral(api, body, status)
    except (Retry, Stop, TooLong) as ending:
        return f"{status}, {type(ending).__name__}: {getattr(ending, 'problem', ending)}"[:200]
    theirs = by_sdk(api, body)
    differences = [name for name in ours if ours[name] != theirs[name]]
    return f"DIFFERENT {differences}" if differences else "read alike"


if __name__ == "__main__":
    counts = collections.Counter(
        (reply[0], outcome(*reply))
        for path in sorted(Path(sys.argv[1]).rglob("*.yaml"))
        for reply in replies_in(path)
    )
    for (api, text), count in sorted(counts.items()):
        print(f"{count:5} {api}: {text}")
