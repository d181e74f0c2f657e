"""Plays a saved run back as events, for an editor to draw again or for --show."""

from collections.abc import Iterator

import config
from runs import events
from runs.origin import Origin
from runs.saved.effects import Effects
from runs.saved.loading import SavedRun
from runs.saved.messages import Record
from undo.describe import Describer

_REVERSALS = {"undo": "Undid", "redo": "Redid"}


def saved_events(saved: SavedRun, describer: Describer) -> Iterator[events.Event]:
    """A Start event stands for each prompt that the person sent."""
    header = saved.records[0]
    calls: list[Record] = []  # of the latest reply, and still without a result
    messages = saved.conversation.messages
    replies = {id(each.records[0]): each for each in messages if each.origin is Origin.MODEL}
    typed = (each for each in messages if each.origin is Origin.PERSON and each.records)
    lines_typed = {id(each.records[0]): each for each in typed}  # in mid-prompt
    effects = Effects()  # since the latest result

    def changes() -> Iterator[events.Event]:
        nonlocal effects
        shown = effects.sorted_out()[0]
        has = describer.store.has
        # A prompt's middle versions are not kept, so those changes are shown with the next one.
        effects = Effects(
            [c for c in shown if c.after and c.after.kind == "file" and not has(c.after.data)]
        )
        files = [c for c in shown if not (c.is_folder or c.is_uncovered or c in effects.changes)]
        for path, diff in describer.diffs(files, config.MAX_SCRIPT_DIFFS):
            yield events.Changed(path, diff)

    standing = [prompt.number for prompt in saved.not_rewound()]
    is_shown = False
    for record in saved.records:
        is_shown = record["number"] in standing if record["type"] == "prompt" else is_shown
        match record["type"] if is_shown else None:
            case "prompt" if not record.get("resumed"):
                yield from changes()
                yield events.End("ok")
                place = (saved.name, header["workspace"], record["model"], header["tools"])
                yield events.Start(record["text"], *place)
            case "message" if reply := replies.get(id(record)):
                yield events.Replied(reply.text, "", 0, 0)
                calls = reply.calls
            case "message" if steered := lines_typed.get(id(record)):
                yield events.Steered(steered.text)
            case "write" | "script_end":
                effects.add(Effects(record["changes"], ignored=set(record.get("ignored", ()))))
            case "result" if calls:
                name = record["name"]
                arguments = calls.pop(0).get("args", {})
                yield events.Call(name, arguments, None, record["kind"])
                yield from changes()
                how = record["failed"], record.get("exit_code"), record["summary"]
                yield events.Result(name, record["response"], None, *how)
            case "check":
                yield events.Checked(record["command"], record["passed"], record["output"])
                yield from changes()
            case "end" if record.get("error"):
                yield events.Notice(record["error"])
            case "reversed":
                numbers = ", ".join(map(str, record["prompts"]))
                yield events.Notice(
                    f"{_REVERSALS[record['kind']]} the changes of prompt {numbers}."
                )
    yield from changes()
    if saved.prompts and saved.prompts[-1].status != "answered":
        yield events.Notice("The last prompt did not finish. /continue goes on with it.")
    yield events.End("ok")
