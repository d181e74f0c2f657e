"""--show: a saved run as Markdown, to read or to paste into a review."""

from collections.abc import Iterator

from cli.console import Console
from cli.playback import saved_events
from cli.terminal import calls, closing
from runs import events
from runs.saved.loading import SavedRun, load
from runs.saved.state_folder import StateFolder
from runs.saved_usage import spending_of
from runs.stop import Stop
from session.setup.keys import Keys
from undo.describe import Describer
from undo.latest import last_run_with
from workspace.env_files import mask_workspace_secrets
from workspace.wording import fenced


def show_run(name: str | None, state: StateFolder, console: Console) -> events.End:
    path = state.find(name) if name else last_run_with("prompt", state)
    if path is None:
        raise Stop(f"there is no saved run to show in {state.root}.")
    masker = console.events.masker
    Keys(masker, console.events)  # the diffs come from the files, which are saved unmasked
    mask_workspace_secrets(state.root, masker)
    saved = load(path)
    blocks = [_heading(saved), *_blocks(saved_events(saved, Describer(state.store, masker)))]
    console.events.emit(events.Report("\n\n".join(blocks), {"markdown": saved.name}))
    return events.End("ok", run=saved.name)


def _heading(saved: SavedRun) -> str:
    spending = spending_of(saved)
    models = ", ".join(dict.fromkeys(prompt.model for prompt in saved.prompts))
    usage = closing.describe_usage(spending.counts(), ",")
    return f"# Run {saved.name}\n\n{models}: {usage}, {closing.describe_cost(spending.cost)}"


def _blocks(played: Iterator[events.Event]) -> Iterator[str]:
    call = events.Call("", {}, None)
    diffs: list[str] = []  # they come before their call's result, and are shown after it
    for event in played:
        match event:
            case events.Start(prompt):
                yield f"## Prompt\n\n{_quoted(prompt or '')}"
            case events.Steered(text):
                yield _quoted(text)
            case events.Replied(text) if text.strip():
                yield text.strip()
            case events.Call():
                call = event
            case events.Changed(_, diff):
                diffs.append(fenced(diff, "diff"))
                continue
            case events.Result():
                yield from _call(call, event)
            case events.Checked(command, passed, output):
                yield f"**Check** ({'passed' if passed else 'failed'})"
                yield fenced(f"$ {command}\n{output}", "console")
            case events.Notice(text):
                yield f"*{text}*"
        yield from diffs
        diffs.clear()


def _call(call: events.Call, result: events.Result) -> Iterator[str]:
    """What a read returned is left out, as the reader has the files."""
    verb, subject = calls.action(call.name, call.args)
    outcome = calls.outcome(call.kind, result.result)
    summary = f" ({outcome.summary})" if outcome.summary else ""
    if call.kind == "execute":
        yield f"**{verb}**{summary}"
        yield fenced(f"$ {subject}\n{result.result.text}", "console")
        return
    subject = " ".join(subject.split())
    yield f"**{verb}** {_as_code(subject)}{summary}"
    if outcome.has_failed or call.kind == "other":
        yield fenced(result.result.text)


def _as_code(text: str) -> str:
    return f"`` {text.replace('``', '` `')} ``" if "`" in text else f"`{text or '.'}`"


def _quoted(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines())
