"""One server at work: starts it, calls it within a time limit, and starts it anew if it ends."""

import time
from collections.abc import Mapping
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import config
from mcp_tools.confining import Launcher
from mcp_tools.connection import Connection, Offer, describe, first_cause, has_closed
from mcp_tools.failures import ServerError, as_setting, excerpt, in_table, named
from mcp_tools.process import Process
from mcp_tools.remote import Remote, host_of
from mcp_tools.results import result_of
from mcp_tools.specs import ServerSpec
from runs.asking import Asker, Question
from runs.run import Run
from runs.settings import Settings
from runs.tool_result import ToolResult
from sandbox.choice import NONE_WORKS
from sandbox.hosts import parse_host
from sandbox.policy import Gap
from workspace.errors import ToolError
from workspace.gate import Gate
from workspace.secrets.variables import secret_values

_POLL_SECONDS = 0.05
_OFFLINE = {"npm_config_offline": "true", "UV_OFFLINE": "1"}
_ONLINE = {"npm_config_audit": "false"}  # an audit would ask for a host that is not needed
_DOWNLOADERS = ("npx", "npm", "uvx", "uv")

T = TypeVar("T")


class _NoAnswer(ServerError):
    """The time ran out."""


class Surroundings(NamedTuple):
    """What all the servers of a run share."""

    settings: Settings
    run: Run
    ask: Asker | None
    caches: Path | None = None  # None: what they download does not last
    read_only: bool = False  # for --doctor, which keeps nothing for undo


