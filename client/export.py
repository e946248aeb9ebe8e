"""A session's log as a document."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

from ..core import events as ev
from ..core.messages import Block, Image, Message, Reasoning, Text, ToolCall, ToolResult
from ..store.base import StoredSession

_RAW_CONTROLS = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def json_line(encoded: bytes) -> str:
    """Escapes what JSON leaves raw, but a terminal would obey or a reader take for a line end."""
    return _RAW_CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", encoded.decode()) + "\n"


def describe_end(reason: ev.EndReason) -> str:
    detail = reason.failure.message if reason.failure else reason.reason
    match reason.kind:
        case "aborted":
            return f"cancelled: {detail}" if detail else "cancelled"
        case "max-tokens":
            return "the reply was cut off at the model's output cap"
        case kind:
            return f"{kind}: {detail}" if detail else kind


def shown_of(discarded: ev.MessagesDiscarded) -> list[Message]:
    """What plugins tell the model is not part of the conversation."""
    return [message for message in discarded.messages if message.source.kind in ("user", "agent")]


def describe_discard(discarded: ev.MessagesDiscarded) -> str:
    by = {"user": "a cancel", "disposed": "a close", "parent": "the parent agent", "hook": "a plugin"}
    return f"Discarded unread by {by[discarded.cause]}"


def markdown_title(stored: StoredSession) -> str:
    header, status = stored.header, stored.status
    facts = {
        "Session": header.id,
        "Started": f"{datetime.fromtimestamp(header.created_at / 1000, UTC):%Y-%m-%d %H:%M} UTC",
        "Folder": status.cwd,
        "Model": status.model,
        "Parent": header.parent_session,
    }
    lines = "".join(f"- {name}: {value}\n" for name, value in facts.items() if value)
    return f"# {status.title or header.id}\n\n{lines}"


def markdown(event: ev.Event) -> str:
    """The part of a transcript that this event is. Most events are no part of it."""
    return "".join(f"\n{part}\n" for part in _parts(event))


def _parts(event: ev.Event) -> Iterator[str]:
    match event.body:
        case ev.UserMessage(source=source) as message if source.kind in ("user", "agent"):
            yield "## User" if source.kind == "user" else f"## Agent {source.name}"
            yield from map(_block, message.content)
        case ev.UserMessage(source=source) as message:
            title = "Context" if event.surface_op == "append" else "Summary of the above"
            yield _folded(title, f"From {source.name or source.kind}:\n\n{_fenced(message.text)}")
        case ev.AssistantMessage(message=message) if message.content:
            yield "## Assistant"
            yield from map(_block, message.content)
        case ev.ToolAnswered(name=name, error=error, message=message) if event.surface_op == "append":
            yield f"**{'Error from' if error else 'Result of'} `{name}`**"
            yield from map(_block, message.content)
        case ev.MessagesDiscarded() as discarded:
            for message in shown_of(discarded):
                yield f"## {describe_discard(discarded)}"
                yield from map(_block, message.content)
        case ev.PersonAsked(title=title, detail=detail):
            yield f"**Asked:** {title}"
            yield from [_fenced(detail)] if detail else []
        case ev.PersonAnswered(answer=ev.Answer() as answer):
            yield f"**Answered:** {describe_answer(answer)}"
        case ev.TurnEnd(turn=turn, reason=reason) if reason.kind != "completed":
            yield f"*Turn {turn}: {describe_end(reason)}*"


def describe_answer(answer: ev.Answer) -> str:
    values = [f"{name}: {value}" for name, value in (answer.values or {}).items()]
    return "; ".join(filter(None, [answer.choice, answer.text, *values]))


def _block(block: Block) -> str:
    match block:
        case Text():
            return block.text
        case Reasoning():
            return _folded("Reasoning", block.text)
        case Image():
            return f"*[{block.media_type}, {block.blob.size:,} bytes]*"
        case ToolCall():
            return f"**Call to `{block.name}`**\n\n{_fenced(block.arguments, 'json')}"
        case ToolResult():
            parts = (_fenced(part.text) if isinstance(part, Text) else _block(part) for part in block.content)
            return "\n\n".join(parts)


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * (max(map(len, re.findall("`{3,}", text)), default=2) + 1)
    body = text.removesuffix("\n")
    return f"{fence}{language}\n{body}\n{fence}"


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
