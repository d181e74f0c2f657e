"""Jobs: the model's commands that go on running after their call has returned."""

import contextlib
import threading
import time
from collections.abc import Callable

import config
import prompts
from workspace.errors import ToolError
from workspace.sandbox.confinement import Setup
from workspace.sandbox.grants import Grants
from workspace.sandbox.output import Outcome
from workspace.sandbox.processes import Process, Watch


class Job:
    """Every command starts as one. It gets a number if it outlives its call."""

    def __init__(
        self, line: str, setup: Setup, process: Process, cleanup: contextlib.ExitStack
    ) -> None:
        self.line, self.setup, self.process = line, setup, process
        self.number = 0
        self.was_stopped = self.is_watched = False
        self._cleanup, self._cleaning = cleanup, threading.Lock()
        self._taken_at = 0.0

    def __str__(self) -> str:
        line = " ".join(self.line.split())
        most = config.JOB_NAME_CHARS
        return f"job {self.number} ({line if len(line) <= most else line[: most - 3] + '...'})"

    @property
    def is_running(self) -> bool:
        return not self.process.ended.is_set()

    @property
    def state(self) -> str:
        if self.is_running or self.was_stopped:
            return "is running" if self.is_running else "was stopped"
        # What a shell leaves running has no parent that could learn its exit code.
        is_known = not self.process.left_some_running
        return f"has ended with exit code {self.process.code}" if is_known else "has ended"

    def await_output(self, seconds: float, settle_seconds: float, watch: Watch) -> None:
        """Wait for new output or the end, and then for a pause in the output."""
        process, quiet = self.process, config.JOB_QUIET_SECONDS

        def has_settled() -> bool:
            return not self.is_running or time.monotonic() - self._written_at > quiet

        if process.wait(seconds, lambda: not self.is_running or self._has_new_output, watch):
            process.wait(settle_seconds, has_settled, watch)

    def take_outcome(self, code: int | None, seconds: float = 0) -> Outcome:
        """With the output since this was last called."""
        self._taken_at = time.monotonic()
        return Outcome(code, seconds, self.process.stdout.take(), self.process.stderr.take())

    def stop(self) -> None:
        self.was_stopped |= self.is_running
        self.process.stop()
        with self._cleaning:
            self._cleanup.close()

    @property
    def _written_at(self) -> float:
        return max(self.process.stdout.written_at, self.process.stderr.written_at)

    @property
    def _has_new_output(self) -> bool:
        return self._written_at > self._taken_at


class Jobs:
    def __init__(self) -> None:
        self.tell_model: Callable[[str], None] = lambda text: None  # any thread may call this
        self.tell_person: Callable[[str], None] = lambda text: None
        self._jobs: list[Job] = []

    def add(self, job: Job) -> None:
        self._jobs.append(job)
        job.number = len(self._jobs)
        if job.is_running:
            threading.Thread(target=self._await_end, args=(job,), daemon=True).start()
        else:
            job.stop()

    def get(self, number: int) -> Job:
        if not 1 <= number <= len(self._jobs):
            running = ", ".join(map(str, self.running())) or "none"
            raise ToolError(f"There is no job {number}. Running now: {running}")
        return self._jobs[number - 1]

    def running(self) -> list[Job]:
        return [job for job in self._jobs if job.is_running]

    def stop_all(self, reason: str = "") -> list[Job]:
        """`reason` goes on from "Stopped job 1", as "for the check" does."""
        return self.stop(self.running(), reason)

    def stop_outdated(self, grants: Grants) -> list[Job]:
        """Stop the jobs that can do more than a command with these grants."""
        writers, exposed = [], []
        for job in self.running():
            if (old := job.setup.grants) is None:
                continue
            if str(old.root) in old.writable and str(old.root) not in grants.writable:
                writers.append(job)
            # A file that an editor has replaced is no longer hidden from the job.
            elif not set(old.inodes.values()) <= set(grants.inodes.values()):
                exposed.append(job)
        stopped = self.stop(writers, "as the run is now read-only")
        return stopped + self.stop(exposed, "as a secret file was replaced or removed")

    def stop(self, jobs: list[Job], reason: str) -> list[Job]:
        """Both the person and the model are told."""
        stoppers = [threading.Thread(target=job.stop) for job in jobs]  # each may take a moment
        for stopper in stoppers:
            stopper.start()
        for stopper in stoppers:
            stopper.join()
        if jobs:
            text = f"Stopped {', '.join(map(str, jobs))} {reason}".rstrip() + "."
            self.tell_person(text)
            self.tell_model(text)
        return jobs

    def _await_end(self, job: Job) -> None:
        job.process.ended.wait()
        if not (job.was_stopped or job.is_watched):
            self.tell_model(prompts.JOB_ENDED.format(job=job, state=job.state))
        job.stop()
