"""Waiting for a file, or the list of a folder's entries, to change."""

from ....plugin import ToolContext, ToolOutput

_ABSENT = "absent"
_MEMORY = "watched-file"
"""A wait runs alone, so a session needs only one."""


class FileWatch:
    def __init__(self, ctx: ToolContext, path: str) -> None:
        self._ctx, self._key, self._path = ctx, ctx.key, path
        self._now = _ABSENT

    async def look(self) -> ToolOutput | None:
        workspace, folder = self._ctx.workspace, self._ctx.folder
        path = await workspace.resolve(self._path)
        found = await workspace.stat(path)
        now = self._now = ascii((str(path), found.size, found.modified_ns)) if found else _ABSENT
        key, _, before = (folder.recall(_MEMORY) or "").partition("\n")
        if key != self._key:
            folder.remember(_MEMORY, f"{self._key}\n{now}")
        elif now != before:
            change = "removed" if now == _ABSENT else "created" if before == _ABSENT else "changed"
            return ToolOutput.of(f"{self._path} was {change}.")
        return None

    async def give_up(self) -> ToolOutput | None:
        return await self.look()

    async def status(self) -> ToolOutput:
        return ToolOutput.of("It does not exist." if self._now == _ABSENT else "It exists, and is as it was.")
