"""The SWE-bench command, on a task of our own and a scripted model."""

import json
import sys
from pathlib import Path

import pytest
from fake_server import edit, write
from helpers import commit, git, put

from benchmarks import swe_bench

TEST_PATCH = "--- /dev/null\n+++ b/test_vat.py\n@@ -0,0 +1,2 @@\n+import vat\n+def test_rate(): assert vat.RATE == 20\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "resolved"),
    [(edit("vat.py", "1", "20"), 1), (write("test_vat.py", "def test_rate(): pass\n"), 0)],
)
def test_a_patch_is_judged_by_the_tasks_own_tests(
    gemini, tmp_path, capsys, bubblewrap, monkeypatch, step, resolved
):
    data = tmp_path / "data"
    commit(data / "flask", {"vat.py": "RATE = 1\n"})
    monkeypatch.setattr("benchmarks.recorded.Data.environment", lambda *_: Path(sys.prefix))
    row = {
        "instance_id": "a",
        "repo": "pallets/flask",
        "problem_statement": "Wrong rate",
        "version": "1",
    }
    row |= {"base_commit": git(data / "flask", "rev-parse HEAD").strip(), "test_patch": TEST_PATCH}
    row |= {"FAIL_TO_PASS": '["test_vat.py::test_rate"]', "PASS_TO_PASS": []}
    put(tmp_path, {"tasks": json.dumps(row) + "\n" + json.dumps(row | {"repo": "django/django"})})
    gemini.play(step, "Fixed.")
    swe_bench.main([str(data), "tasks", "out"])
    assert f"Resolved {resolved} of the 1 tasks that ran, out of 2." in capsys.readouterr().out
    assert json.loads(Path("out").read_text())["model_patch"].startswith("diff --git")
