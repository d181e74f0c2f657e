"""What the model is told besides the task: facts about the workspace, and news of an undo."""

from typing import NamedTuple

import config
import prompts
from runs.run import Run
from runs.saved.loading import SavedRun
from session.attachments import Attachments
from session.called_skill import notes_of_skill
from workspace.files.images import Image
from workspace.files.kinds import main_language
from workspace.ops.runbooks import runbook_list
from workspace.paths import root_of
from workspace.search.outline import outline, project_files
from workspace.wording import list_names


class Notes(NamedTuple):
    text: str
    images: list[Image]


def briefing(run: Run) -> str:
    """What follows the tool set's system prompt. It must not change as the model works, or
    providers' caches would miss, so the outline is not part of it.
    """
    text = ""
    if run.traits.is_for_machine:
        text += prompts.RUNBOOKS.format(names=runbook_list(run.working_directory))
    elif run.read_only:
        text += prompts.READ_ONLY
        if run.traits.knows_project and run.scripts.can_throw_away(root_of(run.working_directory)):
            text += prompts.THROWN_AWAY
    options = run.scripts.options
    is_open = options.allow_network or options.allow_host or options.sandbox == "off"
    if run.traits.knows_project and not is_open:
        text += prompts.NO_NETWORK
    if run.traits.knows_project:
        text += run.conversation.instructions.standing(run.window.limit, run.locate_import)
    text += run.conversation.skills.catalogue(run.window.limit, run.events.notice_once)
    return run.mask_for_model(text)


def own_words(prompt: str) -> str:
    """Without the text that was piped in, which is not the person's own."""
    return prompt.partition("\n<stdin>\n")[0]


def opening_notes(run: Run, prompt: str, is_first: bool, is_typed: bool = False) -> Notes:
    """For a message that goes just before the person's prompt."""
    run.mask_for_model(prompt)  # the person is told what was masked in it
    words = own_words(prompt)
    skill = notes_of_skill(run, words, _room(run, config.MAX_ATTACHED_BYTES, 1 / 2))
    attachments = Attachments(run, is_typed)
    notes = []
    attachments.add_mentioned(words, _room(run, config.MAX_ATTACHED_BYTES, 1 / 2))
    if run.traits.knows_project:
        root = root_of(run.working_directory)
        files = project_files(root, root, run.file_rules) if is_first else []
        room = _room(run, config.MAX_NAMED_FILES_BYTES, 1 / 4)
        if is_first:
            notes.append(_overview(run, files))
            attachments.add_tiny_project(files, min(room, config.MAX_TINY_PROJECT_BYTES))
        attachments.add_named(words, files, room)
    notes += [*attachments.notes, *skill]
    return Notes(run.mask_for_model("\n\n".join(filter(None, notes))), attachments.images)


def _overview(run: Run, files: list[str]) -> str:
    room = _room(run, config.MAX_OUTLINE_CHARS, 1 / 8)
    text = prompts.OUTLINE.format(outline=outline(files, room))
    if language := main_language(files):
        text += prompts.PROJECT_KIND.format(kind=language)
    return text.strip()


def _room(run: Run, most_bytes: int, bytes_per_token: float) -> int:
    """A budget, shrunk to suit a small context."""
    limit = run.window.limit
    return min(most_bytes, int(limit * bytes_per_token)) if limit else most_bytes


def news_of_undo(saved: SavedRun) -> str:
    """The undos and redos since the model's last prompt."""
    latest = saved.reversed_since
    news = [
        wording.format(files=list_names(files))
        for kind, wording in (("undo", prompts.UNDONE), ("redo", prompts.REDONE))
        if (files := [name for name in latest if latest[name] == kind])
    ]
    return "\n".join(news)
