"""When hooks run, and what becomes of what they say."""

from dataclasses import replace

from pydantic import JsonValue

from ....plugin import (
    Call,
    Message,
    Notice,
    Plugin,
    Scope,
    Text,
    ToolOutput,
    call_unlisted,
    hooks,
    new_id,
    shorten,
    text_of,
)
from ..names import names_of
from ..records import RUN_HOOKS, HookEvent, Known, Occasion, Said, Use

MAX_STOP_BLOCKS = 8
"""How often hooks may keep one turn from ending."""
MAX_RESPONSE_CHARS = 30_000


def use_of(call: Call) -> Use:
    blob = call.block.blob
    return Use(name=call.name, id=call.id, arguments=None if blob else call.arguments, blob=blob)


def names_for(call: Call) -> tuple[str, ...]:
    return names_of(call.name, call.tool and call.tool.spec, call.arguments)


class Firing:
    def __init__(self, plugin: Plugin, known: Known) -> None:
        self._plugin, self._agent, self._known = plugin, plugin.agent, known
        self._blocked = (0, 0)
        """A turn, and how often it was kept from ending."""
        self._told: set[str] = set()

    @property
    def _subagent(self) -> str | None:
        is_one = self._agent.state.session.origin == "subagent"
        return self._known.role_name or "general-purpose" if is_one else None

    def is_due(self, event: HookEvent, *subjects: str) -> bool:
        return any(trigger.fires(event, subjects) for trigger in self._known.finding.triggers)

    async def fire(self, occasion: Occasion, scope: Scope, key: str | None = None) -> Said:
        if not self.is_due(occasion.event, *occasion.subjects):
            return Said()
        if kind := self._subagent:
            occasion = occasion.replace(
                fields=occasion.fields | {"agent_id": self._agent.id, "agent_type": kind}
            )
        output = await call_unlisted(self._plugin, RUN_HOOKS, occasion, key=key or new_id(), scope=scope)
        if output.error or output.value is None:
            why = f"The {occasion.event} hooks could not be run. {shorten(output.text, 500)}"
            said = Said() if scope.cancelled else Said(ask=why, notices=(why,))
        else:
            said = Said.model_validate(output.value)
        for text in (text for text in said.notices if text not in self._told):
            self._told.add(text)
            self._agent.log.emit(Notice(source=self._plugin.entry.id, text=text))
        if said.stop and self._agent.phase == "running":
            self._agent.cancel(reason=said.stop, keep_inbox=True)
        return said

    async def about(self, call: Call, event: HookEvent, **fields: JsonValue) -> Said:
        """The key follows from the call's, since a run that continues asks its hooks again."""
        if not self.is_due(event, *names_for(call)):
            return Said()
        occasion = Occasion(event=event, subjects=names_for(call), fields=fields, use=use_of(call))
        return await self.fire(occasion, call.scope, f"{call.key}-{event}")

    async def after(self, call: Call, output: ToolOutput) -> tuple[Message, ...]:
        if not self._known.finding.triggers:
            return ()
        text = shorten(output.text, MAX_RESPONSE_CHARS)
        if output.error or (output.meta or {}).get("exit_code"):
            said = await self.about(call, "PostToolUseFailure", error=text)
        else:
            response: JsonValue = {"success": True, "stdout": text, "stderr": "", "interrupted": False}
            said = await self.about(call, "PostToolUse", tool_response=response)
        return self.messages(
            said.block and f"A hook objects to your call of {call.name}: {said.block}", said.context
        )

    async def before_step(self, step: hooks.PreStep, decision: hooks.Enter) -> hooks.Decision:
        scope, contexts = self._agent.scope, list[str]()
        if (source := self._known.opening) and (decision.messages or step.owed):
            if kind := self._subagent:
                occasion = Occasion(event="SubagentStart", subjects=(kind,))
            else:
                occasion = Occasion(event="SessionStart", subjects=(source,), fields={"source": source})
            contexts.append((await self.fire(occasion, scope)).context)
        for message in (one for one in step.messages if one.source.kind == "user"):
            blobs = [part.blob for part in message.content if isinstance(part, Text) and part.blob]
            occasion = Occasion(event="UserPromptSubmit", fields={"prompt": message.text})
            said = await self.fire(occasion.replace(texts={"prompt": blobs[0]} if blobs else {}), scope)
            if said.block or said.stop:
                return hooks.Reject(f"A hook refused the message: {said.block or said.stop}", "HOOK")
            contexts.append(said.context)
        return replace(decision, messages=(*decision.messages, *self.messages(*contexts)))

    async def before_stopping(self, turn: int) -> None:
        kind, count = self._subagent, self._blocked[1] if self._blocked[0] == turn else 0
        event, subjects = ("SubagentStop", (kind,)) if kind else ("Stop", ())
        if not self.is_due(event, *subjects):
            return
        answer = shorten(text_of(self._agent.state.answer), MAX_RESPONSE_CHARS)
        fields: dict[str, JsonValue] = {"stop_hook_active": count > 0, "last_assistant_message": answer}
        said = await self.fire(Occasion(event=event, subjects=subjects, fields=fields), self._agent.scope)
        if said.block and count >= MAX_STOP_BLOCKS:
            text = f"A {event} hook kept the turn going {count} times, so it was ended: {said.block}"
            self._agent.log.emit(Notice(source=self._plugin.entry.id, text=text))
        elif said.block and not self._agent.scope.cancelled:
            self._blocked = turn, count + 1
            self._agent.steer(self._plugin.message(f"A hook says that you are not done: {said.block}"))

    def messages(self, *texts: str | None) -> tuple[Message, ...]:
        return tuple(self._plugin.message(text) for text in texts if text)
