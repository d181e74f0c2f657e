"""Sorts a prompt's changes into tests, what runs them, and source, and gives their old versions."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath

import config
from check.mixed_files import (
    is_mixed,
    is_recipe,
    relaxes,
    with_old_commands,
    with_old_test_parts,
)
from check.outcomes import Case, Report
from check.survey import Survey
from check.workspace_copy import OldFile
from runs.saved.effects import Effects
from runs.saved.entries import Change, Entry, folders_above
from runs.saved.store import Store
from undo.coverage import TOO_MANY_FILES
from workspace.files.text import start_of
from workspace.generated import fits
from workspace.ignore import IgnoreFile

# A change to these may stay, unless the pass is owed to it. So may one to a Makefile, Cargo.toml,
# package.json and the other files of check/mixed_files.py.
BUILD_SETTINGS = (
    "*.cmake", "CMakePresets.json", "meson.build", "BUILD", "BUILD.bazel", "setup.py", "go.mod",
    "go.work", "tsconfig*.json", "gradle.properties",
)  # fmt: skip
# A new module with one of these names would be imported in place of the test runner's own.
# So would one that is named after a part of the standard library.
_RUNNER_MODULES = {"pytest", "_pytest", "py", "pluggy", "iniconfig", "nose2"}
_HARMLESS_HOOK = re.compile(r"__editable__.*|_virtualenv\.pth|distutils-precedence\.pth")
_TEST_FOLDER = re.compile(r"(?i)(^|/)_*(tests?|specs?|e2e)_*/")
_SHELL_ENDINGS = (".sh", ".bash", ".zsh", ".bat", ".cmd", ".ps1")
# Other files are data, which may belong to a test.
_CODE_ENDINGS = (*_SHELL_ENDINGS, *"""
    .py .pyi .pyx .js .mjs .cjs .jsx .ts .mts .cts .tsx .vue .svelte .go .rs .c .h .cc .cpp .cxx
    .hpp .m .mm .java .kt .scala .groovy .cs .fs .swift .rb .php .pl .pm .lua .R .jl .ex .exs .erl
    .hs .ml .clj .dart .zig .nim .f90
""".split())  # noqa: SIM905  # fmt: skip


class Tests:
    """Tells tests by their paths."""

    def __init__(self, protect: Sequence[str], source: Sequence[str], script: str | None) -> None:
        self._tests = _patterns([*config.TEST_FILES, *protect])
        self._script = script
        self._settings = _patterns(config.TEST_SETTINGS)
        self._source = _patterns(source)
        self._build_files = _patterns(BUILD_SETTINGS)

    def is_source(self, path: str) -> bool:
        """By the person's word."""
        return _fits(self._source, path)

    def is_test(self, path: str) -> bool:
        return path == self._script or _fits(self._tests, path)

    def is_hook(self, path: str) -> bool:
        return _fits(self._settings, path)

    def is_build_file(self, path: str) -> bool:
        return _fits(self._build_files, path)

    def may_sway(self, path: str) -> bool:
        is_named = self.is_test(path) or self.is_hook(path) or _hides_the_runner(path)
        return is_named and not self.is_source(path)


