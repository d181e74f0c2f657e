"""Refuses settings that cannot work, before a request is spent."""

from runs.check.check import Check
from runs.settings import Settings


def refuse_bad_options(settings: Settings) -> None:
    if settings.check:
        Check.parse(settings.check, settings.workspace)
