"""The standing instructions of the user and the project: AGENTS.md and its like."""

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import config
import prompts
from runs.transcript import Transcript
from workspace.errors import ToolError
from workspace.files.text import open_text
from workspace.ignore import IgnoreRules
from workspace.repository import repository_root
from workspace.secrets.masking import MARGIN, Masker
from workspace.secrets.protected import is_secret_folder
from workspace.user_folders import config_folder
from workspace.wording import printable

# A link may lead to one of these too, as other agents read them.
_OTHER_NAMES = (
    "agent.md",
    ".cursorrules",
    ".windsurfrules",
    ".clinerules",
    "copilot-instructions.md",
)


@dataclass
class Instructions:
    root: Path
    masker: Masker
    tell: Callable[[str], None]  # the person
    _visited: set[Path] = field(default_factory=set)

    def standing(self, context_tokens: int | None) -> str:
        """The user's own, then the project's from the repository's root down to the workspace."""
        top = repository_root(self.root) or self.root
        room = _room(context_tokens)
        blocks = []
        users = self._first_of(config.INSTRUCTION_FILES, config_folder(), None)
        own = self._read(users, room // 4 if context_tokens else room)
        if context_tokens:
            room -= len(own.encode())
        # The nearest file wins, so it is the first to get room.
        for folder in (self.root, *self.root.parents)[: len(self.root.relative_to(top).parts) + 1]:
            for file in reversed(self._files_in(folder, top)):
                if text := self._read(file, room):
                    blocks.append(prompts.INSTRUCTIONS.format(name=self._name(file), text=text))
                    room -= len(text.encode())
        if own:
            blocks.append(prompts.USER_INSTRUCTIONS.format(text=own))
        return "".join(reversed(blocks))

    def on_the_way_to(self, path: Path, transcript: Transcript) -> Iterator[str]:
        """The instructions of each folder down to `path` that the model does not have yet."""
        folder = self.root
        for part in path.relative_to(self.root).parts:
            folder /= part
            # The file in .claude is that of the folder above.
            if folder in self._visited or not folder.is_dir() or part == ".claude":
                continue
            self._visited.add(folder)
            for file in self._files_in(folder, repository_root(self.root) or self.root):
                if IgnoreRules(self.root).ignores(folder.relative_to(self.root).as_posix(), True):
                    self._pass_over(file, "its folder is ignored, and may hold other people's code")
                elif block := self._nested(file, transcript):
                    yield block

    def forget_visits(self) -> None:
        """After a rewind, the model may lack what an earlier visit brought."""
        self._visited.clear()

    def _nested(self, file: Path, transcript: Transcript) -> str:
        # Only those that came earlier take room, so a resumed run cuts this one as before.
        name = f"from {self._name(file)}"
        given = transcript.instructions()
        earlier = itertools.takewhile(name.__ne__, given)
        used = sum(len(given[each].encode()) for each in earlier if each.startswith("from "))
        text = self._read(file, _room(transcript.window.limit) - used)
        block = prompts.NESTED_INSTRUCTIONS.format(name=self._name(file), text=text)
        if not text or given.get(name) == block:
            return ""
        transcript.pin(name, block)
        return block

    def _files_in(self, folder: Path, top: Path) -> list[Path]:
        kinds = (config.INSTRUCTION_FILES, config.LOCAL_INSTRUCTION_FILES)
        return [file for names in kinds if (file := self._first_of(names, folder, top))]

    def _first_of(self, names: tuple[str, ...], folder: Path, top: Path | None) -> Path | None:
        """Links must stay below `top`, unless that is None."""
        chosen = None
        for file in (folder / name for name in names):
            is_linked = os.path.islink(file) or (file.parent != folder and file.parent.is_symlink())
            if not os.path.lexists(file):
                continue
            if not os.path.isfile(file):
                self._pass_over(file, "it is not a regular file")
            elif is_linked and not _leads_to_instructions(file, top):
                self._pass_over(
                    file, "it is a link that leads to no instruction file of the project"
                )
            elif chosen is None:
                chosen = file if file.stat().st_size else None
            elif not _repeats(file, chosen):
                self._pass_over(file, f"{chosen.name} is used in its place")
        return chosen

    def _read(self, file: Path | None, room: int) -> str:
        if file is None:
            return ""
        if room <= 0:
            self._pass_over(file, "other instructions have used up the room")
            return ""
        try:
            with open_text(file)[0] as opened:
                text = opened.read(room + MARGIN)
        except (OSError, ToolError) as error:
            self._pass_over(file, f"it cannot be read ({getattr(error, 'strerror', 'not text')})")
            return ""
        end = len(text.encode()[:room].decode(errors="ignore"))
        if end == len(text):
            return self.masker.mask(text).strip()
        self.tell(
            f"{self._name(file)} is cut: the model gets its first {room:,} bytes of "
            f"{file.stat().st_size:,}. Shorten it, or move parts into subfolders."
        )
        cut = prompts.INSTRUCTIONS_CUT.format(line=text.count("\n", 0, end) + 1)
        return self.masker.mask_window(text, 0, end)[0] + cut

    def _pass_over(self, file: Path, reason: str) -> None:
        self.tell(f"{self._name(file)} is not read: {reason}.")

    def _name(self, file: Path) -> str:
        if file.is_relative_to(self.root) or not file.is_relative_to(config_folder()):
            return printable(Path(os.path.relpath(file, self.root)).as_posix())
        return printable(str(file))


def _room(context_tokens: int | None) -> int:
    most = config.MAX_AGENTS_MD_CHARS
    return min(most, context_tokens // 2) if context_tokens else most


def _leads_to_instructions(link: Path, top: Path | None) -> bool:
    """A stranger's AGENTS.md could be a link to any file of the user's."""
    target = Path(os.path.realpath(link))
    if top is None:  # the user's own, perhaps among their dotfiles
        return target.suffix.lower() == ".md"
    names = [
        name.lower()
        for name in (*config.INSTRUCTION_FILES, *config.LOCAL_INSTRUCTION_FILES, *_OTHER_NAMES)
    ]
    if not target.is_relative_to(top) or target.name.lower() not in names:
        return False
    return not any(map(is_secret_folder, target.relative_to(top).parts))


def _repeats(file: Path, chosen: Path) -> bool:
    """Whether a file is only a link to the chosen one, a copy of it, or a pointer to it."""
    size = file.stat().st_size
    try:
        if size <= 200:
            text = file.read_bytes()
            if not text.strip() or chosen.name.encode() in text:
                return True
        return (
            size == chosen.stat().st_size <= config.MAX_SETTINGS_BYTES
            and file.read_bytes() == chosen.read_bytes()
        )
    except OSError:
        return False
