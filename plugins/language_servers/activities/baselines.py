"""What a file held before the edits that have not been checked yet."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ....plugin import PerdureError, ToolContext
from ..records import Config
from .catalogue import found_for
from .documents import Document


@dataclass
class Baseline:
    """It is kept on disk, so an edit that is tried again, or follows a late check, loses no errors."""

    ctx: ToolContext
    path: Path
    document: Document | None = None
    """None for a new file."""
    inherited: bool = False

    @classmethod
    async def of_call(cls, ctx: ToolContext) -> Self | None:
        """None unless the call may change a file for which there is a server."""
        arguments = ctx.call.arguments if isinstance(ctx.call.arguments, dict) else {}
        name = arguments.get("file_path") or arguments.get("path")
        if not (isinstance(name, str) and ctx.opened) or ctx.cancelled or not ctx.config(Config).wait_ms:
            return None
        if ctx.spec and ctx.spec.read_only:
            return None
        with suppress(OSError, PerdureError):
            if found_for(ctx, Path(name)):
                baseline = cls(ctx, await ctx.workspace.resolve(name))
                return await baseline._take() if baseline.path.is_relative_to(ctx.workspace.root) else None
        return None

    def unused(self) -> None:
        if not self.inherited:
            self.forget()

    def forget(self) -> None:
        with suppress(OSError):
            self.ctx.folder.remember(self._name, "")

    @property
    def _name(self) -> str:
        return f"unchecked {self.path}"

    async def _take(self) -> Self:
        if kept := self.ctx.folder.recall(self._name):
            self.inherited = True
        else:
            exists = await self.ctx.workspace.stat(self.path)
            kept = f"+{(await Document.read(self.ctx.workspace, self.path)).text}" if exists else "-"
            self.ctx.folder.remember(self._name, kept)
        self.document = Document(self.path, kept[1:].encode()) if kept != "-" else None
        return self
