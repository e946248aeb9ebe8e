"""Session state, as a pure fold of the log. It holds no transcript."""

from pydantic import BaseModel, ConfigDict

from . import events as ev
from . import surface
from .composition import Composition
from .messages import Message, Text, ToolCall, Usage
from .options import Options
from .records import Record, digest_of, one_line
from .requests import CallConfig, Header, RequestContext
from .surface import Node

RECENT_IDS = 1024
"""How many message ids are remembered, so that a redelivered message is dropped."""
UNKNOWN_MARK = "unknown"
"""A source's last message went with the end of the surface, as in a rewind, so an outdated one may show."""


class Folded(BaseModel):
    """State that is rebuilt from the log. `apply` must depend on nothing but the event."""

    model_config = ConfigDict(defer_build=True)

    def apply(self, event: ev.Event) -> None:
        raise NotImplementedError


class OpenCall(Record):
    """A call in the last reply that has no result yet."""

    key: str
    """The reply's id and the call's index: unique, which a provider's call id is not."""
    call: ToolCall
    seq: int | None = None
    """Its `tool/call` event, once it has started."""


class HeaderOutline(Record):
    config: CallConfig
    adapter_defaults: tuple[str, ...]
    tool_names: tuple[str, ...]
    tokens: int
    digest: str

    @classmethod
    def of(cls, header: Header) -> "HeaderOutline":
        encoded = header.to_json()
        return cls(
            config=header.config,
            adapter_defaults=header.adapter_defaults or (),
            tool_names=tuple(tool.name for tool in header.tools or ()),
            tokens=len(encoded) // 4 if header.tools else 0,
            digest=digest_of(encoded),
        )


