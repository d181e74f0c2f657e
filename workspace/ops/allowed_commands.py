"""The commands that run_shell allows. What is not listed here is refused.

An option maps its spellings to a pattern for its value, or to FLAG if it takes none.
"""

import re
import shlex
from typing import NamedTuple

from workspace.errors import ToolError

MAX_SHELL_COMMAND_CHARS = 1000
FLAG = None
_WORD = r"[\w][\w@.:,-]*"
_UNIT = r"[\w*][\w@.:*\\-]*"
_COUNT = r"\d{1,5}"
_TIME = r"-?[\w+][\w :.+-]*"
_SELECTOR = r"[\w!][\w./=!,() -]*"
_NAME = r"[a-z0-9][a-z0-9.:-]*"
# Kinds that are known to be harmless: a list of forbidden ones would miss a spelling of Secrets.
_KIND = (
    "(?i:all|pods?|po|services?|svc|deployments?|deploy|replicasets?|rs|statefulsets?|sts"
    "|daemonsets?|ds|jobs?|cronjobs?|cj|nodes?|no|namespaces?|ns|events?|ev|endpoints|ep"
    "|endpointslices?|ingress(?:es)?|ing|persistentvolumes?|pv|persistentvolumeclaims?|pvc"
    "|storageclass(?:es)?|sc|horizontalpodautoscalers?|hpa|poddisruptionbudgets?|pdb"
    r"|resourcequotas?|quota|networkpolic(?:y|ies)|netpol)(?:\.apps|\.batch)?"
)


class Command(NamedTuple):
    usage: str
    program: str
    options: dict[str, str | None]
    verb: str = ""  # the first operand, where there must be one
    required: str = ""  # an option that must be there, as it is written in `options`
    operands: str = ""  # a pattern for the other operands, each followed by a space
    operands_help: str = "none"


_SYSTEMCTL = {"--no-pager": FLAG, "-l --full": FLAG, "--user": FLAG, "--system": FLAG}

COMMANDS = (
    Command(
        usage="df -h (disk space)",
        program="df",
        options={
            "-h --human-readable": FLAG, "-H --si": FLAG, "-i --inodes": FLAG, "-a --all": FLAG,
            "-T --print-type": FLAG, "-l --local": FLAG, "-P --portability": FLAG, "-k": FLAG,
            "-m": FLAG, "--total": FLAG, "-B --block-size": _WORD, "-t --type": _WORD,
            "-x --exclude-type": _WORD,
        },
        operands=r"((/[\w./@+-]*|\.) )*",
        operands_help="absolute paths",
    ),
    Command(
        usage="free -h (memory)",
        program="free",
        options={
            "-h --human": FLAG, "-b --bytes": FLAG, "-k --kibi": FLAG, "-m --mebi": FLAG,
            "-g --gibi": FLAG, "-t --total": FLAG, "-w --wide": FLAG, "-l --lohi": FLAG,
            "--si": FLAG, "--mega": FLAG, "--giga": FLAG,
        },
    ),
    Command(
        usage="systemctl status UNIT",
        program="systemctl",
        verb="status",
        options={**_SYSTEMCTL, "-n --lines": _COUNT, "-a --all": FLAG, "--failed": FLAG},
        operands=f"({_UNIT} )*",
        operands_help="unit names",
    ),
    Command(
        usage="systemctl --failed (failed systemd units)",
        program="systemctl",
        required="--failed",
        options={
            **_SYSTEMCTL, "--failed": FLAG, "-a --all": FLAG, "--no-legend": FLAG,
            "--plain": FLAG, "-t --type": _WORD,
        },
        operands="(list-units )?",
    ),
    Command(
        usage="journalctl -n 50 -u UNIT",
        program="journalctl",
        required="-n --lines",
        options={
            "-n --lines": f"({_COUNT})?", "-u --unit": _UNIT, "--user-unit": _UNIT,
            "-p --priority": _WORD, "-t --identifier": _WORD, "-o --output": _WORD,
            "-S --since": _TIME, "-U --until": _TIME, "-b --boot": r"(-?\d{1,3})?",
            "-k --dmesg": FLAG, "-r --reverse": FLAG, "-x --catalog": FLAG, "-q --quiet": FLAG,
            "-e --pager-end": FLAG, "--no-pager": FLAG, "--no-hostname": FLAG, "--utc": FLAG,
            "--user": FLAG, "--system": FLAG,
        },
    ),
    Command(
        usage="kubectl get pods -n NAMESPACE",
        program="kubectl",
        verb="get",
        options={
            "-n --namespace": _NAME, "-A --all-namespaces": FLAG, "-l --selector": _SELECTOR,
            "--field-selector": _SELECTOR, "-o --output": "wide|name|yaml|json",
            "--sort-by": r"\.?[\w.\[\]]+", "--show-labels": FLAG, "--no-headers": FLAG,
        },
        operands=f"{_KIND}(,{_KIND})* ({_NAME} )*|({_KIND}/{_NAME} )+",
        operands_help="kinds such as pods, services, deployments, nodes or events, then names",
    ),
)  # fmt: skip


