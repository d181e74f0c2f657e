"""Corral: a coding agent. This file holds its loop; docs/how-it-works.md walks through it."""

import sys
from typing import TYPE_CHECKING

from cli import flags
from cli.console import Console, ending_for
from runs.stop import Stop

# The SDK is slow to load, so all that needs it is imported where it is used.
if TYPE_CHECKING:
    from cli.session import Session


def run_agent(session: "Session") -> str:
    """Take turns until the model answers, and its answer passes the check if there is one."""
    from agent import generate_content

    verbose = session.options.verbose
    for _ in range(session.max_iterations):
        answer = generate_content(session.backend, session.messages, verbose, session.run)
        if answer is not None and session.check_passes():
            return answer

    problem = f"agent did not produce a final response within {session.max_iterations} iterations."
    if session.check_has_failed:
        raise Stop(f"{problem} The check still fails.", "check_failed")
    raise Stop(problem, "max_iterations")


def main(arguments: list[str] | None = None) -> int:
    """Returns the exit code: 0 an answer, 1 none, 2 wrong arguments, 130 interrupted."""
    arguments = sys.argv[1:] if arguments is None else arguments
    console = Console(as_json="--json" in arguments)  # for errors in the arguments themselves
    try:
        options = flags.parse(arguments)
        console = Console(options.json, options.verbose, options.quiet)
        if options.command:
            from cli.commands import run_command

            return console.finish(run_command(options, console))

        from cli.start import start

        return start(options, console, run_agent)
    except (Exception, KeyboardInterrupt) as failure:
        return console.finish(ending_for(failure))


if __name__ == "__main__":
    sys.exit(main())
