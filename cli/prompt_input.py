"""The prompt of a command line, with what is piped in."""

import contextlib
import os
import sys

import config
import prompts
from cli.flags import Arguments
from runs.events import Events
from runs.stop import Stop
from workspace.errors import ToolError
from workspace.files.text import decode, normalise


def prompt_text(arguments: Arguments, events: Events) -> str | None:
    if arguments.prompt is None:
        return None
    prompt = checked_prompt(_read_input().strip() if arguments.prompt == "-" else arguments.prompt)
    if not arguments.attaches_input:
        return prompt
    if not (text := _read_input().strip("\n")):
        events.notice("Standard input is empty, so nothing is attached.")
        return prompt
    return checked_prompt(prompts.ATTACHED_INPUT.format(prompt=prompt, text=text))


def checked_prompt(prompt: str) -> str:
    if not prompt.strip():
        raise Stop("the prompt is empty. Say what you want done.", "usage")
    if len(prompt) > config.MAX_PROMPT_CHARS:
        raise _too_long()
    return prompt.encode(errors="replace").decode()


def has_unread_input() -> bool:
    """Whether text waits in a pipe or a file on standard input. This neither reads nor waits."""
    with contextlib.suppress(OSError, ValueError):
        if sys.stdin.isatty():
            return False
        if sys.platform == "win32":
            import _winapi
            import msvcrt

            with contextlib.suppress(OSError):  # it may be a file
                return _winapi.PeekNamedPipe(msvcrt.get_osfhandle(sys.stdin.fileno()))[0] > 0
        elif not sys.stdin.seekable():
            import fcntl
            import termios

            return any(fcntl.ioctl(sys.stdin, termios.FIONREAD, bytes(4)))
        return os.fstat(sys.stdin.fileno()).st_size > sys.stdin.buffer.tell()
    return False


def _read_input() -> str:
    most_bytes = 4 * config.MAX_PROMPT_CHARS + 4  # four for each character, and a byte-order mark
    data = sys.stdin.buffer.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise _too_long()
    try:
        return normalise(decode(data)[0])
    except ToolError:
        raise Stop("standard input is not text. Send the prompt as text.", "usage") from None


def _too_long() -> Stop:
    limit = f"the prompt is over {config.MAX_PROMPT_CHARS} characters"
    return Stop(f"{limit}. Put the text in a file, and name that.", "usage")
