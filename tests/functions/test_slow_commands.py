"""A command that outlasts its time goes on as a job."""

import pytest
from fake_server import call
from helpers import linux_only, sh

import config

pytestmark = linux_only


def test_a_command_that_outlasts_its_time_keeps_its_work(act, ws, monkeypatch):
    monkeypatch.setattr(config, "COMMAND_SECONDS", 0.05)
    line = "until test -e go; do sleep 0.02; done; echo late; exit 3"

    def go_on():
        (ws / "go").touch()
        return call("watch_job", job=1)

    started, ended = act(sh(line), go_on)
    assert "Job 1 is running" in started and "timed out" not in started
    assert "late" in ended and "exit code 3" in ended


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [1, 600])
def test_the_persons_limit_still_ends_it(act, gemini, seconds):
    steps = [sh("sleep 500", seconds=seconds)]
    if seconds == 1:
        steps.append(call("watch_job", job=1))
    results = act(*steps, flags=["--script-seconds", "2"])
    assert "was stopped" in results[-1] and "It is stopped at 2" in gemini.sent()
