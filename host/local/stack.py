"""The record of a home's stack, and every change to it. Commands and the keeper take turns under one lock."""

import os
import sys
from collections.abc import Collection, Generator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import ValidationError

from ...core.environment import scrub
from ...core.errors import SetupError
from ...core.paths import STACK_WORKER
from ...core.private_files import overwrite
from ...core.records import Record
from ..gate import LOOPBACK
from ..gate.peers import trusts_users
from .fingerprint import Fingerprint
from .guard import Guard
from .parts import Part, trim
from .ports import listen

Name = Literal["server", "worker", "keeper"]
GRACE_SECONDS: dict[Name, float] = {"keeper": 0, "worker": 10, "server": 3}
"""In the order of stopping."""
LOCK_SECONDS = 120
TO_RUN_PYTHON = ("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH")


class StackDown(SetupError):
    code = "STACK_DOWN"

    def __init__(self) -> None:
        super().__init__("the local stack is stopped. Its agents are kept, and go on after `perdure up`.")


class State(Record):
    """On disk from the first command until `perdure down`: while it is, every part is meant to run."""

    program: str
    port: int
    ui_port: int
    fingerprint: Fingerprint | None = None
    """Of the worker. None while only a server is wanted."""
    guard: Guard | None = None
    """Of the server. With none, whatever runs is open to all, and is replaced."""
    parts: dict[Name, Part] = {}

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    @property
    def wanted(self) -> list[Name]:
        return ["server", "worker", "keeper"] if self.fingerprint else ["server", "keeper"]

    def running(self, name: Name) -> Part | None:
        return part if (part := self.parts.get(name)) and part.alive else None

    def dead(self) -> list[Name]:
        return [name for name in self.wanted if not self.running(name)]

    def stop(self, *names: Name) -> None:
        for name, grace in GRACE_SECONDS.items():
            if name in self.parts and (name in names or not names):
                self.parts[name].stop(grace)

    def environment(self) -> dict[str, str]:
        """That of the worker, keys included. Empty if both it and the keeper are dead."""
        holders = [self.parts[name] for name in ("keeper", "worker") if name in self.parts]
        return next(filter(None, map(Part.environment, holders)), {})


