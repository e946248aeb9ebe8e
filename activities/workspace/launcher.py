"""Forks a supervisor for each command of one worker. That is many times quicker than starting a Python.

A script: `python -I -S launcher.py [FOLDER MODULE...]`. It loads those modules for the commands that are
Python programs of ours. Standard input is a socket, on which the worker passes one descriptor for each
command, and at whose end the launcher goes. Only the fork reads the command, so none learns of another.
"""

# A small process forks faster.
# ruff: noqa: PTH120, SIM105

import _socket
import os
import sys

import _signal  # isort: skip  # pyright: ignore[reportMissingImports]


def main() -> None:
    sys.path.append(os.path.dirname(__file__))
    supervisor = __import__("supervisor")
    sys.path[-1:] = sys.argv[1:2]
    for module in sys.argv[2:]:
        __import__(module)
    _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)
    worker = _socket.socket(fileno=0)
    while passed := worker.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
        line = int.from_bytes(passed[0][2][:4], sys.byteorder)
        try:
            if os.fork() == 0:
                _become(supervisor.main, line)
        except OSError as error:
            _complain(line, error)
        os.close(line)


def _become(program, line: int) -> None:  # noqa: ANN001 - typing is slow to import
    try:
        os.setsid()
        os.dup2(line, 0)
        os.close(line)
        program()
    except Exception as error:
        _complain(0, error)
    finally:
        os._exit(0)


def _complain(line: int, error: Exception) -> None:
    try:
        os.write(line, os.fsencode(f"{type(error).__name__}: {error}"))
    except OSError:
        pass


if __name__ == "__main__":
    main()
