"""What a real command does in a real sandbox comes back, and what the person does stays."""

import contextlib
import errno
import os
import shutil
import socket
import sqlite3
import threading
import time

import pytest
from fake_server import edit, write
from helpers import commit, journals, linux_only, need, put, sh, tree, wait_for
from recording import Recording

import config
from runs.asking import Decision
from sandbox.choice import strongest_sandbox
from sandbox.commands import Commands
from undo import holder, protection
from workspace.gate import Gate

pytestmark = linux_only
slow = pytest.mark.slow
IGNORED = ".venv/\nnode_modules/\nbuild/\n*.db\n"
MANY = {f"node_modules/p{n // 10}/{n}.js": f"module {n}" for n in range(300)}


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(config, "MAX_UNDO_FILE_BYTES", 1000)


@pytest.fixture(params=["bubblewrap", pytest.param("landlock", marks=slow)])
def level(request, monkeypatch, ws):
    use_sandbox(request.param, monkeypatch, ws)


@pytest.fixture(params=["bubblewrap", pytest.param("landlock", marks=slow), "off"])
def flags(request, monkeypatch, ws):
    """For each way of confining commands. With none, writes are not reported."""
    if request.param == "off":
        return ["--sandbox", "off"]
    use_sandbox(request.param, monkeypatch, ws)
    return []


def use_sandbox(name, monkeypatch, ws):
    monkeypatch.setattr(config, "SANDBOX_LEVELS", (name,))
    need(strongest_sandbox(ws, ws.parent).name == name, f"{name} does not work here")


@pytest.fixture
def project(ws):
    commit(ws, {".gitignore": IGNORED, "main.py": "1\n", "uv.lock": ""})
    put(ws, {".venv/pyvenv.cfg": "", ".venv/lib/six.py": "six", "build/week/results.csv": "1,2"})
    put(ws, {"node_modules/left-pad/index.js": "patched by hand"})
    (ws / "node_modules/.bin").mkdir()
    (ws / "node_modules/.bin/pad").symlink_to("../left-pad/index.js")
    (ws / "node_modules/left-pad/index.js").chmod(0o755)
    return ws


def files(folder):
    return {path: row for path, row in tree(folder).items() if not path.startswith(".git/")}


def goes_back_and_forth(corral, folder, before):
    after = files(folder)
    assert after != before
    for flag, expected in (("--undo", before), ("--redo", after), ("--undo", before)):
        ran = corral(flag)
        assert ran.code == 0 and files(folder) == expected, ran.err
    return True


def saving(folder, saved, then):
    """A model's step, during which the person saves."""

    def step():
        time.sleep(0.03)
        put(folder, saved)
        return then

    return step


# Large files


def test_a_table_that_was_emptied_in_a_large_database_comes_back(project, act, corral, flags):
    with contextlib.closing(sqlite3.connect(project / "shop.db")) as database:
        database.executescript("create table t(x); insert into t values (randomblob(200000))")
    before = files(project)
    code = "import sqlite3; sqlite3.connect('shop.db').executescript('delete from t')"
    (result,) = act(sh(f'python3 -c "{code}"'), flags=flags)
    assert "Undo" not in act.ran.err, result
    assert goes_back_and_forth(corral, project, before)


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(line, marks=[slow] if number else [])
        for number, line in enumerate(
            [
                "touch -r {0} t; printf X | dd of={0} conv=notrunc; touch -r t {0}; rm t",
                "truncate -s 5 {0}",
                "ln -s {0} way; echo more >> way",
                "ln {0} twin; echo more >> twin",
                "mv {0} moved; echo more >> moved",
                "exec 3< {0}; echo new > /dev/fd/3",
                "touch {0}; chmod 600 {0}; rm {0}",
            ]
        )
    ],
)
@pytest.mark.parametrize("name", ["large", "build/large"])
def test_every_way_to_change_a_file_in_place_is_undone(project, act, corral, level, name, line):
    put(project, {name: "x" * 5000})
    before = files(project)
    act(sh(line.format(name)))
    assert goes_back_and_forth(corral, project, before)


@slow
def test_a_large_file_is_copied_once_a_prompt_and_only_if_it_is_written(
    ws, session, gemini, bubblewrap, tmp_path
):
    put(ws, {"log": "x" * 5000, "read": "y" * 5000})
    talk = session()
    sizes = []
    for _ in range(2):
        gemini.play(*(sh(f"wc read; echo {n} >> log") for n in range(3)), "done")
        talk.prompt("task")
    assert len(list(tmp_path.glob("state/workspaces/*/contents/*.plain"))) == 2
    for _ in range(2):
        assert not talk.undo().error
        sizes.append((ws / "log").stat().st_size)
    assert sizes == [5006, 5000]


