"""Puts a call that needs approval to a person, and waits for as long as that takes."""

import asyncio
from dataclasses import dataclass

from pydantic import JsonValue
from pydantic_core import to_json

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
from .records import ApprovalAsked, ApprovalDecided, Standing, may_ask

CHOICES = ("once", "session", "reject")


@dataclass(frozen=True)
class AskAsItRuns(hooks.Ask):
    """One call may have several of these, as when a page redirects."""

    lasting: bool = False


class Approvals(Plugin):
    state: Standing

    def start(self) -> None:
        self._asking: dict[str, asyncio.Lock] = {}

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
            if grant in self.state.grants:
                return "allowed-once"
            log.emit(ApprovalAsked(id=id, call_id=call.id, tool=call.name, grant=grant, reason=ask.reason))
            if not may_ask(self.agent.state.options):
                log.emit(ApprovalDecided(id=id, grant=grant, outcome="rejected", by="policy"))
                raise ToolError(self.text("never"), code=DENIED)
        try:
            answer = await self.agent.people.ask(call, _question(id, call, ask))
        except Cancelled:
            log.emit(ApprovalDecided(id=id, grant=grant, outcome="cancelled"))
            return "cancelled"
        if answer.choice == "reject":
            log.emit(ApprovalDecided(id=id, grant=grant, outcome="rejected", by="person"))
            said = f"They said: {answer.text}" if answer.text else ""
            raise ToolError(self.text("rejected", said=said), code=DENIED)
        lasting = answer.choice == "session" or (isinstance(ask, AskAsItRuns) and ask.lasting)
        outcome = "allowed-session" if lasting else "allowed-once"
        log.emit(ApprovalDecided(id=id, grant=grant, outcome=outcome, by="person"))
        return "allowed-once"

    def report(self) -> JsonValue:
        return {"grants": [*self.state.grants]} if self.state.grants else None


def _question(id: str, call: Call, ask: hooks.Ask) -> Question:
    title = one_line(ask.reason or f"Allow this call of {call.name}?", 500)
    return Question(id=id, kind="approval", title=title, detail=_shown(call), choices=CHOICES)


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
