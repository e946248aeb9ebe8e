"""One call's use of the session's network: starting commands in it, and settling what they ask for."""

import asyncio
import json
import re
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path

from ....plugin import ApprovalRequest, Command, NeedsApproval, ToolContext, ToolOutput, read_if_there
from ...approvals.records import Standing, may_ask
from ..records import LEFT_RUNNING, Access, host_grant, host_of, is_planning, split_host, standing_grants
from .backends import Backend
from .companion import roll
from .companion.proxy import Policy
from .network import Network, Reach, company_proxies, open_ports, policy_for, put

POLL_SECONDS = 0.1
MAX_QUESTIONS = 20
"""For one call."""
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
        self._attending = False
        self._reach: Reach | None = None
        self.touched: set[str] = set()
        """The keys of the commands that the call started or looked at."""

    @property
    def askable(self) -> bool:
        ctx = self._ctx
        return may_ask(ctx.session.options) and not is_planning(ctx.fold) and bool(ctx.state(Standing))

    def prepare(
        self, key: str, command: Command, backend: Backend, environment: Mapping[str, str]
    ) -> tuple[list[str], Reach]:
        access = self._access_with()
        policy = policy_for(access.hosts, askable=self.askable)
        reach = self._reach = backend.reach(open_ports(access.ports, policy), granted=bool(access.hosts))
        entry = self._network.prepare(
            key,
            reach,
            policy,
            control=self._ctx.folder.control(key),
            proxies=company_proxies(environment),
            speaks=not (command.interactive or command.terminal),
            hosted=bool(command.terminal),
        )
        self.attend(key)
        return entry, reach

    def attend(self, key: str) -> None:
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
        work = asyncio.ensure_future(body())
        try:
            while not (await asyncio.wait([work], timeout=POLL_SECONDS))[0]:
                for folder in map(self._network.command, tuple(self.touched)):
                    if (folder / "wants").exists() and not self._ctx.cancelled:
                        with suppress(FileNotFoundError):
                            await asyncio.to_thread(self._settle, folder)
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

    def _settle(self, folder: Path) -> None:
        policy, request = _policy(folder), None
        lines = dict.fromkeys((folder / "wants").read_text().split("\n")[:-1])
        if not (unsettled := [line for line in lines if line not in policy["answers"]]):
            return
        for line in unsettled:
            match self._answer(line.split(), policy):
                case ApprovalRequest() as needed:
                    request = request or needed
                case why:
                    policy["answers"][line] = why
        policy["asking"] = request is not None
        put(folder / "policy", json.dumps(policy).encode())
        if request:
            raise NeedsApproval(request)

    def _answer(self, patterns: list[str], policy: Policy) -> ApprovalRequest | str:
        """A question, or why not. With neither, the command goes by the policy as it then is."""
        ctx = self._ctx
        try:
            grants = {pattern: host_grant(pattern) for pattern in patterns}
        except ValueError:
            return f"{patterns[0]} is not a host's name"
        if not (self.askable or any(map(self._access_with().includes, grants.values()))):
            return ""
        possible = (one for one in grants.items() if self._access_with(one[1]).includes(one[1]))
        if (found := next(possible, None)) is None:
            return (
                f"{patterns[0]} is not among the hosts that this worker's configuration lets a command reach"
            )
        pattern, grant = found
        name, port = split_host(pattern)
        local = len(patterns) == 1
        if port and not open_ports([port], policy_for([pattern])):
            return f"{pattern} is one of Perdure's own services, which no grant opens"
        if self._access_with().includes(grant):
            policy["allowed"].append((name, port))
            return ""
        if grant in ctx.refused or not self.askable:
            return f"the user did not allow {pattern}"
        if len(ctx.approved) + len(ctx.refused) >= MAX_QUESTIONS:
            return f"{pattern} was not asked for: one call may ask for {MAX_QUESTIONS} hosts"
        where = ", a server of this machine" if local else ""
        reason = f"{ctx.name} asks to reach {pattern}{where}. The command waits meanwhile."
        return ApprovalRequest(grant=grant, reason=reason, underway=True)

    def _leave(self, key: str) -> None:
        """A shell or a terminal goes on to other commands, which get nothing that was allowed only once."""
        folder = self._network.command(key)
        (folder / "attended").unlink()
        if read_if_there(folder / "wants") is None:
            return
        policy = _policy(folder)
        if key != self._ctx.key or self._ctx.name == "terminal_open":
            hosts = filter(None, map(host_of, self._ctx.approved - standing_grants(self._ctx.fold)))
            once = set(map(split_host, hosts))
            policy["allowed"] = [(name, port) for name, port in policy["allowed"] if (name, port) not in once]
        (folder / "wants").unlink()
        put(folder / "policy", json.dumps(policy | {"answers": {}, "asking": False}).encode())


def _policy(folder: Path) -> Policy:
    return json.loads((folder / "policy").read_bytes())
