"""Tells text that a person would write as a name from text that a machine made up."""

import functools
import itertools
import re

# The letters that follow each letter in the words of code: often (in capitals), or now and then.
_FOLLOWERS = """
    a:BCDGILMNPRSTfkuvwxyz b:AELOcijrsuy c:AEHKLORTUcisy d:AEIObcdlrsuy e:ACDFLMNPRSTVXbeghijoquwy
    f:AIOeflrtuy g:EIaghlmnorsu h:AEIOmprtuy i:ACDEFGLMNORSTVbkpqxz j:aeosu k:Eains
    l:AEILOSUYbcdfptv m:AEIOPblmnsu n:ACDEGIOSTfhklmnpuvy o:CDLMNOPRSTUVWabefgijkxy
    p:AEILOPRTdhsuy q:Ul r:AEIMORSTUYbcdfgklnpvw s:CEHIOPSTUafgklmnqrwy t:AEHIORSTUYcdflmpw
    u:ELMNPRSTabcdfgio v:AEIo w:aehinors x:aceipt y:aeilmnopst z:aei
"""
# Weights are about the bits of evidence that a text is random, and not a name.
_PAIR_WEIGHTS = {
    (entry[0], letter.lower()): -2 if letter.isupper() else 0.5
    for entry in _FOLLOWERS.split()
    for letter in entry[2:]
}
_RARE_PAIR = 4
_CHANGE_OF_CASE = 2
_BESIDE_A_DIGIT = 3
_PUNCTUATION = 2
_ENOUGH = 11
_RUN = re.compile(r"[A-Za-z0-9]+")
_ODD_MARK = re.compile(r"[^\w\s.,:/=+-]")
_HEX = re.compile(r"(?i)(?=.*\d)(?=.*[a-f])[0-9a-f-]{12,}")
_STAND_IN = re.compile(
    r"(?:(?:my|your|the|some|a|db|proxy|new|old|api|access|auth|app|personal|user|admin|root|guest"
    r"|test|testing|dev|development|production|local|localhost|default|example|dummy|fake|sample"
    r"|pass|passwd|password|pwd|pw|secret|token|key|changeme|changeit|change|me|this|here|redacted"
    r"|postgres|mysql|redis|tiger|foo|bar|baz|x-oauth-basic)[-_ ]?){1,4}|x{3,}|[*.]+",
    re.IGNORECASE,
)


def words_in(name: str) -> list[str]:
    return re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)


def is_words(text: str) -> bool:
    """True for `customer_id`, `accounts.User`, `X-Api-Key`, `v2/users` and `86400000`."""
    return not _ODD_MARK.search(text) and not _is_jumbled(text)


def looks_random(text: str) -> bool:
    if len(set(text)) < 7 or not _is_jumbled(text):
        return False
    counting = sum(ord(b) - ord(a) == 1 for a, b in itertools.pairwise(text))
    return counting < len(text) / 2  # "abcdef123456" is an example


def _is_jumbled(text: str) -> bool:
    evidence = _PUNCTUATION * len(_ODD_MARK.findall(text)) + sum(map(_weight, _RUN.findall(text)))
    return evidence >= max(_ENOUGH, len(text) / 3) or bool(_HEX.fullmatch(text))


@functools.lru_cache(4096)
def _weight(run: str) -> float:
    """The evidence in a run of letters and digits."""
    pairs = (pair for word in words_in(run) for pair in itertools.pairwise(word.lower()))
    beside_digits = len(re.findall(r"\d(?=\D)|\D(?=\d)", run))
    changes_of_case = len(re.findall(r"[a-z](?=[A-Z])|[A-Z](?=[A-Z][a-z])", run))
    letters = sum(_PAIR_WEIGHTS.get(pair, _RARE_PAIR) for pair in pairs)
    return letters + _BESIDE_A_DIGIT * beside_digits + _CHANGE_OF_CASE * changes_of_case


def continues_a_word(before: str) -> bool:
    """Whether this text ends in a word, and not in an escape, a colour code or a flag like -p."""
    is_apart = re.search(r"(?:\\[nrt]|%[0-9A-F]{2}|\[[\d;]*m| -\w|[^A-Za-z0-9]|^)\Z", before)
    return not is_apart


def is_stand_in(text: str) -> bool:
    """True for what examples and local set-ups use in place of a password."""
    return bool(_STAND_IN.fullmatch(text))
