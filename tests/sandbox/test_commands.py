"""run_command: what works in the user's shell works confined, and its neighbours stay shut."""

import json
import os
import re
import shutil
import sys
import venv

import pytest
from fake_server import call, read, script
from helpers import TOKEN, commit, git, linux_only, need, program, put, sh, tree

import config
from runs.asking import Decision
from sandbox.commands import Commands
from sandbox.credentials import without_credentials
from sandbox.policy import Scope, ThrowawayView
from workspace.gate import Gate
from workspace.secrets.masking import Masker

pytestmark = linux_only


def test_it_moves_and_deletes_and_that_can_be_undone(act, corral, gemini, ws):
    put(ws, {"a": "A", "b": "B"})
    before = tree(ws)
    assert act(sh("mv a c && rm b; echo out; echo err >&2; exit 3")) == [
        "Process exited with code 3\nout\nerr\n"
    ]
    assert os.listdir(ws) == ["c"] and "run_python_file" not in gemini.tool_names()
    assert corral("-C", ws, "--undo").code == 0 and tree(ws) == before
    assert act(sh("true"), flags=["--tools", "classic"]) == ["Unknown function: run_command"]


@pytest.mark.slow
def test_the_model_is_told_its_time_and_may_ask_for_more(act, gemini, monkeypatch):
    monkeypatch.setattr(config, "COMMAND_SECONDS", 1.5)
    short, longer = act(sh("echo begun; sleep 60"), sh("sleep 1.6; echo slept", seconds=30))
    assert "outlasted its 1.5 seconds" in short and "begun" in short
    assert longer == "slept\n" and "Default: 1.5; at most 600" in gemini.sent()
    (capped,) = act(sh("sleep 60", seconds=99), flags=["--script-seconds", "0.2"])
    assert "timed out after 0.2" in capped


def test_bad_commands_are_refused(act):
    results = act([sh(" "), sh("a\0b"), sh("x" * 200_000), sh("true", seconds=-1)])
    assert all(result.startswith("Error:") for result in results)


def test_the_rest_of_a_long_output_can_be_read_later(act, gemini, ws, level):
    def look():
        path = re.search(r"sed on (\S+),", gemini.results()[0])[1]
        return sh(f"sed -n '5000,5001p' {path}")

    put(ws, {"token": f"{TOKEN}\n"})
    first, later = act(sh("echo >> runs; seq 5000; cat token; seq 5000"), look)
    assert first.startswith("1\n") and first.endswith("5000\n")
    assert later.startswith("5000\n[masked:") and (ws / "runs").read_text() == "\n"


def test_colours_and_progress_bars_are_cleaned_out_but_not_forbidden(act):
    line = r"printf '\e[31mred\e[0m\r\n10%%\r50%%\r\e[Kdone\n\e]0;title\a%s' ${NO_COLOR-unset}"
    (result,) = act(sh(line))
    assert result.startswith("red\r\ndone\nunset\n[Colour codes or redrawn text were")


def test_a_change_of_line_endings_shows_in_a_diff(act, ws):
    commit(ws, {"a": "one\n"})
    put(ws, {"a": "one\r\n"})
    assert act(sh("git diff"))[0].endswith("-one\n+one\r\n")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("vim"), reason="vim is not installed")
def test_vim_runs_its_commands_and_does_not_wait(act, ws):
    put(ws, {"f": "old\n"})
    (result,) = act(sh("vim -c s/old/new/ -c wq f; vim f; echo; echo ended $?", seconds=60))
    assert "ended" in result and (ws / "f").read_text() == "new\n"


def test_nothing_waits_for_a_person(act, ws):
    lines = (
        "git init -q; git -c user.name=a -c user.email=b commit --allow-empty; read x; echo over"
    )
    assert "over" in act(sh(lines, seconds=20))[0]


def test_programs_below_the_home_folder_run_in_path_order(act, tmp_path, level, monkeypatch):
    home = tmp_path / "home"
    node = home / ".nvm/versions/node/v22"
    put(
        home,
        {".local/share/diary": "dear diary", "bin/.env": "dear diary", "Downloads/x": "dear diary"},
    )
    put(node, {"lib/version": "newer\n"})
    program(node / "bin/uname", 'cat "$(dirname "$0")/../lib/version"')
    put(home, {".local/share/tools/t/pyvenv.cfg": "", ".local/share/tools/t/data": "tool\n"})
    program(home / ".local/share/tools/t/bin/tool", "cat ~/.local/share/tools/t/data")
    program(home / "Downloads/lone", "echo lone")
    (home / ".local/bin").mkdir()
    (home / ".local/bin/tool").symlink_to(home / ".local/share/tools/t/bin/tool")
    (home / ".local/bin/lone").symlink_to("../../Downloads/lone")
    (home / ".nvm/current").symlink_to(node)
    folders = [home / ".nvm/current/bin", home / ".local/bin", home / "bin", home, "/usr/bin:/bin"]
    monkeypatch.setenv("PATH", ":".join(map(str, folders)))
    peek = sh(f"echo ran; cat {home}/.local/share/diary {home}/bin/.env {home}/Downloads/x")
    ran, shut = act(sh("uname && tool && lone"), peek)
    assert ran == "newer\ntool\nlone\n" and "ran" in shut and "dear diary" not in shut


