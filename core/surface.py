"""The surface: the part of the log that the model sees."""

from collections.abc import Sequence
from typing import NamedTuple

from .errors import PerdureError
from .events import AssistantMessage, Event, Replace, ToolAnswered
from .messages import Message, Role, ToolResult, estimate_tokens
from .records import digest_of


class InvalidEvent(PerdureError):
    code = "INVALID_EVENT"


class Node(NamedTuple):
    """What the workflow remembers of a message, in place of its content."""

    seq: int
    role: Role
    tokens: int
    identity: str = ""
    """For a tool result, a digest of all but its content, which a replacement must keep."""

    @classmethod
    def of(cls, event: Event, message: Message) -> "Node":
        return cls(event.seq, message.role, estimate_tokens(message), _identity(event))


def _identity(event: Event) -> str:
    if not isinstance(body := event.body, ToolAnswered):
        return ""
    calls = [
        (block.call_id, block.is_error) for block in body.message.content if isinstance(block, ToolResult)
    ]
    return digest_of(repr((body.turn, body.step, body.name, calls)).encode())[:6]


def adds_node(event: Event) -> bool:
    """An empty reply is logged, but is no part of the history."""
    empty_reply = isinstance(event.body, AssistantMessage) and not event.body.message.content
    return event.message is not None and not empty_reply


def span(nodes: Sequence[Node], event: Event) -> slice:
    """The positions that a surface event takes: none at the end, or those that it replaces."""
    op = event.surface_op
    if not isinstance(op, Replace):
        return slice(len(nodes), len(nodes))
    seqs = [node.seq for node in nodes]
    if op.start not in seqs or op.end not in seqs[seqs.index(op.start) :]:
        raise InvalidEvent(f"{op.start} to {op.end} is not a range of the surface")
    return slice(seqs.index(op.start), seqs.index(op.end) + 1)


def check(nodes: Sequence[Node], event: Event) -> None:
    """Refuse an event that would leave the surface or its citations inconsistent."""
    cited = event.source_event_seqs or ()
    if (event.message is None) != (event.surface_op is None):
        raise InvalidEvent(f"{event.type} must {'' if event.message else 'not '}carry a surface_op")
    if len(set(cited)) != len(cited) or any(not 0 <= seq < event.seq for seq in cited):
        raise InvalidEvent("cited events must be earlier and distinct")
    if cited and isinstance(event.body, AssistantMessage):
        raise InvalidEvent("an assistant message cites no events")
    if isinstance(event.surface_op, Replace):
        hidden = nodes[span(nodes, event)]
        if not {node.seq for node in hidden} <= set(cited):
            raise InvalidEvent("a replacement must cite every node that it hides")
        if event.type == "tool/result" and [node.identity for node in hidden] != [_identity(event)]:
            raise InvalidEvent("a tool result may replace one result, and change only its content")
