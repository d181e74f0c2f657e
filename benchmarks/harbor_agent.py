"""Runs Corral under Harbor, the harness of Terminal-Bench. From the checkout, with uv on PATH:

    PYTHONPATH=. harbor run -d DATASET -m anthropic/MODEL -a benchmarks.harbor_agent:Corral

The task's container is the sandbox, so Corral's own is off.
"""

import json
import subprocess
import tempfile
from pathlib import Path

from harbor.agents.installed.base import BaseInstalledAgent
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext

_PROJECT = Path(__file__).resolve().parent.parent
_HOME = "/installed-agent"
_INSTALL = f"""
export UV_INSTALL_DIR={_HOME} UV_TOOL_DIR={_HOME}/tools UV_TOOL_BIN_DIR={_HOME}
export UV_PYTHON_INSTALL_DIR={_HOME}/python UV_NO_MODIFY_PATH=1 PATH="$PATH:{_HOME}"
command -v uv || curl -LsSf https://astral.sh/uv/install.sh | sh
uv tool install -q --python '>=3.11' {_HOME}/*.whl
"""
_PASSED_ON = ("GEMINI_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GOOGLE_GEMINI_BASE_URL")


class Corral(BaseInstalledAgent):  # type: ignore[misc]
    @staticmethod
    def name() -> str:
        return "corral"

    def get_version_command(self) -> str:
        return f"{_HOME}/corral --version"

    async def install(self, environment: BaseEnvironment) -> None:
        await self.ensure_system_dependencies(environment, ("curl",))
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["uv", "build", "-q", "--wheel", "-o", folder, _PROJECT], check=True)
            for wheel in Path(folder).glob("*.whl"):
                await environment.upload_file(wheel, f"{_HOME}/{wheel.name}")
        await self.exec_as_root(environment, _INSTALL)

    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        variables = {name: value for name in _PASSED_ON if (value := self._get_env(name))}
        variables |= {"TASK": instruction, "MODEL": (self.model_name or "").rpartition("/")[2]}
        corral = f'{_HOME}/corral --json -C . --sandbox off ${{MODEL:+--model "$MODEL"}} -'
        log = self.environment_logs_dir / "corral.jsonl"
        # Exit code 1 only means that there was no answer. The task's own tests judge the work.
        line = f'printf %s "$TASK" | {corral} > {log}; code=$?; tail -n 1 {log}; [ $code -le 1 ]'
        end = json.loads((await self.exec_as_agent(environment, line, variables)).stdout)
        usage = end["usage"]
        context.n_input_tokens = usage["prompt_tokens"]
        context.n_output_tokens = usage["response_tokens"]
        context.n_cache_tokens = usage["cached_tokens"]
        context.cost_usd = usage["cost_usd"]
        context.metadata = {"status": end["status"], "error": end["error"]}
