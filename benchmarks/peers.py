"""How each agent is installed, pointed at the scripted server, and made to read a file."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.measuring import CORRAL, PROJECT
from benchmarks.scripted_server import Step

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "corral-benchmarks")
NODE = CACHE / "node/bin"


@dataclass
class Agent:
    name: str
    command: list[str]  # the task follows it
    read: Callable[[str], Step]
    answer: Step = "Done."
    install: list[list[str]] = field(default_factory=list)  # only a peer has this
    environment: dict[str, str] = field(default_factory=dict)
    home_files: dict[str, str] = field(default_factory=dict)
    edit_flags: list[str] = field(default_factory=list)  # let it change files without asking


def _codex_step(line: str, seconds: int) -> Step:
    """With no login shell, as that would reset PATH."""
    wait = {"yield_time_ms": seconds * 1000}
    call = f"tools.exec_command({json.dumps({'cmd': line, 'login': False} | wait)})"
    return ("exec", {"input": f"// @exec: {json.dumps(wait)}\ntext((await {call}).output);"})


# How a peer runs a shell line with a time limit.
SHELL_STEPS: dict[str, Callable[[str, int], Step]] = {
    "Codex": _codex_step,
    "pi": lambda line, seconds: ("bash", {"command": line, "timeout": seconds}),
}


def _npm(folder: str, package: str) -> list[list[str]]:
    return [["npm", "install", "--silent", "--prefix", str(CACHE / folder), package]]


def agents(url: str) -> list[Agent]:
    off = {"enabled": False}
    codex_settings = {
        "model_provider": "scripted",
        "check_for_update_on_startup": False,
        "web_search": "disabled",
        "analytics.enabled": False,
        "feedback.enabled": False,
        **{f"otel.{kind}exporter": "none" for kind in ("", "metrics_", "trace_")},
        **{
            f"features.{name}": False
            for name in (
                "plugins",
                "apps",
                "remote_plugin",
                "daemon_auto_start",
                "daemon_updates",
                "in_app_updates",
                "api_key_model_discovery",
            )
        },
        "model_providers.scripted.name": "scripted",
        "model_providers.scripted.base_url": f"{url}/v1",
        "model_providers.scripted.env_key": "GEMINI_API_KEY",
        "model_providers.scripted.wire_api": "responses",
    }
    pi_provider = {
        "baseUrl": f"{url}/v1",
        "api": "openai-completions",
        "apiKey": "scripted",
        "models": [{"id": "scripted"}],
    }
    gemini_settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": off,
        "security": {"auth": {"selectedType": "gemini-api-key"}},
    }
    return [
        Agent(
            "Corral",
            CORRAL,
            lambda name: ("get_file_content", {"file_path": name}),
            edit_flags=["-C", "calculator"],
        ),
        Agent(
            "Plain loop",
            [sys.executable, str(PROJECT / "benchmarks/plain_loop.py")],
            lambda name: ("read", {"path": name}),
        ),
        Agent(
            "Codex",
            [str(CACHE / "codex/node_modules/.bin/codex"), "exec"],
            lambda name: (
                "exec",
                {"input": f'text((await tools.exec_command({{cmd:"cat {name}"}})).output);'},
            ),
            install=_npm("codex", "@openai/codex"),
            edit_flags=["--sandbox", "workspace-write"],
            home_files={
                ".codex/config.toml": "".join(
                    f"{k} = {json.dumps(v)}\n" for k, v in codex_settings.items()
                )
            },
        ),
        Agent(
            "pi",
            [
                str(CACHE / "pi/node_modules/.bin/pi"),
                "--provider",
                "scripted",
                "--model",
                "scripted",
                "-p",
            ],
            lambda name: ("read", {"path": name}),
            install=_npm("pi", "@earendil-works/pi-coding-agent"),
            environment={"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1"},
            home_files={
                ".pi/agent/models.json": json.dumps({"providers": {"scripted": pi_provider}})
            },
        ),
        Agent(
            "Gemini CLI",
            [str(CACHE / "gemini/node_modules/.bin/gemini"), "-m", "gemini-3.1-pro-preview", "-p"],
            lambda name: ("read_file", {"file_path": name}),
            install=_npm("gemini", "@google/gemini-cli"),
            edit_flags=["--approval-mode", "yolo"],
            environment={"GEMINI_CLI_TRUST_WORKSPACE": "true"},
            home_files={".gemini/settings.json": json.dumps(gemini_settings)},
        ),
        Agent(
            "mini-swe-agent",
            [str(CACHE / "mini/bin/mini"), "-m", "openai/gpt-4o", "-y", "--exit-immediately", "-t"],
            lambda name: ("bash", {"command": f"cat {name}"}),
            answer=("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}),
            install=[
                [sys.executable, "-m", "venv", str(CACHE / "mini")],
                [str(CACHE / "mini/bin/python"), "-m", "pip", "install", "-q", "mini-swe-agent"],
            ],
            environment={
                "LITELLM_LOCAL_MODEL_COST_MAP": "True",
                "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
                "OPENAI_API_KEY": "scripted",
                "OPENAI_API_BASE": f"{url}/v1",
                "MSWEA_CONFIGURED": "true",
                "MSWEA_COST_TRACKING": "ignore_errors",
            },
        ),
    ]


def install_peers() -> None:
    """Into a cache outside the checkout. A peer that will not install is left out, aloud."""
    if not NODE.exists():  # pi needs a newer Node than many systems have
        _install(
            "Node 22",
            [
                [
                    "micromamba",
                    "create",
                    "-qy",
                    "-p",
                    str(NODE.parent),
                    "-c",
                    "conda-forge",
                    "nodejs=22",
                ]
            ],
        )
    os.environ["PATH"] = f"{NODE}{os.pathsep}{os.environ['PATH']}"
    for agent in agents(""):
        if not os.path.exists(agent.command[0]):
            _install(agent.name, agent.install)


def enter_private_network() -> None:
    """Install the peers, and start again with loopback alone, so that none can call home."""
    if "CORRAL_BENCHMARK_INSIDE" in os.environ:
        return
    install_peers()
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    again = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", *sys.orig_argv]
    os.execvpe("unshare", [*unshare, *again], os.environ | {"CORRAL_BENCHMARK_INSIDE": "1"})


def _install(name: str, commands: list[list[str]]) -> None:
    print(f"Installing {name} in {CACHE}", flush=True)
    try:
        for command in commands:
            subprocess.run(command, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"Cannot install {name}: {error}", flush=True)
