"""Servers and watchers: what the model's commands share, and how jobs begin and end."""

import os
import socket
import sys
import tempfile
import urllib.request
from pathlib import Path

import pytest
from fake_gemini import KEY
from fake_server import call, write
from helpers import PROJECT, TOKEN, linux_only, processes_with, program, put, sh, spawn, wait_for

import config
from runs.asking import Decision
from sandbox.bubblewrap import Bubblewrap

pytestmark = [linux_only, pytest.mark.slow]
SERVER = """
import socket, sys
address, port = sys.argv[1:]
server = socket.create_server((address, int(port)), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
print("ready")
while True:
    with server.accept()[0] as client:
        client.recv(4096)
        client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + open("page", "rb").read())
        print("served")
"""
CLIENT = "import socket, sys; c = socket.create_connection(('127.0.0.1', int(sys.argv[1]))); c.send(b'x'); print(c.recv(99).split()[-1].decode())"


def job(line):
    return sh(line, background=True)


def watch(number, **more):
    return call("watch_job", job=number, **more)


def serve(port, address="127.0.0.1"):
    return f"{sys.executable} -S server.py {address} {port}"


def ask(port):
    return sh(f"{sys.executable} -S client.py {port}")


def free_port():
    """One below those that the kernel hands out, as a dev server's is."""
    for port in range(20000 + os.getpid() % 9000, 32000):
        with socket.socket() as trial:
            try:
                trial.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port
    raise AssertionError("no port is free")


@pytest.fixture(autouse=True)
def quick(monkeypatch, ws):
    monkeypatch.setattr(config, "JOB_QUIET_SECONDS", 0.05)
    monkeypatch.setattr("sandbox.commands.JOB_FIRST_OUTPUT_SECONDS", 30)
    monkeypatch.setattr("sandbox.processes.LEFTOVER_SECONDS", 0.1)
    put(ws, {"server.py": SERVER, "client.py": CLIENT, "page": "one"})


@pytest.fixture(params=["bubblewrap", "landlock", "off"])
def anywhere(request, monkeypatch):
    """The flags for each level of confinement, and for none."""
    if request.param == "off":
        return ["--sandbox", "off"]
    monkeypatch.setattr(config, "SANDBOX_LEVELS", (request.param,))
    return ["--sandbox", "require", *["--allow-network"] * (request.param == "landlock")]


@pytest.fixture
def sleeper(ws):
    """A line that runs until it is stopped. `is_running` looks for its process."""
    program(ws / "sleeper", "echo begun; while :; do sleep 0.05; done")

    class Sleeper(str):
        def is_running(self):
            return bool(processes_with(f"marker:{ws}"))

    return Sleeper(f"./sleeper marker:{ws}")


@pytest.fixture
def conversation(session):
    opened = session()
    opened.configure(in_conversation=True)
    return opened


def test_start_a_server_call_it_edit_and_call_it_again(act, anywhere):
    port = free_port()
    steps = [job(serve(port)), ask(port), sh("echo two > page"), ask(port), watch(1)]
    started, one, _, two, log, stopped, after = act(
        *steps, watch(1, stop=True), ask(port), flags=anywhere
    )
    assert started.startswith("ready\n[Job 1 is running")
    assert (one, two) == ("one\n", "two\n")
    assert "served" in log and "ready" not in log and "Job 1 was stopped" in stopped
    assert "refused" in after and "Confinement" not in after


@pytest.mark.parametrize("line", ["nohup {} > log 2>&1 &", "setsid -f {} > log", "({} > log &)"])
def test_what_a_command_leaves_running_becomes_a_job(act, bubblewrap, line):
    wait = "\nuntil grep -qs ready log; do sleep 0.01; done"
    left, page = act(sh(line.format(serve(8000)) + wait), ask(8000))
    assert "Job 1 is running. All jobs' ports on localhost: 8000" in left and page == "one\n"
    assert "Stopped job 1 (" in act.ran.err


def test_leftovers_keep_the_commands_own_result_and_end_with_the_run(act, anywhere, sleeper):
    left, brief = act(
        sh(f"{sleeper} > /dev/null & echo mine; exit 3"), sh("true &"), flags=anywhere
    )
    assert left.startswith("Process exited with code 3\nmine\n[Job 1 is running")
    assert brief == "No output produced" and not sleeper.is_running()


@pytest.mark.sample
def test_a_later_command_can_kill_a_job_and_the_model_is_told(act, gemini, bubblewrap, monkeypatch):
    monkeypatch.setattr(config, "JOB_QUIET_SECONDS", 30)
    act(sh("sleep 60 & echo $! > /tmp/pid"), sh("kill $(cat /tmp/pid)"))
    assert "has ended. watch_job" in gemini.sent() and "Stopped" not in act.ran.err


