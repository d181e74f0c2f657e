"""One turn of the agent: ask the model, then run the tools that it asks for."""

from google import genai
from google.genai import types

from backends.gemini.backend import GeminiBackend
from backends.protocol import Backend
from call_function import call_function, tool_set
from runs.history import calls_in, text_of
from runs.run import Run, plain_run
from turns.ask import ask


def generate_content(
    client: genai.Client | Backend,
    messages: list[types.Content],
    verbose: bool = False,
    run: Run | None = None,
) -> str | None:
    """Extend `messages` by one turn. Return the answer, or None if the model called tools."""
    run = run or plain_run(verbose)
    backend = client if isinstance(client, Backend) else GeminiBackend(client)
    tools = tool_set(run)
    transcript = run.transcript
    transcript.messages = messages

    reply = ask(backend, tools.prompt, tools.schemas(run), run)
    transcript.add(reply)  # unchanged, with its ids and thought signatures
    if not calls_in(reply):
        return text_of(reply)

    try:
        for call in calls_in(reply):
            if transcript.steering():  # the person has typed a correction
                break
            transcript.add_response(call_function(call, verbose, run))
            run.task.check_limits()
    finally:  # even a skipped or interrupted call needs a response
        transcript.answer_open_calls()
    return None
