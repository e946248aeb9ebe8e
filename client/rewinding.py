"""The part of the client that goes back to one of the user's messages."""

import asyncio
import time
from abc import ABC
from typing import Literal

from ..core import events as ev
from ..core.errors import PerdureError, SetupError
from ..core.messages import Message
from ..core.records import Record, one_line
from ..plugins.checkpoints.records import Changes, Undone
from .items import text_in
from .review import Reviewer

Scope = Literal["both", "conversation", "files"]

_SETTLING_SECONDS = 1
"""An agent is busy for a moment after a turn. One that stays so has a subagent at work, or the like."""


class RewindPoint(Record):
    """A message of the user's that no rewind has dropped."""

    seq: int
    gist: str
    node: int | None
    """The seq under which the model sees it. None once a summary has taken its place."""


class RewindPreview(Record):
    changes: Changes
    """What rewinding the files would take back."""
    fingerprint: str
    caveat: str | None = None


class Rewound(Record):
    message: Message
    """In full, to be edited and sent again."""
    undone: Undone | None = None
    complete: bool = True
    """False if some files could not be taken back."""


class Rewinder(Reviewer, ABC):
    async def rewind_points(self, id: str) -> list[RewindPoint]:
        """The user's messages, oldest first."""
        points: list[RewindPoint] = []
        async for event in self.read(id):
            body = event.body if event.type == ev.UserMessage.event_type else None
            if not isinstance(body, ev.UserMessage):
                continue
            if event.surface_op != "append":
                points = _after_replacement(points, event, body)
            elif body.source.kind == "user":
                gist = one_line(text_in(body.content), 200)
                points.append(RewindPoint(seq=event.seq, gist=gist, node=event.seq))
        return points

    async def preview_rewind(self, id: str, *, to: int) -> RewindPreview:
        """The changes to files since the message with the seq `to`."""
        await self._point(id, to)
        changes, stored = await self.changes(id, to=to), await self.store.session(id)
        inherited = stored and to < (stored.header.seed_length or 0)
        caveat = "changes from before the fork are not taken back" if inherited else None
        return RewindPreview(changes=changes, fingerprint=changes.fingerprint, caveat=caveat)

    async def rewind(self, id: str, *, to: int, scope: Scope = "both", expect: str | None = None) -> Rewound:
        """Go back to just before the message with the seq `to`, and return it. Raises while at work.

        With a preview's fingerprint as `expect`, it raises `STALE` if other files would be taken back.
        """
        if scope not in ("both", "conversation", "files"):
            raise SetupError(f"the scope is both, conversation or files, and not {scope!r}")
        point, [event] = await self._point(id, to), await self.events(id, start=to, limit=1)
        assert event.message is not None
        rewound = Rewound(message=await self.in_full(Message(**dict(event.message))))
        await self._require_rewindable(id, point, scope)
        if scope != "conversation":
            undone = await self.undo(id, to=to, expect=expect)
            rewound = rewound.replace(undone=undone, complete=undone.complete)
        if scope != "files":
            done = await self.command(id, "rewind", f"{to} {point.node}")
            if done.kind == "error":
                half = "the files were taken back, but not the conversation: " if rewound.undone else ""
                raise PerdureError(f"{half}{done.text}")
        return rewound

    async def _point(self, id: str, seq: int) -> RewindPoint:
        for point in await self.rewind_points(id):
            if point.seq == seq:
                return point
        raise SetupError(
            f"event {seq} is no message of yours to go back to. `perdure rewind {id}` lists them"
        )

    async def _require_rewindable(self, id: str, point: RewindPoint, scope: Scope) -> None:
        """Before any file is touched."""
        deadline = time.monotonic() + _SETTLING_SECONDS
        while (status := await self.status(id)).busy and status.phase != "running":
            if time.monotonic() > deadline:
                break
            await asyncio.sleep(0.1)
        if status.busy and status.stalled:
            raise PerdureError(status.stalled)
        if status.busy:
            raise PerdureError("the agent is at work. Wait for it, or cancel it first", code="BUSY")
        if scope == "files":
            return
        if point.node is None:
            raise PerdureError(
                "that message has been summarised, so the conversation cannot go back to it. "
                f"A fork can: perdure fork {id} --at {point.seq - 1}",
                code="SUMMARISED",
            )
        if status.phase != "closed" and all(command.name != "rewind" for command in status.commands):
            raise PerdureError(
                f"this session lacks the plugin `rewind`. If its preset has it: perdure recover {id}"
            )


def _after_replacement(points: list[RewindPoint], event: ev.Event, by: Message) -> list[RewindPoint]:
    """A message is replaced by a shortened copy of itself, by a summary, or by a rewind's note."""
    hidden = set(event.source_event_seqs or ())
    if (by.source.kind, by.source.name) == ("plugin", "rewind"):
        return [point for point in points if point.node not in hidden]
    node = event.seq if by.source.kind == "user" else None
    return [point.replace(node=node) if point.node in hidden else point for point in points]
