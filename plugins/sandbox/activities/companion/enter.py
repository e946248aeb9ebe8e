"""Joins the session's network, starts the companion, and then becomes the command's sandbox.

The plan's `network` says what keeps a session's servers to the session:

    namespace   a network namespace, which the first command makes and each companion holds
    signed      a TCP-MD5 key that all of its sockets carry; the kernel drops packets without it
    machine     nothing, so the sandbox lets the command connect only to its proxy and to granted ports
"""

# Importing pathlib, contextlib and socket would double the start-up time of every command.
# ruff: noqa: PTH104, PTH108, PTH123

import _socket
import ctypes
import fcntl
import marshal
import os
import select
import sys

import _signal  # isort: skip  # pyright: ignore[reportMissingImports]

from . import LIFELINE, PORT_ARGUMENT, PROCESS_NAME, roll

CLONE_NEWUSER, CLONE_NEWNET, NS_GET_USERNS = 0x10000000, 0x40000000, 0xB701
PR_SET_NAME, TCP_MD5SIG_EXT = 15, 32
BACKLOG = 1024
MAX_LISTENERS = 250
"""One message carries 253 descriptors."""

libc = ctypes.CDLL(None, use_errno=True)


def main() -> None:
    _, folder, *command = sys.argv
    try:
        # The companion inherits the other end.
        lifeline = os.pipe()[0]
        with open(f"{folder}/plan", "rb") as file:
            plan = marshal.load(file)
        port = accompany(folder, plan)
        command = [f"PROXY_PORT={port}" if word == PORT_ARGUMENT else word for word in command]
        # Our own scripts go on in this process, which saves a start of Python. They do not return.
        if command[3:4] == [f"{sys.path[-1]}/restrict.py"]:
            __import__("restrict").main(command[4:], plan["writes"])
        if plan["writes"]:
            from .watcher import watch

            watch(plan["writes"])
        if command[3:4] == [f"{sys.path[-1]}/relink.py"]:
            __import__("relink").main(command[4:], lifeline)
        # Python ignores these, and a command would inherit that.
        for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
            _signal.signal(number, _signal.SIG_DFL)
        os.execvp(command[0], command)
    except OSError as error:
        print(f"could not start the sandbox: {error}", file=sys.stderr)
        sys.exit(127)


def accompany(folder: str, plan: dict) -> int:
    """Returns the proxy's port."""
    if sys.platform == "linux":
        libc.prctl(PR_SET_NAME, PROCESS_NAME.encode(), 0, 0, 0)
    session = folder.rsplit("/", 2)[0]
    with open(f"{session}/lock", "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        network = _hold_network(session, plan)
        line = _start_companion(folder, plan, network)
        # Not left to the close, since the companion has inherited it.
        fcntl.flock(lock, fcntl.LOCK_UN)
    os.unlink(f"{folder}/plan")
    if network >= 0:
        _join(network)
    listeners = [_proxy_listener(plan), *(_forwards(plan["ports"]) if network >= 0 else ())]
    numbers = b"".join(one.fileno().to_bytes(4, sys.byteorder) for one in listeners[:MAX_LISTENERS])
    line.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)])
    os.dup2(line.fileno(), LIFELINE)
    port = listeners[0].getsockname()[1]
    _announce(port, plan)
    return port


def _hold_network(session: str, plan: dict) -> int:
    """A descriptor of the namespace, or -1 where there is none."""
    others, network = roll.living(session, tidy=True), -1
    fresh = not others
    if plan["network"] == "namespace":
        network = next((found for other in others if (found := other.open_network()) is not None), -1)
        if fresh := network < 0:
            network = _new_network(plan["maker"])
    if fresh:
        os.mkfifo(draft := f"{session}/alive-{os.urandom(4).hex()}", 0o600)
        os.rename(draft, f"{session}/alive")
    os.open(f"{session}/alive", os.O_RDWR)
    return network


def _new_network(bubblewrap: str) -> int:
    """By bubblewrap, which AppArmor may allow what it denies to Python."""
    (their_input, release), (told, their_output) = os.pipe(), os.pipe()
    argv = [bubblewrap, "--unshare-user-try", "--unshare-net", "--dev-bind", "/", "/", "--chdir", "/"]
    streams = [(os.POSIX_SPAWN_DUP2, their_input, 0), (os.POSIX_SPAWN_DUP2, their_output, 1)]
    maker = os.posix_spawn(bubblewrap, [*argv, "/bin/sh", "-c", "echo $$; read _"], {}, file_actions=streams)
    os.close(their_output)
    try:
        if not (pid := os.read(told, 32).strip()).isdigit():
            raise OSError("bubblewrap made no network")
        return os.open(f"/proc/{int(pid)}/ns/net", os.O_RDONLY)
    finally:
        for descriptor in (their_input, release, told):
            os.close(descriptor)
        os.waitpid(maker, 0)