@slow
def test_a_file_that_a_job_holds_open_goes_back_prompt_by_prompt(ws, session, gemini, bubblewrap):
    put(ws, {"log": "x" * 5000})
    talk = session()
    talk.configure(in_conversation=True)
    job = (
        "exec >> log; for n in 1 2; do until rm go 2> /dev/null; do sleep .02; done; echo $n; done"
    )
    wait = "touch go; until tail -1 log | grep -q {}; do sleep .02; done"
    gemini.play(sh(f"({job}; sleep 60) &"), sh(wait.format(1)), "done", sh(wait.format(2)), "done")
    assert not talk.prompt("one").warnings and not talk.prompt("two").warnings
    assert not talk.undo().error and (ws / "log").read_text() == "x" * 5000 + "1\n"
    assert not talk.undo().error and (ws / "log").read_text() == "x" * 5000


@pytest.mark.parametrize("has_job", [False, True])
def test_a_tool_that_writes_unreported_loses_nothing(project, corral, bubblewrap, has_job):
    """As an MCP server does that keeps its database open, or a tool of the user's own."""
    put(project, {"shop.db": "x" * 5000})
    names = ("shop.db", "build/week/results.csv", ".venv/lib/six.py")
    states = []
    with contextlib.closing(Commands()) as commands, Recording(project, commands=commands) as run:
        run.jobs += ["job"] if has_job else []
        for _ in range(2):
            states.append(files(project))
            run.prompt()
            with run.command():
                commands.start(project, "true").finish(60, Gate())
            with run.recorder.running(None):
                for name in names:
                    with open(project / name, "a") as file:
                        file.write("more")
    assert not run.notices
    for number in (3, 2):
        assert corral("--undo", f"{run.journal.run}:{number}").code == 0
        assert files(project) == states.pop()


# Dependencies and build output


def test_dependencies_and_build_output_come_back(project, act, corral, flags):
    before = files(project)
    built_at = (project / "build/week/results.csv").stat().st_mtime_ns
    act(sh("echo 0 > build/week/results.csv; git clean -fdxq"), flags=flags)
    assert not (project / ".venv").exists() and "Undo" not in act.ran.err
    assert len(corral("--diff").out.splitlines()) <= 6
    assert goes_back_and_forth(corral, project, before)
    assert (project / "build/week/results.csv").stat().st_mtime_ns == built_at
    assert journals()[0].read_text().count("left-pad") == 0


def test_an_install_and_the_caches_of_tools_are_undone(project, act, corral, bubblewrap):
    before = files(project)
    line = "mkdir -p .pytest_cache/v node_modules/new; echo 2 | tee .pytest_cache/v/n {}"
    act(sh(line.format("node_modules/new/a.js .venv/lib/six.py main.py")))
    assert "Changed: main.py · output and dependencies: .venv/, node_modules/" in act.ran.err
    assert "pytest_cache" not in act.ran.err + corral("--diff").out
    assert goes_back_and_forth(corral, project, before)


@slow
def test_a_prompt_that_only_filled_caches_is_not_the_one_to_undo(project, act, corral):
    act(write("f", "x"))
    act(sh("mkdir .ruff_cache node_modules/.vite; touch .ruff_cache/x node_modules/.vite/a.json"))
    assert corral("--undo").code == 0 and not (project / "f").exists()


@pytest.mark.parametrize("step", ["give_way", "_hold"])
@slow
def test_a_removal_waits_for_the_listing_and_the_links_and_other_work_does_not(
    project, act, corral, bubblewrap, monkeypatch, step
):
    put(project, MANY)
    before = files(project)
    original = getattr(holder.BackgroundHolder, step)

    def late(*arguments):
        wait_for((project / "started").exists, 10)
        time.sleep(0.1 if step == "_hold" else 0.003)
        original(*arguments)

    monkeypatch.setattr(holder.BackgroundHolder, step, late)
    act(sh("touch started; rm -r node_modules"))
    assert goes_back_and_forth(corral, project, before)


@pytest.mark.parametrize("line", ["rm -r node_modules", "echo x >> {}", "touch other"])
@slow
def test_a_patch_that_the_person_makes_between_commands_stays(
    project, act, corral, bubblewrap, line
):
    name = "node_modules/left-pad/index.js"
    act(sh("true"), saving(project, {name: "patched again"}, sh(line.format(name))))
    assert corral("--undo").code == 0 and (project / name).read_text() == "patched again"


@slow
def test_so_does_one_on_another_file_system(project, act, corral, bubblewrap, monkeypatch):
    monkeypatch.setattr(holder.Holder, "link", lambda *_: False)
    name = "node_modules/left-pad/index.js"
    act(sh("true"), saving(project, {name: "patched again"}, sh(f"echo x > {name}")))
    assert corral("--undo").code == 0 and (project / name).read_text() == "patched again"


