"""What becomes of one message, read from the events that follow its sending."""

from dataclasses import dataclass, field

from ..core import events as ev
from ..core.messages import Message, Usage
from ..core.records import Record
from ..core.wire import Status
from .errors import NotAnswered


class Outcome(Record):
    """How the turn ended that answered a message."""

    answer: str
    """In full: the last text that the model wrote or, with an output schema, the validated JSON."""
    reason: ev.EndReason
    usage: Usage
    """The tokens spent since the message was claimed."""
    turn: int


@dataclass
class Exchange:
    """Tracks the message's place in the inbox, so it needs no event from before the sending."""

    session: str
    message_id: str
    until_idle: bool
    """Take in the later turns too, up to one that answers another message of a person."""

    place: tuple[ev.Target, int] | None = None
    seen: bool = False
    claimed: bool = False
    rejection: str | None = None
    reply: Message | None = None
    usage: Usage = field(default_factory=Usage)
    end: ev.TurnEnd | None = None
    in_later_turn: bool = False
    over: bool = False
    offers: set[str] = field(default_factory=set)
    """The open questions of its turns that only offer a way around a failure."""
    _opening: bool = False

    def apply(self, event: ev.Event) -> None:
        if self.claimed:
            self._follow_turns(event)
        elif isinstance(event.body, ev.InboxSpliced):
            self._follow_inbox(event.body)
        elif isinstance(event.body, ev.SignalRejected) and event.body.message_id == self.message_id:
            self.rejection = event.body.reason

    def check(self) -> None:
        """Call it only at a head: moving a queued message discards it and then inserts it again."""
        if self.rejection and not self.seen:
            raise NotAnswered(f"the agent rejected the message: {self.rejection}", code="REJECTED")
        if self.seen and not self.claimed and self.place is None:
            raise NotAnswered("the message was discarded before the agent read it", code="DISCARDED")

    def unanswered(self, status: Status) -> NotAnswered:
        """Why an agent that has come to rest did not answer."""
        if status.phase == "closed":
            return NotAnswered(
                f"the run of {self.session} ended before it answered; another message resumes it",
                code="RUN_ENDED",
            )
        if not self.seen:
            return NotAnswered(f"the message {self.message_id!r} was sent before", code="DUPLICATE")
        failure = status.last_reason.failure if status.last_reason else None
        return NotAnswered(
            f"the turn ahead of the message did not complete{f' ({failure.message})' if failure else ''}, "
            "so it stays queued until another message wakes the agent",
            code="PARKED",
        )

    def _follow_inbox(self, splice: ev.InboxSpliced) -> None:
        removed = splice.removed_count or 0
        if self.place and self.place[0] == splice.target and self.place[1] >= splice.start:
            if self.place[1] >= splice.start + removed:
                self.place = (splice.target, self.place[1] - removed + len(splice.inserted))
            elif splice.outcome is None and not splice.inserted:
                self.place, self.claimed = None, True
            elif not splice.inserted:
                self.place = None
        for index, message in enumerate(splice.inserted, splice.start):
            if message.id == self.message_id:
                self.place, self.seen = (splice.target, index), True

    def _follow_turns(self, event: ev.Event) -> None:
        match event.body:
            case ev.TurnStart():
                self._opening = self.in_later_turn = True
            case ev.UserMessage(source=source) if self._opening and source.kind == "user":
                self.over = event.surface_op == "append"
            case ev.AssistantMessage(message=message, usage=usage):
                self._opening = False
                self.reply = message if message.text.strip() else self.reply
                self.usage += usage or Usage()
            case ev.PersonAsked(id=id, form=ev.OFFER):
                self.offers.add(id)
            case ev.PersonAnswered(id=id):
                self.offers.discard(id)
            case ev.AnswerSet(content=content):
                self.reply = Message(role="assistant", content=content)
            case ev.AssistantAttempt(usage=Usage() as usage) | ev.UsageAdded(usage=usage):
                self.usage += usage
            case ev.TurnEnd(reason=reason) as end:
                self.end, self._opening, self.in_later_turn = end, False, False
                self.over = not self.until_idle or reason.kind not in ("completed", "max-tokens")
