"""Gives the model a catalogue of the skills, and a skill's instructions when it needs them."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import config
import prompts
from runs.instructions.arguments import TypedArguments
from runs.instructions.skills_on_disk import Found, Skill, document_of
from workspace.errors import ToolError
from workspace.secrets.masking import Masker
from workspace.wording import list_names

if TYPE_CHECKING:  # --doctor lists the skills without the SDK
    from runs.transcript import Transcript

_OWN_FOLDER = re.compile(r"\$\{CLAUDE_SKILL_DIR\}|\$CLAUDE_SKILL_DIR\b|\{baseDir\}")

OWN_PREFIX = "own:"  # /own:plan calls a skill whose name a built-in command has


class Called(NamedTuple):
    """A skill that the person has called with /NAME."""

    skill: Skill
    arguments: TypedArguments


@dataclass
class Skills:
    found: Found = field(default_factory=Found)

    def is_usable(self, transcript: "Transcript") -> bool:
        """Whether the model has any use for read_skill."""
        return any(_is_open(skill, transcript) for skill in self.found.skills.values())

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

    def for_model(self, name: str, transcript: "Transcript") -> Skill:
        skill = self.found.skills.get(name)
        if skill is None or not _is_open(skill, transcript):
            names = list_names([each.name for each in self._listed()])
            raise ToolError(f'There is no skill "{name}". The skills are: {names or "none"}')
        return skill

    def called_by(self, prompt: str) -> Called | None:
        """The skill of a prompt that starts with /NAME."""
        word, *rest = prompt.split(maxsplit=1) or [""]
        name = word[1:].removeprefix(OWN_PREFIX)
        skill = self.found.skills.get(name) if word[:1] == "/" else None
        if not (skill and skill.is_for_person):
            return None
        return Called(skill, TypedArguments("".join(rest).strip(), skill.argument_names))

    def instructions(
        self,
        skill: Skill,
        transcript: "Transcript",
        masker: Masker,
        tell: Callable[[str], None],
        arguments: TypedArguments | None = None,
    ) -> str:
        """From now on, no summary or cut takes them from the model."""
        limit = transcript.window.limit
        block = self._block(skill, limit, masker, tell, arguments)
        pinned = transcript.pinned
        if pinned.get(_pin_name(skill)) == block:
            return prompts.SKILL_GIVEN.format(name=skill.name)
        # What is pinned is in every request, so it must never fill the context.
        others = [name for name in pinned if name.startswith("skill ") and name != _pin_name(skill)]
        room = _room(limit, config.MAX_KEPT_SKILLS_CHARS) - len(block)
        while others and sum(len(pinned[name]) for name in others) > room:
            del pinned[oldest := others.pop(0)]
            tell(
                f"To make room for the skill {skill.name}, a summary may now replace the {oldest}."
            )
        transcript.pin(_pin_name(skill), block)
        return block

    def with_folder(self, skill: Skill, text: str) -> str:
        """With the skill's folder in place of the variables that stand for it."""
        return _OWN_FOLDER.sub(lambda _: _place(skill.folder, self.found.root), text)

    def _listed(self) -> list[Skill]:
        return [skill for skill in self.found.skills.values() if skill.is_for_model]

    def _block(
        self,
        skill: Skill,
        limit: int | None,
        masker: Masker,
        tell: Callable[[str], None],
        arguments: TypedArguments | None,
    ) -> str:
        _, body, first_line = document_of(skill)
        room = _room(limit, config.MAX_SKILL_CHARS)
        text, end = masker.mask_window(body, 0, room)
        if end < len(body):
            tell(f"The skill {skill.name} is long: the model gets {room:,} characters at first.")
            text += prompts.SKILL_CUT.format(line=first_line + body.count("\n", 0, end))
        folder = _place(skill.folder, self.found.root)
        text = self.with_folder(skill, text.strip())
        if arguments:
            text = arguments.fill(text)
        wording = prompts.COMMAND if skill.is_command else prompts.SKILL
        block = wording.format(name=skill.name, folder=folder, text=text)
        return masker.mask(block).encode(errors="backslashreplace").decode()


def _pin_name(skill: Skill) -> str:
    return f"skill {skill.name}"


def _is_open(skill: Skill, transcript: "Transcript") -> bool:
    """One that is hidden from the model opens once the person has called it."""
    return skill.is_for_model or _pin_name(skill) in transcript.pinned


def _room(context_tokens: int | None, most: int) -> int:
    """In characters: about a quarter of a small context."""
    return min(most, context_tokens or most)


def _place(folder: Path, root: Path) -> str:
    return Path(os.path.relpath(folder, root) if folder.is_relative_to(root) else folder).as_posix()


def _clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length].rsplit(" ", 1)[0] + "..."
