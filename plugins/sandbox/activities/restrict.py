"""Gives up rights for good, and then becomes a command.

A script: `python -I -S restrict.py PROXY_PORT=N RULES COMMAND...`, where port 0 means no network. It
starts once for every command, so it imports nothing of Perdure. Landlock binds files and TCP ports.
Seccomp closes the ways around it: other kinds of socket, io_uring, and the kernel's keyring.

Landlock knows ports but not addresses. So a command makes no TCP socket itself: a helper outside the
sandbox hands it one that is tied for good to the loopback device. With PERDURE_SIGNATURE, the socket also
carries the session's key for good, and may use any port: it can talk only to sockets with the same key.
Without, it may only connect to the ports in RULES, and to the proxy, which holds its port at every address.
"""

import _socket
import ctypes
import errno
import fcntl
import json
import os
import stat
import struct
import sys

import _signal  # isort: skip  # pyright: ignore[reportMissingImports]

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
OLDEST_ABI, SCOPES_ABI, UNIX_PATHS_ABI = 4, 6, 9
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
MAKE_DEVICES, TRUNCATE, RESOLVE_UNIX = (1 << 6) | (1 << 11), 1 << 14, 1 << 16
BIND_TCP, CONNECT_TCP = 1, 2
OWN_ABSTRACT_SOCKETS_AND_SIGNALS = 3

AF_UNIX, AF_INET, SOCK_STREAM, SOCK_SEQPACKET, IPPROTO_TCP, MSG_FASTOPEN = 1, 2, 1, 5, 6, 0x20000000
AF_INET6, TCP_SYNCNT, TCP_MD5SIG, TCP_MD5SIG_EXT = 10, 7, 14, 32
IO_URING_SETUP = 425
LIFELINE = 198
"""As in `companion/__init__.py`."""
# The audit architecture; socket, socketpair, setsockopt, sendto, sendmsg, sendmmsg, seccomp; the keyring's.
SYSCALLS = {
    "x86_64": (0xC000003E, 41, 53, 54, 44, 46, 307, 317, 248, 249, 250),
    "aarch64": (0xC00000B7, 198, 199, 208, 206, 211, 269, 277, 217, 218, 219),
}
LOAD, AND, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
ALLOW, REFUSE, NO_SUCH_CALL = 0x7FFF0000, 0x50000 | errno.EACCES, 0x50000 | errno.ENOSYS
NO_SUCH_FAMILY = 0x50000 | errno.EAFNOSUPPORT
ASK_HELPER, NEW_LISTENER, WAIT_KILLABLE = 0x7FC00000, 1 << 3, 1 << 5
RESPOND, ADD_DESCRIPTOR, AS_RESULT = 0xC0182101, 0x40182103, 2
NUMBER, ARCHITECTURE, ALL = 0, 4, 0xFFFFFFFF
Instruction = tuple[int, int, int, int]
Test = tuple[int, int, int]
"""An offset in seccomp's data, a mask, and the value that must be there."""

libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | None) -> int:
    result = getattr(libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def landlock_abi() -> int:
    try:
        abi = call("syscall", CREATE_RULESET, None, 0, 1)
    except OSError:
        sys.exit("this kernel has no Landlock")
    if abi < OLDEST_ABI:
        sys.exit("this kernel's Landlock cannot restrict the network, which needs Linux 6.7")
    return abi


def landlock(rules: dict[str, list[str]], ports: list[int] | None, abi: int) -> None:
    """With no list of ports, TCP is left alone."""
    handled = (TRUNCATE << 1) - 1 | (RESOLVE_UNIX if abi >= UNIX_PATHS_ABI else 0)
    scopes = OWN_ABSTRACT_SOCKETS_AND_SIGNALS if abi >= SCOPES_ABI else 0
    tcp = 0 if ports is None else BIND_TCP | CONNECT_TCP
    ruleset = call("syscall", CREATE_RULESET, struct.pack("QQQ", handled, tcp, scopes), 24, 0)
    allow(ruleset, "/", READ_DIR)
    for path in rules["read"]:
        allow(ruleset, path, EXECUTE | READ_FILE)
    # A command that was given a terminal may open that one again, as a prompt for a password does.
    for path in [*rules["write"], *(("/dev/tty", os.ttyname(0)) if os.isatty(0) else ())]:
        allow(ruleset, path, handled & ~MAKE_DEVICES)
    for port in ports or ():
        call("syscall", ADD_RULE, ruleset, 2, struct.pack("QQ", CONNECT_TCP, port), 0)
    call("syscall", RESTRICT_SELF, ruleset, 0)


def allow(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return
    if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
        rights &= EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
    try:
        call("syscall", ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
    except OSError as error:
        # Some of the kernel's own file systems take no rules, and stay closed.
        if error.errno != errno.EBADFD:
            raise
    os.close(descriptor)


def argument(index: int, value: int, mask: int = ALL) -> Test:
    return 16 + 8 * index, mask, value


def rule(verdict: int, number: int, *tests: Test) -> list[Instruction]:
    """Instructions that give the verdict if the call and all tests match, and otherwise go on."""
    program = [(RETURN, 0, 0, verdict)]
    for offset, mask, value in reversed([(NUMBER, ALL, number), *tests]):
        program[:0] = [(LOAD, 0, 0, offset), (AND, 0, 0, mask), (IF_EQUAL, 0, len(program), value)]
    return program


def seccomp(more: list[Instruction], *, tcp: bool, unix: bool) -> int:
    """With `tcp`, returns the descriptor on which requests for sockets arrive."""
    if (machine := os.uname().machine) not in SYSCALLS:
        sys.exit(f"there is no seccomp filter for {machine}")
    architecture, socket, socketpair, configure, sendto, sendmsg, sendmmsg, install, *keyring = SYSCALLS[
        machine
    ]
    program = [(LOAD, 0, 0, ARCHITECTURE), (IF_EQUAL, 1, 0, architecture), (RETURN, 0, 0, NO_SUCH_CALL)]
    program += [(LOAD, 0, 0, NUMBER), (IF_AT_LEAST, 0, 1, 0x40000000), (RETURN, 0, 0, NO_SUCH_CALL)]
    for number in (socket, socketpair) if unix else ():
        program += rule(ALLOW, number, argument(0, AF_UNIX))
    for protocol in (0, IPPROTO_TCP) if tcp else ():
        program += rule(
            ASK_HELPER, socket, argument(0, AF_INET), argument(1, SOCK_STREAM, 15), argument(2, protocol)
        )
    # One of a pair of datagram sockets could still send to any other.
    for kind in (SOCK_STREAM, SOCK_SEQPACKET):
        program += rule(ALLOW, socketpair, argument(0, AF_UNIX), argument(1, kind, 15))
    # As on a machine without IPv6, so that programs go on with IPv4.
    program += rule(NO_SUCH_FAMILY, socket, argument(0, AF_INET6))
    program += rule(REFUSE, socket) + rule(REFUSE, socketpair)
    for option in (TCP_MD5SIG, TCP_MD5SIG_EXT):
        program += rule(REFUSE, configure, argument(1, IPPROTO_TCP), argument(2, option))
    # Fast Open connects without the check that Landlock makes.
    for number, flags in ((sendto, 3), (sendmsg, 2), (sendmmsg, 3)):
        program += rule(REFUSE, number, argument(flags, MSG_FASTOPEN, MSG_FASTOPEN))
    for number in (IO_URING_SETUP, *keyring):
        program += rule(NO_SUCH_CALL, number)
    # With a listener of its own, a command could answer in the helper's place.
    program += rule(REFUSE, install, argument(1, NEW_LISTENER, NEW_LISTENER))
    program += [*more, (RETURN, 0, 0, ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    described = struct.pack("HP", len(program), ctypes.addressof(code))
    return call("syscall", install, 1, NEW_LISTENER | WAIT_KILLABLE if tcp else 0, described)


def supply_sockets(helper: _socket.socket, more: list[Instruction], *, granted: bool, unix: bool) -> None:
    """Where another filter already has the one listener that the kernel allows, there is no network."""
    try:
        listener = seccomp(more, tcp=True, unix=unix)
    except OSError as error:
        if granted:
            sys.exit(
                f"Landlock cannot hold a command to its network grant here (seccomp: {error.strerror}). "
                "Get bubblewrap to work: `perdure doctor` says how."
            )
        seccomp([], tcp=False, unix=unix)
    else:
        helper.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])


def start_helper(log: dict | None, signature: bytes) -> tuple[_socket.socket, list[Instruction]]:
    """The kernel allows one listener, so the watcher of writes is the helper too. Also its rules."""
    watcher = __import__("companion.watcher").watcher

    def answer(listener: int, id: int, kind: int) -> None:
        try:
            hand_out(listener, id, kind, signature)
        except OSError as error:
            # This fails in turn if the caller is gone.
            refusal = struct.pack("QqiI", id, 0, -(error.errno or errno.EACCES), 0)
            libc.ioctl(listener, ctypes.c_ulong(RESPOND), refusal)

    line = watcher.start(log, answer)
    os.close(LIFELINE)
    return line, watcher.rules() if log else []


def hand_out(listener: int, id: int, kind: int, signature: bytes) -> None:
    made = _socket.socket()
    try:
        made.setsockopt(_socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo")
        if signature:
            made.setsockopt(IPPROTO_TCP, TCP_MD5SIG_EXT, signature)
            # Nothing refuses a signed connection. With no server of the session's there, it times out.
            made.setsockopt(IPPROTO_TCP, TCP_SYNCNT, 1)
        made.setblocking(not kind & os.O_NONBLOCK)
        handed = struct.pack("QIIII", id, AS_RESULT, made.fileno(), 0, kind & os.O_CLOEXEC)
        fcntl.ioctl(listener, ADD_DESCRIPTOR, handed)
    finally:
        made.close()


def give_up_privileges() -> None:
    """No new privileges, and no capabilities, even for root."""
    call("prctl", 38, 1, 0, 0, 0)
    call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))


def main(arguments: list[str], log: dict | None = None) -> None:
    proxy, text, *command = arguments
    port, rules, abi = int(proxy.partition("=")[2]), json.loads(text), landlock_abi()
    signature = bytes.fromhex(os.environ.pop("PERDURE_SIGNATURE", ""))
    give_up_privileges()
    helper = start_helper(log, signature) if port else None
    landlock(rules, None if signature else [port, *rules["ports"]] if port else [], abi)
    if helper:
        supply_sockets(*helper, granted=rules["granted"], unix=abi >= UNIX_PATHS_ABI)
    else:
        seccomp([], tcp=False, unix=abi >= UNIX_PATHS_ABI)
    # Python ignores these, and a command would inherit that.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"could not run {command[0]}: {error}", file=sys.stderr)
        sys.exit(127)


if __name__ == "__main__":
    main(sys.argv[1:])
