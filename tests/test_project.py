"""The layout and the docs stay true to the code."""

import ast
import collections
import dataclasses
import functools
import graphlib
import re
import tomllib

from helpers import PROJECT

import config
from cli.flag_table import manual_table
from runs.events import UNPUBLISHED, Event

LAYERS = [
    {"launcher"},
    {"main"},
    {"cli"},
    {"session"},
    {"worktrees"},
    {"check", "hooks", "mcp_tools"},
    {"undo"},
    {"agent"},
    {"call_function"},
    {"functions", "turns"},
    {"backends"},
    {"runs"},
    {"sandbox"},
    {"workspace"},
    {"config", "prompts"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
PYPROJECT = tomllib.loads((PROJECT / "pyproject.toml").read_text())


def doc(name):
    return (PROJECT / name).read_text(encoding="utf-8")


def source_files():
    return [
        p for name in RANK for p in [*PROJECT.glob(f"{name}.py"), *PROJECT.glob(f"{name}/**/*.py")]
    ]


@functools.cache
def imports_of(path):
    return list(_imports_in(path))


def _imports_in(path):
    for node in ast.walk(ast.parse(doc(path))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import, which this check cannot follow"
            yield node.module
            yield from (f"{node.module}.{each.name}" for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)


def test_imports_go_one_way():
    upward = []
    for path in source_files():
        layer = path.relative_to(PROJECT).parts[0].removesuffix(".py")
        for top in (module.split(".")[0] for module in imports_of(path)):
            if top != layer and RANK.get(top, len(LAYERS)) <= RANK[layer]:
                upward.append((path, top))
    assert upward == []
    assert PROJECT / "sandbox/commands.py" in source_files()


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions, and those for type checking alone, count too."""
    paths = {
        ".".join(path.relative_to(PROJECT).with_suffix("").parts): path for path in source_files()
    }
    graph = {name: set(imports_of(path)) & paths.keys() for name, path in paths.items()}
    assert "session.wiring" in graph["session.session"]
    graphlib.TopologicalSorter(graph).prepare()  # it raises, and names the circle


def test_no_subfolders_import_each_other_in_a_circle():
    """At every depth, so also backends/chat and backends/gemini."""
    graph = collections.defaultdict(set)
    for path in source_files():
        own = path.relative_to(PROJECT).parent.parts
        for module in imports_of(path):
            other = tuple(module.split("."))
            depth = next((n for n, _ in enumerate(own, 1) if own[:n] != other[:n]), 0)
            if depth > 1 and PROJECT.joinpath(*other[:depth]).is_dir():
                graph[own[:depth]].add(other[:depth])
    assert ("workspace", "files") in graph["workspace", "search"]
    graphlib.TopologicalSorter(graph).prepare()


def test_no_two_files_have_one_name():
    """Only the APIs share names, as each has a file for the same job."""
    names = collections.Counter(path.name for path in source_files())
    shared = {name for name, count in names.items() if count > 1}
    assert shared <= {"__init__.py", "api.py", "requests.py", "replies.py"}


def test_no_group_has_a_possessive_quantifier():
    """Python before 3.11.5, as in Debian 12, matches those wrongly. An atomic group works."""
    possessive = re.compile(r"(?<!\\)\)([*+?]|\{[\d,]+\})\+")
    assert [path for path in source_files() if possessive.search(doc(path))] == []


def test_each_folder_says_what_it_is_for():
    folders = {path.parent for path in source_files()} - {PROJECT}
    assert [f for f in folders if not ast.get_docstring(ast.parse(doc(f / "__init__.py")))] == []


def test_the_wheel_has_every_layer_and_our_version():
    included = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["only-include"]
    assert RANK.keys() - {name.removesuffix(".py") for name in included} == {"launcher"}
    assert PYPROJECT["project"]["version"] == config.VERSION


def test_the_manual_has_the_table_of_flags():
    assert manual_table() in doc("docs/configuration.md"), "python -m cli.flag_table prints it"


def test_every_event_and_its_fields_are_documented():
    text = doc("docs/programs.md")
    for event in set(Event.__subclasses__()) - set(UNPUBLISHED):
        names = [event.type, *(field.name for field in dataclasses.fields(event))]
        assert [name for name in names if f"`{name}`" not in text] == []


def test_the_docs_quote_real_code_and_link_to_real_files():
    source = "".join(
        doc(name) for name in ("main.py", "agent.py", "call_function.py", "functions/write_file.py")
    )
    quoted = re.findall(r"(?s)```python\n(.*?)```", doc("docs/how-it-works.md"))
    assert (
        quoted
        and [line for line in "".join(quoted).splitlines() if line.strip() not in source] == []
    )
    for page in [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]:
        links = re.findall(r"\]\((?!http|#)([^)#]+)", doc(page))
        assert [link for link in links if not (page.parent / link).exists()] == []
        for name, anchor in re.findall(r"\]\(([\w/.-]*\.md)?#([^)]+)", doc(page)):
            headings = re.findall(r"(?m)^#+ (.*)", doc(page.parent / name if name else page))
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors, page