@slow
def test_so_does_one_to_a_file_that_the_prompt_installed(project, act, corral, bubblewrap):
    name = "node_modules/new.js"
    act(sh(f"touch {name}"), sh("true"), saving(project, {name: "patched"}, sh(f"rm {name}")))
    assert corral("--undo").code == 0 and (project / name).read_text() == "patched"


def test_code_that_changes_unreported_is_still_named(project, act, bubblewrap, monkeypatch):
    monkeypatch.setattr("undo.generated_files.MANY_FILES", 0)
    time.sleep(0.03)
    planting = {".venv/lib/six.py": "planted"}
    monkeypatch.setattr("session.approval.Gatekeeper.watch", lambda *_: put(project, planting))
    act(sh("true"))
    assert "can run later outside confinement: .venv/lib/six.py" in act.ran.err


def test_a_run_that_ends_leaves_the_links_that_another_needs(project, corral, monkeypatch):
    monkeypatch.setattr(protection, "MAX_BYTES_HELD_BETWEEN_RUNS", 0)
    results = project / "build/week/results.csv"
    waiting = Recording(project).prompt(looks_ahead=True)
    wait_for(lambda: results.stat().st_nlink == 2)
    with Recording(project) as run, run.command():
        pass
    assert results.stat().st_nlink == 2
    waiting.close()
    assert results.stat().st_nlink == 1


@slow
def test_dependencies_in_which_the_person_has_since_installed_stay_whole(ws, act, corral):
    put(ws, {".gitignore": IGNORED})
    act(sh("mkdir -p node_modules/a; touch node_modules/a/index.js package.json"))
    put(ws, {"node_modules/b/index.js": ""})
    ran = corral("--undo")
    assert ran.code == 0 and "Not taken back" in ran.err and not (ws / "package.json").exists()
    assert sorted(os.listdir(ws / "node_modules")) == ["a", "b"]
    assert corral("--undo", "--only", "node_modules/a").code == 0
    assert os.listdir(ws / "node_modules") == ["b"]


@slow
def test_forgetting_another_run_keeps_what_a_folder_needs(project, act, corral, tmp_path):
    before = files(project)
    act(write("first", ""), sh("rm first"))
    act(sh("echo x >> .venv/lib/six.py; rm -r node_modules"))
    assert corral("--forget", journals()[0].stem).code == 0
    assert not list(tmp_path.glob("state/workspaces/*/held"))
    assert goes_back_and_forth(corral, project, before)


# Hard links


@pytest.fixture
def cache(project, tmp_path):
    put(tmp_path, {"uv-cache/linked.py": "as published"})
    for name in (".venv/lib/linked.py", "vendored.py"):
        os.link(tmp_path / "uv-cache/linked.py", project / name)
    return tmp_path / "uv-cache"


@pytest.mark.parametrize(
    "line",
    [
        "echo patch >> {}",
        pytest.param("chmod 700 {}", marks=slow),
        pytest.param("ln {} twin; echo patch > twin", marks=slow),
        pytest.param("python3 -c \"import os; os.fchmod(os.open('{}', 0), 0o700)\"", marks=slow),
    ],
)
def test_no_command_changes_a_cache_through_a_hard_link(project, cache, act, corral, flags, line):
    before = files(project)
    published = tree(cache)
    (result,) = act(sh(f"{line.format('.venv/lib/linked.py')}; echo >> vendored.py"), flags=flags)
    assert tree(cache) == published and "rror" not in result
    assert goes_back_and_forth(corral, project, before) and tree(cache) == published


def test_no_tool_changes_a_cache_through_a_hard_link(project, cache, act, corral):
    before = files(project)
    published = tree(cache)
    act(edit(".venv/lib/linked.py", "published", "edited"), edit("vendored.py", "as", "not as"))
    assert tree(cache) == published
    assert goes_back_and_forth(corral, project, before) and tree(cache) == published


@slow
def test_files_stay_shared_until_they_are_written(project, cache, act, level):
    act(sh("cat .venv/lib/linked.py; echo >> vendored.py"))
    assert (project / ".venv/lib/linked.py").samefile(cache / "linked.py")


@slow
def test_two_names_inside_the_workspace_stay_one_file(ws, act, corral, flags):
    put(ws, {"a": "x" * 5000})
    os.link(ws / "a", ws / "b")
    before = tree(ws)
    act(sh("echo more >> a"), flags=flags)
    assert (ws / "a").samefile(ws / "b") and goes_back_and_forth(corral, ws, before)


# The one question


