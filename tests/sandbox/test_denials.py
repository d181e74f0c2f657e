"""A command does what it does in the user's shell, or everyone learns what it went without."""

import contextlib
import json
import re
import socket
import sys

import pytest
from fake_server import call, edit, read, write
from helpers import TOKEN, commit, linux_only, put, sh, tree

from runs.asking import Decision
from sandbox.hosts import Host
from sandbox.project_needs import servers_named_in, variables_read_by
from sandbox.proxy import Proxy
from workspace.installed_code import can_run_later

pytestmark = linux_only
YES = Decision(True)
NO = Decision(False)
KEEP = Decision(True, is_kept=True)
NEVER = Decision(False, is_kept=True)
# As many a project does, it goes on with a default, prints no error and exits with 0.
MIGRATE = """
import re, socket
port = re.search(r":(\\d+)/", open(".env").read())
print("server" if port and not socket.socket().connect_ex(("127.0.0.1", int(port[1]))) else "file")
"""


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


@pytest.fixture
def migrate(ws, port, bubblewrap):
    settings = f"DATABASE_URL=postgresql://shop:{TOKEN}@localhost:{port}/shop\n"
    put(ws, {".env": settings, "migrate.py": MIGRATE})
    return sh(f"{sys.executable} -S migrate.py")


def test_one_question_opens_env_and_database_before_the_first_command(
    act, gemini, answers, migrate, port
):
    answers.append(KEEP)
    first, shown = act(migrate, sh("cat .env"))
    (question,) = answers.asked
    assert f"read .env and reach localhost:{port}?" in question.text
    assert first == "server\n" and "[masked:" in shown and TOKEN not in gemini.sent()
    assert act(migrate) == ["server\n"] and len(answers.asked) == 1


def test_with_no_terminal_the_end_names_what_was_missing(act, ws, migrate, port):
    (result,) = act(migrate, flags=["--json"])
    end = json.loads(act.ran.out.splitlines()[-1])
    assert result.startswith("file\n[Confinement: the secret file .env read as empty")
    assert end["went_without"] == [
        {"name": ".env", "flag": f"--allow-read {ws}/.env"},
        {"name": f"localhost:{port}", "flag": f"--allow-host localhost:{port}"},
    ]
    flags = " ".join(each["flag"] for each in end["went_without"])
    assert flags in end["warnings"][0] and act(migrate, flags=flags.split()) == ["server\n"]


@pytest.mark.slow
def test_a_no_can_be_kept_and_taken_back(act, answers, migrate, session):
    answers.append(NEVER)
    for _ in range(2):
        assert act(migrate)[0].startswith("file\n") and "went without .env" in act.ran.err
    assert len(answers.asked) == 1
    assert session().withdraw(".env")
    answers.append(YES)
    act(migrate)
    assert "read .env?" in answers.asked[1].text


@pytest.mark.slow
def test_the_check_and_a_new_env_are_asked_for_too(act, ws, answers, bubblewrap):
    put(ws, {".env.example": "STAGE=dev\n"})
    answers += [YES, YES]
    assert act(sh("cp .env.example .env"), sh("cat .env"))[1] == "STAGE=dev\n"
    act(flags=["--check", "grep -q STAGE .env"])
    assert len(answers.asked) == 2


def test_an_env_that_is_only_for_corral_raises_no_question(act, ws, answers, bubblewrap):
    put(ws, {".env": "CORRAL_MODEL=gemini-2.5-flash\n", ".env.production": "A=1\n"})
    act(sh("true"))
    assert not answers.asked


def test_an_opened_env_can_only_be_read(act, ws, bubblewrap):
    put(ws, {"api/.env": "A=1\n"})
    line = "echo X=1 >> api/.env; rm api/.env; cat api/.env"
    (result,) = act(sh(line), flags=["--allow-read", ws / "api/.env"])
    assert "A=1" in result and "--allow-write" in result and ".git" not in result
    assert (ws / "api/.env").read_text() == "A=1\n"


@pytest.mark.slow
def test_a_link_in_place_of_an_opened_file_opens_nothing(act, ws, tmp_path, answers, bubblewrap):
    put(tmp_path, {"calculator/api/.env": "A=1\n", "home/diary": "dear diary"})
    answers += [KEEP, NO, NO]
    swap = sh(f"mv api old; mkdir api; ln -s {tmp_path}/home/diary api/.env")
    results = act(swap, sh("cat api/.env"), read("api/.env"))
    results += act(sh("cat api/.env"))
    assert "dear diary" not in "".join(results)


