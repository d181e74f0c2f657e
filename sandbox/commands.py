"""The one way in which code from the workspace is run.

`Commands.start` starts every such process. `Commands.run` adds what a tool needs around that:
approval, the record for undo, a time limit, and keeping what goes on running as a job.
"""

import contextlib
import hashlib
import math
import os
import re
import socket
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path

import config
import prompts
from sandbox.allowed_paths import AllowedPaths, without_redirected
from sandbox.bytecode import bytecode_variables, libraries_of, link_installed_bytecode
from sandbox.choice import NONE_WORKS, is_enough, strongest_sandbox
from sandbox.denial_reports import DenialReports
from sandbox.denials import Denial, withheld_variable
from sandbox.environment import (
    TEMPORARY_VARIABLES,
    UNATTENDED,
    named_variables,
    node_proxy_variables,
    toolchain_variables,
    withheld_variables,
)
from sandbox.hosts import Host
from sandbox.in_copy import (
    launch_in_copy,
    options_in_copy,
    policy_in_copy,
    respelled,
    variables_in_copy,
)
from sandbox.interface import Prepared, Sandbox, run_helper
from sandbox.jobs import Job, Jobs
from sandbox.network import Network
from sandbox.options import CommandOptions
from sandbox.output import Outcome, with_notes
from sandbox.places import is_within
from sandbox.policy import Gap, Policy, Scope, ThrowawayView
from sandbox.processes import Launch, Process
from sandbox.project_needs import (
    ProjectNeeds,
    settings_and_servers,
    variables_and_servers,
    variables_in_line,
)
from sandbox.python import active_environment, choose_python, pytest_options, search_path
from sandbox.rule_gaps import gaps_in_rules
from sandbox.seccomp.observing import observed
from sandbox.shared_tmp import place_in_shared_tmp
from sandbox.spare import Spare
from sandbox.temporary import TemporaryFolder
from sandbox.tool_folders import logins_in, named_tool_folders
from sandbox.unconfined import Unconfined
from sandbox.write_watch import WriteWatch
from workspace.copies import Copy, copy_holding
from workspace.errors import ToolError
from workspace.gate import Access, Gate
from workspace.quoting import command_of
from workspace.secrets.masking import Masker
from workspace.trusted_programs import find_program

JOB_FIRST_OUTPUT_SECONDS = 2  # the wait for a new job's first output
JOB_START_SECONDS = 10  # the longest wait for a pause in that output
MAX_SAVED_OUTPUTS = 20

Allow = Callable[[float], float]  # shortens a time limit to the time that the run has left
Command = list[str] | str  # a program with its arguments, or a shell line


