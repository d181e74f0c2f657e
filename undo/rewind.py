"""Takes a run back to before one of its prompts: its conversation, its files and git."""

import config
from runs.events import End, Report
from runs.saved.journal import Journal
from runs.saved.loading import Prompt, SavedRun
from runs.stop import Stop
from undo.changes import Changes, start_of
from undo.recovery import open_run
from workspace.wording import counted, list_names

PARTS = ("conversation", "files")


def list_prompts(saved: SavedRun) -> str:
    lines = []
    for prompt in saved.not_rewound():
        files = list_names(prompt.effects.names(), config.MAX_NAMES_IN_A_NOTICE)
        changed = f"changed {files or 'git'}" if prompt.has_changes else "changed nothing"
        if prompt.undone:
            changed += ", undone"
        lines.append(f"{prompt.number}. {start_of(prompt)} · {changed}")
    return "\n".join(lines)


def rewind(
    changes: Changes, journal: Journal, number: int, parts: tuple[str, ...] = PARTS
) -> tuple[End, Prompt]:
    """Returns how it went, and the first prompt that was taken back."""
    saved = open_run(changes.state, journal, changes.events)
    later = [prompt for prompt in saved.prompts if prompt.number >= number]
    if not later or number < 1:
        advice = (
            f"Give a number from 1 to {len(saved.prompts)}." if saved.prompts else "It has none."
        )
        raise Stop(f"run {saved.name} has no prompt {number}. {advice}", "usage")
    told = [each for each in saved.not_rewound() if each in later and "conversation" in parts]
    undone = [p for p in later if "files" in parts and p.has_changes and not p.undo_has_ended]
    if not (told or undone):
        return changes.nothing(f"Nothing is left to take back from prompt {number} on."), later[0]
    if later[0] not in (*saved.not_rewound(), *undone):
        listed = list_names([str(prompt.number) for prompt in saved.not_rewound()])
        raise Stop(f"prompt {number} was rewound already. Choose among {listed}.", "usage")
    # The files go first. After a kill in between, the model is told of an undo, as usual.
    end = changes.undo(journal, undone) if undone else End("ok")
    named = {place for prompt in undone for place in prompt.effects.outside}
    changes.name_outside([each for each in told if not named.issuperset(each.effects.outside)])
    if end.error and any(p.git for p in undone):
        now = open_run(changes.state, journal, changes.events).prompts
        if not all(p.undo_has_ended for p in now if p.number >= number and p.has_changes):
            end.error += " The conversation is as it was. Rewind again to finish."
            return end, later[0]
    if told:
        numbers = [prompt.number for prompt in undone]
        journal.append("rewind", durable=True, prompt=told[0].number, undone=numbers)
        text = f"Took {counted(len(told), 'prompt')} out of the conversation. A redo reverses that."
        data = {"rewound": [prompt.number for prompt in told], "prompt": told[0].text}
        changes.events.emit(Report(text, data))
    return end, (told or later)[0]
