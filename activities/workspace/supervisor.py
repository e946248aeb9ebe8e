"""Runs one command, detached from the worker, and leaves its output and exit status on disk.

`launcher.py` forks one for each command, which comes marshalled on standard input. It imports nothing of
Perdure, so that the fork is small. In the command's folder:

    claim     a link to "run" or "never", made by whoever comes first
    control   a FIFO, read for as long as the supervisor lives: "s" stops the command, "i" announces input,
              and each "w" puts the deadline off by a second, for a command that waits for a person
    running   a FIFO, whose only writer closes it when the command has ended
    input/    what to write to the command's standard input
    output    its standard output and errors
    exit      a link to "REASON CODE SIZE"

A link is written atomically with its text, and needs no data block on a full disk. The FIFO stands in
for a pid, which another process may have after a reboot.
"""

# A small process forks faster.
# ruff: noqa: PTH116, PTH123, PTH208, PTH211, SIM105

import ctypes
import marshal
import os
import select
import sys
import time

import _signal  # isort: skip  # pyright: ignore[reportMissingImports]

SIGKILL, SIGTERM = 9, 15
KILL_GRACE_SECONDS = 3.0
LAST_WORDS_SECONDS = 0.05
"""How long after the command's end output is awaited from what it left in the background."""
TAIL_BYTES = 256 * 1024
PR_SET_CHILD_SUBREAPER = 36
HANDLED = ("SIGCHLD", "SIGTERM", "SIGHUP", "SIGINT", "SIGQUIT", "SIGPIPE", "SIGXFSZ")

libc = ctypes.CDLL(None)


