"""The part of the client that compares several attempts at one task."""

from abc import ABC, abstractmethod
from contextlib import aclosing
from typing import Any

from ..core import events as ev
from ..core.activity_types import pack
from ..core.errors import PerdureError, SetupError
from ..plugins.attempts.records import SIGNAL, Attempt, Compare, Comparison, Evidence, Started, comparison_in
from .content import new_id
from .errors import NotAnswered
from .review import Reviewer


class Comparer(Reviewer, ABC):
    @abstractmethod
    async def _deliver(self, id: str, signal: str, *args: Any, once: bool = False) -> None: ...

    async def compare(self, id: str, request: Compare) -> None:
        """Have forks of a session that is at rest try one task. It returns once they are on their way.

        `wait` waits for the outcome, which `comparison` gives. Use `compose` for a prompt with images.
        """
        request, before = request.replace(id=request.id or new_id("a-")), await self.head(id)
        await self._deliver(id, SIGNAL, pack(request))
        async with aclosing(self.follow(id, start=before or 0, until_idle=True)) as updates:
            async for update in updates:
                match update.body if isinstance(update, ev.Event) else None:
                    case Started(request=Compare(id=request.id)):
                        return
                    case ev.SignalRejected(message_id=request.id, reason=reason):
                        raise SetupError(await self._explained_refusal(id, reason))
        if not ((found := comparison_in(await self.status(id))) and found.id == request.id):
            raise NotAnswered(f"the run of {id} ended before the attempts began", code="RUN_ENDED")

    async def comparison(self, id: str) -> Comparison:
        """The session's latest, as it stands."""
        if (found := comparison_in(await self.status(id))) is None:
            raise SetupError(f"{id} has no attempts. Start some: perdure run --id {id} --attempts 3 TASK")
        return found

    async def pick(self, id: str, number: int | None) -> Comparison:
        """Apply one attempt's work, or with None no work, remove the others, and wait for that.

        If the work conflicts with the folder, nothing changes and the stage is `undecided`.
        """
        await self.comparison(id)
        done = await self.command(id, "attempts", "discard" if number is None else f"pick {number}")
        if done.kind == "error":
            raise PerdureError(done.text or "the attempt could not be picked")
        await self.wait(id)
        return await self.comparison(id)

    async def evidence(self, attempt: Attempt) -> Evidence:
        """An attempt's diff and the output of its check, also once it has been removed."""
        blob = attempt.verdict and attempt.verdict.evidence
        return Evidence.model_validate_json(await self.blob(blob)) if blob else Evidence()

    async def _explained_refusal(self, id: str, reason: str) -> str:
        if any(command.name == "attempts" for command in (await self.status(id)).commands):
            return reason
        return (
            f"{id} lacks the plugin `attempts`. If its preset lists that by now, run `perdure close {id}` "
            "and try again"
        )
