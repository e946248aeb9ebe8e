"""What a parent and its subagents log, and what passes between them.

A child numbers what it has to tell, logs it, and then signals it. Its log is the authority: a
parent that missed a signal reads the rest there, and drops every number that it has heard before.
"""

import re
from typing import Literal, Self

from pydantic import BaseModel, Field

from ...plugin import Description, Effect, Folded, Nothing, Options, Permission, Record, Text, Typed, Usage
from ...plugin import events as ev

NEWS_SIGNAL = "subagent_news"
INLINE_BYTES = 16 * 1024
"""A longer report or answer stays out of the parent's history, and travels as a blob."""


class Config(Typed):
    max_depth: int = Field(default=3, ge=0, le=10)
    """How many levels of subagents there can be below a top-level agent."""
    max_working: int = Field(default=256, ge=1, le=1000)
    """How many children of one agent can work at once."""
    continuable: bool = True
    """Children run in the background by default, and take more messages. If not, each has one task."""
    model: str | None = None
    """The children's model. By default, the parent's."""
    preset: str | None = None
    """The children's preset, which sets their persona and tools. By default, the parent's."""
    presets: tuple[str, ...] = ()
    """Presets that the model may choose for a child. `"*"` stands for any."""


Mode = Literal["continuable", "background", "foreground", "scripted", "dropped"]
"""Who gets a child's ending: the inbox, for the first two; a tool call; another plugin; or nobody."""


class Ticket(Record):
    """The id of a parent's message. A child learns its role from it, in the same instant as its task."""

    number: int
    """Higher for each later message."""
    continuable: bool
    label: str

    def __str__(self) -> str:
        return f"{'task' if self.continuable else 'only-task'}:{self.number}:{self.label}"

    @classmethod
    def read(cls, id: str) -> Self | None:
        found = re.fullmatch(r"(only-)?task:([0-9]{1,18}):(.*)", id)
        return cls(number=int(found[2]), continuable=not found[1], label=found[3]) if found else None


class Spent(Record):
    """All that a child and its descendants have used so far."""

    usage: Usage = Usage()
    cost: float | None = 0
    steps: int = 0

    def beyond(self, earlier: "Spent") -> "Spent | None":
        """The difference, or None if this is no later."""
        now, before = self.usage.to_data(), earlier.usage.to_data()
        counts = {name: count - before.get(name, 0) for name, count in now.items()}
        steps = self.steps - earlier.steps
        if min(steps, *counts.values()) < 0 or not (steps or any(counts.values())):
            return None
        cost = None if self.cost is None else max(0, self.cost - (earlier.cost or 0))
        return Spent(usage=Usage(**counts), cost=cost, steps=steps)


class Ending(Record):
    reason: ev.EndReason
    content: tuple[Text, ...] = ()
    """The last message. A part with a `blob` is a preview, and the store has the whole of it."""

    @property
    def completed(self) -> bool:
        return self.reason.kind == "completed"

    @property
    def outcome(self) -> str:
        """What became of the child, to follow its name in a sentence."""
        reason = self.reason
        detail = reason.failure.message if reason.failure else reason.reason
        verb = {
            "completed": "finished",
            "aborted": "was cancelled",
            "blocked": "was stopped",
            "max-tokens": "ran out of output tokens",
            "error": "failed",
        }.get(reason.kind, "was interrupted")
        return f"{verb}: {detail.rstrip('.')}" if detail else verb


class Letter(ev.Body, type="subagent/told", essential=True):
    """Something that a child tells its parent."""

    number: int
    seq: int
    """Where it is in the child's log."""
    kind: Literal["woken", "report", "ending"]
    """`woken` says that someone other than the parent gave it work."""
    content: tuple[Text, ...] = ()
    reason: ev.EndReason | None = None
    answers: int = 0
    """The number of the parent's last message that the child had received."""


class News(Record):
    child: str
    spent: Spent
    told: int
    """How many letters the child has written."""
    letters: tuple[Letter, ...] = ()
    paused: bool | None = None
    """It only waits, so its parent's time budget stands still. None if that is not known."""


class Child(BaseModel):
    id: str
    label: str
    mode: Mode
    permission: Permission
    model: str | None = None
    preset: str | None = None
    read_only: bool | None = None
    asked: int
    """The number of the last message sent to it."""
    answered: int = 0
    heard: int = 0
    read_from: int = 0
    """Its later letters are at this seq of its log or after."""
    spent: Spent = Spent()
    stopped: bool = False
    """It was told to stop, so what it still says wakes nobody."""
    paused: bool = False
    ending: Ending | None = None
    """Kept until whoever waits for it has taken it."""


class Started(ev.Body, type="subagent/started", essential=True):
    id: str
    label: str
    mode: Mode
    permission: Permission
    model: str | None = None
    preset: str | None = None
    read_only: bool | None = None
    """Whatever its parent may do later."""


class Asked(ev.Body, type="subagent/asked", essential=True):
    id: str
    number: int
    permission: Permission


