"""Shows links in the place of git's configs, and then becomes bubblewrap, which can mount no link itself.

A script: `python -I -S relink.py CONFIG LINK [CONFIG LINK]... -- WRITABLE... -- COMMAND...`. It starts once
for every command, so it imports nothing of Perdure. The mounts are in a namespace of its own, and need
Linux 5.12.

The kernel drops a mount when the user's git replaces the file under it. So a keeper stays in that namespace
while the command lives. It covers each new config, and each worktree that the user adds outside WRITABLE.
"""

# Importing pathlib and contextlib would double the start-up time of every command.
# ruff: noqa: PTH114, PTH118, PTH120, PTH123, PTH208

import ctypes
import os
import select
import sys

NEW_USERS, NEW_MOUNTS, ALL_SHARED = 0x10000000, 0x20000, 0x104000
OPEN_TREE, MOVE_MOUNT, MOUNT_SETATTR = 428, 429, 442
CLONE, EMPTY_PATH, BOTH_PATHS_EMPTY = 1, 0x1000, 0x44
READ_ONLY_NOSUID_NODEV = (7).to_bytes(8, sys.byteorder).ljust(32, b"\0")
"""bubblewrap remounts whatever lacks these, by a name that would lead through the link."""
LOOK_SECONDS = 0.1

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
        with open(f"/proc/self/{name}", "wb") as file:
            file.write(text.encode())
    # Later mounts then reach the sandbox. None can pass from here to the machine's namespace.
    call("mount", 0, b"/", 0, ALL_SHARED, 0)


class Opened:
    """A descriptor, so that a command cannot put a link in a path's place between two uses."""

    def __init__(self, path: str, flags: int, folder: int | None = None) -> None:
        self._descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)

    def __enter__(self) -> int:
        return self._descriptor

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)


def mount_read_only(source: int, target: int) -> None:
    mount = call("syscall", OPEN_TREE, source, b"", CLONE | EMPTY_PATH)
    try:
        call("syscall", MOUNT_SETATTR, mount, b"", EMPTY_PATH, READ_ONLY_NOSUID_NODEV, 32)
        call("syscall", MOVE_MOUNT, mount, b"", target, b"", BOTH_PATHS_EMPTY)
    finally:
        os.close(mount)


def cover(config: str, link: str) -> None:
    with Opened(link, os.O_PATH) as source, Opened(config, os.O_PATH) as target:
        mount_read_only(source, target)


def cover_worktrees(worktrees: str, writable: list[str]) -> None:
    with Opened(worktrees, os.O_DIRECTORY) as folder:
        for name in (name for name in os.listdir(folder) if f"{worktrees}/{name}" not in writable):
            try:
                with Opened(name, os.O_DIRECTORY, folder) as entry:
                    if not os.fstatvfs(entry).f_flag & os.ST_RDONLY:
                        with Opened("gitdir", os.O_RDONLY, entry) as file:
                            named = os.fsdecode(os.read(file, 4096).strip())
                        tree = os.path.normpath(os.path.join(worktrees, name, named))
                        if os.path.lexists(tree) and not any(tree.startswith(f"{one}/") for one in writable):
                            mount_read_only(entry, entry)
            except OSError:
                continue


def start_keeper(links: dict[str, str], writable: list[str], lifeline: int) -> None:
    """In a grandchild, so that the command has no child that it does not know of."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        os.setsid()
        os.dup2(lifeline, 0)
        os.closerange(1, 1024)
        if os.fork():
            return
        while not select.select([0], [], [], LOOK_SECONDS)[0]:
            for config, link in links.items():
                try:
                    if not os.path.islink(config):
                        cover(config, link)
                    cover_worktrees(os.path.join(os.path.dirname(config), "worktrees"), writable)
                except OSError:
                    continue
    finally:
        os._exit(0)


def main(arguments: list[str], lifeline: int | None = None) -> None:
    """`lifeline` comes to its end with the command. Without one, there is no keeper."""
    import _signal  # pyright: ignore[reportMissingImports]

    end = arguments.index("--", (middle := arguments.index("--")) + 1)
    links = dict(zip(arguments[:middle:2], arguments[1:middle:2], strict=True))
    try:
        enter_namespace()
        for config, link in links.items():
            cover(config, link)
        if lifeline is not None:
            start_keeper(links, arguments[middle + 1 : end], lifeline)
    except OSError as error:
        sys.exit(f"could not guard git's config: {error.strerror}")
    # Python ignores these, and a command would inherit that.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    os.execv(arguments[end + 1], arguments[end + 1 :])


if __name__ == "__main__":
    main(sys.argv[1:])
