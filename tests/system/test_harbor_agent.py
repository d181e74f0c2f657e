"""The Harbor adapter, with the real Harbor library and a scripted model."""

import os
import subprocess

import pytest
from helpers import PROJECT, sh

HARBOR = os.environ.get("CORRAL_TESTS_HARBOR")


@pytest.mark.slow
@pytest.mark.skipif(not HARBOR, reason="needs Harbor: run .ci/harbor")
def test_it_installs_the_wheel_runs_a_task_and_reports_its_usage(gemini, tmp_path):
    gemini.play(sh("touch done"), "Made.")
    words = [
        f"{HARBOR}/harbor/bin/python",
        PROJECT / "tests/support/under_harbor.py",
        tmp_path / "task",
    ]
    offline = {
        "UV_FIND_LINKS": f"{HARBOR}/wheels",
        "UV_OFFLINE": "1",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
    variables = os.environ | offline | {"PYTHONPATH": str(PROJECT)}
    ran = subprocess.run(words, env=variables, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.startswith("corral ") and '"n_input_tokens":200' in ran.stdout
    assert (tmp_path / "task/app/done").exists() and "gemini-scripted" in gemini.paths[0]
    assert "- Make the file 'done'; $(not this)" in gemini.sent()
