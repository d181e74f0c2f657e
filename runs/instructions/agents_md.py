"""Gives the model the standing instructions of the user and the project, within their room."""

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import config
import prompts
from runs.instructions.imports import MAX_IMPORT_DEPTH, imports_in
from runs.instructions.instruction_files import InstructionFiles, Locate
from runs.instructions.rules import Rule
from workspace.errors import ToolError
from workspace.file_rules import NO_RULES, FileRules
from workspace.files.text import open_text
from workspace.ignore import IgnoreRules
from workspace.secrets.masking import MARGIN, Masker

if TYPE_CHECKING:  # --doctor lists the instructions without the SDK
    from runs.transcript import Transcript


@dataclass
class _Room:
    bytes_left: int


class Instructions:
    def __init__(
        self,
        root: Path,
        masker: Masker,
        tell: Callable[[str], None],
        file_rules: FileRules = NO_RULES,
    ) -> None:
        self.root = root
        self.files = InstructionFiles(root, tell, file_rules)
        self.in_every_request: dict[str, Path] = {}  # by real path
        self.waiting_rules: list[Rule] = []  # each for a file that its globs fit
        self._masker = masker
        self._tell = tell
        self._visited: set[Path] = set()
        self._applied: set[Path] = set()  # those of the waiting rules that the model has

    def standing(self, context_tokens: int | None, locate: Locate) -> str:
        """The user's own, then the project's from the repository's root down to the workspace."""
        files = self.files
        self.in_every_request = {}
        size = _room(context_tokens)
        room = _Room(size // 4 if context_tokens else size)
        own = [*files.of_user(), *self._that_apply_always(files.rules_of_user())]
        texts = (self._with_imports(file, room, locate, self.in_every_request) for file in own)
        own_text = "\n\n".join(filter(None, texts))

        room = _Room(size - len(own_text.encode()) if context_tokens else size)
        blocks = []
        for folder in files.levels():  # the nearest file wins, so it is the first to get room
            of_folder = ""
            rules = self._that_apply_always(files.rules_of_folder(folder))
            for file in [*files.of_folder(folder), *rules]:
                if text := self._with_imports(file, room, locate, self.in_every_request):
                    of_folder += prompts.INSTRUCTIONS.format(name=files.name(file), text=text)
            blocks.append(of_folder)
        if own_text:
            blocks.append(prompts.USER_INSTRUCTIONS.format(text=own_text))
        return "".join(reversed(blocks))

    def on_the_way_to(self, path: Path, transcript: "Transcript", locate: Locate) -> Iterator[str]:
        """What the model does not have yet: those of each folder down to `path`, and its rules."""
        folder = self.root
        for part in path.relative_to(self.root).parts:
            folder /= part
            # The file in .claude is that of the folder above.
            if folder in self._visited or not folder.is_dir() or part == ".claude":
                continue
            self._visited.add(folder)
            for file in self._of_subfolder(folder):
                yield self._later(file, prompts.NESTED_INSTRUCTIONS, transcript, locate)
        for rule in self.waiting_rules:
            if rule.file not in self._applied and not path.is_dir() and rule.fits(path):
                self._applied.add(rule.file)
                yield self._later(rule.file, prompts.RULE, transcript, locate)

    def forget_visits(self) -> None:
        """After a rewind, the model may lack what an earlier visit brought."""
        self._visited.clear()
        self._applied.clear()

    def _of_subfolder(self, folder: Path) -> list[Path]:
        files = self.files.of_folder(folder)
        rules = self.files.rules_of_folder(folder)
        name = folder.relative_to(self.root).as_posix()
        if (files or rules) and IgnoreRules(self.root).ignores(name, True):
            for file in [*files, *(rule.file for rule in rules)]:
                reason = "its folder is ignored, and may hold other people's code"
                self.files.pass_over(file, reason)
            return []
        return files + self._that_apply_always(rules)

    def _that_apply_always(self, rules: list[Rule]) -> list[Path]:
        """The others are put aside, until a file that they fit is touched."""
        known = {rule.file for rule in self.waiting_rules}
        self.waiting_rules += [rule for rule in rules if rule.globs and rule.file not in known]
        return [rule.file for rule in rules if not rule.globs]

    def _later(self, file: Path, wording: str, transcript: "Transcript", locate: Locate) -> str:
        # Only those that came earlier take room, so a resumed run cuts this one as before.
        name = f"from {self.files.name(file)}"
        given = transcript.instructions()
        earlier = itertools.takewhile(name.__ne__, given)
        used = sum(len(given[each].encode()) for each in earlier if each.startswith("from "))
        room = _Room(_room(transcript.window.limit) - used)
        text = self._with_imports(file, room, locate, dict(self.in_every_request))
        block = wording.format(name=self.files.name(file), text=text)
        if not text or given.get(name) == block:
            return ""
        transcript.pin(name, block)
        return block

    def _with_imports(
        self, file: Path, room: _Room, locate: Locate, done: dict[str, Path], depth: int = 0
    ) -> str:
        """A file's text, followed by those that it imports. None of `done` is read again."""
        real = os.path.realpath(file)
        if real in done or not (text := self._read(file, room.bytes_left)):
            return ""
        done[real] = file
        room.bytes_left -= len(text.encode())
        for path in dict.fromkeys(imports_in(text, file)):
            if depth == MAX_IMPORT_DEPTH and os.path.realpath(path) not in done:
                self.files.pass_over(path, f"imports go {MAX_IMPORT_DEPTH} deep at most")
            elif place := self.files.imported(path, file, locate):
                more = self._with_imports(place, room, locate, done, depth + 1)
                if more:
                    text += prompts.IMPORTED.format(name=self.files.name(path), text=more)
        return text

    def _read(self, file: Path, room: int) -> str:
        if room <= 0:
            self.files.pass_over(file, "other instructions have used up the room")
            return ""
        try:
            with open_text(file)[0] as opened:
                text = opened.read(room + MARGIN)
        except (OSError, ToolError) as error:
            cause = getattr(error, "strerror", "not text")
            self.files.pass_over(file, f"it cannot be read ({cause})")
            return ""
        end = len(text.encode()[:room].decode(errors="ignore"))
        if end == len(text):
            return self._masker.mask(text).strip()
        self._tell(
            f"{self.files.name(file)} is cut: the model gets its first {room:,} bytes of "
            f"{file.stat().st_size:,}. Shorten it, or move parts into subfolders."
        )
        cut = prompts.INSTRUCTIONS_CUT.format(line=text.count("\n", 0, end) + 1)
        return self._masker.mask_window(text, 0, end)[0] + cut


def _room(context_tokens: int | None) -> int:
    most = config.MAX_AGENTS_MD_CHARS
    return min(most, context_tokens // 2) if context_tokens else most
