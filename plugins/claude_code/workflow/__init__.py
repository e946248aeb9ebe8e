"""Uses the commands, subagents, rules, hooks and MCP servers that were set up for Claude Code."""

import re
from functools import partial

from ....plugin import (
    DENIED,
    Call,
    CommandInfo,
    Message,
    Notice,
    PerdureError,
    Scope,
    Surveyor,
    ToolError,
    ToolOutput,
    ToolSpec,
    Verbatim,
    call_unlisted,
    command,
    digest_of,
    hook,
    hooks,
    new_id,
    one_line,
    section,
)
from ....plugin import events as ev
from ...approvals.records import ALSO, COMMAND, UNREAD, ApprovalAsked, ApprovalDecided
from ...sandbox.records import gains_from_memory, lasting_grants
from ..names import covers, names_of, with_family
from ..records import (
    EXPAND_COMMAND,
    JUDGE,
    RUN_HOOKS,
    Config,
    Expanded,
    Invocation,
    Judge,
    Known,
    Occasion,
    Ruling,
    ToolsAllowed,
)
from . import acceptance
from .firing import Firing, names_for, use_of
from .roles import may_use, offer_types

Decision = hooks.Allow | hooks.Deny | hooks.Ask
_TYPED = re.compile(r"/(\S+)\s*(.*)", re.DOTALL)


