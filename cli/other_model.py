"""With no Gemini key, offers the model of another maker whose key is set."""

from cli.console import Console
from cli.settings_file import settings_path
from runs.asking import Question
from runs.events import Events
from runs.settings import Settings
from runs.stop import Stop
from session.setup.keys import MODEL, Keys
from session.setup.models import other_makers
from workspace.secrets.masking import Masker


def offer_other_model(stop: Stop, settings: Settings, console: Console) -> str | None:
    """The model that the person has accepted. Nobody who named a model or a back end is asked."""
    if stop.status != "no_key" or not (console.asker and console.can_converse):
        return None
    masker = Masker()
    keys = Keys(masker, Events(masker))  # its notices have been shown
    if settings.model or keys.has(MODEL) or "backend" in settings.sources:
        return None
    for kind in other_makers(keys):
        key = keys.get(kind.key_name or "")
        assert key
        text = f"There is no Gemini key, but {key.source} has {kind.key_name}. Use {kind.model}?"
        if console.asker(Question(text, offers_always=False, takes_reason=False)).allowed:
            console.events.notice(
                f'To skip this question, put model = "{kind.model}" in {settings_path()}'
            )
            return kind.model
    return None
