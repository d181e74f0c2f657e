"""The files that go with a prompt, so that the model need not spend a request on reading them."""

import contextlib
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

import config
import prompts
from runs.run import Run
from workspace.errors import Closed, ToolError
from workspace.files.images import Image, is_image, read_image
from workspace.files.kinds import is_prose, is_source
from workspace.files.numbering import footer, lines_of, numbered
from workspace.files.pages import Opened, open_as_shown, read_lines
from workspace.links import is_on_another_machine
from workspace.paths import name_in, refuse_if_no_file, resolve, root_of, suggestion
from workspace.search.outline import outline, project_files
from workspace.secrets.masking import Masker
from workspace.secrets.protected import is_secret
from workspace.wording import printable

MAX_TINY_PROJECT_FILES = 12
# Before the @ may stand anything but the end of a word, as in a mail address.
_MENTION = re.compile(r"""(?<![\w.+/@-])@(?:"([^"\n]+)"(\S*)|((?:\\ |[^\s"`])+))""", re.ASCII)
_LINES = re.compile(r"#L(\d+)(?:[-:]L?(\d+))?|[#:](\d+)-(\d+)")
# How terminals spell a file that is dropped on them.
_DROPPED = re.compile(
    r"""'(/(?:'\\''|[^'])+)'|"((?:/|[A-Za-z]:)[^"]+)"|"""
    r"""(?<!\S)((?:file://|~?/|[A-Za-z]:\\)(?:\\.|\S)+)""",
    re.ASCII,  # terminals do not quote other spaces, such as the one in a macOS screenshot's name
)
_PATH = re.compile(r"[\w./\\@+\[\]-]+")
_QUOTED = re.compile(r"""["'`]([^"'`\n]{1,200})["'`]""")
# Punctuation, a line's number, or the next word of a language that is written without spaces.
_AFTER_A_PATH = re.compile(r"[,;:!?)\]}'#]|\.(?!\w)|[^ -~]")
_INSTRUCTIONS = (*config.INSTRUCTION_FILES, *config.LOCAL_INSTRUCTION_FILES)
_MOST_WORDS = 500  # of a prompt, that are tried as paths


