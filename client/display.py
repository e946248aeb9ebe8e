"""The one fold from a session's events to the items that people are shown."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from pydantic import JsonValue
from pydantic_core import to_json

from ..core import events as ev
from ..core.description import Description
from ..core.messages import Block, Source, Text, ToolCall, ToolResult
from ..core.records import one_line
from ..core.side_requests import SideRequest
from ..core.stepping import Dispatched, DispatchEnded
from ..core.tools import parse_arguments
from ..plugins.rewind.records import Rewound
from ..plugins.subagents import records as subagents
from .descriptions import load_records
from .forms import describe_answer
from .items import Asked, Call, Discarded, Item, Notice, Reply, Request, Said, Slash, Turn

_TELLING = ("pattern", "file_path", "path", "command", "url", "query", "description", "name", "objective")
_DISCARDERS = {"user": "a cancel", "disposed": "a close", "parent": "the parent agent", "hook": "a plugin"}


class Display:
    """It may begin at any event. Make it before reading any, so that plugins' events get their types."""

    def __init__(self) -> None:
        load_records()
        self.open: dict[str, Item] = {}
        """What has begun and not ended, by key."""
        self._forms: dict[str, ev.Question] = {}
        self._unawaited: set[str] = set()
        """The subagents for which no tool call is known to wait. A call's result says how one ended."""
        self._failed: Request | None = None
        """The step's last attempt, which is made again when a plugin's wait ends."""

    def take(self, event: ev.Event) -> list[Item]:
        try:
            items = list(self._items(event))
        except Exception:  # A plugin that cannot read or describe its own event must not hide the session.
            items = [_raw(event)]
        return [self._paired(item) for item in items]

    def rewind(self, seq: int) -> None:
        self.open = {key: item for key, item in self.open.items() if item.seq < seq}

    def _paired(self, item: Item) -> Item:
        if item.key and item.ended is None:
            self.open[item.key] = item
        elif item.key and (first := self.open.pop(item.key, None)) and not isinstance(item, Notice):
            return first.replace(**{name: value for name, value in item if value is not None})
        return item

    def _items(self, event: ev.Event) -> Iterator[Item]:
        at: dict[str, Any] = {"seq": event.seq, "time": event.time}
        end: dict[str, Any] = {**at, "ended": event.time}
        notice = partial(Notice, **at)
        match event.body:
            case Rewound(to=to):
                yield notice(text=f"Rewound to before your message at event {to}.", rewound_to=to)
            case ev.UserMessage(source=Source(kind="plugin", name="rewind")) | ev.CommandRun(name="rewind"):
                pass  # The notice says it.
            case ev.UserMessage(source=source, content=content):
                by = source.kind if source.kind in ("user", "agent") else "context"
                by = "summary" if isinstance(event.surface_op, ev.Replace) else by
                yield Said(**at, by=by, name=source.name or source.kind, content=content)
            case _ if isinstance(event.surface_op, ev.Replace):
                pass  # It changes what the model sees, not what happened.
            case ev.StepStart(turn=turn, step=step):
                yield Request(**at, key="request", turn=turn, step=step)
            case (
                ev.AssistantMessage(turn=turn, step=step, usage=usage, sends=sends)
                | ev.AssistantAttempt(turn=turn, step=step, usage=usage, sends=sends)
            ):
                ended = Request(
                    **end,
                    key="request",
                    turn=turn,
                    step=step,
                    usage=usage,
                    answered_at=event.seq,
                    sends=sends,
                )
                self._failed = None if (message := event.message) else ended.replace(tone="error")
                yield self._failed or ended
                if message and message.content:
                    said = tuple(block for block in message.content if not isinstance(block, ToolCall))
                    yield Reply(**at, content=said, final=not message.tool_calls)
            case SideRequest(purpose=purpose, sends=sends, usage=usage, failure=failure):
                text, tone = f"Model: {purpose or 'side request'}", "error" if failure else None
                yield notice(text=text, minor=True, tone=tone, sends=sends, usage=usage)
            case ev.ToolCalled() | Dispatched() as call:
                subject = _subject(parse_arguments(call.arguments))
                yield _call(at, call.call_id, call).replace(
                    subject=subject, arguments=call.arguments, blob=call.blob
                )
            case ev.ToolAnswered(message=message) as answered:
                for block in message.content:
                    if isinstance(block, ToolResult):
                        yield _result(_call(end, block.call_id, answered), answered, block.content)
            case DispatchEnded() as ended:
                value = Text(text=_value_of(ended), blob=ended.value_blob)
                content = (value, *ended.content) if value.text or value.blob else ended.content
                yield _result(_call(end, ended.call_id, ended), ended, content)
            case ev.StepEnd():
                self._failed = None
                for item in self.open.values():
                    if isinstance(item, Call):
                        yield item.replace(**end, tone="error", failure="interrupted")
                    elif isinstance(item, Request):
                        yield item.replace(**end)
            case ev.TurnStart(turn=turn):
                yield Turn(**at, number=turn)
            case ev.TurnEnd(turn=turn, reason=reason):
                yield Turn(**at, number=turn, reason=reason, **_ending(reason))
            case ev.AnswerSet(content=content) if content:
                yield Reply(**at, content=content, final=True)
            case ev.PersonAsked(id=id, title=title, detail=detail) as question:
                self._forms[id] = question
                yield Asked(**at, key=f"asked {id}", id=id, title=title, detail=detail)
            case ev.PersonAnswered(id=id, answer=answer):
                said = describe_answer(answer, self._forms.pop(id, None))
                yield Asked(**end, key=f"asked {id}", id=id, answer=said)
            case ev.CommandRun(command_id=id, name=name, args=args) if not (args or "").startswith("--blob"):
                yield Slash(**at, key=f"slash {id}", typed=f"/{name} {args or ''}".strip())
            case ev.CommandDone(command_id=id, kind=kind, text=text):
                yield Slash(**end, key=f"slash {id}", result=text, tone="error" if kind == "error" else None)
            case ev.MessagesDiscarded(cause=cause, messages=messages):
                kinds = ("user", "agent") if cause == "hook" else ("user", "agent", "plugin")
                if shown := tuple(one for one in messages if one.source.kind in kinds):
                    title = f"Discarded unread by {_DISCARDERS[cause]}"
                    mine = any(one.source.kind == "user" for one in shown)
                    yield Discarded(**at, title=title, messages=shown, resendable=mine, tone="warning")
            case ev.InboxSpliced(outcome="canceled", removed_count=n, inserted=()):
                yield notice(text=f"{n} queued {'message' if n == 1 else 'messages'} taken out", minor=True)
            case ev.SessionOpened(header=header, options=options):
                yield notice(text=f"session {header.id} opened in {options.cwd or header.cwd}", minor=True)
            case ev.EndSeed(inherited=True):
                yield notice(text="Forked here.")
            case ev.SessionClosed():
                yield notice(text="The session closed. A message resumes it.")
            case ev.Notice(text=text):
                yield notice(text=text, tone="warning")
            case ev.SignalRejected(signal=signal, reason=why):
                yield notice(text=f"The signal {signal} was rejected: {why}", tone="error")
            case subagents.Started(mode="foreground"):
                pass
            case subagents.Started(id=id) | subagents.Asked(id=id) | subagents.Released(id=id):
                self._unawaited.add(id)
            case subagents.Heard(id=id) if id not in self._unawaited:
                pass
            case ev.Body() as body:
                yield from self._described(body.describe(), at)
            case None:
                yield _raw(event)

    def _described(self, told: Description | None, at: dict[str, Any]) -> Iterator[Item]:
        if told:
            key = (name := told.ends or told.begins) and f"wait {name}"
            ended = at["time"] if told.ends else None
            shown: dict[str, Any] = {
                "text": told.text,
                "detail": told.detail,
                "tone": told.tone,
                "link": told.link,
            }
            yield Notice(**at, key=key, ended=ended, **shown)
            if told.ends and (failed := self._failed):
                self._failed = None
                yield Request(**at, key="request", turn=failed.turn, step=failed.step)


