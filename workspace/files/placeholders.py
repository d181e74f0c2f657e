"""Refuses a change that puts a remark such as "... existing code ..." in place of real text."""

import re
from collections import Counter

import config
from workspace.errors import ToolError
from workspace.files.kinds import is_prose
from workspace.files.text import indentation

MIN_LINES_BEHIND_A_COMMENT = 10  # a lone comment in place of this much code counts as a placeholder
_COMMENT = re.compile(r"#(?![a-z!\[])|//|\{?/\*|<!--|--(?!\w)|;|%\s|\(\*")
_COMMENT_MARKS = "#/-;% "
_SAYS_OMITTED = (
    r"(?i)^\W*(\.\.\.|…)|\b(rest of (the )?(code|file)|existing code\W*$"
    r"|remains? the same\W*$|unchanged\W*$|for brevity)"
)
_SAYS_REMOVED = r"(?i)\b(remov|delet|dropp|moved|replaced|deprecat|obsolete|no longer)"


def refuse_placeholder(name: str, old: str, new: str) -> None:
    if remark := _placeholder(name, old, new):
        raise ToolError(
            f'Cannot change "{name}": "{remark[: config.MAX_MATCH_CHARS]}" is a placeholder, '
            "and the text that it stands for would be lost. Send that text in full. If you mean "
            "to delete it, do so first, and add the comment afterwards."
        )


def _placeholder(name: str, old: str, new: str) -> str | None:
    indented = ["", *new.splitlines(), ""]
    old_lines = [x.strip() for x in old.splitlines()]
    lines = [x.strip() for x in indented]
    known = set(old_lines)
    lost = Counter(line for line in old_lines if line and not _COMMENT.match(line))
    lost -= Counter(line.lstrip(_COMMENT_MARKS) for line in lines if _COMMENT.match(line))
    lost -= Counter(lines)
    shrinkage = min(lost.total(), sum(map(bool, old_lines)) - sum(map(bool, lines)))
    for index, line in enumerate(lines[1:-1], 1):
        if not lost or line in known or line.lstrip(_COMMENT_MARKS) in known:
            continue
        is_comment = _COMMENT.match(line) and not (is_prose(name) and line[0] != "<")
        is_gap = line in ("…", "[...]") or (line == "..." and not name.endswith((".py", ".pyi")))
        is_alone = is_gap or (is_comment and not _explains_code(indented, index, known))
        is_remark = is_comment or (is_prose(name) and line.startswith(("[", "(")))
        if is_remark and re.search(_SAYS_OMITTED, line) and (is_alone or len(new) < len(old)):
            return line
        is_much_lost = shrinkage >= MIN_LINES_BEHIND_A_COMMENT
        if is_alone and is_much_lost and not re.search(_SAYS_REMOVED, line):
            return line
    return None


def _explains_code(lines: list[str], index: int, known: set[str]) -> bool:
    """Whether a comment has code right below it, or a new line of its own block right above."""
    above, line, below = lines[index - 1 : index + 2]
    follows_new_code = bool(above.strip()) and above.strip() not in known
    is_level = indentation(above) == indentation(line)
    return (follows_new_code and is_level) or bool(below.strip("})]; \t"))
