"""How a session puts a question to the person, be it on a terminal or in an editor."""

from collections.abc import Callable
from typing import NamedTuple


class Question(NamedTuple):
    """It is answered with yes or no."""

    text: str
    diff: str = ""  # to show first
    offers_always: bool = True  # "yes, for the rest of this run" is a third answer
    takes_reason: bool = True  # after a no, the model is told the person's reason
    always_for: str = ""  # what "always" covers, if that is not plain from the text
    offers_keeping: bool = False  # a yes or a no can be kept for the project


class Decision(NamedTuple):
    allowed: bool
    always: bool = False
    reason: str = ""
    is_kept: bool = False  # it holds for the project's later runs too


Asker = Callable[[Question], Decision]  # where nobody can be asked, there is no asker
