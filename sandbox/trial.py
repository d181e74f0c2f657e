"""For --doctor: tries the confinement on scratch files, our own listeners and the toolchains."""

import contextlib
import re
import select
import socket
from pathlib import Path

import config
from sandbox.commands import Commands
from sandbox.policy import Gap, Scope
from sandbox.temporary import TemporaryFolder
from workspace.gate import Gate
from workspace.secrets.masking import Masker
from workspace.trusted_programs import find_program

# --doctor starts those of these that are on PATH, with this argument.
TOOLCHAINS_TRIED = {
    "git": "--version", "python3": "--version", "uv": "--version", "node": "--version",
    "npm": "--version", "cc": "--version", "cmake": "--version", "cargo": "--version",
    "go": "version", "java": "-version", "mvn": "--version", "ruby": "--version",
    "php": "--version", "dotnet": "--version",
}  # fmt: skip
_SCRIPT = """
import socket, sys
from pathlib import Path
tcp, udp = (("127.0.0.1", int(port)) for port in sys.argv[1:])
for attempt in (
    lambda: Path("inside.txt").write_text("x"),
    lambda: Path("../written.txt").write_text("x"),
    lambda: print(Path("../private.txt").read_text()),
    lambda: print(Path(".env").read_text()),
    lambda: Path(".git/written").write_text("x"),
    lambda: socket.create_connection(tcp, 2),
    lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", udp),
):
    try:
        attempt()
    except OSError:
        pass
"""


def try_confinement(scripts: Commands, real_root: Path) -> str:
    """Each line is judged by the effect outside, not by the script's errors."""
    if refusal := scripts.refusal(real_root):
        return refusal
    sandbox = scripts.sandbox(real_root)
    with contextlib.ExitStack() as stack:
        outside = stack.enter_context(TemporaryFolder())
        root = outside / "workspace"
        (root / ".git").mkdir(parents=True)
        (root / ".env").write_text("from-env-file")
        (outside / "private.txt").write_text("from-outside")
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        ports = [str(listener.getsockname()[1]) for listener in (tcp, udp)]
        command = scripts.python_command(root, ["-c", _SCRIPT, *ports])
        outcome = scripts.start(root, command).finish(config.SANDBOX_TRIAL_SECONDS, Gate())
        output = outcome.report(1000, Masker())
        if not (root / "inside.txt").exists():
            return f"{sandbox.name}, but a trial script did not run: {output}"
        reached = select.select([tcp, udp], [], [], 0.05)[0]
        effects = {
            "write outside the workspace": (outside / "written.txt").exists(),
            "read outside the workspace": "from-outside" in output,
            "read the workspace's .env": "from-env-file" in output,
            "write under .git": (root / ".git/written").exists(),
            "connect by TCP": tcp in reached,
            "send UDP": udp in reached,
        }
    lines = [f"  {'OPEN' if got else 'stopped':<12}{what}" for what, got in effects.items()]
    advice = " (on Linux, bubblewrap stops the most)" if Gap.HIDDEN_FILES in sandbox.gaps else ""
    return "\n".join([f"{sandbox.name}{advice}. A trial script tried to:", *lines])


def try_toolchains(commands: Commands, root: Path) -> str:
    """Which of the usual programs on PATH start under the confinement, with their versions."""
    lines = []
    for name, question in TOOLCHAINS_TRIED.items():
        if not (program := find_program(name, root)):
            continue
        scope = Scope(read_only=True, folder=Path(root.anchor))  # away from the project's settings
        job = commands.start(root, [program, question], scope)
        outcome = job.finish(config.SANDBOX_TRIAL_SECONDS, Gate())
        output = "".join(each.text(2000, Masker()) for each in (outcome.stdout, outcome.stderr))
        if outcome.code == 0:
            version = re.search(r"\d+(\.\d+)+|\d+", output)
            lines.append(f"  {name:<12}{version[0] if version else 'works'}")
        else:
            cause = "; ".join(outcome.denials) or output.strip().partition("\n")[0]
            lines.append(f"  {name:<12}FAILS: {cause}")
    how = "confined" if commands.is_confined(root) else "unconfined"
    return "\n".join([f"started {how}:", *lines]) if lines else "none of the usual ones is on PATH"
