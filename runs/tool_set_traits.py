"""What sets the tool sets apart, besides their tools. It is known before the SDK is loaded."""

from typing import NamedTuple


class Traits(NamedTuple):
    is_for_machine: bool = False  # it looks at the machine and its runbooks, and changes nothing
    knows_project: bool = False  # the model gets an outline, instructions and skills
    takes_other_names: bool = False  # of arguments, as other agents call them
    reads_images: bool = False
    numbers_lines: bool = False  # of what it reads. It also reads more at once, and PDFs
    has_long_tasks: bool = False  # it gets more turns, and a warning before the last


TRAITS = {
    "classic": Traits(),
    "full": Traits(
        knows_project=True,
        takes_other_names=True,
        reads_images=True,
        numbers_lines=True,
        has_long_tasks=True,
    ),
    "ops": Traits(is_for_machine=True),
}
