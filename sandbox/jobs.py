"""Jobs: the model's commands that go on running after their call has returned."""

import contextlib
import threading
import time
from collections.abc import Callable, Collection

import config
import prompts
from sandbox.denial_reports import DenialReports
from sandbox.interface import Prepared
from sandbox.output import Outcome
from sandbox.policy import Scope
from sandbox.processes import Process
from sandbox.seccomp.attempt_log import Attempt
from workspace.errors import ToolError
from workspace.gate import Gate
from workspace.secrets.masking import Masker

JOB_SETTLE_SECONDS = 3  # the longest wait for a pause in the output of a job that is watched
JOB_NAME_CHARS = 60


class Job:
    """Every command starts as one. It gets a number if it outlives its call."""

    def __init__(
        self,
        line: str,  # "" for a program that is no shell line
        scope: Scope,
        prepared: Prepared,
        process: Process,
        reports: DenialReports,
        cleanup: contextlib.ExitStack,
    ) -> None:
        self.line = line
        self.is_read_only = scope.read_only
        self.prepared = prepared
        self.process = process
        self.network = prepared.policy.hosts if prepared.policy else None
        self.number = 0
        self.was_stopped = False
        self.is_watched = False
        self.is_late = False  # it was meant to end, and has outlasted its time
        # The secret files that are hidden from it, opened to it, or that it made as it started.
        policy = prepared.policy
        self.known_secrets = {*policy.hide, *policy.read_only} if policy else set()
        self._reports = reports
        self._attempts_taken = 0
        self._cleanup = cleanup
        self._cleaning = threading.Lock()
        self._taken_at = 0.0

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *failure: object) -> None:
        self.stop()

    def __str__(self) -> str:
        line = " ".join(self.line.split())
        most = JOB_NAME_CHARS
        return f"job {self.number} ({line if len(line) <= most else line[: most - 3] + '...'})"

    @property
    def is_running(self) -> bool:
        return not self.process.ended.is_set()

    @property
    def has_new_output(self) -> bool:
        return self._written_at > self._taken_at

    @property
    def exit_code(self) -> int | None:
        """What a shell leaves running has no parent that could learn its exit code."""
        is_unknown = self.is_running or self.was_stopped or self.process.left_some_running
        return None if is_unknown else self.process.code

    @property
    def state(self) -> str:
        if self.was_stopped:
            return "was stopped"
        if not self.is_running:
            code = self.exit_code
            return "has ended" if code is None else f"has ended with exit code {code}"
        if self.prepared.neighbours == "none":
            return "is running. On this machine, other commands cannot reach its localhost"
        ports = ", ".join(map(str, self.network.servers() if self.network else ()))
        return f"is running. All jobs' ports on localhost: {ports}" if ports else "is running"

    def wait(self, seconds: float, until: Callable[[], bool], gate: Gate) -> bool:
        """Meanwhile its output is shown, and its questions are asked."""

        def watch(last_output: Callable[[Masker], str]) -> None:
            gate.watch(last_output)
            if self.prepared.proxy:
                self.prepared.proxy.ask_waiting(gate)

        return self.process.wait(seconds, until, watch)

    def finish(self, seconds: float, gate: Gate) -> Outcome:
        """Wait for its end, and stop it if that takes longer."""
        try:
            self.wait(seconds, self.process.ended.is_set, gate)
            code = self.process.code
        finally:
            self.stop()
        return self.explained(self.take_outcome(code, seconds), gate)

    def explained(self, outcome: Outcome, gate: Gate) -> Outcome:
        """With what confinement has denied the command."""
        return self._reports.add_to(outcome, self.line, self.prepared, self.take_attempts(), gate)

    def take_attempts(self) -> list[Attempt]:
        """What the kernel has refused it since this was last called."""
        new = self.process.attempts()[self._attempts_taken :]
        self._attempts_taken += len(new)
        return new

    def await_output(self, seconds: float, settle_seconds: float, gate: Gate) -> None:
        """Wait for new output or the end, and then for a pause in the output."""

        def has_news() -> bool:
            return not self.is_running or self.has_new_output

        def has_settled() -> bool:
            is_quiet = time.monotonic() - self._written_at > config.JOB_QUIET_SECONDS
            return is_quiet or not self.is_running

        if self.wait(seconds, has_news, gate):
            self.wait(settle_seconds, has_settled, gate)

    def watch(self, seconds: float, gate: Gate, stop: bool) -> None:
        self.is_watched = True
        try:
            if stop:
                self.stop()
            if self.is_late:  # a test run that prints dots would cost a turn for each
                self.wait(seconds, self.process.ended.is_set, gate)
            else:
                self.await_output(seconds, min(seconds, JOB_SETTLE_SECONDS), gate)
        finally:
            self.is_watched = not self.is_running  # an end that was seen here is no news

    def take_news(self) -> Outcome:
        note = f"Job {self.number} {self.state}"
        return self.take_outcome(self.exit_code)._replace(job=note)

    def take_outcome(self, code: int | None, seconds: float = 0) -> Outcome:
        """With the output since this was last called."""
        self._taken_at = time.monotonic()
        process = self.process
        stdout = process.stdout.take()
        stderr = process.stderr.take()
        return Outcome(code, seconds, stdout, stderr, process.is_merged)

    def stop(self) -> None:
        self.was_stopped |= self.is_running
        self.process.stop()
        if stdin := self.process.server_pipes[0]:
            stdin.close()
        with self._cleaning:
            self._cleanup.close()

    @property
    def _written_at(self) -> float:
        return max(self.process.stdout.written_at, self.process.stderr.written_at)


