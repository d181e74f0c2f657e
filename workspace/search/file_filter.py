"""Which files a search's glob stands for. It takes the spellings that models commonly send."""

import fnmatch
import re
from collections.abc import Callable

from workspace.globs import without_braces

_SEPARATOR = re.compile(r"[,;|\s]+(?![^{]*\})")


def glob_filter(glob: str | None, workspace_name: str) -> Callable[[str], bool]:
    """A glob may fit a file's whole path, or its path from any folder on.

    Several may be given at once, as in "*.py, *.md, !tests".
    """
    globs = [each for each in _SEPARATOR.split(glob or "") if each]
    wanted = [each for each in globs if not each.startswith("!")] or ["*"]
    unwanted = [each[1:] for each in globs if each.startswith("!")]
    if glob and re.search(r"\w \w", glob):
        wanted = [glob] if "*" not in glob.partition(" ")[0] else wanted  # a name with a space
    is_wanted, is_unwanted = (_any_of(each, workspace_name).match for each in (wanted, unwanted))

    def accepts(path: str) -> bool:
        endings = [path, *(path[slash.end() :] for slash in re.finditer("/", path))]
        return any(map(is_wanted, endings)) and not any(map(is_unwanted, endings))

    return accepts if globs else lambda path: True


def _any_of(globs: list[str], workspace_name: str) -> re.Pattern[str]:
    spellings = set()
    for glob in globs:
        glob = re.sub(r"\\(?=[\[\]()])", "", glob).replace("\\", "/").removeprefix("./").strip("/")
        for each in without_braces(glob.replace("**/", "{,*/}")):
            each = each.removeprefix(f"{workspace_name}/")
            # Brackets may be part of a name, as in app/[id]/page.tsx.
            spellings |= {each, each.replace("[", "[[]")}
            if "*" not in each:  # perhaps a folder, or an ending such as "py"
                spellings |= {f"{each.replace('[', '[[]')}/*", f"*.{each.removeprefix('.')}"}
    return re.compile("|".join(map(fnmatch.translate, spellings)) or "(?!)")