def describe_end(reason: ev.EndReason) -> str:
    detail = reason.failure.message if reason.failure else reason.reason
    if reason.kind == "max-tokens":
        return "the reply was cut off at the model's output cap"
    kind = "cancelled" if reason.kind == "aborted" else reason.kind
    return f"{kind}: {detail}" if detail else kind


def _ending(reason: ev.EndReason) -> dict[str, Any]:
    if reason.kind in ("completed", "forked"):
        return {}
    text = "Stopped." if reason.kind == "aborted" and not reason.reason else describe_end(reason)
    tone = "error" if reason.kind in ("error", "blocked") else "warning"
    return {"text": text[0].upper() + text[1:], "tone": tone}


def _subject(arguments: JsonValue) -> str | None:
    given = arguments if isinstance(arguments, dict) else {}
    values = (*map(given.get, _TELLING), *given.values())
    return next((one_line(value, 200) for value in values if isinstance(value, str) and value.strip()), None)


def _call(
    at: dict[str, Any], id: str, body: ev.ToolCalled | ev.ToolAnswered | Dispatched | DispatchEnded
) -> Call:
    inner = isinstance(body, Dispatched | DispatchEnded)
    return Call(**at, key=f"call {id}", id=id, name=body.name, inner=inner, terminal=body.name == "bash")


def _result(call: Call, body: ev.ToolAnswered | DispatchEnded, content: tuple[Block, ...]) -> Call:
    meta = body.meta or {}
    texts = {name: value for name in ("diff", "path") if isinstance(value := meta.get(name), str) and value}
    code = meta.get("exit_code")
    failure = body.error.code.lower().replace("_", " ") if body.error else f"exit {code}" if code else None
    tone = "error" if failure else None
    return call.replace(content=content, failure=failure, tone=tone, held_ms=body.held_ms, **texts)


def _value_of(ended: DispatchEnded) -> str:
    """A program gets data in place of the text that the model would read."""
    match ended.value:
        case {"output": str(output), "exit_code": _}:
            return output
        case value:
            return "" if value is None else _json(value)


def _raw(event: ev.Event) -> Said:
    content = (Text(text=_json(event.data)),)
    return Said(seq=event.seq, time=event.time, by="context", name=event.type, content=content)


def _json(value: JsonValue) -> str:
    return value if isinstance(value, str) else to_json(value, indent=2).decode()