class Heard(ev.Body, type="subagent/heard", essential=True):
    id: str
    number: int
    read_from: int
    working: bool
    answers: int = 0
    ending: Ending | None = None
    """Without its content, if that went to the inbox."""

    def describe(self) -> Description | None:
        if self.ending is None or self.ending.completed:
            return None
        tone = "warning" if self.ending.reason.kind == "aborted" else "error"
        return Description(text=f"The subagent {self.id} {self.ending.outcome}.", tone=tone)


class Stopped(ev.Body, type="subagent/stopped", essential=True):
    id: str


class Paused(ev.Body, type="subagent/paused"):
    """A child of a timed agent has begun to wait, or works again."""

    id: str
    paused: bool


class Released(ev.Body, type="subagent/released", essential=True):
    """Whoever waited for a child no longer does."""

    id: str
    mode: Literal["background", "dropped"]


class Role(BaseModel):
    """A session as the child of another."""

    parent: str
    continuable: bool = False
    asked: int = 0
    told: int = 0
    owes_ending: bool = False
    expected: bool = False
    """The parent knows that it is working."""
    in_turn: bool = False
    gave_up: bool = False
    """Since its last turn, it has stopped the children that it was waiting for."""

    def apply(self, event: ev.Event) -> None:
        match event.body:
            case ev.InboxSpliced(inserted=messages):
                for message in messages:
                    if message.source.name == self.parent and (ticket := Ticket.read(message.id)):
                        self.asked, self.continuable = max(self.asked, ticket.number), ticket.continuable
                        self.owes_ending = self.expected = True
            case ev.TurnStart():
                self.owes_ending, self.in_turn, self.gave_up = True, True, False
            case ev.TurnEnd():
                self.in_turn = False
            case Stopped():
                self.gave_up = not self.in_turn
            case ev.EndSeed():
                self.expected = False
            case Letter(number=number, kind=kind):
                self.told = number
                self.owes_ending = self.expected = kind != "ending"


class Family(Folded):
    role: Role | None = None
    children: dict[str, Child] = {}
    working: dict[str, None] = {}
    """The children whose ending is still to come."""
    last_turn_end: int | None = None

    def apply(self, event: ev.Event) -> None:
        if self.role:
            self.role.apply(event)
        match event.body:
            case ev.SessionOpened(header=header):
                parent = header.parent_session if header.origin == "subagent" else None
                if parent != (self.role.parent if self.role else None):
                    self.role = Role(parent=parent) if parent else None
            case ev.EndSeed(inherited=True):
                self.children, self.working = {}, {}
            case ev.TurnEnd():
                self.last_turn_end = event.seq
            case Started(id=id) as started:
                self.children[id], self.working[id] = Child(**dict(started), asked=event.seq), None
            case ev.UsageAdded(source=id) as added if id in self.children:
                self._count(self.children[id], added)
            case Paused(id=id, paused=paused) if id in self.children:
                self.children[id].paused = paused
            case Asked(id=id) | Heard(id=id) | Stopped(id=id) | Released(id=id) if id in self.children:
                self._change(self.children[id], event.body)

    def _count(self, child: Child, added: ev.UsageAdded) -> None:
        spent = child.spent
        cost = None if spent.cost is None or added.cost is None else spent.cost + added.cost
        child.spent = Spent(usage=spent.usage + added.usage, cost=cost, steps=spent.steps + added.steps)

    def _change(self, child: Child, change: ev.Body | None) -> None:
        match change:
            case Asked(number=number, permission=permission):
                child.asked, child.permission, child.stopped = number, permission, False
                if child.answered < number:
                    self.working[child.id] = None
            case Heard():
                child.heard, child.read_from = change.number, change.read_from
                child.answered = max(child.answered, change.answers)
                if child.mode != "continuable":
                    child.ending = child.ending or change.ending
                if change.working:
                    self.working[child.id] = None
                else:
                    child.stopped = child.paused = False
                    self.working.pop(child.id, None)
            case Stopped():
                child.stopped = True
            case Released(mode=mode):
                child.mode = mode
        if child.mode in ("background", "dropped") and child.id not in self.working:
            del self.children[child.id]


class Suspects(Record):
    ids: tuple[str, ...]


class Cursor(Record):
    id: str
    heard: int
    read_from: int
    working: bool


class Check(Record):
    cursors: tuple[Cursor, ...]


class Finding(Record):
    news: News
    gone: Ending | None = None
    """How its run ended, if it has none any more."""
    more: bool = False
    """It has more letters than one result can hold."""


class Findings(Record):
    findings: tuple[Finding, ...]
    """For the first of the cursors, as many as one result can hold."""


class Survey(Record):
    descendants: bool


class Relative(Record):
    id: str
    label: str
    parent: str
    depth: int
    status: Literal["running", "idle", "ready"]


class Relatives(Record):
    agents: tuple[Relative, ...]


WATCH = Effect("watch_subagents", Nothing, Suspects, "agent")
"""Returns once a child that should be working has no run, or none should be working."""
CHECK = Effect("check_subagents", Check, Findings, "agent")
SURVEY = Effect("survey_subagents", Survey, Relatives, "agent")
VET_PRESET = Effect("vet_subagent_preset", Options, Nothing, "agent")
