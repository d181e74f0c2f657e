"""Guesses the encoding of text that is not Unicode, and guards edits against a wrong guess.

charset-normalizer supplies each language's commonest characters. Its own detector expects prose,
and often misjudges source code that has only a few comments.
"""
# ruff: noqa: RUF001

import itertools
import re
import unicodedata
from collections import Counter

# Where several fit equally well, the earlier one wins.
# The Latin ones differ in a few letters only, so each lists the accents of its languages.
_LATIN = {
    "cp1252": "àâæçéèêëîïôœùûü äöüßé áéíñóúüºª áâãàçéêíóôõúºª àèéìòù åäöé æøåé "
    "áðéíóúýþæö àçèéíïòóúü",
    "cp1250": "ąćęłńóśźż áčďéěíňóřšťúůýž áäčďéíĺľňóôŕšťúýž áéíóöőúüű čćđšž ăâîşţ",
    "cp1254": "çğıİöşüâ",
    "cp1257": "ąčęėįšųūž āčēģīķļņšūž",
    "iso8859_2": "ąćęłńóśźż áčďéěíňóřšťúůýž čćđšž",
}  # fmt: skip
_DOUBLE_BYTE = ("cp932", "gbk", "cp949", "cp950", "euc_jp", "gb18030")
_OTHER_ALPHABETS = ("cp1251", "koi8_r", "koi8_u", "cp866", "cp1253", "cp1255", "cp1256", "cp874")
_CJK = ("Japanese", "Chinese", "Korean")
_SIGNS = "\xa0£§©«®°±µ·»¿¡×€–—‘’“”„•…™№"
_WORD = re.compile(rb"[@-~]{0,20}[\x80-\xff][@-\xff]*")
_SAMPLE_WORDS = 2000


def guess_legacy_encoding(data: bytes) -> str:
    """Only the words that are not plain ASCII count."""
    words = [match[0][:200] for match in itertools.islice(_WORD.finditer(data), _SAMPLE_WORDS)]
    fitting = [name for name in (*_LATIN, *_DOUBLE_BYTE, *_OTHER_ALPHABETS) if _fits(data, name)]
    sample = b" ".join(words)
    if len({byte for byte in sample if byte > 127}) < 3:  # too little to go by
        fitting = [name for name in fitting if name not in _OTHER_ALPHABETS]
    scores = {name: _likeness(sample.decode(name, errors="ignore"), name) for name in fitting}
    best = max(scores, key=scores.__getitem__)
    if best not in _LATIN and scores[best] > 0:
        return best
    latin = [name for name in fitting if name in _LATIN]
    best = max(latin, key=lambda name: _fit_to_a_language(sample.decode(name), name))
    return best if scores[best] > 0 or best == "cp1252" else "latin-1"


def may_split_a_character(before: bytes, after: bytes) -> bool:
    """Whether a cut in a line would fall inside a character, if the encoding were another one.

    In Shift-JIS, GBK and Big5, a character's second byte can be an ASCII letter.
    """
    if before[-1:] < b"\x80" or not b"@" <= after[:1] <= b"~":
        return False
    return any(_fits(before + after, name) and not _fits(before, name) for name in _DOUBLE_BYTE)


def _fits(data: bytes, name: str) -> bool:
    try:
        data.decode(name)
    except UnicodeError:
        return False
    return True


def _likeness(text: str, name: str) -> float:
    """How much this looks like real words. Each byte earns up to one point, or loses one."""
    from charset_normalizer.constant import COMMON_CJK_CHARACTERS, FREQUENCIES  # slow to import

    if name in _DOUBLE_BYTE:
        common = {*COMMON_CJK_CHARACTERS, *(c for each in _CJK for c in FREQUENCIES.get(each, ()))}
        return sum(_double_byte_points(word, name, common) for word in text.split())
    if name in _LATIN:
        return sum(map(_latin_points, text.split()))
    counts = Counter(char for char in text.lower() if not char.isascii())
    frequent = max(
        sum(counts[char] * (1 - rank / 40) for rank, char in enumerate(letters))
        for letters in FREQUENCIES.values()
        if not letters[0].isascii() and letters[0] < "\u3000"
    )
    return frequent + sum(map(_alphabet_points, text.split()))


def _double_byte_points(word: str, name: str, common: set[str]) -> float:
    points = 0.0
    for char in word:
        if char.isascii():
            continue
        is_kana, is_hangul = "\u3041" <= char <= "\u30fc", "\uac00" <= char <= "\ud7a3"
        if "\u3000" <= char <= "\u301f" or "\uff01" <= char <= "\uff1f":
            points += 1.5  # punctuation
        elif is_kana:
            points += 2 if name in ("cp932", "euc_jp") else -1
        elif not _is_everyday(char.encode(name, errors="ignore"), name):
            points -= 0.5
        else:
            points += 2 if char in common else 1.2 if is_hangul else 1
    is_lone = sum(not char.isascii() for char in word) == 1 and len(word) > 1
    return min(points, 0.5) if is_lone else points


def _is_everyday(code: bytes, name: str) -> bool:
    """Each of these standards puts the characters of everyday use in one block."""
    first, last, lowest_second = {
        "cp932": (0x88, 0x98, 0x40), "cp949": (0xB0, 0xC8, 0xA1), "cp950": (0xA4, 0xC6, 0x40),
        "euc_jp": (0xB0, 0xCF, 0xA1),
    }.get(name, (0xB0, 0xD7, 0xA1))  # fmt: skip
    return len(code) == 2 and first <= code[0] <= last and code[1] >= lowest_second


def _latin_points(word: str) -> float:
    """Accents come one or two at a time, among plain letters."""
    points = 0.0
    for run in re.findall(r"[^\0-\x7f]+", word):
        if all(char in _SIGNS for char in run):
            points += 0.7 * min(len(run), 2)
        elif run.isalpha() and (len(run) == 1 or (len(run) <= 3 and re.search("[A-Za-z]", word))):
            points += len(run) * (0.9 if _is_evenly_cased(word) else 0.2)
        else:
            points -= len(run) / 2
    return points


def _alphabet_points(word: str) -> float:
    """A word of another alphabet has no Latin letter in it, and no capital in its middle."""
    own = [char for char in word if not char.isascii()]
    is_mixed = re.search(r"[A-Za-z][^\0-\x7f]|[^\0-\x7f][A-Za-z]", re.sub(r"\\.|\W", " ", word))
    if is_mixed or not _is_evenly_cased("".join(own)):
        return -len(own)
    signs = sum(unicodedata.category(char)[0] not in "LM" and char not in _SIGNS for char in own)
    return len(own) * (0 if word.isupper() or len(own) == 1 else 0.1) - signs


def _is_evenly_cased(word: str) -> bool:
    return word[1:] == word[1:].lower() or word == word.upper()


def _fit_to_a_language(text: str, name: str) -> float:
    """The share of the accents that one language uses. Windows-1252 is far the commonest."""
    marks = [char for char in text if not char.isascii() and char not in _SIGNS]
    fits = (
        sum(c in accents or c.lower() in accents for c in marks) for accents in _LATIN[name].split()
    )
    return (max(fits) + 1) / (len(marks) + 1) + (0.1 if name == "cp1252" else 0)
