"""A user's shell with a Perdure home of its own, and so a local stack of its own."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from perdure.host.local.stack import Stack


class Shell:
    def __init__(self, folder, program=None):
        self.folder, self.home, self.cwd = folder, folder / "home", folder / "work"
        self.program = program or Path(sys.executable).parent / "perdure"
        self.stack = Stack(self.home)
        for each in (self.home, self.cwd, folder / "tmp"):
            each.mkdir()
        self.env = os.environ | {
            "PERDURE_HOME": str(self.home),
            "PERDURE_PORT": "0",
            "PERDURE_UI_PORT": "0",
            "TMPDIR": str(folder / "tmp"),
        }
        self.env.pop("PERDURE_HEARTBEAT_MS", None)
        self._commands = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for command in self._commands:
            command.kill()
            command.wait()
        self.stack.stop()

    def spawn(self, *arguments, **variables):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = subprocess.Popen(
            [self.program, *arguments], env=self.env | variables, cwd=self.cwd, text=True, **pipes
        )
        self._commands.append(command)
        return command

    def run(self, *arguments, **variables):
        return output_of(self.spawn(*arguments, **variables))

    def refused(self, *arguments, **variables):
        return refusal_of(self.spawn(*arguments, **variables))

    def status(self, **variables):
        return json.loads(self.run("status", "--json", **variables))

    def pid(self, name):
        part = self.stack.read().running(name)
        return part and part.pid

    def processes(self):
        """Every living process that descends from this shell, however it was detached."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TMPDIR", "").startswith(self.env["TMPDIR"]):
                    found.append(process)
        return found


def output_of(command):
    out, errors = command.communicate(timeout=180)
    assert command.returncode == 0, errors
    return out.strip()


def refusal_of(command):
    """The last line of a command that ends with the code for a set-up error."""
    _, errors = command.communicate(timeout=180)
    assert command.returncode == 3 and "Traceback" not in errors, errors
    return errors.splitlines()[-1]


def using(model):
    return ["--base-url", model.base_url, "--model", "scripted"]