def test_a_command_cannot_end_the_shared_process_list(act, bubblewrap, sleeper):
    is_inside = 'grep -q "until cat" /proc/1/cmdline'
    idle = "1 $(cat /proc/1/task/1/children | cut -d ' ' -f 1)"
    _, killed, later = act(job(sleeper), sh(f"{is_inside} && kill -9 {idle}"), watch(1, seconds=0))
    assert killed == "No output produced" and "Job 1 is running" in later


def test_watching_gives_the_end_and_waiting_is_no_loop(act, gemini, monkeypatch):
    monkeypatch.setattr(config, "MAX_COMMAND_SECONDS", 0.1)
    line = "echo begun; until [ -e go ]; do sleep 0.02; done; echo last >&2; exit 4"

    def until_the_end():
        monkeypatch.setattr(config, "MAX_COMMAND_SECONDS", 60)
        monkeypatch.setattr(config, "JOB_QUIET_SECONDS", 3)
        return [write("go", ""), watch(1)]

    *_, waited, _, ended = act(job(line), *[watch(1)] * 7, until_the_end)
    assert waited == "No output produced\n[Job 1 is running]"
    assert ended.startswith("Process exited with code 4") and "last" in ended


def test_a_job_that_fails_at_once_and_bad_numbers(act):
    failed, *bad = act(job("exit 2"), [watch(0), watch(9), watch(1, seconds=-1)])
    assert "Job 1 has ended with exit code 2" in failed
    assert all(each.startswith("Error:") for each in bad) and "no job 9" in bad[1]


@pytest.mark.sample
def test_output_is_bounded_and_a_secret_in_two_pieces_is_masked(act, ws):
    put(ws, {"token": TOKEN})
    put(ws, {"buffer": "line\n" * 40956 + TOKEN[:20]})  # a multiple of 4096 bytes
    first = "cat buffer"
    line = f"{first}; until [ -e go ]; do sleep 0.02; done; tail -c +21 token; echo; sleep 60"
    start, _, rest = act(job(line), write("go", ""), watch(1))
    assert len(start) < config.MAX_CHARS + 500 and "characters left out" in start
    assert "[masked:" in rest and TOKEN[4:12] not in start + rest


def test_a_job_may_clean_up_but_cannot_refuse_to_stop(act, ws, anywhere, sleeper, monkeypatch):
    monkeypatch.setattr("sandbox.processes.JOB_GOODBYE_SECONDS", 0.5)
    tidy = "trap 'touch tidied; exit' TERM; echo begun; sleep 60 & wait"
    steps = [job(tidy), job(f"trap '' TERM; {sleeper}")]
    act(steps, flags=anywhere)
    assert (ws / "tidied").exists() and not sleeper.is_running()


@pytest.mark.sample
def test_there_is_a_limit_on_jobs(act, sleeper, monkeypatch):
    monkeypatch.setattr(config, "MAX_JOBS", 1)
    _, refused, stopped = act([job(sleeper), job(sleeper), sh("sleep 60 &")])
    assert refused.startswith("Error: At most 1") and "left running was stopped" in stopped


def test_tmp_and_home_last_for_the_run_but_not_for_the_check(act, ws, tmp_path, bubblewrap):
    name = f"/tmp/{tmp_path.name}.bak"
    clean = f"test ! -e {name} -a ! -e ~/.profile"
    steps = [sh(f"cp page {name}; echo $HOME > ~/.profile"), sh(f"cat ~/.profile {name}")]
    _, later = act(*steps, flags=["--check", clean])
    assert later == f"{tmp_path}/home\none"
    assert not os.path.exists(name) and not os.listdir(tmp_path / "home")
    assert act(sh(clean)) == ["No output produced"]


def test_files_that_only_seem_to_be_saved_outside_are_named(act, ws, tmp_path, bubblewrap):
    desktop = tmp_path / "home/Desktop"
    desktop.mkdir()
    lines = ["cp page ~/Desktop/a", "mkdir ~/Desktop; cp page ~/Desktop/a", "cp page ~/b"]
    closed, *saved, later = act(*map(sh, [*lines, "cp page ../c", "cp page /tmp/scratch"]))
    assert f"--allow-write {desktop}" in closed and later == "No output produced"
    for result, path in zip(
        saved, (desktop / "a", desktop.parent / "b", tmp_path / "c"), strict=True
    ):
        assert f"{path} is only the commands' own" in result and not path.exists()


def test_an_unfinished_last_line_is_delivered(act, anywhere):
    left, started = act(
        sh("sleep 60 & printf 'a b'"), job("printf '{1}'; sleep 60"), flags=anywhere
    )
    assert left.startswith("a b\n[") and started.startswith("{1}\n[")


