"""A user's shell with a Perdure home of its own, and so a local stack of its own."""

import json
import os
from contextlib import suppress

import psutil

from perdure.host.local.stack import Stack
from support import forking


class Shell:
    def __init__(self, folder, program=None):
        self.folder, self.home, self.cwd = folder, folder / "home", folder / "work"
        self._program = [program] if program else forking.PERDURE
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
        self.stack.stop()

    def spawn(self, *arguments, **variables):
        command = forking.Command([*self._program, *arguments], env=self.env | variables, cwd=self.cwd)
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
    done = command.finish()
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def refusal_of(command):
    """The last line of a command that ends with the code for a set-up error."""
    done = command.finish()
    assert done.returncode == 3 and "Traceback" not in done.stderr, done.stderr
    return done.stderr.splitlines()[-1]


def using(model):
    return ["--base-url", model.base_url, "--model", "scripted"]
