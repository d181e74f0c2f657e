"""--check: the task is done only when a script passes."""

import fnmatch
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import config
from runs.events import Checked
from runs.stop import Stop
from workspace.errors import ToolError
from workspace.files.atomic import write_atomically
from workspace.files.text import start_of
from workspace.paths import resolve, root_of
from workspace.undo.store import Store

if TYPE_CHECKING:
    from runs.run import Run

_TEST_FILES = (
    "test*.py", "*_test.py", "*_tests.py", "conftest.py", "pytest.ini", "pytest.toml", "tox.ini",
    "setup.cfg", "pyproject.toml", "sitecustomize.py", "unittest.py",
)  # fmt: skip
_COPY_PREFIX = "corral_original_"


class Check(NamedTuple):
    arguments: list[str]  # for python
    script: str | None  # its own file in the workspace; an installed module has none
    original: str | None = None  # the digest of that file before the model's first turn

    @classmethod
    def parse(cls, line: str, working_directory: str) -> "Check":
        root = root_of(working_directory)
        try:
            words = shlex.split(line.replace(os.sep, "/"))
            words = words[1:] if words[:1] in (["python"], ["python3"]) else words
            if words[:1] == ["-m"] and len(words) > 1:
                return cls(words, _module_file(root, words[1]))
            path = resolve(working_directory, words[0] if words else ".", "execute")
            if not os.path.isfile(path) or path.suffix != ".py":
                raise ValueError(f"that is no Python file in {root}")
        except (ValueError, ToolError) as error:
            usage = 'Give "FILE.py [ARGS]" or "-m MODULE [ARGS]".'
            raise Stop(f'--check "{line}": {error}. {usage}', "usage") from None
        script = path.relative_to(root).as_posix()
        return cls([f"./{script}" if script.startswith("-") else script, *words[1:]], script)

    @property
    def command(self) -> str:
        return shlex.join(self.arguments)

    def with_original(self, root: Path, store: Store) -> "Check":
        digest = store.add_file(str(root / self.script), durable=True) if self.script else None
        return Check(self.arguments, self.script, digest)

    def as_record(self) -> dict[str, Any]:
        return self._asdict()

    def other_tests(self, changed_files: list[str]) -> list[str]:
        def is_test(path: str) -> bool:
            *folders, name = path.split("/")
            in_tests = bool({"test", "tests"} & set(folders))
            return in_tests or any(fnmatch.fnmatch(name, pattern) for pattern in _TEST_FILES)

        return [path for path in changed_files if path != self.script and is_test(path)]

    def failure(self, run: "Run", store: Store, seconds: float) -> str | None:
        """Run the check. Returns what to tell the model, or None if it passed."""
        root = root_of(run.working_directory)
        if not self.script and (impostor := _module_file(root, self.arguments[1].split(".")[0])):
            text = f"{impostor} would run in place of the module {self.arguments[1]}. Remove it."
            run.events.emit(Checked(self.command, False, text))
            return text
        try:
            run.scripts.prepare(root, run.gate)
        except ToolError as refusal:
            raise Stop(f"the check cannot run. {refusal}", "check_failed") from None
        original = store.read(self.original) if self.original else None
        if self.script and original is not None and _has_changed(root / self.script, original):
            lead = f"You changed {self.script}, but its original must pass too, and does not.\n"
            if failure := self._run_original(run, root / self.script, original, seconds):
                return lead + failure
        with run.gate.running(seconds):
            return _run(run, self.command, self.arguments, seconds)

    def _run_original(
        self, run: "Run", script: Path, original: bytes, seconds: float
    ) -> str | None:
        # Beside the real one, so that its imports and relative paths lead to the same places.
        copy = script.with_name(_COPY_PREFIX + script.name)
        if os.path.realpath(script.parent) != str(script.parent) or not script.parent.is_dir():
            return "Its folder is gone."
        name = copy.relative_to(root_of(run.working_directory)).as_posix()
        if self.arguments[0] == "-m":
            arguments = ["-m", name.removesuffix(".py").replace("/", "."), *self.arguments[2:]]
        else:
            arguments = [f"./{name}", *self.arguments[1:]]
        with run.gate.running(seconds):
            write_atomically(copy, [original], 0o600, durable=False)
            try:
                return _run(run, f"{self.command} (as it was at the start)", arguments, seconds)
            finally:
                copy.unlink(missing_ok=True)


def _run(run: "Run", label: str, arguments: list[str], seconds: float) -> str | None:
    root = root_of(run.working_directory)
    outcome = run.scripts.execute(
        root, run.scripts.python_command(root, arguments), run.budget.allow(seconds), run.gate
    )
    output = run.scripts.report(root, outcome, run.masker)
    run.events.emit(Checked(label, outcome.code == 0, output))
    return None if outcome.code == 0 else output


def _module_file(root: Path, module: str) -> str | None:
    base = module.replace(".", "/")
    candidates = (f"{base}.py", f"{base}/__main__.py", f"{base}.pyc")
    return next((path for path in candidates if os.path.isfile(root / path)), None)


def _has_changed(script: Path, original: bytes) -> bool:
    return start_of(script, config.MAX_UNDO_FILE_BYTES) != original
