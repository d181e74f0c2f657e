"""What a turn and its tools are handed. With the defaults, they are the plain agent."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import config
from runs.chores import Chores
from runs.conversation import Conversation
from runs.events import Events
from runs.limits import Budget
from runs.printing import print_trace
from runs.seen import Seen
from runs.task import Task
from runs.tool_result import ToolResult
from runs.tool_set_traits import TRAITS, Traits
from runs.transcript import Transcript
from runs.window import Window
from sandbox.commands import Commands
from workspace.errors import Closed
from workspace.file_rules import FileRules
from workspace.gate import Access, Gate, Ruling
from workspace.paths import resolve, resolve_to_read, root_of
from workspace.secrets.masking import Masker
from workspace.wording import list_names

Act = Callable[[dict[str, Any], Ruling | None], ToolResult]  # runs a tool with these arguments
# Is given a tool's name and its arguments. A session puts its rules and hooks here.
AroundCall = Callable[[str, dict[str, Any], Act], ToolResult]


class Run:
    """It lasts for one saved run, and has one conversation and one task at a time."""

    def __init__(
        self,
        masker: Masker,
        events: Events,
        working_directory: str | None = None,
        *,
        gate: Gate | None = None,
        scripts: Commands | None = None,
        conversation: Conversation | None = None,
        read_only: bool = False,
        stream: bool = False,
        around_call: AroundCall = lambda tool, args, act: act(args, None),
    ) -> None:
        self.masker = masker
        self.events = events
        self.working_directory = working_directory or config.WORKING_DIR
        self.gate = gate or Gate()
        self.scripts = scripts or Commands()
        self.conversation = conversation or Conversation(events, self.working_directory)
        self.task = Task()
        self.chores = Chores()
        self.read_only = read_only
        self.stream = stream
        self.around_call = around_call
        self._named_secrets: set[str] = set()

    @property
    def budget(self) -> Budget:
        return self.task.budget

    @property
    def transcript(self) -> Transcript:
        return self.conversation.transcript

    @property
    def seen(self) -> Seen:
        return self.transcript.seen

    @property
    def window(self) -> Window:
        return self.transcript.window

    @property
    def file_rules(self) -> FileRules:
        return self.scripts.options.file_rules

    @property
    def traits(self) -> Traits:
        return TRAITS[self.conversation.tools]

    def deliver(self) -> bool:
        """Add the notes and the person's lines that are waiting. Returns whether any were."""
        return self.transcript.deliver(self.task.introduce)

    def accepts(self, answer: str) -> bool:
        """Whether the answer ends the task. If not, the messages now end with the reason."""
        if self.deliver():
            return False
        for judge in self.task.judges:
            if (objection := judge.objection(answer)) is not None:
                self.transcript.add_text(objection)
                self.task.repeats.note_objection(judge.name, objection)
                self.task.check_limits()
                return False
        return True

    def locate(self, directory: str, path: str, action: str, may_ask: bool = True) -> Path:
        """As `resolve`, for a tool that only reads. It also sees what the person has opened."""
        places = self.scripts.saved_outputs
        if self.traits.knows_project:
            places += self.scripts.places_for_file_tools(root_of(directory))
            in_tmp = self.scripts.in_shared_tmp(root_of(directory), path)
            # A file of the real /tmp can still be asked for.
            if in_tmp and (Path(*in_tmp).exists() or not Path(path).exists()):
                return resolve(*in_tmp, action)
        try:
            return resolve_to_read(directory, path, action, places, self.file_rules)
        except Closed as closed:
            wanted = Access("read", str(closed.place))
            if may_ask and self.traits.knows_project and self.gate.approve_access(wanted):
                return closed.place
            raise

    def place_to_write(self, directory: str, path: str) -> tuple[str, str, Gate]:
        """The folder that a write must stay in, the path from there, and the gate to pass."""
        root = root_of(directory)
        if self.traits.knows_project and (in_tmp := self.scripts.in_shared_tmp(root, path)):
            return *in_tmp, Gate()  # it ends with the run, so there is nothing to approve or undo
        return directory, path, self.gate

    def instructions_for(self, path: Path) -> str:
        """Those of the folders down to `path` that the model has not been given yet."""
        instructions = self.conversation.instructions
        if not (self.traits.knows_project and path.is_relative_to(instructions.root)):
            return ""
        return "".join(instructions.on_the_way_to(path, self.transcript, self.locate_import))

    def locate_import(self, path: Path) -> Path:
        """An instruction file brings in only what the model could read itself."""
        return self.locate(self.working_directory, str(path), "read")

    def mask_for_model(self, text: str) -> str:
        """Mask the text, and tell the person of each secret the first time that it is held back."""
        self.masker.refresh()
        masked = self.masker.mask(text)
        names = [name for name in self.masker.names_in(masked) if name not in self._named_secrets]
        if names:
            self._named_secrets.update(names)
            self.events.notice(f"Masked, so the model does not see it: {list_names(names)}.")
        return masked

    def warn_of_images(self) -> None:
        self.events.notice_once(
            "Masking cannot see into an image, so a secret in one reaches the model."
        )


def plain_run(verbose: bool = False) -> Run:
    """For a function of the module API that is called by itself."""
    masker = Masker()
    return Run(masker, Events(masker, partial(print_trace, verbose=verbose)))