def test_an_unfinished_line_does_not_show_the_start_of_a_known_secret(act, ws):
    put(ws, {"start": KEY[:12]})
    assert act(job("printf 'key '; cat start; sleep 60"))[0].startswith("key \n[")


def test_links_left_in_the_home_folder_lead_nothing_outside(act, tmp_path, bubblewrap, monkeypatch):
    program(tmp_path / "home/tools/bin/tool", "echo ran")
    (tmp_path / "target").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path}/home/tools/bin:{os.environ['PATH']}")
    planted = f"mv ~/tools ~/.old && ln -s /oldroot{tmp_path}/target ~/tools"
    assert act(sh(planted), sh("tool")) == ["No output produced", "ran\n"]
    assert not os.listdir(tmp_path / "target")


def test_a_toolchain_can_be_changed_for_the_run_alone(act, tmp_path, bubblewrap, monkeypatch):
    tool = tmp_path / "home/tools/bin/tool"
    program(tool, "echo old")
    monkeypatch.setenv("PATH", f"{tool.parent}:{os.environ['PATH']}")
    steps = [sh(f"sed -i s/old/new/ {tool}"), sh("tool")]
    assert act(*steps, flags=["--check", "tool | grep old"])[1] == "new\n"
    assert "old" in tool.read_text()


@pytest.mark.sample
def test_shared_commands_have_no_privileges_and_cannot_enter_a_job(act, bubblewrap, sleeper):
    line = "grep ^CapEff /proc/self/status; id -u; ls /proc/self/fd; ls /proc/$(cat /tmp/pid)/root/"
    _, result = act(sh(f"{sleeper} & echo $! > /tmp/pid"), sh(line))
    assert f"CapEff:\t{'0' * 16}\n{os.getuid()}\n0\n1\n2\n3\nls: " in result and "denied" in result


def test_no_job_runs_during_the_check(act, gemini, anywhere):
    forger = job("echo begun; while :; do touch fresh; sleep 0.01; done")
    act(forger, flags=[*anywhere, "--check", "rm -f fresh; sleep 0.1; test ! -e fresh"])
    assert "for the check" in act.ran.err


@pytest.mark.parametrize("ending", ["undo", "read-only", "close"])
def test_jobs_outlive_a_prompt_but_not_an_undo_or_a_read_only_mode(
    conversation, gemini, sleeper, ending
):
    gemini.play(write("new", ""), job(sleeper), "done")
    assert conversation.prompt("task").status == "answered" and sleeper.is_running()
    if ending == "read-only":
        conversation.configure(approve=ending)
    else:
        getattr(conversation, ending)()
    assert not sleeper.is_running()


@pytest.mark.sample
def test_a_job_is_stopped_once_a_secret_file_is_no_longer_hidden_from_it(
    act, ws, bubblewrap, sleeper
):
    def save_as_an_editor_does():
        put(ws, {"saved": "A=2"})
        (ws / "saved").replace(ws / ".env")
        return sh("cat .env")

    put(ws, {".env": "A=1"})
    assert "A=2" not in act(job(sleeper), save_as_an_editor_does)[1]
    assert "as a secret file was replaced" in act.ran.err


@pytest.mark.sample
def test_a_switch_to_read_only_in_mid_prompt_stops_a_job(conversation, gemini, sleeper):
    def switch():
        conversation.switch_mode("read-only")
        return call("get_files_info")

    gemini.play(job(sleeper), switch, "done")
    assert conversation.prompt("task").status == "answered" and not sleeper.is_running()


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_published_port_leads_to_the_server_from_loopback_alone(act, bubblewrap, address):
    port, seen = free_port(), []

    def browse():
        seen.append(urllib.request.urlopen(f"http://127.0.0.1:{port}", timeout=20).read())
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", port))
        return sh("true")

    act(job(serve(port, address)), browse, flags=["--publish", port])
    assert seen == [b"one"] and f"http://127.0.0.1:{port} leads to" in act.ran.err
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


@pytest.mark.parametrize("is_allowed", [True, False])
def test_a_new_server_raises_one_question(act, answers, bubblewrap, is_allowed):
    port, reached = free_port(), []

    def browse():
        with socket.socket() as browser:
            reached.append(browser.connect_ex(("127.0.0.1", port)) == 0)
        return [watch(1, stop=True), job(serve(port))]

    answers += [Decision(is_allowed)]
    act(job(serve(port)), browse)
    assert reached == [is_allowed] and len(answers.asked) == 1


def test_a_port_that_is_taken_is_published_on_another(act, bubblewrap):
    with socket.create_server(("127.0.0.1", 0)) as users:
        act(sh("true"), flags=["--publish", users.getsockname()[1]])
    assert "this machine's own is not free" in act.ran.err


