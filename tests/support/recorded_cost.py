"""What recorded runs would cost through --backend anthropic, with and without the cache.

    uv run tests/support/recorded_cost.py DATA [--each N] [--context-tokens N]

The model is scripted, and no command runs: both are played from the recording. The server is the
tests' mock, which caches by Anthropic's rules and counts four characters as a token. DATA is the
folder that docs/benchmarks.md describes.
"""

import argparse
import itertools
import os
import re
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from fake_anthropic import FakeAnthropic, message
from fake_server import Raw

import call_function
import main
from benchmarks.recorded import Data
from cli.flags import parse_arguments
from cli.settling import settle
from functions.run_command import schema_run_command
from runs.cost import cost_of
from session.session import Session


class Player(FakeAnthropic):
    def __init__(self, recording):
        super().__init__()
        self.turns_left, self.output, self.steps = [], "", [""] * 1000
        for turn, result in itertools.pairwise(recording.messages):
            parts = re.split(r"(?s)```bash\s*\n(.*?)\n```", turn["content"])
            if turn["role"] == "assistant" and len(parts) == 3:  # no other was run
                self.turns_left.append((parts[0], parts[1], result["content"]))

    def check(self, path, headers, body):
        """Checking every signature would take most of the time."""

    def render(self, path, body, step):
        blocks = [{"type": "text", "text": "Done." if "tools" in body else "A summary. " * 400}]
        if "tools" in body and self.turns_left:
            text, command, self.output = self.turns_left.pop(0)
            called = {
                "type": "tool_use",
                "id": f"toolu_{len(self.requests)}",
                "name": "run_command",
            }
            blocks = [{"type": "text", "text": text}, called | {"input": {"command": command}}]
        usage = self.prompt_usage(body) | {"output_tokens": len(str(blocks)) // 4}
        return Raw(message(*blocks, usage=usage))


def play(recording, flags):
    """How it ended, and the usage of each request."""
    server = Player(recording)
    call_function.function_map["run_command"] = lambda working_directory, command: server.output
    with tempfile.TemporaryDirectory() as state, tempfile.TemporaryDirectory() as workspace:
        os.environ["CORRAL_HOME"] = os.environ["XDG_CONFIG_HOME"] = state
        words = ["-C", workspace, "--max-iterations", "999", *server.flags, *flags]
        with Session(settle(parse_arguments(words)), main.run_agent) as session:
            ending = session.prompt(recording.task.problem).status, session.spending.usages
    server.close()
    return ending


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--each", type=int, default=5, help="runs of each project")
    options, flags = parser.parse_known_args()
    data = Data(options.data)
    call_function.available_functions.function_declarations.append(schema_run_command)
    projects = sorted({task.project for task in data.tasks.values()})
    recordings = (
        run for name in projects for run in itertools.islice(data.runs(name), options.each)
    )
    statuses, runs = zip(*(play(recording, flags) for recording in recordings), strict=True)

    def share(usages):
        return sum(each.cached for each in usages) / sum(each.prompt for each in usages)

    spent = [usage for run in runs for usage in run]
    uncached = [usage._replace(cached=0, cache_written=0) for usage in spent]
    shares = sorted(map(share, runs))
    print(f"{len(runs)} runs, {statuses.count('answered')} to their end; {len(spent)} requests")
    print(f"Read from the cache: {share(spent):.1%} of all prompt tokens")
    print(f"By run: median {statistics.median(shares):.1%}, least {shares[0]:.1%}")
    print(f"Runs under 90%: {sum(each < 0.9 for each in shares)}")
    for name, usages in (("With", spent), ("Without", uncached)):
        print(
            f"{name} the cache: ${cost_of(usages) / len(runs):.2f} a run, on {spent[0].models[0]}"
        )
