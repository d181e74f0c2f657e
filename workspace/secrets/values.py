"""Finds a random-looking value in text of any language, with or without quotes."""

import re

from workspace.secrets.words import looks_random

Span = tuple[int, int]

_SHORTEST = 10
_LONG_LINE = 200
_START = re.compile(r"(?<=[\s\"'`=:>(\[{,|])(?=[^\s\"'`]\S{9})")
# Such as "default=", "<string>" or "HOST=".
_LABEL = re.compile(r"<?[A-Z]?+(?>(?:[a-z_-]{3,}+[A-Z]?+)+)[=:>][^=]|[A-Z_]{4,}=[^=]")
_QUOTED = re.compile(r"(?<![\w)\]]{2}.)(?<=([\"'`]))((?>(?:\\\\|(?!\\?\1)\S){10,2000}))\\?\1")
_PLAIN = re.compile(r"[\w+/=.~!@#$%^*?-]{10,2000}+", re.ASCII)
# What may follow a value that has no quotes: closing marks, or the next setting.
_END = re.compile(
    r"[\"'`)\]};,|\\]*+(?:\s|$)|</|\">|\]\]>|\\n|[;&,] ?(?:[A-Za-z_. ]{3,30}|[a-z]+)="
)
_EXPRESSION = re.compile(r"[$@&*!\[({]*[A-Za-z_]\w*+(?:(?:\??\.|::|->)\$?\w++)*(?:[(\[]|\W{,3}$)")
_OTHER_TEXT = re.compile(
    r"[^!-~]|</\w+>|\.\.\.|\]\[|\w\[\d\]|(?i:x{6})"  # prose, markup and examples
    r"|\$\{\w\w|\{\{.*\}\}|\{[a-z_]{2,}\}|\{\d:|<\w+:\w+>|%\(\w+\)|(?:%[A-Za-z]\W){2}"  # templates
    r"|\\[wdsx]|\\.*\\|\(\?[:P<=!]|\[.*(?:a-z|A-Z)|a-zA-Z|A-Za-z|\w\|\w+\|\w"  # patterns
    r"|^(?:sha\d+[-:=]|\$\w{1,9}\$.*\$|pbkdf2|[0-9a-f]{,15}$)"  # hashes
    r"|(?:@|^\(\[?)[0-9a-f]{7,40}(?:\]|$)|^:\w+:`"  # commits, also in Sphinx
    r"|^--[a-z-]+\.?$"  # flags
    r"|://|^//|^[\w./~-]*[a-z]{3}(?:\.[a-z]{2,4}|[:@]\d+\.[\d.]+)$"  # addresses, files, versions
    r"|^(?:[a-z\d]*_[a-z\d_]*|[A-Z\d]*_[A-Z\d_]*|0x[0-9a-fA-F]{,40})$"  # names and numbers
)


def next_value(text: str, start: int, end: int) -> Span | None:
    """The first that starts in text[start:end]."""
    for match in _START.finditer(text, start, end + _SHORTEST):
        if is_random_value(value := _value_at(text, first := match.start())):
            return first, first + len(value)
    return None


def is_random_value(value: str) -> bool:
    if len(value) < _SHORTEST or not looks_random(value) or _OTHER_TEXT.search(value):
        return False
    return sum(map(str.isalnum, value)) > 0.4 * len(value)


def _value_at(text: str, first: int) -> str:
    """All up to the closing quote. With no quotes, all up to a space, unless that is code."""
    is_argument = text[first - 1] == "(" and not text.endswith(('"(', "%q("), 0, first)
    if is_argument or _LABEL.match(text, first, first + 40):
        return ""
    if quoted := _QUOTED.match(text, first):
        return quoted[2]
    plain = _PLAIN.match(text, first)
    if plain and _END.match(text, plain.end()):
        return plain[0]
    line = text[first : first + _LONG_LINE].partition("\n")[0].rstrip()
    word = _END.split(line, maxsplit=1)[0]
    is_code = (
        len(line) == _LONG_LINE  # minified
        or re.search(r"(?:\(.*|[\[{]|->)\Z", text[max(0, first - 80) : first])
        or (_EXPRESSION.match(line) and re.search(r"[()\[\]{,;:]$|[)\],;] ", line))
        or re.search(r"([\"'`]).*\1|\w\.\w+\(.*\)|.{80}", text[first - 1] + word)
    )
    if not is_code:
        return word
    return plain[0] if plain and len(plain[0]) >= 16 else ""
