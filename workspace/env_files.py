"""Reads .env files, and keeps the masker up to date with the secrets in the workspace's."""

import contextlib
import io
import itertools
import os
import re
import time
from collections.abc import Collection, Iterator
from pathlib import Path

import config
from workspace.errors import ToolError
from workspace.files.kinds import is_source
from workspace.files.stamps import Stamp, is_racy, stamp_of
from workspace.files.text import decode, normalise, plain_punctuation, start_of
from workspace.ignore import walk
from workspace.links import is_link
from workspace.secrets.masking import Masker
from workspace.secrets.protected import FileFinder, is_secret_file
from workspace.secrets.variables import names_a_secret, secret_values
from workspace.secrets.words import is_words

_QUOTED_LINE = re.compile(r"""^[ \t]*(["'])((?:export )?\w+ *=.*)\1[ \t]*$""", re.MULTILINE)
_SHELL_PREFIX = re.compile(r"^[ \t]*(?:set[ \t]+|\$env:)", re.MULTILINE | re.IGNORECASE)
# Takes what dotenv does not: `NAME="v";`, `NAME: v`, a missing quote, a line commented out.
_ANY_LINE = r"""(?m)^[#; \t]*(?:export )?([\w.-]+) *[=:] *["']?(\S+?)["']?[;,]?(?: .*)?$"""
_ENV_FILE = re.compile(r"(?i)\.env|\.dev\.vars")
MAX_FILES_SEARCHED_FOR_WORDS = 2000  # to tell whether a value in .env is a word of the project
_STRING_OR_COMMENT = re.compile(r"""(["'`])(?>(?:\\.|(?!\1).)*)\1|(?:#|//).*""")


def read_env_file(path: Path) -> tuple[dict[str, str], str]:
    return parse_env(_text_of(path))


def parse_env(text: str) -> tuple[dict[str, str], str]:
    """Read it as people really save it. Returns the variables and the tidied text."""
    from dotenv.parser import parse_stream  # only a run that has such a file pays for it

    text = plain_punctuation(normalise(text))
    text = _QUOTED_LINE.sub(r"\2", _SHELL_PREFIX.sub("", text))  # cmd.exe's echo keeps the quotes
    bindings = parse_stream(io.StringIO(text))
    return {
        each.key: each.value.strip() for each in bindings if each.key and each.value is not None
    }, text


def mask_workspace_secrets(root: Path, masker: Masker) -> None:
    """A program that can read the workspace's .env files may well print from them."""
    finder = FileFinder(_holds_secrets, skipped=config.SKIPPED_FOLDERS)
    stamps: dict[str, Stamp] = {}

    def refresh() -> None:
        now = time.time_ns()
        read = {}
        secrets: list[tuple[str, str]] = []
        for path in sorted(finder.find(root)[0]):
            with contextlib.suppress(OSError, ToolError):
                if (stamp := stamp_of(os.stat(path))) != stamps.get(path):
                    secrets += _secrets_of(Path(path))
                    read[path] = stamp
        _mask(secrets, root, masker)
        stamps.update({path: stamp for path, stamp in read.items() if not is_racy(stamp, now)})

    masker.refresh = refresh
    masker.root = root
    refresh()


def mask_env_file(path: Path, masker: Masker) -> None:
    _mask(list(_secrets_of(path)), path.parent, masker)


def _holds_secrets(entry: os.DirEntry[str]) -> bool:
    if _ENV_FILE.search(entry.name):
        return is_secret_file(entry.path)
    # One value alone, as Docker and Kubernetes keep them: db_password.txt, or secrets/stripe.
    stem = entry.name.removesuffix(".txt")
    folder = entry.path[: -len(entry.name) - 1]
    is_named = "." not in stem and (names_a_secret(stem) or folder.endswith("secrets"))
    return is_named and not entry.is_dir()


def _secrets_of(path: Path) -> Iterator[tuple[str, str]]:
    """Each secret's name and value."""
    if not _ENV_FILE.search(path.name):
        if len(words := _text_of(path).split()) == 1:
            yield from ((path.stem, value) for _, value in secret_values({"SECRET": words[0]}))
        return
    variables, text = read_env_file(path)
    lines = re.findall(_ANY_LINE, text)
    unparsed = [(name, value) for name, value in lines if value not in variables.get(name, "")]
    for name, value in [*variables.items(), *unparsed]:
        yield from secret_values({name: value}, takes_any_name=True)


def _mask(secrets: list[tuple[str, str]], project: Path, masker: Masker) -> None:
    # Masking "postgres", or the project's own name, would garble its code and the prompt.
    doubtful = {value for _, value in secrets if is_words(value) and not re.search(r"\d| ", value)}
    ordinary = _words_of_project(project, doubtful)
    for name, value in secrets:
        if value in ordinary:
            continue
        if len(value) >= config.MIN_SECRET_CHARS and not re.fullmatch("[a-z]{,10}", value):
            masker.add(name, value)
        elif len(value) >= config.MIN_KEY_CHARS:  # too common a word to mask, but beside its name
            for quote in ("", '"', "'"):
                masker.add(name, f"{name}={quote}{value}{quote}")


def _text_of(path: Path) -> str:
    return decode(start_of(path, config.MAX_SETTINGS_BYTES) or b"")[0]


def _words_of_project(root: Path, values: Collection[str]) -> set[str]:
    """Those of `values` that name a file, a folder or something in the code.

    Masking such a word would garble it everywhere.
    A string or a comment does not count, as that is where a real password would be pasted.
    """
    found = {root.name} & set(values)
    if not values:
        return found
    word = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, values))})(?![\w-])")
    for path, entry in itertools.islice(walk(root, root), MAX_FILES_SEARCHED_FOR_WORDS):
        found.update(word.findall(path))
        if is_source(path) and not path.endswith("sh") and not is_link(entry):
            with contextlib.suppress(OSError):
                text = (start_of(entry.path, 2**16) or b"").decode(errors="replace")
                if any(value in text for value in values):
                    found.update(word.findall(_STRING_OR_COMMENT.sub(" ", text)))
    return found
