"""A run that the release 0506b0f saved (format 2) opens whole. This must pass unchanged for good.

The fixture comes from that release, run against the fake server. Never make it again.

state/      "cut a release" (a skill, a nested AGENTS.md, an MCP call), "audit the ledger" (three
            compactions), and "fix @calc.py" (a command, --check), which was then undone.
trees.json  The workspace at each stage, as path: [kind, mode, Latin-1 data].
sent.json   What the release sent for `--continue more`.
"""

import base64
import hashlib
import json
import os
import re
import shutil

import fake_mcp
import pytest
from fake_server import write
from helpers import PROJECT, linux_only, put, tree
from run_fixtures import changed_lines, usual_umask  # noqa: F401 (a fixture)

from sandbox.helper_programs import OWN_PYTHON

pytestmark = linux_only  # the run holds modes
FIXTURE = PROJECT / "tests/fixtures/released-0506b0f"
(JOURNAL,) = FIXTURE.glob("state/runs/*.jsonl")
RUN = JOURNAL.stem
TREES = json.loads((FIXTURE / "trees.json").read_text())
SENT = json.loads((FIXTURE / "sent.json").read_text())
PROMPTS = ["cut a release", "audit the ledger", "fix @calc.py"]


def stage(name):
    """A stage's files and their bytes."""
    entries = TREES[name].items()
    return {path: data.encode("latin-1") for path, (kind, _, data) in entries if kind == "file"}


def is_at(ws, name):
    files = {path: data for path, (_, data) in tree(ws).items() if data is not False}
    return files == stage(name) and tree(ws).keys() == TREES[name].keys()


def row(corral):
    (report,) = [each for each in corral("--json", "--history").events if each["type"] == "report"]
    return report["data"]


@pytest.fixture
def saved(gemini, ws, tmp_path):
    """Installs the run as if it had been saved here. Returns its journal."""
    digest = hashlib.sha256(os.fsencode(ws.resolve())).hexdigest()[:16]
    state = shutil.copytree(FIXTURE / "state", tmp_path / "state/workspaces" / digest)
    text = JOURNAL.read_text(encoding="utf-8")
    for signature in re.findall(r'"thought_signature":"(.*?)"', text):
        gemini.signers[base64.urlsafe_b64decode(signature)] = "gemini-2.5-flash"
    here = json.dumps(str(ws.resolve()))[:-1]
    journal = state / "runs" / JOURNAL.name
    journal.write_text(text.replace('"/tmp/corral-fixture/project', here), encoding="utf-8")
    put(ws, stage("released"))
    return journal


def test_history(saved, corral):
    found = row(corral)
    assert (found["run"], found["status"], found["prompts"]) == (RUN, "answered", PROMPTS)
    assert found["undone"] and found["path"] == str(saved)
    assert {"VERSION", "notes.txt", "calc.py", "old.txt"} <= set(found["changed_files"])


def test_diff(saved, corral, ws):
    ran = corral("--diff", RUN)
    assert ran.code == 0 and changed_lines(ran.out) >= {"-draft", "+final", "+1.0"}
    assert corral("--redo").code == 0
    assert changed_lines(corral("--diff").out) == {"-x = 1", "+x = 2", "-obsolete", "+42"}


def test_redo_of_the_releases_undo_and_undo_again(saved, corral, ws):
    assert corral("--redo", RUN).code == 0 and is_at(ws, "fixed") and not row(corral)["undone"]
    assert corral("--undo").code == 0 and is_at(ws, "released")


def test_undo_and_redo_of_the_whole_run(saved, corral, ws):
    assert corral("--undo", RUN).code == 0 and is_at(ws, "start")
    assert corral("--redo").code == 0 and is_at(ws, "released")


def test_continue_sends_the_same_conversation(saved, corral, gemini, ws):
    gemini.play(write("new.txt", "new"), "done")
    assert corral("-C", ws, "--continue", "more").code == 0
    summary, *rest = gemini.requests[0]["contents"]
    assert rest == SENT[1:]
    said = "".join(part["text"] for part in summary["parts"])
    for kept in (
        "I finished the notes and read the ledger.",
        "Finish the notes, then stamp the version.",  # the skill
        "Write short pages.",  # the nested AGENTS.md
        *PROMPTS[:2],
    ):
        assert kept in SENT[0]["parts"][0]["text"] and said.count(kept) == 1
    # The old records and the new ones now share a journal.
    gemini.play("again")
    assert corral("-C", ws, "--continue", "and more").code == 0
    assert gemini.requests[-1]["contents"][1 : len(SENT)] == SENT[1:]
    assert row(corral)["prompts"] == [*PROMPTS, "more", "and more"]
    assert corral("--undo").code == 0 and is_at(ws, "released")
    assert corral("--undo", RUN).code == 0 and is_at(ws, "start")


def test_reading_leaves_the_journal_as_it_is(saved, corral):
    before = saved.read_bytes()
    assert corral("--history").code == corral("--diff", RUN).code == 0
    assert saved.read_bytes() == before


@pytest.mark.slow
def test_replay(corral, gemini, ws, tmp_path):
    put(ws, stage("start"))
    (tmp_path / "servers").mkdir()
    script = shutil.copy(fake_mcp.__file__, tmp_path / "servers")
    server = {"command": OWN_PYTHON, "args": ["-S", script, "old"]}
    put(tmp_path, {"mcp.json": json.dumps({"mcpServers": {"fake": server}})})
    flags = ["--mcp", tmp_path / "mcp.json", "--check", "true"]
    ran = corral("--json", "-C", ws, "--replay", JOURNAL, *flags)
    answers = [event["answer"] for event in ran.events if event["type"] == "end"]
    assert answers[:2] == ["The notes are final.", "The ledger is in order."]
    assert ran.code == 0 and not gemini.requests
    assert (ws / "VERSION").read_text() == "1.0\n" and (ws / "out/result.txt").read_text() == "42\n"


def test_forget(saved, corral):
    assert corral("--forget", RUN).code == 0 and not saved.exists()
    assert not list(saved.parent.parent.glob("contents/*"))


def test_rewind_to_before_its_compactions_and_back(saved, corral, gemini, ws):
    assert corral("-C", ws, "--rewind", 2).code == 0
    gemini.play("done", "done")
    assert corral("-C", ws, "--continue", "instead").code == 0
    assert "The notes are final." in gemini.sent() and "audit the ledger" not in gemini.sent()
    assert corral("-C", ws, "--rewind", 1).code == 0 and is_at(ws, "start")
    assert corral("-C", ws, "--redo").code == 0 and is_at(ws, "released")
