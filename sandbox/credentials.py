"""Takes the credentials out of the settings of package managers and git."""

import json
import re

from workspace.secrets.masking import Masker

_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s\"']*@")
_CREDENTIAL = re.compile(
    r"(?:token|auth(?!or\b|or[_.-])|authorization|passw|passphrase|secret|credential|username"
    r"|header|bearer|http.basic|(?<![a-z])(?:api)?key(?:file)?(?![a-z])|client.cert)[\w.\"'-]*\s*[=:\s]",
    re.IGNORECASE,
)
_XML_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_XML_CREDENTIAL = re.compile(
    r"<(server|[\w.-]*(?:passw|passphrase|token|secret|username|key|login)[\w.-]*)>.*?</\1>",
    re.DOTALL | re.IGNORECASE,
)


def without_url_credentials(text: str) -> str:
    return _URL_CREDENTIALS.sub("", text)


def holds_credentials(line: str) -> bool:
    return bool(_CREDENTIAL.search(line)) or Masker({}).mask(line) != line


def without_credentials(text: str, file_name: str) -> str:
    """The same text if it holds none."""
    if file_name.endswith(".json"):
        try:
            settings = json.loads(text, object_pairs_hook=_without_credential_keys)
        except (ValueError, RecursionError):
            return "{}"
        return without_url_credentials(json.dumps(settings))
    if file_name.endswith(".xml"):
        plain = _XML_COMMENT.sub("", text)
        cleaned = without_url_credentials(_XML_CREDENTIAL.sub("", plain))
        return text if cleaned == plain else cleaned
    lines = without_url_credentials(text).splitlines(keepends=True)
    return "".join(line for line in lines if _is_heading(line) or not holds_credentials(line))


def _without_credential_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    return {key: value for key, value in pairs if not _CREDENTIAL.search(f"{key}=")}


def _is_heading(line: str) -> bool:
    return bool(re.fullmatch(r"\s*\[.*\]\s*", line))
