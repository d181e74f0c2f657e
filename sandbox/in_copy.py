"""Leads a command in a --worktree copy to the copy, wherever the user's setup names the project."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from sandbox.options import CommandOptions
from sandbox.places import is_within
from sandbox.policy import Gap, Policy, Substitute
from sandbox.processes import Launch
from workspace.copies import Copy


def options_in_copy(options: CommandOptions, copy: Copy) -> CommandOptions:
    """What the person opened in the project is opened in the copy, and there alone."""

    def moved(paths: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(_place_in_copy(os.path.abspath(path), copy) for path in paths)

    return options._replace(
        python=options.python and _place_in_copy(options.python, copy),
        allow_read=moved(options.allow_read),
        allow_write=moved(options.allow_write),
    )


def launch_in_copy(launch: Launch, copy: Copy, policy: Policy) -> Launch:
    launch = launch._replace(environment=variables_in_copy(launch.environment, copy, policy))
    if not policy.moved:
        return launch
    words = [respelled(word, copy.top, copy.project) for word in launch.command]
    return launch._replace(command=words)


def variables_in_copy(
    variables: Mapping[str, str], copy: Copy, policy: Policy | None = None
) -> dict[str, str]:
    """With each path spelled as the command will find it, such as that of an active .venv."""
    old, new = (copy.top, copy.project) if policy and policy.moved else (copy.project, copy.top)
    return {name: respelled(value, old, new) for name, value in variables.items()}


def policy_in_copy(policy: Policy, copy: Copy, gaps: frozenset[Gap]) -> Policy:
    """The copy covers the project. Where nothing can be mounted, the project is closed."""

    def outside(places: Iterable[str]) -> list[str]:
        return [each for each in places if not is_within(os.path.abspath(each), [copy.project])]

    policy = policy._replace(
        read=outside(policy.read),
        write=outside(policy.write),
        read_only=outside(policy.read_only),
        hide={place: policy.hide[place] for place in outside(policy.hide)},
    )
    if Gap.SUBSTITUTES not in gaps:
        return policy._replace(moved=Substitute(str(copy.top), str(copy.project)))
    if is_within(copy.project, map(os.path.realpath, [*policy.read, *policy.write])):
        return policy._replace(hide={**policy.hide, str(copy.project): ""})
    return policy


def respelled(text: str, old: Path, new: Path) -> str:
    """Wherever the text names the folder `old`, and not a longer path that only holds that."""
    whole_path = rf"(?<![\w.~/\\-]){re.escape(str(old))}(?![\w~-]|\.\w)"
    return re.sub(whole_path, lambda match: str(new), text)


def _place_in_copy(path: str, copy: Copy) -> str:
    """The path may lead to the project through a link, as from a linked home folder."""
    folder, name = os.path.split(path)
    for spelling in (path, os.path.join(os.path.realpath(folder), name), os.path.realpath(path)):
        if is_within(spelling, [copy.project]):
            return copy.from_project(spelling)
    return path
