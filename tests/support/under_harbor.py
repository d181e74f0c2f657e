"""Has the real Harbor library install and run the adapter. Usage: under_harbor.py FOLDER

bubblewrap stands in for the task's container. FOLDER/app is the task's folder.
"""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from harbor.environments.base import ExecResult
from harbor.models.agent.context import AgentContext

from benchmarks.harbor_agent import Corral

FOLDER = Path(sys.argv[1])
OWN = ("app", "installed-agent", "logs/agent", "tmp")


class Container:
    default_user = None

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        words = ["bwrap", "--dev", "/dev", "--proc", "/proc", "--die-with-parent"]
        for name in ("usr", "bin", "lib", "lib64", "etc"):
            words += ["--ro-bind-try", f"/{name}", f"/{name}"]
        for name in OWN:
            words += ["--bind", FOLDER / name, f"/{name}"]
        words += ["--ro-bind", shutil.which("uv"), "/opt/uv", "--chdir", "/app"]
        words += ["--ro-bind", os.environ["UV_FIND_LINKS"], "/wheels"]
        for_uv = {"UV_FIND_LINKS": "/wheels", "UV_OFFLINE": "1"}
        variables = for_uv | {"PATH": "/opt:/usr/bin:/bin", "HOME": "/tmp/home"} | (env or {})
        ran = subprocess.run(
            [*words, "bash", "-c", command], env=variables, capture_output=True, text=True
        )
        return ExecResult(stdout=ran.stdout, stderr=ran.stderr, return_code=ran.returncode)

    async def upload_file(self, source, target):
        shutil.copy(source, FOLDER / target.lstrip("/"))


async def main():
    for name in OWN:
        (FOLDER / name).mkdir(parents=True, exist_ok=True)
    agent, context = (
        Corral(FOLDER / "logs/agent", model_name="google/gemini-scripted"),
        AgentContext(),
    )
    await agent.setup(Container())
    await agent.run("- Make the file 'done'; $(not this)", Container(), context)
    print(agent.version(), context.model_dump_json())


asyncio.run(main())
