"""Runs git for Corral itself: confined, and so that no hook or setting can start a program."""

import contextlib
import os
import re
import select
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from sandbox.interface import Sandbox
from sandbox.places import is_too_wide
from sandbox.policy import Gap, Policy, Substitute
from sandbox.processes import Launch, started
from sandbox.toolchains import system_folders
from undo.git.folder import GitFolder
from workspace.git_config import list_settings
from workspace.trusted_programs import find_program, trusted_path

GIT_SECONDS = 300  # for one git command of ours
GIT_LOCK_SECONDS = 2  # how long to wait for another git process

_VARIABLES = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "none",  # a partial clone would fetch, with a program of its choice
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_COMMITTER_NAME": "Corral",  # for the reflogs
    "GIT_COMMITTER_EMAIL": "corral@localhost",
    "LC_ALL": "C",
}
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.ignoreStat": "false",
    "core.quotePath": "false",
    "index.sparse": "false",  # to fold the index, a partial clone would fetch
    "log.showSignature": "false",
}
# Hooks and filters that are set by name, and the values that turn each kind off.
_NAMED_PROGRAMS = {
    "hook": {"enabled": "false", "event": ""},
    "filter": {"clean": "", "smudge": "", "process": "", "required": "false"},
}

Start = Callable[[list[str], Mapping[str, str]], int]  # runs words with variables, to their code


class GitError(OSError):
    def __init__(self, cause: str) -> None:
        super().__init__(0, cause)


class Runner:
    """Git's three streams are files in `scratch`, so that a pack of any size can pass."""

    def __init__(self, program: str, scratch: Path, start: Start) -> None:
        self.program = program
        self.scratch = scratch
        self.start = start
        # Git gets an empty folder as its work tree, so it never opens a file of the workspace.
        self.tree = scratch / "tree"


class Git:
    """Git, at work on one git folder."""

    def __init__(self, runner: Runner, folder: GitFolder) -> None:
        self.runner = runner
        self.folder = folder
        self.complaints = ""  # what the latest command wrote to stderr
        self._settings: dict[str, dict[str, str]] = {}  # by the worktree's prefix

    def run(
        self,
        *arguments: str,
        given: bytes | Iterable[bytes] = b"",
        prefix: str = "",
        variables: Mapping[str, str] | None = None,
        may_fail: bool = False,
    ) -> bytes:
        """Returns its output. `prefix` names the worktree, as in state.py."""
        self._start(arguments, given, prefix, variables or {}, may_fail)
        return (self.runner.scratch / "out").read_bytes()

    def text(self, *arguments: str, lines: Iterable[str] = (), prefix: str = "") -> str:
        given = os.fsencode("".join(f"{line}\n" for line in lines))
        return os.fsdecode(self.run(*arguments, given=given, prefix=prefix))

    def save(self, *arguments: str, given: bytes, variables: Mapping[str, str]) -> Path:
        """For an output of any size. Returns its file, which the next call replaces."""
        self._start(arguments, given, "", variables, may_fail=False)
        return (self.runner.scratch / "out").replace(self.runner.scratch / "saved")

    def _start(
        self,
        arguments: Sequence[str],
        given: bytes | Iterable[bytes],
        prefix: str,
        variables: Mapping[str, str],
        may_fail: bool,
    ) -> None:
        runner = self.runner
        settings = self._settings_for(prefix)
        environment = {
            "GIT_DIR": str(self.folder.path / prefix),
            "GIT_WORK_TREE": str(runner.tree),
            "GIT_CONFIG_COUNT": str(len(settings)),
        }
        for number, (key, value) in enumerate(settings.items()):
            environment[f"GIT_CONFIG_KEY_{number}"] = key
            environment[f"GIT_CONFIG_VALUE_{number}"] = value
        with open(runner.scratch / "in", "wb") as file:
            file.writelines([given] if isinstance(given, bytes) else given)
        code = runner.start([runner.program, *arguments], {**environment, **variables})
        self.complaints = (runner.scratch / "err").read_text(errors="replace")
        if code and not may_fail:
            raise GitError(_cause(self.complaints) or f"git {arguments[0]} failed")

    def _settings_for(self, prefix: str) -> dict[str, str]:
        if prefix not in self._settings:
            settings = self._settings[prefix] = dict(_SETTINGS)
            wait = str(int(GIT_LOCK_SECONDS * 1000))
            for key in ("core.filesRefLockTimeout", "core.packedRefsTimeout"):
                settings[key] = wait
            keys = self.text("config", "--list", "--name-only", "-z", prefix=prefix).split("\0")
            if "core.packedrefstimeout" not in keys:  # it takes no settings from variables
                del self._settings[prefix]
                raise GitError("git 2.31 or later is needed")
            for key in keys:
                section, _, rest = key.partition(".")
                name, has_name, _ = rest.rpartition(".")
                if has_name and section in _NAMED_PROGRAMS:
                    for last, value in _NAMED_PROGRAMS[section].items():
                        settings[f"{section}.{name}.{last}"] = value
        return self._settings[prefix]


