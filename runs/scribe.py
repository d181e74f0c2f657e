"""The listener that saves a run's events in its journal."""

from runs.events import Checked, End, Event, Message, Result
from runs.journal import Journal
from runs.seen import Seen


def save_event(journal: Journal, seen: Seen, event: Event) -> None:
    if isinstance(event, Result):
        journal.append(event.type, **vars(event), seen=seen.take_unsaved())
    elif isinstance(event, Message | Checked):
        journal.append(event.type, **vars(event))
    elif isinstance(event, End):
        kept = ("status", "error", "model", "usage", "changed_files")
        journal.append(event.type, **{name: getattr(event, name) for name in kept})
