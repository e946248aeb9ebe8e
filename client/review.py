"""The part of the client that reviews an agent's changes to files, and takes them back."""

import os
import shlex
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import aclosing
from pathlib import Path

from ..core.activity_types import Effect, In, Look, Out, RunEffect, unpack
from ..core.errors import PerdureError, SetupError
from ..core.events import CommandDone, SessionOpened, ToolCalled, UserMessage
from ..core.records import Record
from ..plugins.checkpoints.records import (
    BLAME,
    NOT_AS_SHOWN,
    REVIEW,
    STALE,
    Changes,
    Line,
    Origin,
    Selection,
    Undone,
)
from ..store.base import StoredSession
from .sessions import SessionReader, newest_first


class Blame(Record):
    """Where a line came from."""

    origin: Origin
    title: str
    request: str
    """The last thing that a person, or the agent that delegated, had said to the session."""
    call: ToolCalled | None = None


class NoCheckpoints(PerdureError):
    pass


class Reviewer(SessionReader, ABC):
    """The files may be on another machine, so a worker answers. Only `undo` and `redo` resume a session.

    `to` keeps to the changes of calls after that seq, and `turn` to those of one turn. `paths` are files or
    folders, absolute or relative to the session's folder.
    """

    task_queue: str

    @abstractmethod
    async def command(self, id: str, name: str, args: str = "") -> CommandDone: ...

    async def changes(
        self, id: str, *, to: int | None = None, turn: int | None = None, paths: Sequence[str] = ()
    ) -> Changes:
        """What the agent and its subagents changed, which is what `undo` would take back."""
        selection = Selection(to=to, turn=turn, paths=_checked(paths))
        if (stored := await self._stored(id)) is None:
            return Changes()
        return Changes.model_validate_json(
            await self.blob((await self._look(stored, REVIEW, selection)).whole)
        )

    async def diff(
        self, id: str, *, to: int | None = None, turn: int | None = None, paths: Sequence[str] = ()
    ) -> bytes:
        """The same changes as a git patch, without the user's own edits and without ignored files."""
        changes = await self.changes(id, to=to, turn=turn, paths=paths)
        if changes.patch is None and changes.problem:
            raise PerdureError(changes.problem)
        return await self.blob(changes.patch) if changes.patch else b""

    async def undo(
        self,
        id: str,
        *,
        to: int | None = None,
        turn: int | None = None,
        paths: Sequence[str] = (),
        only: Sequence[str] = (),
        uncertain: bool = False,
        expect: str | None = None,
    ) -> Undone:
        """Take the changes back, keep the user's edits, and tell the agent. Raises while it is at work.

        `only` has the ids of changes or hunks. `uncertain` confirms those that may be someone else's.
        With `expect`, the `fingerprint` of `changes`, it raises `STALE` unless that list still holds.
        """
        flags = [
            ("--to", to),
            ("--turn", turn),
            ("--expect", expect),
            *(("--only", id) for id in _checked(only)),
        ]
        words = [str(word) for pair in flags if pair[1] is not None for word in pair]
        return await self._revert(id, "undo", [*words, *["--uncertain"] * uncertain, "--", *_checked(paths)])

    async def redo(self, id: str) -> Undone:
        """Take back the last undo."""
        return await self._revert(id, "redo", [])

    async def blame(self, path: str | os.PathLike[str], line: int) -> Blame | None:
        """The call that wrote a line of a file, counted from 1, or None if no agent's did."""
        file, found = Path(os.path.realpath(path)), Origin()
        for stored in await self.store.sessions():
            if found.session and stored.updated_at < found.time and stored.status.phase == "closed":
                continue
            if await self._may_have_written(stored, file):
                try:
                    origin = await self._look(stored, BLAME, Line(path=str(file), number=line))
                except NoCheckpoints:
                    continue
                # Of two that claim it, one with evidence outranks one without.
                found = max(found, origin, key=lambda o: (bool(o.session), not o.uncertain, o.time))
        return await self._explained(found) if found.session else None

    async def _may_have_written(self, stored: StoredSession, file: Path) -> bool:
        header = stored.header
        parent = header.origin == "subagent" and await self.store.session(header.parent_session or "")
        if not header.cwd or not stored.status.steps or (parent and parent.header.cwd == header.cwd):
            return False
        opened = await self._opening(stored)
        folders = [header.cwd, *((opened and opened.options.add_dirs) or ())]
        return any(file.is_relative_to(Path(header.cwd, folder).resolve()) for folder in folders)

    async def _explained(self, origin: Origin) -> Blame:
        stored, call = await self.store.session(origin.session or ""), None
        if stored is None:
            return Blame(origin=origin, title="", request="")
        then = await self.store.seek(stored.head, min(origin.seq, stored.head.seq))
        async with aclosing(newest_first(self.store, then)) as events:
            async for event in events:
                match event.body:
                    case ToolCalled() as called:
                        call = call or called
                    case UserMessage() as said if said.source.kind in ("user", "agent"):
                        return Blame(origin=origin, title=stored.status.title, request=said.text, call=call)
        return Blame(origin=origin, title=stored.status.title, request="", call=call)

    async def _opening(self, stored: StoredSession) -> SessionOpened | None:
        async with aclosing(self.store.read(stored.head, start=stored.header.seed_length or 0)) as events:
            async for event in events:
                if isinstance(event.body, SessionOpened):
                    return event.body
        return None

    async def _look(self, stored: StoredSession, effect: Effect[In, Out], request: In) -> Out:
        id, opened = stored.header.id, await self._opening(stored)
        entries = [
            each.id for each in (opened.composition.entries if opened else ()) if each.plugin == "checkpoints"
        ]
        if not entries:
            raise NoCheckpoints(f"{id} keeps no checkpoints: its preset lacks that plugin")
        call = RunEffect(request=request.to_data(), plugin=entries[0], head=stored.head, session=id)
        look, run = (
            Look(effect=effect.name, call=call, workspace=stored.status.workspace),
            await self._runs.latest(id),
        )
        return unpack(effect.returns, await self._runs.look(look, run.task_queue if run else self.task_queue))

    async def _revert(self, id: str, name: str, words: Sequence[str]) -> Undone:
        done = await self.command(id, name, shlex.join(["--blob", *words]))
        if done.kind == "error" or done.text is None:
            raise PerdureError(
                done.text or f"{name} failed", code=STALE if done.text == NOT_AS_SHOWN else None
            )
        return Undone.model_validate_json(await self.blob(done.text))


def _checked(names: Sequence[str]) -> tuple[str, ...]:
    """The letters of one name, or an empty name, could stand for the whole folder."""
    names = [names] if isinstance(names, str) else names
    if not all(names):
        raise SetupError("a path is empty. Give none to take in every file")
    return tuple(names)