def test_a_local_port_is_asked_for_whatever_the_command_prints(session, gemini, port, bubblewrap):
    knock = sh(f"(: < /dev/tcp/127.0.0.1/{port}) 2> /dev/null && echo reached; true")
    mine = session()
    mine.replies += [YES, NO]
    gemini.play(knock, knock, "1", knock, "2")
    mine.prompt("one")
    mine.prompt("two")  # a yes lasts for one prompt
    assert ["reached" in each for each in gemini.results()] == [False, True, False]
    assert [f"localhost:{port}" in each for each in mine.questions] == [True, True]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "is_offered"), [(".s.PGSQL.5432", True), ("other.sock", False)])
def test_only_a_databases_socket_is_offered(act, tmp_path, answers, bubblewrap, name, is_offered):
    code = f"import socket; print(socket.socket(socket.AF_UNIX).connect_ex('../{name}'))"
    knock = sh(f'{sys.executable} -S -c "{code}"')
    answers.append(YES)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(name)
        server.listen()
        first, second = act(knock, knock)
    assert name in first and (second == "0\n") == is_offered == bool(answers.asked)


def test_a_variable_that_the_project_reads_is_asked_for_first(act, ws, answers, monkeypatch):
    put(ws, {"app.sh": "echo $SHOP_STAGE/$SHOP_API_TOKEN/; exit 1"})
    for name, value in {"SHOP_STAGE": "test", "SHOP_API_TOKEN": TOKEN, "UNUSED": "1"}.items():
        monkeypatch.setenv(name, value)
    answers.append(YES)
    (result,) = act(sh("sh app.sh"))
    assert [each.text for each in answers.asked] == ["Let commands see the variable SHOP_STAGE?"]
    assert "test//" in result and "--pass-env SHOP_API_TOKEN" in result


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", "os.environ.get('STAGE')"),
        ("a.py", 'os.getenv("STAGE")'),
        ("a.ts", "process.env.STAGE"),
        ("a.rb", 'ENV.fetch("STAGE")'),
        ("a.go", 'os.LookupEnv("STAGE")'),
        ("a.rs", 'env::var("STAGE")'),
        ("Makefile", "all:\n\techo $(STAGE)"),
        (".env.example", "STAGE=dev"),
    ],
)
def test_a_variable_is_found_in_any_language(ws, name, text):
    put(ws, {name: text, "other.py": "print('OTHER')"})
    assert variables_read_by(ws, ["STAGE", "OTHER", "STAG"]) == ["STAGE"]


@pytest.mark.parametrize(
    ("name", "value", "is_named"),
    [
        ("DB_PORT", "{}", True),
        ("QUEUE", "redis://127.0.0.1:{}/0", True),
        ("URL", "jdbc:postgresql://localhost:{}/a", True),
        ("PORT", "{}", False),
        ("APP_URL", "http://localhost:{}", False),
        ("DATABASE_URL", "postgres://db.example.test:{}/a", False),
    ],
)
def test_which_servers_settings_name(port, name, value, is_named):
    assert bool(servers_named_in({name: value.format(port)})) == is_named


@pytest.mark.slow
def test_a_tools_folder_opens_with_one_yes_and_stays_as_it_is(act, tmp_path, answers, level):
    folder = tmp_path / "home/.config/tool"
    login = "user: ann\noauth_token: hunter2\n"
    put(folder, {"plugins/a": "plugin\n", "hosts.yml": login, "token": "hunter2"})
    before = tree(folder)
    use = sh("cd ~/.config/tool && cat plugins/a && echo new > state && cat state")
    answers.append(KEEP)
    assert "now opened" in act(use)[0]
    peek = sh(f"cat {folder}/hosts.yml {folder}/token ~/.config/tool/hosts.yml | rev")
    answers.append(NO)
    used, peeked, by_tool = act(use, peek, read(f"{folder}/hosts.yml"))
    assert used == "plugin\nnew\n" and tree(folder) == before
    assert "hunter2"[::-1] not in peeked and "hunter2" not in by_tool
    assert [f"use {folder}?" in each.text for each in answers.asked] == [True]


