"""What the tests of git share."""

import subprocess

from helpers import git, journals

ALLOW = ["--allow-git"]
COMMIT = "echo two >> a && git commit -qam two"
IDENTITY = "[user]\nname=A\nemail=a@example.com\n[init]\ndefaultBranch=main\n"


def shell(folder, line):
    """The person's own."""
    done = subprocess.run(line, shell=True, cwd=folder, capture_output=True, text=True)
    return done.stdout + done.stderr


def state(folder):
    assert subprocess.run(["git", "fsck"], cwd=folder, capture_output=True).returncode == 0
    lines = ("for-each-ref", "status -sb", "rev-parse HEAD", "ls-files -st", "stash list", "diff")
    return [git(folder, line) for line in lines]


def subjects(folder, ref="HEAD"):
    return git(folder, f"log --format=%s {ref}").split()


def git_version():
    words = subprocess.run(["git", "--version"], capture_output=True, text=True).stdout.split()
    return tuple(map(int, words[2].split(".")[:2]))


def last_run():
    return journals()[-1].stem
