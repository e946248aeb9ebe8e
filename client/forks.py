"""Where a fork is cut, and the part of the client that brings a worktree's work home."""

from abc import ABC
from collections.abc import Sequence
from contextlib import aclosing

from ..core import events as ev
from ..core.errors import PerdureError, SetupError
from ..core.segments import Head
from ..plugins.worktree.records import Merged, consent_to
from ..store.base import Store
from .review import Reviewer
from .sessions import newest_first


async def cut_at(store: Store, head: Head, at: int) -> int:
    """`at`, moved out of a turn in which nothing has been said yet, or to the end of one that is over."""
    async with aclosing(store.read(head, start=at + 1)) as later:
        async for event in later:
            if isinstance(event.body, ev.TurnEnd):
                return event.seq
            if not isinstance(event.body, ev.StepEnd):
                break
    async with aclosing(newest_first(store, await store.seek(head, at))) as earlier:
        async for event in earlier:
            match event.body:
                case ev.TurnStart():
                    return event.seq - 1
                case ev.UserMessage(source=source) if source.kind in ("user", "agent"):
                    break
                case ev.TurnEnd() | ev.AssistantMessage() | ev.SessionConfigured():
                    break
    return at


class WorktreeMerger(Reviewer, ABC):
    async def merge(self, id: str) -> Merged:
        """Bring a worktree's commits and uncommitted work to the folder that it was made from.

        If anything conflicts, nothing changes. Raises while an agent is at work in either.
        """
        return await self._merging(id, "")

    async def remove_worktree(self, id: str, *, discard: Sequence[str] = ()) -> Merged:
        """Remove a merged worktree and its branch. The session goes on in the folder it was made from.

        Raises if work is not merged, or if `discard` is not exactly the `left` of a merge.
        """
        return await self._merging(id, f"remove {consent_to(discard)}")

    async def _merging(self, id: str, args: str) -> Merged:
        opened = None
        if head := await self.head(id):
            async with aclosing(newest_first(self.store, head)) as events:
                opened = await anext(e.body async for e in events if isinstance(e.body, ev.SessionOpened))
        if not (opened and opened.options.worktree):
            raise SetupError(f"{id} has no worktree of its own. It works in {(await self.status(id)).cwd}")
        done = await self.command(id, "merge", f"--blob {args}")
        if done.kind == "error" or done.text is None:
            raise PerdureError(done.text or "the merge failed")
        return Merged.model_validate_json(await self.blob(done.text))
