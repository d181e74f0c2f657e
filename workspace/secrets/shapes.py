"""Finds the secrets in a text that their shape or their place gives away."""

import base64
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from workspace.secrets.named_values import named_values
from workspace.secrets.private_keys import key_lines, web_key_parts
from workspace.secrets.public_values import is_public
from workspace.secrets.words import continues_a_word, is_stand_in, is_words, looks_random

# Each shape starts with a literal, which keeps the search fast.
_TOKENS = {
    "a Google key": r"AIza[\w-]{35,200}|AQ\.[\w-]{30,400}|ya29\.[\w.-]{30,2000}"
    r"|GOCSPX-[\w-]{20,200}",
    "a GitHub token": r"gh[pousr]_[A-Za-z0-9]{30,255}|github_pat_\w{30,255}",
    "a GitLab token": r"gl(?:pat|dt|rt|ptt)-[\w-]{20,255}",
    "an API key": r"sk-[\w-]{20,400}|gsk_[A-Za-z0-9]{40,100}"
    r"|xai-[A-Za-z0-9]{40,100}|pplx-[A-Za-z0-9]{40,100}|r8_[A-Za-z0-9]{37}|lin_api_\w{40}",
    "a Stripe key": r"sk_(?:live|test)_[A-Za-z0-9]{16,255}|rk_(?:live|test)_[A-Za-z0-9]{16,255}"
    r"|whsec_[A-Za-z0-9+/=]{24,255}",
    "an AWS key": r"AKIA[A-Z0-9]{16}\b|ASIA[A-Z0-9]{16}\b",
    "a Slack token": r"xox[abeprs]-[A-Za-z0-9-]{10,255}|xapp-\d-[A-Za-z0-9-]{20,255}",
    "an access token": r"hf_[A-Za-z0-9]{30,100}|npm_[A-Za-z0-9]{36}|pypi-Ag[\w-]{50,2000}"
    r"|SG\.[\w-]{22}\.[\w-]{43}|do[por]_v1_[a-f0-9]{64}|shp(?:at|ss|ca)_[a-f0-9]{32}"
    r"|dckr_pat_[\w-]{27,100}|hvs\.[\w-]{24,200}|AGE-SECRET-KEY-1[A-Z0-9]{58}",
    "a JWT": r"eyJ[\w-]{8,1000}\.eyJ[\w-]{8,5000}\.[\w-]{8,1000}",
}
_TOKEN = re.compile("|".join(_TOKENS.values()), re.ASCII)
_URL = re.compile(
    r"://(?P<user>[^/\s:\"'<>`]{0,200})(?::(?!\d{1,5}[/?#,])(?P<password>[^\s\"'`]{1,200}?))?"
    r"@(?=[\w\[{$][^\s/@\"',]{0,255}(?:[\s/\"',]|$))"
)
_TEMPLATE = re.compile(r"^[$%][A-Za-z_]+%?$|[$%]\(|^%s|[{<\[(].*[}>\])]|\$?\{|://|\\[dwsS]")
# The first group of each is a secret if it looks random.
_PLACES = {
    "a Slack webhook": re.compile(r"hooks\.slack\.com/services/\w+/\w+/([\w-]{20,100})"),
    "a Discord webhook": re.compile(r"discord(?:app)?\.com/api/webhooks/\d+/([\w-]{20,100})"),
    "a password for curl": re.compile(
        r"curl .{0,300}?(?:-u|--user)[ =][\"']?[\w.@-]*:([^\s\"']{8,200})"
    ),
    "a password for MySQL": re.compile(r"mysql\w* .{0,300}?-p[\"']?([^\s\"']{8,200})"),
    "a database's password": re.compile(r":([^\s:\"'`]{8,200})@(?:tcp|unix)\("),
}
# "-----BEGIN" in base64, as kubeconfig files and Kubernetes secrets hold keys and certificates.
_ENCODED_BLOCK = re.compile(r"(LS0tLS1CRUdJTi[A-Za-z0-9+/]{34})[A-Za-z0-9+/=]*")


class Secret(NamedTuple):
    start: int
    end: int
    name: str  # what the person is told, such as "a GitHub token"
    may_be_weak: bool = False  # a person may have chosen it, so it could be guessed from a hash


def secrets_in(text: str) -> Iterator[Secret]:
    yield from _tokens(text)
    yield from (Secret(*span, "a private key") for span in key_lines(text))
    yield from url_passwords(text)
    yield from (Secret(*span, "a private key") for span in web_key_parts(text))
    for start, end, name in named_values(text):
        if not is_public(text, (start, end)):
            yield Secret(start, end, name, may_be_weak=True)
    for match in _ENCODED_BLOCK.finditer(text):
        if b"PRIVATE KEY" in base64.b64decode(match[1]):
            yield Secret(*match.span(), "a private key")
    for name, pattern in _PLACES.items():
        for match in pattern.finditer(text):
            if looks_random(match[1]):
                yield Secret(*match.span(1), name, may_be_weak=True)


def _tokens(text: str) -> Iterator[Secret]:
    position = 0
    while match := _TOKEN.search(text, position):
        before = text[max(0, match.start() - 12) : match.start()]
        if _is_token(match[0], before):
            kinds = (kind for kind, shape in _TOKENS.items() if re.fullmatch(shape, match[0]))
            yield Secret(*match.span(), next(kinds))
            position = match.end()
        else:
            position = match.start() + 1 if before[-1:].isalnum() else match.end()


def _is_token(token: str, before: str) -> bool:
    """Some prefixes also turn up in names: FAQ.get_questions, sk-estimator-id, or in base64."""
    if re.search("(?i)x{16}|EXAMPLE$", token):
        return False
    if token.startswith(("AQ.", "sk-", "hvs.", "hf_", "xox", "gl")):
        rest = re.sub(r"^\w+?[-_.]", "", token)
        is_one_run = bool(re.search(r"[A-Za-z0-9]{32}", rest))
        return not continues_a_word(before) and (is_one_run or not is_words(rest))
    return True


def url_passwords(text: str) -> Iterator[Secret]:
    for match in _URL.finditer(text):
        user = match["user"]
        password = match["password"]
        if (
            len(user) >= 20
            and "@" not in user
            and looks_random(user)
            and not _TEMPLATE.search(user)
        ):
            yield Secret(*match.span("user"), "a token in a URL")
        if not password or len(password) < 4 or password == user or _TEMPLATE.search(password):
            continue
        is_path = "/" in password and is_words(password)  # docker://image:tag/name@digest
        is_digest = text.startswith("sha256:", match.end())
        is_name = re.fullmatch("[a-z]+_(?:secret|password)", password)  # as docs put it
        if not (is_stand_in(unquote(password)) or is_path or is_digest or is_name):
            yield Secret(*match.span("password"), "a password in a URL", may_be_weak=True)
