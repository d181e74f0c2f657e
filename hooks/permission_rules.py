"""Claude Code's permission rules, such as Read(./private/**) and Bash(git push *)."""

import fnmatch
import os
import re
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from hooks.claude_terms import ClaudeCall
from hooks.shell_lines import simple_commands
from runs.team import CallRule
from workspace.file_rules import Effect, FileRule, FileRules, rule_for_path

_RULE = re.compile(r"([\w*.-]+)\s*(?:\((.*)\))?", re.DOTALL)
_BETWEEN_RULES = re.compile(r"(?<=\))\s*[|,]\s*(?=[A-Z]\w+\()")
_PIPE = re.compile(r" ?\| ?")
_READERS = ("Read", "Grep", "Glob", "LS", "NotebookRead")
_EDITORS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_OTHER_TOOLS = ("Bash", "WebFetch", "Skill")
_ALSO_COVERS = {"Read": ("Grep", "Glob"), "Edit": ("Write",)}


class Unenforceable(Exception):
    """Says why."""


class NeedlessRule(Unenforceable):
    """It is about something that the model cannot do here anyway."""


def parse_rule(
    effect: Literal["deny", "ask"], text: str, source: str, top: Path, folder: Path
) -> FileRule | CallRule:
    """In a path, "/" stands for `top`, and "./" for `folder`."""
    tool, pattern = _parts(text)
    label = f"{text} in {source}"
    if tool in (*_READERS, *_EDITORS) and pattern:
        if pattern.startswith("!"):
            raise NeedlessRule("it makes an exception, and the rule before it holds without one")
        reading: Effect = "deny reading" if effect == "deny" else "hide"
        editing: Effect = "deny editing" if effect == "deny" else "ask before editing"
        return _file_rule(reading if tool in _READERS else editing, pattern, label, top, folder)
    if not (tool in (*_READERS, *_EDITORS, *_OTHER_TOOLS) or re.search(r"^mcp__|\*", tool)):
        if tool.title() in (*_READERS, *_EDITORS, *_OTHER_TOOLS):
            raise Unenforceable(f"the tool's name is spelled {tool.title()}")
        raise NeedlessRule(f"Corral has no tool like {tool}")
    if pattern and tool not in _OTHER_TOOLS:
        raise Unenforceable("a rule for that tool takes no pattern")
    if pattern and tool == "WebFetch" and not pattern.startswith("domain:"):
        raise Unenforceable("write it as WebFetch(domain:example.com)")
    return CallRule(effect, tool, pattern, label)


def covers(rule: CallRule, call: ClaudeCall) -> bool:
    is_of_server = rule.tool.startswith("mcp__") and call.name.startswith(f"{rule.tool}__")
    is_alike = call.name in _ALSO_COVERS.get(rule.tool, ())
    if not (is_of_server or is_alike or _fits(rule.tool, call.name)):
        return False
    if not rule.pattern:
        return True
    if call.name == "Bash":
        return _covers_line(rule.pattern, str(call.input["command"]))
    if call.name == "WebFetch":
        return _fits(rule.pattern.removeprefix("domain:").lower(), _host_of(call.input["url"]))
    return _fits(rule.pattern.removesuffix(" *"), str(call.input.get("skill")))


def meets_condition(condition: str, call: ClaudeCall, root: Path) -> bool:
    """For the "if" of a hook. With one that is not understood, the hook runs."""
    if len(choices := _BETWEEN_RULES.split(condition)) > 1:
        return any(meets_condition(choice, call, root) for choice in choices)
    try:
        rule = parse_rule("deny", condition, "", root, root)
    except Unenforceable as problem:
        return not isinstance(problem, NeedlessRule)
    if isinstance(rule, CallRule):
        return covers(rule, call)
    path = call.input.get("file_path") or call.input.get("path")
    if not path or not covers(CallRule("deny", _parts(condition)[0], "", ""), call):
        return False
    return bool(FileRules(root, (rule,)).matcher(root, rule.effect).rule_over(Path(path)))


def _parts(text: str) -> tuple[str, str]:
    if not (parts := _RULE.fullmatch(text)):
        raise Unenforceable("a rule has the form Tool or Tool(pattern)")
    if _BETWEEN_RULES.search(text):
        raise Unenforceable("each rule needs quotes of its own")
    pattern = (parts[2] or "").strip()
    return parts[1], "" if pattern == "*" else pattern


def _file_rule(effect: Effect, pattern: str, label: str, top: Path, folder: Path) -> FileRule:
    pattern = re.sub(r"\\(?=[\w.])", "/", pattern)  # as typed on Windows
    if pattern.startswith("//"):
        whole = re.sub(r"^/(\w)/", r"\1:/", pattern[1:]) if os.name == "nt" else pattern[1:]
        rule = rule_for_path(effect, folder, whole, label)
    elif pattern.startswith("~/"):
        rule = rule_for_path(effect, folder, os.path.expanduser(pattern), label)
    elif pattern.startswith("/"):
        rule = rule_for_path(effect, top, pattern[1:], label)
    elif pattern.startswith(("./", "../")):
        rule = rule_for_path(effect, folder, pattern, label)
    else:
        is_one_folder = re.fullmatch(r"[^/]+/\*\*", pattern)  # at any depth, as in Claude Code
        rule = FileRule(effect, folder, f"**/{pattern}" if is_one_folder else pattern, label)
    return rule._replace(spares_builds=True)


def _covers_line(pattern: str, line: str) -> bool:
    pattern = " ".join(re.sub(r":\*$", " *", pattern).split())
    texts = [" ".join(line.split())]
    if "|" in pattern:  # it is about a whole pipeline, such as `curl * | sh`
        pattern = _PIPE.sub("|", pattern)
        pipelines = [line, *re.split(r"&&|\|\||[;\n()]", line)]
        texts = [_PIPE.sub("|", " ".join(each.split())) for each in pipelines]
    patterns = {pattern, pattern.removesuffix(" *")}
    for program, *arguments in simple_commands(line):
        texts += [" ".join([name, *arguments]) for name in (program, os.path.basename(program))]
    return any(_fits(each, text) for each in patterns for text in texts)


def _fits(pattern: str, text: str) -> bool:
    """Only "*" is a wildcard."""
    return fnmatch.fnmatchcase(text, re.sub(r"[?\[]", r"[\g<0>]", pattern))


def _host_of(url: str) -> str:
    try:
        host = urlsplit(url.strip() if "://" in url else f"//{url.strip()}").hostname
    except ValueError:
        return ""
    return (host or "").rstrip(".")
