"""Finds the skills of the project and of the user.

A skill is a folder that holds a SKILL.md. A command is a skill that is one Markdown file.
"""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import config
from runs.instructions.headers import Document, split_header
from runs.instructions.rules import markdown_files
from sandbox.places import can_be_redirected, is_too_wide
from workspace.errors import ToolError
from workspace.file_rules import NO_RULES, FileRules
from workspace.files.settings_text import read_settings_text
from workspace.paths import resolve, root_of
from workspace.repository import repository_root
from workspace.user_folders import claude_folder, config_folder
from workspace.wording import printable

_FILE = "SKILL.md"
_MISSPELT = ("skill.md", "Skill.md", "SKILL.MD")
_NAME = re.compile(r"\w[\w.:-]{0,63}")
_USED_FIELDS = (
    "name", "description", "disable-model-invocation", "user-invocable", "argument-hint",
    "arguments",
)  # fmt: skip
_DEPTH = 3  # people sort their skills into folders


class Skill(NamedTuple):
    name: str
    description: str
    folder: Path  # its real place
    top: Path | None  # of the project that it must stay in. None: it is the user's own
    is_for_model: bool
    is_for_person: bool
    file_name: str = _FILE
    argument_hint: str = ""
    argument_names: tuple[str, ...] = ()
    unused_fields: tuple[str, ...] = ()  # of its header

    @property
    def is_command(self) -> bool:
        return self.file_name != _FILE

    @property
    def place(self) -> Path:
        return self.folder / self.file_name if self.is_command else self.folder


@dataclass
class Found:
    root: Path = field(default_factory=Path)
    skills: dict[str, Skill] = field(default_factory=dict)
    readable: set[str] = field(default_factory=set)  # what commands need, to run the user's own
    overruled: list[Skill] = field(default_factory=list)  # by another of the same name
    notices: list[str] = field(default_factory=list)


def find_skills(root: Path, rules: FileRules = NO_RULES) -> Found:
    """The nearest skill of a name wins, and the user's own come last."""
    found = Found(root)
    top = repository_root(root) or root
    problems: dict[Path, str] = {}  # by the real folder, which several links may lead to
    loaded: set[Path] = set()
    for shelf, is_users in _shelves(root, top):
        for folder in _folders_in(shelf, _DEPTH):
            if (real := root_of(str(folder))) in loaded:
                continue
            # The model can change a link that leads through the workspace.
            is_users_own = is_users and not can_be_redirected(str(folder / _FILE), [root])
            try:
                skill = _skill(real, folder.name, None if is_users_own else top)
            except ToolError as problem:
                place = folder.relative_to(root) if folder.is_relative_to(root) else folder
                problems[real] = f"The skill {printable(str(place))} is not used: {problem}."
                continue
            loaded.add(real)
            if found.skills.setdefault(skill.name, skill) is not skill:
                found.overruled.append(skill)
            elif is_users_own:
                # One mount for all of them is quicker than one for each.
                is_shelved = real.is_relative_to(root_of(str(shelf))) and not _is_too_wide(shelf)
                found.readable.add(str(shelf if is_shelved else folder))
    found.notices = [text for real, text in problems.items() if real not in loaded]
    _add_commands(found, top)
    for skill in list(found.skills.values()):
        if rules.hides(root, skill.folder / skill.file_name):
            del found.skills[skill.name]
            found.notices.append(f"/{skill.name} is not used: a rule hides it from the model.")
    return found


def _add_commands(found: Found, top: Path) -> None:
    """A skill wins over a command of its name. git/commit.md is /git:commit."""
    root = found.root
    users = claude_folder() / "commands"
    shelves = [level / config.COMMAND_FOLDER for level in _levels(root, top)]
    for shelf in dict.fromkeys([*shelves, users]):
        for file in markdown_files(shelf):
            is_users_own = shelf == users and not can_be_redirected(str(file), [root])
            name = ":".join(file.relative_to(shelf).with_suffix("").parts)
            try:
                command = _command(file, name, None if is_users_own else top)
            except ToolError as problem:
                place = file.relative_to(root) if file.is_relative_to(root) else file
                found.notices.append(f"The command {printable(str(place))} is not used: {problem}.")
                continue
            if found.skills.setdefault(command.name, command) is not command:
                found.overruled.append(command)


def _levels(root: Path, top: Path) -> tuple[Path, ...]:
    return (root, *root.parents)[: len(root.relative_to(top).parts) + 1]


def _shelves(root: Path, top: Path) -> list[tuple[Path, bool]]:
    """Each folder that may hold skills, and whether it is the user's."""
    home = Path(os.path.expanduser("~"))
    users = [config_folder() / "skills", *(home / name for name in config.SKILL_FOLDERS)]
    projects = [level / name for level in _levels(root, top) for name in config.SKILL_FOLDERS]
    return [(p, False) for p in projects if p not in users] + [(u, True) for u in users]


def document_of(skill: Skill) -> Document:
    """As it is now, since people edit a skill while they try it."""
    try:
        return split_header(_text(skill.folder / skill.file_name, skill.top))
    except ToolError as problem:
        raise ToolError(f"The skill {skill.name} cannot be used: {problem}") from None


