"""`/rewind`: choosing a message, and what goes back with it."""

from collections.abc import Awaitable, Callable

from ...core.errors import PerdureError
from ...core.events import Question
from ...core.records import shorten
from ...plugins.rewind.records import Rewound as RewoundTo
from ..agents import AgentClient
from ..rewinding import RewindPoint, Rewound, Scope

Choose = Callable[[Question], Awaitable[str | None]]
"""Asks the user. None if they back out."""

_OFFERED = 9
_SCOPES: dict[str, Scope] = {
    "Both the conversation and the files": "both",
    "Conversation only": "conversation",
    "Files only": "files",
}


async def rewind(client: AgentClient, id: str, args: str, choose: Choose, *, undoes: bool) -> Rewound | None:
    """`args` is empty, or the seq of a message. `undoes` says that the session keeps checkpoints."""
    if (point := await _point(await client.rewind_points(id), id, args, choose)) is None:
        return None
    preview = await client.preview_rewind(id, to=point.seq) if undoes else None
    files = bool(preview and (preview.changes.files or preview.changes.git))
    detail = (
        preview.changes.summary()
        if preview and (files or preview.changes.lost)
        else "There are no changes to files to take back."
    )
    if preview and preview.caveat:
        detail += f"\nThis may not be all: {preview.caveat}."
    choices = tuple(label for label, scope in _SCOPES.items() if files or scope == "conversation")
    title = f"Go back to before “{shorten(point.gist, 60)}”? Esc cancels."
    if not (
        label := await choose(Question(id="rewind", kind="own", title=title, detail=detail, choices=choices))
    ):
        return None
    expect = preview.fingerprint if preview else None
    return await client.rewind(id, to=point.seq, scope=_SCOPES[label], expect=expect)


async def dropped_since(client: AgentClient, id: str, start: int) -> set[int]:
    """The seqs, from `start` on, of what rewinds have taken out of the conversation."""
    dropped: set[int] = set()
    async for event in client.read(id, start=start):
        if isinstance(event.body, RewoundTo):
            dropped.update(range(max(start, event.body.to), event.seq))
    return dropped


async def _point(points: list[RewindPoint], id: str, args: str, choose: Choose) -> RewindPoint | None:
    if args:
        if named := next((point for point in points if str(point.seq) == args.strip()), None):
            return named
        raise PerdureError(f"That is no message to go back to. `perdure rewind {id}` lists their seqs.")
    if not points:
        raise PerdureError("There is no message of yours to go back to.")
    offered = {f"{shorten(point.gist, 70)}  (seq {point.seq})": point for point in points[::-1][:_OFFERED]}
    more = (
        f"For an earlier one: /rewind SEQ. `perdure rewind {id}` lists them." if points[_OFFERED:] else None
    )
    title = "Rewind to which message? The latest is first, and Esc cancels."
    label = await choose(Question(id="rewind", kind="own", title=title, detail=more, choices=tuple(offered)))
    return offered[label] if label else None