class ClaudeCode(Surveyor):
    config: Config
    state: Known

    def start(self) -> None:
        self._firing = Firing(self, self.state)
        self._undo: list[hooks.Undo] = []
        self._commands: dict[str, str] = {}
        self._offered: str | None = None
        self.agent.tools.show_only(self._is_shown)
        self.refresh()

    async def stop(self) -> None:
        if self.agent.state.session.origin != "subagent":
            occasion = Occasion(event="SessionEnd", subjects=("other",), fields={"reason": "other"})
            await self._firing.fire(occasion, Scope())

    def refresh(self) -> None:
        """A command whose name a plugin has becomes `project:NAME`. One in a subfolder has two names."""
        offer_types(self.agent, self.state.finding.agents)
        for undo in self._undo:
            undo()
        self._undo, self._commands = [], {}
        found, commands = self.state.finding.commands, self.agent.commands
        taken = {info.name for info in commands.known}
        named = [(f"project:{one.name}" if one.name in taken else one.name, one) for one in found]
        for name, one in (*named, *((one.name.rpartition(":")[2], one) for one in found)):
            if name not in taken and name not in self._commands:
                self._commands[name] = one.name
                self._undo.append(
                    commands.add(CommandInfo(name=name, help=one.help), partial(self._send, name))
                )

    @hook(hooks.CREATED)
    async def list_commands(self, source: str) -> None:
        """So that the first thing that the user types can be one of them."""
        state = self.agent.state
        if self.config.expects_files and not (state.pending or state.options.workspace):
            await self.survey()

    @hook(hooks.TURN_STARTING)
    async def look_first(self, turn: int) -> None:
        if not await self.survey() and self.config.expects_files and not self.state.version:
            raise PerdureError("the project's rules could not be read, so nothing was done")
        if (name := self.state.role_name) and self.state.role is None:
            raise PerdureError(f"the definition of the subagent {name} is gone")
        offer, before = self.state.finding.offer, self._offered
        self._offered = offer and offer.id
        await acceptance.ask_once(self, self.state, is_new=self._offered != before)

    @command("trust")
    async def trust(self, args: str) -> str:
        """Review and accept what the project's files run and allow."""
        return await acceptance.review(self, self.state, args)

    @section(115)
    def role(self) -> str | None:
        return Verbatim(role.prompt) if (role := self.state.role) and role.prompt else None

    @hook(hooks.PRE_STEP)
    async def open_step(self, step: hooks.PreStep, next: hooks.Next[hooks.Decision]) -> hooks.Decision:
        if isinstance(decision := await next(), hooks.Enter):
            decision = await self._firing.before_step(step, decision)
        for message in step.messages if self._commands and isinstance(decision, hooks.Enter) else ():
            typed = message.source.kind == "user" and _TYPED.fullmatch(message.text)
            if typed and (name := self._commands.get(typed[1].lower())):
                decision = step.add(decision, *await self._expand(name, typed[2].strip()))
        return decision

    @hook(hooks.PRE_EXECUTE)
    async def admit(self, call: Call, next: hooks.Next[Decision]) -> Decision:
        finding, role = self.state.finding, self.state.role
        if role and call.tool and not may_use(role, call.tool.spec, call.arguments):
            return hooks.Deny(f"the subagent {role.name} does not have {call.name}.")
        if not finding.restrains:
            return await next()
        names, ruling = with_family(names_for(call)), Ruling()
        if covers(finding.denied, names):
            return _denial(names[0])
        if covers(finding.judged, names):
            ruling = await self.run(JUDGE, Judge(use=use_of(call)), scope=call.scope)
        if ruling.kind == "deny":
            return _denial(ruling.rule)
        if isinstance(decision := await next(), hooks.Deny):
            return decision
        said = await self._firing.about(call, "PreToolUse")
        if said.block:
            return hooks.Deny(f"a hook blocked this call: {said.block}")
        for message in self._firing.messages(said.context if not call.resumed else None):
            self.agent.inject(message)
        exact = UNREAD + digest_of(f"{call.name} {call.block.arguments}".encode(errors="replace"))
        if ruling.unsure:
            reason = f"A rule names {ruling.rule}, and the text does not tell whether this command runs it."
            decision = self._ask(decision, reason, exact)
        elif ruling.kind:
            decision = self._ask(decision, f"The rule {ruling.rule} asks first.", COMMAND + ruling.rule)
        return self._ask(decision, one_line(said.ask, 300), exact) if said.ask else decision

    @hook(hooks.APPROVAL)
    async def answer(self, call: Call, ask: hooks.Ask, next: hooks.Next[hooks.Approval]) -> hooks.Approval:
        """An allow rule answers for the network, and for no other plugin."""
        finding, log, grant = self.state.finding, self.agent.log, ask.grant
        if call.name in (RUN_HOOKS, EXPAND_COMMAND) or grant in lasting_grants(log.fold):
            return await next()
        has_rules = finding.allows or self.state.allowed or "WebFetch" in finding.judged
        if has_rules and grant.startswith(("network", "host:", "fetch:")) and not call.scope.cancelled:
            ruling = await self.run(JUDGE, Judge(use=use_of(call), grant=grant))
            if ruling.kind == "deny":
                raise ToolError(_denial(ruling.rule).reason, code=DENIED)
            if ruling.kind and ALSO not in (ask.reason or "") and gains_from_memory(log.fold):
                id = f"approval-{new_id()}"
                log.emit(
                    ApprovalAsked(id=id, call_id=call.id, tool=call.name, grant=grant, reason=ask.reason)
                )
                log.emit(ApprovalDecided(id=id, grant=grant, outcome="allowed-once", by="policy"))
                return "allowed-once"
        if block := (await self._firing.about(call, "PermissionRequest")).block:
            raise ToolError(f"a hook rejected this call: {block}", code=DENIED)
        return await next()

    @hook(hooks.POST_EXECUTE)
    async def follow_up(
        self, call: Call, output: ToolOutput, next: hooks.Next[hooks.Accept | hooks.Block]
    ) -> hooks.Accept | hooks.Block:
        verdict = await next()
        if call.executing and not call.scope.cancelled:
            for message in await self._firing.after(call, output):
                self.agent.inject(message)
        return verdict

    @hook(hooks.TURN_STOPPING)
    async def before_stopping(self, turn: int) -> None:
        if not self.agent.inbox.next_step:
            await self._firing.before_stopping(turn)

    @hook(hooks.EVENT)
    def notify(self, event: ev.Event) -> None:
        if isinstance(asked := event.body, ev.PersonAsked) and not asked.id.startswith("approval-notify-"):
            kind = "permission_prompt" if asked.kind == "approval" else "elicitation_dialog"
            if self._firing.is_due("Notification", kind):
                fields = {"message": asked.title, "notification_type": kind}
                occasion = Occasion(event="Notification", subjects=(kind,), fields={**fields})
                # The key shows in the id of a question that the hook itself causes.
                self.agent.spawn(
                    self._firing.fire(occasion, self.agent.scope, f"notify-{new_id()}"), hold=True
                )

    def _is_shown(self, spec: ToolSpec) -> bool:
        role, denied = self.state.role, self.state.finding.denied
        if denied and covers(denied, with_family(names_of(spec.name, spec))):
            return False
        return role is None or may_use(role, spec)

    def _send(self, name: str, args: str) -> None:
        """It is expanded in its turn, as is any message that starts with a command's name."""
        self.agent.followup(Message.of(f"/{name} {args}".strip()))

    async def _expand(self, name: str, args: str) -> tuple[Message, ...]:
        agent, asked = self.agent, Invocation(name=name, args=args)
        output = await call_unlisted(self, EXPAND_COMMAND, asked, key=new_id(), scope=agent.scope)
        agent.scope.check()
        if output.error:
            raise PerdureError(f"/{name} could not be run. {output.text}")
        expanded = Expanded.model_validate(output.value)
        for text in expanded.notices:
            agent.log.emit(Notice(source=self.entry.id, text=text))
        if expanded.allowed:
            agent.log.emit(ToolsAllowed(rules=expanded.allowed))
        return output.additional_contexts or ()

    def _ask(self, inner: Decision, reason: str, grant: str) -> Decision:
        """A grant of ours must not answer another plugin's question."""
        if grant in lasting_grants(self.agent.log.fold):
            return inner
        also = f"{ALSO}{inner.reason or 'a plugin asks first.'}" if isinstance(inner, hooks.Ask) else ""
        return hooks.Ask(reason + also, grant)


def _denial(rule: str) -> hooks.Deny:
    return hooks.Deny(f"nothing was done: a rule denies {rule}. Do not try to get the same done another way.")