def test_a_link_on_path_that_a_command_can_change_opens_nothing(
    act, ws, tmp_path, level, monkeypatch
):
    put(tmp_path, {"home/private/bin/diary": "dear diary"})
    (ws / "bin").symlink_to(tmp_path / "home/private/bin")
    monkeypatch.setenv("PATH", f"{ws}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", "bin")
    (result,) = act(sh("cat bin/diary"))
    assert (
        "dear diary" not in result and f"--allow-read {tmp_path}/home/private/bin/diary" in result
    )
    assert "--allow-read" in act.ran.err


@pytest.mark.slow
def test_a_toolchains_own_defaults_are_no_secret(act, ws, tmp_path, level, monkeypatch):
    toolchain = tmp_path / "home/go"
    put(toolchain, {"bin/go": "", "pkg/tool/vet": "", "go.env": "GOTOOLCHAIN=auto\n"})
    put(ws, {"go.env": "PASSWORD=hunter2-hunter2\n"})
    monkeypatch.setenv("PATH", f"{toolchain}/bin:{os.environ['PATH']}")
    defaults, secret = act(sh(f"cat {toolchain}/go.env"), sh("rev go.env"))
    assert defaults.startswith("GOTOOLCHAIN=auto\n")
    assert "hunter2"[::-1] not in secret


@pytest.mark.slow
def test_toolchain_variables_and_settings_pass_without_credentials(
    act, tmp_path, level, monkeypatch
):
    put(
        tmp_path / "home",
        {
            ".npmrc": "registry=https://bob:hunter2@npm.example/\n//npm.example/:_authToken=hunter2\n",
            ".cargo/credentials.toml": "token = 'hunter2'",
            ".cargo/config.toml": "[net]\noffline = true\n[registry]\ntoken = 'hunter2'\n",
            ".m2/settings.xml": "<settings><offline>true</offline><servers><server><password>hunter2</password></server></servers></settings>",
            "ca.crt": "a certificate",
        },
    )
    variables = {
        "CFLAGS": "-O2",
        "PIP_INDEX_URL": "https://bob:hunter2@pypi.example/",
        "PRIVATE": "hunter2",
    }
    variables |= {"CARGO_REGISTRY_TOKEN": "hunter2", "NPM_CONFIG__AUTH": "hunter2"}
    for name, value in (variables | {"PIP_CERT": str(tmp_path / "home/ca.crt")}).items():
        monkeypatch.setenv(name, value)
    real = f"{tmp_path}/home/.cargo/credentials.toml {tmp_path}/home/.npmrc"
    # Reversed, so that it is not the mask that hides them.
    (result,) = act(
        sh(
            f"(env; cat ~/.npmrc ~/.cargo/*.toml ~/.m2/*.xml $PIP_CERT {real}) | grep -v ^PATH= | rev"
        )
    )
    for kept in (
        "CFLAGS=-O2",
        "https://pypi.example/",
        "https://npm.example/",
        "offline = true",
        "<offline>",
        "a certificate",
    ):
        assert kept[::-1] in result
    assert "hunter2"[::-1] not in result
    assert "--pass-env PRIVATE" in act(sh('test -n "$PRIVATE"'))[0]


@pytest.mark.parametrize(
    "line",
    ["init-author-name=Ann\n", "index-url = https://x/simple\n", "keyring-provider = import\n"],
)
def test_ordinary_settings_are_no_credentials(line):
    assert without_credentials(line, ".npmrc") == line


def test_settings_in_json_lose_their_credentials_and_stay_json():
    logins = {name: {"host": "hunter2"} for name in ("bearer", "http-basic", "github-oauth")}
    text = json.dumps({"config": {"secure-http": False} | logins}, indent=1)
    assert json.loads(without_credentials(text, "a.json")) == {"config": {"secure-http": False}}


