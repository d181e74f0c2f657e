"""Chooses a prompt's checks."""

from check.accepted_start import unaccepted_effects
from check.check import Check
from check.checker import Checker
from runs.asking import Asker
from runs.run import Run
from runs.saved.loading import SavedRun
from runs.settings import Settings
from undo.recorder import Recorder


def checker_for(
    goes_on: bool,
    saved: SavedRun,
    settings: Settings,
    run: Run,
    recorder: Recorder,
    ask: Asker | None,
) -> Checker | None:
    """A prompt that goes on keeps its checks, unless others are given."""
    record = saved.prompts[-1].check if saved.prompts else None
    if record and goes_on and settings.check is None:
        tests = settings.tests or record["tests"]
        settings = settings._replace(check=tuple(record["commands"]), tests=tests)
    if not settings.check:
        return None
    checks = [Check.parse(line, settings.folder) for line in dict.fromkeys(settings.check)]
    earlier = unaccepted_effects(recorder.state, saved, goes_on, run.events)
    return Checker(checks, run, recorder, ask, settings, earlier, goes_on)
