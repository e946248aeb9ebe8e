"""A second user of this machine."""

import functools
import os
import shutil
import subprocess

import pytest

_AS_ROOT = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
# The first of this user's subordinate ids, which the kernel takes for another user.
_OTHERWISE = ("unshare", "--map-auto", "--map-root-user", "setpriv", "--reuid=1")
_ASK = """
import socket, sys
port, source, request = int(sys.argv[1]), sys.argv[2], sys.stdin.buffer.read()
try:
    connection = socket.create_connection(("127.0.0.1", port), float(sys.argv[3]), (source, 0))
    connection.sendall(request)
    sys.stdout.buffer.write(connection.recv(4096))
except OSError:
    pass
"""


@functools.cache
def _python():
    """The system's, since the tests' own may be in a folder that only this user can enter."""
    command = [*(_OTHERWISE if os.geteuid() else _AS_ROOT), shutil.which("python3", path=os.defpath) or "-"]
    if not shutil.which(command[0]) or subprocess.run([*command, "-c", ""], capture_output=True).returncode:
        pytest.skip("a second user takes the system's python3, and root or `unshare --map-auto`")
    return [*command, "-I", "-c"]


def run(code, *arguments, input=b""):
    return subprocess.run([*_python(), code, *map(str, arguments)], input=input, capture_output=True, cwd="/")


def ask(port, request, *, source="127.0.0.1", patience=60):
    """The start of the answer. Empty if there is no connection, or no answer."""
    done = run(_ASK, port, source, patience, input=request)
    assert done.returncode == 0, done.stderr
    return done.stdout
