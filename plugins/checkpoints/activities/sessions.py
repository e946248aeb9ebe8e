"""Which checkpoints a session uses. A subagent in its parent's folder shares the parent's."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from ....activities.workspace.folders import SessionFolder
from ....core.events import SessionHeader
from ....store.base import Store
from ..records import Config
from .journal import Place
from .shadow import Shadow

T = TypeVar("T")

_threads = ThreadPoolExecutor(32, "checkpoints")
"""A first checkpoint takes seconds, so it must not hold one of the few threads that store calls share."""


async def open_shadow(
    store: Store, header: SessionHeader, workspace: str | None, limits: Config
) -> tuple[Shadow, dict[str, Place]]:
    """Also where each of the sessions above this one now is."""
    above: dict[str, Place] = {}
    while header.origin == "subagent" and header.parent_session and header.parent_session not in above:
        parent = await store.session(header.parent_session)
        if parent is None or (parent.header.cwd, parent.status.workspace) != (header.cwd, workspace):
            break
        header = parent.header
        above[header.id] = Place(seq=parent.head.seq, turn=parent.status.turn, step=parent.status.step)
    # The time tells it from a deleted session of the same id whose folder has not been swept yet.
    folder = SessionFolder.of(header.id).path / f"checkpoints-{header.created_at}"
    return Shadow(folder, Path(header.cwd or Path.cwd()), limits), above


async def see_through(work: Callable[[], T]) -> T:
    """Run it in a thread. A cancel takes effect only once it is over."""
    future = asyncio.get_running_loop().run_in_executor(_threads, work)
    try:
        return await asyncio.shield(future)
    finally:
        if not future.done():
            await asyncio.wait([future])
