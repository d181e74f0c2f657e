import io
import os
import re
import shutil
import signal
import sys

import pytest
from fake_gemini import KEY, FakeGemini
from fake_ollama import FakeOllama
from helpers import PROJECT, Ran, command, need
from hypothesis import HealthCheck, settings

import config
import main
from cli.flags import parse_arguments
from cli.settling import settle
from runs.asking import Decision
from sandbox.bubblewrap import Bubblewrap
from sandbox.choice import strongest_sandbox
from sandbox.policy import Gap
from session.session import Session

if sys.platform == "win32":
    from on_windows import *  # noqa: F403 (its hooks and its fixture)

# A shell starts a background job with Ctrl-C ignored, and the processes of tests would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

_INHERITED = re.compile(
    r"(GEMINI|GOOGLE|OPENAI|ANTHROPIC|CLAUDE_CODE|AZURE|OLLAMA|XDG|CONDA|CORRAL(?!_TESTS))_.*|.*_PROXY|VIRTUAL_ENV|NO_COLOR"
    r"|SSL_CERT_\w+|\w+_CA_BUNDLE|PIP_\w+|.*(KEY|TOKEN|SECRET|PASSWORD).*",
    re.IGNORECASE,
)


def pytest_xdist_auto_num_workers():
    """One more than the cores, as many tests wait for another process."""
    return (os.cpu_count() or 1) + 1


_left_out = pytest.StashKey[int]()


def pytest_deselected(items):
    if items:  # with --lf there may be none
        stash = items[0].config.stash
        stash[_left_out] = stash.get(_left_out, 0) + len(items)


def pytest_sessionfinish(session):
    if hasattr(session.config, "workeroutput"):  # only xdist's workers know what was left out
        session.config.workeroutput["left_out"] = session.config.stash.get(_left_out, 0)


def pytest_testnodedown(node):
    node.config.stash[_left_out] = getattr(node, "workeroutput", {}).get("left_out", 0)


def pytest_terminal_summary(terminalreporter):
    options = terminalreporter.config
    count = options.stash.get(_left_out, 0)
    if count and "not slow" in options.option.markexpr and not options.option.keyword:
        terminalreporter.write_line(f'{count} slower cases were left out. -m "" runs them too.')


@pytest.fixture(scope="session")
def no_certificates(tmp_path_factory):
    """Reading the system's certificates would take a fifth of the suite's time."""
    return tmp_path_factory.mktemp("certificates")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, no_certificates):
    """No test sees the user's home, keys or proxies, and none can reach beyond loopback."""
    for name in filter(_INHERITED.fullmatch, list(os.environ)):
        monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("SSL_CERT_DIR", str(no_certificates))
    monkeypatch.setenv("CORRAL_TRACEBACK", "1")
    monkeypatch.setenv("CORRAL_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", "http://127.0.0.1:0")
    monkeypatch.setenv("OLLAMA_HOST", "unset://")
    monkeypatch.setattr("session.setup.keys.PROGRAM_FOLDER", tmp_path / "program")
    monkeypatch.setattr(config, "RETRY_WAIT_SECONDS", 0.001)
    monkeypatch.setattr(
        "sandbox.trial.TOOLCHAINS_TRIED", {"git": "--version"}
    )  # Java is slow to start
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session", autouse=True)
def one_trial_of_bubblewrap():
    """Each run tries bubblewrap before it uses it. What has worked once is not tried again."""
    real, worked = Bubblewrap._runs, set()

    def runs(self, layout):
        trial = self._program, bool(layout.overlays), bool(layout.ports), bool(layout.shared)
        if trial not in worked and real(self, layout):
            worked.add(trial)
        return trial in worked

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Bubblewrap, "_runs", runs)
        yield


@pytest.fixture
def ws(tmp_path):
    """An empty workspace, where a run with no flags looks for it."""
    (tmp_path / "calculator").mkdir()
    return tmp_path / "calculator"


@pytest.fixture
def calculator(ws):
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(PROJECT / "calculator", ws, dirs_exist_ok=True, ignore=ignore)


@pytest.fixture
def gemini(monkeypatch):
    server = FakeGemini()
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url)
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    yield server
    server.close()
    assert not server.refusals


@pytest.fixture
def ollama(monkeypatch):
    server = FakeOllama()
    monkeypatch.setenv("OLLAMA_HOST", server.url)
    yield server
    server.close()
    assert not server.refusals


@pytest.fixture
def corral(capsys, monkeypatch):
    """The real command line, in this process, which saves loading the SDK for every test."""

    def run(*arguments, stdin=b"", live=False):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
            patch.setattr(sys.stdout, "isatty", lambda: live)
            code = main.main(list(map(str, arguments)))
        return Ran(code, *capsys.readouterr())

    return run


@pytest.fixture
def act(gemini, corral, ws):
    """Run some steps, and return the results that the model got.

    They get the full tool set, unless one runs a script, which only the classic set can.
    """

    def run(*steps, flags=()):
        gemini.play(*steps, "done")
        calls = [each for step in steps for each in (step if isinstance(step, list) else [step])]
        names = {getattr(each, "name", "") for each in calls}
        if "run_python_file" in names:
            assert not names & {"edit_file", "search_files", "run_command", "watch_job"}
            flags = ["--tools", "classic", *flags]
        run.ran = corral("-C", ws, *flags, "task")
        assert run.ran.code == 0, run.ran.err
        return gemini.results()

    return run


@pytest.fixture(params=["bubblewrap", "landlock"])
def level(request, monkeypatch, ws):
    monkeypatch.setattr(config, "SANDBOX_LEVELS", (request.param,))
    need(
        strongest_sandbox(ws, ws.parent).name == request.param,
        f"{request.param} does not work here",
    )
    return request.param


@pytest.fixture
def bubblewrap(ws):
    found = strongest_sandbox(ws, ws.parent)
    need(
        found.name == "bubblewrap" and Gap.OWN_NETWORK not in found.gaps,
        "bubblewrap does not work here",
    )


@pytest.fixture
def answers(monkeypatch):
    """Stands in for a person. Append their Decisions; `asked` holds the questions."""

    class Answers(list):
        asked = ()

        def __bool__(self):
            return True

        def __call__(self, question):
            self.asked += (question,)
            return self.pop(0)

    given = Answers()
    monkeypatch.setattr("cli.console.Console.asker", given)
    return given


@pytest.fixture
def session(gemini, ws):
    """Opens sessions with no terminal. Questions get the session's `replies`, and then a yes."""
    opened = []

    def make(*flags, **options):
        settings = settle(parse_arguments(["-C", str(ws), *map(str, flags), "task"]))
        heard, questions, replies = [], [], []

        def reply(question):
            questions.append(question.text)
            return replies.pop(0) if replies else Decision(True)

        opened.append(
            Session(settings, main.run_agent, listeners=[heard.append], asker=reply, **options)
        )
        opened[-1].heard, opened[-1].questions, opened[-1].replies = heard, questions, replies
        return opened[-1]

    yield make
    for each in opened:
        each.close()


@pytest.fixture
def terminal():
    from pseudo_terminal import Terminal

    opened = []

    def open_terminal(*flags, words=None, **options):
        opened.append(Terminal(words or command(*flags), **options))
        return opened[-1]

    yield open_terminal
    for each in opened:
        each.close()
