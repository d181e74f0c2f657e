"""Words the one question by which the person opens several things to commands."""

from collections.abc import Sequence
from pathlib import Path

from sandbox.tool_folders import named_tool_folders
from workspace.gate import Access
from workspace.secrets.protected import is_secret_file
from workspace.wording import printable

_VERBS = {"read": "read", "write": "write in", "host": "reach", "env": "see the variable"}


def question_for(accesses: Sequence[Access], root: Path) -> str:
    names_by_verb: dict[str, list[str]] = {}
    remarks = []
    for access in accesses:
        verb = _VERBS[access.kind]
        name = access.name
        place = Path(name)
        if access.kind == "read" and named_tool_folders([name]):
            verb = "use"
            remarks.append("What they write there stays private, and its logins stay shut.")
        elif access.kind == "read" and (place.is_relative_to(root) or is_secret_file(name)):
            name = str(place.relative_to(root)) if place.is_relative_to(root) else name
            remarks.append("The secrets that Corral finds stay masked from the model.")
        elif access.kind in ("write", "host"):
            verb = "connect to" if access.kind == "write" and place.is_socket() else verb
            remarks.append("Undo does not reach there.")
        names_by_verb.setdefault(verb, []).append(printable(name))
    wishes = [f"{verb} {', '.join(names)}" for verb, names in names_by_verb.items()]
    who = "the model and its commands" if "read" in names_by_verb else "commands"
    return " ".join([f"Let {who} {' and '.join(wishes)}?", *dict.fromkeys(remarks)])
