"""Gives the model a catalogue of the skills, and a skill's instructions when it needs them."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import config
import prompts
from runs.instructions.skills_on_disk import Found, Skill, body_of
from runs.window import Window
from workspace.errors import ToolError
from workspace.paths import list_names
from workspace.secrets.masking import Masker

_OWN_FOLDER = re.compile(r"\$\{CLAUDE_SKILL_DIR\}|\$CLAUDE_SKILL_DIR\b|\{baseDir\}")


@dataclass
class Skills:
    found: Found = field(default_factory=Found)
    _pinned: dict[str, str] = field(default_factory=dict)  # by name, the oldest first

    def names(self) -> list[str]:
        """Those that the person can call by /NAME."""
        return [name for name, skill in self.found.skills.items() if skill.is_for_person]

    def description(self, name: str) -> str:
        return self.found.skills[name].description

    def is_usable(self) -> bool:
        """Whether the model has any use for read_skill."""
        return bool(self._pinned or self._listed())

    def catalogue(self, context_tokens: int | None, tell: Callable[[str], None]) -> str:
        skills = self._listed()
        if not skills:
            return ""
        room = min(config.MAX_SKILL_CATALOGUE_CHARS, (context_tokens or 2**62) // 2)
        for length in (config.MAX_SKILL_DESCRIPTION_CHARS, 400, 200, 100, 50):
            lines = [f"- {each.name}: {_clipped(each.description, length)}\n" for each in skills]
            if len("".join(lines)) <= room:
                break
        if cut := [each.name for each in skills if len(each.description) > length]:
            names = list_names(cut, config.MAX_NAMES_IN_A_NOTICE)
            tell(f"The model gets only {length} characters of these skills' descriptions: {names}.")
        while len("".join(lines)) > room:
            lines.pop()
        if left_out := [each.name for each in skills[len(lines) :]]:
            names = list_names(left_out, config.MAX_NAMES_IN_A_NOTICE)
            tell(f"The model has no room to hear of these skills: {names}. /NAME still uses one.")
        return prompts.SKILLS.format(lines="".join(lines))

    def for_model(self, name: str) -> Skill:
        skill = self.found.skills.get(name)
        if skill is None or not (skill.is_for_model or name in self._pinned):
            names = list_names([each.name for each in self._listed()])
            raise ToolError(f'There is no skill "{name}". The skills are: {names or "none"}')
        return skill

    def called_by(self, prompt: str) -> Skill | None:
        """The skill of a prompt that starts with /NAME."""
        word = (prompt.split(maxsplit=1) or [""])[0]
        return self.found.skills[word[1:]] if word[:1] == "/" and word[1:] in self.names() else None

    def instructions(
        self, skill: Skill, window: Window, masker: Masker, tell: Callable[[str], None]
    ) -> str:
        """From now on, no summary or cut takes them from the model."""
        block = self._block(skill, window, masker, tell)
        if self._pinned.get(skill.name) == block:
            return prompts.SKILL_GIVEN.format(name=skill.name)
        self._pin(skill.name, block, window, tell)
        return block

    def restore(self, told: str, window: Window, masker: Masker) -> None:
        """Pin those that a resumed run was given. One that has changed is sent anew."""
        starts = {
            name: told.rfind(prompts.SKILL_START.format(name=name)) for name in self.found.skills
        }
        for name in sorted((name for name in starts if starts[name] >= 0), key=starts.__getitem__):
            try:
                block = self._block(self.found.skills[name], window, masker, _unsaid)
            except ToolError:
                continue
            if block in told:
                self._pin(name, block, window, _unsaid)

    def _listed(self) -> list[Skill]:
        return [skill for skill in self.found.skills.values() if skill.is_for_model]

    def _block(
        self, skill: Skill, window: Window, masker: Masker, tell: Callable[[str], None]
    ) -> str:
        (body, first_line), room = body_of(skill), _room(window, config.MAX_SKILL_CHARS)
        text, end = masker.mask_window(body, 0, room)
        if end < len(body):
            tell(f"The skill {skill.name} is long: the model gets {room:,} characters at first.")
            text += prompts.SKILL_CUT.format(line=first_line + body.count("\n", 0, end))
        folder = _place(skill.folder, self.found.root)
        text = _OWN_FOLDER.sub(lambda _: folder, text.strip())
        block = prompts.SKILL_START.format(name=skill.name)
        block += prompts.SKILL.format(folder=folder, text=text)
        return masker.mask(block).encode(errors="backslashreplace").decode()

    def _pin(self, name: str, block: str, window: Window, tell: Callable[[str], None]) -> None:
        if (earlier := self._pinned.pop(name, None)) in window.pinned:
            window.pinned.remove(earlier)
        # What is pinned is in every request, so it must never fill the context.
        room = _room(window, config.MAX_KEPT_SKILLS_CHARS)
        while self._pinned and len("".join([block, *self._pinned.values()])) > room:
            oldest = next(iter(self._pinned))
            window.pinned.remove(self._pinned.pop(oldest))
            tell(f"To make room for the skill {name}, a summary may now replace {oldest}.")
        self._pinned[name] = block
        window.pinned.append(block)


def _room(window: Window, most: int) -> int:
    """In characters: about a quarter of a small context."""
    return min(most, window.limit or most)


def _place(folder: Path, root: Path) -> str:
    return Path(os.path.relpath(folder, root) if folder.is_relative_to(root) else folder).as_posix()


def _clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length].rsplit(" ", 1)[0] + "..."


def _unsaid(text: str) -> None:
    """The person was told when it first happened."""
