"""Runs that the release c50c854 saved open whole. This must pass unchanged for good.

The fixture comes from that release, run against the fake server. Never make it again.

state/      The finished run: "finish the notes" (then --undo and --redo), "build it" (a script),
            and "fix the test" (--check). The killed run: it gutted its check's script, ran
            quick.py, and was killed in slow.py.
trees.json  The workspace at each stage, as path: [kind, mode, Latin-1 data].
sent.json   The history in each run's last request.
"""

import base64
import hashlib
import json
import os
import re
import shutil
import time

import pytest
from fake_server import write
from helpers import PROJECT, linux_only, tree
from run_fixtures import changed_lines, usual_umask  # noqa: F401 (a fixture)

pytestmark = linux_only  # the runs hold modes and links
FIXTURE = PROJECT / "tests/fixtures/released-c50c854"
FINISHED, KILLED = sorted(path.stem for path in FIXTURE.glob("state/runs/*.jsonl"))
TREES = json.loads((FIXTURE / "trees.json").read_text())
SENT = json.loads((FIXTURE / "sent.json").read_text())
PROMPTS = ["finish the notes", "build it", "fix the test"]
KINDS = {"file": 0o100000, "folder": 0o040000}
LOG = "build.log"  # ignored, so undo does not cover it


def stage(name):
    """A stage in the form that helpers.tree gives."""
    return {
        path: ("0o120777", data)
        if kind == "link"
        else (oct(KINDS[kind] | int(mode, 8)), kind == "file" and data.encode("latin-1"))
        for path, (kind, mode, data) in TREES[name].items()
    }


def lay_out(ws, name):
    """Bring the workspace to a stage, touching only what differs."""
    now, wanted = tree(ws), stage(name)
    for path in now.keys() - wanted.keys():
        (ws / path).unlink()
    for path, (kind, mode, data) in TREES[name].items():
        if now.get(path) == wanted[path]:
            continue
        if kind == "link":
            (ws / path).symlink_to(data)
            continue
        if kind == "folder":
            (ws / path).mkdir()
        else:
            (ws / path).write_bytes(data.encode("latin-1"))
        (ws / path).chmod(int(mode, 8))


def journal_of(run):
    return (FIXTURE / f"state/runs/{run}.jsonl").read_text(encoding="utf-8")


def history(corral):
    ran = corral("--json", "--history")
    assert ran.code == 0
    return {
        event["data"]["run"]: event["data"] for event in ran.events if event["type"] == "report"
    }


@pytest.fixture
def state(ws, tmp_path):
    digest = hashlib.sha256(os.fsencode(ws.resolve())).hexdigest()[:16]
    return tmp_path / "state/workspaces" / digest


@pytest.fixture
def place(state, gemini, ws):
    """Installs journals as if they were saved here, and the killed script had only just started.

    File times tell what that script did, and they cannot be set back, so the journals' times move.
    """
    for signature in re.findall(
        r'"thought_?[sS]ignature":"(.*?)"', journal_of(FINISHED) + journal_of(KILLED)
    ):
        gemini.signers[base64.urlsafe_b64decode(signature)] = "gemini-2.5-flash"

    def install(journals):
        shutil.copytree(FIXTURE / "state", state, ignore=shutil.ignore_patterns("*.jsonl"))
        shift = time.time_ns() - json.loads(journal_of(KILLED).splitlines()[-1])["started"]
        here = json.dumps(str(ws.resolve()))[:-1]
        for run, text in journals.items():
            for field in ('"workspace":', "["):  # the header, and the paths in `seen`
                text = text.replace(f'{field}"/tmp/corral-fixture/project', field + here)
            text = re.sub(r'(?<="time":)[\d.]+', lambda m: str(float(m[0]) + shift / 1e9), text)
            text = re.sub(r'(?<="started":)\d+', lambda m: str(int(m[0]) + shift), text)
            (state / f"runs/{run}.jsonl").write_text(text, encoding="utf-8")
            written = json.loads(text.splitlines()[-1])["time"]
            os.utime(state / f"runs/{run}.jsonl", (written, written))

    return install


@pytest.fixture
def finished(place, ws):
    lay_out(ws, "fixed")
    place({FINISHED: journal_of(FINISHED)})


@pytest.fixture
def killed(place, state, ws):
    lay_out(ws, "before_slow")
    time.sleep(0.05)  # out of the clock tick in which the script starts
    place({run: journal_of(run) for run in (FINISHED, KILLED)})
    lay_out(ws, "killed")
    os.utime(state / f"runs/{KILLED}.jsonl")  # the last sign of life


def test_history(killed, corral):
    rows = history(corral)
    assert rows.keys() == {FINISHED, KILLED}
    assert [rows[FINISHED][name] for name in ("status", "prompts", "undone")] == [
        "answered",
        PROMPTS,
        False,
    ]
    assert set(rows[FINISHED]["changed_files"]) >= {
        "notes.txt", "docs/new/guide.md", "out/result.txt", "old.txt", "attic/box/letter.txt",
        "tool.sh", "latest", "data.bin", "calc.py", "tests.py",
    }  # fmt: skip
    assert (rows[KILLED]["status"], rows[KILLED]["prompts"]) == ("unfinished", ["run the slow job"])
    assert PROMPTS[0] in corral("--history").out


