"""Tells a project's kind, and how its tests are probably run, from the files that it has."""

import contextlib
import fnmatch
import re
from collections import Counter
from pathlib import Path

import config
from workspace.files.kinds import is_aside, language_of
from workspace.files.text import start_of

# A file at the top, a text that it must hold, the languages that it is for, and the command.
_TEST_COMMANDS = (
    ("Cargo.toml", "", "Rust", "cargo test"),
    ("go.mod", "", "Go", "go test ./..."),
    ("package.json", r'"test"\s*:\s*"(?!echo )', "JavaScript TypeScript", "npm test"),
    ("deno.json*", "", "JavaScript TypeScript", "deno test"),
    ("mvnw", "", "Java Kotlin", "./mvnw -q test"),
    ("pom.xml", "", "Java Kotlin", "mvn -q test"),
    ("gradlew", "", "Java Kotlin", "./gradlew test"),
    ("build.gradle*", "", "Java Kotlin", "gradle test"),
    ("build.sbt", "", "Scala", "sbt test"),
    ("*.sln", "", "C# F#", "dotnet test"),
    ("*.[cf]sproj", "", "C# F#", "dotnet test"),
    (".rspec", "", "Ruby", "bundle exec rspec"),
    ("Rakefile", "", "Ruby", "bundle exec rake test"),
    ("phpunit.xml*", "", "PHP", "vendor/bin/phpunit"),
    ("mix.exs", "", "Elixir", "mix test"),
    ("Package.swift", "", "Swift", "swift test"),
    ("pubspec.yaml", "sdk: flutter", "Dart", "flutter test"),
    ("pubspec.yaml", "", "Dart", "dart test"),
    ("build.zig", "", "Zig", "zig build test"),
    (
        "CMakeLists.txt",
        "",
        "C C++",
        "cmake -B build && cmake --build build && ctest --test-dir build",
    ),
    ("pytest.ini", "", "Python", "python -m pytest -q"),
    ("pyproject.toml", "pytest", "Python", "python -m pytest -q"),
    ("manage.py", "", "Python", "python manage.py test"),
    ("Makefile", "(?m)^test:", "", "make test"),
    ("Makefile", "(?m)^check:", "", "make check"),
)
_PACKAGE_MANAGERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun run"}


def main_language(files: list[str]) -> str | None:
    own = [path for path in files if not is_aside(path)]
    counts = Counter(filter(None, map(language_of, own)))
    return counts.most_common(1)[0][0] if counts else None


def likely_test_command(root: Path, files: list[str], language: str) -> str | None:
    top = [name for name in files if "/" not in name]
    fitting = [
        (languages.split(), command)
        for pattern, needed, languages, command in _TEST_COMMANDS
        if any(re.search(needed, _text(root / name)) for name in fnmatch.filter(top, pattern))
    ]
    commands = [command for languages, command in fitting if language in languages]
    if language == "Python":
        commands += _python_commands(root, files)
    command = next(iter(commands + [command for _, command in fitting]), None)
    if command == "npm test":
        return next(
            (f"{tool} test" for lock, tool in _PACKAGE_MANAGERS.items() if lock in top), command
        )
    return command


def _python_commands(root: Path, files: list[str]) -> list[str]:
    tests = [path for path in files if re.search(r"(^|/)(test_.*|.*_test|conftest)\.py$", path)]
    if not tests:
        return [f"python {name}" for name in ("tests.py", "test.py") if name in files]
    texts = [_text(root / path) for path in tests[:5]]
    if all("TestCase" in text and "pytest" not in text for text in texts):
        folder = tests[0].partition("/")[0] if "/" in tests[0] else ""
        if folder in ("", "test", "tests"):
            return [f"python -m unittest discover {folder}".strip()]
    return ["python -m pytest -q"]


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        if not path.is_symlink():
            return (start_of(path, config.MAX_SETTINGS_BYTES) or b"").decode(errors="replace")
    return ""
