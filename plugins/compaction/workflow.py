"""Keeps the conversation within the context window, by pruning results and summarising the oldest part."""

from collections.abc import Sequence
from itertools import islice

from ...plugin import (
    MIN_ROOM,
    PASSING_FAILURES,
    Aside,
    Failure,
    Message,
    ModelError,
    Node,
    PerdureError,
    Plugin,
    Reply,
    RetryPolicy,
    Text,
    command,
    estimate_tokens,
    excerpt,
    explain,
    fair_share,
    history_tokens,
    hook,
    hooks,
    room_within,
    tokens_of,
)
from ...plugin import events as ev
from . import records
from .cuts import MIN_MESSAGE, Cuts
from .records import Compactions, Config, Trigger

ASSUMED_WINDOW = 128_000
"""What compaction aims for when the window is unknown. An overflow then corrects it downward."""
LARGEST_WINDOW = 2_000_000
PRUNINGS_AT_ONCE = 20
"""Each may carry 64 KiB of meta, and an activity's result must stay under 2 MB."""
MIN_QUOTE_BYTES = 300


class Compaction(Plugin):
    config: Config
    state: Compactions

    @command("compact")
    async def compact(self, _: str) -> str:
        """Replace the older part of the conversation with a summary."""
        agent = self.agent
        if agent.phase == "running":
            agent.log.emit(records.CompactionRequested())
            return "The conversation will be compacted after this step."
        before = agent.state.context_tokens
        changed, error = await agent.run_maintenance(lambda _: self._compact("manual"))
        if error:
            raise PerdureError(f"compaction failed: {error}")
        if not changed:
            return "There is nothing to compact."
        return f"Compacted the conversation from {before:,} tokens to {agent.state.context_tokens:,}."

    @hook(hooks.PRE_STEP)
    async def before_step(self, step: hooks.PreStep, next: hooks.Next[hooks.Decision]) -> hooks.Decision:
        if step.messages or step.owed:
            incoming = sum(map(estimate_tokens, step.messages))
            if self.state.requested:
                await self._compact("manual")
            elif self._pressed(incoming):
                await self._compact("pressure", incoming=incoming)
        return await next()

    @hook(hooks.TURN_STOPPING)
    async def before_rest(self, _: int) -> None:
        if self.state.requested:
            await self._compact("manual")

    @hook(hooks.REQUEST_ERROR)
    async def on_overflow(self, error: hooks.RequestError, next: hooks.Next[str | None]) -> str | None:
        agent, window = self.agent, self.agent.state.context_window or LARGEST_WINDOW
        # A server may hang up on a request that is far too long, without saying why.
        hung_up = error.failure.code == "TRANSPORT" and agent.state.context_tokens > window
        if (hung_up or _too_long(error.failure)) and self.state.overflows < self.config.overflow_retries:
            changed, _ = await self._compact("overflow", policy=error.policy)
            if changed:
                for message in agent.prompt.runtime_context():
                    agent.log.emit(ev.UserMessage.wrap(agent.log.fit(message)))
                return "retry"
        return await next()

    @property
    def _limit(self) -> int:
        """The largest request that leaves room for the reply."""
        window, header = self.agent.state.context_window or ASSUMED_WINDOW, self.agent.state.header
        reply = min((header and header.config.max_tokens) or 0, window // 2)
        return min(int(window * self.config.threshold), window - reply)

    def _pressed(self, incoming: int) -> bool:
        """What the last compaction could not shrink is left alone until the conversation has grown."""
        window, tokens = self.agent.state.context_window, self.agent.state.context_tokens + incoming
        if window is None or self.agent.state.header is None:
            return False
        return tokens > self._limit and tokens > self.state.left + window // 20

    def _cuts(self, trigger: Trigger) -> Cuts:
        state, config = self.agent.state, self.config
        room = room_within(state, self._limit)
        if trigger == "overflow":
            # The provider has just refused this much, whatever the window was thought to be.
            share = 0.75 if self.state.overflows <= 1 else 0.4
            room = max(min(room, int(history_tokens(state) * share)), MIN_ROOM)
        spared = int((self.agent.state.context_window or 0) * config.keep) if trigger == "pressure" else 0
        keep = min(spared, room // 3, history_tokens(state) // 3)
        return Cuts(state, room, keep, summary=min(config.max_summary_tokens, max(room // 4, 200)))

    async def _compact(
        self, trigger: Trigger, *, incoming: int = 0, policy: RetryPolicy | None = None
    ) -> tuple[bool, str | None]:
        """Returns whether the surface changed, and what went wrong. Raises only if it is cancelled."""
        agent, state, error = self.agent, self.agent.state, None
        before = state.surface_tokens
        agent.log.emit(records.CompactionStart(trigger=trigger, tokens=state.context_tokens))
        try:
            if state.header:
                await self._shrink(trigger, self._cuts(trigger), incoming, policy)
        except Exception as failure:
            error = explain(failure)
        if agent.scope.cancelled:
            agent.log.emit(records.CompactionEnd(error="it was cancelled"))
            agent.scope.check()
        agent.log.emit(records.CompactionEnd(tokens=state.context_tokens, error=error))
        return state.surface_tokens < before, error

    async def _shrink(self, trigger: Trigger, cuts: Cuts, incoming: int, policy: RetryPolicy | None) -> None:
        state = self.agent.state

        def crowded() -> bool:
            reported = trigger == "pressure" and state.context_tokens + incoming > self._limit
            return reported or history_tokens(state) + incoming > cuts.room

        await self._prune(cuts)
        if trigger == "manual" or crowded():
            await self._summarise(cuts, cuts.oldest(), policy)
        # A second summary helps only if it takes in more than the first.
        if crowded() and len(older := cuts.oldest()) > 1 and tokens_of(older) > cuts.summary:
            await self._summarise(cuts, older, policy)

    async def _prune(self, cuts: Cuts) -> None:
        log, config = self.agent.log, self.config
        sizes = iter(cuts.prunings(config.prune_over // 4 + 12, config.prune_to // 4).items())
        while batch := dict(islice(sizes, PRUNINGS_AT_ONCE)):
            pruned = await self.run(records.PRUNE, records.Prune(sizes=batch), scope=self.agent.scope)
            for seq, body in (*pruned.results.items(), *pruned.messages.items()):
                log.emit(body, replace=ev.Replace(start=seq, end=seq), cites=(seq,))
            if any(message.source.kind == "user" for message in pruned.messages.values()):
                text = (
                    "A message is too long for the context window, so the model sees only its start and end."
                )
                log.emit(ev.Notice(source=self.entry.id, text=text))

    async def _summarise(self, cuts: Cuts, older: Sequence[Node], policy: RetryPolicy | None) -> None:
        if tokens_of(older) < MIN_MESSAGE:
            return
        log, reply = self.agent.log, await self._get_summary(cuts, older, policy)
        summary = tuple(block for block in reply.content if isinstance(block, Text))
        message = self.message(self.text("summary"))
        message = message.replace(content=(*message.content, Text(text="\n\n"), *summary))
        if estimate_tokens(message) >= tokens_of(older):
            raise PerdureError("the summary is no shorter than what it would replace")
        quotes = self._quotes(older, min(cuts.quotes, (tokens_of(older) - estimate_tokens(message)) // 2))
        log.emit(records.CompactionSummary(content=summary))
        log.emit(
            ev.UserMessage.wrap(log.fit(_joined(message, quotes))),
            replace=ev.Replace(start=older[0].seq, end=older[-1].seq),
            cites=tuple(node.seq for node in older),
        )

    def _quotes(self, older: Sequence[Node], tokens: int) -> str:
        """The user's own words that leave the surface, or left it earlier."""
        staying = {node.seq for node in self.agent.state.nodes[1 + len(older) :]}
        texts = [text for seq, text in self.state.requests if seq not in staying]
        share = max(fair_share([len(text.encode()) for text in texts], tokens * 4), MIN_QUOTE_BYTES)
        quoted = "\n".join(f"<user-message>\n{excerpt(text, share)}\n</user-message>" for text in texts)
        return f"\n\n{self.text('quotes', messages=quoted)}" if texts else ""

    async def _get_summary(self, cuts: Cuts, older: Sequence[Node], policy: RetryPolicy | None) -> Message:
        """Ask on the conversation's cached prefix. Failing that, ask on ever shorter transcripts."""
        state, last = self.agent.state, older[-1].seq
        ask = self.message(self.text("instruction", words=cuts.summary // 2))
        aside = Aside(through_seq=last, instruction=ask, max_tokens=cuts.summary)
        room = room_within(state, (state.context_window or LARGEST_WINDOW) - cuts.summary)
        if tokens_of(older) <= room - estimate_tokens(ask):
            reply = await self._ask(aside, policy)
            if not (_too_long(reply.failure) or reply.message.tool_calls):
                return _summary_in(reply)
        tokens = min(cuts.room, tokens_of(older))
        while True:
            request = records.Transcribe(through_seq=last, tokens=tokens)
            transcript = await self.run(records.TRANSCRIBE, request, scope=self.agent.scope)
            lead = Text(text=f"{self.text('transcript')}\n\n")
            told = ask.replace(content=(lead, transcript.text, Text(text=f"\n\n{ask.text}")))
            reply = await self._ask(aside.replace(through_seq=state.nodes[0].seq, instruction=told), policy)
            if not _too_long(reply.failure) or (tokens := tokens // 2) < MIN_MESSAGE:
                return _summary_in(reply)

    async def _ask(self, aside: Aside, policy: RetryPolicy | None) -> Reply:
        """With the route's policy, the turn cannot go on without a summary, so an outage is waited out."""
        agent, attempt, waited_ms = self.agent, 0, 0
        patience_ms = policy.outage_ms if policy else 0
        timing = policy or RetryPolicy(max_retry_after_ms=60_000)
        while True:
            reply = await agent.call_model(aside, summary="summary")
            if usage := reply.usage:
                agent.log.emit(
                    ev.UsageAdded(source=self.entry.id, usage=usage, cost=agent.state.price_of(usage))
                )
            agent.scope.check()
            failure = reply.failure
            if failure is None or reply.fatal or failure.code not in {*PASSING_FAILURES, "EMPTY_RESPONSE"}:
                return reply
            backoff_ms = min(timing.initial_delay_ms * 2**attempt, timing.max_delay_ms)
            delay_ms = failure.provider_retry_after_ms or backoff_ms
            outage = failure.code in PASSING_FAILURES and waited_ms < patience_ms
            if delay_ms > timing.max_retry_after_ms or not (outage or attempt < self.config.summary_retries):
                return reply
            await agent.scope.sleep(delay_ms / 1000, summary="before asking for the summary again")
            attempt, waited_ms = attempt + 1, waited_ms + max(delay_ms, 1000)


def _too_long(failure: Failure | None) -> bool:
    return failure is not None and (failure.code == "CONTEXT_WINDOW_EXCEEDED" or failure.status == 413)


def _summary_in(reply: Reply) -> Message:
    """A summary that the cap cut off is kept: it starts with what matters most."""
    if reply.failure:
        raise ModelError(reply.failure)
    if reply.message.tool_calls or not reply.message.text.strip():
        raise PerdureError("the model wrote no summary")
    return reply.message


def _joined(message: Message, ending: str) -> Message:
    """One block of text, unless the summary is so large that it is kept in the store."""
    if any(isinstance(block, Text) and block.blob for block in message.content):
        return message.replace(content=(*message.content, *([Text(text=ending)] if ending else [])))
    return message.replace(content=(Text(text=message.text + ending),))
