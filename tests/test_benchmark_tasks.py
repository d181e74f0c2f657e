import pytest
from fake_server import write

from benchmarks.measuring import lay_out
from benchmarks.solve import attempt, passes
from benchmarks.tasks import LONG, TASKS


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_a_check_fails_before_and_passes_with_the_known_solution(ws, task):
    lay_out(ws, task.files)
    assert not passes(task, ws, task.prompt)
    lay_out(ws, task.solved_files)
    assert passes(task, ws, task.solved_answer)


def test_an_attempt_is_judged_by_its_files_and_not_its_words(gemini):
    (task,) = [task for task in TASKS if task.name == "new-file"]
    gemini.play("I made it.", write("hello.py", "print('Hello, world')"), "I made it.")
    assert attempt(task, [])[:4] == (False, "answered", 1, 110)
    assert attempt(task, [])[:4] == (True, "answered", 2, 220)
    assert len(LONG) > 40_000
