"""Runs that the release 3464e69 saved (format 3) open whole. This must pass unchanged for good.

The fixtures come from the releases themselves, run against the fake server. Never make them again.
In each, state/ is the saved run, trees.json has the workspace at each stage as
path: [kind, mode, Latin-1 data], and sent.json is what 3464e69 sent for `--continue more`.

released-3464e69/  1. A fix under a check, with a commit that was applied.
                   2. An image, a job, and three edits of one file.
                   3. A write, which was rewound.
                   4. A commit, a branch and a stash, none of them applied.
                   The stages "start" and "saved" include the git folder.
mixed-formats/     1. By c50c854 (format 1): an edit and a script, undone and redone.
                   2. By 0506b0f (format 2): a command, undone and redone.
                   3. By 3464e69: it weakened its check's script, and ran out of turns.
                   4. By 3464e69: reads that were summarised and shortened, and then rewound.
"""

import base64
import hashlib
import json
import os
import re
import shutil

import pytest
from fake_server import write
from helpers import PROJECT, git, linux_only, sh
from run_fixtures import changed_lines, usual_umask  # noqa: F401 (a fixture)

pytestmark = linux_only  # the runs hold modes

FIRST = "4cb55a9bc35a644c0495df5aa49e7fa3cbde704b"
APPLIED = "c6431533f07bcac1f52e077ece8fcd2eb3970089"
UNAPPLIED = {
    "refs/heads/main": "b995daa5d1162fbcf7ba9f78ce7dc5fdae5e5c47",
    "refs/heads/topic": "f1abe5e7ff855b00b58060c8a389dc0b3f997a86",
    "refs/stash": "f80d7bd1f86dd11470fc5ae871668a0b8dc8682b",
}


class Fixture:
    def __init__(self, name, ws):
        self.folder = PROJECT / "tests/fixtures" / name
        self.ws = ws
        (self.original,) = self.folder.glob("state/runs/*.jsonl")
        self.run = self.original.stem
        self.trees = json.loads((self.folder / "trees.json").read_text())
        self.sent = json.loads((self.folder / "sent.json").read_text())

    def lay_out(self, stage):
        for path, (kind, mode, data) in self.trees[stage].items():
            if kind == "folder":
                (self.ws / path).mkdir()
            else:
                (self.ws / path).write_bytes(data.encode("latin-1"))
            (self.ws / path).chmod(int(mode, 8))

    def install(self, gemini):
        """As if the run had been saved here."""
        self.lay_out("saved")
        digest = hashlib.sha256(os.fsencode(self.ws.resolve())).hexdigest()[:16]
        state = self.ws.parent / "state/workspaces" / digest
        shutil.copytree(self.folder / "state", state)
        text = self.original.read_text(encoding="utf-8")
        for signature in re.findall(r'"thought_signature":"(.*?)"', text):
            gemini.signers[base64.urlsafe_b64decode(signature)] = "gemini-2.5-flash"
        here = json.dumps(str(self.ws.resolve()))[:-1]
        self.journal = state / "runs" / self.original.name
        self.journal.write_text(text.replace('"/tmp/corral-fixture/project', here), "utf-8")
        return self

    def files_at(self, stage):
        return {
            path: data.encode("latin-1")
            for path, (kind, _, data) in self.trees[stage].items()
            if kind == "file" and not path.startswith(".git/")
        }

    def files(self):
        return {path.name: path.read_bytes() for path in self.ws.iterdir() if path.is_file()}

    def is_at(self, stage):
        return self.files() == self.files_at(stage)


@pytest.fixture
def saved(gemini, ws):
    return Fixture("released-3464e69", ws).install(gemini)


@pytest.fixture
def mixed(gemini, ws):
    return Fixture("mixed-formats", ws).install(gemini)


def history(corral):
    (report,) = [each for each in corral("--json", "--history").events if each["type"] == "report"]
    return report["data"]


def answers_of(ran):
    return [event["answer"] for event in ran.events if event["type"] == "end"]


