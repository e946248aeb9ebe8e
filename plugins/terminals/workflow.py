"""Keeps the list of a session's terminals, lends them to the user, and ends them with their limits."""

import asyncio
import shlex
from contextlib import suppress

from pydantic import JsonValue

from ...plugin import (
    ActivityFailed,
    ApprovalRequest,
    Call,
    Cancelled,
    Event,
    PerdureError,
    Plugin,
    Scope,
    ToolError,
    ToolOutput,
    as_object,
    command,
    fact,
    hook,
    hooks,
    one_line,
    signal,
)
from . import records
from .records import GRANT, TERMINAL_GONE, Attach, Config, Limits, Opened, Terminal, TerminalsState

STOP_PATIENCE_SECONDS = 60
"""How long a closing session waits for a workspace that has no worker."""
_NARROWED = "the limits that it was opened under no longer hold"


class Terminals(Plugin):
    config: Config
    state: TerminalsState

    @hook(hooks.EXECUTE)
    async def track(self, call: Call, next: hooks.Next[ToolOutput]) -> ToolOutput:
        if call.tool is None or call.tool.spec.plugin != self.entry.id:
            return await next()
        self._close_outlived()
        opening = call.name == "terminal_open"
        terminal = self._open(call) if opening else self._subject(call)
        call.grants[GRANT] = terminal.model_dump(mode="json", include=set(Opened.model_fields))
        if (limits := Limits.of(self.agent.log.fold)) != terminal.limits:
            self.agent.log.emit(records.TerminalWidened(id=terminal.id, limits=limits))
        over = opening
        try:
            output = await next()
            error = None if ApprovalRequest.of(output) else output.error
            failure = error and (opening or error.code == TERMINAL_GONE)
            over = bool(failure or (output.meta or {}).get("ended") or (opening and call.scope.cancelled))
            return output
        finally:
            if over:
                self._close(terminal.id)

    @hook(hooks.EVENT)
    def watch_limits(self, _: Event) -> None:
        if self._outlived():
            self.agent.spawn(self._close_outlived_soon())

    @signal(records.ATTACH, Attach, reopens=False)
    def attach(self, request: Attach) -> None:
        if self._find(request.id).holder != request.holder:
            self.agent.log.emit(records.TerminalTaken(**dict(request)))
            self.agent.spawn(self._lend(self._find(request.id)))

    @command("terminals")
    def list_or_close(self, args: str) -> str:
        """/terminals: list the open terminals. /terminals close ID: close one."""
        match args.casefold().split():
            case [] if self.state.open:
                return f"{self.describe()}\nTo type in one: {self._way_in} ID"
            case []:
                return "There are no terminals."
            case ["close", id]:
                self._close(self._find(id).id, "the user asked for it")
                return f"Closing {id}."
            case _:
                raise PerdureError("use /terminals, or /terminals close ID")

    @fact
    def open_terminals(self) -> str | None:
        listed = ", ".join(f"{each.id} ({each.command})" for each in self.state.open.values())
        return self.text("open", terminals=listed, command=self._way_in) if listed else None

    def start(self) -> None:
        for terminal in self.state.terminals.values():
            if terminal.closing:
                self.agent.spawn(self._stop(terminal))
            elif terminal.holder:
                self.agent.spawn(self._lend(terminal))
        if self._outlived():
            self.agent.spawn(self._close_outlived_soon())

    async def stop(self) -> None:
        if not self.state.terminals:
            return
        for id in self.state.open:
            self.agent.log.emit(records.TerminalClosing(id=id))
        scope = Scope()
        timer = asyncio.get_running_loop().call_later(STOP_PATIENCE_SECONDS, scope.cancel)
        with suppress(Cancelled):
            await self._stop(*self.state.terminals.values(), scope=scope)
            timer.cancel()

    def report(self) -> JsonValue:
        listed: list[JsonValue] = [
            {"id": each.id, "command": each.command, "held": each.holder is not None}
            for each in self.state.open.values()
        ]
        return {"terminals": listed} if listed else None

    def describe(self) -> str:
        return "\n".join(
            f"{each.id}{' [held by the user]' if each.holder else ''}: {each.command}"
            for each in self.state.open.values()
        )

    @property
    def _way_in(self) -> str:
        return f"perdure terminal {shlex.quote(self.agent.id)}"

    def _open(self, call: Call) -> Terminal:
        """Logged before it starts, so that no process ever runs that the session does not know of."""
        if known := next((each for each in self.state.open.values() if each.key == call.key), None):
            return known
        if len(self.state.open) >= self.config.max_open:
            message = f"{self.config.max_open} terminals are open, which is the limit. Close one first."
            raise ToolError(message, code="TOO_MANY_TERMINALS")
        id, limits = f"term-{self.state.opened + 1}", Limits.of(self.agent.log.fold)
        program = one_line(str(as_object(call.arguments).get("command") or "bash"), 100)
        grant = None if limits.covers(self._limits_of(call)) else _grant_of(call)
        self.agent.log.emit(
            records.TerminalOpened(id=id, key=call.key, command=program, limits=limits, grant=grant)
        )
        return self._find(id)

    def _subject(self, call: Call) -> Terminal:
        terminal = self._find(str(as_object(call.arguments).get("terminal_id")))
        if call.name == "terminal_send" and terminal.grant:
            needed = Limits.of(self.agent.log.fold, terminal.grant)
            if not self._limits_of(call).covers(needed):
                raise ToolError(self.text("wider", id=terminal.id, grant=terminal.grant), code="DENIED")
        return terminal

    def _limits_of(self, call: Call) -> Limits:
        return Limits.of(self.agent.log.fold, _grant_of(call))

    def _outlived(self) -> list[str]:
        if not self.state.terminals:
            return []
        now = Limits.of(self.agent.log.fold)
        return [id for id, each in self.state.open.items() if each.revoked or not now.covers(each.limits)]

    def _close_outlived(self) -> None:
        for id in self._outlived():
            self._close(id, _NARROWED)

    async def _close_outlived_soon(self) -> None:
        self._close_outlived()

    def _close(self, id: str, reason: str | None = None) -> None:
        if terminal := self.state.open.get(id):
            self.agent.log.emit(records.TerminalClosing(id=id, reason=reason))
            self.agent.spawn(self._stop(terminal))
            if reason:
                self.agent.inject(self.message(self.text("closed", id=id, reason=reason)))

    async def _stop(self, *terminals: Terminal, scope: Scope | None = None) -> None:
        request = records.Stop(keys=tuple(each.key for each in terminals))
        summary = one_line(" ".join(each.id for each in terminals), 100)
        await self.run(records.STOP_TERMINALS, request, scope=scope, summary=summary)
        for id in (each.id for each in terminals if each.id in self.state.terminals):
            self.agent.log.emit(records.TerminalClosed(id=id))

    async def _lend(self, terminal: Terminal) -> None:
        request = records.Lend(key=terminal.key, holder=terminal.holder or "")
        try:
            news = (await self.run(records.LEND_TERMINAL, request, summary=terminal.id)).news
        except ActivityFailed:
            news = True
        now = self.state.open.get(terminal.id)
        if now and now.holder == terminal.holder and not self.agent.closing:
            self.agent.log.emit(records.TerminalReturned(id=terminal.id))
            if news:
                self.agent.steer(self.message(self.text("returned", id=terminal.id)))

    def _find(self, id: str) -> Terminal:
        if terminal := self.state.open.get(id):
            return terminal
        known = ", ".join(self.state.open) or "none"
        message = f"this session has no open terminal {one_line(id, 40)!r}. Its terminals: {known}."
        raise ToolError(message, code="UNKNOWN_TERMINAL")


def _grant_of(call: Call) -> str:
    return str(call.grants.get("sandbox") or "")