class SessionState(Folded):
    """What the loop knows of a session, folded from its log."""

    next_seq: int = 0
    last_time: int = 0
    last_type: str = ""
    session: ev.SessionHeader = ev.SessionHeader(id="", created_at=0)
    options: Options = Options()
    composition: Composition = Composition(preset="", entries=())
    title: str = ""
    moved: bool = False
    """The working folder is not where the session began."""

    inbox: dict[ev.Target, list[Message]] = {"next-step": [], "next-turn": []}
    claimed: dict[str, tuple[ev.Target, Message]] = {}
    """By id, what a step took from the inbox and has yet to put on the surface."""
    recent_ids: dict[str, None] = {}
    questions: dict[str, ev.Question] = {}

    turn: int = 0
    step: int = 0
    in_turn: bool = False
    in_step: bool = False
    open_calls: list[OpenCall] = []
    answer: tuple[Text, ...] = ()
    """The last text that the model wrote in the latest turn."""
    last_reason: ev.EndReason | None = None

    nodes: list[Node] = []
    surface_tokens: int = 0
    marks: dict[str, tuple[int, str]] = {}
    """By source name, the seq and mark of its last marked message that is still on the surface."""
    header: HeaderOutline | None = None
    context: RequestContext | None = None
    model_changed: bool = False
    """The options name another model than the last header does."""
    reopened: bool = False
    """No header was logged since the session was resumed or forked."""
    rewritten: bool = False
    """The surface had a replacement since the last header."""

    steps: int = 0
    usage: Usage = Usage()
    cost: float | None = 0
    """None once tokens were spent at an unknown price."""
    unestimated_tokens: int = 0
    """The provider's count for the last request and reply, less the estimate for them."""

    @property
    def pending(self) -> list[Message]:
        return [*self.inbox["next-step"], *self.inbox["next-turn"]]

    @property
    def context_tokens(self) -> int:
        """The size of the next request: the provider's last count, plus an estimate of the rest."""
        return self._estimate() + self.unestimated_tokens

    @property
    def context_window(self) -> int | None:
        return self.options.context_window or (self.context.context_window if self.context else None)

    def mark_of(self, source_name: str) -> str | None:
        return self.marks[source_name][1] if source_name in self.marks else None

    def apply(self, event: ev.Event) -> None:
        if event.message is not None and surface.adds_node(event):
            self._place(event, event.message)
        self.next_seq, self.last_time, self.last_type = event.seq + 1, event.time, event.type
        match event.body:
            case ev.SessionOpened(header=header, options=options, composition=composition):
                self.session, self.composition = header, composition
                self._configure(options)
            case ev.SessionConfigured(options=options):
                self._configure(options)
            case ev.SessionMoved(cwd=cwd):
                self.session, self.options = self.session.replace(cwd=cwd), self.options.replace(cwd=cwd)
                self.moved = True
            case ev.SessionTitled(title=title):
                self.title = title
            case ev.EndSeed(inherited=inherited):
                self.reopened = True
                if inherited:
                    self.inbox = {"next-step": [], "next-turn": []}
                    self.recent_ids, self.steps, self.usage, self.cost = {}, 0, Usage(), 0
            case ev.InboxSpliced() as splice:
                self._splice(splice)
            case ev.UserMessage(id=id):
                self.claimed.pop(id, None)
            case ev.MessagesDiscarded(messages=messages):
                for message in messages:
                    self.claimed.pop(message.id, None)
            case ev.TurnStart(turn=turn):
                self.turn, self.step, self.in_turn, self.answer = turn, 0, True, ()
            case ev.TurnEnd(reason=reason):
                self.in_turn, self.last_reason, self.open_calls, self.claimed = False, reason, [], {}
            case ev.StepStart(step=step):
                self.step, self.in_step, self.steps = step, True, self.steps + 1
            case ev.StepEnd():
                self.in_step = False
            case ev.AssistantMessage() as reply:
                self._reply(reply)
            case ev.AnswerSet(content=content):
                self.answer = content
            case ev.AssistantAttempt(usage=Usage() as usage):
                self._spend(usage, self.price_of(usage))
            case ev.UsageAdded(usage=usage, cost=cost, steps=steps):
                self._spend(usage, cost)
                self.steps += steps
            case ev.ToolCalled():
                index = next(index for index, call in enumerate(self.open_calls) if call.seq is None)
                self.open_calls[index] = self.open_calls[index].replace(seq=event.seq)
            case ev.ToolAnswered() if event.surface_op == "append":
                del self.open_calls[:1]
            case ev.RequestHeader(header=header):
                self.header = HeaderOutline.of(header)
                self.reopened = self.rewritten = self.model_changed = False
            case ev.ContextChanged() as context:
                self.context = RequestContext(**dict(context))
            case ev.CommandRun(command_id=id):
                self._remember(id)
            case ev.PersonAsked() as asked:
                self.questions[asked.id] = ev.Question(**dict(asked))
            case ev.PersonAnswered(id=id):
                self.questions.pop(id, None)

    def price_of(self, usage: Usage) -> float | None:
        if usage.cost is not None:
            return usage.cost
        return self.context.price.of(usage) if self.context and self.context.price else None

    def _estimate(self) -> int:
        return self.surface_tokens + (self.header.tokens if self.header else 0)

    def _configure(self, options: Options) -> None:
        names = ("model", "base_url", "context_window", "effort")
        self.model_changed |= any(getattr(options, name) != getattr(self.options, name) for name in names)
        self.options = options

    def _place(self, event: ev.Event, message: Message) -> None:
        where, node = surface.span(self.nodes, event), Node.of(event, message)
        hidden, before = self.nodes[where], self._estimate()
        cuts_the_end = where.start > 1 and where.stop == len(self.nodes)
        self.nodes[where] = [node]
        self.surface_tokens += node.tokens - sum(old.tokens for old in hidden)
        if hidden:
            gone = {old.seq for old in hidden}
            kept = {name: mark for name, mark in self.marks.items() if mark[0] not in gone}
            doubted = dict.fromkeys(self.marks if cuts_the_end else (), (event.seq, UNKNOWN_MARK))
            self.marks = doubted | kept
            self.rewritten = True
            # The estimate's error lay in all of the text, so it shrinks with it.
            self.unestimated_tokens = self.unestimated_tokens * self._estimate() // max(before, 1)
        if message.source.name and message.source.mark is not None:
            self.marks[message.source.name] = (event.seq, message.source.mark)

    def _splice(self, splice: ev.InboxSpliced) -> None:
        queue = self.inbox[splice.target]
        where = slice(splice.start, splice.start + (splice.removed_count or 0))
        if splice.outcome is None:
            self.claimed |= {message.id: (splice.target, message) for message in queue[where]}
        queue[where] = splice.inserted
        for message in splice.inserted:
            self.claimed.pop(message.id, None)
            self._remember(message.id)
            if not self.title and message.source.kind in ("user", "agent"):
                self.title = one_line(" ".join(message.text[:400].split()[:8]), 60)

    def _remember(self, id: str) -> None:
        self.recent_ids[id] = None
        if len(self.recent_ids) > RECENT_IDS:
            del self.recent_ids[next(iter(self.recent_ids))]

    def _reply(self, reply: ev.AssistantMessage) -> None:
        message, self.claimed = reply.message, {}
        self.open_calls = [
            OpenCall(key=f"{message.id}-{index}", call=call) for index, call in enumerate(message.tool_calls)
        ]
        if message.text.strip():
            self.answer = tuple(block for block in message.content if isinstance(block, Text))
        if reply.usage:
            self._spend(reply.usage, self.price_of(reply.usage))
            if reply.usage.total_tokens > reply.usage.output_tokens:
                self.unestimated_tokens = reply.usage.total_tokens - self._estimate()

    def _spend(self, usage: Usage, cost: float | None) -> None:
        self.usage += usage.replace(cost=None)
        self.cost = None if self.cost is None or cost is None else self.cost + cost
