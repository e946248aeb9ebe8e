"""What an agent says about itself: to `status`, and in the Temporal UI."""

import textwrap
from collections.abc import Callable
from itertools import islice
from typing import Any, TypeVar

from ..core.logs import warn
from ..core.messages import text_of
from ..core.records import shorten
from ..core.tools import parse_arguments, summarize_call
from ..core.wire import AgentResult, Queued, RunningCall, Status
from .agent import Agent
from .guard import invoke_now
from .plugin import Plugin

T = TypeVar("T")


def is_working(agent: Agent) -> bool:
    """Whether anything is under way that needs no new input."""
    if agent.phase != "idle" or agent.tasks.holds or agent.signals.waiting:
        return True
    return any(_ask(method) for _, method in _overridden(agent, "busy"))


def status_of(agent: Agent) -> Status:
    state, context = agent.state, agent.state.context
    closed = state.last_type == "session/closed"
    queued = (
        Queued(id=message.id, target=target, source=message.source.kind, text=shorten(message.text, 500))
        for target, messages in state.inbox.items()
        for message in messages
    )
    reports = {id: _ask(report) for id, report in _overridden(agent, "report")}
    return Status(
        id=agent.id,
        status="running" if agent.phase == "running" else "idle",
        phase="closed" if closed else agent.phase,
        busy=not closed and (is_working(agent) or agent.driver.disposed),
        stalled=agent.log.stalled,
        title=state.title,
        cwd=state.session.cwd,
        workspace=state.options.workspace,
        model=context.model if context and not state.model_changed else state.options.model,
        preset=state.composition.preset,
        base_url=state.options.base_url,
        effort=state.options.effort,
        permission=state.options.permission,
        turn=state.turn,
        step=state.step,
        inbox=tuple(islice(queued, 100)),
        queued=len(agent.inbox),
        running_calls=_running_calls(agent),
        questions=tuple(state.questions.values()),
        steps=state.steps,
        usage=state.usage,
        cost=state.cost,
        context_tokens=state.context_tokens,
        context_window=context.context_window if context else None,
        head=agent.log.head,
        last_answer=text_of(state.answer),
        last_reason=state.last_reason,
        commands=agent.commands.known,
        plugins={id: report for id, report in reports.items() if report is not None},
    )


def result_of(agent: Agent) -> AgentResult:
    state = agent.state
    return AgentResult(
        answer=text_of(state.answer),
        answer_blobs=tuple(text.blob for text in state.answer if text.blob) or None,
        reason=state.last_reason,
        usage=state.usage,
        cost=state.cost,
        steps=state.steps,
    )


def details_of(agent: Agent, status: Status) -> str:
    """Markdown for the Temporal UI. Whatever a person, model or tool wrote goes in a code block."""
    where = f", turn {status.turn}, step {status.step}" if status.turn else ""
    ending = f" ({status.last_reason.kind})" if status.last_reason and status.status == "idle" else ""
    sections = {
        "Waiting for a person": "\n".join(question.title for question in status.questions),
        "Running": "\n".join(call.summary for call in status.running_calls),
        **{id.capitalize(): _ask(describe) for id, describe in _overridden(agent, "describe")},
        "Last answer": status.last_answer,
    }
    parts = [f"**{status.phase.capitalize()}**{where}{ending} · {status.usage.total_tokens:,} tokens"]
    for title, text in sections.items():
        if text:
            parts += [f"**{title}**", _code_block(text)]
    return "\n\n".join([*parts, "Signals: `followup`, `steer`, `inject`, `answer`, `cancel`, `close`"])


def _code_block(text: str) -> str:
    """The UI does not wrap the lines of one."""
    lines = shorten(text, 2000).splitlines()
    return "\n".join(f"    {part}" for line in lines for part in textwrap.wrap(line, 70) or [""])


def _running_calls(agent: Agent) -> tuple[RunningCall, ...]:
    running = []
    for open_call in agent.state.open_calls[:100]:
        if open_call.seq is not None:
            call, tool = open_call.call, agent.tools.get(open_call.call.name)
            summary = summarize_call(call.name, parse_arguments(call.arguments), tool and tool.spec.summary)
            running.append(RunningCall(call_id=call.id, name=call.name, summary=summary))
    return tuple(running)


def _overridden(agent: Agent, name: str) -> list[tuple[str, Callable[[], Any]]]:
    """By entry id, the plugins' own methods of this name. Most have none, and every append asks."""
    default, plugins = getattr(Plugin, name), agent.plugins.items()
    return [(id, getattr(one, name)) for id, one in plugins if getattr(type(one), name) is not default]


def _ask(method: Callable[[], T]) -> T | None:
    try:
        return invoke_now(method)
    except Exception:
        warn("a plugin could not report", method=method.__qualname__, exc_info=True)
        return None
