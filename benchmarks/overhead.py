"""Corral's overhead beside its peers', against one scripted model. Linux only.

uv run -m benchmarks.overhead [--rounds N] [--no-peers]
"""

import argparse
import subprocess
import tempfile
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks import one_fix
from benchmarks.measuring import (
    CORRAL,
    Measurement,
    clean_environment,
    lay_out,
    measure,
    prepare,
    print_table,
    seconds_to_prompt,
)
from benchmarks.peers import CACHE, Agent, agents, enter_private_network
from benchmarks.scripted_server import ScriptedServer, Step

FILES = [f"f{number}.txt" for number in range(10)]
ROWS = {
    "start": "Start to first request, s",
    "answer": "Immediate answer, whole process, s",
    "reads": "Ten reads, whole process, s",
    "turn": "Per turn, ms",
    "memory": "Peak memory, MiB",
    "first": "First request, bytes",
    "sent": "All requests of ten reads, kB",
    "fix": "All requests of one fix, kB",
    "fix requests": "Requests for that fix",
}
COMMANDS = 10

Samples = dict[str, list[float]]


class Bench:
    def __init__(self, scratch: Path) -> None:
        self.server = ScriptedServer()
        self._scratch = scratch
        self.folder = scratch / "calculator"
        self.folder.mkdir()
        for name in FILES:
            (self.folder / name).write_text((f"marker-{name} and some words\n" * 200)[:5000])
        subprocess.run(["git", "init", "-q"], cwd=self.folder, check=True)

    def environment_of(self, agent: Agent) -> dict[str, str]:
        home = self._scratch / agent.name.replace(" ", "-")
        lay_out(home, agent.home_files)
        return clean_environment(home, self.server.url) | agent.environment

    def run(self, agent: Agent, steps: list[Step], *words: str) -> Measurement:
        self.server.play(steps)
        # With no flags, Corral works in ./calculator.
        folder = self._scratch if agent.command is CORRAL else self.folder
        return measure([*agent.command, *words], folder, self.environment_of(agent))

    def sample(self, agent: Agent, samples: Samples) -> None:
        server = self.server
        answer = self.run(agent, [agent.answer], "Say done.")
        samples["start"].append(server.times[0] - answer.started)
        samples["answer"].append(answer.seconds)
        samples["first"].append(server.sizes[0])
        reads = self.run(agent, [*map(agent.read, FILES), agent.answer], "Read the ten files.")
        if server.steps or not all(f"marker-{n}".encode() in server.last_request for n in FILES):
            raise RuntimeError(f"a file was not sent back: {server.last_request[-300:]!r}")
        samples["reads"].append(reads.seconds)
        samples["turn"].append((server.times[-1] - server.times[0]) * 1000 / len(FILES))
        samples["memory"].append(reads.mebibytes)
        samples["sent"].append(sum(server.sizes) / 1000)

    def sample_fix(self, agent: Agent, samples: Samples) -> None:
        """The step that shows the function is left out for an agent that sends it unasked."""
        path = self.folder / one_fix.FILE
        words = [one_fix.PROMPT, *agent.edit_flags]
        path.write_text(one_fix.SOURCE)
        show, change = one_fix.STEPS[agent.name]
        for before in ([], [show]):
            self.run(agent, [*before, agent.answer], *words)
            if one_fix.WRONG.encode() in self.server.last_request:
                break
        else:
            raise RuntimeError("it never showed the function")
        self.run(agent, [*before, change, agent.answer], *words)
        if path.read_text() != one_fix.SOURCE.replace(one_fix.WRONG, one_fix.RIGHT):
            raise RuntimeError(f"it did not make the fix: {self.server.last_request[-300:]!r}")
        path.unlink()
        samples["fix"].append(sum(self.server.sizes) / 1000)
        samples["fix requests"].append(len(self.server.sizes))

    def sample_corral_alone(self, corral: Agent, samples: Samples) -> None:
        write: Step = ("write_file", {"file_path": "new.txt", "content": "x"})
        self.run(corral, [write, "Done."], "Write.")
        for flag in ("--help", "--history", "--undo"):
            samples[flag].append(self.run(corral, [], flag).seconds)
        self.run(corral, ["Done."], "--tools", "full", "Say done.")
        samples["full"].append(self.server.sizes[0])
        samples["prompt"].append(
            seconds_to_prompt(corral.command, self.folder, self.environment_of(corral))
        )
        # No two are alike, or Corral would stop them as a loop.
        steps: list[Step] = [("run_command", {"command": f"true {n}"}) for n in range(COMMANDS)]
        for mode in ("require", "off"):
            self.run(corral, [*steps, "Done."], "-C", "calculator", "--sandbox", mode, "Run.")
            if self.server.last_request.count(b"No output produced") != COMMANDS:
                raise RuntimeError("the commands did not run")
            samples[mode] += [(b - a) * 1000 for a, b in pairwise(self.server.times)]


def shown(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 50 or value == int(value) else f"{value:.3g}"


def report(figures: dict[str, dict[str, float]]) -> None:
    rows = [[label, *(shown(f.get(key)) for f in figures.values())] for key, label in ROWS.items()]
    print_table([["", *figures], *rows])
    ours = figures.pop("Corral")
    plain = figures.pop("Plain loop")
    against_peers = (
        ("Ten reads / the fastest peer's", "reads"),
        ("Peak memory / the leanest peer's", "memory"),
        ("Bytes of one fix / the thriftiest peer's", "fix"),
    )
    results = [
        ("Ten reads / the plain loop's", ours["reads"] / plain["reads"]),
        *(
            (label, ours[key] / min(peer[key] for peer in figures.values()))
            for label, key in against_peers
            if figures
        ),
        *(
            (f"{label} / an immediate answer", ours[key] / ours["answer"])
            for label, key in (
                ("A conversation's prompt appears", "prompt"),
                *((f"`{flag}`", flag) for flag in ("--help", "--history", "--undo")),
            )
        ),
        ("First request of the full set, with its outline, bytes", ours["full"]),
        ("A confined `true` minus an unconfined one, ms", ours["require"] - ours["off"]),
    ]
    print_table([["Corral", "Measured"], *([label, shown(value)] for label, value in results)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    if not options.no_peers:
        enter_private_network()
    prepare()
    # Not in /tmp: Codex will not keep its sandbox helper there, and bubblewrap 0.8 needs that.
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=CACHE) as scratch:
        bench = Bench(Path(scratch))
        working = []
        samples: dict[str, Samples] = defaultdict(lambda: defaultdict(list))
        for agent in agents(bench.server.url)[: 2 if options.no_peers else None]:
            try:
                bench.sample(agent, defaultdict(list))  # also warms every cache
                if agent.name in one_fix.STEPS:
                    bench.sample_fix(agent, samples[agent.name])  # bytes need no second round
                working.append(agent)
            except (RuntimeError, IndexError, subprocess.TimeoutExpired) as error:
                if not agent.install:
                    raise
                print(f"Skipping {agent.name}: {error}\n")
        bench.sample_corral_alone(working[0], defaultdict(list))
        for _ in range(options.rounds):
            for agent in working:
                bench.sample(agent, samples[agent.name])
            bench.sample_corral_alone(working[0], samples["Corral"])
    print(f"Medians of {options.rounds} interleaved rounds; the model is scripted.\n")
    report({a.name: {key: median(v) for key, v in samples[a.name].items()} for a in working})


if __name__ == "__main__":
    main()