@pytest.mark.slow
def test_the_users_cache_is_read_and_never_changed_and_ours_lasts(act, ws, tmp_path, level):
    cache = tmp_path / "home/.cargo/registry"
    put(cache, {"cache/a.crate": "A" * 5000, "index/a": "old"})
    put(ws, {"Cargo.toml": ""})
    before = tree(cache)
    act(
        sh(
            f"cd ~/.cargo/registry; echo new > index/a; echo b > cache/b; echo x > ~/.profile; echo x > {cache}/c"
        )
    )
    (later,) = act(
        sh(
            "cd ~/.cargo/registry; head -c3 cache/a.crate; cat index/a cache/b; ls -A ~ | grep -c profile; true"
        )
    )
    assert later == "AAAnew\nb\n0\n" and tree(cache) == before


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["repository", "subfolder", "worktree", "submodule"])
def test_git_tells_the_truth_and_commits_in_private(corral, gemini, tmp_path, level, kind):
    top = tmp_path / "top"
    put(
        tmp_path / "home",
        {
            ".gitconfig": "[core]\nexcludesFile = ~/ignored\n[user]\nname=a\nemail=b\n",
            "ignored": "*.swp",
        },
    )
    commit(top, {"app/a": "a\n", "lib/b": "b\n", ".gitignore": "notes\n"})
    put(top, {"lib/.env": "dear diary", "notes/n": "dear diary"})
    folder = {"repository": top, "subfolder": top / "app"}.get(kind, tmp_path / "outer/tree")
    if kind == "worktree":
        git(top, f"worktree add -q {folder}")
    elif kind == "submodule":
        commit(folder.parent, {"c": "c"})
        git(folder.parent, f"submodule add -q {top} tree")
    put(folder, {"a" if kind == "subfolder" else "app/a": "changed\n", "new": "", "x.swp": ""})
    reading = "git status --short && git log --format=%s && git diff"
    gemini.play(
        sh(reading), sh("git commit -qam second"), sh(f"cat {top}/lib/.env {top}/notes/n"), "done"
    )
    assert corral("-C", folder, "task").code == 0
    shown, committed, private = gemini.results()
    put(top, {".git/info/exclude": ".env"})  # a hidden file counts as ignored
    assert shown.startswith(git(folder, "status --short") + "first\n" + git(folder, "diff"))
    assert "private copy" in committed and git(folder, "log --format=%s") == "first\n"
    assert kind == "repository" or "dear diary" not in private


def test_a_git_pointer_that_a_command_wrote_opens_nothing(act, ws, tmp_path, level):
    commit(tmp_path / "home/other", {"diary": "dear diary"})
    put(ws, {".git": f"gitdir: {tmp_path}/home/other/.git\n"})
    assert "fatal" in (result := act(sh("git show HEAD:diary"))[0]) and "dear diary" not in result


@pytest.mark.slow
def test_commands_see_gits_copy_of_a_tracked_secret(act, ws, bubblewrap):
    commit(ws, {".npmrc": "committed\n", "certs/ca.key": "test key\n"})
    put(ws, {".npmrc": "local change\n", ".env": "untracked\n"})
    shown, failed, refused = act(
        sh("cat .npmrc certs/ca.key .env && git diff"), sh("grep . .env"), read(".npmrc")
    )
    assert shown.startswith("committed\ntest key\n[") and refused.startswith("Error:")
    assert ".env read as empty" in failed and "went without" in act.ran.err
    first, second = act(sh("true"), sh("ls -a; false"))
    assert "read as empty (.env)" in first and "Confinement" not in second + act.ran.err
    assert act(sh("cat .env"), flags=["--allow-read", ws / ".env"]) == ["untracked\n"]


@pytest.mark.slow
def test_a_packages_own_key_is_open_but_not_a_secret_that_was_moved_there(act, ws, bubblewrap):
    shipped = {".venv/site-packages/server/a.key": "one", "node_modules/x/.env": "two"}
    put(ws, shipped | {"certs/my.key": "mine"})
    line = f"cat {' '.join(shipped)} && rm -r .venv && mv certs node_modules/x"
    assert act(sh(line))[0].startswith("onetwo\n[")
    read, removed = act(sh("cat node_modules/x/certs/my.key"), sh("rm -r node_modules"))
    assert read.startswith("No output produced\n[") and "busy" in removed


@pytest.mark.slow
def test_thousands_of_secret_files_stay_hidden(act, ws, bubblewrap):
    put(ws, {f"d{n % 50}/{n}.key": "x" for n in range(3100)} | {"d0/open": "open\n"})
    (result,) = act(
        sh("cat */*; umount d0/0.key 2>/dev/null; echo x 2>/dev/null > d0/0.key; cat d0/0.key")
    )
    assert result.startswith("open\n[Confinement: the secret file d0/0.key read as empty")


