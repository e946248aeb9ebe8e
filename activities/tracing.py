"""OpenTelemetry spans in the GenAI conventions. It is imported only when tracing is on.

A turn is one trace. Its work is spread over workers, so each derives the ids of the trace and of
its root span from the session and the turn, and nothing has to travel through history.
"""

import asyncio
import hashlib
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanContext, SpanKind, StatusCode, TraceFlags, TracerProvider

from ..core.errors import PerdureError
from ..core.events import Event, SessionHeader, TurnEnd, TurnStart
from ..core.requests import CallConfig, Reply
from ..core.segments import Head
from ..core.tools import ToolOutput
from ..store.base import Store

ROOT: ContextVar[SpanContext | None] = ContextVar("perdure_root_span", default=None)
"""The ids that the span being started must get, for a provider whose id generator reads this."""

_FINISH = {"tool-calls": "tool_call", "max-tokens": "length"}


class Tracing:
    def __init__(self, provider: TracerProvider, *, samples: Callable[[int], bool] | None = None) -> None:
        """`samples` says which trace ids are kept, for a provider that takes ids from `ROOT`.

        Without it there are no spans for turns, and the others join whichever trace is current.
        """
        self._tracer = provider.get_tracer("perdure")
        self._samples = samples
        self._ending: set[asyncio.Task[None]] = set()

    @contextmanager
    def chat(
        self, session: SessionHeader, turn: int, step: int, config: CallConfig
    ) -> Generator[Callable[[Reply], None]]:
        attributes = {
            "gen_ai.provider.name": config.provider,
            "gen_ai.request.model": config.model,
            "gen_ai.request.max_tokens": config.max_tokens,
            "gen_ai.request.temperature": config.temperature,
            "perdure.step": step,
        }
        with self._span("chat", config.model, SpanKind.CLIENT, session, turn, attributes) as span:
            yield lambda reply: _describe_reply(span, reply)

    @contextmanager
    def tool(
        self, session: SessionHeader, turn: int, step: int, name: str, call_id: str
    ) -> Generator[Callable[[ToolOutput], None]]:
        attributes = {
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call_id,
            "gen_ai.tool.type": "function",
            "perdure.step": step,
        }
        with self._span("execute_tool", name, SpanKind.INTERNAL, session, turn, attributes) as span:
            yield lambda output: _fail(span, output.error.code) if output.error else None

    def turn_ended(
        self, store: Store, session: SessionHeader, head: Head, event: Event, end: TurnEnd
    ) -> None:
        """In the background, since finding the turn's start must not hold up the append."""
        if (root := self._root(session, end.turn)) and root.trace_flags.sampled:
            task = asyncio.create_task(self._close_trace(store, session, head, event, end, root))
            self._ending.add(task)
            task.add_done_callback(self._ending.discard)

    async def _close_trace(
        self, store: Store, session: SessionHeader, head: Head, event: Event, end: TurnEnd, root: SpanContext
    ) -> None:
        began, agent = await _start_of_turn(store, head, event), session.agent_preset or "agent"
        ROOT.set(root)
        span = self._tracer.start_span(
            f"invoke_agent {agent}",
            Context(),
            attributes=_common("invoke_agent", session, end.turn)
            | {"gen_ai.agent.name": agent, "perdure.end_reason": end.reason.kind},
            start_time=began * 1_000_000,
        )
        if end.reason.failure:
            _fail(span, end.reason.failure.code)
        span.end(event.time * 1_000_000)

    @contextmanager
    def _span(
        self, operation: str, of: str, kind: SpanKind, session: SessionHeader, turn: int, more: dict[str, Any]
    ) -> Generator[Span]:
        root = self._root(session, turn)
        with self._tracer.start_as_current_span(
            f"{operation} {of}",
            trace.set_span_in_context(trace.NonRecordingSpan(root)) if root else None,
            kind,
            _common(operation, session, turn) | _given(more),
            # An exception's text may quote a prompt or a result.
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield span
            except Exception as error:
                _fail(span, error.code if isinstance(error, PerdureError) else type(error).__name__)
                raise

    def _root(self, session: SessionHeader, turn: int) -> SpanContext | None:
        if self._samples is None:
            return None
        digest = hashlib.sha256(f"{session.id}/{session.created_at}/{turn}".encode()).digest()
        trace_id, span_id = int.from_bytes(digest[:16]), int.from_bytes(digest[16:24])
        flags = TraceFlags(TraceFlags.SAMPLED if self._samples(trace_id) else TraceFlags.DEFAULT)
        return SpanContext(trace_id, span_id, is_remote=True, trace_flags=flags)


def _common(operation: str, session: SessionHeader, turn: int) -> dict[str, Any]:
    return {"gen_ai.operation.name": operation, "gen_ai.conversation.id": session.id, "perdure.turn": turn}


def _given(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _describe_reply(span: Span, reply: Reply) -> None:
    span.set_attribute("gen_ai.response.finish_reasons", [_FINISH.get(reply.finish, reply.finish)])
    if usage := reply.usage:
        tokens = {
            "gen_ai.usage.input_tokens": usage.total_tokens - usage.output_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        }
        span.set_attributes(_given(tokens))
    if reply.failure:
        _fail(span, reply.failure.code)


def _fail(span: Span, code: str) -> None:
    span.set_attribute("error.type", code)
    span.set_status(StatusCode.ERROR)


async def _start_of_turn(store: Store, head: Head, end: Event) -> int:
    """Read back in growing windows, so that the cost is that of the turn and not of the session."""
    stop, window = end.seq, 32
    with suppress(PerdureError):
        while stop > 0:
            events = store.read(head, start=max(stop - window, 0), stop=stop)
            if times := [event.time async for event in events if event.type == TurnStart.event_type]:
                return times[-1]
            stop, window = stop - window, window * 2
    return end.time
