"""Puts a call that needs approval to a person, and waits for as long as that takes."""

import asyncio
from dataclasses import dataclass

from pydantic import JsonValue
from pydantic_core import to_json
from temporalio import workflow

from ...plugin import (
    APPROVED,
    DENIED,
    REFUSED,
    ApprovalRequest,
    Call,
    Cancelled,
    Plugin,
    Question,
    ToolError,
    ToolOutput,
    aborted,
    as_object,
    digest_of,
    hook,
    hooks,
    one_line,
)
from ...plugin.events import OFFER
from ..sandbox.records import can_remember, gains_from_memory, host_of, lasting_grants
from .records import (
    ALSO,
    COMMAND,
    JUDGE,
    JUDGE_AT_WORKSPACE,
    UNREAD,
    ApprovalAsked,
    ApprovalDecided,
    Script,
    SessionGrants,
    Verdict,
    may_ask,
)

CHOICES = ("once", "session", "reject")
CHOICES_WITH_PROJECT = (*CHOICES, "project")


Decision = hooks.Allow | hooks.Deny | hooks.Ask


@dataclass(frozen=True)
class AskAsItRuns(hooks.Ask):
    """One call may have several of these, as when a page redirects."""

    lasting: bool = False


class Approvals(Plugin):
    state: SessionGrants

    def start(self) -> None:
        self._asking: dict[str, asyncio.Lock] = {}

    @hook(hooks.PRE_EXECUTE)
    async def obey_rules(self, call: Call, next: hooks.Next[Decision]) -> Decision:
        decision = await next()
        if isinstance(decision, hooks.Deny) or self._is_judged_as_it_runs(call):
            return decision
        verdict, lasting = await self._judge(call), lasting_grants(self.agent.log.fold)
        verdict.refuse_if_denied()
        if verdict.asks:
            # Unless the question below gets a yes, the call ends.
            call.grants[APPROVED] = [*verdict.asks]
        asks = {grant: reason for grant, reason in verdict.asks.items() if grant not in lasting}
        if not asks or (grant := " and ".join(asks)) in lasting:
            return decision
        also = f"{ALSO}{decision.reason or 'a plugin asks first.'}" if isinstance(decision, hooks.Ask) else ""
        return hooks.Ask(" ".join(asks.values()) + also, grant)

    @hook(hooks.EXECUTE)
    async def ask_as_it_runs(self, call: Call, next: hooks.Next[ToolOutput]) -> ToolOutput:
        """A tool that turns out to need approval is called again once it has it."""
        while request := ApprovalRequest.of(output := await next()):
            given, refused = call.grants.get(APPROVED), as_object(call.grants.get(REFUSED))
            if (
                request.grant in (given := given if isinstance(given, list) else [])
                or request.grant in refused
            ):
                break
            said = ""
            try:
                approval = await self._ask_in_turn(call, request)
            except ToolError as error:
                if not request.underway:
                    raise
                approval, said = "rejected", str(error)
            if approval == "allowed-once":
                call.grants[APPROVED] = [*given, request.grant]
            elif request.underway:
                # As resumed, it reaches its worker even after a cancel, and so its command is stopped.
                call.grants[REFUSED], call.resumed = {**refused, request.grant: said}, True
            else:
                return aborted(dispatched=False) if approval == "cancelled" else output
        return output

    async def _ask_in_turn(self, call: Call, request: ApprovalRequest) -> hooks.Approval:
        """Calls that overlap and need the same take turns, so that one answer can serve them all."""
        ask = AskAsItRuns(request.reason, request.grant, request.lasting)
        async with self._asking.setdefault(request.grant, asyncio.Lock()):
            if call.scope.cancelled:
                return "cancelled"
            return await self.agent.hooks.waterfall(hooks.APPROVAL, call, ask, default=lambda: "unavailable")

    @hook(hooks.APPROVAL)
    async def decide(self, call: Call, ask: hooks.Ask, next: hooks.Next[hooks.Approval]) -> hooks.Approval:
        id, log = f"approval-{call.key}", self.agent.log
        grant = ask.grant or f"{call.name}: {ask.reason or 'any call'}"
        if isinstance(ask, AskAsItRuns):
            id += f"-{digest_of(grant.encode())[:6]}"
        if id not in self.state.open:
            if grant in lasting_grants(log.fold):
                return "allowed-once"
            try:
                by_rule = await self._is_allowed_by_rule(call, ask)
            except Cancelled:
                return "cancelled"
            log.emit(ApprovalAsked(id=id, call_id=call.id, tool=call.name, grant=grant, reason=ask.reason))
            if by_rule:
                log.emit(ApprovalDecided(id=id, grant=grant, outcome="allowed-once", by="policy"))
                return "allowed-once"
            if not self._may_ask(grant):
                log.emit(ApprovalDecided(id=id, grant=grant, outcome="rejected", by="policy"))
                raise ToolError(self.text("never"), code=DENIED)
        choices = CHOICES_WITH_PROJECT if can_remember(log.fold, grant) and self._knows_rules() else CHOICES
        try:
            answer = await self.agent.questions.ask(call, _question(id, call, ask, choices))
        except Cancelled:
            log.emit(ApprovalDecided(id=id, grant=grant, outcome="cancelled"))
            return "cancelled"
        if answer.choice == "reject":
            log.emit(ApprovalDecided(id=id, grant=grant, outcome="rejected", by="person"))
            said = f"They said: {answer.text}" if answer.text else ""
            raise ToolError(self.text("rejected", said=said), code=DENIED)
        lasting = answer.choice == "session" or (isinstance(ask, AskAsItRuns) and ask.lasting)
        always = answer.choice == "project"
        outcome = "allowed-session" if lasting and not always else "allowed-once"
        log.emit(ApprovalDecided(id=id, grant=grant, outcome=outcome, by="person", always=always or None))
        return "allowed-once"

    def report(self) -> JsonValue:
        return {"grants": [*self.state.grants]} if self.state.grants else None

    def _may_ask(self, grant: str) -> bool:
        """Whoever wrote an ask rule wants to be asked, also with full access."""
        options = self.agent.state.options
        return may_ask(options) or (options.approvals is None and grant.startswith((COMMAND, UNREAD)))

    def _is_judged_as_it_runs(self, call: Call) -> bool:
        """The usual call of `bash` is left to its activity, which saves a round trip."""
        arguments = as_object(call.arguments)
        usual = not (arguments.get("run_in_background") or arguments.get("sandbox_permissions"))
        in_activity = call.tool is not None and call.tool.spec.place == "workspace"
        return call.name == "bash" and usual and in_activity and not self.agent.state.options.workspace

    async def _is_allowed_by_rule(self, call: Call, ask: hooks.Ask) -> bool:
        """A rule answers for the sandbox, and for no other plugin."""
        if not ask.grant or ALSO in (ask.reason or "") or not gains_from_memory(self.agent.log.fold):
            return False
        return not ask.grant.startswith((COMMAND, UNREAD)) and (await self._judge(call)).allows(ask.grant)

    async def _judge(self, call: Call) -> Verdict:
        """The ask and deny rules of a remote workspace's worker hold as well."""
        script = Script.of(call.tool and call.tool.spec, call.arguments)
        if script is None or not self._knows_rules():
            return Verdict()
        if call.block.blob:
            # Its text is cut here, and no rule can read a NUL.
            script = Script(text=f"\0{call.key}")
        verdict = await self.run(JUDGE, script, scope=call.scope)
        if verdict.denied or not self.agent.state.options.workspace:
            return verdict
        there = await self.run(JUDGE_AT_WORKSPACE, script, scope=call.scope)
        return verdict.replace(denied=there.denied, asks=verdict.asks | there.asks)

    def _knows_rules(self) -> bool:
        return workflow.patched(f"rules-and-project-grants-{self.agent.state.turn}")


def _question(id: str, call: Call, ask: hooks.Ask, choices: tuple[str, ...]) -> Question:
    title = one_line(ask.reason or f"Allow this call of {call.name}?", 500)
    form = OFFER if call.executing and host_of(ask.grant or "") else None
    return Question(id=id, kind="approval", title=title, detail=_shown(call), choices=choices, form=form)


def _shown(call: Call) -> str:
    """Every argument that bears on what the call does, with a command exactly as it will run."""
    arguments = call.arguments
    if not isinstance(arguments, dict):
        return call.block.arguments
    rest = {
        name: value
        for name, value in arguments.items()
        if name not in ("sandbox_permissions", "justification") and value is not None
    }
    if call.name == "bash" and isinstance(command := rest.pop("command", ""), str):
        settings = (f"# {name}: {_json(value)}" for name, value in rest.items() if name != "description")
        lines = [*settings, command]
    else:
        lines = [call.name, *(f"{name}: {_json(value)}" for name, value in rest.items())]
    return "\n".join(
        ["# Too long to show whole: some text is left out.", *lines] if call.block.blob else lines
    )


def _json(value: JsonValue) -> str:
    return to_json(value).decode()
