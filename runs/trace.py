"""The lines that a turn prints, with and without --verbose."""

import sys

from runs.events import Call, Event, Notice, Replied, Result, Start, Turn
from runs.screen import show


def print_trace(event: Event, verbose: bool) -> None:
    match event:
        case Notice(text):
            show(" ".join(text.splitlines()), sys.stderr)
        case Call(name, args):
            show(f" - Calling function: {name}")
            if verbose:
                show(f"Calling function: {name}({args})")
        case Start(prompt) if verbose and prompt:
            show(f"User prompt: {prompt}")
        case Turn(number) if verbose:
            show(f"Turn {number}")
        case Replied() if verbose:
            show(f"Prompt tokens: {event.prompt_tokens}\nResponse tokens: {event.response_tokens}")
        case Result(_, response) if verbose:
            show("-> " + "\n".join(response.values()).removesuffix("\n"))
