"""The part of the client that reviews an agent's changes to files, and takes them back."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Sequence

from ..core.errors import PerdureError, SetupError
from ..core.events import CommandDone
from ..plugins.checkpoints.records import Changes, Undone
from .sessions import SessionReader


class Reviewer(SessionReader, ABC):
    """The files may be on another machine, so these ask the agent, and resume a closed session to do so.

    `to` keeps to the changes of calls after that seq. `paths` are files or folders, absolute or
    relative to the session's folder.
    """

    @abstractmethod
    async def command(self, id: str, name: str, args: str = "") -> CommandDone: ...

    async def changes(self, id: str, *, to: int | None = None, paths: Sequence[str] = ()) -> Changes:
        """The files that the agent and its subagents changed, and the calls that did it."""
        return Changes.model_validate_json(await self._report(id, "diff", to, paths))

    async def diff(self, id: str, *, to: int | None = None, paths: Sequence[str] = ()) -> bytes:
        """The same changes as a git patch, without the user's own edits."""
        changes = await self.changes(id, to=to, paths=paths)
        if changes.patch is None and changes.problem:
            raise PerdureError(changes.problem)
        return await self.blob(changes.patch) if changes.patch else b""

    async def undo(self, id: str, *, to: int | None = None, paths: Sequence[str] = ()) -> Undone:
        """Take the changes back, keep the user's edits, and tell the agent. Raises while it is at work."""
        return Undone.model_validate_json(await self._report(id, "undo", to, paths))

    async def redo(self, id: str) -> Undone:
        """Take back the last undo."""
        return Undone.model_validate_json(await self._report(id, "redo", None, ()))

    async def _report(self, id: str, name: str, to: int | None, paths: Sequence[str]) -> bytes:
        # The letters of one name, or an empty name, could stand for the whole folder.
        paths = [paths] if isinstance(paths, str) else paths
        if not all(paths):
            raise SetupError("a path is empty. Give none to take in every file")
        words = ["--blob", *(() if to is None else ("--to", str(to))), "--", *paths]
        done = await self.command(id, name, shlex.join(words))
        if done.kind == "error" or done.text is None:
            raise PerdureError(done.text or f"{name} failed")
        return await self.blob(done.text)
