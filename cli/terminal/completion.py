"""Completes /commands, their choices, and @paths that the tools would be allowed to read."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from cli.dialogue import Command
from workspace.errors import ToolError
from workspace.ignore import walk
from workspace.paths import resolve

MAX_COMPLETIONS = 50
MAX_NAMES_COMPLETED = 20_000  # searched to complete an @path
_COMMAND = re.compile(r"(/[^\s/]*)(?: +(\S*))?")
_MENTION = re.compile(r'(?:^|[\s(])@("[^"\n]*|[^\s"]*)\Z')


def can_complete(text: str) -> bool:
    return bool(_COMMAND.fullmatch(text) or _MENTION.search(text[-1000:]))


class PromptCompleter(Completer):
    def __init__(self, commands: Mapping[str, Command], root: Path) -> None:
        self._commands = commands
        self._root = root
        self._paths: list[str] | None = None

    def forget_paths(self) -> None:
        self._paths = None

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterator[Completion]:
        text = document.text_before_cursor
        if mention := _MENTION.search(text[-1000:]):
            allowed = filter(self._is_allowed, self._matches(mention[1].removeprefix('"')))
            for path in itertools.islice(allowed, MAX_COMPLETIONS):
                # A folder's quote stays open, so that the person can type on.
                quoted = f'"{path}' + '"' * (not path.endswith("/")) if " " in path else path
                yield Completion(quoted, -len(mention[1]), display=path)
        elif typed := _COMMAND.fullmatch(text):
            name, word = typed.groups()
            for each, command in self._commands.items():
                if word is None and each.startswith(name):
                    yield Completion(each, -len(name), display_meta=command.summary)
                elif each == name:
                    choices = (choice for choice in command.choices if choice.startswith(word))
                    yield from (Completion(choice, -len(word)) for choice in choices)

    def _matches(self, typed: str) -> Iterator[str]:
        """First the entries of the folder that is named, then any path that holds the text."""
        folder, slash, start = typed.rpartition("/")
        near = []
        try:
            with os.scandir(resolve(str(self._root), folder + slash or ".", "list")) as entries:
                for entry in itertools.islice(entries, MAX_NAMES_COMPLETED):
                    is_hidden = entry.name.startswith(".") and not start
                    if entry.name.lower().startswith(start.lower()) and not is_hidden:
                        near.append(folder + slash + entry.name + "/" * entry.is_dir())
        except (OSError, ToolError):
            pass  # there is no such folder, but the text may be part of a longer path
        yield from sorted(near)
        if start:
            if (paths := self._paths) is None:
                found = itertools.islice(walk(self._root, self._root), MAX_NAMES_COMPLETED)
                self._paths = paths = [path + "/" * entry.is_dir() for path, entry in found]
            listed = set(near)
            yield from (p for p in paths if typed.lower() in p.lower() and p not in listed)

    def _is_allowed(self, path: str) -> bool:
        try:
            resolve(str(self._root), path, "read")
        except (OSError, ToolError):
            return False
        return path.isprintable() and '"' not in path
