"""A resumed run keeps --hide and --approve ask. Forgetting to repeat them must expose nothing."""

from collections.abc import Callable

from runs.saved.loading import Record, SavedRun
from runs.settings import FLAG, Settings
from workspace.file_rules import rule_for_glob
from workspace.paths import root_of
from workspace.quoting import command_of


def kept_safeguards(settings: Settings) -> Record:
    """For a prompt's record. Patterns from a file are not kept, as the file is read again."""
    hide = list(settings.hide) if settings.sources.get("hide") == FLAG else []
    return {"hide": hide, "approve": settings.approve}


def with_safeguards_of(
    saved: SavedRun, settings: Settings, can_ask: bool, tell: Callable[[str], None]
) -> Settings:
    last = next((each for each in reversed(saved.records) if each["type"] == "prompt"), {})
    given = kept_safeguards(settings)["hide"]
    flags = []
    if missing := [str(glob) for glob in last.get("hide") or () if glob not in given]:
        root = root_of(settings.workspace)
        added = (rule_for_glob(glob, root, f"--hide {glob}") for glob in missing)
        rules = settings.file_rules
        settings = settings._replace(
            hide=(*given, *missing),
            file_rules=rules._replace(rules=(*rules.rules, *added)),
            sources={**settings.sources, "hide": FLAG},
        )
        flags += [word for glob in missing for word in ("--hide", glob)]
    is_open_choice = settings.approve == "auto" and settings.sources.get("approve") != FLAG
    if last.get("approve") == "ask" and can_ask and is_open_choice:
        settings = settings._replace(approve="ask")
        flags += ["--approve", "ask"]
    if flags:
        tell(f"This run keeps its {command_of(flags)}.")
    return settings