class Attachments:
    def __init__(self, run: Run, is_typed: bool = False) -> None:
        """Only a prompt that `is_typed` into a terminal's conversation may name a file outside."""
        self._run = run
        self._root = root_of(run.working_directory)
        self._is_typed = is_typed
        self._done: set[Path] = set()
        self.notes: list[str] = []
        self.images: list[Image] = []

    def add_mentioned(self, prompt: str, room: int) -> None:
        """Attach each @path and each dropped image. The person is told of any that cannot be."""
        names = []
        for quoted, after, bare in list(dict.fromkeys(_MENTION.findall(prompt)))[:_MOST_WORDS]:
            word = bare.replace("\\ ", " ")
            name = quoted or self._without_punctuation(word)
            names.append((name, after or word[len(name) :]))
        names += [(path, "") for path in _dropped_images(_MENTION.sub("", prompt))]
        for name, after in names:
            try:
                room -= self._add_mention(name, _LINES.match(after), room)
            except (ToolError, OSError, UnicodeError) as error:
                reason = getattr(error, "strerror", None) or str(error)
                reason = reason.removesuffix(" Work without it.")
                self.notes.append(prompts.NOT_ATTACHED.format(name=printable(name), reason=reason))
                self._run.events.notice(self.notes[-1])

    def add_named(self, prompt: str, files: list[str], room: int) -> None:
        """Attach the small files that the prompt names by their path, or by a unique name."""
        words = [word.rstrip(".") for word in _PATH.findall(prompt)] + _QUOTED.findall(prompt)
        by_name: dict[str, list[str]] = {}
        for path in files:
            by_name.setdefault(path.rpartition("/")[2], []).append(path)
        # A word such as "test" or "build" is seldom meant as a file's name.
        names = [word for word in dict.fromkeys(words) if re.search(r"[./]|^[A-Z]\w*file$", word)]
        for name in names[:_MOST_WORDS]:
            paths = by_name.get(name.rpartition("/")[2], ())
            fitting = [path for path in paths if path.endswith(f"/{name}")]
            if len(fitting) == 1 and not self._exists(name):
                name = f"./{fitting[0]}"
            room -= self._try(name, min(room, config.MAX_CHARS))

    def add_tiny_project(self, files: list[str], room: int) -> None:
        wanted = [path for path in files if not re.search(r"(^|/)(\.|LICEN[CS]E)|[.-]lock\b", path)]
        if len(wanted) > MAX_TINY_PROJECT_FILES:
            return
        with contextlib.suppress(OSError):
            if sum((self._root / path).lstat().st_size for path in wanted) <= room:
                for path in wanted:
                    room -= self._try(f"./{path}", room)

    def _add_mention(self, name: str, lines: re.Match[str] | None, room: int) -> int:
        directory = self._run.working_directory
        name = _from_home(name)
        path = self._locate(name)
        is_inside = path.is_relative_to(self._root)
        if os.path.isdir(path) and name.strip("."):
            files = project_files(self._root if is_inside else path, path, self._run.file_rules)
            text = outline(files, min(room, config.MAX_OUTLINE_CHARS))
            self.notes.append(prompts.ATTACHED_FOLDER.format(name=printable(name), outline=text))
            return len(text)
        if not os.path.isfile(path):
            # Most such words are no paths: @property, @types/node, @alice.
            has_twin = is_inside and path.suffix and suggestion(directory, path)
            if is_source(name) or is_prose(name) or is_image(name) or has_twin:
                refuse_if_no_file(directory, path, name)
            return 0
        if is_image(path):
            return self._add_image(path)
        if lines:
            numbers = [int(number) for number in lines.groups() if number]
            if not (used := self._add_lines(path, min(numbers), max(numbers), room)):
                raise ToolError("those lines are too long. Name fewer.")
            return used
        return self._add(path, room)

    def _locate(self, name: str) -> Path:
        try:
            return self._run.locate(self._run.working_directory, name, "read", may_ask=False)
        except Closed as closed:
            # Not through a link in the workspace, which could lead where the person cannot tell.
            named = Path(os.path.normpath(self._root / name))
            is_meant = self._is_typed and not named.is_relative_to(self._root)
            is_meant = is_meant and not self._run.file_rules.hides(self._root, named)
            if is_meant and not any(is_secret(Path(p.anchor), p) for p in (named, closed.place)):
                return closed.place
            raise

    def _add_image(self, path: Path) -> int:
        if path not in self._done:
            self._done.add(path)
            self.images.append(image := read_image(path))
            wording = prompts.ATTACHED_IMAGE
            self.notes.append(wording.format(name=self._name(path), description=image.description))
            self._run.events.notice(f"Attached {self._name(path)} ({image.description}).")
        return 0

    def _add_lines(self, path: Path, first: int, last: int, room: int) -> int:
        page = read_lines(self._open(path), first, 0, last, self._masker(path), max(room, 1))
        if page.following or len(page.text.encode()) > room:
            return 0
        self._done.add(path)
        self._run.seen.shown(path, page.text, page.start, page.is_last)
        wording = prompts.ATTACHED_LINES.format(first=first, last=last)
        self._note(wording, path, page.shown, page.source, page.first_line, page.total_lines)
        return len(page.text.encode())

    def _try(self, name: str, room: int) -> int:
        """Attach a file that nobody asked for in so many words, if that is allowed and of use."""
        with contextlib.suppress(ToolError, OSError, UnicodeError):
            path = resolve(self._run.working_directory, name, "read", rules=self._run.file_rules)
            if os.path.isfile(path) and path.name not in _INSTRUCTIONS:
                return self._add(path, room, unless_known=True)
        return 0

    def _add(self, path: Path, room: int, unless_known: bool = False) -> int:
        """Return the bytes used."""
        if path in self._done:
            return 0
        run = self._run
        source = self._open(path)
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
        shown = self._masker(path).mask(text)
        self._note(prompts.ATTACHED_WHOLE, path, shown, source, 1, str(len(lines_of(text))))
        return len(text.encode())

    def _open(self, path: Path) -> Opened:
        return open_as_shown(path, reads_pdf=self._run.traits.numbers_lines)

    def _masker(self, path: Path) -> Masker:
        return self._run.masker.for_file(name_in(self._root, path))

    def _note(
        self, part: str, path: Path, text: str, source: Opened, first_line: int, total_lines: str
    ) -> None:
        if text and self._run.traits.numbers_lines:
            last_line = first_line + len(lines_of(text)) - 1
            text = f"{numbered(text, first_line)}\n{footer(first_line, last_line, total_lines)}"
        fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("```+", text))])
        note = prompts.ATTACHED.format(
            part=part, name=self._name(path), fence=fence, text=text.removesuffix("\n")
        )
        self.notes.append(note + source.remark + self._run.instructions_for(path))

    def _name(self, path: Path) -> str:
        is_inside = path.is_relative_to(self._root)
        return printable(path.relative_to(self._root).as_posix() if is_inside else str(path))

    def _exists(self, name: str) -> bool:
        path = self._root / _from_home(name)
        return not is_on_another_machine(path, self._root) and os.path.lexists(path)

    def _without_punctuation(self, name: str) -> str:
        """The longest start of the word that is a path, or else the most likely one."""
        name = name[:500].replace("\0", "")
        starts = [name[: end.start()] for end in _AFTER_A_PATH.finditer(name, 1)]
        # In ../x or docs/说明.md, the folder is not what is meant.
        starts = [s for s in starts if not (s[-1] in "./" and name[len(s) :].strip(".,;:!?)"))]
        found = next(filter(self._exists, [name, *reversed(starts)]), None)
        return found or next((start for start in starts if os.path.splitext(start)[1]), name)


def _from_home(name: str) -> str:
    return os.path.expanduser(name) if name.startswith("~/") else name


def _dropped_images(prompt: str) -> list[str]:
    paths = []
    for single, double, bare in _DROPPED.findall(prompt)[:_MOST_WORDS]:
        if bare.startswith("file://"):
            from urllib.request import url2pathname  # slow to load

            bare = url2pathname(urlsplit(bare).path)
        elif os.name != "nt":
            bare = re.sub(r"\\(.)", r"\1", bare)
        path = _from_home(single.replace("'\\''", "'") or double or bare.rstrip(".,;:!?)"))
        is_whole = os.path.isabs(path) and not path.startswith(("//", "\\\\"))
        if is_whole and is_image(path) and os.path.isfile(path):
            paths.append(path)
    return paths
