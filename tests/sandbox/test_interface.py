"""No code but the choice of a sandbox knows a particular one."""

from helpers import PROJECT
from test_project import imports_of, source_files

from sandbox.choice import KINDS


def test_only_the_choice_imports_a_particular_sandbox():
    for kind in KINDS:
        allowed = (f"sandbox/{kind}", "sandbox/choice.py")
        importers = {
            path.relative_to(PROJECT).as_posix()
            for path in source_files()
            if any(f"{name}.".startswith(f"sandbox.{kind}.") for name in imports_of(path))
        }
        assert "sandbox/choice.py" in importers
        assert [path for path in importers if not path.startswith(allowed)] == []


def test_code_outside_does_not_tell_sandboxes_by_name():
    for path in source_files():
        if path.relative_to(PROJECT).parts[0] in ("sandbox", "config.py"):
            continue
        source = path.read_text(encoding="utf-8")
        assert [kind for kind in KINDS if f'"{kind}"' in source] == [], path
        assert "sandbox.unconfined" not in imports_of(path), path
