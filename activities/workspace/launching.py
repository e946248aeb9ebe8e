"""The worker's side of `launcher.py`."""

import atexit
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

_PYTHON = (sys.executable, "-I", "-S")
LAUNCHER = str(Path(__file__).with_name("launcher.py"))
_CALL_MAIN = (
    *_PYTHON,
    "-c",
    "import sys; sys.path.append(sys.argv.pop(1)); "
    "__import__(sys.argv.pop(1).split()[0], fromlist=['main']).main()",
)

_launchers: dict[tuple[str, ...], "Launcher"] = {}
_turn = threading.Lock()


def python_program(folder: Path, module: str, *also: str) -> list[str]:
    """The first words of a command that calls `main` of a module in a folder, in a Python with no packages.

    A supervisor runs it in a fork, which has that module and those in `also` loaded already.
    """
    return [*_CALL_MAIN, str(folder), " ".join([module, *also])]


def split_program(argv: Sequence[str]) -> tuple[tuple[str, ...], Sequence[str]]:
    """The folder and the modules of a `python_program`, and its arguments. Any other command has none."""
    if tuple(argv[: len(_CALL_MAIN)]) != _CALL_MAIN:
        return (), argv
    folder, modules, *arguments = argv[len(_CALL_MAIN) :]
    return (folder, *modules.split()), ["-c", *arguments]


class Launcher:
    def __init__(self, loaded: Sequence[str]) -> None:
        self._line, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [*_PYTHON, LAUNCHER, *loaded],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                cwd="/",
                env={name: value for name, value in os.environ.items() if name.endswith("_LIBRARY_PATH")},
                start_new_session=True,
            )

    def launch(self, order: bytes) -> str:
        """Returns once the supervisor has made its claim and detached, with what went wrong if it did not."""
        ours, theirs = socket.socketpair()
        with ours, ours.makefile("rb") as answer:
            try:
                with theirs:
                    socket.send_fds(self._line, [b"."], [theirs.fileno()])
                ours.sendall(order)
                ours.shutdown(socket.SHUT_WR)
                return answer.read().decode(errors="replace")
            except OSError as error:
                return f"its launcher has ended ({error.strerror})"

    def close(self) -> None:
        self._line.close()
        self._process.kill()
        self._process.wait()


def launcher_for(loaded: tuple[str, ...], *, failed: Launcher | None = None) -> Launcher:
    """One that `failed` is replaced, since anybody may have killed it."""
    with _turn:
        if (known := _launchers.get(loaded)) is None or known is failed:
            _launchers[loaded] = Launcher(loaded)
            if known:
                known.close()
        return _launchers[loaded]


@atexit.register
def _close_all() -> None:
    for launcher in _launchers.values():
        launcher.close()
