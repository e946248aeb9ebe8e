"""Shows links in the place of some files, and then becomes bubblewrap, which can mount no link itself.

A script: `python -I -S relink.py FILE LINK [FILE LINK]... -- COMMAND...`. It starts once for every
command, so it imports nothing of Perdure. The mounts are in a namespace of its own, and need Linux 5.12.
"""

import ctypes
import os
import sys

NEW_USERS, NEW_MOUNTS = 0x10000000, 0x20000
OPEN_TREE, MOVE_MOUNT, MOUNT_SETATTR = 428, 429, 442
CWD, CLONE, NO_FOLLOW, EMPTY_PATH, FROM_EMPTY_PATH = -100, 1, 0x100, 0x1000, 4
READ_ONLY_NOSUID_NODEV = (7).to_bytes(8, sys.byteorder).ljust(32, b"\0")
"""bubblewrap remounts whatever lacks these, by a name that would lead through the link."""

libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes) -> int:
    result = getattr(libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def enter_namespace() -> None:
    user, group = os.getuid(), os.getgid()
    call("unshare", NEW_USERS | NEW_MOUNTS)
    for name, text in (
        ("setgroups", "deny"),
        ("uid_map", f"{user} {user} 1"),
        ("gid_map", f"{group} {group} 1"),
    ):
        with open(f"/proc/self/{name}", "wb") as file:  # noqa: PTH123 - pathlib is slow to import
            file.write(text.encode())


def cover(file: bytes, link: bytes) -> None:
    mount = call("syscall", OPEN_TREE, CWD, link, CLONE | NO_FOLLOW | os.O_CLOEXEC)
    call("syscall", MOUNT_SETATTR, mount, b"", EMPTY_PATH, READ_ONLY_NOSUID_NODEV, 32)
    call("syscall", MOVE_MOUNT, mount, b"", CWD, file, FROM_EMPTY_PATH)


def main() -> None:
    import _signal  # pyright: ignore[reportMissingImports]

    end = sys.argv.index("--")
    names, command = [*map(os.fsencode, sys.argv[1:end])], sys.argv[end + 1 :]
    try:
        enter_namespace()
        for file, link in zip(names[::2], names[1::2], strict=True):
            cover(file, link)
    except OSError as error:
        sys.exit(f"could not guard git's config: {error.strerror}")
    # Python ignores these, and a command would inherit that.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    os.execv(command[0], command)


if __name__ == "__main__":
    main()
