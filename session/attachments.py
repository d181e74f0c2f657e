"""The files that go with a prompt, so that the model need not spend a request on reading them."""

import contextlib
import os
import re
from pathlib import Path

import config
import prompts
from runs.run import Run
from workspace.errors import ToolError
from workspace.files import notebooks
from workspace.files.definitions import find_definition
from workspace.files.kinds import is_prose, is_source
from workspace.files.pages import Opened, open_as_shown, read_page
from workspace.links import is_on_another_machine
from workspace.paths import existing_file, printable, resolve, root_of, suggestion
from workspace.search.outline import outline, project_files

_MENTION = re.compile(r"""(?<![^\s(\[{,;"'`])@(?:"([^"\n]+)"|((?:\\ |[^\s"`])+))""")
_PATH = re.compile(r"[\w./\\@+\[\]-]+")
_QUOTED = re.compile(r"""["'`]([^"'`\n]{1,200})["'`]""")
_AFTER_A_PATH = re.compile(
    r"(?:[.,;:!?)\]}'\u3001\u3002\uff0c]|'s|:\d+(?:-\d+)?|#L\d+(?:-L?\d+)?)$"
)
# Unlike a plain word, it has an underscore or an inner capital, or backticks or a "(" beside it.
_CODE_NAME = re.compile(r"\b\w*(?:_|[a-z0-9][A-Z])\w*|(?<=`)\w+|\b\w+(?=[`(])")
_MOST_WORDS = 500  # of a prompt, that are tried as paths
_MOST_NAMES = 10  # of a prompt, whose definitions are sought


class Attachments:
    def __init__(self, run: Run) -> None:
        self._run, self._root = run, root_of(run.working_directory)
        self._done: set[Path] = set()
        self.notes: list[str] = []

    def add_mentioned(self, prompt: str, room: int) -> None:
        """Attach each @path. The person is told of any that cannot be attached."""
        for quoted, bare in list(dict.fromkeys(_MENTION.findall(prompt)))[:_MOST_WORDS]:
            name = quoted or self._without_punctuation(bare.replace("\\ ", " "))
            try:
                room -= self._add_mention(name, room)
            except (ToolError, OSError, UnicodeError) as error:
                reason = getattr(error, "strerror", None) or str(error).removesuffix(
                    " Work without it."
                )
                self.notes.append(prompts.NOT_ATTACHED.format(name=printable(name), reason=reason))
                self._run.events.notice(self.notes[-1])

    def add_named(self, prompt: str, files: list[str], room: int) -> None:
        """Attach the files that the prompt names by their path, or by a name of their own.

        Of a large file, only the definitions that the prompt names too are attached.
        """
        words = [word.rstrip(".") for word in _PATH.findall(prompt)] + _QUOTED.findall(prompt)
        by_name: dict[str, list[str]] = {}
        for path in files:
            by_name.setdefault(path.rpartition("/")[2], []).append(path)
        # A word such as "test" or "build" is seldom meant as a file's name.
        names = [word for word in dict.fromkeys(words) if re.search(r"[./]|^[A-Z]\w*file$", word)]
        for name in names[:_MOST_WORDS]:
            paths = by_name.get(name.rpartition("/")[2], ())
            fitting = [path for path in paths if path.endswith(f"/{name}")]
            is_elsewhere = len(fitting) == 1 and not self._exists(name)
            name, most = f"./{fitting[0]}" if is_elsewhere else name, min(room, config.MAX_CHARS)
            room -= self._try(name, most) or self._try_definitions(name, prompt, most)

    def add_tiny_project(self, files: list[str], room: int) -> None:
        wanted = [path for path in files if not re.search(r"(^|/)(\.|LICEN[CS]E)|[.-]lock\b", path)]
        if len(wanted) > config.MAX_TINY_PROJECT_FILES:
            return
        with contextlib.suppress(OSError):
            if sum((self._root / path).lstat().st_size for path in wanted) <= room:
                for path in wanted:
                    room -= self._try(f"./{path}", room)

    def _add_mention(self, name: str, room: int) -> int:
        directory = self._run.working_directory
        path = resolve(directory, os.path.expanduser(name) if name[:2] == "~/" else name, "read")
        if os.path.isdir(path) and name.strip("."):
            text = outline(project_files(self._root, path), min(room, config.MAX_OUTLINE_CHARS))
            self.notes.append(prompts.ATTACHED_FOLDER.format(name=printable(name), outline=text))
            return len(text)
        # Most such words are no paths: @property, @types/node, @alice.
        is_meant = (
            is_source(name) or is_prose(name) or (path.suffix and suggestion(directory, path))
        )
        if os.path.isfile(path) or is_meant:
            return self._add(
                existing_file(directory, str(name if name[:2] != "~/" else path), "read"), room
            )
        return 0

    def _try(self, name: str, room: int) -> int:
        """Attach a file that nobody asked for in so many words, if that is allowed and of use."""
        with contextlib.suppress(ToolError, OSError, UnicodeError):
            path = resolve(self._run.working_directory, name, "read")
            if os.path.isfile(path) and path.name not in config.INSTRUCTION_FILES:
                return self._add(path, room, unless_known=True)
        return 0

    def _try_definitions(self, name: str, prompt: str, room: int) -> int:
        run, used = self._run, 0
        code_names = list(dict.fromkeys(_CODE_NAME.findall(prompt[: config.MAX_CHARS])))
        with contextlib.suppress(ToolError, OSError, UnicodeError):
            path = existing_file(run.working_directory, name, "read")
            if path in self._done or not room < path.stat().st_size <= config.MAX_SCANNED_BYTES:
                return 0
            self._done.add(path)
            with open_as_shown(path).file as file:
                lines = file.read().split("\n")
            found = (find_definition(lines, each) for each in code_names[:_MOST_NAMES])
            for first, last in filter(None, found):
                page = read_page(path, first, 0, run.masker, last)
                if used + len(page.text.encode()) <= room:
                    used += len(page.text.encode())
                    run.seen.shown(path, page.text, page.start, page.is_last)
                    wording = prompts.ATTACHED_LINES.format(first=first, last=last)
                    self._note(wording, path, page.shown, page.source)
        return used

    def _add(self, path: Path, room: int, unless_known: bool = False) -> int:
        """Return the bytes used."""
        if path in self._done:
            return 0
        run, source = self._run, open_as_shown(path)
        with source.file as file:
            text = file.read(max(room, 0) + 1)
        if len(text.encode()) > room:
            raise ToolError(
                f"it is too large ({path.stat().st_size:,} bytes, with room for {max(room, 0):,}). "
                "It can be read in parts."
            )
        if unless_known and not run.seen.gap(path, text):
            return 0
        self._done.add(path)
        run.seen.shown(path, text)
        self._note(prompts.ATTACHED_WHOLE, path, run.masker.mask(text), source)
        return len(text.encode())

    def _note(self, part: str, path: Path, text: str, source: Opened) -> None:
        fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("```+", text))])
        name = printable(path.relative_to(self._root).as_posix())
        note = prompts.ATTACHED.format(
            part=part, name=name, fence=fence, text=text.removesuffix("\n")
        )
        remark = notebooks.REMARK if source.is_notebook else source.encoding.remark()
        self.notes.append(note + remark + self._run.instructions_for(path))

    def _exists(self, name: str) -> bool:
        path = self._root / name
        return not is_on_another_machine(path, self._root) and os.path.lexists(path)

    def _without_punctuation(self, name: str) -> str:
        name = name[:500].replace("\0", "")
        while not self._exists(name) and (end := _AFTER_A_PATH.search(name)):
            name = name[: end.start()]
        return name
