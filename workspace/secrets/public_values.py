"""Text that looks random and may stand near a secret's name, but is known to be no secret."""

import re

from workspace.secrets.values import Span

_REACH = 1000  # characters of the value's own line, on each side
_PUBLIC = re.compile(
    # Public keys: OpenSSH's, the starts of RSA, EC and Ed25519 keys in base64, age's and Stripe's.
    r"(?:ssh-(?:rsa|dss|ed25519)|ecdsa-sha2-nistp\d+)(?:@openssh\.com)?(?: AAAA\S+)?"
    r"|\b(?:AAAA[BCE][23]|MI[GI]\w{1,3}(?:ANBgkq|MA0GCSq)|MFkwEwYH|MHYwEAYH|MCowBQYDK2V)[\w+/=]+"
    r"|\bage1[a-z\d]{58}|\bpk_(?:live|test)_\w+|\bSHA256:[\w+/]{43}"
    r"|\b0x[0-9a-fA-F]{6,16}[UL]*\b|[A-Z]\w+@[0-9a-f]{6,8}\b"  # an object's address
    r"|\b\d{4}-\d\d-\d\d[T_]\d\d[\d:.+Z-]*"  # a time
    r"|\b\d{8}-\d{6}-[0-9a-f]{6}\b|\S*\boutput-[0-9a-f]{8}\.txt"  # our names of runs and outputs
)
_BLOCK_START = re.compile(
    r"-----BEGIN [A-Z ]*(?:PUBLIC KEY|CERTIFICATE)[A-Z ]*-----[\w+/=\s\\\"',]*\Z"
)
_PUBLIC_PART_OF_WEB_KEY = re.compile(r"""\b(?:n|e|x|y|kid|x5[ct])\\?["']?: ?\[?\s*\\?["']\Z""")


def is_public(text: str, span: Span) -> bool:
    first, last = span
    before = text[max(0, first - _REACH) : first]
    if _PUBLIC_PART_OF_WEB_KEY.search(before[-30:]) or _BLOCK_START.search(before):
        return True
    start = first - len(before.rpartition("\n")[2][-200:])
    for match in _PUBLIC.finditer(text, start, last + _REACH):
        if match.start() >= last:
            break
        if 2 * (min(match.end(), last) - max(match.start(), first)) > last - first:
            return True
    return False
