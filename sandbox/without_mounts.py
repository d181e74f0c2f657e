"""How a sandbox that cannot mount still gives a command its home, its caches and git's views."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from sandbox.helper_programs import OWN_PYTHON, helper_command
from sandbox.home import cache_place
from sandbox.interface import Sandbox, run_helper
from sandbox.policy import Policy, Repository
from sandbox.processes import Launch
from sandbox.python import installation_folders
from workspace.trusted_programs import find_program

# These caches are filled with links to the user's files. The rest start empty.
MIRRORED_CACHES = (".cargo/registry", ".cargo/git", ".m2/repository", "go/pkg/mod", ".npm/_cacache")
REFUSED_COMMIT = "Corral: this repository is read-only"
_HOOK = f'#!/bin/sh\n[ "$1" != prepared ] || {{ echo "{REFUSED_COMMIT}" >&2; exit 1; }}\n'

# This stands first on PATH, as `git`. GIT_DIR cannot simply be set for the whole command, as it
# would also catch the repositories that a project's tests make.
_WRAPPER = """#!/bin/sh
git={git}; folder=.; last=
for word; do
    case $last:$word in
        -C:*) folder=$(cd "$folder" && cd "$word" && pwd) ;;
        -c:*) ;;
        *:init | *:clone | *:--git-dir* | *:--work-tree* | *:--bare) exec "$git" "$@" ;;
        *:-*) ;;
        *) break ;;
    esac
    last=$word
done 2> /dev/null
[ -n "$GIT_DIR" ] || case $("$git" -C "$folder" rev-parse --absolute-git-dir 2> /dev/null) in
{cases}
esac
exec "$git" "$@"
"""
_CASE = "{}) export GIT_DIR={} GIT_WORK_TREE={} ;;"


def without_mounts(launch: Launch, policy: Policy) -> tuple[Launch, Policy]:
    """Private folders keep their own paths, and variables lead programs to them."""
    private = policy.private
    if private is None:
        return launch, policy
    scratch = Path(launch.scratch)
    variables = private.make_home(launch.environment, is_at_usual_path=False, proxy_port=None)
    variables |= _refusing_commits(policy.workspace, scratch)
    if copy := policy.hide.get("/etc/gitconfig"):
        variables["GIT_CONFIG_SYSTEM"] = copy
    if policy.repositories:
        # Not in the scratch folder, which ends with the command: a build may remember git's path.
        folder = private.programs
        _write_git_wrapper(folder, policy.workspace, policy.repositories)
        variables["PATH"] = f"{folder}:{variables['PATH']}"
    views = [str(each.view) for each in policy.repositories if each.is_writable]
    write = [*policy.write, str(private.home), str(private.temporary), *views]
    return launch._replace(environment=variables), policy._replace(write=write)


def mirror_caches(sandbox: Sandbox, policy: Policy, mirrored: set[str]) -> None:
    """Fill the private package caches from the user's. `mirrored` names those that are done."""
    if policy.private is None:
        return
    root = policy.workspace
    folder = policy.private.cache_folder
    for cache in policy.private.caches:
        if cache.name in MIRRORED_CACHES and cache.name not in mirrored:
            mirrored.add(cache.name)
            places = [cache.users, str(cache_place(folder, cache.name))]
            read = [*policy.read, *installation_folders(OWN_PYTHON, root)]
            command = [*helper_command("sandbox/cache_mirror"), *places]
            run_helper(sandbox, command, Policy(root, root, read, [str(folder)]))


def _write_git_wrapper(folder: Path, root: Path, repositories: Sequence[Repository]) -> None:
    cases = [
        _CASE.format(_quoted(each.real / prefix), _quoted(each.view / prefix), _quoted(top))
        for each in repositories
        for top, prefix in each.worktrees.items()
    ]
    text = _WRAPPER.format(git=_quoted(find_program("git", root)), cases="\n".join(cases))
    program = folder / "git"
    if not program.exists() or program.read_text() != text:
        folder.mkdir(exist_ok=True)
        program.write_text(text)
        program.chmod(0o700)


def _quoted(path: object) -> str:
    return shlex.quote(str(path))


def _refusing_commits(root: Path, scratch: Path) -> dict[str, str]:
    """Variables under which git itself refuses to move this repository's branches.

    It stops mistakes, not a command that is set on getting past it.
    """
    if not os.path.isdir(root / ".git"):
        return {}
    hook = scratch / "hooks" / "reference-transaction"
    hook.parent.mkdir()
    hook.write_text(_HOOK)
    hook.chmod(0o700)
    (scratch / "gitconfig").write_text(f'[core]\nhooksPath = "{hook.parent}"\n')
    return {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"includeIf.gitdir:{root / '.git'}.path",
        "GIT_CONFIG_VALUE_0": str(scratch / "gitconfig"),
    }