@pytest.fixture
def other_disk(monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", refuse)
    monkeypatch.setattr(holder.Holder, "room", lambda self: 0)


def test_what_cannot_be_covered_is_asked_about_once(project, other_disk, session, gemini):
    put(project, {"shop.db": "x" * 5000})
    talk = session()
    talk.replies.append(Decision(False))
    gemini.play(sh("rm shop.db"))
    assert "no command was run" in talk.prompt("task").error and (project / "shop.db").exists()
    gemini.play(sh("touch a"), sh("touch b"), "done")
    assert talk.prompt("again").changed_files == ["a", "b"]
    assert len(talk.questions) == 2 and "shop.db (no room" in talk.questions[0]
    assert "build/ (no room" in talk.questions[0]


def test_what_a_lock_file_rebuilds_is_only_named(project, other_disk, session, gemini):
    shutil.rmtree(project / "build")
    talk = session()
    gemini.play(sh("rm -r .venv"), "done")
    assert ".venv/ (some files had no copy)" in talk.prompt("task").warnings[0]
    notices = [event.text for event in talk.heard if event.type == "notice"]
    assert not talk.questions and ".venv/ (no room" in notices[0]


@slow
def test_unwatched_dependencies_past_the_limit_outlast_their_removal(
    project, act, corral, monkeypatch
):
    monkeypatch.setattr(protection, "MAX_DEPENDENCIES_COPIED", 100)
    put(project, MANY | {"node_modules/.package-lock.json": "old"})
    before = files(project)
    line = "echo new > node_modules/.package-lock.json; rm -r node_modules/p1*"
    act(sh(line), flags=["--sandbox", "off"])
    assert "node_modules/ (too many files to copy" in act.ran.err
    assert goes_back_and_forth(corral, project, before)


def test_a_write_is_refused_if_the_room_for_its_copy_has_gone(ws, act, level, monkeypatch):
    put(ws, {"large": "x" * 5000})

    def fail(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(holder, "copy_file", fail)
    (result,) = act(sh("echo new > large"))
    assert "No space left" in result and "kept from changing large" in act.ran.err
    assert (ws / "large").stat().st_size == 5000


# The person's saves


def test_a_save_while_a_job_runs_stays(ws, act, corral, flags):
    put(ws, {"mine": "old", "doomed": "old"})

    def person():
        (ws / "doomed").unlink()
        return saving(ws, {"mine": "saved", "new": "saved"}, sh("touch by-command"))()

    act(sh("sleep 60 &"), person, flags=flags)
    assert corral("--undo").code == 0
    assert {path.name: path.read_text() for path in ws.iterdir()} == dict.fromkeys(
        ("mine", "new"), "saved"
    )


@slow
def test_a_jobs_writes_go_and_a_save_over_one_stays(ws, act, corral, bubblewrap):
    job = "until [ -e /tmp/go ]; do sleep .02; done; sleep .2; touch both built; sleep 60"

    def person():
        wait_for((ws / "built").exists)
        time.sleep(0.3)
        put(ws, {"both": "saved"})
        return "done"

    act(sh(f"({job}) &"), sh("touch /tmp/go"), person)
    assert corral("--undo").code == 0 and os.listdir(ws) == ["both"]


def test_a_save_during_a_command_stays_unless_it_is_named(ws, act, corral, level, monkeypatch):
    put(ws, {"mine": "old"})
    monkeypatch.setattr("session.approval.Gatekeeper.watch", lambda *_: put(ws, {"mine": "saved"}))
    act(sh("mkdir -p a/b; touch a/b/c; mv a d"))
    assert "Changed: d/b/c\n" in act.ran.err and "may have changed them: mine" in act.ran.err
    ran = corral("--undo")
    assert ran.code == 0 and "any edit of yours" not in ran.err
    assert os.listdir(ws) == ["mine"] and (ws / "mine").read_text() == "saved"
    assert corral("--undo", "--only", "mine").code == 0 and (ws / "mine").read_text() == "old"


# Outside the workspace


def test_a_rewind_names_the_database_that_a_command_reached(ws, gemini, corral, level, tmp_path):
    (tmp_path / "shared").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=lambda: server.accept()[0].close(), daemon=True).start()
        port = server.getsockname()[1]
        opened = ["--allow-host", f"localhost:{port}", "--allow-write", tmp_path / "shared"]
        gemini.play(sh(f"echo > /dev/tcp/127.0.0.1/{port}; touch ../shared/f"), "done")
        assert corral("-C", ws, *opened, "migrate").code == 0
        gemini.play(sh("touch f"), "done")
        assert corral("-C", ws, *opened, "--continue", "more").code == 0
    assert "Not undone" not in corral("--rewind", 2).err
    notice = corral("--rewind", 1).err
    assert "Not undone" in notice and f"localhost:{port}" in notice and "shared" in notice
