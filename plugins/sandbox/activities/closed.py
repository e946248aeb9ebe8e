"""The workspace of a session that cannot be confined as it should be."""

from collections.abc import Sequence
from pathlib import Path

from ....plugin import Command, FileInfo, Process, SetupError, Workspace, WrappedWorkspace


class ClosedWorkspace(WrappedWorkspace):
    """It touches no file and starts nothing. Commands that already run can be watched and stopped."""

    def __init__(self, inner: Workspace, error: SetupError) -> None:
        super().__init__(inner)
        self.error = error

    async def stat(self, path: Path) -> FileInfo | None:
        raise self.error

    async def list(self, path: Path) -> Sequence[str]:
        raise self.error

    async def read(self, path: Path, offset: int, size: int) -> bytes:
        raise self.error

    async def create(
        self, path: Path, data: bytes, *, like: Path | None = None, private: bool = False
    ) -> None:
        raise self.error

    async def rename(self, source: Path, target: Path) -> None:
        raise self.error

    async def remove(self, path: Path) -> None:
        raise self.error

    async def start(self, key: str, command: Command) -> Process:
        raise self.error

    @property
    def confinement(self) -> str:
        raise self.error
