"""The checks behind `make eval` can fail, and can pass."""

import runpy
import subprocess
from pathlib import Path

import pytest

tasks = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "evaluation" / "tasks.py"))
TASKS = tasks["load_tasks"]()


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_a_check_fails_on_the_untouched_task_and_passes_on_its_solution(task, tmp_path):
    folder = task.lay_out(tmp_path / "work")
    assert task.fault(folder, task.prompt)
    solve = [*tasks["confined"](folder), "sh", "-ec", task.solution]
    answer = subprocess.run(solve, capture_output=True, text=True, check=True).stdout
    assert task.fault(folder, answer) is None


def test_code_that_exits_early_does_not_pass(tmp_path):
    folder = TASKS[0].lay_out(tmp_path / "work")
    (folder / "shapes.py").write_text("raise SystemExit(0)")
    assert TASKS[0].fault(folder, "") == "the check ended early"
