"""What the model is told besides the task: facts about the workspace, and news of an undo."""

from google.genai import types

import prompts
from runs.run import Run
from runs.saved.loading import SavedRun
from workspace.ops.runbooks import runbook_list
from workspace.paths import list_names
from workspace.search.outline import agents_md, outline
from workspace.undo.entries import changed_files


def briefing(run: Run) -> str:
    """What follows the tool set's system prompt."""
    text = ""
    if run.tools == "ops":
        text += prompts.RUNBOOKS.format(names=runbook_list(run.working_directory))
    elif run.read_only:
        text += prompts.READ_ONLY
    if run.tools == "full":
        text += prompts.OUTLINE.format(outline=outline(run.working_directory))
        if notes := agents_md(run.working_directory, run.masker):
            text += prompts.AGENTS_MD.format(text=notes)
    return run.masker.mask(text)


def opening_notes(run: Run, prompt: str, is_first: bool) -> str:
    """A message that goes just before the person's prompt, or ""."""
    return ""


def restore_briefing(run: Run, history: list[types.Content]) -> None:
    """Take note of what a resumed run has already been told."""


def news_of_undo(saved: SavedRun) -> str:
    """The undos and redos since the model's last prompt."""
    news: list[str] = []
    for record in saved.records:
        if record["type"] == "prompt":
            news = []
        elif record["type"] in ("undo", "redo"):
            files = list_names(changed_files(record["changes"]))
            wording = prompts.UNDONE if record["type"] == "undo" else prompts.REDONE
            news.append(wording.format(files=files or "some folders"))
    return "\n".join(news)
