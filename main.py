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
    from session.task import Task


def main(words: list[str] | None = None) -> int:
    """Return the exit code: 0 for an answer, 1 for none, 2 for wrong arguments, 130 for Ctrl-C."""
    words = sys.argv[1:] if words is None else words
    console = Console(as_json="--json" in words)
    try:
        arguments = parse_arguments(words)

        from cli.start import start

        # This finds the key and the workspace, and calls run_agent for each prompt.
        return start(arguments, console, run_agent)
    except (Exception, KeyboardInterrupt) as failure:
        return console.fail(failure)


def run_agent(client: "Backend", task: "Task", prompt: str | None) -> str:
    """Take turns until the model answers. With no prompt, go on from where the run stopped."""
    # The SDK takes half a second to load, so only a command that needs it imports it.
    from google.genai import types

    from agent import generate_content

    messages = task.run.transcript.messages  # empty, unless there were earlier prompts
    if prompt is not None:
        messages.append(types.Content(role="user", parts=[types.Part(text=prompt)]))

    limit = task.max_iterations
    for _ in range(limit):
        answer = generate_content(client, messages, run=task.run)
        if answer is not None and task.is_done():
            return answer
    raise Stop(
        f"agent did not produce a final response within {limit} iterations.", "max_iterations"
    )


if __name__ == "__main__":
    sys.exit(main())
