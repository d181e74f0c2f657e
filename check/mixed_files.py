"""Files that hold tests or their settings among other things, such as package.json.

Only their test parts are put back, so that a new dependency or a fix in the same file stays.
"""

import contextlib
import difflib
import fnmatch
import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import Callable
from typing import Any

# In a build file, these may lower the bar. The check must then also pass without that change.
STRICTNESS_WORDS = (
    "ndebug", "assert", "build_type", "optimize", "overflow", "sanitize", "werror", '"strict',
    "noimplicit", "exclude", "ignore", "skip", "nocheck",
)  # fmt: skip

Span = tuple[int, int]

# Each key is a path into the file's data.
_KEYS = {
    "package.json": "scripts jest mocha ava vitest tap c8 nyc config eslintConfig prettier",
    "composer.json": "scripts",
    "deno.json": "tasks test",
    "pyproject.toml": """tool.pytest tool.coverage tool.tox tool.poe tool.pdm.scripts
        tool.ruff tool.mypy tool.pyright tool.pylint tool.black tool.isort tool.taskipy
        project.entry-points.pytest11 tool.hatch.envs.default.scripts tool.hatch.envs.test""",
    "Cargo.toml": """package.autotests lib.test lib.doctest lib.harness test profile.test
        workspace.default-members lints workspace.lints""",
}
_BRACKETS = {"(": ")", "{": "}", "[": "]"}
# Strings, characters and comments, in which a bracket does not count. Then brackets and ";".
_TOKEN = re.compile(
    r"""r(#+)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|//[^\n]*|/\*.*?\*/|[(){}\[\];]""", re.DOTALL
)
# A Rust item: its doc comment, which may be empty, and its name.
_ITEM = re.compile(
    r"(?m)^((?>(?:[ \t]*///.*\n)*))(?>(?:[ \t]*#\[.*\n)*)"
    r"[\w() \t]*?\b(?:fn|struct|enum|trait) (\w+)"
)
_EXAMPLE = re.compile(r"(?s)```.*?```")

# What a recipe may gain or lose: a compiler, its flags, and source files that are not tests.
_BUILD_WORDS = re.compile(
    r"(?<!\S)(-[lLIDUWf]\S{1,99}|-std=\S+|-O[0-3s]|-g|-pthread|\$[({]\w*(FLAGS|LIBS)[)}]|\\"
    r"|(?!\S*test)\S+\.([chosa]|cc|cpp|cxx|hpp|so|go|rs|java|f90))(?=:?(\s|$))"
    r"|^(CC|CXX|\w*(C|CXX|CPP|LD)FLAGS|\w*LIBS)\s*[+:?]?=.*"
)


def _matches(pattern: str) -> Callable[[str], list[Span]]:
    return lambda text: [match.span() for match in re.finditer(pattern, text)]


def _blocks(pattern: str, ends: str) -> Callable[[str], list[Span]]:
    """From each match to the next of `ends` that is outside all brackets."""

    def find(text: str) -> list[Span]:
        spans: list[Span] = []
        for match in re.finditer(pattern, text):
            if spans and match.start() < spans[-1][1]:
                continue
            depth = 0
            end = len(text)
            for token in _TOKEN.finditer(text, match.start()):
                depth += (token[0] in _BRACKETS) - (token[0] in _BRACKETS.values())
                if depth <= 0 and token[0] in ends:
                    end = token.end()
                    break
            spans.append((match.start(), end))
        return spans

    return find


_GRADLE = _blocks(r"(?m)^[ \t]*(?:test|tasks\.test|tasks\.\w+\W+(?:test|Test)\b.*?)\s*\{", "}")
_SPANS = {
    "*.rs": _blocks(r"#!?\[(?:cfg\([^\]]*\btest\b|(?:\w+::)?test\b|ignore\b|should_panic)", "};"),
    "CMakeLists.txt": _blocks(
        r"(?im)^[ \t]*(?:add_test|set_tests_properties|enable_testing|\w+_discover_tests"
        r"|set_property(?=\s*\(\s*TEST\b)|(?:add_subdirectory|option)(?=\s*\([^)\s]*test))\s*\(",
        ")",
    ),
    "pom.xml": _matches(
        r"(?s)<plugin>(?:(?!</plugin>).)*?maven-(?:surefire|failsafe)-plugin.*?</plugin>"
        r"|<(skipTests|skipITs|test|groups|excludedGroups|testSourceDirectory"
        r"|maven\.test\.[\w.]+|surefire\.[\w.]+)>.*?</\1>"
    ),
    "build.gradle": _GRADLE,
    "build.gradle.kts": _GRADLE,
    "vite.config.*": _blocks(r"\btest\s*:\s*\{", "}"),
}


def is_mixed(path: str) -> bool:
    return os.path.basename(path) in _KEYS or _span_finder(path) is not None


def is_recipe(path: str) -> bool:
    """Whether it holds commands, any of which may decide the check."""
    return bool(
        re.fullmatch(r"(?i)(gnu)?makefile(\.\w+)?|.*\.mk|\.?justfile", os.path.basename(path))
    )