class Commands:
    def __init__(
        self,
        options: CommandOptions | None = None,
        tell_model: Callable[[str], None] = lambda text: None,
        tell_person: Callable[[str], None] = lambda text: None,
    ) -> None:
        self.options = options or CommandOptions()
        self.jobs = Jobs(tell_model, tell_person)
        self.writes = WriteWatch(self.sandbox)
        self._sandbox: Sandbox | None = None
        self._network: Network | None = None
        self._variables: dict[str, str] | None = None
        self._allowed: dict[Path, AllowedPaths] = {}  # by workspace
        self._reports = DenialReports()
        self._needs = ProjectNeeds()
        self._layer: TemporaryFolder | None = None  # takes what read-only commands write
        self._spare: Spare | None = None
        self._startup_file: Path | None = None
        self._has_warned = False
        self._saved: list[Path] = []

    def start(self, root: Path, command: Command, scope: Scope = Scope()) -> Job:  # noqa: B008
        """Start it, confined. Approval, the record for undo and stopping it are up to the caller.

        A Job is a context manager, which stops it.
        """
        with contextlib.ExitStack() as cleanup:
            if spare := self._take_spare() if scope.is_shared else None:
                cleanup.callback(spare.close)
            # A check's or a hook's home is in its scratch folder. That is kept as long as the Job,
            # because it is read afterwards to learn what the command was denied.
            holder = cleanup if scope.is_shared else contextlib.ExitStack()
            scratch = spare.scratch if spare else holder.enter_context(self._temporary.scratch())
            prepared = self._prepare_launch(root, command, scope, scratch, cleanup)
            if scope.is_shared and self.jobs.stop_exposed(prepared):
                return self.start(root, command, scope)  # they may have moved files meanwhile
            line = command if isinstance(command, str) else ""
            watching = self.writes.watching(root, prepared, scope, self.options)
            watched = cleanup.enter_context(watching)
            launch = observed(prepared, watched)
            prepared = prepared._replace(launch=launch)
            process = (spare and spare.run(launch)) or Process(launch, is_shell=bool(line))
            job = Job(line, scope, prepared, process, self._reports, cleanup.pop_all())
            weakref.finalize(job, holder.close).atexit = False
            return job

    def run(
        self,
        root: Path,
        command: Command,
        gate: Gate,
        allow: Allow,
        seconds: float | None = None,
        read_only: bool = False,
        background: bool = False,
        may_outlast: bool = False,
    ) -> Outcome:
        """Run a shell line for the model, or `python ARGUMENTS` if `command` is a list.

        A line that `may_outlast` its time goes on as a job, up to the user's own limit.
        """
        is_line = isinstance(command, str)
        _refuse_unpassable(command)
        if background and len(self.jobs.running()) >= config.MAX_JOBS:
            raise ToolError(prompts.TOO_MANY_JOBS.format(most=config.MAX_JOBS))
        shown = command if isinstance(command, str) else command_of(["python", *command])
        gate.approve_command(shown, unconfined=self._admit(root, gate, is_line))
        self._ask_for_needs(root, shown, gate)
        self._guard_new_secrets(root)
        if not isinstance(command, str):
            command = self.python_command(root, command)
        seconds = seconds or self.options.script_seconds or config.SCRIPT_SECONDS
        needs_no_undo = read_only and Gap.FILE_MODES not in self.sandbox(root).gaps
        with contextlib.nullcontext() if needs_no_undo else gate.running(seconds):
            allowed = allow(seconds)
            most = self.options.script_seconds or math.inf
            may_outlast = may_outlast and is_line and allowed == seconds < most
            view = self._throwaway_view(root) if read_only and is_line else None
            scope = Scope(read_only, throwaway=view, is_shared=is_line, is_job=background)
            job = self.start(root, command, scope)
            outcome = self._wait_or_keep(job, allowed, gate, background, may_outlast)
            self._start_spare(job.prepared.launch)
        if job.is_running:  # as after `cp .env.example .env && npm run dev`
            job.known_secrets |= self._secrets(root)
        if self._may_run_again(job, outcome) and gate.approve_second_run(shown):
            unconfined = Commands(self.options._replace(sandbox="off"))
            with contextlib.closing(unconfined), gate.running(seconds):
                return unconfined.start(root, command).finish(allow(seconds), gate)
        if outcome.code:
            self._reports.note(self._needs.take_withheld_secrets())
        return job.explained(self._with_published(outcome, job, gate), gate)

    def prepare_ahead(self, root: Path) -> Iterator[None]:
        """Do what the first commands would wait for. It pauses often, and need not finish."""
        if not self.is_confined(root):
            return
        yield
        self._needs.variables(root, self._withheld_variables(root))
        yield
        with self._temporary.scratch() as scratch, contextlib.ExitStack() as cleanup:
            self._prepare_launch(root, ":", Scope(is_shared=True), scratch, cleanup)
        python = self.interpreter(root)
        for library in libraries_of(python, root) if python != sys.executable else ():
            seen_at = self.as_seen(root, str(library))
            yield from link_installed_bytecode(self._bytecode_cache, library, seen_at)

    def watch_job(self, number: int, seconds: float, gate: Gate, stop: bool) -> Outcome:
        job = self.jobs.get(number)
        job.watch(seconds, gate, stop)
        if policy := job.prepared.policy:
            self._guard_new_secrets(policy.workspace)
        return job.explained(self._with_published(job.take_news(), job, gate), gate)

    def connect(self, host: Host, gate: Gate) -> socket.socket:
        """A connection for Corral itself, by the same rules and question as for a command."""
        self._network = self._network or Network(self.options.allow_host, self.options.publish)
        return self._network.connect(host, gate, is_all_open=self.options.allow_network)

    def end_prompt(self) -> list[Denial]:
        """Returns what commands went without since this was last called."""
        self._needs.end_prompt()
        self._drop_spare()
        if not any(job.is_read_only for job in self.jobs.running()):
            self._drop_layer()
        return self._reports.take_went_without()

    def places_for_file_tools(self, root: Path) -> list[str]:
        """What the person has opened. Only a sandbox can hide the logins in a tool's folder."""
        options = self._options_for(root)
        places = without_redirected((*options.allow_read, *options.allow_write), root)
        tools = [tool.place for tool in named_tool_folders(options.allow_read)]
        with_logins = [place for place in tools if any(logins_in(place))]
        return [place for place in places if os.path.realpath(place) not in with_logins]

    def in_shared_tmp(self, root: Path, path: str) -> tuple[str, str] | None:
        """If the path leads into the commands' temporary folder: that, and the path from there."""
        copy = copy_holding(root)
        own_places = [copy.top, copy.project] if copy else [root]
        if not os.path.isabs(path) or is_within(path, own_places):
            return None
        shared = self._temporary.path / "tmp"
        shared.mkdir(exist_ok=True)
        is_at_tmp = not self.sandbox(root).gaps & {Gap.SUBSTITUTES, Gap.THROWAWAY_VIEW}
        opened = [*self.options.allow_read, *self.options.allow_write]
        real_places = [str(root), str(Path.home()), str(self.cache), str(shared), *opened]
        inside = place_in_shared_tmp(path, shared, is_at_tmp, real_places)
        return None if inside is None else (str(shared), f"./{inside}")

    def as_seen(self, root: Path, text: str) -> str:
        """With each path spelled as commands see it. They may see a copy at its project's path."""
        copy = self._mounted_copy(root)
        return respelled(text, copy.top, copy.project) if copy else text

    def admit_check(self, root: Path, command: str, gate: Gate) -> None:
        """The person chose the check, so they are asked only if it cannot be confined."""
        if self._admit(root, gate, is_models_line=False):
            gate.approve_command(command, unconfined=True)
        self._ask_for_needs(root, command, gate)

    def sandbox(self, root: Path) -> Sandbox:
        if self._sandbox is None:
            is_off = self._mode == "off"
            self._sandbox = Unconfined() if is_off else strongest_sandbox(root, self.cache)
        return self._sandbox

    def is_confined(self, root: Path) -> bool:
        return Gap.CONFINEMENT not in self.sandbox(root).gaps

    def can_keep_read_only(self, root: Path) -> bool:
        return Gap.READ_ONLY_WORKSPACE not in self.sandbox(root).gaps

    def can_throw_away(self, root: Path) -> bool:
        """Whether read-only commands can write, to a layer that never reaches the workspace."""
        return Gap.THROWAWAY_VIEW not in self.sandbox(root).gaps

    def refusal(self, root: Path) -> str:
        """Why nothing may run, if the sandbox is less than the user demands. Otherwise ""."""
        if self._mode != "require" or self._is_enough(root):
            return ""
        sandbox = self.sandbox(root)
        why = sandbox.warning(root, self.options.allow_network) or "Use --sandbox off."
        return f"No script can run: --sandbox require is set, and {NONE_WORKS}. {why}"

    def gaps_in_rules(self, root: Path) -> list[str]:
        rules = self.options.file_rules
        return gaps_in_rules(rules, root, self.sandbox(root).gaps) if rules.rules else []

    def use(self, options: CommandOptions, restarts: bool) -> None:
        """Later commands get these options. A job keeps its own, unless this `restarts`."""
        self.options = options
        self._variables = None
        self._allowed = {}
        if restarts:
            self._stop_all("as the user has changed what is open")
        elif self._network:
            self._network.allow(options.allow_host)

    def begin_each_line_with(self, script: str) -> None:
        """Bash reads it before each of the model's shell lines, so it can set variables."""
        self._startup_file = self._temporary.path / "shown" / "startup.sh"
        self._startup_file.write_text(f"unset BASH_ENV\n{script}", encoding="utf-8")

    def close(self) -> None:
        self._stop_all("as the run has ended")
        self._drop_layer()
        if temporary := vars(self).get("_temporary"):
            temporary.remove()

    def interpreter(self, root: Path) -> str:
        python = self._options_for(root).python or choose_python(root)
        copy = copy_holding(root)
        return copy.from_project(python) if copy else python  # the project's may be the active one

    def python_command(self, root: Path, arguments: list[str]) -> list[str]:
        return [self.interpreter(root), *arguments]

    def report(self, root: Path, outcome: Outcome, masker: Masker) -> str:
        return with_notes(*self.report_in_parts(root, outcome, masker))

    def report_in_parts(
        self, root: Path, outcome: Outcome, masker: Masker
    ) -> tuple[str, list[str]]:
        """The result, and notes for the model on what it cannot see."""
        text = outcome.report(config.MAX_CHARS, masker, self._save)
        notes = [outcome.job, *outcome.published, self._reports.for_model(outcome)]
        if outcome.code and re.search("No module named|ImportError", text):
            # A shell line runs the Python on PATH, unless we found the project's own.
            we_chose_it = not outcome.stdout.is_shell or self.interpreter(root) != sys.executable
            if we_chose_it:
                notes.insert(0, f"The interpreter was {self.interpreter(root)}")
        if self.options.git:
            notes.append(self.options.git.take_notes())
        if outcome.stdout.was_cleaned or outcome.stderr.was_cleaned:
            notes.insert(0, prompts.OUTPUT_CLEANED)
        return text, [self.as_seen(root, note) for note in notes if note]

    def shortened(self, text: str, masker: Masker) -> str:
        """The start of a long text, and where the rest can be read."""
        shown, end = masker.mask_window(text, 0, config.MAX_CHARS)
        if end >= len(text):
            return shown
        most = config.MAX_SAVED_OUTPUT_CHARS
        path = self._save(masker.mask_window(text, 0, most)[0])
        how_much = "all of it" if len(text) <= most else f"its first {most} characters"
        return f"{shown}\n[...{len(text) - end} more characters left out. {path} holds {how_much}]"

    @property
    def published(self) -> list[str]:
        return self._network.published if self._network else []

    @property
    def saved_outputs(self) -> list[str]:
        return list(map(str, self._saved))

    @cached_property
    def cache(self) -> Path:
        """Holds what commands download and build. They cannot change this folder itself."""
        folder = self.options.cache or self._temporary.path / "cache"
        for each in (*reversed(folder.parents[:3]), folder):
            each.mkdir(0o700, parents=True, exist_ok=True)
        return folder.resolve()

    @cached_property
    def _temporary(self) -> TemporaryFolder:
        folder = TemporaryFolder()
        (folder.path / "shown").mkdir()
        return folder

    @property
    def _bytecode_cache(self) -> Path:
        return self.cache / "packages" / "bytecode"

    @property
    def _mode(self) -> str:
        return self.options.sandbox or config.SANDBOX

    def _admit(self, root: Path, gate: Gate, is_models_line: bool) -> bool:
        """Refuse or warn as the sandbox requires. Returns whether to ask about running without."""
        if refusal := self.refusal(root):
            gate.warn(refusal)
            raise ToolError(refusal)
        if self._mode == "off":
            self._warn_once(root, [], gate)
            return False
        sandbox = self.sandbox(root)
        # The sample calculator's scripts run on any machine, with no question.
        is_sample = not (is_models_line or self.options.is_own_project)
        if self.is_confined(root):
            warnings = self._warnings(root)
        elif is_sample:
            warnings = [f"Scripts cannot be confined: {NONE_WORKS}. They have all your rights."]
        else:
            warnings = list(filter(None, [sandbox.warning(root, self.options.allow_network)]))
        self._warn_once(root, warnings, gate)
        return not (is_sample or self._is_enough(root))

    def _warn_once(self, root: Path, warnings: list[str], gate: Gate) -> None:
        if not self._has_warned:
            self._has_warned = True
            for warning in (*warnings, *self.gaps_in_rules(root)):
                gate.warn(warning)

    def _is_enough(self, root: Path) -> bool:
        return is_enough(self.sandbox(root), root, self.options.file_rules)

    def _may_run_again(self, job: Job, outcome: Outcome) -> bool:
        """Whether a sandbox that does not tell what it refused seems to have broken the command."""
        signs = job.prepared.signs_of_refusal
        if not (signs and outcome.code) or job.is_read_only or self._mode == "require":
            return False
        output = outcome.report(config.MAX_CHARS, Masker({})).lower()
        return any(sign in output for sign in signs)

    def _warnings(self, root: Path) -> list[str]:
        sandbox = self.sandbox(root)
        options = self.options
        warnings = [sandbox.warning(root, options.allow_network)]
        if Gap.CHOSEN_HOSTS in sandbox.gaps and not options.allow_network:
            if options.allow_host:
                warnings.append(
                    f"--allow-host opens nothing, as {sandbox.name} cannot filter by host here. "
                    "--allow-network opens all of the network."
                )
            if options.publish:
                warnings.append(
                    f"--publish opens nothing, as under {sandbox.name} a server can only listen "
                    "here with --allow-network."
                )
        if options.allow_write:
            warnings.append(f"Undo does not reach {', '.join(options.allow_write)}.")
        return list(filter(None, warnings))

    def _prepare_launch(
        self,
        root: Path,
        command: Command,
        scope: Scope,
        scratch: Path,
        cleanup: contextlib.ExitStack,
    ) -> Prepared:
        python = self.interpreter(root)
        usual = self._temporary.path if scope.is_shared else scratch
        own = scope.own_folder or usual  # holds its home and tmp
        (own / "tmp").mkdir(exist_ok=True)
        words = _in_shell(command, root) if isinstance(command, str) else command

        variables = self._users_variables(root) | UNATTENDED
        variables |= dict.fromkeys(TEMPORARY_VARIABLES, str(own / "tmp"))
        is_python_named = bool(self.options.python) or not isinstance(command, str)
        variables["PATH"] = search_path(python, is_python_named)
        copy = copy_holding(root)
        variables |= active_environment(copy.to_project(python) if copy else python)
        if self._sees_closed_parents(root) and (ours := pytest_options(root)):
            variables["PYTEST_ADDOPTS"] = f"{ours} {variables.get('PYTEST_ADDOPTS', '')}".strip()
        if self.is_confined(root) and not self.options.allow_network:
            variables |= node_proxy_variables(self.options.allow_host)
        if scope.is_shared and self._startup_file:
            variables["BASH_ENV"] = str(self._startup_file)
        # A check must not trust bytecode that the model could have written.
        if scope.is_shared and self.is_confined(root):
            seen_at = self.as_seen(root, str(root))
            variables |= bytecode_variables(self._bytecode_cache, root, seen_at)

        launch = Launch(
            words,
            str(scope.folder or root),
            variables,
            str(scratch),
            memory_bytes=config.SCRIPT_MEMORY_BYTES if self.is_confined(root) else 0,
            may_stay=scope.is_shared,
            merges_output=scope.is_shared,
            is_server=scope.is_server,
            keeps_input_open=scope.is_job or scope.takes_input,
        )
        policy = self._policy(root, python, launch, scope, own)
        named = named_variables(self.options.pass_env) | dict(scope.variables)
        if copy:
            policy = policy_in_copy(policy, copy, self.sandbox(root).gaps)
            launch = launch_in_copy(launch, copy, policy)
            named = variables_in_copy(named, copy, policy)
        prepared = cleanup.enter_context(self.sandbox(root).prepare_launch(launch, policy))
        # What the user or the caller names wins over all that the sandbox has set.
        launch = prepared.launch._replace(environment=prepared.launch.environment | named)
        return prepared._replace(launch=launch)

    def _policy(self, root: Path, python: str, launch: Launch, scope: Scope, own: Path) -> Policy:
        if not self.is_confined(root):
            return Policy(root, Path(launch.folder))  # nothing would enforce more
        sandbox = self.sandbox(root)
        allowed = self._allowed_paths(root)
        policy = self._open_places(root, python, scope.read_only)
        line = " ".join(launch.command)
        private = allowed.private_folders(own, line, scope)
        users_folders = [cache.users for cache in private.caches]
        users_folders += [tool.place for tool in private.tool_folders]
        self._network = self._network or Network(self.options.allow_host, self.options.publish)
        policy = policy._replace(
            folder=Path(launch.folder),
            read=[*policy.read, *users_folders, *scope.readable, *scope.scripts],
            hide={**_hidden_from(scope, policy), **private.hidden},
            write=[*policy.write, launch.scratch, str(private.cache_folder), *scope.writable],
            throwaway=scope.throwaway,
            private=private,
            hosts=self._network,
            has_all_network=self.options.allow_network,
            is_shared=scope.is_shared,
            keeps_tmp=scope.is_shared or scope.own_folder is not None,
        )
        if git := self.options.git:
            opened = self._options_for(root).allow_read
            policy = git.add_views(policy, allowed.project, sandbox, line, opened)
        return policy

    def _open_places(self, root: Path, python: str, read_only: bool) -> Policy:
        can_show_copies = Gap.STAND_INS not in self.sandbox(root).gaps
        run_line = partial(self._run_line, root) if can_show_copies else None
        return self._allowed_paths(root).policy(python, read_only, run_line)

    def _run_line(self, root: Path, line: str, arguments: list[str], policy: Policy) -> None:
        run_helper(self.sandbox(root), ["/bin/sh", "-c", line, "sh", *arguments], policy)

    def _ask_for_needs(self, root: Path, line: str, gate: Gate) -> None:
        """Before a command runs: what the project and this line show that they need."""
        withheld = self._withheld_variables(root)
        missing = []
        if self._needs.are_due(root):
            missing = self._needs.variables(root, withheld)
            if self.options.is_own_project:
                wanted = self._project_needs(root, missing)
                gate.approve_accesses(wanted, is_setup=True)
        in_line = variables_in_line(line, withheld)
        gate.approve_accesses([Access("env", name) for name in in_line])
        missing = [name for name in (*missing, *in_line) if name not in self.options.pass_env]
        self._reports.note(list(map(withheld_variable, missing)))

    def _withheld_variables(self, root: Path) -> list[str]:
        return withheld_variables([*self._users_variables(root), *self.options.pass_env])

    def _project_needs(self, root: Path, variables: list[str]) -> list[Access]:
        wanted = variables_and_servers(variables)
        if self.is_confined(root):
            policy = self._open_places(root, self.interpreter(root), read_only=False)
            wanted = settings_and_servers(policy) + wanted
        if self.options.allow_network or Gap.CHOSEN_HOSTS in self.sandbox(root).gaps:
            return [access for access in wanted if access.kind != "host"]
        return wanted

    def _secrets(self, root: Path) -> set[str]:
        if Gap.HIDDEN_FILES in self.sandbox(root).gaps:
            return set()
        return set(self._allowed_paths(root).policy(self.interpreter(root), False, None).hide)

    def _guard_new_secrets(self, root: Path) -> None:
        if self.jobs.unread():
            self.jobs.stop_readers_of(self._secrets(root))

    def _throwaway_view(self, root: Path) -> ThrowawayView | None:
        """The read-only commands of one prompt share it, so that a test can follow a build."""
        if not self.can_throw_away(root):
            return None
        self._layer = self._layer or TemporaryFolder(self.cache)
        return ThrowawayView(self._layer.path)

    def _start_spare(self, last: Launch) -> None:
        """Not beside a job, which would see it among its processes."""
        if last.entry and last.entry.mounted_ahead and not self.jobs.running():
            with contextlib.suppress(OSError):
                self._spare = Spare(last._replace(keeps_input_open=False), self._temporary)

    def _take_spare(self) -> Spare | None:
        spare = self._spare
        self._spare = None
        return spare

    def _drop_spare(self) -> None:
        if spare := self._take_spare():
            spare.close()

    def _drop_layer(self) -> None:
        if self._layer:
            self._layer.remove()
            self._layer = None

    def _allowed_paths(self, root: Path) -> AllowedPaths:
        if root not in self._allowed:
            shown = self._temporary.path / "shown"
            variables = self._users_variables(root)
            options = self._options_for(root)
            self._allowed[root] = AllowedPaths(root, options, variables, shown, self.cache)
        return self._allowed[root]

    def _options_for(self, root: Path) -> CommandOptions:
        copy = copy_holding(root)
        return options_in_copy(self.options, copy) if copy else self.options

    def _mounted_copy(self, root: Path) -> Copy | None:
        copy = copy_holding(root)
        return copy if copy and Gap.SUBSTITUTES not in self.sandbox(root).gaps else None

    def _users_variables(self, root: Path) -> dict[str, str]:
        if self._variables is None:
            reaches_all_hosts = self.options.allow_network or not self.is_confined(root)
            self._variables = toolchain_variables(with_proxies=reaches_all_hosts)
        return self._variables

    def _sees_closed_parents(self, root: Path) -> bool:
        """Whether a command can see files above the workspace that it cannot read."""
        if not self.is_confined(root) or Gap.UNSEEN_NAMES not in self.sandbox(root).gaps:
            return False
        return self._allowed_paths(root).project is None

    def _wait_or_keep(
        self, job: Job, seconds: float, gate: Gate, background: bool, may_outlast: bool
    ) -> Outcome:
        """Wait for a new command. What goes on running is kept as a job."""
        process = job.process
        self.jobs.one_has_ended.clear()
        had_jobs = bool(self.jobs.running())
        try:
            if background:
                first_seconds = min(JOB_FIRST_OUTPUT_SECONDS, seconds)
                job.await_output(first_seconds, min(JOB_START_SECONDS, seconds), gate)
            else:
                job.wait(seconds, process.exited.is_set, gate)
        except BaseException:
            job.stop()
            raise
        code = process.code
        note = ""
        if background or (process.left_some_running and job.is_running):
            note = self.jobs.keep(job, was_asked_for=background)
        elif may_outlast and not process.exited.is_set():
            note = self.jobs.keep_late(job, seconds, self.options.script_seconds)
        else:
            job.stop()
        if had_jobs and "kill" in job.line:  # late news of a job's end would cost a turn
            self.jobs.one_has_ended.wait(config.JOB_QUIET_SECONDS)
        return job.take_outcome(code, seconds)._replace(job=note)

    def _with_published(self, outcome: Outcome, job: Job, gate: Gate) -> Outcome:
        if not job.network or job.prepared.neighbours != "jobs":
            return outcome
        addresses = job.network.publish(gate, bool(self.jobs.running()))
        for address in addresses:
            gate.warn(address)
        return outcome._replace(published=tuple(addresses))

    def _stop_all(self, reason: str) -> None:
        self._drop_spare()
        self.jobs.stop_all(reason)
        if self._network:
            self._network.close()
            self._network = None
        if self._sandbox:
            self._sandbox.reset()

    def _save(self, text: str) -> str:
        """Keep a long output where later commands can read it."""
        data = text.encode(errors="backslashreplace")
        name = f"output-{hashlib.sha256(data).hexdigest()[:8]}.txt"
        path = self._temporary.path / "shown" / name
        path.write_bytes(data)
        self._saved = [*(each for each in self._saved if each != path), path]
        if len(self._saved) > MAX_SAVED_OUTPUTS:
            self._saved.pop(0).unlink(missing_ok=True)
        return str(path)


