"""Writes logs straight into a store, as a workflow would."""

import itertools
import json

from perdure.core.blobs import offload
from perdure.core.events import (
    AssistantMessage,
    Event,
    SessionHeader,
    StepEnd,
    StepStart,
    ToolAnswered,
    ToolCalled,
    UserMessage,
)
from perdure.core.messages import Message, Source, Text, ToolCall, ToolResult
from perdure.core.segments import Segment, Writer
from perdure.core.wire import Status

_clock = itertools.count(1)


class StoredLog:
    """Set `head` to branch from an earlier point, or pass another session's to fork."""

    def __init__(self, store, id="a", head=None, *, header=None, **status):
        self.store, self.id, self.head = store, id, head
        self.header, self.status = {"created_at": 1, "cwd": "/private/folder"} | (header or {}), status
        self.run, self.history_length = "run-1", 0

    async def say(self, *items, blobs=None):
        """Append one segment, with an event for each text, message or event body."""
        first = self.head.seq + 1 if self.head else 0
        events = [Event.of(_body(item), seq, next(_clock), "append") for seq, item in enumerate(items, first)]
        self.history_length += 1
        self.last_append = (
            SessionHeader(id=self.id, **self.header),
            Segment(parent=self.head and self.head.digest, events=events),
            Writer(run_id=self.run, history_length=self.history_length, signals_applied=0),
            Status(id=self.id, **{"title": str(items[-1])[:50]} | self.status),
            blobs or {},
        )
        self.head = await self.store.append(*self.last_append)
        return self.head


def reply(text, *calls, blobs=None):
    """The events of a step. Each call is a name, arguments and a result, and all are under way at once."""
    at, blobs = {"turn": 1, "step": 1}, {} if blobs is None else blobs
    made = [
        ToolCall(id=f"c{next(_clock)}", name=name, arguments=json.dumps(given)) for name, given, _ in calls
    ]
    said = Message(role="assistant", content=(Text(text=text), *made), source=Source(kind="model"))
    events = [StepStart(**at), AssistantMessage(**at, message=offload(said, blobs))]
    events += [ToolCalled(**at, call_id=call.id, name=call.name, arguments=call.arguments) for call in made]
    for call, (*_, result) in zip(made, calls, strict=True):
        content = (ToolResult(call_id=call.id, content=(Text(text=result),)),)
        answer = offload(Message(role="tool", content=content, source=Source(kind="tool")), blobs)
        events.append(ToolAnswered(**at, name=call.name, message=answer))
    return [*events, StepEnd(**at)]


def _body(item):
    item = Message.of(item) if isinstance(item, str) else item
    return UserMessage.wrap(item) if type(item) is Message else item


async def texts(store, head, **bounds):
    return [event.message.text async for event in store.read(head, **bounds)]
