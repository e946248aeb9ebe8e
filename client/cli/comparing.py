"""Attending to a comparison: the attempts' progress and questions, and the choice at the end."""

import asyncio
from contextlib import aclosing

from ...core import events as ev
from ...core.errors import PerdureError, SetupError
from ...core.options import Options
from ...core.records import one_line
from ...core.segments import Head
from ...plugins.attempts.records import Attempt, Compare, Comparison, Staged
from ..descriptions import load_records
from ..display import Display
from ..items import Call
from . import questions, scoreboard
from .attending import Attending
from .describe import describe_spending
from .exits import ExitCode, code_of
from .lines import lines_of
from .terminal import is_interactive, note, say

_POLL_SECONDS = 0.1


class Referee(Attending[Comparison]):
    _asked = False

    async def run(self, request: Compare, options: Options) -> ExitCode:
        self._claimed = True
        return await self._report(await self._attend(self._start(request, options)), quiet=self._json)

    async def watch(self, *, quiet: bool) -> ExitCode:
        """For a comparison that this command did not start, so that Ctrl-C only leaves."""
        self._interrupted = True
        load_records()
        outcome = await self._attend(self._follow(await self._client.head(self._id), asks=False))
        return await self._report(outcome, quiet=quiet)

    async def _withdraw(self) -> None:
        if (await self._client.comparison(self._id)).busy:
            await self._client.cancel(self._id)
        else:
            self._finish(None)

    async def _start(self, request: Compare, options: Options) -> None:
        before = await self._client.head(self._id)
        await self._client.start(id=self._id, options=options)
        await self._client.compare(self._id, request)
        self._accepted.set()
        self._greet()
        await self._follow(before, asks=is_interactive() and not self._json)

    async def _follow(self, after: Head | None, *, asks: bool) -> None:
        for attempt in (await self._client.comparison(self._id)).attempts:
            if not attempt.ending:
                self._spawn(self._follow_attempt(attempt))
        async with aclosing(self._client.follow(self._id, start=after or 0, until_idle=True)) as updates:
            async for update in updates:
                # The outcome is told after the table.
                if self._json or not (isinstance(update, ev.Event) and isinstance(update.body, Staged)):
                    self._show(update)
        comparison = await self._client.comparison(self._id)
        while asks and comparison.stage == "undecided" and not self._interrupted:
            if (decided := await self._ask(comparison)) is None:
                break
            comparison = decided
        self._finish(comparison)

    async def _follow_attempt(self, attempt: Attempt) -> None:
        id, display = attempt.session, Display()
        while (stored := await self._client.store.session(id)) is None:
            await asyncio.sleep(_POLL_SECONDS)
        start = stored.header.seed_length or 0 if self._claimed else stored.head
        if not self._claimed:
            self._open |= {(id, question.id): question for question in stored.status.questions}
        try:
            async with aclosing(self._client.follow(id, start=start, until_idle=True)) as updates:
                async for update in updates:
                    self._track(id, update)
                    for item in display.take(update) if isinstance(update, ev.Event) else ():
                        if isinstance(item, Call) and not (item.ended or self._keyboard.locked()):
                            self._progress.line(
                                f"{attempt.number} {one_line(lines_of(item) or '', 200)}", "cyan"
                            )
        except PerdureError:
            return  # It failed or was removed, which the comparison tells.

    async def _ask(self, comparison: Comparison) -> Comparison | None:
        """None if the user puts it off."""
        count, best = len(comparison.attempts), None if comparison.problem else comparison.best
        self._asked = True
        default = str(best.number) if best else "later"
        with self._progress.hidden():
            scoreboard.show_table(comparison, note)
            note(comparison.summary())
            while True:
                try:
                    reply = await questions.read_line(
                        f"Apply 1 to {count}, `show N`, `discard` or `later`? [{default}] "
                    )
                except EOFError:
                    return None
                match (reply or default).casefold().split():
                    case [number] if number in map(str, range(1, count + 1)):
                        return await self._client.pick(self._id, int(number))
                    case ["show" | "s", number] if number in map(str, range(1, count + 1)):
                        attempt = comparison.attempts[int(number) - 1]
                        scoreboard.show_attempt(attempt, await self._client.evidence(attempt))
                    case ["discard"]:
                        return await self._client.pick(self._id, None)
                    case ["later" | "l"]:
                        return None

    async def _report(self, comparison: Comparison | None, *, quiet: bool) -> ExitCode:
        if comparison is None:
            note(f"Left before the attempts were settled; see `perdure attempts {self._id}`.", color="yellow")
            return ExitCode.CANCELLED
        if comparison.stage == "failed":
            raise SetupError(comparison.problem or comparison.summary())
        if not self._asked:
            scoreboard.show_table(comparison, note)
        if (winner := comparison.winner) and winner.ending and winner.ending.answer and not quiet:
            kept = await self._client.head(winner.session) and await self._client.last_answer(winner.session)
            say((kept or winner.ending.answer).removesuffix("\n"))
        note(comparison.summary(), color=None if winner else "yellow")
        scoreboard.advise(self._id, comparison, kept=bool(winner and await self._client.head(winner.session)))
        note(describe_spending(await self._client.status(self._id)), color="dim")
        return _code_of(comparison)


def _code_of(comparison: Comparison) -> ExitCode:
    """Where one cause stopped every attempt, the code is that of the cause."""
    if comparison.stage == "applied":
        return ExitCode.OK
    if comparison.halted and not comparison.by_person:
        return ExitCode.CANCELLED
    codes = {code_of(each.ending.reason) for each in comparison.attempts if each.ending}
    return codes.pop() if len(codes) == 1 and ExitCode.OK not in codes else ExitCode.OTHER
