"""What the official conformance suite runs: Corral itself, with a scripted model.

Usage: mcp_conformance_client.py URL. The model calls each tool of that server once.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from fake_gemini import KEY, FakeGemini
from fake_server import call

ARGUMENTS = {"mcp__suite__add_numbers": {"a": 2, "b": 3}}


def calls():
    names = [name for name in model.tool_names() if name.startswith("mcp__")]
    return [call(name, **ARGUMENTS.get(name, {})) for name in names] or "There are no tools."


model = FakeGemini()
model.play(calls, "Done.")
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "ws").mkdir()
    Path(folder, "mcp.json").write_text(json.dumps({"mcpServers": {"suite": {"url": sys.argv[1]}}}))
    variables = {
        "GOOGLE_GEMINI_BASE_URL": model.url,
        "GEMINI_API_KEY": KEY,
        "CORRAL_HOME": f"{folder}/state",
    }
    words = [
        sys.executable,
        Path(__file__).parents[2] / "main.py",
        "-C",
        "ws",
        "--mcp",
        "mcp.json",
        "task",
    ]
    code = subprocess.run(words, cwd=folder, env=os.environ | variables).returncode
sys.exit(code or any(result.startswith("Error:") for result in model.results()))
