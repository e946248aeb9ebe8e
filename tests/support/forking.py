"""Worker processes that start at once, forked from one that has imported Perdure and done nothing else."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import psutil

from support.processes import WorkerProcess


class Nursery:
    def __enter__(self):
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[1],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return self

    def __exit__(self, *_):
        self._process.communicate()

    def fork(self, arguments, env, log):
        print(json.dumps([arguments, env, str(log)]), file=self._process.stdin, flush=True)
        return psutil.Process(int(self._process.stdout.readline()))


class ForkedWorker(WorkerProcess):
    def __init__(self, nursery, env, log, *arguments):
        super().__init__(env, log, *arguments)
        self._nursery, self._arguments = nursery, ["worker", *arguments]

    @property
    def alive(self):
        return self.process.is_running()

    def spawn(self):
        self.log.touch()
        self._logged_before = self.log.stat().st_size
        self.process = self._nursery.fork(self._arguments, self.env, self.log)

    def kill(self, number=signal.SIGKILL):
        with suppress(psutil.NoSuchProcess):
            super().kill(number)


def _serve_forks():
    from perdure.__main__ import main
    from perdure.worker import build_validators, load_plugins

    build_validators(load_plugins())
    for imported_late in ("genai_prices.data", "httpcore", "uvloop"):
        import_module(imported_late)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        if pid := os.fork():
            print(pid, flush=True)
            continue
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        sys.argv[1:], env, log = json.loads(line)
        os.environ.clear()
        os.environ.update(env)
        os.chdir(Path(log).parent)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for stream in (1, 2):
            os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
        main()
        sys.exit()


if __name__ == "__main__":
    _serve_forks()
