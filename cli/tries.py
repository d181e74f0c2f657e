"""--tries: takes a failed try back and starts a new run, until the check passes."""

import contextlib
from collections.abc import Iterator

from check import model_texts
from runs.events import End
from runs.saved.store import StoreError
from runs.stop import Stop
from session.session import Session
from undo.changes import Changes
from undo.describe import Describer
from workspace.wording import list_names

MAX_ACCOUNT_CHARS = 4000  # of each part of what a new try is told about an earlier one

# After any other ending, such as a limit on all tries or a server's fault, a new try cannot help.
_WORTH_A_NEW_TRY = ("check_failed", "max_iterations", "loop", "gave_up", "truncated", "context")


def tries(session: Session, prompt: str, most: int) -> Iterator[tuple[End, bool]]:
    """Each try's ending, and whether it was taken back. The last one's files stay."""
    earlier: list[End] = []
    accounts: list[str] = []
    asks_to_go_on = session.asks_to_go_on
    while True:
        is_last = len(earlier) + 1 == most
        session.asks_to_go_on = asks_to_go_on and is_last
        if accounts:
            news = model_texts.NEW_TRY.format(number=len(earlier) + 1, tries="\n\n".join(accounts))
            session.run.transcript.post(news)
        end = session.prompt(prompt, earlier_tries=earlier)
        if is_last or end.check_passed or end.status not in _WORTH_A_NEW_TRY:
            break
        accounts.append(_account_of(session, end, len(earlier) + 1))
        if obstacle := _spent_limit(session) or _take_back(session, end):
            end.warnings.append(f"There is no further try: {obstacle}")
            break
        earlier.append(end)
        yield end, True
        session.close()
    yield end, False


def _account_of(session: Session, end: End, number: int) -> str:
    """What that try did, and why it failed."""
    saved = session.saved()
    parts = [model_texts.EARLIER_TRY.format(number=number, error=end.error)]
    with contextlib.suppress(StoreError):
        changes = [each for each in saved.prompts[-1].effects.sorted_out()[0] if not each.is_folder]
        diffs = Describer(session.state.store, session.masker).diffs(changes)
        if diff := "".join(text for _, text in diffs):
            parts.append(model_texts.ITS_CHANGES.format(diff=_shortened(diff)))
    latest = {each["command"]: each for each in saved.records if each["type"] == "check"}
    if output := "\n".join(each["output"] for each in latest.values() if not each["passed"]):
        parts.append(model_texts.ITS_CHECK.format(output=_shortened(output)))
    return "\n".join(parts)


def _shortened(text: str) -> str:
    half = MAX_ACCOUNT_CHARS // 2
    if len(text) <= MAX_ACCOUNT_CHARS:
        return text
    return f"{text[:half]}\n[...{len(text) - 2 * half} characters left out...]\n{text[-half:]}"


def _spent_limit(session: Session) -> str:
    try:
        session.run.budget.check()
    except Stop as stop:
        return str(stop)
    return ""


def _take_back(session: Session, end: End) -> str:
    """Returns why that cannot be done, or "". A try that cannot go whole stays whole."""
    prompts = session.saved().prompts
    if obstacle := Changes(session.state, session.events).undo_wholly(session.journal, prompts):
        return obstacle
    effects = prompts[-1].effects
    if names := sorted(effects.unsure.intersection(end.changed_files) - effects.by_products()):
        end.warnings.append(
            "If you saved one of these while a command ran, "
            f"--redo {end.run} --only FILE brings it back: {list_names(names)}."
        )
    return ""
