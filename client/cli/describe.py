"""Events and statuses as lines for a person."""

import textwrap
import time
from collections.abc import Iterator

from ...core import events as ev
from ...core.messages import Image, Message
from ...core.records import one_line, shorten
from ...core.stepping import Dispatched
from ...core.tools import parse_arguments, summarize_call
from ...core.wire import Status
from ..export import describe_answer, describe_end
from .discarded import describe_discarded

_RESULT_LINES = 8


def describe_call(call: ev.ToolCalled | Dispatched) -> str:
    arguments = parse_arguments(call.arguments)
    names = ("command", "pattern", "file_path", "path", "url", "query")
    main = next((name for name in names if isinstance(arguments, dict) and name in arguments), None)
    return summarize_call(call.name, arguments, main)


def describe_notice(event: ev.Event) -> str | None:
    """The events that explain a delay or a surprise. Plugins' events are read as plain data."""
    data = event.data
    match event.type:
        case "llm/retry":
            cause = one_line(str(data.get("failure", {}).get("message", "")), 200)
            return f"Retry {data.get('retry')} in {data.get('delay_ms', 0) / 1000:.1f} s: {cause}"
        case "compaction/start":
            return "Compacting the conversation."
        case "compaction/end" if data.get("error"):
            return f"Compaction failed: {one_line(str(data['error']), 200)}"
        case "agent/notice":
            return str(data.get("text"))
        case "agent/inbox/discarded" if isinstance(event.body, ev.MessagesDiscarded):
            return describe_discarded(event.body)
        case "workflow/phase" | "workflow/log":
            return one_line(str(data.get("text")), 200)
        case "output/rejected":
            return f"The answer does not fit the schema: {one_line('; '.join(data['problems']), 200)}"
        case "agent/signal-rejected":
            return f"The signal {data.get('signal')} was rejected: {data.get('reason')}"
        case _:
            return None


def describe_event(event: ev.Event) -> str | None:
    """An entry of `perdure log`. None for bookkeeping."""
    match event.body:
        case ev.SessionOpened(header=header, options=options):
            return f"session {header.id} opened in {options.cwd or header.cwd}"
        case ev.SessionClosed():
            return "session closed"
        case ev.TurnStart(turn=turn):
            return f"turn {turn}"
        case ev.TurnEnd(turn=turn, reason=reason):
            return f"turn {turn} ended, {describe_end(reason)}"
        case ev.UserMessage(source=source) as message if source.kind in ("user", "agent"):
            return f"{source.name or source.kind}: {_text(message)}"
        case ev.UserMessage(source=source) as message:
            return f"{source.name or source.kind}: {one_line(message.text, 100)}"
        case ev.AssistantMessage(message=message) if message.text.strip():
            return f"assistant: {_text(message)}"
        case ev.ToolCalled() as call:
            return f"> {describe_call(call)}"
        case Dispatched() as call:
            return f"  > {describe_call(call)}"
        case ev.ToolAnswered(message=message) if event.surface_op == "append":
            return textwrap.indent(_first_lines(message.text) or "(no output)", "  ")
        case ev.InboxSpliced(outcome="canceled", removed_count=count, inserted=()):
            return f"{count} queued {'message' if count == 1 else 'messages'} taken out"
        case ev.PersonAsked(kind=kind, title=title):
            return f"{kind}: {title}"
        case ev.PersonAnswered(answer=answer):
            return f"answered: {describe_answer(answer)}" if answer else "question withdrawn"
        case ev.CommandRun(name=name, args=args):
            return f"/{name} {args or ''}".strip()
        case ev.CommandDone(text=text):
            return text
        case _:
            return describe_notice(event)


def describe_state(status: Status) -> str:
    if status.questions:
        return "needs you"
    if status.phase == "idle" and status.last_reason and status.last_reason.kind in ("error", "blocked"):
        return "failed" if status.last_reason.kind == "error" else "blocked"
    return status.phase


def describe_count(count: int) -> str:
    if count < 10_000:
        return f"{count:,}"
    return f"{count / 1000:.0f}k" if count < 999_500 else f"{count / 1e6:.1f}M"


def describe_cache(status: Status) -> str:
    """The share of the input that was read from the provider's cache."""
    sent = status.usage.total_tokens - status.usage.output_tokens
    return f"{(status.usage.cache_read_tokens or 0) / max(sent, 1):.0%}"


def describe_cost(status: Status) -> str:
    """Steps whose tokens the provider did not report were not free."""
    cost = status.cost
    if cost is None or (status.steps and not status.usage.total_tokens):
        return "unknown"
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}"


def describe_spending(status: Status) -> str:
    sent = describe_count(status.usage.total_tokens - status.usage.output_tokens)
    return (
        f"{status.steps:,} {'step' if status.steps == 1 else 'steps'}, "
        f"{sent} tokens in ({describe_cache(status)} cached), "
        f"{describe_count(status.usage.output_tokens)} out, cost {describe_cost(status)}"
    )


def describe_age(milliseconds: int) -> str:
    seconds = max(0, time.time() - milliseconds / 1000)
    size, unit = next(
        pair for pair in ((86400, "d"), (3600, "h"), (60, "m"), (1, "s")) if max(seconds, 1) >= pair[0]
    )
    return f"{seconds // size:.0f}{unit} ago"


def describe_status(status: Status) -> Iterator[tuple[str, str | None]]:
    """Labelled facts, with None for those that do not apply."""
    place = f", turn {status.turn}, step {status.step}" if status.status == "running" else ""
    window = f" of {status.context_window:,}" if status.context_window else ""
    yield "Session", f"{status.id}  {status.title}".strip()
    yield "State", describe_state(status) + place
    yield "Stalled", status.stalled
    yield "Folder", status.cwd
    yield "Workspace", status.workspace
    yield "Model", status.model
    yield "Preset", status.preset
    yield "Context", f"{status.context_tokens:,}{window} tokens"
    yield "Spent", describe_spending(status)
    yield from (("Running", call.summary) for call in status.running_calls)
    yield from (("Queued", f"{one.id}  {one.target}  {one_line(one.text, 70)}") for one in status.inbox)
    yield (
        "Queued",
        f"and {status.queued - len(status.inbox):,} more" if status.queued > len(status.inbox) else None,
    )
    yield "Last turn", describe_end(status.last_reason) if status.last_reason else None
    yield "Answer", _first_lines(status.last_answer)


def _text(message: Message) -> str:
    images = sum(isinstance(block, Image) for block in message.content)
    return message.text.strip() + " [image]" * images


def _first_lines(text: str) -> str:
    *lines, last = text.strip("\n").split("\n", _RESULT_LINES)
    if len(lines) == _RESULT_LINES and "\n" in last:
        last = f"… {last.count(chr(10)) + 1:,} more lines"
    return "\n".join(shorten(line, 300) for line in (*lines, last))
