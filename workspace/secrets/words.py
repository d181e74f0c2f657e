"""Tells text that a person would write as a name from text that a machine made up."""

import itertools
import re

_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_CONSONANTS = re.compile(r"[b-df-hj-np-tv-xz]{6}", re.IGNORECASE)
_HEX = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{12,}", re.IGNORECASE)
_STAND_IN = re.compile(
    r"(?:(?:my|your|the|some|a|db|proxy|new|old|api|access|auth|app|personal|user|admin|root|guest"
    r"|test|testing|dev|development|production|local|localhost|default|example|dummy|fake|sample"
    r"|pass|passwd|password|pwd|pw|secret|token|key|changeme|changeit|change|me|this|here|redacted"
    r"|postgres|mysql|redis|tiger|foo|bar|baz|x-oauth-basic)[-_ ]?){1,4}|x{3,}|[*.]+",
    re.IGNORECASE,
)


def is_words(text: str) -> bool:
    """True for `customer_id`, `accounts.User`, `X-Api-Key`, `v2/users` and `86400000`."""
    if re.search(r"[^\w\s.,:/=+-]", text) or _CONSONANTS.search(text):
        return False
    return all(map(_is_name, re.split(r"[\W_]+", text)))


def _is_name(part: str) -> bool:
    pieces = _PIECE.findall(part)
    if len(pieces) <= 1 or len(part) <= 4 or (len(pieces) == 2 and len(part) <= 8):
        return True
    if _HEX.fullmatch(part) or sum(piece.isdigit() for piece in pieces) > 1:
        return False
    # Random letters change case every second or third character, and lack vowels.
    words = [each for each in pieces if len(each) > 2 and re.search("(?i)[aeiouy]", each)]
    letters = sum(map(str.isalpha, part))
    return sum(map(len, words)) >= 0.7 * letters and len(part) >= 3 * len(pieces)


def looks_random(text: str) -> bool:
    if len(set(text)) < 7 or is_words(" ".join(re.findall(r"[A-Za-z0-9]+", text))):
        return False
    counting = sum(ord(b) - ord(a) == 1 for a, b in itertools.pairwise(text))
    return counting < len(text) / 2  # "abcdef123456" is an example


def is_stand_in(text: str) -> bool:
    """True for what examples and local set-ups use in place of a password."""
    return bool(_STAND_IN.fullmatch(text))
