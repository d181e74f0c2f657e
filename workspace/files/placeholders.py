"""Refuses a change that puts a remark such as "... existing code ..." in place of real text."""

import itertools
import re
from collections import Counter

import config
from workspace.errors import ToolError
from workspace.files.kinds import is_prose
from workspace.files.text import indentation
from workspace.patterns import lazy_pattern

_COMMENT = lazy_pattern(
    r"#(?![a-z!\[])|//|\{?/\*|<!--|--(?!\w)|;|%\s|\(\*|\{[-#]|<%#|(?i:rem) |['!] "
)
_REMARK = lazy_pattern(rf"(?:^|\s)(?:{_COMMENT.pattern}).*|^(?:[\[(<*_]|\"\"\"|'''|\.\.\. |…).*")
_STANDS_FOR_TEXT = lazy_pattern(
    r"\b(rest|remainder) of (the )?(\w+ )?"
    r"(code|file|class|function|method|module|test|content|impl|document|section|config)"
    r"|(\.\.\.|…)\W{0,5}(\d+ )?"
    r"(existing|previous|original|other|remaining|unchanged|same|rest|more)\b"
    r"|\b(code|file|methods|functions|tests|lines|else|rest|sections|logic|implementation) "
    r"(\w+ ){0,2}(unchanged|the same|omitted|as before|as is|elided)"
    r"|\b(existing|previous|original|remaining|other) (code|methods|functions|implementation)"
    r"( (goes? )?here|\W*$)|\bsame as before|\bfor brevity|^\W*(unchanged|snip|omitted)\W*$"
    r"|(其余|其他|其它|现有|原有|其餘|現有).{0,8}(不变|不變|省略|代码$)|(以下|残り|既存).{0,10}(省略|同じ|変更なし|そのまま)"
    r"|(나머지|기존).{0,12}(동일|생략|유지)"
    r"|остальн.{0,30}без изменений|\b(rest|übrig).{0,30}unverändert"
    r"|\breste d.{0,30}inchangé|\bresto d.{0,30}(sin cambios|igual|inalterado|invariato)",
    re.IGNORECASE,
)
_LEADING_DOTS = lazy_pattern(r"\W*?(\.\.\.|…)")
_TRAILING_DOTS = lazy_pattern(r"(\.\.\.|…)\W{0,9}$")
_GAPS = ("...", "…", "[...]", "(...)")
_MARKS = "#/-;% "  # in front of code that is commented out
_TELLS_OF_A_DELETION = lazy_pattern(
    r"(?i)\b(remov|delet|dropp|moved|replaced|deprecat|obsolete|no longer|superseded"
    r"|now (\w+ )?(in|by)\b)"
)
_CLOSES = lazy_pattern(r"$|[})\]]|</|end\b")
_FEW_LINES = 3


def refuse_placeholder(name: str, old: str, new: str) -> None:
    if remark := _placeholder(name, old, new):
        raise ToolError(
            f'Cannot change "{name}": "{remark[: config.MAX_MATCH_CHARS]}" is a placeholder, '
            "and the text that it stands for would be lost. Send that text in full. If you mean "
            "to delete it, do so first, and add the comment afterwards."
        )


def _placeholder(name: str, old: str, new: str) -> str | None:
    """The more text is lost, the less a remark has to say to count as standing for it."""
    indented = new.splitlines()
    old_lines, lines = [x.strip() for x in old.splitlines()], [x.strip() for x in indented]
    known = set(old_lines)
    commented_out = {line.lstrip(_MARKS) for line in lines if _COMMENT.match(line)}
    lost = Counter(line for line in old_lines if line and not _COMMENT.match(line))
    lost -= Counter([*lines, *commented_out])
    if not lost:
        return None
    shrinkage = min(lost.total(), sum(map(bool, old_lines)) - sum(map(bool, lines)))
    is_much_lost = shrinkage >= config.MIN_LINES_BEHIND_A_COMMENT
    borders = _borders(old_lines, lost)
    for index, line in enumerate(lines):
        if line in known or line.lstrip(_MARKS) in known:
            continue
        is_comment = bool(_COMMENT.match(line)) and not (is_prose(name) and line[0] != "<")
        is_alone = is_comment and _stands_alone(indented, index, borders)
        remark = _REMARK.search(line[:500])
        if remark and _STANDS_FOR_TEXT.search(remark[0]):
            is_placeholder = len(new) < len(old) or is_alone or "..." in remark[0]
        elif line == "..." and name.endswith((".py", ".pyi")):  # there it is also ordinary code
            loses_functions = is_much_lost and any(each.startswith("def ") for each in lost)
            is_placeholder = loses_functions and not _is_whole_body(lines, index)
        elif not is_comment:
            is_placeholder = is_much_lost and line in _GAPS
        elif _TELLS_OF_A_DELETION.search(line):
            is_placeholder = False
        elif _LEADING_DOTS.match(line) or (is_alone and _TRAILING_DOTS.search(line)):
            is_placeholder = shrinkage >= _FEW_LINES
        else:
            is_placeholder = is_alone and is_much_lost
        if is_placeholder:
            return line
    return None


def _is_whole_body(lines: list[str], index: int) -> bool:
    """Whether this line of Python follows the start of a block, or a docstring."""
    code_above = (line.partition("#")[0].rstrip() for line in reversed(lines[:index]))
    return next(filter(None, code_above), ":").endswith((":", '"""', "'''"))


def _borders(old_lines: list[str], lost: Counter[str]) -> set[str]:
    """The lines that lost text followed or preceded. "" is the start or the end."""
    filled = ["", *filter(None, old_lines), ""]
    pairs = list(itertools.pairwise(filled))
    return {a for a, b in pairs if b in lost} | {b for a, b in pairs if a in lost}


def _stands_alone(lines: list[str], index: int, borders: set[str]) -> bool:
    """Whether a comment is where text was lost, and is not there to explain the code below it."""
    earlier = [line.strip() for line in lines[max(0, index - 5) : index]]
    later = [line.strip() for line in lines[index + 1 : index + 6]]
    above, below = next(filter(None, earlier[::-1]), ""), next(filter(None, later), "")
    is_under_code = bool(earlier and earlier[-1])
    if later and not _CLOSES.match(later[0]):
        is_between_old_lines = above in borders and below in borders
        return is_between_old_lines and is_under_code and not below.startswith(("def ", "@"))
    is_level = is_under_code and indentation(lines[index]) == indentation(lines[index - 1])
    if is_level and above not in borders and lines[index].isascii():
        return False  # it may be about the new line above it
    return above in borders or below in borders