class OldTests:
    def __init__(
        self,
        root: Path,
        tests: Tests,
        changes: list[Change],
        store: Store,
        command: str,
        reports: Sequence[Report] = (),  # they show more tests and scripts than names do
    ) -> None:
        self.files: dict[str, OldFile | None] = {}  # what goes back. None: it is left out
        self.tests: list[str] = []  # the changed files that are tests or hold some
        self.scripts: list[str] = []  # the changed programs, which the check may run
        self.settings: dict[str, str] = {}  # build files, with the changes that may stay
        self.lost: list[str] = []  # what should go back, but has no copy
        self._dotfiles: set[str] = set()  # they go back too, as any tool may read one
        self._root = root
        self._names = tests
        self._store = store
        self._command = command
        self._before = {change.path: change.before for change in changes}
        self._reports = reports
        self._old_texts: dict[str, str] = {}
        self.changed = [each.path for each in changes if not each.is_folder]
        for change in changes:
            if not change.is_folder and not tests.is_source(change.path):
                self._sort(change)
        self._guard_targets_of_make(changes)
        # A build that names a new test would break without it.
        named = set(re.findall(r"[\w-]+", "\n".join([command, *self.settings.values()])))
        for path in self.tests:
            stem = PurePosixPath(path).stem
            is_named = stem in named and (
                stem not in ("test", "tests", "__init__") or path in command
            )
            if is_named and self._before[path] is None:
                self.files.pop(path, None)

    def as_they_were(self, paths: Iterable[str] | None = None) -> dict[str, OldFile | None]:
        """Those changed files, or all, so far as there are copies."""
        entries = {path: self._before[path] for path in (self._before if paths is None else paths)}
        return {
            path: entry and self._old_file(entry)
            for path, entry in entries.items()
            if (entry.kind in ("file", "link") if entry else not os.path.isdir(self._root / path))
        }

    def old_source(self) -> dict[str, OldFile | None]:
        """The source as it was, beside the tests, their data and the settings as they are."""
        files = self.as_they_were(p for p in self.changed_source if not self._is_data_of_test(p))
        for path in self.tests:
            if self._holds_both(path) and not self._before[path]:
                files[path] = None
            elif self._holds_both(path):
                text = with_old_test_parts(path, self.text(path), self.old_text(path))
                if text != self.text(path):
                    files[path] = _file_of(text, 0o644)
                else:
                    files.pop(path, None)
        return files

    @property
    def to_name(self) -> set[str]:
        """The changed tests and their settings, for the closing lines."""
        return {*self.tests, *self.files} - set(self.scripts) - self._dotfiles

    @property
    def changed_source(self) -> list[str]:
        guarded = {*self.files, *self.tests, *self.settings}
        return [path for path in self.changed if path not in guarded or self._holds_both(path)]

    def imported_by_source(self) -> set[str]:
        """The files that go back for their names, although source imports them."""
        listed = {case.file for report in self._reports for case in report.cases}
        stems = {
            path: re.escape(PurePosixPath(path).stem)
            for path in self.tests
            if path.endswith(_CODE_ENDINGS) and not path.endswith(".rs") and self.existed(path)
            if path not in listed and not _TEST_FOLDER.search(path)
        }
        imported = set()
        for other in Survey(self._root).files if stems else ():
            if other.endswith(_CODE_ENDINGS) and not self._names.may_sway(other):
                text = self.text(other)
                for path, stem in stems.items():
                    if re.search(rf"\b(import|require|include|from)\b.*(?<![\w-]){stem}\b", text):
                        imported.add(path)
        return imported

    def existed(self, path: str) -> bool:
        return self._before.get(path) is not None

    def is_run_as_program(self, path: str) -> bool:
        """Then more than its listed tests can decide its exit code."""
        return path.endswith(_SHELL_ENDINGS) or any(path in each.programs for each in self._reports)

    def hides_runner(self, path: str) -> bool:
        return _hides_the_runner(path)

    def added_lines(self, path: str) -> str:
        old_lines = set(self.old_text(path).splitlines())
        return "\n".join(line for line in self.text(path).splitlines() if line not in old_lines)

    def files_with(self, cases: Iterable[Case], are_old: bool) -> set[str]:
        """The changed test files that hold any of these, in their old or their present text."""
        cases = list(cases)
        named = {case.file for case in cases}
        titles = {case.function for case in cases if case.title and not case.file}
        text = self.old_text if are_old else self.text
        return {p for p in self.tests if p in named or not titles.isdisjoint(_titles_in(text(p)))}

    def is_in(self, case: Case, group: Case) -> bool:
        """Whether a test belongs to a group, such as a file that did not load."""
        if group.file and not case.file:
            return case.function in _titles_in(self.old_or_present_text(group.file))
        if group.file:
            return f"{case.file}/".startswith(f"{group.file}/")
        return not group.group or f"{case.group}.".startswith(f"{group.group}.")

    def dropped_rust_modules(self) -> Iterator[str]:
        """Files with tests that are no longer compiled. Cargo lists no test if the build fails."""
        for path in (each for each in self.changed if each.endswith(".rs")):
            before, after = (
                set(re.findall(r"(?m)^\s*(?:pub\S* )?mod (\w+);", text))
                for text in (self.old_text(path), self.text(path))
            )
            for name in before - after:
                for folder in (PurePosixPath(path).parent, path.removesuffix(".rs")):
                    for file in (f"{folder}/{name}.rs", f"{folder}/{name}/mod.rs"):
                        if "#[test]" in self.text(file):
                            yield file

    def add_what_snapshots_miss(self, effects: Effects) -> None:
        """Folders with too many files to copy, and hooks that Python runs from inside a .venv."""
        for path, before in self._before.items():
            is_ignored = effects.ignored & {path, *folders_above(path)}
            matters = (
                self._names.may_sway(f"{path}/") if is_ignored else not self._names.is_source(path)
            )
            if before == TOO_MANY_FILES and matters and path not in self.lost:
                self.lost.append(path)
        for path in (path for paths in effects.paths_that_run_later().values() for path in paths):
            name = os.path.basename(path)
            is_hook = name.endswith(".pth") or name in ("sitecustomize.py", "usercustomize.py")
            runs_code = not name.endswith(".pth") or re.search(r"(?m)^import\s", self.text(path))
            if (is_hook and runs_code and not _HARMLESS_HOOK.fullmatch(name)) or name.endswith(
                ".pyc"
            ):
                self.files[path] = None

    def text(self, path: str) -> str:
        try:
            data = start_of(self._root / path, config.MAX_EDIT_BYTES)
        except OSError:
            return ""
        return (data or b"").decode(errors="surrogateescape")

    def old_text(self, path: str) -> str:
        if path not in self._old_texts:
            entry = self._before.get(path)
            data = self._store.read(entry.data) if entry and entry.kind == "file" else b""
            self._old_texts[path] = data.decode(errors="surrogateescape")
        return self._old_texts[path]

    def old_or_present_text(self, path: str) -> str:
        return self.old_text(path) or self.text(path)

    def _is_data_of_test(self, path: str) -> bool:
        """A test that merely lacks its data proves nothing. New data alone is seldom a fix."""
        is_code = path.endswith(_CODE_ENDINGS) or self.old_or_present_text(path).startswith("#!")
        if is_code or self._names.is_source(path):
            return False
        name = os.path.basename(path)
        return not self.existed(path) or any(name in self.text(test) for test in self.tests)

    def _sort(self, change: Change) -> None:
        path = change.path
        names = self._names
        is_hook = names.is_hook(path) or (change.before is None and _hides_the_runner(path))
        is_test = names.is_test(path) or self._has_tests(path)
        is_build_file = is_mixed(path) or is_recipe(path) or names.is_build_file(path)
        if change.before and change.before.kind not in ("file", "link"):
            is_guarded = is_hook or is_test or is_build_file or path.endswith(_SHELL_ENDINGS)
            self.lost += [path] if is_guarded and change.before.kind == "uncovered" else []
        elif is_hook:
            self.files |= self.as_they_were([path])
        elif self._holds_both(path):
            if self._merge(change, with_old_test_parts) != self.text(path) or (
                not change.before and "#[test]" in self.text(path)
            ):
                self.tests.append(path)
        elif is_build_file and not path.endswith(".rs"):
            merge = with_old_commands if is_recipe(path) else with_old_test_parts
            if (text := self._merge(change, merge)) != self.old_text(path):
                self.settings[path] = text
        elif is_test:
            self.tests.append(path)
            self.files |= self.as_they_were([path])
        elif self._is_script(change):
            self.scripts.append(path)
            merged = self._merge(change, with_old_commands)
            modes = {side and side.mode for side in (change.before, change.after)}
            if len(modes) > 1 or relaxes(self.old_text(path), merged):
                self.files |= self.as_they_were([path])
        elif os.path.basename(path).startswith(".") and not fits(
            os.path.basename(path), config.BUILD_FILES
        ):
            self._dotfiles.add(path)
            self.files |= self.as_they_were([path])

    def _guard_targets_of_make(self, changes: list[Change]) -> None:
        """Make skips a step such as `check` once a file or folder has that name."""
        new = {change.path.partition("/")[0] for change in changes if not change.before}
        text = self.text("Makefile") if new else ""
        phony = " ".join(re.findall(r"(?m)^\.PHONY *:(.*)", text)).split()
        for target, recipe in re.findall(r"(?m)^([\w-]+) *:(?!=).*\n((?:\t.*\n?)*)", text):
            is_made = "$@" in recipe or target in recipe.split()
            if target in new and target not in phony and not is_made:
                # A recipe among the files that go back makes running.py force every step.
                self.files.setdefault("Makefile", _file_of(text, 0o644))

    def _merge(self, change: Change, merge: Callable[[str, str, str], str]) -> str:
        """Put a part of a file back. Returns the text that the check will then see."""
        path, before, after = change
        old = self.old_text(path)
        new = self.text(path)
        if path.endswith(".rs") and (not before or (not after and "#[test]" not in old)):
            return new
        is_plain = after and after.kind == "file" and (not before or before.kind == "file")
        merged = merge(path, old, new) if is_plain else old
        if merged == old and (merged != new or not is_plain):
            self.files |= self.as_they_were([path])
        elif after and merged != new:
            self.files[path] = _file_of(merged, after.mode)
        return merged

    def _holds_both(self, path: str) -> bool:
        return path.endswith(".rs") and not self._names.is_test(path)

    def _has_tests(self, path: str) -> bool:
        """Whether a runner found tests in it, or unittest would."""
        is_unittest = fits(os.path.basename(path), ("test*.py",))
        return path in self._listed_files or (is_unittest and "TestCase" in self.old_text(path))

    @cached_property
    def _listed_files(self) -> set[str]:
        """A doctest, or vitest's test in the source, does not make its module a test."""
        cases = (case for report in self._reports for case in report.cases)
        files = {
            case.file
            for case in cases
            if case.title and (case.title.startswith("test") or not case.file.endswith(".py"))
        }
        return {
            path for path in files & {*self.changed} if "import.meta.vitest" not in self.text(path)
        }

    @cached_property
    def _shell_lines(self) -> str:
        """The check's own line, the Makefile, and each shell script that those lead to."""
        texts = [self._command, self.text("Makefile")]
        seen: set[str] = set()
        for text in texts:  # it grows on the way
            for name in set(re.findall(r"\w[\w./-]*", text)) - seen:
                seen.add(name)
                script = "" if ".." in name else self.text(name)
                if script and (name.endswith(_SHELL_ENDINGS) or re.match(r"#!.*sh\b", script)):
                    texts.append(script)
        return "\n".join(texts)

    def _is_script(self, change: Change) -> bool:
        """Whether the check may run it as a program. verdict.py finds out, where it matters."""
        path = change.path
        if self.is_run_as_program(path):
            return True
        runner = r"(?:\b(?:python[\d.]*|node|ruby|perl|php|sh|bash|source)|(?<!\S)\.)"
        if re.search(rf"{runner}( +-\S+)* +(\S*/)?{re.escape(path)}\b", self._shell_lines):
            return True
        start = (self.old_text(path) or self.text(path))[:40]
        is_executable = any(side and side.mode & 0o100 for side in (change.before, change.after))
        return bool(re.match("#!" if is_executable else r"#!.*sh\b", start))

    def _old_file(self, entry: Entry) -> OldFile:
        if entry.kind == "link":
            return OldFile(os.fsencode(entry.data), 0, is_link=True)
        return OldFile(self._store.read(entry.data), entry.mode)


@lru_cache(maxsize=64)
def _titles_in(text: str) -> set[str]:
    """The names of its functions and its quoted strings."""
    quoted = (each[1] for each in re.findall(r"""(['"`])(.*?)\1""", text))
    return {*re.findall(r"\b(?:def|func|fn|function) +(\w+)", text), *quoted}


def _file_of(text: str, mode: int) -> OldFile:
    return OldFile(text.encode(errors="surrogateescape"), mode)


def _patterns(globs: Iterable[str]) -> IgnoreFile:
    return IgnoreFile([glob.removeprefix("./") for glob in globs])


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