def file_of(skill: Skill, name: str) -> Path:
    """One of the skill's own files. No link may lead out of its folder, or to a secret."""
    _refuse_if_astray(skill.folder, skill.top)
    if name == _FILE:  # it may be a link, within the limits that _text sets
        _text(skill.folder / skill.file_name, skill.top)
        return root_of(str(skill.folder / skill.file_name))
    return resolve(str(skill.folder), _as_on_disk(skill.folder, name), "read")


def _as_on_disk(folder: Path, name: str) -> str:
    """A skill that was written on macOS may say FORMS.md, and have forms.md."""
    if "\0" in name or os.path.lexists(folder / name):
        return name
    files = itertools.islice(folder.rglob("*"), config.MAX_NAMES_COMPARED)
    names = (each.relative_to(folder).as_posix() for each in files)
    return next((each for each in names if each.lower() == name.lower().removeprefix("./")), name)


def _folders_in(shelf: Path, depth: int) -> Iterator[Path]:
    names: list[str] = []
    with contextlib.suppress(OSError):
        names = sorted(os.listdir(shelf))[: config.MAX_NAMES_COMPARED]
    for name in names:
        if any(os.path.lexists(shelf / name / each) for each in (_FILE, *_MISSPELT)):
            yield shelf / name
        elif depth > 1 and not name.startswith(".") and name not in config.SKIPPED_FOLDERS:
            yield from _folders_in(shelf / name, 1 if os.path.islink(shelf / name) else depth - 1)


def _skill(folder: Path, folder_name: str, top: Path | None) -> Skill:
    document = split_header(_text(folder / _FILE, top))
    if document.header is None:
        raise ToolError(f"its {_FILE} must start with a header between two lines of ---")
    fields = document.fields()
    description = fields.get("description")
    if not isinstance(description, str) or not description.strip():
        raise ToolError("its header needs a line such as `description: When to use it`")
    name = _usable_name([fields.get("name"), folder_name])
    if name is None:
        raise ToolError("its header needs a name of up to 64 letters, digits and hyphens")
    return _described(name, description, folder, top, fields)


def _command(file: Path, name: str, top: Path | None) -> Skill:
    folder = root_of(str(file.parent))
    document = split_header(_text(folder / file.name, top))
    fields = document.fields()
    if not document.body.strip():
        raise ToolError("it has no text")
    if (usable := _usable_name([name])) is None:
        raise ToolError("give it a name of up to 64 letters, digits and hyphens")
    description = fields.get("description")
    if not isinstance(description, str) or not description.strip():
        description = document.body.strip().partition("\n")[0].lstrip("# ")
        fields["disable-model-invocation"] = "true"  # it has not been told when to use this
    return _described(usable, description, folder, top, fields)._replace(file_name=file.name)


def _usable_name(choices: list[object]) -> str | None:
    names = [each for each in choices if isinstance(each, str)]
    names += ["-".join(each.lower().split()) for each in names]
    return next(filter(_NAME.fullmatch, names), None)


def _described(
    name: str, description: str, folder: Path, top: Path | None, fields: dict[str, Any]
) -> Skill:
    hint = fields.get("argument-hint", "")
    if isinstance(hint, list):  # to YAML, [file] is a list
        hint = f"[{', '.join(map(str, hint))}]"
    return Skill(
        name,
        printable(" ".join(description.split())),
        folder,
        top,
        is_for_model=str(fields.get("disable-model-invocation")).lower() not in ("true", "yes"),
        is_for_person=str(fields.get("user-invocable")).lower() not in ("false", "no"),
        argument_hint=printable(" ".join(str(hint).split())),
        argument_names=tuple(re.findall(r"[A-Za-z_]\w*", str(fields.get("arguments", "")))),
        unused_fields=tuple(printable(str(key)) for key in fields if key not in _USED_FIELDS),
    )


def _text(named: Path, top: Path | None) -> str:
    _refuse_if_astray(named.parent, top)
    file = Path(os.path.realpath(named))
    if top:
        _refuse_if_astray(file, top)
    if not os.path.lexists(named):
        raise ToolError(f"it has no file named {named.name}, in just those capitals")
    if file.suffix.lower() != ".md":
        raise ToolError(f"its {named.name} is a link to another kind of file")
    try:
        return read_settings_text(file)
    except ToolError as problem:
        raise ToolError(f"its {named.name} {problem}") from None


def _refuse_if_astray(path: Path, top: Path | None) -> None:
    """A stranger's skill could be a link to any folder of the user's."""
    if top is None and _is_too_wide(path):
        raise ToolError("it is a link to a folder that holds much else")
    if top is not None:
        try:
            resolve(str(top), str(path), "read")
        except ToolError:
            raise ToolError("it is a link that leads out of the project, or to a secret") from None


def _is_too_wide(path: Path) -> bool:
    return is_too_wide(path) or root_of(str(config_folder())).is_relative_to(root_of(str(path)))