def _join(network: int) -> None:
    # This fails if the owner is the present user namespace, and then is not needed.
    libc.setns(fcntl.ioctl(network, NS_GET_USERNS), CLONE_NEWUSER)
    if libc.setns(network, CLONE_NEWNET):
        raise OSError(f"cannot join the session's network: {os.strerror(ctypes.get_errno())}")


def _start_companion(folder: str, plan: dict, network: int) -> _socket.socket:
    """In a grandchild, so that the command has no child that it does not know of."""
    parent, (ours, theirs) = os.getppid(), _socket.socketpair()
    supervisor = roll.status_of(parent)[2] if plan["hosted"] and sys.platform == "linux" else parent
    here = os.open(f"{folder}/coming", os.O_WRONLY | os.O_CREAT, 0o600)
    fcntl.flock(here, fcntl.LOCK_EX)
    if (child := os.fork()) == 0:
        try:
            os.chdir(folder)
            inbox = _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM)
            inbox.bind("inbox")
            if companion := os.fork():
                os.write(here, f"{supervisor} {parent} {companion} {network}".encode())
            else:
                ours.close()
                _wait_for_work(folder, plan, theirs, inbox)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    os.rename(f"{folder}/coming", f"{folder}/here")
    return ours


def _wait_for_work(folder: str, plan: dict, line: _socket.socket, inbox: _socket.socket) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    voice = os.dup(2 if plan["speaks"] else null)
    for stream in (0, 1, 2):
        os.dup2(null, stream)
    _, passed, _, _ = line.recvmsg(1, _socket.CMSG_SPACE(4 * MAX_LISTENERS))
    listeners = [number for _, _, data in passed for number in memoryview(data).cast("i")]
    if listeners and select.select([line, inbox, *listeners], [], [])[0] != [line]:
        from .serving import Companion

        Companion(folder, plan, voice).serve(line.detach(), inbox.detach(), listeners)
    os.close(voice)
    roll.forget(folder)


def _proxy_listener(plan: dict) -> _socket.socket:
    listener = _socket.socket()
    if plan["network"] == "signed":
        listener.setsockopt(_socket.IPPROTO_TCP, TCP_MD5SIG_EXT, plan["signature"])
    if every_address := plan["network"] == "machine" and sys.platform == "linux":
        # Still on loopback alone, and now no other server there can have the port that Landlock opens.
        listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo")
    listener.bind(("" if every_address else "127.0.0.1", 0))
    listener.listen(BACKLOG)
    return listener


def _forwards(ports: list[int]) -> list[_socket.socket]:
    """Each command that has a port listens on it. A server of the session's own that is there keeps it."""
    listeners = []
    try:
        # When one of them closes, the kernel then moves its queue to another.
        if ports:
            with open("/proc/sys/net/ipv4/tcp_migrate_req", "wb", buffering=0) as setting:
                setting.write(b"1")
    except OSError:
        pass
    for port in ports:
        for family, address in ((_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1")):
            try:
                listener = _socket.socket(family)
                for option in (_socket.SO_REUSEADDR, _socket.SO_REUSEPORT):
                    listener.setsockopt(_socket.SOL_SOCKET, option, 1)
                listener.bind((address, port))
                listener.listen(BACKLOG)
            except OSError:
                break
            listeners.append(listener)
    return listeners


def _announce(port: int, plan: dict) -> None:
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        os.environ[name] = os.environ[name.upper()] = f"http://127.0.0.1:{port}"
    java = " ".join(f"-D{kind}.proxyHost=127.0.0.1 -D{kind}.proxyPort={port}" for kind in ("http", "https"))
    for name in ("MAVEN_OPTS", "GRADLE_OPTS"):
        os.environ[name] = f"{os.environ.get(name, '')} {java}".strip()
    # A daemon that an earlier command left would build with that command's grants.
    os.environ["GRADLE_OPTS"] += " -Dorg.gradle.daemon=false"
    if plan["network"] == "signed":
        os.environ["PERDURE_SIGNATURE"] = plan["signature"].hex()
