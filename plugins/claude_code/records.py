"""What the log holds of Claude Code's files. Rules and the text of hooks stay out: they may hold secrets."""

import re
from typing import Literal

from pydantic import Field, JsonValue

from ...plugin import Blob, Body, Effect, Event, Finding, Nothing, Record, Surveyed, Typed
from ...plugin import events as ev

PLUGIN = "claude_code"
RUN_HOOKS, EXPAND_COMMAND = "run_hooks", "expand_command"
"""Calls that no model makes. As calls they have a ledger entry, a checkpoint and the sandbox."""
QUESTION = "trust-"
ROLE = "agent:"
"""Starts the mark of a subagent's task, before the name of its definition."""

HookEvent = Literal[
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "PermissionRequest",
    "UserPromptSubmit",
    "SessionStart",
    "SessionEnd",
    "Stop",
    "SubagentStart",
    "SubagentStop",
    "Notification",
]


class Config(Typed):
    models: dict[str, str] = Field(default={}, max_length=20)
    """The models that subagents' aliases stand for, such as `{ haiku = "ollama/small" }`."""
    expects_files: bool = False
    """Look for them before the first message. It is set for a session that starts where there are some."""


class Trigger(Record):
    event: HookEvent
    matcher: str = ""

    def fires(self, event: str, subjects: tuple[str, ...]) -> bool:
        """Plain names are matched whole, and anything else as a regular expression."""
        if event != self.event or self.matcher in ("", "*") or not subjects:
            return event == self.event
        if re.fullmatch(r"[\w|, -]+", self.matcher):
            return not {*re.split(r"[|, ]+", self.matcher)}.isdisjoint(subjects)
        return any(re.search(self.matcher, subject) for subject in subjects)


class Slash(Record):
    name: str
    help: str


class AgentType(Record):
    name: str
    description: str
    tools: tuple[str, ...] | None = None
    disallowed: tuple[str, ...] = ()
    model: str | None = None
    """As the config has it for the alias."""
    claude_model: str | None = None
    """What it asks for, in a session that uses one of Anthropic's."""
    read_only: bool = False
    max_steps: int | None = None
    prompt: str | None = None
    """Only for the session that is this agent."""


class Offer(Record):
    """What waits for the user's acceptance."""

    id: str
    text: str


class Imported(Finding):
    exact = ("root", "triggers", "denied", "judged", "guards_files")
    root: str | None = None
    commands: tuple[Slash, ...] = ()
    agents: tuple[AgentType, ...] = ()
    triggers: tuple[Trigger, ...] = ()
    denied: tuple[str, ...] = ()
    """Tools that a rule denies whole."""
    judged: tuple[str, ...] = ()
    """Tools whose calls must be held against the rules."""
    guards_files: bool = False
    allows: bool = False
    offer: Offer | None = None

    @property
    def restrains(self) -> bool:
        return bool(self.triggers or self.denied or self.judged or self.guards_files)


class ToolsAllowed(Body, type="claude_code/allowed"):
    """A command's `allowed-tools`, for the rest of the turn."""

    rules: tuple[str, ...]


class Known(Surveyed[Imported]):
    plugin = PLUGIN
    finding: Imported = Imported()
    declined: str | None = None
    """The offer that the user last turned down."""
    accepted: bool = False
    """The answer to the last question."""
    allowed: tuple[str, ...] = ()
    role_name: str | None = None
    role: AgentType | None = None
    """The definition as this subagent first read it, so that it cannot rewrite itself."""
    opening: str | None = None
    """How the session last began, until its next step."""

    def apply(self, event: Event) -> None:
        super().apply(event)
        match event.body:
            case ev.PersonAnswered(id=id, answer=answer) if id.startswith(QUESTION):
                choice = answer.choice if answer else None
                self.accepted = choice == "approve"
                self.declined = id.split("-")[1] if choice == "reject" else None
            case ev.InboxSpliced(inserted=messages) if self.role_name is None:
                for source in (message.source for message in messages):
                    if source.kind == "agent" and source.mark and source.mark.startswith(ROLE):
                        self.role_name = source.mark.removeprefix(ROLE)
            case ToolsAllowed(rules=rules):
                self.allowed += rules
            case ev.TurnEnd():
                self.allowed = ()
            case ev.SessionOpened():
                self.opening = "resume" if event.seq and self.opening != "startup" else "startup"
            case ev.StepStart():
                self.opening = None
        if event.type == "compaction/summary":
            self.opening = "compact"
        if self.role_name and self.role is None:
            self.role = next((one for one in self.finding.agents if one.prompt is not None), None)

    def agent(self, name: str) -> AgentType | None:
        return next((one for one in self.finding.agents if one.name == name.lower()), None)


class Use(Record):
    """A tool call, for an activity."""

    name: str
    id: str
    arguments: JsonValue = None
    blob: Blob | None = None


class Judge(Record):
    use: Use
    grant: str | None = None
    """What the call asks for, if it has come to that."""


class Ruling(Record):
    kind: Literal["deny", "ask", "allow"] | None = None
    rule: str = ""
    unsure: bool = False
    """The text of a command does not tell whether it runs what the rule names."""


class Occasion(Record):
    event: HookEvent
    subjects: tuple[str, ...] = ()
    """What matchers are held against."""
    fields: dict[str, JsonValue] = {}
    texts: dict[str, Blob] = {}
    """More fields, which are too long for history."""
    use: Use | None = None


class Said(Record):
    """What the hooks of one occasion decided together."""

    block: str | None = None
    ask: str | None = None
    stop: str | None = None
    context: str = ""
    """For the model."""
    notices: tuple[str, ...] = ()


class Invocation(Record):
    name: str
    args: str = ""


class Expanded(Record):
    allowed: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()


class Acceptance(Record):
    id: str


JUDGE = Effect("judge_imported_rules", Judge, Ruling)
ACCEPT = Effect("accept_project_files", Acceptance, Nothing)
