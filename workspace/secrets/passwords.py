"""Finds passwords that a person chose. They look like words, so their place must give them away.

The plainer the name, and the more surely the value is its own, the less that value must look like
a password.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from workspace.password_places import Syntax
from workspace.secrets.named_values import belongs, column_below, is_cut_off
from workspace.secrets.names import secret_names
from workspace.secrets.password_values import Likeness, likeness
from workspace.secrets.values import Span
from workspace.secrets.words import words_in

_REACH = 160  # characters from a name to its value
_LONGEST = 64
_NEARBY = 1000

# Names, as words in lower case.
_ENDINGS = "(?: (?:value|default|plain|text|str|string|prod|production|staging|dev|old|new))*"
_PLAIN_NAME = re.compile(
    r"(?:.*(?:pass ?(?:wor[dt]|wd|phrase|code)s?|psk|requirepass)"
    r"|.*\b(?:db|root|user|admin|key|store|smtp|ftp|ssh|mail|wifi|\w*sql|pg)pass"
    rf"|.+ (?:pass|pwd?)|.+(?<!old)pwd|identified .*){_ENDINGS}"
)
_SHORT_NAMES = ("pass", "pwd", "pw")  # also a verdict, a keyword and a folder
_VAGUE_NAME = re.compile(rf".*(?:secret(?: key)?|credentials?|auth|login){_ENDINGS}")
# With one of these, the name is of a question, a setting or an action: `has_password`.
_ABOUT_A_PASSWORD = re.compile(
    r"\b(?:is|has|use|uses|no|ask|show|hide|forgot|forgotten|invalid|wrong|bad|incorrect|missing"
    r"|err|error|msg|label|hint|prompt|weak|empty|hashed|encrypted|reset|change|check|validate"
    r"|verify|enter|allow|permit|require|type|field|param|attr|header|icon|btn|render)\b.*pass"
)

# A value in quotes, and what may stand between it and its name.
_QUOTED = re.compile(r"""(?<!\w\w)(?<![)\]])(?=(\\?["'`])((?:(?!\1)[^\n]){5,64})\1(?!\w))""")
_ASSIGNS = re.compile(
    r"""\\?["'`]?[\]*]*(?:\[\w*\])?"""
    r"""(?:\??: ?[&'\w\[\]|.? ]{2,25}?| (?i:as )?(?i:string)| \{ get;[\w; ]*\})?"""  # a type
    r"""[ \t]*(?:[:?!]?={1,3}|=>|:|<-)\**\s*"""
    r"""(?:(?:new )?(?:[\w-]*Sec(?:ret|ure)[\w:]*|String(?:::from)?|Some|\[\]byte)?[( ]\s*)?"""
    r"""(?:\w{,2}|@)"""  # a string's prefix
)
_FALLS_BACK = re.compile(
    r"""["')\]]*(?: ?(?:\|\||\?\?|\?:| or) ?|\) ?\{ ?|\.unwrap_or\w*\((?:\|_\| )?)"""
)
_NEUTRAL_LABEL = re.compile(r"""(?i)(?:value|\bdefault|\bfallback)\\?["']? *[:=>] *$""")
_TAKES_NAME_AND_VALUE = re.compile(
    r"""(?i)(?:env|get|set|put|add|define|fetch|config|flag\.)\w*\(\s*["'][\w.:-]*$"""
)
_IS_A_CHOICE = re.compile(r"""(?:\? ?["']?[\w.]*|\bcase ["']?)\Z""")  # a ? "password" : "text"
_GOES_ON_BELOW = re.compile(r"""(?:[=:(\[{+\\]|\(["'\w]+,|^["'],)\s*$""")
_IS_OVER = re.compile(r"; |^\W*\)[ ,.]|</\w+>.*=.$|^ \w+ \w+ .*(?<! is)(?<! to)(?<!:) .$")

# The same for a value without quotes.
_BARE = re.compile(r"""(?<=[\s=:>(\[-])[^\s"'`<>=:({\[|-][^\s"'`<]{4,63}""")
_BARE_ASSIGNS = re.compile(
    r"""(?i)["'\]*`]*(?:[ \t]*(?:[?:]?=|:-?|=>|->)\**[ \t]*|>\s*(?:<!\[CDATA\[)?)"""
    r"""|(?:["']?>?|</\w+>)\s*<?(?:value|string|default)[:>][ \t]*|: [|>]-?\n\s+"""
)
_IN_A_SENTENCE = re.compile(r"(?i)(?: [\w@.'()-]+){,6}(?: is| was| to|:)(?: now| still)?:? | [-0] ")
_STARTS_A_SETTING = re.compile(
    r"""(?:\S+[:-]\d+[:-])?[\s<+*#/-]*+(?:(?:export|ENV|ARG|set|\w+ name=)[ "]?)?[\w.$/:{]*"""
)
_NEXT_SETTING = re.compile(r"[;&,](?=[A-Za-z_ ]+=)|\\n|[;,.)\]}\\]+$")
_EXPRESSION = re.compile(r"[$@&*!]?[A-Za-z_]\w*+(?:(?:[?!]?\.[A-Za-z_]\w*+)+!?|[\w.]*[(\[].*)")

# Programs that take a password with no name.
_COMMANDS = tuple(
    re.compile(pattern + r"""["']?([^\s"']{5,64})""")
    for pattern in (
        r"""curl .{0,300}?(?:-u|--user)[ =]["']?[\w.@-]*:""",
        r"mysql\w*(?: .{0,300}?)? -p",
        r"mariadb[\w-]*(?: .{0,300}?)? -p",
        r"sshpass -p ?",
        r"login(?: .{0,100}?)? -p ",
        r"mongo\w*(?: .{0,200}?)? -p ",
        r"redis-cli(?: .{0,200}?)? -a ",
        r"sqlcmd(?: .{0,200}?)? -P ?",
        r"ldap\w+(?: .{0,200}?)? -w ",
        r"htpasswd -\w*b\w* \S+ \S+ ",
        r"""echo ["']?[\w-]+:(?=\S+ *\| *(?:sudo )?chpasswd)""",
        r"""echo (?:-n )?(?=\S+ *\|.{0,100}(?:--password-stdin|passwd --stdin|sudo -S))""",
    )
)
_IN_A_DSN = re.compile(r":([^\s:\"'`]{5,64})@(?:tcp|unix)\(")


class _Name(NamedTuple):
    text: str
    end: int
    before: str  # the text that leads up to it
    is_plain: bool  # it means a password and nothing else

    @property
    def line_before(self) -> str:
        return self.before.rpartition("\n")[2]


def chosen_passwords(text: str, syntax: Syntax) -> Iterator[tuple[int, int, str]]:
    """Each one's start and end, and the name that gave it away."""
    found = list(_candidates(text, syntax))
    starts = {first for first, _, _ in found}
    for first, last, name in found:
        if not _is_in_plain_sight(text, first, last, starts):
            yield first, last, name


def _is_in_plain_sight(text: str, first: int, last: int, password_starts: set[int]) -> bool:
    """Local set-ups use one word for the user, the database and the password. That is no secret."""
    value = text[first:last]
    if likeness(value) is not Likeness.WORDS:
        return False
    uses = re.compile(rf"\b{re.escape(value)}\b").finditer(text, first - _NEARBY, last + _NEARBY)
    return any(use.start() not in password_starts for use in uses)


def _candidates(text: str, syntax: Syntax) -> Iterator[tuple[int, int, str]]:
    for start, end in secret_names(text):
        if name := _name_at(text, start, end):
            for first, last in _values_of(name, text, syntax):
                yield first, last, name.text
    for pattern in (*_COMMANDS, _IN_A_DSN):
        for match in pattern.finditer(text):
            if likeness(match[1]):
                yield *match.span(1), "a password in a command"


def _name_at(text: str, start: int, end: int) -> _Name | None:
    words = " ".join(words_in(text[start:end])).lower()
    is_of_a_password = _PLAIN_NAME.fullmatch(words)
    is_vague = _VAGUE_NAME.fullmatch(words) and re.match(r"\W{,3}[:=(,]", text[end : end + 4])
    if not (is_of_a_password or is_vague or words in _SHORT_NAMES):
        return None
    is_plain = bool(is_of_a_password) and not _ABOUT_A_PASSWORD.search(words)
    return _Name(text[start:end], end, text[max(0, start - 300) : start], is_plain)


def _values_of(name: _Name, text: str, syntax: Syntax) -> list[Span]:
    if name.is_plain:
        start = name.end - len(name.text)
        if column := column_below(text, start, name.line_before, lambda cell: likeness(cell) > 0):
            return column
    span = _bare_value(name, text, syntax) or _quoted_value(name, text)
    return [span] if span else []


def _quoted_value(name: _Name, text: str) -> Span | None:
    position = name.end
    if text.startswith(("'", '"', "`"), position) and re.search(
        r"""["'`][\w.:/ -]*\Z""", name.before
    ):
        position += 1  # that quote closes the name
    while match := _QUOTED.search(text, position, name.end + _REACH + _LONGEST):
        quote, value = match.groups()
        between = text[name.end : match.start()]
        if is_cut_off(between):
            break
        if found := likeness(value):
            is_own = _is_own(name, between)
            is_assigned_to_short_name = name.text in _SHORT_NAMES and between.strip()
            if is_own and (name.is_plain or is_assigned_to_short_name):
                return match.span(2)
            if found is Likeness.UNMISTAKABLE and (is_own or _is_near(between + quote)):
                return match.span(2)
        is_between_strings = re.match(r"\W*\s", value)
        position = match.start() + 1 if is_between_strings else match.end(2) + len(quote)
    return None


def _is_own(name: _Name, between: str) -> bool:
    """Whether the quoted value that follows is plainly the name's own, and not merely near it."""
    if _ASSIGNS.fullmatch(between):
        return not _IS_A_CHOICE.search(name.before)
    if re.fullmatch(r"\(\s*(?:\w*String\w*\()?", between):  # a setter
        return not name.text.lower().startswith(("get", "read"))
    if between and not between.strip(" \t"):  # a directive or a flag
        starts_statement = re.search(r"(?:^|set |with |:)\s*$", name.line_before)
        return name.text.isupper() or name.text[0] == "-" or bool(starts_statement)
    if re.fullmatch(r"""["'],\s*""", between):  # getenv("DB_PASSWORD", "..."), but not a list
        return name.text[0] == "-" or bool(_TAKES_NAME_AND_VALUE.search(name.before))
    if _NEUTRAL_LABEL.search(between):
        is_other_entry = re.search(r"<input|\}|\n\n", between) or between.count("\n") > 4
        return belongs(between, ends_its_line=True) and not is_other_entry
    return between in (">", ":-") or bool(_FALLS_BACK.fullmatch(between))


def _is_near(between: str) -> bool:
    """Whether the value stands in the name's own statement or entry."""
    first_line, line_end, _ = between.partition("\n")
    if _IS_OVER.search(between) or (line_end and not _GOES_ON_BELOW.search(first_line)):
        return False
    return belongs(between, ends_its_line=True)


def _bare_value(name: _Name, text: str, syntax: Syntax) -> Span | None:
    for match in _BARE.finditer(text, name.end, name.end + _REACH):
        first = match.start()
        lead = text[name.end : first]
        is_assigned = bool(_BARE_ASSIGNS.fullmatch(lead))
        is_spaced = not lead.strip(" \t")
        is_spoken = (is_spaced or _IN_A_SENTENCE.fullmatch(lead)) and name.text.lower() != "pass"
        if not (is_assigned or is_spoken):
            continue
        value = _NEXT_SETTING.split(match[0], maxsplit=1)[0]
        rest = text[first + len(value) : first + 200].partition("\n")[0].rstrip()
        if _EXPRESSION.fullmatch(value) or _is_variable(name, lead, value, rest, syntax):
            continue
        if not is_assigned and re.fullmatch(r"[A-Za-z][a-z]+!", value):  # "Password changed!"
            continue
        if name.is_plain and (is_assigned or is_spaced) and _is_setting(name, is_assigned):
            whole = re.split(r" +[#;]|</|\}", value + rest)[0]
            is_shell = name.text.isupper() and lead == "="
            is_in_settings = syntax in (Syntax.SETTINGS, Syntax.UNKNOWN) and not is_shell
            may_hold_spaces = is_assigned and is_in_settings and rest.startswith(" ")
            if (whole == value or may_hold_spaces) and likeness(whole):
                return first, first + len(whole)
        if not name.is_plain:
            least = Likeness.UNMISTAKABLE
        elif lead == "=" or _is_flag(name, rest):
            least = Likeness.WORDS
        elif is_assigned or not rest.strip("."):
            least = Likeness.DECORATED
        else:
            least = Likeness.UNMISTAKABLE
        if likeness(value) >= least:
            return first, first + len(value)
    return None


def _is_setting(name: _Name, is_assigned: bool) -> bool:
    """Whether its line is all one setting, as in `password: x` or `requirepass x`."""
    may_be_words = re.search("[#/*]", name.line_before) or re.search("[a-z]_|^P[a-z]", name.text)
    starts_line = name.text.isupper() or _STARTS_A_SETTING.fullmatch(name.line_before)
    return bool(starts_line) and (is_assigned or not may_be_words)


def _is_flag(name: _Name, rest: str) -> bool:
    """One among others in a command, and not one that a sentence speaks of."""
    is_in_sentence = re.match(r" [a-z]+ [a-z]+ ", rest) or name.before.endswith(("and ", "the "))
    return name.text[0] == "-" and " -" in name.line_before + rest and not is_in_sentence


def _is_variable(name: _Name, lead: str, value: str, rest: str, syntax: Syntax) -> bool:
    """Whether a value without quotes is code. Where the file is not known, the line must tell."""
    before = name.line_before
    is_in_comment = re.search(r"(?:^|\s)(?:#|//|--|/?\*) ", before)
    is_in_string = lead == "=" and (before.count('"') % 2 or before.count("'") % 2)
    if is_in_string or (is_in_comment and not rest.startswith((",", ")", ";"))):
        return False
    if not value.rstrip("!").isidentifier():
        return False
    is_unmistakable = likeness(value) is Likeness.UNMISTAKABLE
    if syntax is Syntax.CODE:
        return not (is_unmistakable and value[0].isupper())
    is_in_settings = syntax in (Syntax.SETTINGS, Syntax.SCRIPT)
    if is_in_settings or is_unmistakable or before.endswith((";", "?", "&")):
        return False
    if rest.startswith((",", ")", ";", " =", " |", " or ", " if ")):
        return True
    is_shell = name.text.isupper() and lead == "="
    is_snake_or_camel = re.search(r"_|[a-z][A-Z]", value) and not re.search(r"\d\d", value)
    return not is_shell and bool(is_snake_or_camel or before.endswith(("self.", "this.")))