USAGES = ", ".join(command.usage for command in COMMANDS)


def checked_words(line: str) -> list[str]:
    if len(line) > MAX_SHELL_COMMAND_CHARS or re.search(r"[|&;<>`$\x00-\x08\n-\x1f]", line.strip()):
        raise _refusal("there is no shell, so give one short command without pipes or redirection")
    try:
        words = shlex.split(line)
    except ValueError:
        raise _refusal("its quotes do not match") from None
    candidates = [command for command in COMMANDS if [command.program] == words[:1]]
    if not candidates:
        raise _refusal(f"{words[0] if words else 'an empty command'} is not allowed")
    command = next((each for each in candidates if each.verb in words), candidates[-1])
    if problem := _problem(command, words[1:]):
        spellings = " ".join(names.split()[0] for names in command.options)
        raise _refusal(f"{problem}. Options: {spellings}. Operands: {command.operands_help}")
    return words


def _refusal(reason: str) -> ToolError:
    return ToolError(f"Command refused: {reason}. Allowed commands: {USAGES}")


def _problem(command: Command, words: list[str]) -> str:
    options = {spelling: names for names in command.options for spelling in names.split()}
    operands = []
    given = set()
    while words:
        word, *words = words
        if not word.startswith("-"):
            operands.append(word)
            continue
        if word.startswith("--"):
            spelling, equals, rest = word.partition("=")
            attached = bool(equals)
        else:
            spelling = word[:2]
            rest = word[2:]
            attached = len(word) > 2
        if spelling not in options:
            return f"{spelling} is not allowed with {command.program}"
        given.add(options[spelling])
        pattern = command.options[options[spelling]]
        if pattern is None:
            if attached and (len(spelling) > 2 or not rest[0].isalpha()):
                return f"{spelling} takes no value"
            if attached:  # the rest of a cluster such as -hT
                words = [f"-{rest}", *words]
        elif attached:
            if not re.fullmatch(pattern, rest.removeprefix("="), re.ASCII):
                return f"{word} is not allowed"
        elif words and re.fullmatch(pattern, words[0], re.ASCII):
            words = words[1:]
        elif not re.fullmatch(pattern, ""):
            return f"{spelling} lacks a value that is allowed"
    if command.required and command.required not in given:
        return f"{command.program} needs {command.required.split()[0]}"
    if command.verb and operands[:1] != [command.verb]:
        return f"only {command.program} {command.verb} is allowed"
    rest_of_line = "".join(f"{each.replace(' ', '?')} " for each in operands[bool(command.verb) :])
    if not re.fullmatch(command.operands, rest_of_line, re.ASCII):
        return f"'{rest_of_line.strip()}' is not allowed with {command.program}"
    return ""
