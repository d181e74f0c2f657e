"""The collaborators that a run adds to a turn. The defaults give the plain agent."""

from dataclasses import dataclass, field
from functools import partial

import config
import prompts
from runs.budget import Budget
from runs.events import Events
from runs.repeats import Repeats
from runs.seen import Seen
from runs.trace import print_trace
from workspace.entries import Change
from workspace.gate import Gate
from workspace.masking import Masker
from workspace.scripts import Scripts


@dataclass
class Run:
    masker: Masker
    events: Events
    working_directory: str = field(default_factory=lambda: config.WORKING_DIR)
    tools: str = "classic"
    read_only: bool = False
    system_prompt: str = field(default_factory=lambda: prompts.system_prompt)
    stream: bool = False
    gate: Gate = field(default_factory=Gate)
    scripts: Scripts = field(default_factory=Scripts)
    budget: Budget = field(default_factory=Budget)
    repeats: Repeats = field(default_factory=Repeats)
    changes: list[Change] = field(default_factory=list)
    seen: Seen | None = None  # None: write_file overwrites


def plain_run(verbose: bool = False) -> Run:
    """For a function of the module API that is called by itself."""
    masker = Masker()
    return Run(masker, Events(masker, partial(print_trace, verbose=verbose)))
