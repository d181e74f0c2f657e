"""What a file is for, as far as its path tells."""

import re
from collections import Counter

import config

LANGUAGES = {
    "Python": "py pyi pyx ipynb", "JavaScript": "js jsx mjs cjs vue svelte",
    "TypeScript": "ts tsx mts", "Go": "go", "Rust": "rs", "Java": "java", "Kotlin": "kt",
    "Scala": "scala", "C": "c h", "C++": "cc cpp cxx hpp hh cu", "C#": "cs", "F#": "fs",
    "Ruby": "rb", "PHP": "php", "Swift": "swift", "Objective-C": "m mm", "Dart": "dart",
    "Elixir": "ex exs", "Erlang": "erl", "Haskell": "hs", "OCaml": "ml", "Clojure": "clj",
    "Lua": "lua", "Perl": "pl pm", "R": "r", "Julia": "jl", "Zig": "zig", "Fortran": "f90",
    "shell": "sh bash zsh ps1", "SQL": "sql", "Terraform": "tf",
}  # fmt: skip
_BY_ENDING = {ending: name for name, endings in LANGUAGES.items() for ending in endings.split()}
_TEST = re.compile(
    r"(^|/)((tests?|specs?|__tests__|e2e)/|test_|tests\.)|[._](test|spec)\.\w+$|conftest\.py$"
)
_PERIPHERAL = re.compile(
    r"(^|/)(\.[^/]+|vendor|third_party|fixtures|testdata|migrations|locales?)/|\.min\.js$"
    r"|^(docs?|docs_src|examples?|samples?|benchmarks?|website|dist|build)/"
)


def language_of(path: str) -> str | None:
    _, dot, ending = path.rpartition(".")
    return _BY_ENDING.get(ending.lower()) if dot else None


def main_language(files: list[str]) -> str | None:
    own = [path for path in files if not is_aside(path)]
    counts = Counter(filter(None, map(language_of, own)))
    return counts.most_common(1)[0][0] if counts else None


def is_source(path: str) -> bool:
    return language_of(path) is not None


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def is_aside(path: str) -> bool:
    """Whether it is among examples, docs, data or other people's code."""
    return bool(_PERIPHERAL.search(path))


def is_prose(path: str) -> bool:
    return path.lower().endswith((".md", ".mdx", ".markdown", ".rst", ".txt", ".adoc"))


def is_lock_file(path: str) -> bool:
    return path.endswith(config.LOCK_FILE_ENDINGS)
