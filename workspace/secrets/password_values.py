"""How much a value looks like a password that a person chose, wherever it stands."""

import re
from enum import IntEnum

from workspace.secrets.words import is_stand_in, words_in

_SHORTEST = 5
_SHORTEST_WITHOUT_SIGNS = 6
_SHORTEST_UNMISTAKABLE = 7
_NO_PASSWORD = re.compile(
    r"^[$%@:&*!#]\{?[A-Za-z_.]+\}?%?$|^\$(?![a-z]+(?:\d\d|[A-Z][a-z]+\d))\w+$"  # variables
    r"|[$#%]\{|[$%]\(|\{\{|\{[\w.\[\]]*\}|<%|%[sdvrq]\b"  # templates
    r"|^[<\[(].*[>\])]$|\.\.\.|…|\*\*\*|^\*.*\*$|(?i:xxx)|^(.)\1*$|\[masked:"  # gaps in examples
    r"|://|^[.~]{,2}/|^\w:\\|^[\w./-]+\.[a-z]{2,4}$"  # addresses and files
    r"|^--?[a-z]|^[#.][a-z_-]+$"  # flags and selectors
    r"|\\[wdsx\\]|^\^|\(\?|a-z"  # patterns
    r"|^\$\w{1,9}\$|^(?:sha\d+|md5|pbkdf2|scram|argon2|bcrypt)|^[0-9a-f]{16,}$"  # hashes
    r"|^[~^<>=v]*\d+\.\d+[\w.+-]*$|^0x[0-9a-fA-F]+$|^\d+(?:px|r?em|ms|s)$"  # versions and sizes
    r"|^![01]\b|[A-Za-z][(\[].*[)\]]|\w::\w|\w->\w|^\W*\s|\s$"  # code
    r"|,\w+:|^\d+;\d"  # minified code and lists of colours
    r"|^[a-z_]+:[a-z_\d]+(?:[|,]|$)|\w\|\w+[|:]"  # rules of validation
    r"|^[A-Z\d]+(?:_[A-Z\d]+)+$"  # a constant's name
)
_SPEAKS_OF_ONE = re.compile(r"(?i)pass|pwd|secret|credential|token|your|example|placeholder")
_TECHNICAL = re.compile(r"(?:64|32|256|512|509|128)$|[=/]|^Test")
_ENDS_IN_A_NUMBER = re.compile(
    r"[^\W\d_]{4,}+(?:[-_.][^\W\d_]++)*[-_.]?\d{2,4}|[A-Za-z][a-z]{5,}\d"
)
# A value of such words is a type, a state or a sentence.
_COMMON_WORDS = frozenset("""
    a an the is are be to of in on for not no must should can cannot if or and with this that it
    you please enter at by from as was has will string str text bytes char varchar boolean bool
    number integer object any true false none null nil undefined required optional nullable empty
    blank hidden masked filtered redacted removed unset unknown missing invalid incorrect wrong
    function value input field enabled disabled always never prompt ask auto plain basic env file
    login username email name current confirm sensitive encrypted generated random expired failed
    error
""".split())  # noqa: SIM905  # fmt: skip


class Likeness(IntEnum):
    NONE = 0
    WORDS = 1  # sunshine; correct horse battery
    DECORATED = 2  # with a digit or a sign, as a name in code may be too: dragon_7
    UNMISTAKABLE = 3  # Marigold2019!; hunter22; Tr0ub4dor


def likeness(value: str) -> Likeness:
    value = value.replace("%20", " ")
    stem = re.sub(r"(?:[12]|123)?!*$", "", value) if value.islower() else value
    if len(value) < _SHORTEST or is_stand_in(stem) or _NO_PASSWORD.search(value):
        return Likeness.NONE
    if _is_decorated(value):
        return Likeness.UNMISTAKABLE if _is_unmistakable(value) else Likeness.DECORATED
    return Likeness.WORDS if _is_plain_words(value) else Likeness.NONE


def _is_decorated(value: str) -> bool:
    if value.isdecimal():
        return len(value) >= _SHORTEST_WITHOUT_SIGNS
    is_label = _SPEAKS_OF_ONE.search(value) and not re.search(r"\d\d|[@$!#%&*]", value)
    has_letter = any(map(str.isalpha, value))
    has_digit_or_sign = bool(re.search(r"[\d!@#$%^&*+~]", value))
    return has_letter and has_digit_or_sign and not is_label and " " not in value


def _is_unmistakable(value: str) -> bool:
    if len(value) < _SHORTEST_UNMISTAKABLE or value.isupper() or _TECHNICAL.search(value):
        return False
    has_sign = re.search(r"\w[!@#$%&*]", value) and re.search(r"[A-Z\d]", value)
    has_digits_for_letters = len(re.findall(r"[A-Za-z][013457]+(?=[a-z])", value)) >= 2
    return bool(has_sign or has_digits_for_letters or _ENDS_IN_A_NUMBER.fullmatch(value))


def _is_plain_words(value: str) -> bool:
    """That are no label and no sentence."""
    is_words = re.fullmatch(r"[A-Za-z\d]+(?:[ _.-][A-Za-z\d]+){,6}[!?]?", value)
    if len(value) < _SHORTEST_WITHOUT_SIGNS or not is_words or _SPEAKS_OF_ONE.search(value):
        return False
    words = [word.lower() for word in words_in(value)]
    common = [word for word in words if word in _COMMON_WORDS]
    if " " in value:
        return len(value.split()) >= 3 and len(common) * 3 < len(words)
    return len(common) * 2 < len(words)
