"""Works out which files must be put back, or left out, to get the tests as they were."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import config
from session.check.mixed_files import is_mixed, with_old_test_parts
from workspace.files.text import start_of
from workspace.ignore import IgnoreFile
from workspace.undo.entries import Change, Entry
from workspace.undo.store import Store

# A new module with one of these names would be imported in place of the test runner's own.
# So would one that is named after a part of the standard library.
_RUNNER_MODULES = {"pytest", "_pytest", "py", "pluggy", "iniconfig", "nose2"}
_HARMLESS_HOOK = re.compile(r"__editable__.*|_virtualenv\.pth|distutils-precedence\.pth")


class OldFile(NamedTuple):
    data: bytes
    mode: int
    is_link: bool = False  # then `data` is its target


class Tests:
    """Tells tests by their paths."""

    def __init__(self, protect: Sequence[str], script: str | None) -> None:
        globs = [glob.removeprefix("./") for glob in protect]
        self._tests = IgnoreFile([*config.TEST_FILES, *globs])
        self._settings, self._script = IgnoreFile(list(config.TEST_SETTINGS)), script

    def is_test(self, path: str) -> bool:
        return path == self._script or _fits(self._tests, path)

    def is_hook(self, path: str) -> bool:
        return _fits(self._settings, path)

    def may_sway(self, path: str) -> bool:
        return self.is_test(path) or self.is_hook(path) or _hides_the_runner(path)


class OldTests:
    def __init__(
        self, root: Path, tests: Tests, changes: list[Change], store: Store, command: str
    ) -> None:
        self.files: dict[str, OldFile | None] = {}  # None: it is left out
        self._root, self._tests, self._store = root, tests, store
        self._new_tests: list[str] = []
        kept_settings = [command]
        for path, before, after in changes:
            if before and before.kind not in ("file", "link"):
                continue
            if tests.is_hook(path) or (before is None and _hides_the_runner(path)):
                self._put_back(path, before, after)
            elif is_mixed(path) and not (path.endswith(".rs") and tests.is_test(path)):
                kept_settings.append(self._put_parts_back(path, before, after))
            elif tests.is_test(path):
                self._put_back(path, before, after)
                self._new_tests += [path] if before is None and path in self.files else []
            elif path.endswith((".cmake", ".mk", "meson.build", "BUILD", "BUILD.bazel")):
                kept_settings.append(self._text(path))
        # A build that names a new test would break without it.
        named = set(re.findall(r"[\w-]+", "\n".join(kept_settings)))
        for path in [each for each in self._new_tests if PurePosixPath(each).stem in named]:
            if PurePosixPath(path).stem not in ("test", "tests", "__init__") or path in command:
                self._new_tests.remove(path)
                del self.files[path]

    def leave_out_hooks(self, in_dependencies: list[str]) -> None:
        """Python runs these by itself as it starts, also from inside a .venv."""
        for path in in_dependencies:
            name = os.path.basename(path)
            is_hook = name.endswith(".pth") or name in ("sitecustomize.py", "usercustomize.py")
            runs_code = not name.endswith(".pth") or re.search(r"(?m)^import\s", self._text(path))
            if (is_hook and runs_code and not _HARMLESS_HOOK.fullmatch(name)) or name.endswith(
                ".pyc"
            ):
                self.files[path] = None

    def keep_new_tests(self) -> bool:
        """Stop leaving them out. Returns whether there are any."""
        for path in self._new_tests:
            del self.files[path]
        return bool(self._new_tests)

    def _put_back(self, path: str, before: Entry | None, after: Entry | None) -> None:
        if before is None:
            if after and after.kind != "folder":
                self.files[path] = None
        elif before.kind == "link":
            self.files[path] = OldFile(os.fsencode(before.data), 0, is_link=True)
        else:
            self.files[path] = OldFile(self._store.read(before.data), before.mode)

    def _put_parts_back(self, path: str, before: Entry | None, after: Entry | None) -> str:
        """Returns the text that the second run will see."""
        if not (after and after.kind == "file") or (before and before.kind != "file"):
            if not path.endswith(".rs") or self._had_tests(before):
                self._put_back(path, before, after)
            return ""
        old = self._store.read(before.data).decode(errors="surrogateescape") if before else ""
        new = self._text(path)
        merged = new if path.endswith(".rs") and not before else with_old_test_parts(path, old, new)
        if merged != new:
            self.files[path] = OldFile(merged.encode(errors="surrogateescape"), after.mode)
        return merged

    def _had_tests(self, before: Entry | None) -> bool:
        return bool(
            before and before.kind == "file" and b"#[test]" in self._store.read(before.data)
        )

    def _text(self, path: str) -> str:
        try:
            data = start_of(self._root / path, config.MAX_EDIT_BYTES)
        except OSError:
            return ""
        return (data or b"").decode(errors="surrogateescape")


def _fits(patterns: IgnoreFile, path: str) -> bool:
    parts = path.removesuffix("/").split("/")
    folders = ("/".join(parts[:length]) for length in range(1, len(parts)))
    return any(patterns.verdict(each, True) for each in folders) or bool(
        patterns.verdict("/".join(parts), path.endswith("/"))
    )


def _hides_the_runner(path: str) -> bool:
    """Whether Python would import or load this from the workspace's top folder."""
    first, _, rest = path.partition("/")
    if rest == "entry_points.txt" and first.endswith((".dist-info", ".egg-info")):
        return True
    module, _, ending = first.partition(".")
    is_module = rest.startswith("__init__.") or ending in ("py", "pyc")
    return is_module and (module in _RUNNER_MODULES or module in sys.stdlib_module_names)
