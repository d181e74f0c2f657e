import json
import shlex
import sys

import pytest
from fake_server import call
from helpers import PROJECT, linux_only, put

import config
from functions.read_file import read_file
from functions.run_shell import run_shell
from functions.search_notes import search_notes

pytestmark = linux_only

ALLOWED = """df
df -hT -x tmpfs / /var
free -m
systemctl status
systemctl status ssh nginx.service --no-pager -n 5
systemctl --user status getty@tty1.service
systemctl --failed
systemctl list-units --failed
journalctl -n
journalctl -u ssh -n 50 --no-pager
journalctl -xeu ssh -n50 -b -1 -p err --since '1 hour ago'
journalctl --lines=5 --unit=ssh
kubectl get pods --namespace web
kubectl -n web get po,svc -o wide -l app=shop
kubectl get deployments.apps shop -o=yaml
kubectl get pod/a service/b -A"""

REFUSED = """rm -rf x
/bin/df
sudo df
dfx
df; id
df -h | sh
df $(id)
df > x
df 'open
df --sync
free -s 1
systemctl
systemctl restart ssh
systemctl stop status
systemctl --failed stop ssh
systemctl --failed reset-failed
systemctl status -H elsewhere
systemctl status -lHelsewhere
systemctl status -- ssh
journalctl
journalctl -n 5 --vacuum-time=1s
journalctl -n --vacuum-time=1s
journalctl -n 5 --vac=1s
journalctl -n 5 -u --rotate
journalctl -n 5 -f
journalctl -n 5 --cursor-file=x
journalctl -n 5 /etc/shadow
kubectl delete pod get
kubectl get
kubectl get secrets
kubectl get Secret
kubectl get secrets.v1.
kubectl get pods,secrets
kubectl get pod/a secret/b
kubectl get pods secret/b
kubectl get 'pods secrets'
kubectl get -n pods secrets
kubectl get --raw /api/v1/secrets
kubectl get -f x.yaml
kubectl get pods --server=https://elsewhere
kubectl get pods -s elsewhere
kubectl get pods --context other
kubectl get pods --kubeconfig x
kubectl get pods -o go-template-file=/etc/shadow
kubectl get pods -w"""


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    """Programs that record their arguments, and print them."""
    folder = tmp_path / "bin"
    source = f"#!{sys.executable} -S\nimport sys\nprint(sys.argv[1:])\nopen({str(folder / 'log')!r}, 'w').write(repr(sys.argv[1:]))"
    for name in ("df", "free", "systemctl", "journalctl", "kubectl", "rm", "sudo", "dfx"):
        put(folder, {name: source})
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("line", ALLOWED.splitlines())
def test_everyday_commands_run_as_typed(ws, stand_ins, line):
    assert run_shell(ws, line) == f"STDOUT:\n{shlex.split(line)[1:]}\n"


@pytest.mark.parametrize("line", [*REFUSED.splitlines(), "", "df\nid", "df " + "/ " * 1000])
def test_all_else_is_refused_with_what_is_allowed(ws, stand_ins, line):
    result = run_shell(ws, line)
    assert result.startswith("Error:") and "systemctl --failed" in result
    assert not (stand_ins / "log").exists()


def test_programs_never_come_from_the_workspace(stand_ins, monkeypatch):
    monkeypatch.chdir(stand_ins)
    monkeypatch.setenv("PATH", f".::{stand_ins}")
    assert "not installed" in run_shell(stand_ins, "df") and not (stand_ins / "log").exists()


@pytest.mark.slow
def test_time_and_output_are_limited(ws, stand_ins, monkeypatch):
    monkeypatch.setattr(config, "SHELL_SECONDS", 1)
    put(stand_ins, {"df": "#!/bin/sh\nwhile :; do echo filler; done"})
    result = run_shell(ws, "df")
    assert "timed out" in result and "left out" in result and len(result) <= 2000


def test_notes_are_markdown_and_case_does_not_matter(ws):
    put(ws, {"a/n.md": "one\nRun SYSTEMCTL (é)\n", "n.txt": "systemctl"})
    assert search_notes(ws, "systemctl (É") == "a/n.md:2: Run SYSTEMCTL (é)"
    assert search_notes(ws, " ").startswith("Error:")
    assert read_file(ws, "ssh").endswith("Runbooks: a/n.md")


def test_the_sample_tasks_are_possible(corral, gemini, stand_ins):
    steps = [
        call("run_shell", cmd="df -h"),
        call("search_notes", query="systemctl"),
        call("read_file", path="ssh-triage.md"),
        call("run_shell", cmd="systemctl --failed"),
        call("write_file", file_path="f", content=""),
    ]
    gemini.play(steps, "done")
    assert (
        corral("--tools", "ops", "--approve", "read-only", "-C", PROJECT / "runbooks", "task").code
        == 0
    )
    disk, notes, runbook, failed, refused = gemini.results()
    assert "-h" in disk and "kubernetes-pod-triage.md:" in notes and "1. Check" in runbook
    assert "--failed" in failed and refused == "Unknown function: write_file"
    assert gemini.tool_names() == ["run_shell", "read_file", "search_notes"]


def test_the_default_workspace(corral, gemini, tmp_path):
    assert "~/agent-lab/readable" in corral("--tools", "ops", "task").err
    put(tmp_path, {"home/agent-lab/readable/mine.md": ""})
    gemini.play("done")
    assert corral("--tools", "ops", "task").code == 0 and "mine.md" in json.dumps(gemini.requests)
