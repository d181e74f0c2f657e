"""Names what changed among dependencies by package, as one install touches hundreds of files."""

import re

import config
from workspace.wording import printable

_IN_A_PACKAGE = re.compile(r"(.*?(?:site-packages|node_modules)/)((?:@[^/]+/)?[^/]+/?)")


def by_package(paths: list[str]) -> str:
    """Such as "lib/site-packages/{x.pth, six.py, yaml/} and 2 more". The order is kept."""
    packages: dict[tuple[str, str], list[str]] = {}
    for path in paths:
        match = _IN_A_PACKAGE.match(path)
        packages.setdefault((match[1], match[2]) if match else ("", path), []).append(path)
    code_first = sorted(packages, key=lambda package: package[1].endswith(".dist-info/"))
    by_folder: dict[str, list[str]] = {}
    for folder, package in code_first[: config.MAX_NAMES_IN_A_NOTICE]:
        first, *others = packages[folder, package]
        by_folder.setdefault(folder, []).append(package if others else first.removeprefix(folder))
    groups = (
        f"{folder}{{{', '.join(names)}}}" if folder and names[1:] else folder + ", ".join(names)
        for folder, names in by_folder.items()
    )
    more = len(packages) - config.MAX_NAMES_IN_A_NOTICE
    return printable(", ".join(groups)) + (f" and {more} more" if more > 0 else "")
