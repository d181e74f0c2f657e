"""A conversation on a terminal: one prompt after another, in one run."""

import contextlib
import sys

from cli import saved_runs
from cli.console import Console
from cli.prompt_input import checked_prompt
from cli.terminal.display import describe_usage
from runs.printing import show
from runs.saved.recovery import open_run
from runs.session import Loop, Session

_HELP = """\
Type a task, or one of these:
  /diff    show what the latest prompt changed
  /undo    take that back
  /usage   show the requests and tokens spent
  /help    show this
  /exit    leave (or Ctrl-D); --continue comes back here
Ctrl-C stops the current prompt and keeps the conversation."""


def converse(session: Session, loop: Loop, console: Console) -> int:
    with contextlib.suppress(ImportError):  # Windows has none, and edits lines by itself
        import readline

        readline.parse_and_bind("set enable-bracketed-paste on")  # pasted lines stay one prompt
    show(
        f"Corral, with {session.model} in {session.state.root}. /help lists the commands.",
        sys.stderr,
    )
    while True:
        try:
            line = input("> ").strip()
        except KeyboardInterrupt:
            show("")
            continue
        except EOFError:
            show("")
            return 0
        if line in ("/exit", "/quit"):
            return 0
        try:
            if line.startswith("/") and line[1:].isalpha():
                _command(line, session, console)
            elif line:
                code = console.finish(session.work(checked_prompt(line), loop))
                if session.last_prompt and session.last_prompt.status == "terminated":
                    return code
        except (Exception, KeyboardInterrupt) as failure:
            console.fail(failure)


def _command(name: str, session: Session, console: Console) -> None:
    state = session.state
    if name in ("/diff", "/undo"):
        prompt = open_run(state, session.journal, console.events).latest_changing()
        if prompt is None:
            show("No prompt of this conversation has changed a file.")
        elif name == "/diff":
            console.finish(saved_runs.show_diff(state, [prompt], console))
        else:
            console.finish(saved_runs.take_back(state, session.journal, [prompt], console))
    elif name == "/usage":
        show(describe_usage(session.usage))
    else:
        show(_HELP if name == "/help" else f"There is no {name}. /help lists the commands.")
