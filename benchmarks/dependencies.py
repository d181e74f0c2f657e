"""What undo costs beside 50,000 files of dependencies, against a scripted model. Linux only.

uv run -m benchmarks.dependencies [--files N] [--sandbox off]
"""

import argparse
import os
import shutil
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.growth import GIT, ROUNDS, Bench, command, sources
from benchmarks.measuring import measure, prepare, print_table

SOURCES = 800
CLOCK = "touch started"
IDLE_COMMANDS = 6


class Rounds:
    def __init__(self, bench: Bench, flags: list[str]) -> None:
        self._bench = bench
        self._flags = flags
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def add_sources_to_git(self) -> None:
        bench = self._bench
        shutil.rmtree(bench.folder / ".git", ignore_errors=True)
        bench.git("init", "-q")
        adding = measure([*GIT, "add", "-A"], bench.folder, bench.environment)
        self.seconds[f"`git add -A` of the {SOURCES} sources"].append(adding.seconds)

    def first_command(self, label: str, line: str = CLOCK, thinking_seconds: float = 0) -> None:
        """The wait is from the model's reply until the command has made its file."""
        bench = self._bench
        shutil.rmtree(bench.state, ignore_errors=True)
        os.sync()
        bench.server.thinking_seconds = thinking_seconds
        bench.prompt([command(line)], "No output produced", *self._flags)
        bench.server.thinking_seconds = 0
        started = (bench.folder / "started").stat().st_mtime - (time.time() - time.monotonic())
        self.seconds[label].append(started - bench.server.times[0])

    def idle_commands(self) -> None:
        bench = self._bench
        bench.prompt([command(f"true {n}") for n in range(IDLE_COMMANDS)], "", *self._flags)
        times = bench.server.times
        label = "Each later command that changes nothing"
        self.seconds[label] += [times[n + 1] - times[n] for n in range(2, IDLE_COMMANDS)]

    def removal(self) -> None:
        bench = self._bench
        count = sum(len(names) for _, _, names in os.walk(bench.folder / "node_modules"))
        bench.prompt([command("true"), command("rm -r node_modules")], "", *self._flags)
        times = bench.server.times
        self.seconds["`rm -r node_modules`"].append(times[2] - times[1])
        self.seconds["`--undo` of that"].append(bench.corral("--undo").seconds)
        if sum(len(names) for _, _, names in os.walk(bench.folder / "node_modules")) != count:
            raise RuntimeError("the undo did not bring every file back")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--sandbox", default="auto")
    options = parser.parse_args()
    prepare()
    with tempfile.TemporaryDirectory(prefix="corral-benchmark-") as scratch:
        bench = Bench(Path(scratch), job_seconds=0)
        names = (f"node_modules/p{n // 50}/d{n // 10}/{n}.js" for n in range(options.files))
        files = {name: f"// {name}\n" * 60 for name in names}
        bench.fresh(sources(SOURCES) | files | {".gitignore": "node_modules", "yarn.lock": ""})
        rounds = Rounds(bench, ["--sandbox", options.sandbox])
        for _ in range(ROUNDS):
            rounds.add_sources_to_git()
            rounds.first_command("The first command ever, if the model answers at once")
            among = f"touch node_modules/new; rm node_modules/new; {CLOCK}"
            rounds.first_command("The same, if it first writes in node_modules", among)
            rounds.first_command("The same, if the model takes 2 s", among, thinking_seconds=2)
            rounds.idle_commands()
        rounds.removal()
    rows = [[label, f"{median(seconds):.2f}"] for label, seconds in rounds.seconds.items()]
    print_table([[f"Beside {options.files:,} files in node_modules", "Wait, s"], *rows])


if __name__ == "__main__":
    main()
