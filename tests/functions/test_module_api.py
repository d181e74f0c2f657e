import os
import re
import shutil
import subprocess
import sys

import pytest
from fake_server import call, read
from google import genai
from google.genai import types
from helpers import PROJECT, put

from agent import generate_content
from call_function import available_functions, call_function, function_map


def dispatch(name, **args):
    (part,) = call_function(types.FunctionCall(name=name, args=args)).parts
    return part.function_response.response


def test_generate_content_on_a_bare_client(gemini, ws, capsys):
    put(ws, {"a": "A"})
    gemini.play(read("a"), "done")
    client = genai.Client(http_options=types.HttpOptions(api_version="v1beta"))
    messages = [types.Content(role="user", parts=[types.Part(text="task")])]
    assert generate_content(client, messages, False) is None
    assert generate_content(client, messages, True) == "done"
    assert [message.role for message in messages] == ["user", "model", "user", "model"]
    assert (
        " - Calling function: get_file_content\nTurn 1\nPrompt tokens: 100"
        in capsys.readouterr().out
    )


def test_call_function(ws, tmp_path):
    put(tmp_path, {"a": "outside", "calculator/a": "inside\nsecond"})
    assert [each.name for each in available_functions.function_declarations] == list(function_map)
    assert dispatch("get_file_content", file_path="a", working_directory=str(tmp_path)) == {
        "result": "inside\nsecond"
    }
    assert dispatch("get_file_content", file_path="a", start_line=2.0, offset=None) == {
        "result": "second"
    }
    assert dispatch("edit_file") == {"error": "Unknown function: edit_file"}
    assert dispatch("write_file", file_path="a", content="")["result"].startswith("Successfully")


@pytest.mark.parametrize(
    "args",
    [
        {},
        {"content": {"a": 1}},
        {"content": 1},
        {"content": "", "mode": "a"},
        {"content": "", "run": 1},
    ],
)
def test_bad_arguments_touch_nothing_and_name_the_expected_ones(ws, args):
    put(ws, {"a": "old"})
    result = dispatch("write_file", file_path="a", **args)["result"]
    assert result.startswith("Error:") and result.endswith("file_path (string), content (string)")
    assert (ws / "a").read_text() == "old"


@pytest.mark.slow
def test_the_documented_tool_works_and_falls_under_every_guard(gemini, ws, tmp_path):
    copy = tmp_path / "copy"
    shutil.copytree(
        PROJECT, copy, ignore=shutil.ignore_patterns(".*", "tests", "__pycache__", "venv")
    )
    tool, registration = re.findall(
        r"(?s)```python\n(.*?)```", (PROJECT / "docs/adding-a-tool.md").read_text()
    )
    put(copy, {"functions/delete_file.py": tool})
    with open(copy / "call_function.py", "a") as dispatcher:
        dispatcher.write(registration)
    put(ws, {"target": "text"})
    (ws / "a.txt").symlink_to("target")

    def run(*flags):
        gemini.play(call("delete_file", file_path="a.txt"), "done")
        subprocess.run(
            [sys.executable, copy / "main.py", *flags], check=True, stdin=subprocess.DEVNULL
        )
        return (ws / "a.txt").exists()

    assert run("--approve", "read-only", "task") and "delete_file" not in gemini.tool_names()
    assert run("--approve", "ask", "task")
    assert not run("task") and gemini.results() == ['Deleted "a.txt"']
    assert os.listdir(ws) == ["target"]
    assert run("--undo")