class Stack:
    """Its methods block, so call them in a thread. Those that start parts do not wait for them to serve."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.folder = home / "stack"
        self._record = self.folder / "state.json"

    def log(self, name: Name) -> Path:
        return self.folder / f"{name}.log"

    def read(self) -> State | None:
        try:
            return State.model_validate_json(self._record.read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return None
        except OSError as error:
            raise SetupError(f"cannot read {self._record}: {error.strerror}") from None

    def start(self, program: Path, *, worker: bool) -> None:
        """Start what does not run, and replace a worker that this process's keys, config or code outdate."""
        with self._turn():
            state = self.read() or State(
                program="", port=_port("PERDURE_PORT", 7233), ui_port=_port("PERDURE_UI_PORT", 8233)
            )
            state = state.replace(program=str(program))
            if state.guard and state.guard.trusting != trusts_users():
                state = state.replace(guard=None)
            if worker:
                self._refresh(state)
            else:
                self._mend(state)

    def mend(self) -> State:
        """Start the dead parts of a stack that is meant to run, as they were."""
        with self._turn():
            if (state := self.read()) is None:
                raise StackDown
            return self._mend(state)

    def mark_ready(self, name: Name, part: Part) -> None:
        with self._turn():
            if (state := self.read()) and state.parts.get(name) == part:
                self._write(state.replace(parts=state.parts | {name: part.replace(ready=True)}))

    def forget(self, variables: Collection[str]) -> bool:
        """Replace a worker that has one of these variables by one without. False if there was none."""
        if not self.folder.exists():
            return False
        with self._turn():
            state = self.read()
            held = state.environment() if state and state.fingerprint else {}
            if state is None or held.keys().isdisjoint(variables):
                return False
            environ = {name: value for name, value in held.items() if name not in variables}
            state = state.replace(fingerprint=Fingerprint.of(environ))
            state.stop("keeper", "worker")
            self._start_dead(state, environ)
            return True

    def stop(self) -> bool:
        """Stop every part and keep all data. False if the stack was stopped already."""
        if not self.folder.exists():
            return False
        with self._turn():
            if (state := self.read()) is None:
                return False
            state.stop()
            self._record.unlink()
            return True

    def _refresh(self, state: State) -> State:
        wanted, old = Fingerprint.of(os.environ), state.fingerprint
        held = state.environment() if old else {}
        if old and held and (conflicts := old.conflicts(wanted)):
            raise SetupError(
                f"{' and '.join(conflicts)} here and in the running local stack differ. "
                "Set the same, use another PERDURE_HOME, or stop the stack with `perdure down`."
            )
        if old and held and old.satisfies(wanted):
            return self._start_dead(state, held)
        kept = {name: held[name] for name in (old.keys if old else ()) if name in held}
        environ = {**os.environ, **{name: key for name, key in kept.items() if not os.environ.get(name)}}
        state.stop("keeper", "worker")
        return self._start_dead(state.replace(fingerprint=Fingerprint.of(environ)), environ)

    def _mend(self, state: State) -> State:
        held = state.environment()
        if state.fingerprint and not (held and state.guard):
            return self._refresh(state)
        return self._start_dead(state, held or os.environ)

    def _start_dead(self, state: State, environ: Mapping[str, str]) -> State:
        environ = {key: value for key, value in environ.items() if not key.startswith("TEMPORAL_")}
        environ["PERDURE_HOME"] = str(self.home)
        if config := environ.get("PERDURE_CONFIG"):
            environ["PERDURE_CONFIG"] = str(Path(config).expanduser().absolute())
        if state.guard is None:
            state.stop()  # The keeper too, which would bring the same server back.
        if not state.running("server"):
            state = self._start_server(state, environ)
        python = [state.fingerprint.python if state.fingerprint else sys.executable, "-P", "-m"]
        if state.fingerprint and not state.running("worker"):
            own = {"TEMPORAL_ADDRESS": state.address, STACK_WORKER: "1"}
            state = self._spawn(state, "worker", [*python, "perdure", "worker"], environ | own)
        if not state.running("keeper"):
            known = state.replace(fingerprint=None).model_dump_json()
            state = self._spawn(state, "keeper", [*python, f"{__package__}.keeper", known], environ)
        return state

    def _start_server(self, state: State, environ: Mapping[str, str]) -> State:
        guard = Guard.choose(trusting=state.guard.trusting if state.guard else trusts_users())
        with listen(state.port) as frontend, listen(state.ui_port) as ui:
            if frontend.number != state.port:
                state.stop("worker")
            return self._spawn(
                state.replace(port=frontend.number, ui_port=ui.number, guard=guard),
                "server",
                guard.command(state.program, frontend, ui),
                scrub(environ) | {name: environ[name] for name in TO_RUN_PYTHON if name in environ},
                inherit=[each.fileno() for each in frontend.sockets + ui.sockets],
            )

    def _spawn(
        self,
        state: State,
        name: Name,
        command: list[str],
        environ: Mapping[str, str],
        inherit: Sequence[int] = (),
    ) -> State:
        trim(self.log(name))
        part = Part.spawn(command, environ, self.log(name), inherit)
        self._write(state := state.replace(parts=state.parts | {name: part}))
        part.release()
        return state

    def _write(self, state: State) -> None:
        overwrite(self._record, state.to_json(), sync=False)

    @contextmanager
    def _turn(self) -> Generator[None]:
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            with FileLock(self.folder / "lock", timeout=LOCK_SECONDS):
                yield
        except Timeout:
            raise SetupError(f"another command has held {self.folder}/lock for {LOCK_SECONDS} s") from None
        except OSError as error:
            raise SetupError(f"cannot run the local stack in {self.folder}: {error}") from None


def _port(variable: str, usual: int) -> int:
    text = os.environ.get(variable, "").strip() or str(usual)
    if not (text.isdecimal() and len(text) <= 5 and int(text) < 2**16):
        raise SetupError(f"{variable} must be a port number, or 0 for any free port, not {text!r}")
    return int(text)
