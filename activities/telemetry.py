"""What a worker says about its work: log lines, metrics and, if they are on, spans.

None of it holds a prompt, a reply, a tool's arguments or its result.
"""

import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING

from structlog.contextvars import bind_contextvars
from temporalio import activity

from ..core.activity_types import Append, Appended, CallModel, RunTool
from ..core.events import SessionHeader, TurnEnd
from ..core.logs import note
from ..core.requests import CallConfig, Reply
from ..core.segments import Head
from ..core.tools import ToolOutput
from .context import Services, session_id
from .heartbeat import heartbeating

if TYPE_CHECKING:
    from .tracing import Tracing

MODEL_SECONDS = "perdure_model_request_seconds"
TOOL_SECONDS = "perdure_tool_call_seconds"
BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)


class Telemetry:
    def __init__(self, services: Services, tracing: "Tracing | None") -> None:
        self._services = services
        self._tracing = tracing

    async def model_call(self, request: CallModel, call: Callable[[], Awaitable[Reply]]) -> Reply:
        where, config = await self._locate(request.head)
        began = time.monotonic()
        with self._tracing.chat(*where, config) if self._tracing else nullcontext() as finish:
            reply = await call()
            if finish:
                finish(reply)
        route = {"provider": config.provider, "model": config.model}
        outcome = reply.failure.code if reply.failure else reply.finish
        usage = reply.usage.to_data() if reply.usage else {}
        _count("perdure_model_requests", "Attempts at a model request", route | {"outcome": outcome})
        for kind, tokens in usage.items():
            labels = route | {"type": kind.removesuffix("_tokens")}
            _count("perdure_tokens", "Tokens, as the provider counted them", labels, tokens)
        seconds = _time(MODEL_SECONDS, "How long a model took to reply", route, began)
        note("model replied", **route, outcome=outcome, seconds=seconds, **usage)
        return reply

    async def tool_call(
        self, name: str, request: RunTool, call: Callable[[], Awaitable[ToolOutput]]
    ) -> ToolOutput:
        where, _ = await self._locate(request.head)
        bind_contextvars(tool=name, call_id=request.call_id)
        began = time.monotonic()
        with self._tracing.tool(*where, name, request.call_id) if self._tracing else nullcontext() as finish:
            output = await call()
            if finish:
                finish(output)
        outcome = output.error.code if output.error else "ok"
        _count("perdure_tool_calls", "Tool calls that ran as activities", {"tool": name, "outcome": outcome})
        seconds = _time(TOOL_SECONDS, "How long a tool took", {"tool": name}, began)
        note("tool returned", outcome=outcome, seconds=seconds)
        return output

    def appended(self, request: Append, head: Appended) -> None:
        for event in request.segment.events:
            if event.type == TurnEnd.event_type and isinstance(end := event.body, TurnEnd):
                _count("perdure_turns", "Turns that ended", {"reason": end.reason.kind})
                if self._tracing:
                    self._tracing.turn_ended(self._services.store, request.header, head, event, end)

    async def _locate(self, head: Head) -> tuple[tuple[SessionHeader, int, int], CallConfig]:
        """The activity is about to fold the log to this head anyway, and then finds it cached."""
        async with heartbeating(), self._services.views.at(session_id(), head) as view:
            state = view.fold.session
            bind_contextvars(turn=state.turn, step=state.step)
            config = view.header.config if view.header else CallConfig()
            return (state.session, state.turn, state.step), config


def _count(name: str, description: str, labels: dict[str, str], amount: int = 1) -> None:
    activity.metric_meter().create_counter(name, description).add(max(amount, 0), labels)


def _time(name: str, description: str, labels: dict[str, str], began: float) -> float:
    seconds = time.monotonic() - began
    activity.metric_meter().create_histogram_float(name, description).record(seconds, labels)
    return round(seconds, 3)