@pytest.mark.slow
def test_read_only_offers_commands_that_change_nothing(act, gemini, ws, level):
    commit(ws, {"a": "old\n"})
    put(ws, {"a": "new\n"})
    before = tree(ws)
    shown, refused = act(sh("git diff"), sh("echo x > b; rm a"), flags=["--approve", "read-only"])
    assert "+new" in shown and tree(ws) == before
    assert ("this run is read-only" in refused) == (level == "landlock")
    off = act(sh("rm a"), flags=["--approve", "read-only", "--sandbox", "off"])
    assert "read-only" in off[0] and "run_command" not in gemini.tool_names() and tree(ws) == before


def test_a_flag_opens_one_place_and_not_its_neighbour(act, tmp_path, level):
    put(
        tmp_path,
        {"data/in/a": "open\n", "data/in/.env": "shut\n", "data/out/b": "", "data/c": "shut\n"},
    )
    flags = ["--allow-read", tmp_path / "data/in", "--allow-write", tmp_path / "data/out"]
    (result,) = act(
        sh("cd ../data; cat in/a in/.env c; for f in in/a out/b c; do echo x >> $f; done"),
        flags=flags,
    )
    assert "open\ncat: " in result and "Undo does not reach" in act.ran.err
    assert [(tmp_path / "data" / name).read_text() for name in ("in/a", "out/b", "c")] == [
        "open\n",
        "x\n",
        "shut\n",
    ]


@pytest.mark.parametrize(
    "flags",
    [
        "--allow-read missing", "--allow-read ~", "--allow-write /", "--allow-write state", "--allow-read calculator/link",
        "--allow-host https://example.com/x", "--allow-host *.example.com", "--allow-host localhost", "--allow-host a:99999",
    ],
)  # fmt: skip
def test_a_bad_place_or_host_is_a_usage_error(corral, gemini, ws, tmp_path, flags):
    put(tmp_path, {"state/x": "", "data/x": ""})
    (ws / "link").symlink_to(tmp_path / "data")
    ran = corral("-C", ws, *flags.split(), "task")
    assert ran.code == 2 and flags in ran.err and not gemini.requests


@pytest.mark.slow
def test_a_monorepos_python_runs_and_finds_its_siblings(
    corral, gemini, tmp_path, level, monkeypatch
):
    top = tmp_path / "top"
    commit(
        top,
        {
            "app/s.py": "import sibling, local, sys; print(sys.prefix)",
            "app/src/local.py": "",
            "lib/sibling.py": "",
            ".gitignore": ".venv",
        },
    )
    venv.create(top / ".venv", symlinks=True)
    put(tmp_path, {"elsewhere/far.py": ""})
    put(
        next(top.glob(".venv/lib/*/site-packages")), {"e.pth": f"{top}/lib\n{tmp_path}/elsewhere\n"}
    )
    monkeypatch.setenv("PYTHONPATH", "src")
    gemini.play([sh("python s.py"), sh("python -c 'import far'")], "done")
    corral("-C", top / "app", "task")
    ran, far = gemini.results()
    assert ran.startswith(f"{top}/.venv\n") and f"--allow-read {tmp_path}/elsewhere" in far
    gemini.play(script("s.py"), "done")
    corral("-C", top / "app", "--tools", "classic", "task")
    assert gemini.results()[0].startswith(f"STDOUT:\n{top}/.venv\n")


def test_a_pinned_python_is_used(act, ws, tmp_path, monkeypatch):
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path / "home/.pyenv"))
    program(tmp_path / "home/.pyenv/versions/3.9.1/bin/python", "echo pinned")
    put(ws, {".python-version": "3.9\n", "s.py": ""})
    assert act(script("s.py")) == ["STDOUT:\npinned\n"]
    assert act(sh("python")) == ["pinned\n"]


@pytest.mark.slow
def test_programs_named_through_dot_dot_run(act, ws, tmp_path, level, monkeypatch):
    folder, name = os.path.split(sys.executable)
    put(tmp_path, {"closed/diary": "", "also/diary": "", "calculator/s.py": "print('ran')"})
    program(tmp_path / "bin/tool", "echo ran")
    python = f"{tmp_path}/closed/../{os.path.relpath(folder, tmp_path)}/{name}"
    monkeypatch.setattr(sys, "executable", python)
    monkeypatch.setenv("PATH", f"{tmp_path}/also/../bin:{os.environ['PATH']}")
    assert act(script("s.py")) == ["STDOUT:\nran\n"]
    ran, listed = act([sh("tool"), sh("ls ../closed ../also")])
    assert ran == "ran\n" and "diary" not in listed