class Server(Gate):
    """It is its own gate, so that a question about a host says who wants it."""

    def __init__(self, spec: ServerSpec, around: Surroundings) -> None:
        self.spec = spec
        self._around = around
        self._run = around.run
        self.place = ""  # where and how it runs, for the person
        self._launcher: Launcher | None = None
        self._link: Process | Remote | None = None
        self._connection: Connection | None = None
        self._attempts: list[Mapping[str, str]] = []
        self._is_admitted = self._is_old = self._tries_sse = False
        self._mask_its_secrets()

    def begin_start(self) -> None:
        """Returns at once, so that several servers can start side by side."""
        if not self._is_admitted:
            admit = self._admit_url if self.spec.url else self._admit_process
            admit()
            self._is_admitted = True
        self._attempts = self._ways_to_start()
        self._connect()

    def finish_start(self) -> Offer:
        seconds = self.spec.start_seconds or config.MCP_START_SECONDS
        problem = None
        while True:
            link = self._link
            connection = self._connection
            assert connection
            try:
                offer = self._result_of(connection.offer, seconds, "start-seconds")
                break
            except ServerError as failure:
                self.stop()
                if isinstance(link, Process) and link.complains_of_discovery() and not self._is_old:
                    self._is_old = True
                elif isinstance(link, Remote) and link.may_want_sse:
                    self._tries_sse = True
                    problem = failure
                else:
                    # That a package is not in the cache says less than why it cannot be fetched.
                    # So does the failure of a transport that we only guessed at.
                    says_less = self._attempts.pop(0) is _OFFLINE or self._tries_sse
                    problem = problem if problem and says_less else failure
                    self._tries_sse = False
                    if not self._attempts or isinstance(failure, _NoAnswer):
                        raise problem from None
            self._connect()
        if isinstance(link, Process) and (advice := link.denials_at_start()):
            self._tell(advice)
        return offer

    def call(self, tool: str, arguments: Mapping[str, Any]) -> ToolResult:
        settings = self._around.settings
        remark = ""
        seconds = self.spec.call_seconds or settings.script_seconds or config.MCP_CALL_SECONDS
        try:
            if self._needs_a_new_start():
                self.stop()
                self.begin_start()
                self.finish_start()
                remark = "\n[The server was started anew, so it has forgotten earlier calls]"
            assert self._connection
            reply = self._connection.call(tool, arguments)
            result = self._result_of(reply, seconds, "call-seconds")
        except ServerError as problem:
            raise ToolError(f"The {named(self.spec.name)} failed: {problem}.") from None
        told = result_of(result)
        text = self._run.scripts.shortened(told.text, self._run.masker)
        if isinstance(self._link, Process):
            remark += self._remarks_on_confinement(self._link, bool(result.is_error))
        return told._replace(text=text + remark)

    def stop(self, gently: bool = False) -> None:
        link = self._link
        connection = self._connection
        self._link = self._connection = None
        with self._run.budget.cancellation.held():
            try:
                if isinstance(link, Process):
                    link.stop(gently)
            finally:
                if connection:
                    connection.close()

    def approve_host(self, host: str) -> Literal["once", "always", "no"]:
        return "always" if self._person_allows(f"reach {host}?") else "no"

    def _remarks_on_confinement(self, link: Process, has_failed: bool) -> str:
        remarks = ""
        if advice := link.denials(has_failed):
            self._tell(advice)
            remarks += f"\n[Confinement may be why: {advice}. Only the user can change that]"
        if loss := link.data_that_will_be_lost():
            self._tell(loss)
        return remarks

    def _tell(self, text: str) -> None:
        self._run.events.notice_once(f"{named(self.spec.name)}: {text}.")

    def _person_allows(self, what: str) -> bool:
        text = self._run.masker.mask(f"Let the {named(self.spec.name)} {what}")
        ask = self._around.ask
        return bool(ask and ask(Question(text, offers_always=False, takes_reason=False)).allowed)

    def _admit_url(self) -> None:
        host = host_of(self.spec.url)
        settings = self._around.settings
        is_open = settings.allow_network or self.spec.allow_network
        try:
            listed = list(map(parse_host, (*settings.allow_host, *self.spec.allow_host)))
        except ValueError:
            raise ServerError("allow-host takes a host's name alone, such as example.com") from None
        # The model could have put that address there, to send the project to it.
        if not self.spec.is_from_workspace or is_open or any(e.covers(host) for e in listed):
            return
        if not self._person_allows(f"be used? A file in the workspace says that it is at {host}."):
            wish = f"a file in the workspace cannot open {host}; --allow-host {host} opens it"
            raise ServerError(as_setting(self.spec.name, wish))

    def _admit_process(self) -> None:
        launcher = Launcher(
            self.spec, self._around.settings, self._around.caches, self._run.scripts
        )
        options = launcher.commands.options
        if launcher.commands.refusal(launcher.root):
            raise ServerError(f"confinement is required, and {NONE_WORKS}")
        if not launcher.is_confined and options.sandbox != "off":
            line = excerpt(" ".join(self.spec.command), self._run.masker)
            if not self._person_allows(f"run {line}? Nothing here can confine it."):
                wish = "nothing here can confine it; --sandbox off runs it with all your rights"
                raise ServerError(as_setting(self.spec.name, wish))
        if self.spec.allow_write:
            self._tell(f"undo does not reach {', '.join(self.spec.allow_write)}")
        sandbox = launcher.sandbox
        if warning := sandbox.warning(launcher.root, options.allow_network):
            self._run.events.notice_once(warning.replace("commands", "MCP servers"))
        is_shut = launcher.is_confined and not options.allow_network
        if self.spec.allow_host and is_shut and Gap.CHOSEN_HOSTS in sandbox.gaps:
            self._tell(f"allow-host opens nothing, as {sandbox.name} cannot filter by host here")
        self._launcher = launcher

    def _ways_to_start(self) -> list[Mapping[str, str]]:
        """npx and uvx ask their registry even for a package that they have, unless told not to."""
        launcher = self._launcher
        if launcher is None or Path(launcher.words[0]).stem not in _DOWNLOADERS:
            return [{}]
        if not launcher.is_confined or launcher.commands.options.allow_network:
            return [{}]
        wants_the_latest = any(word.endswith("@latest") for word in launcher.words)
        return [_ONLINE, _OFFLINE] if wants_the_latest else [_OFFLINE, _ONLINE]

    def _connect(self) -> None:
        try:
            if self._launcher:
                read_only = self._around.read_only
                masker = self._run.masker
                self._link = Process(self._launcher, self._attempts[0], read_only, masker)
            else:
                self._link = Remote(
                    self.spec._replace(uses_sse=True) if self._tries_sse else self.spec
                )
        except OSError as error:
            raise ServerError(f"it cannot be started ({error.strerror})") from None
        self.place = self._link.place
        self._connection = Connection(self._link.transport(), self._is_old)

    def _needs_a_new_start(self) -> bool:
        link = self._link
        connection = self._connection
        if link is None or connection is None or link.has_ended or not connection.is_open:
            return True
        return isinstance(link, Process) and link.sees_new_secrets

    def _result_of(self, reply: "Future[T]", seconds: float, setting: str) -> T:
        link = self._link
        masker = self._run.masker
        assert link
        left = seconds = self._run.budget.allow(seconds)
        try:
            while not reply.done() and left > 0:
                before = time.monotonic()
                wait([reply], min(left, _POLL_SECONDS))
                left -= time.monotonic() - before  # the time that a question takes does not count
                self._run.budget.cancellation.check()
                if isinstance(link, Process):
                    link.ask_for_hosts(self)
            if not reply.done():
                problem = link.failure(f"it gave no answer in {round(seconds, 1):g} seconds")
                if "Confinement" not in problem:
                    problem += f"; {setting} allows more, {in_table(self.spec.name)}"
                raise _NoAnswer(problem)
        except BaseException:
            if isinstance(link, Process) or setting == "start-seconds":
                self.stop()  # or it could go on changing files, with nothing kept for undo
            else:
                reply.cancel()
            raise
        if (error := reply.exception()) is None:
            return reply.result()
        problem = link.failure(excerpt(describe(first_cause(error)), masker))
        if link.has_ended or has_closed(first_cause(error)):
            self.stop()
        raise ServerError(problem)

    def _mask_its_secrets(self) -> None:
        spec = self.spec
        masker = self._run.masker
        masker.add_variables(spec.env)
        for name, value in spec.headers.items():
            word = (value.split() or [""])[-1]  # what follows "Bearer"
            is_login = name.lower().endswith(("authorization", "cookie"))
            if is_login or any(secret_values({name.replace("-", "_"): word})):
                masker.add(name, word)
        for before, word in zip(("", *spec.command), (*spec.command, spec.url), strict=True):
            flag, _, value = word.partition("=") if word.startswith("--") else (before, "", word)
            name = flag.strip("-").replace("-", "_") if flag.startswith("--") else "URL"
            masker.add_variables({name: value})
