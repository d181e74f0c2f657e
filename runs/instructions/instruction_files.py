"""Decides which instruction files and rules are read, and says why any other is not."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import config
from runs.instructions.imports import imports_in
from runs.instructions.rules import RULES_FOLDER, Rule, markdown_files, read_rule
from sandbox.places import can_be_redirected
from workspace.errors import ToolError
from workspace.file_rules import NO_RULES, FileRules
from workspace.files.settings_text import read_settings_text
from workspace.paths import resolve
from workspace.repository import repository_root
from workspace.secrets.protected import is_secret, is_secret_folder
from workspace.user_folders import claude_folder, config_folder
from workspace.wording import printable

# A link may lead to one of these too, as other agents read them.
_OTHER_NAMES = (
    "agent.md",
    ".cursorrules",
    ".windsurfrules",
    ".clinerules",
    "copilot-instructions.md",
)

# Returns the real place of a file that the model may read, perhaps after asking the person.
# Otherwise it raises ToolError.
Locate = Callable[[Path], Path]


def users_files() -> list[Path]:
    """Where the user's own instructions may be: for Corral, and then for other agents."""
    codex = os.environ.get("CODEX_HOME") or "~/.codex"
    of_others = [f"{codex}/AGENTS.md", *config.USER_INSTRUCTION_FILES]
    return [
        *(config_folder() / name for name in config.INSTRUCTION_FILES),
        claude_folder() / "CLAUDE.md",
        *(Path(os.path.expanduser(name)) for name in of_others),
    ]


@dataclass
class InstructionFiles:
    root: Path
    tell: Callable[[str], None]  # the person
    file_rules: FileRules = NO_RULES

    @property
    def top(self) -> Path:
        return repository_root(self.root) or self.root

    def levels(self) -> list[Path]:
        """The workspace, and each folder above it in its repository."""
        return [self.root, *self.root.parents][: len(self.root.relative_to(self.top).parts) + 1]

    def of_user(self) -> list[Path]:
        """One file alone, as people keep much the same text for each agent."""
        for file in users_files():
            if found := self._chosen([file], top=None):
                return found
        return []

    def of_folder(self, folder: Path) -> list[Path]:
        shared = [folder / name for name in config.INSTRUCTION_FILES]
        local = [folder / name for name in config.LOCAL_INSTRUCTION_FILES]
        if folder / ".claude" == claude_folder():  # in the home folder, that is the user's own
            shared = [file for file in shared if file.parent == folder]
        return self._chosen(shared, self.top) + self._chosen(local, self.top)

    def rules_of_user(self) -> list[Rule]:
        return self._rules(claude_folder() / "rules", self.root)

    def rules_of_folder(self, folder: Path) -> list[Rule]:
        shelf = folder / RULES_FOLDER
        return [] if shelf == claude_folder() / "rules" else self._rules(shelf, folder)

    def imported(self, path: Path, by: Path, locate: Locate) -> Path | None:
        """The real place of a file that another imports, unless it may not be read."""
        if not os.path.isfile(path):
            self.pass_over(path, f"{self.name(by)} imports it, but there is no such file")
            return None
        try:
            return self._admitted(path, by, locate)
        except ToolError:
            reason = "it is hidden, or lies outside the workspace and --allow-read does not open it"
            self.pass_over(path, f"{self.name(by)} imports it, but {reason}")
            return None

    def pass_over(self, file: Path, reason: str) -> None:
        self.tell(f"{self.name(file)} is not read: {reason}.")

    def name(self, file: Path) -> str:
        if file.is_relative_to(self.top):
            return printable(Path(os.path.relpath(file, self.root)).as_posix())
        return printable(str(file))

    def _admitted(self, path: Path, named_by: Path, locate: Locate) -> Path:
        """The model can write in the workspace, so a file there brings only what it could read."""
        real = Path(os.path.realpath(path))
        if any(is_secret(Path(place.anchor), place) for place in (path, real)):
            raise ToolError("it may hold secrets")
        if self.file_rules.hides(self.root, path):
            raise ToolError("it is hidden")
        if any(can_be_redirected(str(each), [self.root]) for each in (named_by, path)):
            return locate(real)
        if named_by.is_relative_to(self.top) and not real.is_relative_to(self.top):
            return locate(real)
        return real

    def _rules(self, shelf: Path, base: Path) -> list[Rule]:
        rules = []
        for file in markdown_files(shelf):
            try:
                self._admitted(file, file, self._in_workspace)
            except ToolError:
                self.pass_over(file, "it is hidden, or a link that leads out of the workspace")
                continue
            try:
                rules.append(read_rule(file, read_settings_text(os.path.realpath(file)), base))
            except ToolError as problem:
                self.pass_over(file, f"it {problem}")
        return rules

    def _in_workspace(self, path: Path) -> Path:
        return resolve(str(self.root), str(path), "read")

    def _chosen(self, files: Sequence[Path], top: Path | None) -> list[Path]:
        """The first of these, and any that imports it. Links must stay below `top`, if given."""
        chosen: list[Path] = []
        for file in files:
            if not os.path.lexists(file):
                continue
            is_linked = file.is_symlink() or (
                file.parent.name == ".claude" and file.parent.is_symlink()
            )
            if not os.path.isfile(file):
                self.pass_over(file, "it is not a regular file")
            elif self.file_rules.hides(self.root, file):
                self.pass_over(file, "a rule hides it from the model")
            elif is_linked and not _leads_to_instructions(file, top):
                self.pass_over(
                    file, "it is a link that leads to no instruction file of the project"
                )
            elif not file.stat().st_size:
                continue
            elif not chosen or _adds_to(file, chosen[0]):
                chosen.append(file)
            elif not _repeats(file, chosen[0]):
                self.pass_over(file, f"{chosen[0].name} is used in its place")
        return chosen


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


def _adds_to(file: Path, chosen: Path) -> bool:
    """As a CLAUDE.md does that imports the AGENTS.md beside it, and then says more."""
    try:
        text = read_settings_text(os.path.realpath(file))
    except ToolError:
        return False
    is_other_file = not os.path.samefile(file, chosen)
    return is_other_file and chosen in imports_in(text, file) and len(text.split()) > 1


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