def refs(ws):
    """Those of a repository that git finds sound."""
    git(ws, "fsck --strict")
    lines = git(ws, "for-each-ref '--format=%(refname) %(objectname)'").splitlines()
    return dict(line.split() for line in lines)


# A run with git, a job, an image, a rewind and a check


def test_history(saved, corral):
    row = history(corral)
    assert (row["run"], row["status"], row["undone"]) == (saved.run, "answered", False)
    assert row["prompts"][0] == "fix the test and commit"
    assert row["prompts"][-1] == "commit, and set the rest aside"
    assert {"calc.py", "notes.txt", "served.txt", "todo.txt"} <= set(row["changed_files"])


def test_diff(saved, corral):
    assert changed_lines(corral("--diff").out) == {"+later"}
    assert changed_lines(corral("--diff", f"{saved.run}:2").out) == {"-draft", "+final", "+up"}
    assert changed_lines(corral("--diff", saved.run).out) >= {
        "-x = 1",
        "+x = 2",
        "+final",
        "+later",
    }


def test_undo_and_redo_of_the_whole_run_move_the_applied_commit(saved, corral, ws):
    assert corral("--undo", saved.run).code == 0
    assert saved.is_at("start")
    assert refs(ws) == {"refs/heads/main": FIRST}
    assert git(ws, "status --porcelain") == ""
    assert corral("--redo").code == 0
    assert saved.is_at("saved")
    assert refs(ws) == {"refs/heads/main": APPLIED}
    assert git(ws, "diff --cached") == ""


def test_apply_git_and_its_undo_and_redo(saved, corral, ws):
    assert corral("--apply-git", saved.run).code == 0
    assert refs(ws) == UNAPPLIED
    assert git(ws, "status --porcelain --branch") == "## main\n?? todo.txt\n"
    assert git(ws, "show topic:idea.txt") == "idea\n"
    assert "+y = 3" in git(ws, "stash show --patch stash@{0}")
    assert corral("--undo").code == 0
    assert saved.is_at("served")
    assert refs(ws) == {"refs/heads/main": APPLIED}
    assert git(ws, "stash list") == git(ws, "diff --cached") == ""
    assert corral("--redo").code == 0
    assert saved.is_at("saved")
    assert refs(ws) == UNAPPLIED


def test_unapplied_work_outlasts_an_undo_and_a_redo(saved, corral, ws):
    assert corral("--undo").code == 0
    assert saved.is_at("served")
    assert corral("--redo").code == 0
    assert refs(ws) == {"refs/heads/main": APPLIED}
    assert corral("--apply-git", saved.run).code == 0
    assert refs(ws) == UNAPPLIED


def test_prune_keeps_the_only_copy_of_the_stash(saved, corral):
    os.utime(saved.journal, (0, 0))
    assert corral("--prune", 1).code == 0
    assert saved.journal.exists()


def test_continue_sends_the_same_conversation(saved, corral, gemini, ws):
    gemini.play("done")
    assert corral("-C", ws, "--continue", "more").code == 0
    sent = gemini.requests[0]["contents"]
    # The last turn holds the new prompt, with notes that a later release may word differently.
    assert sent[: len(saved.sent) - 2] == saved.sent[:-2]
    assert "inlineData" in json.dumps(sent) and "take a detour" not in json.dumps(sent)


@pytest.mark.slow
def test_the_model_goes_on_with_its_unapplied_work(saved, corral, gemini, ws, level):
    gemini.play(sh("git stash pop -q && git commit -qam 'Add y' && git log --format=%s"), "done")
    assert corral("-C", ws, "--continue", "more").code == 0
    assert "Add y\nFinish the notes\nFix calc\nfirst\n" in gemini.results()[-1]
    assert refs(ws) == {"refs/heads/main": APPLIED}
    assert corral("--apply-git", saved.run).code == 0
    assert refs(ws).keys() == {"refs/heads/main", "refs/heads/topic"}
    assert git(ws, "show main:calc.py") == "x = 2\ny = 3\n"