@pytest.mark.slow
def test_common_tools_need_no_question(act, ws, tmp_path, answers, level, monkeypatch):
    home = tmp_path / "home"
    files = {
        ".config/mise/config.toml": "jq = '1.7.1'\n",
        ".local/state/mise/trusted-configs/a": "trusted\n",
        "micromamba/envs/shop/conda-meta/history": "shop\n",
        ".cache/puppeteer/chrome/version": "chrome\n",
        ".cache/pre-commit/db.db": "hooks\n",
    }
    put(home, files)
    put(ws, dict.fromkeys([".pre-commit-config.yaml", "package.json", "environment.yml"], ""))
    before = tree(home)
    line = f"cd; cat {' '.join(files)} && echo used >> .cache/pre-commit/db.db"
    assert act(sh(line), flags=["--check", line]) == ["".join(files.values())]
    assert not answers.asked and tree(home) == before


@pytest.mark.slow
def test_a_tools_folder_works_outside_the_home_folder(act, ws, tmp_path, bubblewrap, monkeypatch):
    put(tmp_path, {"shared/rustup/settings.toml": "stable\n", "calculator/Cargo.toml": ""})
    monkeypatch.setenv("RUSTUP_HOME", str(tmp_path / "shared/rustup"))
    assert act(sh("cd $RUSTUP_HOME && mkdir tmp && cat settings.toml")) == ["stable\n"]
    assert not (tmp_path / "shared/rustup/tmp").exists()


@pytest.mark.slow
def test_a_failure_is_not_blamed_on_what_a_tool_made_anew(act, tmp_path, level):
    put(tmp_path / "home", {".cache/tool/index": "x", ".config/tool/reports/old": "x"})
    line = "cd; mkdir -p .cache/tool .config/tool/reports; test -e .cache/tool/index"
    (result,) = act(sh(line))
    assert result.startswith("Process exited") and "Confinement" not in result


@pytest.mark.slow
def test_a_test_suite_in_a_lived_in_home_prints_no_notice(act, ws, tmp_path, level):
    put(
        tmp_path / "home", dict.fromkeys([".netrc", ".cache/lint/a", ".bashrc", ".ssh/config"], "x")
    )
    test = """
import os, pathlib, socket
def test_it(tmp_path, cache):
    os.path.exists(os.path.expanduser("~/.netrc"))
    (pathlib.Path.home() / ".cache/lint").mkdir(parents=True, exist_ok=True)
    socket.getaddrinfo("localhost", 80)
"""
    commit(ws, {"test_a.py": test})
    (result,) = act(
        sh(f"{sys.executable} -m pytest -q --basetemp $TMPDIR/own && git status --short")
    )
    assert "1 passed" in result and "Confinement" not in result + act.ran.err


@pytest.mark.slow
def test_corral_adds_no_option_to_a_tool(act, ws, bubblewrap):
    put(ws, {"test_a.py": "def test_a(): pass"})
    tests = sh(f"{sys.executable} -m pytest -q -p no:cacheprovider -W error")
    passed, variables = act(tests, sh("env | cut -d= -f1"))
    added = {"PYTEST_ADDOPTS", "GOFLAGS", "GIT_CONFIG_PARAMETERS", "PAGER", "PYTHONIOENCODING"}
    assert "1 passed" in passed and not added & set(variables.split())


def test_a_plan_can_build_and_test_and_leaves_nothing(session, gemini, ws, bubblewrap):
    commit(ws, {"a": "old\n"})
    put(ws, {".env": "A=dear diary\n"})
    before = tree(ws)
    mine = session("--plan")
    mine.replies.append(NO)
    build = sh("mkdir out; echo built > out/b; echo new > a; rm -rf .git .env 2> /dev/null; true")
    gemini.play(build, sh("cat out/b a .env"), "1", sh("cat a; ls"), "2")
    mine.prompt("one")
    mine.prompt("two")
    _, tested, later = gemini.results()
    assert tested.startswith("built\nnew\n[") and later == "old\na\n" and tree(ws) == before


