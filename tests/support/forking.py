"""`perdure` processes that start at once, because they are forked from one that has done the imports.

They are real processes, with their own environment, folder and streams, and can be killed.
"""

import atexit
import functools
import gc
import json
import os
import re
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from datetime import timedelta
from importlib import import_module

PERDURE = [sys.executable, "-m", "perdure"]
HEARTBEAT_TIMEOUT = timedelta(seconds=3)
"""How long the work of a forked worker waits for another when it is killed."""


def popen(command, *, env, cwd, stdin, stdout, stderr, start_new_session=False):
    """As `Popen`, with open files for streams. Any other command or interpreter is started afresh."""
    arguments = list(map(str, command[len(PERDURE) :]))
    if command[: len(PERDURE)] != PERDURE or _read_at_start(env) != _INTERPRETER:
        streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
        return subprocess.Popen(command, env=env, cwd=cwd, start_new_session=start_new_session, **streams)
    ours, theirs = socket.socketpair()
    with theirs, tempfile.TemporaryFile("w+") as request:
        json.dump([arguments, dict(env), str(cwd), start_new_session], request)
        request.seek(0)
        files = [each.fileno() for each in (theirs, request, stdin, stdout, stderr)]
        kind = arguments[0] if arguments[:1] in (["worker"], ["acp"]) else "client"
        socket.send_fds(_nursery(kind), [b"."], files)
    return Forked(ours)


class Command:
    """A process that is given `input`, and whose output is kept."""

    def __init__(self, command, *, env, cwd, input=""):
        self._files = stdin, stdout, stderr = [tempfile.TemporaryFile("w+") for _ in range(3)]  # noqa: SIM115
        stdin.write(input)
        stdin.seek(0)
        self.process = popen(command, env=env, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr)

    def finish(self):
        try:
            code = self.process.wait(180)
            for file in self._files:
                file.seek(0)
            return subprocess.CompletedProcess("perdure", code, *(file.read() for file in self._files[1:]))
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
        for file in self._files:
            file.close()


class Forked:
    """The part of `Popen` that tests use. `reports` brings the process id, and then the exit code."""

    def __init__(self, reports):
        self._reports, self.returncode = reports, None

    def _report(self):
        data = self._reports.recv(4, socket.MSG_WAITALL)
        assert data, "the process that forks has ended"
        return int.from_bytes(data, signed=True)

    @functools.cached_property
    def pid(self):
        return self._report()

    def _ended_within(self, seconds):
        if self.returncode is None and self.pid:
            watch = select.poll()
            watch.register(self._reports, select.POLLIN)
            if watch.poll(seconds and seconds * 1000):
                with self._reports:
                    self.returncode = self._report()
        return self.returncode is not None

    def poll(self):
        self._ended_within(0)
        return self.returncode

    def wait(self, timeout=None):
        if not self._ended_within(timeout):
            raise subprocess.TimeoutExpired("perdure", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _read_at_start(env):
    return {name: value for name, value in env.items() if re.match("PYTHON[A-Z]|LANG$|LC_|TZ$", name)}


_INTERPRETER = _read_at_start(os.environ)


@functools.cache
def _nursery(kind):
    """There are kinds, so that a command does not lean on what only a worker or `acp` imports."""
    ours, theirs = socket.socketpair()
    home = tempfile.TemporaryDirectory(prefix="perdure-")
    with theirs:
        env = _INTERPRETER | {"PERDURE_HOME": home.name}
        process = subprocess.Popen([sys.executable, "-P", __file__, kind], env=env, stdin=theirs)
    for step in (home.cleanup, process.wait, ours.close):
        atexit.register(step)
    return ours


def _warm_up(kind):
    gc.disable()
    import_module("perdure.client.agents")
    import_module("perdure.client.cli.app")
    if kind == "acp":
        import_module("perdure.client.acp.stdio")
    if kind == "worker":
        from perdure.worker import build_validators, load_plugins
        from perdure.workflows import activities

        build_validators(load_plugins())
        for imported_late in ("genai_prices.data", "httpcore", "uvloop"):
            import_module(imported_late)
        assert activities._HEARTBEAT_TIMEOUT > HEARTBEAT_TIMEOUT
        activities._HEARTBEAT_TIMEOUT = HEARTBEAT_TIMEOUT
    gc.freeze()
    gc.enable()


def _await_request():
    """Returns in a new process, once for each request."""
    with socket.socket(fileno=os.dup(0)) as requests:
        while files := socket.recv_fds(requests, 1, 5)[1]:
            if not os.fork():
                return files
            for file in files:
                os.close(file)
            _reap()
    _reap()
    os._exit(0)


def _reap():
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _watch(pid, reports):
    with suppress(BrokenPipeError):
        os.write(reports, pid.to_bytes(4))
        os.write(reports, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]).to_bytes(4, signed=True))
    os._exit(0)


def _run(reports, request, *streams):
    if pid := os.fork():
        for file in streams:
            os.close(file)
        _watch(pid, reports)
    os.close(reports)
    with os.fdopen(request) as file:
        sys.argv[1:], env, cwd, new_session = json.load(file)
    if new_session:
        os.setsid()
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    tempfile.tempdir = None
    for number, (name, file) in enumerate(zip(("stdin", "stdout", "stderr"), streams, strict=True)):
        os.dup2(file, number)
        os.close(file)
        old, by_line = getattr(sys, name), name == "stderr" or os.isatty(number)
        new = os.fdopen(number, old.mode, 1 if by_line else -1, old.encoding, old.errors, "\n", False)
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
    runpy.run_module("perdure", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _warm_up(sys.argv[1])
    _run(*_await_request())