class Jobs:
    def __init__(
        self, tell_model: Callable[[str], None], tell_person: Callable[[str], None]
    ) -> None:
        self.tell_model = tell_model  # any thread may call this
        self.tell_person = tell_person
        self.one_has_ended = threading.Event()
        self._jobs: list[Job] = []

    def keep(self, job: Job, was_asked_for: bool) -> str:
        """Give it a number. Returns the note for the model."""
        if len(self.running()) >= config.MAX_JOBS:
            job.stop()
            too_many = prompts.TOO_MANY_JOBS.format(most=config.MAX_JOBS)
            return f"What it left running was stopped. {too_many}"
        self._jobs.append(job)
        job.number = len(self._jobs)
        if not job.is_running:
            job.stop()
            return f"Job {job.number} {job.state}"
        job.process.stdout.is_paced = job.process.stderr.is_paced = True
        threading.Thread(target=self._await_end, args=(job,), daemon=True).start()
        origin = "" if was_asked_for else f" {prompts.LEFT_RUNNING}"
        return f"Job {job.number} {job.state}.{origin} {prompts.WATCH_JOB}"

    def keep_late(self, job: Job, seconds: float, most_seconds: float | None) -> str:
        """As `keep`, for a command that has outlasted its time. The user's limit still holds."""
        job.is_late = True
        note = self.keep(job, was_asked_for=True)
        if not job.number:
            return ""  # there was no room for it, so it has simply timed out

        def stop_at_limit(limit: float) -> None:
            if not job.process.ended.wait(limit - seconds):
                self.stop([job], f"at the user's limit of {limit:g} seconds")

        if most_seconds:
            threading.Thread(target=stop_at_limit, args=(most_seconds,), daemon=True).start()
        return f"{note}. It has outlasted its {seconds:g} seconds, and goes on"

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

    def stop_writers(self) -> list[Job]:
        writers = [job for job in self.running() if not job.is_read_only]
        return self.stop(writers, "as the run is now read-only")

    def stop_exposed(self, now: Prepared) -> list[Job]:
        """A secret file that an editor has replaced is no longer hidden from the jobs."""
        exposed = [
            job for job in self.running() if job.prepared.guarded_inodes - now.guarded_inodes
        ]
        return self.stop(exposed, "as a secret file was replaced or removed")

    def unread(self) -> list[Job]:
        """Those that are running, or have ended with output that the model has yet to get."""
        return [job for job in self._jobs if job.is_running or job.has_new_output]

    def stop_readers_of(self, secrets: Collection[str]) -> list[Job]:
        """A secret file that is newer than a job is not hidden from it."""
        exposed = [job for job in self.unread() if not job.known_secrets.issuperset(secrets)]
        running = [job for job in exposed if job.is_running]
        self.stop(running, "as it could read a new secret file")
        for job in exposed:
            job.take_outcome(None)
            self.tell_model(f"The last output of {job} is withheld, as it may show a new secret.")
        return running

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
        self.one_has_ended.set()
        job.stop()
