"""Stands between a command and the kernel, outside the sandbox, to see which files it is about to change.

Seccomp holds each such call until the watcher has looked, and then lets it go on unchanged. The watcher
reads the paths from the caller's memory, which Yama allows only to an ancestor. So there are three
processes: the one that the supervisor waits for, the watcher below it, and the command below that.
"""

# Importing pathlib, contextlib and socket would double the start-up time of every command.
# ruff: noqa: PTH115

import _socket
import ctypes
import fcntl
import os
import select
import struct

import _signal  # isort: skip  # pyright: ignore[reportMissingImports]

from . import LIFELINE
from .writes import Writes

PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS, IO_URING_SETUP, OPENAT2 = 36, 38, 425, 437
LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, ASK, NO_SUCH_CALL, NEW_LISTENER_WAIT_KILLABLE = 0x7FFF0000, 0x7FC00000, 0x50026, 0x28
RECEIVE, RESPOND, SET_FLAGS, GO_ON, SAME_CORE = 0xC0502100, 0xC0182101, 0x40082104, 1, 1
RENAMEAT2 = (316, 276)
AT_FDCWD, WRITING = -100, os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

# What a call does, the argument that holds its flags, and its paths. Each of those is the arguments with
# a descriptor and a name. Without the first it starts at the current folder.
_OPENAT, _RENAMEAT = ("open", 2, (0, 1)), ("rename", None, (0, 1), (2, 3))
_ALTER, _ALTERAT, _ALTER_OPEN = (("alter", None, path) for path in ((None, 0), (0, 1), (0, None)))
_LINKAT, _SYMLINKAT, _UNLINKAT = ("make", None, (2, 3)), ("make", None, (1, 2)), ("remove", None, (0, 1))
_SHARED = {OPENAT2: _OPENAT, 452: _ALTERAT}
_X86_64 = {
    **{2: ("open", 1, (None, 0)), 85: ("open", None, (None, 0)), 257: _OPENAT},
    **{82: ("rename", None, (None, 0), (None, 1)), 264: _RENAMEAT, 316: _RENAMEAT},
    **{86: ("make", None, (None, 1)), 88: ("make", None, (None, 1)), 265: _LINKAT, 266: _SYMLINKAT},
    **{87: ("remove", None, (None, 0)), 263: _UNLINKAT, 91: _ALTER_OPEN},
    **dict.fromkeys((76, 90, 132, 235), _ALTER),
    **dict.fromkeys((261, 268, 280), _ALTERAT),
}
_AARCH64 = {56: _OPENAT, 38: _RENAMEAT, 276: _RENAMEAT, 37: _LINKAT, 36: _SYMLINKAT, 35: _UNLINKAT}
_AARCH64 |= {45: _ALTER, 52: _ALTER_OPEN, 53: _ALTERAT, 88: _ALTERAT}
ARCHITECTURE, SECCOMP, SOCKET, CALLS = {
    "x86_64": (0xC000003E, 317, 41, _X86_64 | _SHARED),
    "aarch64": (0xC00000B7, 277, 198, _AARCH64 | _SHARED),
}.get(os.uname().machine, (0, 0, 0, {}))
_STREAMS = {b"/dev/stdout": b"/dev/fd/1", b"/dev/stderr": b"/dev/fd/2"}

libc = ctypes.CDLL(None, use_errno=True)


def rules() -> list[tuple[int, int, int, int]]:
    """The part of a seccomp filter that holds a write. io_uring could write unseen."""
    program = [(LOAD, 0, 0, 4), (IF_EQUAL, 1, 0, ARCHITECTURE), (RETURN, 0, 0, ASK), (LOAD, 0, 0, 0)]
    program += [(IF_EQUAL, 0, 1, IO_URING_SETUP), (RETURN, 0, 0, NO_SUCH_CALL)]
    for number, (_, flags, *_) in CALLS.items():
        then = [(RETURN, 0, 0, ASK)]
        if flags is not None and number != OPENAT2:
            then = [(LOAD, 0, 0, 16 + 8 * flags), (IF_ANY_BIT, 0, 1, WRITING), *then, (RETURN, 0, 0, ALLOW)]
        program += [(IF_EQUAL, 0, len(then), number), *then]
    return program


def watch(log: dict) -> None:
    """For a sandbox with no filter of its own. If the kernel refuses, the command goes unwatched."""
    line, program = start(log), [*rules(), (RETURN, 0, 0, ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    described = struct.pack("HP", len(program), ctypes.addressof(code))
    libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    # Kernels before 5.19 know only the first flag.
    for flags in (NEW_LISTENER_WAIT_KILLABLE, 8):
        if (listener := libc.syscall(SECCOMP, 1, flags, described)) >= 0:
            line.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])
            os.close(listener)
            break
    line.close()


def start(log: dict | None, hand_out=None) -> _socket.socket:  # noqa: ANN001 - typing is slow to import
    """Returns in the command's process, which sends seccomp's descriptor on the result or closes that.

    `hand_out(listener, id, kind)` answers a request for a socket. With it, the watcher holds the lifeline.
    """
    (told, tell), (ours, theirs) = os.pipe(), _socket.socketpair()
    if os.fork():
        _stand_aside([told])
        os._exit((os.read(told, 1) or b"\x89")[0])
    libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if (command := os.fork()) == 0:
        theirs.close()
        for descriptor in (told, tell):
            os.close(descriptor)
        return ours
    try:
        _stand_aside([tell, theirs.fileno(), *([LIFELINE] if hand_out else [])])
        passed = theirs.recvmsg(1, _socket.CMSG_SPACE(4))[1]
        listener = struct.unpack("i", passed[0][2])[0] if passed else None
        _serve(command, tell, listener, Writes(log) if log and passed else None, hand_out)
    finally:
        os._exit(0)