@contextlib.contextmanager
def running_git(
    sandbox: Sandbox,
    root: Path,
    read: Sequence[str | Path],
    write: Sequence[str | Path],
    substitutes: Sequence[Substitute] = (),
) -> Iterator[Runner]:
    """The block's git commands share one sandbox, which takes longer to start than they do."""
    program = find_program("git", root)
    if program is None:
        raise GitError("git is not installed")
    with tempfile.TemporaryDirectory(prefix="corral-git-") as name:
        scratch = Path(name).resolve()
        tree = scratch / "tree"
        tree.mkdir()
        variables = _VARIABLES | {"PATH": trusted_path(root), "HOME": str(tree)}
        if Gap.CONFINEMENT in sandbox.gaps:
            variables["SYSTEMROOT"] = os.environ.get("SYSTEMROOT", "")  # Windows needs it
            yield Runner(program, scratch, _directly(scratch, variables))
            return
        installation = Path(os.path.realpath(program)).parent.parent
        readable = [*system_folders(), program, *map(str, read)]
        if not is_too_wide(installation):
            readable.append(str(installation))
        writable = [str(scratch), *map(str, write)]
        policy = Policy(root, tree, readable, writable, substitutes=substitutes)
        launch = Launch(["/bin/sh"], str(tree), variables, str(scratch), is_server=True)
        with sandbox.prepare_launch(launch, policy) as prepared, started(prepared.launch) as shell:
            try:
                yield Runner(program, scratch, _through_shell(scratch, shell))
            finally:
                for pipe in filter(None, (shell.stdin, shell.stdout, shell.stderr)):
                    pipe.close()


def borrowed_objects(folder: Path) -> list[str]:
    """The folders that hold a part of its history, as after `git clone --reference`."""
    places = os.fsdecode(GitFolder(folder).read("objects/info/alternates")).splitlines()
    return [os.path.realpath(folder / "objects" / place) for place in places if place]


def needed_to_read(folder: Path, root: Path) -> list[str]:
    """What git opens for this repository outside it: included settings, and borrowed objects."""
    found = borrowed_objects(folder)
    if re.search(rb"(?i)\[include", GitFolder(folder).read("config")):
        own = (each for each in list_settings(folder, root) if each.scope == "local")
        found += [each.included_file for each in own if each.is_include]
    return [place for place in found if not is_too_wide(place)]


def _directly(scratch: Path, usual: dict[str, str]) -> Start:
    def start(words: list[str], variables: Mapping[str, str]) -> int:
        with (
            open(scratch / "in", "rb") as given,
            open(scratch / "out", "wb") as output,
            open(scratch / "err", "wb") as errors,
        ):
            try:
                return subprocess.call(
                    words,
                    cwd=scratch / "tree",
                    env={**usual, **variables},
                    stdin=given,
                    stdout=output,
                    stderr=errors,
                    timeout=GIT_SECONDS,
                )
            except subprocess.TimeoutExpired:
                raise GitError("git took too long") from None

    return start


def _through_shell(scratch: Path, shell: "subprocess.Popen[bytes]") -> Start:
    def start(words: list[str], variables: Mapping[str, str]) -> int:
        assert shell.stdin and shell.stdout
        assignments = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
        line = f"{assignments} {shlex.join(words)} < ../in > ../out 2> ../err; echo $?\n"
        data = memoryview(os.fsencode(line))
        while data:
            data = data[shell.stdin.write(data) :]
        if not select.select([shell.stdout], [], [], GIT_SECONDS)[0]:
            shell.stdin.close()
            raise GitError("git took too long")
        if not (code := shell.stdout.readline()):
            raise GitError("git could not be started in the sandbox")
        return int(code)

    return start


def _cause(complaints: str) -> str:
    if lock := re.search(r"Unable to create '.*?([^/\\]+\.lock)': File exists", complaints):
        return f"another git process holds {lock[1]}"
    errors = re.findall(r"(?m)^(?:fatal|error): (?:prepare: |commit: )?(.*)", complaints)
    return errors[0].rstrip(".") if errors else complaints.strip().partition("\n")[0]
