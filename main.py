"""Corral, a coding agent: its entry point and its loop. docs/how-it-works.md walks through it."""

import sys
from typing import TYPE_CHECKING

try:
    from cli.console import Console
    from cli.flags import parse_arguments
    from runs.stop import Stop
except KeyboardInterrupt:
    sys.exit(130)

if TYPE_CHECKING:
    from backends.protocol import Backend
    from runs.run import Run


def main(words: list[str] | None = None) -> int:
    """Return the exit code: 0 for an answer, 1 for none, 2 for wrong arguments, 130 for Ctrl-C."""
    words = sys.argv[1:] if words is None else words
    console = Console(as_json="--json" in words)
    try:
        arguments = parse_arguments(words)

        from cli.start import start

        # This opens a session, which makes the client and calls run_agent for each prompt.
        return start(arguments, console, run_agent)
    except (Exception, KeyboardInterrupt) as failure:
        return console.fail(failure)


def run_agent(client: "Backend", run: "Run", prompt: str | None) -> str:
    """Take turns until the model answers. With no prompt, go on from where the run stopped."""
    # The SDK takes half a second to load, so only a command that needs it imports it.
    from google.genai import types

    from agent import generate_content

    messages = run.transcript.messages  # empty, unless there were earlier prompts
    if prompt is not None:
        messages.append(types.Content(role="user", parts=[types.Part(text=prompt)]))

    while run.task.has_turns_left():  # MAX_ITERS of them, unless the person grants more
        answer = generate_content(client, messages, run=run)
        if answer is not None and run.accepts(answer):
            return answer
    limit = run.task.max_iterations
    raise Stop(
        f"agent did not produce a final response within {limit} iterations.", "max_iterations"
    )


if __name__ == "__main__":
    sys.exit(main())