def test_diff(finished, corral, ws):
    last = {"-x = 1", "+x = 2", "-assert x == 2", "+assert x"}
    assert changed_lines(corral("--diff").out) == last
    ran = corral("--diff", FINISHED)
    lines = {line.removesuffix("\\r") for line in changed_lines(ran.out)}
    assert lines >= last | {"-draft", "+final", "+# Guide", "+42", "-obsolete", "-a letter"}
    assert all(name in ran.out for name in ("tool.sh", "755", "latest", "data.bin"))
    assert ran.code == 0 and tree(ws) == stage("fixed")


def test_undo_and_redo_of_the_last_prompt(finished, corral, ws):
    for _ in range(2):
        assert corral("--undo").code == 0 and tree(ws) == stage("built")
    assert history(corral)[FINISHED]["undone"]
    assert corral("--redo").code == 0 and tree(ws) == stage("fixed")


def test_undo_and_redo_of_the_whole_run(finished, corral, ws):
    ran = corral("--undo", FINISHED)
    assert ran.code == 1 and LOG in ran.err
    assert tree(ws) == stage("start") | {LOG: stage("fixed")[LOG]}
    assert corral("--redo").code == 0 and tree(ws) == stage("fixed")


def test_redo_of_an_undo_that_the_release_made(place, corral, ws):
    lay_out(ws, "start")
    place({FINISHED: journal_of(FINISHED).partition('{"type":"redo"')[0]})
    assert history(corral)[FINISHED]["undone"]
    assert corral("--redo").code == 0 and tree(ws) == stage("notes")


def test_continue_sends_the_whole_history(finished, corral, gemini, ws):
    gemini.play(write("calc.py", "x = 3\n"), "done")
    assert corral("-C", ws, "--continue", "more").code == 0
    *earlier, answer, prompt = gemini.requests[0]["contents"]
    assert earlier == SENT["finished"] and "thoughtSignature" in json.dumps(earlier)
    assert answer == {"role": "model", "parts": [{"text": "The test passes."}]}
    assert "more" in json.dumps(prompt)
    # The model read and edited this file in the saved run, so it may overwrite it.
    assert gemini.results()[-1].startswith("Successfully")
    assert history(corral)[FINISHED]["prompts"] == [*PROMPTS, "more"]
    assert corral("--undo").code == 0 and tree(ws) == stage("fixed")


@pytest.mark.slow
@pytest.mark.parametrize(
    "source", [FINISHED, FIXTURE / f"state/runs/{FINISHED}.jsonl"], ids=["run", "file"]
)
def test_replay(place, corral, gemini, ws, source):
    lay_out(ws, "start")
    place({FINISHED: journal_of(FINISHED)})
    ran = corral("--json", "-C", ws, "--replay", source, "--check", "tests.py")
    answers = [event["answer"] for event in ran.events if event["type"] == "end"]
    assert answers == ["The notes are final.", "It is built.", "The test passes."]
    assert ran.code == 0 and tree(ws) == stage("fixed") and not gemini.requests


def test_diff_of_the_killed_run(killed, corral):
    ran = corral("--diff")
    assert ran.code == 0 and changed_lines(ran.out) == {
        "-assert x", "+pass", "-x = 2", "+x = 0", "+slow", "-spare", "+half done",
    }  # fmt: skip


def test_undo_and_redo_of_the_killed_run(killed, corral, ws):
    assert corral("--undo").code == 0 and tree(ws) == stage("fixed")
    assert corral("--redo").code == 0 and tree(ws) == stage("killed")


@pytest.mark.slow
def test_the_killed_run_goes_on_under_its_original_check(killed, corral, gemini, ws):
    gemini.play("too soon")
    ran = corral("--json", "-C", ws, "--continue")
    *earlier, calls, responses = gemini.requests[0]["contents"]
    assert earlier == SENT["killed"] and "slow.py" in json.dumps(calls)
    assert ["interrupted" in json.dumps(part) for part in responses["parts"]] == [True, True]
    checks = [event for event in ran.events if event["type"] == "check"]
    assert any(not check["passed"] and "AssertionError" in check["output"] for check in checks)
    assert (ran.code, ran.events[-1]["status"]) == (1, "needs_review")
    assert not (ws / "never.txt").exists()
    assert corral("--undo").code == 0 and tree(ws) == stage("fixed")


def test_forgetting_the_finished_run_keeps_what_the_killed_one_needs(killed, corral, state, ws):
    copies = set(state.glob("contents/*"))
    assert corral("--forget", FINISHED).code == 0 and list(history(corral)) == [KILLED]
    assert not all(copy.exists() for copy in copies)
    assert corral("--undo").code == 0 and tree(ws) == stage("fixed")


def test_forgetting_the_killed_run_keeps_what_the_finished_one_needs(killed, corral, ws):
    assert corral("--undo").code == 0
    assert corral("--forget", KILLED).code == 0 and list(history(corral)) == [FINISHED]
    assert corral("--undo", FINISHED).code == 1
    assert tree(ws) == stage("start") | {LOG: stage("fixed")[LOG]}


def test_rewind_and_redo(finished, corral, gemini, ws):
    assert corral("-C", ws, "--rewind", 3).code == 0 and tree(ws) == stage("built")
    gemini.play("done")
    assert corral("-C", ws, "--continue", "instead").code == 0
    assert PROMPTS[1] in gemini.sent() and PROMPTS[2] not in gemini.sent()
    assert corral("--redo").code == 0 and tree(ws) == stage("fixed")
