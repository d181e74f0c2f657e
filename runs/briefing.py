"""What the model is told besides the task: the system prompt, and news of an undo."""

import prompts
from runs.check import Check
from runs.run import Run
from runs.saved import SavedRun
from workspace.entries import changed_files
from workspace.outline import agents_md, outline
from workspace.paths import list_names
from workspace.runbooks import runbook_list


def briefing(run: Run, check: Check | None) -> str:
    text = prompts.for_tools(run.tools)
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
