"""Items and frames as the updates that an editor draws."""

import base64
from collections.abc import Iterator, Mapping

from acp import schema

from ...core import events as ev
from ...core.messages import Image, Text
from ...core.records import one_line
from ...core.stream import Frame
from ..cli.lines import lines_of
from ..cli.terminal import printable
from ..items import Asked, Call, Discarded, Item, Notice, Reply, Request, Said, Slash, Turn
from .calls import Card
from .markdown import block, in_card, literal, remark
from .replies import Streamed

_REMEMBERED = 1024

SessionUpdate = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.AgentPlanUpdate
    | schema.AvailableCommandsUpdate
    | schema.CurrentModeUpdate
    | schema.SessionInfoUpdate
    | schema.UsageUpdate
)


class Drawing:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._step = (0, 0)
        self._streamed = Streamed()
        self._cards: dict[str, Card] = {}
        self._shown: list[tuple[int, int]] = []
        """The seq and a hash of the latest items."""
        self._undone: list[int] = []

    def frame(self, frame: Frame) -> Iterator[SessionUpdate]:
        if frame.kind in ("start", "chunks"):
            yield from self._streamed.add(frame)
        elif frame.kind == "output" and (card := self._cards.get(frame.call_id or "")):
            yield card.output(frame.text or "")

    def item(self, item: Item, images: Mapping[str, bytes]) -> list[SessionUpdate]:
        """Nothing for an item that was shown on a branch that has since died. `images` are by digest."""
        updates = list(self._draw(item, images))
        if updates or isinstance(item, Reply):
            identity = hash(lines_of(item))
            self._shown.append((item.seq, identity))
            del self._shown[:-_REMEMBERED]
            if identity in self._undone:
                self._undone.remove(identity)
                return []
        return updates

    def rewind(self, seq: int) -> None:
        self._undone += [identity for at, identity in self._shown if at >= seq]
        self._shown = [shown for shown in self._shown if shown[0] < seq]

    def retraction(self) -> Iterator[SessionUpdate]:
        """Call it once the events after a rewind have come."""
        if count := len(self._undone):
            self._undone = []
            yield remark(f"The run went back: {count} of the entries above no longer count.")

    def _draw(self, item: Item, images: Mapping[str, bytes]) -> Iterator[SessionUpdate]:
        match item:
            case Said(by="user"):
                yield from _typed(item, images)
            case Said(by="agent"):
                yield remark(one_line(lines_of(item) or "", 300))
            case Request(turn=turn, step=step) if (turn, step) != self._step:
                self._step, self._streamed = (turn, step), Streamed()
            case Reply(content=content):
                yield from self._streamed.finish(content)
                self._streamed = Streamed()
                if item.final:
                    # Or the next reply, as in a goal's next round, would go on in the same line.
                    yield schema.AgentMessageChunk(content=block("\n\n"))
            case Call():
                yield from self._call(item)
            case Asked(id=id, ended=None):
                title = printable(item.title or "", exact=True)
                yield schema.ToolCallStart(tool_call_id=id, title=title, kind="other", status="pending")
            case Asked(id=id, answer=answer, detail=detail):
                content = [in_card(literal(text)) for text in (detail, answer) if text]
                yield schema.ToolCallProgress(tool_call_id=id, status="completed", content=[*content])
            case Slash(typed=str(text), ended=None):
                yield schema.UserMessageChunk(content=block(text), message_id=str(item.seq))
            case Slash(typed=str(), result=str(text)) if text:
                yield remark(text)
            case Discarded():
                yield remark(f"{lines_of(item)}" + "\n/resend sends it again." * item.resendable)
            case Turn(text=str(text), reason=ev.EndReason(code="BUDGET")):
                yield remark(f"{text} (/budget raises it)")
            case Turn(text=str(text)):
                yield remark(text)
            case Notice(text=str(), minor=False):
                yield remark(lines_of(item) or "")
            case _:
                pass

    def _call(self, call: Call) -> Iterator[SessionUpdate]:
        if call.ended is None or call.id not in self._cards:
            # Providers use an id again in later steps.
            self._cards[call.id] = card = Card("{}.{}.{}".format(*self._step, call.id), self.folder)
            yield card.start(call)
        if call.ended is not None:
            yield self._cards.pop(call.id).end(call)


def _typed(said: Said, images: Mapping[str, bytes]) -> Iterator[SessionUpdate]:
    for part in said.content:
        if isinstance(part, Image):
            data = base64.b64encode(images[part.blob.digest]).decode()
            image = schema.ImageContentBlock(data=data, mime_type=part.media_type)
            yield schema.UserMessageChunk(content=image, message_id=str(said.seq))
        elif isinstance(part, Text):
            yield schema.UserMessageChunk(content=block(part.text), message_id=str(said.seq))
