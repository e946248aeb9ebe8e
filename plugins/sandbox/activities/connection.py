"""One call's use of the session's network: starting commands in it, and attending to what they want."""

import asyncio
import re
import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

from ....plugin import Command, NeedsApproval, ToolContext, ToolOutput, pause_since
from ..records import LEFT_RUNNING, Access, host_of
from .backends import Backend
from .companion import roll
from .network import Network, Reach, company_proxies, open_ports, policy_for
from .wants import Wants, is_askable

_EDITING_TOOLS = ("write", "edit", "str_replace_editor")
"""An edit waits for no question, whatever a language server wants meanwhile."""
_NO_SERVER = re.compile(
    r"(localhost|127\.0\.0\.1|0\.0\.0\.0|::1).{0,120}(timed? ?out|refused|denied|not permitted)|"
    r"failed to connect to (localhost|127)|(listen|bind).{0,80}(denied|not permitted|EACCES|EPERM)|"
    r"in server_bind|address already in use|EADDRINUSE|address family not supported|EAFNOSUPPORT|ETIMEDOUT|"
    r"connection timed? ?out",
    re.IGNORECASE,
)
_LIMITS = {
    "signed": "Under Landlock the session's servers have only TCP over IPv4, and need ports that the machine "
    "has free. A connection to a port where none of them listens times out.",
    "machine": "This command can neither listen on a port nor reach the session's servers.",
}
_FIX = " Bubblewrap lifts that, and `perdure doctor` tells the user how to get it to work."


class Connection:
    def __init__(self, ctx: ToolContext, access_with: Callable[..., Access]) -> None:
        """`access_with` gives the call's access with more grants, under the ceiling."""
        self._ctx, self._access_with, self._network = ctx, access_with, Network.of(ctx.folder)
        self._wants = Wants(ctx, access_with, ctx.name, ctx.approved, ctx.refused)
        self._attending = False
        self._reach: Reach | None = None
        self.touched: set[str] = set()
        """The keys of the commands that the call started or looked at."""

    def prepare(
        self, key: str, command: Command, backend: Backend, environment: Mapping[str, str]
    ) -> tuple[list[str], Reach]:
        access, askable = self._access_with(), is_askable(self._ctx)
        policy = policy_for(access.hosts, askable=askable)
        reach = self._reach = backend.reach(open_ports(access.ports, policy), granted=bool(access.hosts))
        entry = self._network.prepare(
            key,
            reach,
            policy,
            control=self._ctx.folder.control(key),
            proxies=company_proxies(environment),
            speaks=not (command.interactive or command.terminal),
            hosted=bool(command.terminal),
            patient=askable and bool(command.terminal or "jobs" in self._ctx.grants),
            writes=command.writes,
        )
        self.note_use(key)
        return entry, reach

    def note_use(self, key: str) -> None:
        self.touched.add(key)
        if self._attending:
            with suppress(FileNotFoundError):
                (self._network.command(key) / "attended").touch()

    def _left_running(self) -> bool:
        """Whether one of the call's commands goes on, or something that it put in the background."""
        for key in tuple(self.touched):
            with suppress(OSError):
                if (command := roll.Living(str(self._network.command(key)))).lives() and command.processes():
                    return True
        return False

    async def asking_for_hosts(self, body: Callable[[], Awaitable[ToolOutput]]) -> ToolOutput:
        """If a resumable tool's command wants a host, leave it waiting and raise `NeedsApproval`."""
        if self._ctx.call.runs_on or self._ctx.name in _EDITING_TOOLS:
            return await body()
        self._attending = True
        work, asked = asyncio.ensure_future(body()), time.monotonic()
        try:
            while not (await asyncio.wait([work], timeout=pause_since(asked)))[0]:
                for folder in map(self._network.command, tuple(self.touched)):
                    if (folder / "wants").exists() and not self._ctx.cancelled:
                        with suppress(FileNotFoundError):
                            if request := await asyncio.to_thread(self._wants.settle, folder):
                                raise NeedsApproval(request)
        finally:
            if work.cancel():
                await asyncio.gather(work, return_exceptions=True)
        for key in self.touched:
            with suppress(FileNotFoundError):
                self._leave(key)
        output = work.result()
        return (
            output.replace(meta=(output.meta or {}) | {LEFT_RUNNING: True})
            if self._left_running()
            else output
        )

    def notes(self, output: ToolOutput) -> list[str]:
        """What the model should know about the call's network."""
        ctx, kind = self._ctx, self._reach and self._reach.kind
        notes = [f"{host_of(grant)}: {said}" for grant, said in ctx.refused.items() if said]
        if (output.meta or {}).get("exit_code"):
            if hosts := sorted(filter(None, map(host_of, ctx.approved))):
                notes.append(f"The user allowed {', '.join(hosts)}. If it timed out meanwhile, run it again.")
            if kind in _LIMITS and _NO_SERVER.search(output.text[-8000:]):
                notes.append(_LIMITS[kind] + (_FIX if sys.platform == "linux" else ""))
        return [f"[Sandbox: {note}]" for note in notes]

    def _leave(self, key: str) -> None:
        """A shell or a terminal goes on to other commands, which get nothing that was allowed only once."""
        (folder := self._network.command(key)).joinpath("attended").unlink()
        self._wants.forget(folder, take_back=key != self._ctx.key or self._ctx.name == "terminal_open")
