"""What the end of a prompt saves of its usage, and what a whole run has spent."""

from runs.cost import Usage
from runs.limits import Spending
from runs.saved.loading import Record, SavedRun

_CHANGE_THE_CONTEXT = ("end", "compact", "rewind", "rewind_reversed")


def usage_to_save(published: Record, spent: Spending, context_tokens: int) -> Record:
    """The prices are slow to load, so a run that did not need them saves what to price later."""
    saved = published | {"context_tokens": context_tokens}
    if published["cost_usd"] is None and spent.usages:
        saved["unpriced"] = [list(usage) for usage in spent.usages]
    return saved


def spending_of(saved: SavedRun) -> Spending:
    total = Spending()
    for record in saved.records:
        if record["type"] == "end":
            try:
                total.add(_spending_in(record.get("usage") or {}))
            except (TypeError, ValueError, AttributeError):
                raise saved.damage(f"at line {record['line_number']}") from None
    return total


def context_tokens_of(saved: SavedRun) -> int:
    """The size of the latest request, or 0 if the conversation has been cut back since."""
    records = (each for each in reversed(saved.records) if each["type"] in _CHANGE_THE_CONTEXT)
    usage = next(records, {}).get("usage") or {}
    return int(usage.get("context_tokens", 0))


def _spending_in(usage: Record) -> Spending:
    usages = []
    for row in usage.get("unpriced", ()):
        each = Usage(*row)
        usages.append(each._replace(models=tuple(each.models)))
    if not usages:
        counts = (int(usage.get(f"{kind}_tokens", 0)) for kind in ("prompt", "response", "cached"))
        prompt, response, cached = counts
        usages.append(Usage(prompt, response, cached, billed=usage.get("cost_usd")))
    return Spending(int(usage.get("requests", 0)), usages=usages)
