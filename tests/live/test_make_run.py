"""The first thing that a new user does."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from perdure.core.providers import key_variables

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]


def test_make_run_without_a_key_has_the_real_model_write_the_file(tmp_path, tiny):
    foreign = ("PERDURE_", "TEMPORAL_", "MAKE", *key_variables({}))
    env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    env |= {"PERDURE_HOME": str(tmp_path / "home"), "TEMPORAL_CONFIG_FILE": str(tmp_path / "temporal.toml")}
    env |= {"PERDURE_PORT": "0", "PERDURE_UI_PORT": "0"}
    (work := tmp_path / "work").mkdir()
    try:
        command = ["make", "run", f"DIR={work}"]
        root = Path(__file__).parents[2]
        done = subprocess.run(
            command, cwd=root, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    finally:
        subprocess.run([sys.executable, "-m", "perdure", "down"], env=env, check=True)
    assert done.returncode == 0, done.stderr
    assert "No provider is configured" in done.stderr
    assert (work / "hello.txt").read_text().strip() == "Hello from Perdure"
