"""The seam through which tools reach files and processes.

Paths are absolute. A failure is an `OSError`, or a `ToolError` that the model should read.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from ...core.errors import ToolError
from .terminal.base import Terminal

MAX_OUTPUT_BYTES = 64 * 1024 * 1024
"""The most that a command may print, by default."""


@dataclass(frozen=True)
class FileInfo:
    """What is at a path."""

    kind: Literal["file", "folder", "special"]
    size: int
    modified_ns: int | None = field(default=None, compare=False)
    """Since the epoch, if the workspace knows."""


@dataclass(frozen=True)
class WriteLog:
    """A file to which a sandbox that can see a command's writes appends these lines:

        watched                     first; without it, nothing is known
        began TIME PATH [STATE]     a file is about to be changed
        ended TIME PATH [STATE]     the command has done with it
        displaced TIME PATH         another process has written or replaced a file that the command had open
        renamed TIME PATH PATH      a file is about to be renamed
        moved TIME PATH PATH        a folder is about to be renamed
        within TIME PATH TIME       anything in a folder may be changed between these times
        lost                        later writes may be missing

    Times are in nanoseconds and paths in hex. STATE is the ctime, inode, size, mtime and mode of a file.
    """

    file: bytes
    roots: list[bytes]
    """Only writes in these folders count."""
    summarised: list[bytes]
    """The names of folders whose files are not logged one by one. The first that matches counts."""


@dataclass(frozen=True)
class Command:
    """A program to start in a workspace."""

    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the workspace's own environment."""
    timeout: float | None = None
    """Seconds that the machine was awake, since the start or the last input."""
    input: bytes | None = None
    interactive: bool = False
    """Standard input stays open for `Process.send`."""
    max_output: int = MAX_OUTPUT_BYTES
    when_full: Literal["keep-tail", "stop"] = "keep-tail"
    """Past `max_output`, drop all but the end of the output, or stop the command."""
    terminal: tuple[int, int] | None = None
    """The rows and columns of its pseudo-terminal. `in_terminal` sets this."""
    writes: WriteLog | None = None
    """Checkpoints set this, to tell the command's changes from other people's."""


@dataclass(frozen=True)
class Exit:
    """How a command ended."""

    reason: Literal["exited", "timeout", "stopped", "full", "lost", "unstarted"]
    """A `lost` command died with its machine. An `unstarted` one was stopped before it began."""
    code: int | None = None
    """As a shell gives it: 128 + N after signal N."""
    size: int = 0
    """The length of the output when it ended."""


class Process(Protocol):
    """A command, known by its key to whichever worker asks. Its output and errors are one stream."""

    async def started(self) -> bool:
        """Whether its key has been started or stopped."""
        ...

    async def wait(self, timeout: float | None = None) -> Exit | None:
        """How it ended, or None if it has not within `timeout` seconds. Giving up leaves it running."""
        ...

    async def size(self) -> int:
        """The length of the output so far."""
        ...

    async def read(self, offset: int, size: int) -> bytes: ...

    async def send(self, key: str, data: bytes) -> None:
        """Write to an interactive command's input, once for each key."""
        ...

    async def stop(self) -> Exit:
        """End its whole process tree and wait for that. If it has not started, it never will."""
        ...

    async def discard(self) -> None:
        """Stop it and forget it. Its key must not be used again."""
        ...


class Workspace(Protocol):
    """The files and processes that a session's tools can reach."""

    @property
    def root(self) -> Path:
        """The session's working folder."""
        ...

    @property
    def confinement(self) -> str:
        """Differs whenever a command started now would be bound otherwise than an earlier one."""
        ...

    async def scratch(self) -> Path:
        """A private folder of the session outside Perdure's home, for saved output."""
        ...

    async def resolve(self, path: str | Path) -> Path:
        """Where a path leads from `root`, with `~` and symbolic links followed. It need not exist."""
        ...

    async def stat(self, path: Path) -> FileInfo | None: ...

    async def list(self, path: Path) -> Sequence[str]:
        """The names in a folder, sorted."""
        ...

    async def read(self, path: Path, offset: int, size: int) -> bytes:
        """Up to `size` bytes of a regular file; fewer only at its end."""
        ...

    async def create(
        self, path: Path, data: bytes, *, like: Path | None = None, private: bool = False
    ) -> None:
        """Write a new file durably, with any missing folders. It takes the mode and owner of `like`."""
        ...

    async def rename(self, source: Path, target: Path) -> None:
        """Replace `target` atomically and durably."""
        ...

    async def remove(self, path: Path) -> None:
        """Delete a file, if it is there."""
        ...

    async def start(self, key: str, command: Command) -> Process:
        """Start a command that outlives the worker, unless this key was started or stopped before."""
        ...

    def process(self, key: str) -> Process: ...

    def terminal(self, key: str) -> Terminal:
        """The terminal of the command with this key. A provider that has no terminals leaves this out."""
        ...


class WrappedWorkspace:
    """Passes everything on to another workspace. Subclass it to check or change some calls."""

    def __init__(self, inner: Workspace) -> None:
        self.inner = inner

    @property
    def root(self) -> Path:
        return self.inner.root

    @property
    def confinement(self) -> str:
        return self.inner.confinement

    async def scratch(self) -> Path:
        return await self.inner.scratch()

    async def resolve(self, path: str | Path) -> Path:
        return await self.inner.resolve(path)

    async def stat(self, path: Path) -> FileInfo | None:
        return await self.inner.stat(path)

    async def list(self, path: Path) -> Sequence[str]:
        return await self.inner.list(path)

    async def read(self, path: Path, offset: int, size: int) -> bytes:
        return await self.inner.read(path, offset, size)

    def hides(self, path: Path) -> bool:
        """Whether a search must leave the file out. Each layer is asked by itself."""
        return False

    async def require_writable(self, path: Path) -> None:
        """Raise if this layer would refuse to change the file. Each layer is asked by itself."""

    async def create(
        self, path: Path, data: bytes, *, like: Path | None = None, private: bool = False
    ) -> None:
        await self.inner.create(path, data, like=like, private=private)

    async def rename(self, source: Path, target: Path) -> None:
        await self.inner.rename(source, target)

    async def remove(self, path: Path) -> None:
        await self.inner.remove(path)

    async def start(self, key: str, command: Command) -> Process:
        return await self.inner.start(key, command)

    def process(self, key: str) -> Process:
        return self.inner.process(key)

    def terminal(self, key: str) -> Terminal:
        if not hasattr(self.inner, "terminal") or not (terminal := self.inner.terminal(key)):
            raise ToolError("this session's workspace provider has no terminals")
        return terminal


def wrappers_of(workspace: Workspace | None) -> Iterator[WrappedWorkspace]:
    """The wrappers around a provider's workspace, from the outside in."""
    while isinstance(workspace, WrappedWorkspace):
        yield workspace
        workspace = workspace.inner
