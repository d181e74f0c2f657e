"""--doctor: what is set up, and what holds on this machine."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import config
from cli.console import Console
from cli.settings_file import settings_path
from cli.team.discovery import files_of_others
from cli.team.entry import Entry
from runs.events import End, Event, Events, Notice, Report
from runs.instructions.inventory import describe_instructions, describe_skills
from runs.saved.state_folder import StateFolder, state_home
from runs.settings import Settings
from runs.stop import Stop
from sandbox.commands import Commands
from sandbox.trial import try_confinement, try_toolchains
from session.setup.backends import ModelChoice
from session.setup.folders import checked_root
from session.setup.keys import MODEL, Keys
from session.setup.models import connect, model_named, with_key
from session.setup.preflight import refuse_bad_options
from workspace.secrets.masking import Masker
from workspace.wording import printable


def doctor(settings: Settings, console: Console, is_live: bool = False) -> End:
    def report(topic: str, find: Callable[[], str]) -> None:
        try:
            finding = find()
        except Stop as problem:
            finding = str(problem)
        finding = finding.replace("\n", "\n" + " " * 14)
        console.events.emit(
            Report(f"{topic + ':':<14}{finding}", {"topic": topic, "finding": finding})
        )

    keys = Keys(console.events.masker, console.events)
    if keys.get(MODEL):
        settings = settings.without_model_of_file()
    choice = model_named(settings, keys)
    root = Path.cwd()
    with contextlib.suppress(Stop):
        root = checked_root(settings)
    refuse_bad_options(settings)
    scripts = Commands(settings.command_options())

    report("Corral", lambda: f"{config.VERSION}, on Python {sys.version.split()[0]}")
    report("Workspace", lambda: str(checked_root(settings)))
    report("Settings", lambda: _settings(settings, keys))
    report("Back end", lambda: f"{choice.backend}, model {choice.model}")
    report("Key", lambda: _key(with_key(choice, keys), is_live))
    if choice.backend != "gemini":
        with contextlib.suppress(Stop):  # the line above has told of a missing key
            with_key(choice, keys)
            report("Server", lambda: _server(with_key(choice, keys), settings))
    report("Interpreter", lambda: scripts.interpreter(root))
    report("Confinement", lambda: try_confinement(scripts, root))
    report("Toolchains", lambda: try_toolchains(scripts, root))
    for topic, lines in _setup(settings, root, scripts).items():
        if lines:
            report(topic, partial("\n".join, lines))
    if settings.traits.knows_project:
        rules = settings.file_rules
        report("Instructions", lambda: "\n".join(describe_instructions(root, rules)) or "none")
        report("Skills", lambda: "\n".join(describe_skills(root, rules)) or "none")
    report("MCP servers", lambda: _servers(settings, root, console.events.masker, scripts))
    report("State folder", _state_folder)
    if is_live:  # a failure ends the command, with its exit code
        backend = connect(with_key(choice, keys), settings)
        from cli.commands.live_trial import try_model

        with console.waiting("Asking the model"):
            finding = try_model(backend, settings, console.events)
        report("Live", lambda: finding)
    return End("ok")


def _key(choice: ModelChoice, is_live: bool) -> str:
    if not choice.key:
        return "none (Ollama needs none)" if choice.backend == "ollama" else "none"
    untried = " (not tried)" if choice.backend == "gemini" and not is_live else ""
    return f"{choice.key_name} from {choice.key.source}{untried}"


def _server(choice: ModelChoice, settings: Settings) -> str:
    backend = connect(choice, settings)
    from backends.server_backend import ServerBackend

    assert isinstance(backend, ServerBackend)
    return backend.describe()


def _settings(settings: Settings, keys: Keys) -> str:
    """The settings file, then each setting that was given and where it came from."""
    path = settings_path()
    # A server's table may hold keys.
    values = settings._asdict() | {"mcp_servers": list(settings.mcp_servers)}
    given = {
        name: (values.get(name, settings.output == name), source)
        for name, source in settings.sources.items()
        if name != "live"
    }
    if (model := keys.get(MODEL)) and not settings.model:
        given["model"] = model
    lines = [str(path) if path.exists() else f"there is no {path}"]
    for name, (value, source) in sorted(given.items()):
        shown = re.sub(r"//[^/@]*@", "//", json.dumps(value, ensure_ascii=False))  # no password
        place = source.replace(f"{path} ", "the file's ").replace(str(path), "the top of the file")
        lines.append(f"{name.replace('_', '-')} = {shown}, from {place}")
    return "\n".join([*lines, "All others are the defaults in config.py."])


def _setup(settings: Settings, root: Path, scripts: Commands) -> dict[str, list[str]]:
    """By topic: the files that were found, what is used of them, and what is not."""
    team = settings.team
    topics = ("Set-up", "Rules", "Hooks", "Not trusted", "Passed over")
    found: dict[str, list[str]] = {topic: [] for topic in topics}
    rules = [f"{rule.effect}: {rule.label}" for rule in settings.file_rules.rules]
    rules += [f"{rule.effect}: {rule.label}" for rule in team.rules]
    found["Rules"] = list(map(printable, rules))
    for hook in team.hooks:
        how = ", unconfined" if hook.is_unconfined else ""
        found["Hooks"].append(f"{Entry.of_hook(hook)} (in {hook.source}{how})")
    for topic, line in team.findings:
        found[topic].append(line)
    found["Passed over"] += scripts.gaps_in_rules(root)
    if settings.is_own_project:
        found["Set-up"] = found["Set-up"] or [
            "no corral.toml, .claude/settings.json or .geminiignore"
        ]
        found["Passed over"] += files_of_others(root)
    return found


def _servers(settings: Settings, root: Path, masker: Masker, scripts: Commands) -> str:
    """Each is started, with the workspace read-only, as nothing is kept for undo here."""
    lines: list[str] = []
    if not settings.mcp and os.path.isfile(root / ".mcp.json"):
        lines.append(f"The workspace's own are used only with --mcp {root / '.mcp.json'}")
    if not (settings.mcp or settings.mcp_servers):
        return "\n".join(["none", *lines])
    root = checked_root(settings)  # no server is shown a folder that a run would refuse
    from mcp_tools.opening import toolbox_for
    from runs.run import Run

    def note(event: Event) -> None:
        lines.extend([event.text] if isinstance(event, Notice) else [])

    run = Run(masker, Events(masker, note), str(root), scripts=scripts)
    caches = StateFolder(root, settings.state_home).folder / "cache"
    toolbox = toolbox_for(settings, run, None, caches if caches.exists() else None, read_only=True)
    if toolbox is None:
        return "\n".join(["none", *lines])
    try:
        toolbox.start()
    finally:
        toolbox.stop()
    return "\n".join([*toolbox.report(), *lines])


def _state_folder() -> str:
    home = state_home()
    size = 0
    runs = len(list(home.glob("workspaces/*/runs/*.jsonl")))
    for folder, _, names in os.walk(home):
        for name in names:
            with contextlib.suppress(OSError):
                size += os.lstat(os.path.join(folder, name)).st_size
    nearest = next(place for place in (home, *home.parents) if os.path.exists(place))
    usable = os.path.isdir(nearest) and os.access(nearest, os.W_OK)
    problem = "" if usable else "; it cannot be written, so set CORRAL_HOME"
    return f"{home} ({runs} runs, {size / 2**20:.1f} MiB used){problem}"