def _hidden_from(scope: Scope, policy: Policy) -> dict[str, str]:
    """A hook must be able to start, also if a rule hides its scripts from the model."""
    needed = {
        place
        for script in map(os.path.realpath, scope.scripts)
        for place in policy.pinned
        if is_within(script, [place])
    }
    return {place: shown for place, shown in policy.hide.items() if place not in needed}


def _in_shell(line: str, root: Path) -> Command:
    if sys.platform == "win32":
        return f'"{os.environ.get("COMSPEC", "cmd.exe")}" /d /s /c "{line.strip()}"'
    return [find_program("bash", root) or "/bin/sh", "-c", "--", line]


def _refuse_unpassable(command: Command) -> None:
    arguments: Sequence[str] = [command] if isinstance(command, str) else command
    if any("\0" in argument for argument in arguments):
        raise ToolError("An argument cannot hold a NUL character")
    if any(len(each.encode()) > config.MAX_COMMAND_BYTES for each in arguments):
        limit = f"A command can be at most {config.MAX_COMMAND_BYTES} bytes long"
        raise ToolError(f"{limit}. Put it in a file, and run that")
    if sys.platform == "win32" and isinstance(command, str) and "\n" in command.strip():
        raise ToolError("cmd.exe would run the first line alone. Join the lines with &&")
