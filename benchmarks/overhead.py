"""Corral's overhead beside its peers', against one scripted model. Linux only.

uv run -m benchmarks.overhead [--rounds N] [--no-peers]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.measuring import (
    CORRAL,
    Measurement,
    clean_environment,
    lay_out,
    measure,
    prepare,
    print_table,
)
from benchmarks.peers import Agent, agents, install_peers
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
}
SCRIPTS = 10

Samples = dict[str, list[float]]


class Bench:
    def __init__(self, scratch: Path) -> None:
        self.server, self._scratch = ScriptedServer(), scratch
        self.folder = scratch / "calculator"
        self.folder.mkdir()
        for name in FILES:
            (self.folder / name).write_text((f"marker-{name} and some words\n" * 200)[:5000])
        (self.folder / "nothing.py").write_text("")
        subprocess.run(["git", "init", "-q"], cwd=self.folder, check=True)

    def run(self, agent: Agent, steps: list[Step], *words: str) -> Measurement:
        home = self._scratch / agent.name.replace(" ", "-")
        lay_out(home, agent.home_files)
        environment = clean_environment(home, self.server.url) | agent.environment
        self.server.play(steps)
        # With no flags, Corral works in ./calculator.
        folder = self._scratch if agent.command is CORRAL else self.folder
        return measure([*agent.command, *words], folder, environment)

    def sample(self, agent: Agent, samples: Samples) -> None:
        server = self.server
        answer = self.run(agent, [agent.answer], "Say done.")
        samples["start"].append(server.times[0] - answer.started)
        samples["answer"].append(answer.seconds)
        samples["first"].append(server.sizes[0])
        reads = self.run(agent, [*map(agent.read, FILES), agent.answer], "Read the ten files.")
        if server.steps or not all(f"marker-{n}".encode() in server.last_request for n in FILES):
            raise RuntimeError("it did not send back all ten files")
        samples["reads"].append(reads.seconds)
        samples["turn"].append((server.times[-1] - server.times[0]) * 1000 / len(FILES))
        samples["memory"].append(reads.mebibytes)
        samples["sent"].append(sum(server.sizes) / 1000)

    def sample_corral_alone(self, corral: Agent, samples: Samples) -> None:
        self.run(
            corral, [("write_file", {"file_path": "new.txt", "content": "x"}), "Done."], "Write."
        )
        for flag in ("--help", "--history", "--undo"):
            samples[flag].append(self.run(corral, [], flag).seconds)
        self.run(corral, ["Done."], "--tools", "full", "Say done.")
        samples["full"].append(self.server.sizes[0])
        scripts: list[Step] = [
            ("run_python_file", {"file_path": "nothing.py", "args": [str(n)]})
            for n in range(SCRIPTS)
        ]
        for mode in ("require", "off"):
            self.run(corral, [*scripts, "Done."], "--sandbox", mode, "Run.")
            if self.server.last_request.count(b"No output produced") != SCRIPTS:
                raise RuntimeError("the scripts did not run")
            samples[mode] += [(b - a) * 1000 for a, b in pairwise(self.server.times)]


def report(figures: dict[str, dict[str, float]]) -> None:
    def shown(value: float) -> str:
        return f"{value:.2f}" if value < 10 else f"{value:,.0f}"

    print_table(
        [
            ["", *figures],
            *([label, *(shown(f[key]) for f in figures.values())] for key, label in ROWS.items()),
        ]
    )
    ours, plain = figures.pop("Corral"), figures.pop("Plain loop")
    targets = [("Ten reads / plain loop's", ours["reads"] / plain["reads"], 0.8)]
    if figures:
        targets.append(
            (
                "Ten reads / fastest peer's",
                ours["reads"] / min(f["reads"] for f in figures.values()),
                1,
            )
        )
        targets.append(
            (
                "Peak memory / leanest peer's",
                ours["memory"] / min(f["memory"] for f in figures.values()),
                0.5,
            )
        )
    if others := [f["answer"] for name, f in figures.items() if name != "Codex"]:
        targets.append(
            ("Immediate answer / fastest peer's but Codex", ours["answer"] / min(others), 1)
        )
    for flag in ("--help", "--history", "--undo"):
        targets.append((f"`{flag}` / plain loop's ten reads", ours[flag] / plain["reads"], 0.15))
    targets.append(("First request, classic tools, bytes", ours["first"], 3300))
    targets.append(("First request, full set and outline, bytes", ours["full"], 5400))
    targets.append(("Confined minus unconfined script, ms", ours["require"] - ours["off"], 30))
    rows = [
        [name, shown(got), f"{most:,}", "yes" if got <= most else "NO"]
        for name, got, most in targets
    ]
    if "Codex" in figures:
        rows.append(
            [
                "Immediate answer / Codex's",
                shown(ours["answer"] / figures["Codex"]["answer"]),
                "",
                "",
            ]
        )
    print_table([["Target", "Measured", "At most", "Met"], *rows])


def enter_private_network() -> None:
    """Start again in a network namespace that has loopback alone, so no peer can call home."""
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    again = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", *sys.orig_argv]
    os.execvpe("unshare", [*unshare, *again], os.environ | {"CORRAL_BENCHMARK_INSIDE": "1"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    if not options.no_peers and "CORRAL_BENCHMARK_INSIDE" not in os.environ:
        install_peers()
        enter_private_network()
    prepare()
    with tempfile.TemporaryDirectory(prefix="corral-benchmark-") as scratch:
        bench = Bench(Path(scratch))
        working = []
        for agent in agents(bench.server.url)[: 2 if options.no_peers else None]:
            try:
                bench.sample(agent, defaultdict(list))  # also warms every cache
                working.append(agent)
            except (RuntimeError, IndexError, subprocess.TimeoutExpired) as error:
                if not agent.install:
                    raise
                print(f"Skipping {agent.name}: {error}\n")
        samples: dict[str, Samples] = {agent.name: defaultdict(list) for agent in working}
        for _ in range(options.rounds):
            for agent in working:
                bench.sample(agent, samples[agent.name])
            bench.sample_corral_alone(working[0], samples["Corral"])
    print(f"Medians of {options.rounds} interleaved rounds; the model is scripted.\n")
    report({name: {key: median(v) for key, v in each.items()} for name, each in samples.items()})


if __name__ == "__main__":
    main()
