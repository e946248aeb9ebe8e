"""The checks behind `make eval` can fail, and can pass. A run needs no person."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from perdure.testing import ScriptedModel, call

ROOT = Path(__file__).parents[1]
tasks = runpy.run_path(str(ROOT / "benchmarks" / "evaluation" / "tasks.py"))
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


def test_a_run_goes_on_when_the_model_asks_a_question(tmp_path):
    question = call("ask_user_question", questions=[{"id": "part", "question": "Which part fails?"}])
    with ScriptedModel([question, call("bash", command=TASKS[0].solution), "Done."]) as model:
        terms = f"--agent perdure --task {TASKS[0].name} --model any --base-url {model.base_url}"
        printed = subprocess.check_output(
            [sys.executable, "benchmarks/evaluation/run.py", *terms.split()],
            env=os.environ | {"PYTHONPATH": "tests:benchmarks", "PERDURE_HOME": str(tmp_path)},
            cwd=ROOT,
            text=True,
        )
    assert "Nobody is here" in model.requests[1].texts("tool")[0]
    assert "| Solved, of 1 | 1 |" in printed
