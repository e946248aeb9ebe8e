"""Drives `call_model` against a hand-built log, with a real store and real HTTP but no workflow."""

import dataclasses
import itertools
import secrets

from temporalio.testing import ActivityEnvironment

from perdure.activities.context import Services
from perdure.activities.model.call import call_model
from perdure.activities.model.routes import bind_model
from perdure.activities.views import Views
from perdure.core import events as ev
from perdure.core.activity_types import CallModel
from perdure.core.composition import Composition, Entry
from perdure.core.config import Settings
from perdure.core.messages import Message, Text, ToolResult
from perdure.core.options import Options
from perdure.core.providers import ProviderConfig
from perdure.core.registry import PluginDefinition, Registry
from perdure.core.requests import CallConfig, Header, ToolSchema
from perdure.core.segments import Segment, Writer
from perdure.core.wire import Status
from perdure.plugins.anthropic import activities as anthropic
from perdure.plugins.chat_completions import activities as chat_completions
from perdure.plugins.ollama import activities as ollama
from perdure.plugins.responses import activities as responses

READ = ToolSchema(
    name="read_file",
    description="Read a text file.",
    parameters={"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
)
PROTOCOLS = ("chat-completions", "anthropic", "responses")


def _blocks(content):
    return tuple(Text(text=block) if isinstance(block, str) else block for block in content)


class Conversation:
    """A session whose provider `mock` is at `base_url`. Each protocol's name is a provider there too."""

    def __init__(self, store, base_url, *, system="Be brief.", plugins=(), **route):
        registry = Registry()
        for module in (chat_completions, anthropic, responses, ollama, *plugins):
            registry.add(PluginDefinition.of(module.__name__, module))
        providers = {name: ProviderConfig(base_url=base_url, protocol=name) for name in PROTOCOLS}
        providers["anthropic"] = providers["anthropic"].replace(key_env="")
        providers["mock"] = ProviderConfig(base_url=base_url, **route)
        self.services = Services(Settings(providers=providers), registry, store, Views(store, registry))
        self.id = secrets.token_hex(8)
        self.head = None
        self.config = CallConfig(provider="mock", model="m")
        self.tools = (READ,)
        self.heartbeats = []
        self._header = ev.SessionHeader(id=self.id, created_at=0)
        self._seqs = itertools.count()
        self._pending = []
        entries = tuple(Entry(id=module.__name__, plugin=module.__name__) for module in plugins)
        composition = Composition(preset="test", entries=entries)
        self.emit(ev.SessionOpened(header=self._header, options=Options(), composition=composition))
        self.emit(ev.TurnStart(turn=1))
        self.emit(ev.StepStart(turn=1, step=1))
        self.system = self.tell(system, role="system")

    def emit(self, body, op=None, cites=()):
        self._pending.append(event := ev.Event.of(body, next(self._seqs), 0, op, cites))
        return event

    def tell(self, *content, role="user", replacing=None):
        message = Message(id=secrets.token_hex(4), role=role, content=_blocks(content))
        kind = {"system": ev.SystemMessage, "developer": ev.DeveloperMessage}.get(role)
        body = kind(turn=1, step=1, message=message) if kind else ev.UserMessage.wrap(message)
        if replacing:
            return self.emit(body, ev.Replace(start=replacing.seq, end=replacing.seq), (replacing.seq,))
        return self.emit(body, "append")

    def answer(self, reply, *content, is_error=False):
        """Give each of the reply's calls this result."""
        for call in reply.message.tool_calls:
            result = ToolResult(call_id=call.id, content=_blocks(content), is_error=is_error)
            message = Message(id=secrets.token_hex(4), role="tool", content=(result,))
            self.emit(ev.ToolAnswered(turn=1, step=1, message=message, name=call.name), "append")

    async def flush(self):
        bound = await bind_model(self.services, self.config)
        header = Header(config=bound.binding.config if bound.binding else self.config, tools=self.tools)
        self.emit(ev.RequestHeader(header=header, reason="change"))
        segment = Segment(parent=self.head and self.head.digest, events=tuple(self._pending))
        writer = Writer(run_id="run", history_length=segment.events[-1].seq, signals_applied=0)
        self._pending = []
        self.head = await self.services.store.append(self._header, segment, writer, Status(id=self.id), {})

    async def ask(self, text=None, *, aside=None):
        """Make one request, and log its reply as the loop would."""
        if text:
            self.tell(text)
        await self.flush()
        self.activity = ActivityEnvironment()
        self.activity.info = dataclasses.replace(self.activity.info, workflow_id=self.id)
        self.activity.on_heartbeat = lambda *details: self.heartbeats.extend(details)
        reply = await self.activity.run(call_model, self.services, CallModel(head=self.head, aside=aside))
        reply = type(reply).model_validate_json(reply.to_json())
        if reply.finish != "error" and not aside:
            answered = ev.AssistantMessage(turn=1, step=1, message=reply.message, sends=reply.sends)
            self.logged = self.emit(answered, "append")
        return reply
