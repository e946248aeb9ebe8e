"""Another session as text for the model. Every line that it said is quoted, so none can pass for ours."""

from bisect import bisect_right
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime

from ....plugin import Event, Message, Store, StoredSession, excerpt, one_line
from ....plugin.events import AnswerSet, AssistantMessage, ToolAnswered, UserMessage


@dataclass(frozen=True)
class Transcript:
    store: Store
    session: StoredSession
    mask: Callable[[str], str]

    @property
    def heading(self) -> str:
        header, status = self.session.header, self.session.status
        day = f"{datetime.fromtimestamp(self.session.updated_at / 1000, UTC):%Y-%m-%d %H:%M} UTC"
        origin = f", {header.origin} of {header.parent_session}" if header.origin else ""
        facts = f"Session {header.id}{origin}, in {status.cwd or header.cwd}, last active {day}"
        return f"{one_line(self.mask(facts), 500)}\n{quoted(one_line(self.mask(status.title), 200))}"

    async def page(self, start: int, offset: int, room: int) -> str:
        """The messages from the seq `start` on. The first one is read from the character `offset`."""
        parts = [self.heading]
        async with aclosing(self._said(start)) as said:
            async for seq, who, message in said:
                text, first = await self._text(message), len(parts) == 1
                skipped = offset if seq == start else 0
                # A character is at least a byte, so this is enough to fill the room or overflow it.
                body = quoted(text[skipped : skipped + room]).encode()
                if len(body) <= room:
                    parts.append(f"[{seq}] {who}\n{body.decode()}")
                    room -= len(parts[-1].encode()) + 2
                    if room > 0:
                        continue
                    return "\n\n".join([*parts, f"To go on, pass start={seq + 1}."])
                if not first:
                    return "\n\n".join([*parts, f"To go on, pass start={seq}."])
                shown = _start_of(text[skipped:], room)
                more = f"To go on, pass start={seq} and offset={skipped + len(shown)}."
                return "\n\n".join([*parts, f"[{seq}] {who}\n{quoted(shown)}", more])
        return "\n\n".join([*parts, "That is the end of it."])

    async def account(self, room: int) -> str:
        """Its first request, and as many of its latest requests and answers as fit."""
        first, latest, count = None, deque[tuple[int, str, Message]](maxlen=200), 0
        async for seq, who, message in self._said(0):
            if who != "tool" and not message.tool_calls:
                count += 1
                latest.append((seq, who, message))
                first = first or latest.pop()
        if first is None:
            return f"{self.heading}\n\nNothing has been said in it."
        share, kept = room // 4, list[str]()
        room -= len(self.heading.encode())
        for seq, who, message in (first, *reversed(latest)):
            # A quoted line is up to three times as long, so the cut comes after the quoting.
            lines = excerpt(quoted(await self._text(message)), share).split("\n")
            entry = "\n".join(
                [f"[{seq}] {who}", *(line if line[:1] == ">" else f"> {line}" for line in lines)]
            )
            if (room := room - len(entry.encode()) - 2) < 0 and len(kept) > 1:
                break
            kept.append(entry)
        gap = [f"({left:,} messages are left out.)"] if (left := count - len(kept)) else []
        return "\n\n".join([self.heading, kept[0], *gap, *reversed(kept[1:])])

    async def _said(self, start: int) -> AsyncGenerator[tuple[int, str, Message]]:
        async with aclosing(self.store.read_standing(self.session.head, start=start)) as events:
            async for event in events:
                if said := _speech(event):
                    yield event.seq, *said

    async def _text(self, message: Message) -> str:
        """Masked whole, since a cut could leave part of a secret."""
        whole = await self.store.in_full(message)
        calls = [f"Calls {call.name} with {call.arguments}" for call in whole.tool_calls]
        return self.mask("\n".join(filter(None, [whole.text, *calls])))


def quoted(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines() or [""])


def _start_of(text: str, room: int) -> str:
    """As much as takes `room` bytes once it is quoted."""
    length = bisect_right(range(1, room + 1), room, key=lambda n: len(quoted(text[:n]).encode()))
    return text[: max(length, 1)]


def _speech(event: Event) -> tuple[str, Message] | None:
    """Who said what. Perdure's own context and shortened copies are left out."""
    match event.body:
        case AnswerSet(content=content) if content:
            return "assistant", Message(content=content)
        case _ if event.surface_op != "append":
            return None
        case UserMessage(source=source) as message if source.kind in ("user", "agent"):
            return source.kind, Message(content=message.content)
        case AssistantMessage(message=message) if message.text.strip() or message.tool_calls:
            return "assistant", message
        case ToolAnswered(meta={"searchable": False}):
            return None  # It quotes a third session, which may be closed to this one.
        case ToolAnswered(message=message):
            return "tool", message
    return None
