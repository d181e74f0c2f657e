"""Which names, in code, settings or prose, say that their value is a secret."""

import re
from collections.abc import Iterator

from workspace.secrets.words import looks_random, words_in

# Each starts with a literal, which makes them several times quicker one by one than joined.
_SECRET_WORDS = (
    "secrets?", "pass(?:wor[dt]s?|wd|phrase|code)?", "pwd?", "psk", "tokens?", "keys?", "bearer",
    "cred(?:ential)?s?", r"auth(?:orization|\b)", r"login\b", r"jwt\b", r"_pat\b",
    "identified (?:by|with)", "&sig", "amz-signature", "goog-signature",
)  # fmt: skip
_INSIDE_A_WORD = re.compile(r".[a-z]|[A-Z][A-Z]")
_NAME_PART = re.compile(r"[\w-]{,60}", re.ASCII)
# A name with such an ending is of something about a secret, or of something else that is random.
_PUBLIC_ENDINGS = frozenset("""
    id ids identifier uuid guid sha md hash hashed digest checksum integrity fingerprint commit rev
    revision ref etag nonce version tag image file path dir sock url uri host domain email name type
    mode user regex pattern prefix hasher alg algorithm scheme backend provider region bucket
""".split())  # noqa: SIM905  # fmt: skip
_PUBLIC_KIND = re.compile(
    r"(?i)(?:pub(?:lic|lishable)?|site|cache|primary|partition|sort|idempotency|object|socket|gpg"
    r"|recv|unique|form|page|next|continuation|csrf|xsrf)[-_ ]?(?:key|token)"
)
# Its neighbours may show that a name is inside a mask or base64, is that of a file, is a map's
# key in code, or is a package's before its checksum.
_BEFORE_OTHER_TEXT = re.compile(r"(?:\[masked:|\w\+)\Z")
_OTHER_TEXT = re.compile(
    r"[\w-]++(?:\.[a-z]{1,5}\b(?!\()|[/@+])|(?i:keys?)[(\[.)]|\w+Auth: [0-9a-f]{40}"
)


def is_public_name(name: str) -> bool:
    """True for `token_id`, `PASSWORD_HASH` and `publicKey`."""
    ending = "".join(words_in(name)[-1:]).lower()
    return ending in _PUBLIC_ENDINGS or bool(_PUBLIC_KIND.search(name))


def secret_names(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each such name, as `dbPassword` or `X-Api-Key`."""
    lower = text.encode("ascii", "replace").lower().decode()  # str.lower can change the length
    found = (match.span() for word in _SECRET_WORDS for match in re.finditer(word, lower))
    done = 0
    for start, end in sorted(found):
        if start < done or _INSIDE_A_WORD.match(text, end - 1):  # "keyboard", "PASSIVE"
            continue
        start -= _name_length(text[max(0, start - 60) : start][::-1])
        done = end = end + _name_length(text[end : end + 60])
        name = text[start:end]
        before = text[max(0, start - 8) : start]
        is_public_key = (before + name).lower().endswith("public key")
        is_other = _BEFORE_OTHER_TEXT.search(before) or _OTHER_TEXT.match(text, start, end + 50)
        if not (is_other or is_public_name(name) or is_public_key or looks_random(name)):
            yield start, end


def _name_length(text: str) -> int:
    match = _NAME_PART.match(text)
    return match.end() if match else 0