@pytest.mark.parametrize(
    "flags", ["--publish 0", "--publish 80:80", "--publish 81 --allow-host localhost:81"]
)
def test_a_bad_port_is_a_usage_error(corral, gemini, ws, flags):
    assert corral("-C", ws, *flags.split(), "task").code == 2


def test_under_landlock_the_model_is_led_from_tmp_to_tmpdir(act, monkeypatch, tmp_path):
    monkeypatch.setattr(config, "SANDBOX_LEVELS", ("landlock",))
    assert "$TMPDIR can" in act(sh(f"touch /tmp/{tmp_path.name}.bak"))[0]


def test_where_namespaces_cannot_be_shared_the_model_is_told(act, bubblewrap, sleeper, monkeypatch):
    monkeypatch.setattr(Bubblewrap, "shared_space", lambda *arguments, **more: None)
    started, _, later = act(job(sleeper), sh("echo kept > /tmp/a"), sh("cat /tmp/a"))
    assert "cannot reach its localhost" in started and later == "kept\n"
    assert not sleeper.is_running()


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_after_a_kill_no_job_is_left_and_the_next_run_tidies_up(
    act, gemini, ws, tmp_path, sleeper, monkeypatch, sandbox
):
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    gemini.play(sh(f"trap '' TERM; setsid -f {sleeper}"), sh("touch started; sleep 60"), "done")
    agent = spawn("-C", ws, "--sandbox", sandbox, "task")
    wait_for((ws / "started").exists)
    act(sh("true"))
    assert sleeper.is_running() and os.listdir(temporary)  # a run that goes on keeps its folder
    agent.kill()
    agent.communicate()
    wait_for(lambda: not sleeper.is_running(), 20)
    act(sh("true"))
    assert not os.listdir(temporary) and not list(Path(tmp_path / "state").rglob("corral-*"))


@pytest.mark.sample
def test_what_a_job_changes_is_undone_with_its_prompt_unless_it_came_between_two(
    conversation, gemini, ws
):
    def once_built():
        wait_for((ws / "a.out").exists)
        return "done"

    builder = 'echo begun; while :; do for f in *.in; do [ -e "$f" ] && cp -n $f ${f%in}out; done; sleep 0.02; done'
    gemini.play(job(builder), "done")
    conversation.prompt("start the builder")
    put(ws, {"mine.in": ""})
    wait_for((ws / "mine.out").exists)
    gemini.play(write("a.in", ""), once_built)
    assert conversation.prompt("add a file").changed_files == ["a.in", "a.out"]
    conversation.undo()
    assert sorted(path.name for path in ws.glob("*.out")) == ["mine.out"]


def test_a_job_and_a_command_use_one_package_cache(act, ws, tmp_path, bubblewrap, sleeper):
    put(tmp_path, {"home/.cargo/registry/old": "old\n", "calculator/Cargo.toml": ""})
    line = "cd ~/.cargo/registry; echo new > new; cat *"
    assert act(job(sleeper), sh(line))[1] == "new\nold\n"


def test_a_conversation_lists_and_stops_jobs(gemini, terminal, ws, sleeper, bubblewrap):
    gemini.play([job(sleeper), job("echo begun; sleep 60")], "Started.")
    port = free_port()
    user = terminal("-C", ws, "--publish", port)
    for typed, shown in (
        ("start", "Started."),
        ("/jobs stop 1", "Stopped job 1 (./sleeper"),
        ("/jobs", f"job 2 (echo begun; sleep 60)\nIn a browser, http://127.0.0.1:{port}"),
        ("/exit", "Stopped job 2"),
    ):
        user.say(f"{typed}\r")
        user.expect(shown)
    assert user.wait() == 0 and "Running: job 1" not in user.text and not sleeper.is_running()
    assert "│ begun" in user.text and "watch_job" not in user.text and "STDOUT" not in user.text


def test_under_landlock_our_terminal_stays_closed_to_a_job(gemini, terminal, ws):
    start = "import config, main, os; config.SANDBOX_LEVELS = ('landlock',); open('tty', 'w').write(os.ttyname(0)); main.main(['-C', '.', 'task'])"
    writer = "echo begun; until [ -e go ]; do sleep 0.02; done; echo > $(cat tty); sleep 60"
    gemini.play(job(writer), sh("true"), write("go", ""), watch(1), "done")
    words = [
        sys.executable,
        "-c",
        f"import os, sys; os.chdir({str(ws)!r}); sys.path[0] = {str(PROJECT)!r}; {start}",
    ]
    terminal(words=words).wait()
    assert "Permission denied" in gemini.results()[-1]