@pytest.mark.slow
def test_threads_terminals_and_sanitizers_work(act, ws, level):
    need(shutil.which("cc"), "there is no C compiler")
    threads = "import os, threading, time; os.openpty(); open('/proc/self/stat'); [threading.Thread(target=time.sleep, args=(0.5,)).start() for _ in range(600)]; print('ok')"
    put(ws, {"s.py": threads, "a.c": 'int puts(const char *); int main() { puts("ok"); }'})
    assert act(script("s.py")) == ["STDOUT:\nok\n"]
    assert act(sh("cc -fsanitize=address a.c && ./a.out")) == ["ok\n"]


def test_with_no_confinement_each_command_is_asked_for(act, ws, answers, monkeypatch):
    monkeypatch.setattr(config, "SANDBOX_LEVELS", ())
    answers += [Decision(False), Decision(True), Decision(True, always=True)]
    act([sh(f"touch {name}") for name in "abcd"])
    assert sorted(os.listdir(ws)) == ["b", "c", "d"] and len(answers.asked) == 3
    assert "touch a" in answers.asked[0].text and answers.asked[0].offers_always


def test_with_no_confinement_and_no_terminal_none_runs(act, ws, monkeypatch):
    monkeypatch.setattr(config, "SANDBOX_LEVELS", ())
    assert "--sandbox off" in act(call("run_command", command="touch a"))[0] and not os.listdir(ws)


@pytest.mark.slow
def test_a_closed_place_is_named_behind_a_pipe_and_below_the_tilde(act, ws, tmp_path, level):
    data = tmp_path / "home/data/a"
    put(data.parent, {"a": "dear diary"})
    lines = [f"cat {data} 2>&1 | tail", f"cat {data}; echo over"]
    for result in act(list(map(sh, [*lines, "cat ~/data/a"]))):
        assert f"--allow-read {data} opens it" in result and "dear diary" not in result
    assert f"--allow-write {data.parent} opens" in act(sh("echo > ~/data/new"))[0]
    put(ws, {"log": "ECONNREFUSED"})
    showing = [f"echo 'cat: {data}: No such file'", "grep E log 2>&1 | head"]
    assert "Confinement" not in "".join(act(list(map(sh, showing))))
    assert act(sh("cat ~/data/a"), flags=["--allow-read", data]) == ["dear diary"]


def test_the_shell_that_reports_a_refusal_is_not_blamed_for_it(act, ws, bubblewrap):
    put(ws, {".env": "A=1\n", "plain": ""})
    secret, plain = act([sh("echo >> .env"), sh("./plain")])
    assert "Permission denied" in plain and "Confinement" not in plain
    assert "why: the secret file .env cannot be changed" in secret
    assert "Confinement" not in act(sh("echo > .env"), flags=["--allow-write", ws / ".env"])[0]


@pytest.mark.slow
def test_the_temporary_folder_lasts_for_the_run_but_the_check_has_its_own(act, level):
    _, later = act(
        [sh("echo kept > $TMPDIR/a"), sh("cat $TMPDIR/a")],
        flags=["--check", "test ! -e $TMPDIR/a"],
    )
    assert later == "kept\n" and act.ran.code == 0


@pytest.mark.slow
@pytest.mark.parametrize("message", ["Connection refused", "ECONNREFUSED 127.0.0.1:1"])
def test_an_error_message_alone_does_not_blame_the_confinement(act, level, message):
    assert "Confinement" not in act(sh(f"echo '{message}'; false"))[0] + act.ran.err


def test_a_withheld_variable_is_named_with_the_sandbox_off(act, monkeypatch):
    monkeypatch.setenv("APP_STAGE", "test")
    (result,) = act(sh("set -u; echo $APP_STAGE"), flags=["--sandbox", "off"])
    assert "--pass-env APP_STAGE" in result


def test_a_throwaway_view_shows_changes_and_keeps_none(ws, tmp_path, bubblewrap):
    put(ws, {"kept": "real\n", "changed": "real\n", "removed": "real\n"})
    put(tmp_path, {"view/changes/changed": "other\n"})
    before = tree(ws)
    scope = Scope(throwaway=ThrowawayView(tmp_path / "view", removed=["removed"]))
    outcome = Commands().start(ws, "cat *; rm kept; touch new", scope).finish(60, Gate())
    assert outcome.code == 0, outcome.report(1000, Masker({}))
    assert outcome.stdout.text(100, Masker({})) == "other\nreal\n"
    assert tree(ws) == before


def test_output_is_in_the_order_in_which_it_was_written(act):
    assert act(sh("echo 1; echo 2 >&2; echo 3")) == ["1\n2\n3\n"]
