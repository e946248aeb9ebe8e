import os
import subprocess
from pathlib import Path


def test_quotes_and_dollars_in_a_task_stay_text(tmp_path):
    python = tmp_path / "python"
    python.write_text('#!/bin/sh\nprintf %s "$TASK_TEXT"\n')
    python.chmod(0o755)
    task = f"""say "it's" $HOME $$ `id` $(shell touch {tmp_path}/expanded) \\n # é\nsecond line"""
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    command = ["make", "run", f"BIN={tmp_path}", "--assume-old=.venv/ready", f"TASK={task}"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env=env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (task, "")
    assert not (tmp_path / "expanded").exists()