def test_the_file_tools_see_the_commands_tmp(act, tmp_path, bubblewrap):
    name = f"/tmp/{tmp_path.name}"
    put(tmp_path, {"home/diary": "dear diary"})
    _, shown, _, _, ran, by_link, through_link = act(
        sh(f"echo saved > {name}.txt; ln -s {tmp_path}/home/diary {name}.link"),
        read(f"{name}.txt"),
        write(f"{name}/probe.sh", "echo one"),
        edit(f"{name}/probe.sh", "one", "two"),
        sh(f"sh {name}/probe.sh"),
        read(f"{name}.link"),
        write(f"{name}.link", "x"),
    )
    assert "saved" in shown and ran == "two\n" and not (tmp_path / name).exists()
    assert by_link.startswith("Error:") and through_link.startswith("Error:")


@pytest.mark.slow
def test_a_jobs_input_stays_open(act, level):
    (result,) = act(sh("echo watching; cat; echo input closed", background=True))
    assert "is running" in result and "closed" not in result


@pytest.mark.slow
def test_a_secret_that_is_newer_than_a_job_never_reaches_the_model(act, gemini, ws, bubblewrap):
    def create():
        put(ws, {"api/.env": "A=dear diary\n"})
        return call("watch_job", job=1, seconds=20)

    line = "echo begun; until [ -s api/.env ]; do sleep 0.02; done; rev api/.env; sleep 60"
    _, watched = act(sh(line, background=True), create)
    assert "was stopped" in watched and "dear diary"[::-1] not in gemini.sent()
    assert "new secret file" in act.ran.err


@pytest.mark.parametrize(
    ("path", "can_run"),
    [
        ("node_modules/.vite/vitest/da39/results.json", False),
        ("node_modules/.vite-temp/", False),
        ("web/node_modules/.cache/tsc/a.tsbuildinfo", False),
        ("node_modules/.vite/deps/react.js", True),
        ("node_modules/.bin/vitest", True),
        ("node_modules/.pnpm/a@1/node_modules/a/package.json", True),
        ("node_modules/left-pad/index.js", True),
        (".venv/lib/site-packages/a.pth", True),
    ],
)
def test_only_code_is_said_to_run_later(ws, path, can_run):
    assert can_run_later(ws, path) == can_run


@pytest.mark.slow
def test_a_jobs_server_is_reached_by_any_spelling_of_localhost(act, ws, port, bubblewrap):
    client = """
import os, socket, sys, urllib.request
print(urllib.request.urlopen("http://0.0.0.0:8123/page").read())
for address in sys.argv[1:]:  # as a program does that makes nothing of no_proxy
    proxy = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].split(":")[2])))
    proxy.sendall(f"GET http://{address}/page HTTP/1.1\\r\\n\\r\\n".encode())
    print(proxy.makefile().readline().split()[1])
"""
    put(ws, {"page": "own", "client.py": client})
    server = sh(f"{sys.executable} -m http.server 8123 -b 127.0.0.1", background=True)
    wait = "until (: < /dev/tcp/127.0.0.1/8123) 2> /dev/null; do sleep 0.05; done"
    fetch = f"{sys.executable} client.py [::1]:8123 app.localhost:8123 127.0.0.1:{port}"
    assert act(server, sh(f"{wait}; {fetch}"))[1].startswith("b'own'\n200\n200\n403\n")


def test_a_browsers_own_updates_are_refused_with_no_question(monkeypatch):
    assert Host("update.googleapis.com", 443).is_browser_upkeep
    assert not Host("storage.googleapis.com", 443).is_browser_upkeep
    monkeypatch.setattr("sandbox.hosts._BROWSER_UPKEEP", re.compile("update.test"))
    listener = socket.create_server(("127.0.0.1", 0))
    with contextlib.closing(Proxy([], {})) as proxy:
        proxy.accept(listener)
        with socket.create_connection(listener.getsockname(), timeout=20) as client:
            client.sendall(b"CONNECT update.test:443 HTTP/1.1\r\n\r\n")
            assert client.recv(12) == b"HTTP/1.1 403"
        assert not proxy.take_refusals()


@pytest.mark.slow
def test_a_look_at_git_that_would_refresh_its_index_is_no_denial(act, ws, level):
    """Some plugins of pytest run `git describe --dirty`, whether or not the tests then pass."""
    commit(ws, {"tests.sh": "git describe --always --dirty; exit 1"})
    put(ws, {"new": "x"})
    looked, added = act(sh("sh tests.sh"), sh("git add -A"), flags=["--approve", "read-only"])
    assert "Confinement" not in looked
    assert "read-only" in added.lower()
