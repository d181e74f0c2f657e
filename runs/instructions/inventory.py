"""Lists the instructions, rules, skills and commands that a run here would use, for --doctor."""

from pathlib import Path

from runs.instructions.agents_md import Instructions
from runs.instructions.instruction_files import users_files
from runs.instructions.skills import Skills
from runs.instructions.skills_on_disk import find_skills
from workspace.file_rules import NO_RULES, FileRules
from workspace.paths import resolve
from workspace.secrets.masking import Masker
from workspace.wording import printable


def describe_instructions(root: Path, rules: FileRules = NO_RULES) -> list[str]:
    passed_over: list[str] = []
    instructions = Instructions(root, Masker(), passed_over.append, rules)
    text = instructions.standing(None, lambda path: resolve(str(root), str(path), "read"))
    files = instructions.files
    used = list(instructions.in_every_request.values())
    for file in users_files():
        if file.is_file() and not any(file.samefile(each) for each in used):
            files.pass_over(file, "only the first of your own instruction files is used")

    lines = [files.name(file) for file in used]
    lines += [
        f"{files.name(rule.file)}, once a file that fits its paths is touched"
        for rule in instructions.waiting_rules
    ]
    if text:
        lines.append(f"They add {len(text.encode()):,} bytes to each request.")
    return lines + list(dict.fromkeys(passed_over))


def describe_skills(root: Path, rules: FileRules = NO_RULES) -> list[str]:
    found = find_skills(root, rules)
    lines = []
    for skill in found.skills.values():
        line = f"/{skill.name}" if skill.is_command else skill.name
        line += f", in {printable(str(skill.place))}"
        if skill.unused_fields:
            line += f" (without its {', '.join(skill.unused_fields)})"
        lines.append(line)
    lines += [
        f"{printable(str(skill.place))} gives way to another of its name."
        for skill in found.overruled
    ]
    if size := len(Skills(found).catalogue(None, lines.append).encode()):
        lines.append(f"Their catalogue adds {size:,} bytes to each request.")
    return lines + found.notices
