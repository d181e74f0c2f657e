"""/allow: shows, adds and withdraws what is open, and keeps it in the person's settings."""

import os
import re
from pathlib import Path

from cli.dialogue import Dialogue
from cli.settings_file import lies_inside, settings_path, settings_text
from runs.stop import Stop
from session.allowed import FIELDS, NETWORK
from workspace.files.atomic import write_atomically
from workspace.gate import Access
from workspace.paths import root_of
from workspace.wording import list_names, printable

WORDS = (*FIELDS, "network", "remove", "keep")
_USAGE = (
    "/allow read PATH, write PATH, host NAME, env NAME or network opens that. "
    "/allow remove NAME closes it, or forgets a no. "
    "/allow keep saves the list for this project."
)


def allow(dialogue: Dialogue, text: str) -> None:
    session = dialogue.session
    word, _, name = text.partition(" ")
    if re.match(r"""["']?[/~.]""", word):  # a path alone, perhaps dropped on the terminal
        word = "read"
        name = text
    name = re.sub(r"""^(["'])(.*)\1$""", r"\2", name.strip()).replace("\\ ", " ")
    if not text:
        lines = [printable(str(access)) for access in session.allowed.lasting]
        lines += [f"refused: {printable(str(access))}" for access in session.allowed.refused]
        dialogue.say("\n".join([*(lines or ["Only the workspace is open."]), _USAGE]))
    elif (word in FIELDS and name) or text == "network":
        dialogue.say(f"Allowed: {printable(str(session.allow(word, name)))}")
    elif word in ("remove", "withdraw") and name:
        gone = list_names(list(map(str, session.withdraw(name))))
        done = f"Withdrawn: {gone}. If it is in your settings, /allow keep takes it out of those."
        dialogue.say(done if gone else f"{name} is not open. See /allow.")
    elif text in ("keep", "save"):
        _keep(session.allowed.lasting, root_of(session.settings.workspace))
        dialogue.say(f"Kept for this project, in {settings_path()}")
    else:
        raise Stop(_USAGE, "usage")


def _keep(opened: list[Access], root: Path) -> None:
    import tomlkit  # unlike tomllib it writes, and keeps the person's comments

    path = settings_path()
    if lies_inside(path, root):
        raise Stop(f"{path} is inside the workspace, so it can open nothing. Use flags.", "usage")
    top = tomlkit.parse(settings_text(path) if path.exists() else "")
    tables = top.setdefault("workspace", tomlkit.table(is_super_table=True))
    name = next((each for each in tables if root_of(os.path.expanduser(each)) == root), str(root))
    table = tables.setdefault(name, tomlkit.table())
    values: dict[str, object] = {"allow_network": NETWORK in opened}
    for kind, field in FIELDS.items():
        values[field] = list(dict.fromkeys(each.name for each in opened if each.kind == kind))
    for field, value in values.items():
        key = field.replace("_", "-")
        table.pop(field, None)
        table.pop(key, None)
        if value or key in top or field in top:  # an empty list overrides the top of the file
            table[key] = value
    path = root_of(str(path))  # a link among the person's dotfiles stays a link
    path.parent.mkdir(parents=True, exist_ok=True)
    mode = path.stat().st_mode & 0o777 if path.exists() else 0o600
    write_atomically(path, [tomlkit.dumps(top).encode()], mode)