class Output:
    def __init__(self, limit: int) -> None:
        self.file = os.open("output", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self.limit, self.size, self.overflow, self.tail = limit, 0, 0, b""

    def add(self, data: bytes) -> None:
        kept = 0 if self.overflow else self._write(data[: max(0, self.limit - self.size)])
        if kept < len(data):
            self.overflow += len(data) - kept
            self.tail = (self.tail + data[kept:])[-TAIL_BYTES:]

    def add_tail(self) -> None:
        if dropped := self.overflow - len(self.tail):
            self._write(f"\n[{dropped:,} bytes of output were dropped here]\n".encode())
        self._write(self.tail)

    def _write(self, data: bytes) -> int:
        try:
            written = os.write(self.file, data)
        except OSError:
            return 0
        self.size += written
        return written


class Supervisor:
    def __init__(self, command: dict, control: int, running: int) -> None:
        self.command, self.control, self.running = command, control, running
        self.output = Output(command["max_output"])
        self.unsent, self.sent = bytearray(command["input"] or b""), set()
        self.code: int | None = None
        self.stop_reason: str | None = None
        self.has_children = True
        self.signals = _watch_signals()
        self.pid, self.stdin, self.stdout = _spawn(command)
        self._renew_deadline()

    def run(self) -> None:
        while self.code is None and self.stop_reason is None:
            self._pump(None if self.deadline is None else self.deadline - time.monotonic())
            if self.code is None and self.deadline is not None and time.monotonic() >= self.deadline:
                self.stop_reason = "timeout"
        reason = "exited" if self.code is not None else self.stop_reason
        if self.stop_reason:
            self._end_tree()
        until = time.monotonic() + LAST_WORDS_SECONDS
        while self.stdout is not None and time.monotonic() < until:
            self._pump(until - time.monotonic())
        self._pump(0)
        self.output.add_tail()
        os.symlink(f"{reason} {128 + SIGKILL if self.code is None else self.code} {self.output.size}", "exit")
        os.close(self.running)
        self._linger()

    def _linger(self) -> None:
        """What the command left in the background keeps a reader for its output, and can be stopped."""
        while self.stop_reason is None and (self.has_children or self.stdout is not None):
            self._pump(None)
        if self.has_children or self.stdout is not None:
            self._end_tree()

    def _end_tree(self) -> None:
        self._signal_tree(SIGTERM)
        began = time.monotonic()
        while self._tree_lives() and (waited := time.monotonic() - began) < KILL_GRACE_SECONDS + 2:
            if waited > KILL_GRACE_SECONDS:
                self._signal_tree(SIGKILL)
            self._pump(0.01)

    def _tree_lives(self) -> bool:
        return self.has_children or (sys.platform != "linux" and _kill(-self.pid, 0))

    def _signal_tree(self, number: int) -> None:
        # By group, which also reaches a child that is being forked at this moment.
        for group in _groups_below() if sys.platform == "linux" else [self.pid]:
            _kill(-group, number)

    def _pump(self, timeout: float | None) -> None:
        readers = [fd for fd in (self.control, self.signals, self.stdout) if fd is not None]
        writers = [self.stdin] if self.stdin is not None and self.unsent else []
        if self.stdin is not None and not self.unsent and not self.command["interactive"]:
            os.close(self.stdin)
            self.stdin = None
        readable, writable, _ = select.select(readers, writers, [], timeout and max(timeout, 0))
        if self.stdout is not None and self.stdout in readable:
            self._collect(self.stdout)
        if self.control in readable:
            self._obey(os.read(self.control, 4096))
        if self.signals in readable:
            if SIGTERM in os.read(self.signals, 4096):
                self._obey(b"s")
            self._reap()
        if writable:
            self._feed(writable[0])

    def _collect(self, stdout: int) -> None:
        if data := os.read(stdout, 1024 * 1024):
            self.output.add(data)
        else:
            self.stdout = None
        if self.output.overflow and self.command["when_full"] == "stop":
            self.stop_reason = self.stop_reason or "full"

    def _obey(self, orders: bytes) -> None:
        if b"s" in orders:
            self.stop_reason = self.stop_reason or "stopped"
        if self.deadline is not None:
            self.deadline += orders.count(b"w")
        if b"i" in orders:
            names = [name for name in os.listdir("input") if name not in self.sent and name[0] != "."]
            for name in sorted(names, key=lambda name: (os.stat(f"input/{name}").st_mtime_ns, name)):
                with open(f"input/{name}", "rb") as file:
                    self.unsent += file.read()
                self.sent.add(name)
                self._renew_deadline()

    def _feed(self, stdin: int) -> None:
        try:
            del self.unsent[: os.write(stdin, self.unsent[:65536])]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self.unsent.clear()

    def _reap(self) -> None:
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.pid and self.code is None:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self.code = code if code >= 0 else 128 - code
        except ChildProcessError:
            self.has_children = False

    def _renew_deadline(self) -> None:
        timeout = self.command["timeout"]
        self.deadline = None if timeout is None else time.monotonic() + timeout


def _watch_signals() -> int:
    """A pipe that receives the number of each signal."""
    readable, writable = os.pipe()
    os.set_blocking(writable, False)
    _signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    # A handled signal is reset for the command, whereas an ignored one would be inherited.
    for name in HANDLED:
        _signal.signal(getattr(_signal, name), lambda number, frame: None)
    return readable


def _spawn(command: dict) -> tuple[int, int | None, int | None]:
    has_input = command["input"] is not None or command["interactive"]
    their_input, stdin = os.pipe() if has_input else (os.open(os.devnull, os.O_RDONLY), None)
    stdout, their_output = os.pipe()
    begun, closed_by_exec = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.setsid()
            for source, target in ((their_input, 0), (their_output, 1), (their_output, 2)):
                os.dup2(source, target)
            os.chdir(command["cwd"])
            if command["module"]:
                _call_main(command)
            os.execvpe(command["argv"][0], command["argv"], command["env"])
        except (OSError, ValueError) as error:
            os.write(2, os.fsencode(f"could not run {os.fsdecode(command['argv'][0])}: {error}\n"))
        finally:
            os._exit(127)
    for descriptor in (their_input, their_output, closed_by_exec):
        os.close(descriptor)
    os.read(begun, 1)
    if stdin is not None:
        os.set_blocking(stdin, False)
    return pid, stdin, stdout


def _call_main(command: dict) -> None:
    """Become what a new Python would be, and never return."""
    _signal.set_wakeup_fd(-1)
    for name in HANDLED:
        ignored = name in ("SIGPIPE", "SIGXFSZ")
        _signal.signal(getattr(_signal, name), _signal.SIG_IGN if ignored else _signal.SIG_DFL)
    os.closerange(3, 1024)
    os.environb.clear()
    os.environb.update(command["env"])
    sys.argv, code = [*map(os.fsdecode, command["argv"])], 0
    try:
        sys.modules[command["module"]].main()
    except SystemExit as ended:
        code = ended.code or 0
    except Exception as error:
        code = f"{type(error).__name__}: {error}"
    if not isinstance(code, int):
        print(code, file=sys.stderr)
    sys.stdout.flush()
    os._exit(code if isinstance(code, int) else 1)


def _adopt_orphans() -> None:
    """On Linux, even a child that detaches itself then stays in this process's tree."""
    if sys.platform == "linux":
        libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _groups_below() -> set[int]:
    """The process groups of this process's descendants, which are all in sessions of their own."""
    children: dict[int, list[tuple[int, int]]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                parent, group = map(int, file.read().rpartition(b")")[2].split()[1:3])
        except (OSError, ValueError):
            continue
        children.setdefault(parent, []).append((int(name), group))
    found = children.pop(os.getpid(), [])
    for pid, _ in found:
        found += children.pop(pid, [])
    return {group for _, group in found if group > 1}


def _kill(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


def _fifo(name: str) -> int:
    try:
        os.mkfifo(name, 0o600)
    except FileExistsError:
        pass
    return os.open(name, os.O_RDWR | os.O_NONBLOCK)


def main() -> None:
    command = marshal.loads(sys.stdin.buffer.read())
    os.chdir(command["folder"])
    # Opened before the claim, so that a claim with no reader always means a supervisor that is gone.
    control, running = _fifo("control"), _fifo("running")
    try:
        os.symlink("run", "claim")
    except FileExistsError:
        return
    os.fsync(os.open(".", os.O_RDONLY))
    if os.fork():
        return
    null = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(null, stream)
    _adopt_orphans()
    Supervisor(command, control, running).run()
