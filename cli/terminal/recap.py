"""Reminds a person who comes back to a run of where it stands."""

import sys

import config
from cli.terminal.markdown import render
from cli.terminal.styles import paint
from cli.terminal.wrapping import columns, prose, wrapped
from runs.origin import Origin
from runs.saved.entries import changed_files
from runs.saved.loading import SavedRun
from workspace.wording import counted, list_names

RECAP_PROMPTS = 3  # shown on coming back to a conversation
RECAP_ANSWER_LINES = 12
_PROMPT_ROWS = 2


def recap(saved: SavedRun) -> list[str]:
    """Painted lines: the last prompts with what came of them, and the last answer."""
    prompts = saved.not_rewound()
    lines = prose(f"Back in run {saved.name}, after {counted(len(prompts), 'prompt')}.", "dim")
    for prompt in prompts[-RECAP_PROMPTS:]:
        rows = wrapped(f"You: {prompt.text}", columns(), "  ", _PROMPT_ROWS)
        lines += [paint(row, "bold", sys.stdout) for row in rows]
        facts = ["cancelled" if prompt.status == "interrupted" else prompt.status.replace("_", " ")]
        if files := changed_files(prompt.changes):
            facts.append(f"changed {list_names(files, config.MAX_NAMES_IN_A_NOTICE)}")
        lines += prose("  " + " · ".join(facts + ["undone"] * prompt.undone), "dim")
    if prompts and prompts[-1] is saved.prompts[-1] and prompts[-1].status != "answered":
        return lines + prose(
            "The last prompt did not finish. /continue goes on with it.", "warning"
        )
    messages = saved.conversation.messages
    answer = render(next((m.text for m in reversed(messages) if m.origin is Origin.MODEL), ""))
    if (more := len(answer) - RECAP_ANSWER_LINES) > 1:
        answer[-more:] = prose(f"… {counted(more, 'more line')}", "dim")
    return [*lines, "", *answer] if answer else lines
