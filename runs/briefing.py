"""What the model is told besides the task: facts about the workspace, and news of an undo."""

import prompts
from runs.check.check import Check
from runs.run import Run
from runs.saved.loading import SavedRun
from workspace.ops.runbooks import runbook_list
from workspace.paths import list_names
from workspace.search.outline import agents_md, outline
from workspace.undo.entries import changed_files


def briefing(run: Run, check: Check | None) -> str:
    text = ""
    if run.tools == "ops":
        text += prompts.RUNBOOKS.format(names=runbook_list(run.working_directory))
    elif run.read_only:
        text += prompts.READ_ONLY
    if run.tools == "full":
        text += prompts.OUTLINE.format(outline=outline(run.working_directory))
        if notes := agents_md(run.working_directory, run.masker):
            text += prompts.AGENTS_MD.format(text=notes)
    if check:
        text += prompts.CHECK.format(command=check.command)
    return run.masker.mask(text)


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
