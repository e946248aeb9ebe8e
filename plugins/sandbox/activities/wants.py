"""Settling the hosts that a command waits for: by a grant, by a rule, or by a question."""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from ....plugin import ApprovalRequest, ToolContext
from ...approvals.records import SessionGrants, may_ask
from ..records import Access, host_grant, host_of, is_planning, lasting_grants, split_host
from .companion.proxy import Policy
from .network import open_ports, policy_for, put

MAX_QUESTIONS = 20
"""For one call."""


def is_askable(ctx: ToolContext) -> bool:
    return may_ask(ctx.session.options) and not is_planning(ctx.fold) and bool(ctx.state(SessionGrants))


def unsettled(folder: Path) -> list[str]:
    """The lines of a command's `wants` that have no answer."""
    try:
        lines, answers = (folder / "wants").read_text().split("\n")[:-1], _policy(folder)["answers"]
    except FileNotFoundError:
        return []
    return [line for line in dict.fromkeys(lines) if line not in answers]


@dataclass(frozen=True)
class Wants:
    """Its methods take a command's folder, and raise `FileNotFoundError` once the command has ended."""

    ctx: ToolContext
    access_with: Callable[..., Access]
    """The access with more grants, under the ceiling."""
    asker: str
    approved: Collection[str]
    refused: Collection[str]

    def settle(self, folder: Path) -> ApprovalRequest | None:
        """Answer all that can be answered. Returns the question to put, if one is left."""
        if not (lines := unsettled(folder)):
            return None
        policy, request = _policy(folder), None
        for line in lines:
            match self._answer(line.split(), policy):
                case ApprovalRequest() as needed:
                    request = request or needed
                case why:
                    policy["answers"][line] = why
        policy["asking"] = request is not None
        put(folder / "policy", json.dumps(policy).encode())
        return request

    def forget(self, folder: Path, *, take_back: bool) -> None:
        """So that a later call asks afresh. With `take_back`, also for what was allowed only once."""
        (folder / "wants").unlink()
        policy = _policy(folder)
        if take_back:
            hosts = filter(None, map(host_of, {*self.approved} - lasting_grants(self.ctx.fold)))
            once = set(map(split_host, hosts))
            policy["allowed"] = [(name, port) for name, port in policy["allowed"] if (name, port) not in once]
        put(folder / "policy", json.dumps(policy | {"answers": {}, "asking": False}).encode())

    def _answer(self, patterns: list[str], policy: Policy) -> ApprovalRequest | str:
        """A question, or why not. With neither, the command goes by the policy as it then is."""
        access, askable = self.access_with(*self.approved), is_askable(self.ctx)
        try:
            grants = {pattern: host_grant(pattern) for pattern in patterns}
        except ValueError:
            return f"{patterns[0]} is not a host's name"
        if not (askable or any(map(access.includes, grants.values()))):
            return ""
        possible = (one for one in grants.items() if self.access_with(one[1]).includes(one[1]))
        if (found := next(possible, None)) is None:
            return (
                f"{patterns[0]} is not among the hosts that this worker's configuration lets a command reach"
            )
        pattern, grant = found
        name, port = split_host(pattern)
        local = len(patterns) == 1
        if port and not open_ports([port], policy_for([pattern])):
            return f"{pattern} is one of Perdure's own services, which no grant opens"
        if access.includes(grant):
            policy["allowed"].append((name, port))
            return ""
        if grant in self.refused or not askable:
            return f"the user did not allow {pattern}"
        if len(self.approved) + len(self.refused) >= MAX_QUESTIONS:
            return f"{pattern} was not asked for: one call may ask for {MAX_QUESTIONS} hosts"
        where = ", a server of this machine" if local else ""
        reason = f"{self.asker} asks to reach {pattern}{where}. The command waits meanwhile."
        return ApprovalRequest(grant=grant, reason=reason, underway=True)


def _policy(folder: Path) -> Policy:
    return json.loads((folder / "policy").read_bytes())