def _stand_aside(kept: list[int]) -> None:
    """Hold none of the command's streams, and outlast a signal to its group."""
    for name in ("TERM", "HUP", "INT", "QUIT", "USR1", "USR2", "ALRM", "TSTP", "TTIN", "TTOU"):
        _signal.signal(getattr(_signal, f"SIG{name}"), _signal.SIG_IGN)
    null = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(null, stream)
    for after, before in zip([2, *sorted(kept)], [*sorted(kept), 1024], strict=True):
        os.closerange(after + 1, before)


def _serve(command: int, tell: int, listener: int | None, writes: Writes | None, hand_out) -> None:  # noqa: ANN001
    """Until the command's last process has ended."""
    deaths, wake = os.pipe2(os.O_NONBLOCK)
    _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    _signal.signal(_signal.SIGCHLD, lambda number, frame: None)
    os.write(wake, b".")
    waiting = select.poll()
    waiting.register(deaths, select.POLLIN)
    if listener is not None:
        waiting.register(listener, select.POLLIN)
        libc.ioctl(listener, ctypes.c_ulong(SET_FLAGS), SAME_CORE)
    while True:
        ready = dict(waiting.poll(writes and writes.patience()))
        # First, since a signal can interrupt the caller until its call has been taken.
        request = _take(listener) if listener is not None and ready.get(listener, 0) & select.POLLIN else None
        if writes:
            writes.catch_up()
        if listener is not None and request:
            _answer(listener, request, writes, hand_out)
            if writes and writes.endings >= 0:
                waiting.register(writes.endings, select.POLLIN)
        elif listener is not None and ready.get(listener, 0) & select.POLLHUP:
            waiting.unregister(listener)
        if deaths in ready:
            os.read(deaths, 4096)
            if not _reap(command, tell):
                break
    if writes:
        writes.end_all()


def _reap(command: int, tell: int) -> bool:
    """Whether any process is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == command:
                code = os.waitstatus_to_exitcode(ended[1])
                os.write(tell, bytes([code if code >= 0 else 128 - code]))
    except ChildProcessError:
        return False
    except BrokenPipeError:
        return _reap(command, tell)
    return True


def _take(listener: int) -> bytearray | None:
    request = bytearray(80)
    try:
        fcntl.ioctl(listener, RECEIVE, request)
    except OSError:
        return None
    return request


def _answer(listener: int, request: bytearray, writes: Writes | None, hand_out) -> None:  # noqa: ANN001
    id, pid, number, architecture, *arguments = struct.unpack("QI4xiI8x6Q", request)
    if hand_out and number == SOCKET:
        hand_out(listener, id, arguments[1])
        return
    try:
        if writes and architecture == ARCHITECTURE:
            _note(writes, pid, number, arguments)
        elif writes:
            writes.lose_track()
    except Exception as error:
        # Without a watcher, each later write of the command would fail.
        if writes and not _is_harmless(error):
            writes.lose_track()
    libc.ioctl(listener, ctypes.c_ulong(RESPOND), struct.pack("QqiI", id, 0, 0, GO_ON))


def _is_harmless(error: Exception) -> bool:
    """The caller has died, or its call is about to fail for the same cause."""
    return isinstance(error, OSError | OverflowError | struct.error) and not isinstance(
        error, PermissionError
    )


def _note(writes: Writes, pid: int, number: int, arguments: list[int]) -> None:
    kind, flags_at, *places = CALLS[number]
    flags = os.O_WRONLY | os.O_CREAT if flags_at is None else arguments[flags_at]
    memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    try:
        if number == OPENAT2:
            flags = struct.unpack("Q", os.pread(memory, 8, flags))[0]
        if flags & WRITING:
            flags = flags if kind == "open" else arguments[4] * (number in RENAMEAT2)
            paths = [_path(pid, memory, *(at if at is None else arguments[at] for at in p)) for p in places]
            writes.begin(kind, paths, flags)
    finally:
        os.close(memory)


def _path(pid: int, memory: int, descriptor: int | None, address: int | None) -> bytes:
    """With the links on the way to it followed, as the caller would."""
    name = os.pread(memory, 4096, address).partition(b"\0")[0] if address else b""
    descriptor = AT_FDCWD if descriptor is None else ctypes.c_int(descriptor).value
    start = b"root" if name[:1] == b"/" else b"cwd" if descriptor == AT_FDCWD else b"fd/%d" % descriptor
    name = _STREAMS.get(name, name)
    if name.startswith((b"/proc/self/fd/", b"/dev/fd/")):  # This is how glibc does `lchmod`.
        number, _, name = name.partition(b"/fd/")[2].partition(b"/")
        start = b"fd/" + number
    elif name.startswith((b"/dev/", b"/proc/")):
        return name
    if not name:
        return os.readlink(b"/proc/%d/%s" % (pid, start))
    above, _, last = name.rstrip(b"/").rpartition(b"/")
    try:
        folder = os.open(b"/proc/%d/%s/%s" % (pid, start, above), os.O_PATH)
    except PermissionError:
        raise FileNotFoundError from None
    try:
        return os.readlink(b"/proc/self/fd/%d" % folder).rstrip(b"/") + b"/" + last
    finally:
        os.close(folder)
