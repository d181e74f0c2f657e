"""Words the question whether to apply a run's steps: which commits, and what they change."""

import contextlib
import re

from runs.saved.entries import Difference
from runs.saved.git_steps import GitStep, net_differences
from undo.git.records import hooks_warning, words_for
from undo.git.state import OBJECT_NAME, parse_key
from undo.git.view import View
from undo.git.views import Views
from workspace.wording import counted, list_names

MAX_SUBJECTS_SHOWN = 10
MAX_SUBJECT_CHARS = 72
MAX_FILES_SHOWN = 10
_FILE_ROW = re.compile(r"(?m)^(\d+|-)\t(\d+|-)\t(.*)$")
LOG = ("log", "--stdin", "--reverse", "--no-renames", "--numstat", "--format=%x00%s")


def question_about(waiting: dict[str, list[GitStep]], views: Views) -> str:
    commits = []
    others = []
    notes = [hooks_warning(step for steps in waiting.values() for step in steps)]
    for name, steps in waiting.items():
        changes = net_differences(steps)
        view = views.views.get(name)
        described = _new_commits(view, changes) if view else {}
        for change, words in described.items():
            place = words_for(name, [change])[0] if change.key.startswith("refs/") else "no branch"
            commits.append(f"On {place}, {words}.")
        rest = [change for change in changes if change not in described]
        if described:  # that a commit changes the index goes without saying
            rest = [change for change in rest if parse_key(change.key).kind != "index"]
            if view and views.signs_commits(view):
                notes.append("They are not signed.")
        others += words_for(name, rest)
    if not commits:
        return " ".join(filter(None, [*notes, f"Apply to your repository: {list_names(others)}?"]))
    if others:
        commits.append(f"Also: {list_names(others)}.")
    return " ".join(filter(None, [*commits, *notes, "Commit this to your repository?"]))


def _new_commits(view: View, changes: list[Difference]) -> dict[Difference, str]:
    """For each branch that gets some: their subjects, and the lines that they change."""
    described = {}
    with contextlib.suppress(OSError), view.clean_git() as git:
        known = {f"^{commit}" for commit in view.real_commits}
        for change in changes:
            key, before, after = change
            is_branch = key.startswith("refs/heads/") or parse_key(key).kind == "HEAD"
            is_moved = is_branch and after and after != before and OBJECT_NAME.fullmatch(after)
            if is_moved and (log := git.text(*LOG, lines=[str(after), *known])):
                described[change] = describe_commits(log)
    return described


def describe_commits(log: str) -> str:
    """`log` is the output of LOG."""
    subjects = []
    lines: dict[str, tuple[int, int]] = {}  # by path: added, removed
    for commit in log.split("\0")[1:]:
        subject, _, rows = commit.partition("\n")
        if len(subject) > MAX_SUBJECT_CHARS:
            subject = subject[: MAX_SUBJECT_CHARS - 3] + "..."
        subjects.append(f'"{subject}"')
        for added, removed, path in _FILE_ROW.findall(rows):
            so_far = lines.get(path, (0, 0))
            is_binary = added == "-"
            lines[path] = (
                so_far if is_binary else (so_far[0] + int(added), so_far[1] + int(removed))
            )
    files = [f"{path} +{added} -{removed}" for path, (added, removed) in lines.items()]
    stat = f"{counted(len(files), 'file')}: {list_names(files, MAX_FILES_SHOWN)}"
    count = counted(len(subjects), "commit")
    return f"{count}: {list_names(subjects, MAX_SUBJECTS_SHOWN)} ({stat if files else 'no change'})"
