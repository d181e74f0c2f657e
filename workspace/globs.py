"""Git's wildcards as regular expressions. No pattern can make a match take long."""

import re

from workspace.errors import ToolError

_TOKEN = re.compile(r"\\.|\[[!^]?+\]?+(?>(?:\[:\w+:\]|\\.|[^\]])*)\]|\*+|.", re.DOTALL)
_MEMBER = re.compile(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_CLASSES = {
    "alnum": "a-zA-Z0-9", "alpha": "a-zA-Z", "blank": r" \t", "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9", "graph": "!-~", "lower": "a-z", "print": " -~", "space": r" \t\n\r",
    "punct": r"!-/:-@\[-`{-~", "upper": "A-Z", "xdigit": "0-9a-fA-F",
}  # fmt: skip
_NOTHING = "(?!)"
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
MAX_GLOB_CHOICES = 256  # that the braces of one glob may stand for


def compile_glob(glob: str) -> re.Pattern[str]:
    """A pattern to `fullmatch` against a path with "/" added to its end."""
    steps: list[list[str]] = [[]]
    for token in _TOKEN.findall(glob):
        if token in ("/", "\\/"):
            steps.append([])
        else:
            steps[-1].append(token)
    if _is_any_folders(steps[-1]):
        steps.append(["*"])  # "a/**" is all that is inside, and not the folder itself
    parts = [None if _is_any_folders(step) else _name(step) + "/" for step in steps]
    return re.compile(_with_gaps(parts, "(?:[^/]+/)"), re.DOTALL)


def literal_parts(glob: str) -> list[str]:
    """Texts that "/" + path + "/" must hold for the glob to match the path."""
    glob = f"/{glob}/"
    if "[" in glob or "\\" in glob:
        glob = "".join("*" if token[0] == "[" else token[-1] for token in _TOKEN.findall(glob))
    return re.split(r"[*?]+", glob)


def without_braces(glob: str) -> list[str]:
    """The globs that one such as *.{js,ts} stands for."""
    done = []
    waiting = [glob]
    while waiting:
        each = waiting.pop()
        if braces := _BRACES.search(each):
            head = each[: braces.start()]
            tail = each[braces.end() :]
            waiting += [head + choice.strip() + tail for choice in braces[1].split(",")]
        else:
            done.append(re.sub(r"\{([^{}]*)\}", r"\1", each))
        if len(done) + len(waiting) > MAX_GLOB_CHOICES:
            raise ToolError(f"The glob has over {MAX_GLOB_CHOICES} choices. Use a simpler one.")
    return done


def _is_any_folders(step: list[str]) -> bool:
    return len(step) == 1 and step[0].startswith("**")


def _name(tokens: list[str]) -> str:
    return _with_gaps([None if token[0] == "*" else _character(token) for token in tokens], "[^/]")


def _with_gaps(parts: list[str | None], filler: str) -> str:
    """Join the parts. None is a gap, which any number of fillers may fill.

    What lies between two gaps may as well match at the first place where it can. Atomic groups
    say so, and without them a pattern such as *a*a*a*a*a*a*b could take hours.
    """
    runs = [""]
    for part in parts:
        if part is None:
            runs.append("")
        else:
            runs[-1] += part
    if len(runs) == 1:
        return runs[0]
    middle = "".join(f"(?>{filler}*?{run})" for run in runs[1:-1])
    return f"{runs[0]}{middle}{filler}*{runs[-1]}"


def _character(token: str) -> str:
    if token == "?":
        return "[^/]"
    if token in ("[", "\\"):
        return _NOTHING  # unfinished, and git matches nothing with it
    if token[0] != "[":
        return re.escape(token[-1])
    is_negated = token[1] in "!^"
    members = ""
    for name, first, last in _MEMBER.findall(token[1 + is_negated : -1]):
        if name and name not in _CLASSES:
            return _NOTHING
        members += _CLASSES.get(name) or re.escape(first)
        if last > first:
            members += "-" + re.escape(last)
    return f"(?!/)[{'^' * is_negated}{members}]"