def test_redo_of_the_releases_rewind(saved, corral, gemini, ws):
    assert corral("--redo").code == 0
    assert (ws / "detour.txt").read_text() == "a detour\n"
    gemini.play("done")
    assert corral("-C", ws, "--continue", "more").code == 0
    assert "take a detour" in gemini.sent()


@pytest.mark.slow
def test_replay(corral, gemini, ws):
    fixture = Fixture("released-3464e69", ws)
    fixture.lay_out("start")
    ran = corral("--json", "-C", ws, "--replay", fixture.original, "--allow-git")
    assert ran.code == 0 and not gemini.requests
    assert answers_of(ran)[1:] == ["The logo is red.", "It is set aside."]
    assert (ws / "notes.txt").read_text() == "final\n"
    assert (ws / "served.txt").read_text() == "up\n"
    assert refs(ws).keys() == UNAPPLIED.keys()


# A run that three releases continued


def test_mixed_history_and_diff_leave_the_journal_as_it_is(mixed, corral):
    before = mixed.journal.read_bytes()
    assert history(corral)["prompts"][:3] == ["fix and build", "finish the notes", "raise x"]
    diffs = [changed_lines(corral("--diff", f"{mixed.run}:{number}").out) for number in (1, 2, 3)]
    assert diffs == [
        {"-x = 1", "+x = 2", "-obsolete", "+42"},
        {"-draft", "+final"},
        {"-x = 2", "+x = 3", "-assert x == 2", "+assert x"},
    ]
    assert mixed.journal.read_bytes() == before


def test_mixed_undo_and_redo_prompt_by_prompt(mixed, corral):
    for number, stage in [(3, "notes"), (2, "built"), (1, "start")]:
        assert corral("--undo", f"{mixed.run}:{number}").code == 0
        assert mixed.is_at(stage)
    for stage in ("built", "notes", "saved"):
        assert corral("--redo").code == 0
        assert mixed.is_at(stage)


@pytest.mark.parametrize("state", ["saved", "redone"])
def test_mixed_continue_sends_the_same_conversation(mixed, corral, gemini, ws, state):
    if state == "redone":  # brings back the summary and the shortened results
        assert corral("--redo").code == 0
    gemini.play(write("new.txt", "new"), "done")
    assert corral("-C", ws, "--continue", "more").code == 0
    assert gemini.requests[0]["contents"] == mixed.sent[state]
    assert corral("--undo", mixed.run).code == 0
    assert mixed.is_at("start")


@pytest.mark.slow
def test_a_lenient_check_goes_on_with_the_tests_as_they_were(mixed, corral, gemini, ws):
    text = mixed.journal.read_text(encoding="utf-8")
    before_prompt_4 = text[: text.index("\n", text.index('"status":"max_iterations"')) + 1]
    mixed.journal.write_text(before_prompt_4, encoding="utf-8")
    gemini.play("too soon")
    ran = corral("--json", "-C", ws, "--continue")
    assert (ran.code, ran.events[-1]["status"]) == (1, "needs_review")
    failed = [each for each in ran.events if each["type"] == "check" and not each["passed"]]
    assert "as they were" in failed[0]["command"]


@pytest.mark.slow
def test_mixed_replay(corral, gemini, ws):
    fixture = Fixture("mixed-formats", ws)
    fixture.lay_out("start")
    ran = corral("--json", "-C", ws, "--replay", fixture.original)
    assert answers_of(ran)[:2] == ["It is built.", "The notes are final."]
    assert fixture.is_at("saved") and not gemini.requests


def test_older_releases_refuse_a_run_that_this_one_has_added_to(mixed, corral):
    """They go by the format in the header."""
    before = mixed.journal.read_text(encoding="utf-8").splitlines()
    assert corral("--undo").code == 0
    after = mixed.journal.read_text(encoding="utf-8").splitlines()
    assert json.loads(after[0])["format"] > json.loads(before[0])["format"] == 3
    assert after[1 : len(before)] == before[1:]