def relaxes(old: str, new: str) -> bool:
    """Whether a setting that decides how strict a build is has changed, or a test is dropped."""
    words = "|".join(STRICTNESS_WORDS)
    value = r"\W*(?:true|false)|.*\[.*"
    strictness = rf"(?i)(?<![\w-])[\w-]*(?:{words})[\w-]*(?:{value})?"
    tests = [
        Counter(re.findall(r"(?i)(?<![\w/.-])[\w/.-]*test[\w/.-]*", text)) for text in (old, new)
    ]
    settings = [set(re.findall(strictness, text)) for text in (old, new)]
    return settings[0] != settings[1] or bool(tests[0] - tests[1])


def with_old_commands(path: str, old: str, new: str) -> str:
    """A recipe or a script as it was, but for changes to what is compiled, and how."""
    before = old.splitlines(keepends=True)
    after = new.splitlines(keepends=True)

    def bare(lines: list[str]) -> list[str]:
        return [" ".join(_BUILD_WORDS.sub("", line).split()) for line in lines]

    lines = []
    for kind, a, b, c, d in difflib.SequenceMatcher(
        None, bare(before), bare(after), False
    ).get_opcodes():
        is_new_rule = kind == "insert" and is_recipe(path) and "test" not in "".join(after[c:d])
        stays = kind == "equal" or (is_new_rule and any(map(_BUILD_WORDS.search, after[c:d])))
        lines += after[c:d] if stays else before[a:b]
    return "".join(lines)


def with_old_test_parts(path: str, old: str, new: str) -> str:
    """`new` itself if its test parts are unchanged; all of `old` if they cannot be told apart."""
    name = os.path.basename(path)
    if name.endswith(".rs"):
        new = _with_old_examples(old, new)
    if find := _span_finder(path):
        return _merge_spans(old, new, find, may_append=not name.startswith(("pom.", "vite.")))
    with contextlib.suppress(ValueError, TypeError, AttributeError, RecursionError):
        return _merge_data(old, new, _KEYS[name].split(), name.endswith(".json"))
    return old or new


def _span_finder(path: str) -> Callable[[str], list[Span]] | None:
    name = os.path.basename(path)
    return next((find for glob, find in _SPANS.items() if fnmatch.fnmatchcase(name, glob)), None)


def _with_old_examples(old: str, new: str) -> str:
    """Cargo runs the examples in doc comments as tests. Items are paired by name and order."""
    before = _items_by_name(old)
    after = _items_by_name(new)
    changed = [
        (now.span(1), was[1])
        for name, items in before.items()
        if len(items) == len(after.get(name, ()))
        for was, now in zip(items, after[name], strict=True)
        if not set(_EXAMPLE.findall(was[1])) <= set(_EXAMPLE.findall(now[1]))
    ]
    for (start, end), comment in sorted(changed, reverse=True):
        new = new[:start] + comment + new[end:]
    return new


def _items_by_name(text: str) -> dict[str, list[re.Match[str]]]:
    items: dict[str, list[re.Match[str]]] = {}
    for item in _ITEM.finditer(text):
        items.setdefault(item[2], []).append(item)
    return items


def _merge_data(old: str, new: str, keys: list[str], is_json: bool) -> str:
    import tomlkit

    load: Callable[[str], Any] = json.loads if is_json else tomllib.loads
    before = load(old.removeprefix("\ufeff")) if old else {}
    data = load(new.removeprefix("\ufeff"))
    changed = False
    for *tables, key in (each.split(".") for each in keys):
        source = before
        target = data
        for table in tables:
            source = source.get(table, {})
            target = target.get(table, {})
        wanted = source.get(key)
        if key == "scripts" and wanted is None and not old:
            continue  # a new package has no scripts to go back to
        if target.get(key) != wanted:
            target = data
            changed = True
            for table in tables:
                target = target.setdefault(table, {})
            target.pop(key, None)
            if wanted is not None:
                target[key] = wanted
    if not changed:
        return new
    return json.dumps(data, indent=2) if is_json else tomlkit.dumps(data)


def _merge_spans(old: str, new: str, find: Callable[[str], list[Span]], may_append: bool) -> str:
    spans = find(new)
    before = [old[a:b] for a, b in find(old)]
    after = [new[a:b] for a, b in spans]
    if before == after:
        return new
    if not spans:
        return "\n".join([new, *before, ""]) if may_append else old
    texts = list(after)  # what will stand in place of each of the new spans
    for kind, a, b, c, d in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
        if kind in ("replace", "insert"):
            paired = b - a == d - c
            texts[c:d] = before[a:b] if paired else ["\n".join(before[a:b]), *[""] * (d - c - 1)]
        elif kind == "delete" and c:
            texts[c - 1] = "\n".join([texts[c - 1], *before[a:b]])
        elif kind == "delete":
            texts[0] = "\n".join([*before[a:b], texts[0]])
    for (start, end), text in reversed(list(zip(spans, texts, strict=True))):
        new = new[:start] + text + new[end:]
    return new
