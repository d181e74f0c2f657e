import os
from pathlib import Path

import pytest
from helpers import linux_only, put, tree
from hypothesis import given
from hypothesis import strategies as st

from functions.edit_file import edit_file
from functions.get_file_content import get_file_content
from functions.get_files_info import get_files_info
from functions.read_file import read_file
from functions.run_python_file import run_python_file
from functions.search_files import search_files
from functions.write_file import write_file
from workspace.errors import ToolError
from workspace.paths import resolve

TOOLS = [
    ("list", get_files_info),
    ("read", get_file_content),
    ("read", read_file),
    ("execute", run_python_file),
    ("write to", lambda ws, path: write_file(ws, path, "x")),
    ("write to", lambda ws, path: edit_file(ws, path, "print", "x")),
    ("search", lambda ws, path: search_files(ws, "print", path)),
]


@pytest.fixture
def maze(ws, tmp_path):
    put(tmp_path, {"calculator2/a.py": "print('outside')", "calculator/sub/a.py": "print(1)"})
    (ws / "out").symlink_to(tmp_path / "calculator2")
    (ws / "link.py").symlink_to("../calculator2/a.py")
    (ws / "dangling.py").symlink_to("../calculator2/new.py")
    (ws / "loop").symlink_to("loop")
    (ws / "in").symlink_to("sub")
    return ws


@pytest.mark.parametrize(("verb", "tool"), TOOLS)
def test_every_tool_refuses_every_way_out(maze, tmp_path, verb, tool):
    before = tree(tmp_path)
    absolute = str(tmp_path / "calculator2/a.py")
    for path in (
        "../calculator2/a.py",
        absolute,
        "link.py",
        "out/a.py",
        "dangling.py",
        "in/../../x",
    ):
        refusal = f'Error: Cannot {verb} "{path}" as it is outside the permitted working directory'
        assert tool(str(maze), path).startswith(refusal)
    for path in ("loop/../link.py", "loop", "a\0b", "x" * 5000, "\ud800", 7, {}):
        assert tool(str(maze), path).startswith("Error:")
    assert tree(tmp_path) == before


@given(
    st.lists(
        st.sampled_from(
            [
                "..",
                ".",
                "",
                "out",
                "in",
                "sub",
                "loop",
                "link.py",
                "calculator",
                "calculator2",
                "a.py",
                "\\x2e",
            ]
        ),
        max_size=7,
    )
)
def test_an_accepted_path_is_inside_and_free_of_links(maze, steps):
    try:
        target = resolve(str(maze), "/".join(steps), "read")
    except ToolError:
        return
    assert Path(os.path.realpath(target)) == target
    assert target.is_relative_to(maze.resolve())


def test_the_workspaces_own_name_is_dropped_unless_it_is_meant(ws):
    put(ws, {"a.txt": "top"})
    assert get_file_content(ws, "calculator/a.txt") == "top"
    assert "a.txt" in get_files_info(ws, "calculator")
    assert get_file_content(ws, "./calculator/a.txt").startswith("Error: File not found")
    put(ws, {"calculator/a.txt": "inner"})
    assert get_file_content(ws, "calculator/a.txt") == "inner"


@linux_only
def test_a_near_name_is_suggested_and_gets_no_twin(ws):
    put(ws, {"cafe\u0301.txt": "menu", "pkg/render.py": "", "README.md": ""})
    assert "cafe\u0301.txt" in get_file_content(ws, "caf\xe9.txt")
    assert 'Did you mean "pkg/render.py"' in get_file_content(ws, "pkg/rendr.py")
    assert 'Did you mean "pkg/render.py"' in run_python_file(ws, "pkgs/render.py")
    before = tree(ws)
    for twin in ("caf\xe9.txt", "readme.md", "PKG/new.py"):
        assert write_file(ws, twin, "x").startswith("Error:")
    assert tree(ws) == before
    assert get_file_content(ws, r"cafe\u0301.txt") == "menu"


@linux_only
@pytest.mark.parametrize("name", ["a b", "two\nlines", "-rf", "\x1b[31m", "\udcff", "日本語"])
def test_a_listed_name_can_be_read_as_listed(ws, name):
    put(ws, {name: "found"})
    (line,) = get_files_info(ws).splitlines()
    assert line.isprintable()
    assert get_file_content(ws, line[2:].partition(": file_size")[0]) == "found"


@pytest.mark.parametrize(
    "name",
    [
        ".env", "a/.env.local", "prod.env", "id_rsa", "tls.key", ".ssh/config", "k.pem", ".ENV",
        ".env~", ".env-prod", "secrets.yaml.bak", "terraform.tfstate.1712.backup", "#.env#",
        ".secrets.toml.swp", "credentials (1).json", "secrets copy.yml", "k.pem.old", "id_rsa_work",
    ],
)  # fmt: skip
def test_secret_files_are_refused(ws, name):
    put(ws, {name: "hunter2 PRIVATE KEY"})
    (ws / "alias").symlink_to(name)
    for path in (name, "alias"):
        assert "may hold secrets" in get_file_content(ws, path)
        assert "may hold secrets" in write_file(ws, path, "x")
    assert search_files(ws, "hunter2").startswith("No matches found\n[Not searched, as links")


def test_examples_certificates_and_a_venv_named_env_are_no_secrets(ws):
    files = dict.fromkeys(
        [
            ".env.example",
            ".env-sample~",
            "cert.pem",
            ".env/lib.py",
            "id_rsa_work.pub",
            "secrets.py",
        ],
        "public",
    )
    put(ws, files)
    assert {name: get_file_content(ws, name) for name in files} == files


def test_nothing_is_written_under_git(ws):
    put(ws, {".git/config": "[core]"})
    (ws / "alias").symlink_to(".git")
    before = tree(ws)
    for path in (".git/hooks/pre-commit", "alias/config", "sub/.GIT/config", "sub/.git"):
        assert write_file(ws, path, "x").startswith("Error:")
    assert edit_file(ws, ".git/config", "core", "x").startswith("Error:")
    assert tree(ws) == before
