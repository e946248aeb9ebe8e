"""The tutorial's commands, typed into one bash as the page has them, give the output that it shows.

Its `pip install` is left to test_packaging.py.
"""

import re
import subprocess
import sys
from pathlib import Path

from perdure.testing import ScriptedModel, call
from support.shell import Shell
from support.waiting import eventually

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
REPLIES = [
    "OK",
    call("read", file_path="greet.py"),
    call("edit", file_path="greet.py", old_string="Helo", new_string="Hello"),
    "I changed Helo to Hello in greet.py.",
    call("bash", command="sleep 50; echo ran >> runs.txt"),
    call("write", file_path="README.md", content="Run `python greet.py` for a greeting.\n"),
    "The command ran, and README.md has one line.",
]
# Stands in for `sleep`, so that the command lasts exactly until the worker has been killed.
SLEEP = """#!/bin/sh
touch sleeping
until [ -e woken ]; do /bin/sleep 0.05; done
rm sleeping woken
"""
END = "the command ended with"


def steps():
    """Each command, with the output below it."""
    blocks = re.findall(r"```console\n(.*?)```", PAGE.read_text(), re.DOTALL)
    return [step.split("\n", 1) for block in blocks for step in re.split(r"^\$ ", block, flags=re.M)[1:]]


def comparable(output):
    """Without what differs between runs: the home and the port."""
    return re.sub(r"(?<= )/\S+/|(?<=127\.0\.0\.1:)\d+", "*", output)


async def test_the_tutorial_runs_as_it_is_written(tmp_path):
    (tools := tmp_path / "bin").mkdir()
    (tools / "sleep").write_text(SLEEP)
    (tools / "sleep").chmod(0o755)
    with ScriptedModel(REPLIES) as model, Shell(tmp_path) as shell:
        path = f"{tools}:{Path(sys.executable).parent}:{shell.env['PATH']}"
        env = shell.env | {"PATH": path, "DEEPSEEK_BASE_URL": model.base_url}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(["bash"], env=env, cwd=shell.cwd, text=True, bufsize=1, **pipes) as bash:
            for command, shown in steps():
                typed = "<<< sk-a-key-for-the-tutorial" if "login" in command else "< /dev/null"
                bash.stdin.write(f"{{ {command}; }} {typed}; echo {END} $?\n")
                printed = ""
                while not (line := bash.stdout.readline()).startswith(END):
                    assert line, printed
                    printed += line
                assert (comparable(printed), line) == (comparable(shown), f"{END} 0\n"), command
                if "followup" in command:
                    await eventually((shell.cwd / "demo" / "sleeping").exists, "the agent's command")
                if command.startswith("kill"):
                    (shell.cwd / "demo" / "woken").touch()
    assert len(model.requests) == len(REPLIES) and model.violations == []
    assert model.requests[-1].text.count("Keep the README to one line.") == 1
