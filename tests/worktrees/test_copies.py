"""A copy is the project as it stood, and neither side reaches the other."""

import json
import os
import subprocess
import sys
from pathlib import Path

import fake_mcp
import pytest
from fake_server import call
from helpers import commit, git, linux_only, put, sh, tree

import client
import config
from runs.asking import Decision
from sandbox.helper_programs import OWN_PYTHON
from workspace.copies import find_copy
from worktrees.first_refresh import refresh_own_index
from worktrees.upkeep import holdings_of


def editable_install(project):
    """As pip makes one: a line in a .pth file, and a script that names the interpreter."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project / ".venv"], check=True)
    packages = next(project.glob(".venv/lib/*/site-packages"))
    finder = f"import sys\nMAPPING = {{'x': '{project}/more'}}\nsys.path.append(MAPPING['x'])\n"
    script = f"#!{project}/.venv/bin/python\nimport shop, extra\nprint(shop.NAME, extra.NAME)\n"
    put(packages, {"shop.pth": f"{project}/src\nimport __editable___x\n"})
    put(packages, {"__editable___x.py": finder})
    put(project, {"src/shop.py": "NAME = 'old'", "more/extra.py": "NAME = 'old'"})
    put(project, {".venv/bin/shop": script})
    (project / ".venv/bin/shop").chmod(0o755)


@pytest.mark.parametrize("few", [0, 1000], ids=["three processes", "one"])
def test_a_copy_has_uncommitted_work_ignored_files_and_its_own_git(
    repository, copy_of, monkeypatch, few
):
    monkeypatch.setattr("worktrees.making.FILES_WORTH_PROCESSES", few)
    put(repository, {"a": "edited\n", "new": "n", ".env": "K=1", "node_modules/p/i.js": "1"})
    put(repository, {"build/out": "o", "src/__pycache__/b.pyc": "x", "staged": "s"})
    git(repository, "add staged")
    (repository / "src/b").chmod(0o755)
    (repository / "link").symlink_to("src/b")
    before = tree(repository)
    top = copy_of()
    wanted = {path: row for path, row in before.items() if "__pycache__" not in path}
    assert tree(top) == wanted
    assert git(top, "status -s") == git(repository, "status -s")
    assert (top / "src/b").stat().st_mtime_ns == (repository / "src/b").stat().st_mtime_ns
    assert not holdings_of(find_copy(repository, "task"))
    git(top, "commit -qam mine")
    assert git(repository, "log --format=%s") == "first\n"


def test_later_edits_in_place_never_reach_the_copy(repository, copy_of):
    names = ["a", "dev.db", "build/out", "node_modules/.cache/c", "node_modules/.package-lock.json"]
    put(repository, dict.fromkeys(names, "old"))
    top = copy_of()
    put(repository, dict.fromkeys(names, "new"))
    assert {(top / name).read_text() for name in names} == {"old"}


def test_nothing_done_in_a_copy_changes_the_project(repository, work, level):
    names = [f"node_modules/p/{name}" for name in "abcdef"]
    put(repository, dict.fromkeys(names, "old\n"))
    before = tree(repository)
    line = "cd node_modules/p; echo new >> a; chmod 600 b; : > c; rm d; cat a; cd ../..; "
    edit = call("write_file", file_path="node_modules/p/new", content="n")
    results = work(sh(line + f"echo 2 > a; echo 3 > {repository}/a; git commit -qam two"), edit)
    assert "old\nnew" in results[0]
    assert tree(repository) == before
    top = find_copy(repository, "task").top
    assert git(top, "log --format=%s") == "two\nfirst\n"
    # What was not written still takes no room, where the file system has no clones.
    untouched = (top / names[4]).stat()
    assert untouched.st_nlink > 1 or (repository / names[4]).stat().st_nlink == 1


def test_with_no_confinement_that_is_said_and_dependencies_are_private(repository, work):
    put(repository, {"node_modules/p/a": "old\n"})
    work(sh("echo new >> node_modules/p/a"), flags=["--sandbox", "off"])
    assert "nothing keeps them in the copy" in work.ran.err
    assert (repository / "node_modules/p/a").read_text() == "old\n"


def test_commands_and_file_tools_see_the_copy_at_the_projects_path(repository, work, bubblewrap):
    put(repository, {".env": "TOKEN=hunter2hunter2"})
    results = work(
        call("write_file", file_path=f"{repository}/src/new", content="mine"),
        sh(f"pwd; cat {repository}/src/new .env; git rev-parse --show-toplevel"),
        call("get_file_content", file_path=f"{repository}/src/new"),
        call("get_file_content", file_path=f"../{repository.name}/src/new"),
    )
    assert results[1].startswith(f"{repository}\nmine{repository}\n")
    assert "real path" not in results[0]
    assert "hunter2" not in results[1] and "copies" not in results[1]
    assert "mine" in results[2] and "mine" in results[3]
    assert not (repository / "src/new").exists()


@linux_only
@pytest.mark.slow
def test_an_editable_install_leads_to_the_copy(repository, work, level, monkeypatch):
    editable_install(repository)
    monkeypatch.setenv("VIRTUAL_ENV", str(repository / ".venv"))
    monkeypatch.setenv("PATH", f"{repository}/.venv/bin:{os.environ['PATH']}")
    line = "sed -i s/old/fixed/ src/shop.py more/extra.py; shop; . .venv/bin/activate; shop"
    check = ["--check", "shop | grep 'fixed fixed'"]
    assert work(sh(line), flags=check)[0].startswith("fixed fixed\nfixed fixed")
    for top, said in ((repository, "old old"), (find_copy(repository, "task").top, "fixed fixed")):
        assert subprocess.check_output([top / ".venv/bin/shop"], text=True).strip() == said


@linux_only
@pytest.mark.parametrize("level", ["landlock"], indirect=True)
def test_where_nothing_mounts_the_project_is_closed(repository, work, level):
    flags = ["--allow-read", repository / "src"]
    (result,) = work(sh(f"cat {repository}/src/b"), flags=flags)
    assert "Permission denied" in result and "works in its copy" in result
    assert f"{repository} is closed to commands" in work.ran.err


@pytest.mark.slow
def test_a_copy_in_the_home_folder_is_not_taken_for_scratch(
    work, bubblewrap, tmp_path, monkeypatch
):
    monkeypatch.delenv("CORRAL_HOME")
    assert "Confinement" not in work(sh("echo 1 > new; cat new"))[0]


@pytest.mark.slow
def test_an_answer_in_one_copy_holds_for_the_project(repository, work, act, answers, bubblewrap):
    put(repository, {".env": "COLOUR=blue\n"})
    answers.append(Decision(True, is_kept=True))
    assert "blue" in work(sh("cat .env"))[0]
    assert "read .env?" in answers.asked[0].text
    assert "blue" in act(sh("cat .env"))[-1]
    assert "blue" in act(sh("cat .env"), flags=["--worktree", "other"])[-1]
    assert len(answers.asked) == 1


@pytest.mark.slow
def test_git_settings_that_go_by_the_projects_path_follow_it(repository, work, tmp_path, level):
    put(tmp_path, {"home/work.inc": "[user]\nemail=work@example.com\n"})
    with (tmp_path / "home/.gitconfig").open("a") as file:
        file.write(f'[includeIf "gitdir:{repository}/"]\npath=work.inc\n')
    assert work(sh("git config user.email"))[0].startswith("work@example.com")


@pytest.mark.slow
def test_undo_diff_and_continue_work_in_the_copy(repository, work, here, gemini):
    work(call("write_file", file_path="new", content="1\n"))
    top = find_copy(repository, "task").top
    assert "--worktree task --undo" in work.ran.err and "--merge task" in work.ran.err
    assert "+1" in here("--worktree", "task", "--diff").out
    assert "Nothing to diff" in here("--diff").err
    gemini.play("again")
    end = here("--worktree", "task", "--json", "-c", "more").events[-1]
    assert end["prompt"] == 2
    assert here("--worktree", "task", "--undo").code == 0
    assert not (top / "new").exists()


@pytest.mark.parametrize("name", ["../up", "a/b", ".hidden", "two words", "x" * 65, "a\x1b[0m"])
def test_a_bad_name_is_refused(project, here, gemini, name):
    ran = here("--worktree", name, "task")
    assert ran.code == 2 and "cannot name a copy" in ran.err and "\x1b" not in ran.err


@pytest.mark.parametrize("words", [["--worktree", "typo", "--diff"], ["--merge", "typo"]])
def test_only_a_prompt_makes_a_copy(project, here, words):
    ran = here(*words)
    assert ran.code == 2 and 'no copy "typo"' in ran.err
    assert find_copy(project, "typo") is None


@pytest.mark.slow
def test_a_folder_of_a_repository_gets_its_neighbours(repository, corral, gemini, bubblewrap):
    gemini.play(sh("cat ../a | head -1; pwd; echo new > b; git commit -qam two"), "done")
    assert corral("-C", repository / "src", "--worktree", "task", "go").code == 0
    assert gemini.results()[0].startswith(f"line 1\n{repository}/src\n")
    assert corral("-C", repository / "src", "--merge", "task", "--allow-git").code == 0
    assert (repository / "src/b").read_text() == "new\n"
    assert git(repository, "status -s") == ""
    assert corral("-C", repository / "src", "--undo").code == 0
    assert git(repository, "log --format=%s") + git(repository, "status -s") == "first\n"
    assert corral("-C", repository, "--history", "--json").events[0]["data"]["state"] == "changed"


@pytest.mark.slow
def test_a_worktree_of_gits_is_copied_with_a_repository_of_its_own(
    repository, copy_of, corral, tmp_path
):
    linked = tmp_path / "linked"
    git(repository, f"worktree add -q -b side {linked}")
    git(repository, "worktree add -q -b other .claude/worktrees/other")
    top = copy_of(root=linked)
    put(top, {"a": "new\n"})
    git(top, "commit -qam two")
    assert git(linked, "log --format=%s") == "first\n"
    assert corral("-C", linked, "--merge", "task", "--allow-git").code == 0
    assert git(repository, "log --format=%s side") == "two\nfirst\n"
    assert git(linked, "status -s") == ""
    assert not (copy_of("main") / ".claude/worktrees/other").exists()


@pytest.mark.slow
def test_a_submodule_belongs_to_the_copy(repository, copy_of, here, tmp_path):
    commit(tmp_path / "library", {"l": "1\n"})
    git(repository, f"submodule add -q {tmp_path / 'library'} lib")
    top = copy_of()
    put(top, {"lib/l": "2\n"})
    git(top / "lib", "commit -qam two")
    assert git(repository / "lib", "log --format=%s") == "first\n"
    assert "commits in lib" in here("--merge", "task").err
    assert (repository / "lib/l").read_text() == "2\n"
    assert here("--discard", "task").code == 1


def test_a_link_that_names_the_project_stays_in_the_copy(project, copy_of, here):
    (project / "src/whole").symlink_to(project / "a")
    assert (copy_of() / "src/whole").resolve() == copy_of() / "a"
    assert "Nothing to merge" in here("--merge", "task").out


@pytest.mark.slow
def test_git_worktree_add_names_the_way(repository, act, level):
    assert "--worktree" in act(sh("git worktree add ../side"))[0]


@pytest.mark.slow
def test_four_tasks_serve_on_one_port(repository, session, gemini, bubblewrap, monkeypatch):
    monkeypatch.setattr(config, "JOB_QUIET_SECONDS", 0.05)
    sessions = {name: session("--worktree", name) for name in ("w", "x", "y", "z")}
    for name, each in sessions.items():
        each.configure(in_conversation=True)
        serve = f"echo {name} > who; {sys.executable} -m http.server 8123"
        gemini.play(sh(serve, background=True), "serving")
        assert each.prompt("serve").status == "answered"
    fetch = "import urllib.request as u; print(u.urlopen('http://localhost:8123/who').read())"
    for name, each in sessions.items():
        gemini.play(sh(f"{sys.executable} -c {json.dumps(fetch)}"), "done")
        each.prompt("fetch")
        assert f"b'{name}\\n'" in gemini.results()[-1]


@pytest.mark.slow
def test_a_checks_second_run_and_a_plan_see_the_copy(repository, work, level):
    test = "from shop import NAME\ndef test_name():\n    assert NAME == {!r}\n"
    put(repository, {"shop.py": "NAME = 'old'\n", "test_old.py": "def test_it():\n    pass\n"})
    put(repository, {"pytest.ini": "[pytest]\n"})
    flags = ["--json", "--check", "-m pytest -q", "--tests", "prove"]
    fix = call("write_file", file_path="shop.py", content="NAME = 'fixed'\n")
    proof = call("write_file", file_path="test_new.py", content=test.format("fixed"))
    work(sh("cat shop.py"), call("get_file_content", file_path="shop.py"), fix, proof, flags=flags)
    assert work.ran.events[-1]["proved_by"] == ["test_new.py::test_name"]
    assert "fixed" in work(sh("touch litter; cat shop.py"), flags=["--plan"])[-1]
    assert not (find_copy(repository, "task").top / "litter").exists()


def test_your_own_command_cannot_write_through_a_link(repository, session):
    put(repository, {"node_modules/p/a": "old\n"})
    session("--worktree", "task").run_own_command("echo new >> node_modules/p/a")
    assert (find_copy(repository, "task").top / "node_modules/p/a").read_text() == "old\nnew\n"
    assert (repository / "node_modules/p/a").read_text() == "old\n"


def test_git_need_not_read_a_copys_files_again(repository, copy_of):
    top = copy_of()
    put(top, {"src/b": "c\n"})
    assert git(top, "diff-files --name-only").split() == [".gitignore", "a", "src/b"]
    refresh_own_index(find_copy(repository, "task"))
    assert git(top, "diff-files --name-only").split() == ["src/b"]


@pytest.mark.slow
def test_a_program_can_work_in_a_copy(project, gemini):
    gemini.play(call("write_file", file_path="new", content="1\n"), "done")
    result = client.run("go", project, worktree="task")
    assert result.merge.endswith("--merge task") and "+1" in result.diff()
    assert not (project / "new").exists()
    assert result.undo() == ["new"]


@pytest.mark.slow
def test_servers_and_hooks_work_in_the_copy(repository, work, bubblewrap):
    server = {"command": OWN_PYTHON, "args": ["-S", "server.py"]}
    put(repository, {"server.py": Path(fake_mcp.__file__).read_text()})
    put(repository.parent, {"mcp.json": json.dumps({"mcpServers": {"fake": server}})})
    hook = {"type": "command", "command": '(cat; echo " $PWD $CLAUDE_PROJECT_DIR") > heard'}
    hooks = {"PostToolUse": [{"matcher": "Write", "hooks": [hook]}]}
    put(repository, {".claude/settings.json": json.dumps({"hooks": hooks})})
    before = tree(repository)
    work(
        call("mcp__fake__write_file", path=f"{repository}/by-server", text="1"),
        call("write_file", file_path="new", content="1"),
        flags=["--trust", "--mcp", repository.parent / "mcp.json"],
    )
    top = find_copy(repository, "task").top
    heard = (top / "heard").read_text()
    assert f'"{repository}/new"' in heard and heard.endswith(f" {repository} {repository}\n")
    assert (top / "by-server").exists() and tree(repository) == before
