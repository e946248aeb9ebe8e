"""The record of approvals, and what a person has allowed for the rest of a session."""

from typing import Literal

from ...plugin import Body, Event, Folded, Options
from ...plugin.events import EndSeed, SessionConfigured, SessionOpened


class ApprovalAsked(Body, type="approval/asked"):
    id: str
    call_id: str
    tool: str
    grant: str
    """What is asked for. A `session` answer allows every later request for the same."""
    reason: str | None = None


class ApprovalDecided(Body, type="approval/decided"):
    id: str
    grant: str
    outcome: Literal["allowed-once", "allowed-session", "rejected", "cancelled"]
    by: Literal["person", "policy"] | None = None


class GrantsRevoked(Body, type="approval/revoked", essential=True):
    pass


class Standing(Folded):
    """Grants end when the permission changes, and a fork starts with none."""

    grants: tuple[str, ...] = ()
    open: tuple[str, ...] = ()
    """The requests that are logged and not yet decided."""
    permission: str | None = None

    def apply(self, event: Event) -> None:
        match event.body:
            case ApprovalAsked(id=id):
                self.open += (id,)
            case ApprovalDecided(id=id, grant=grant, outcome=outcome):
                self.open = tuple(other for other in self.open if other != id)
                if outcome == "allowed-session" and grant not in self.grants:
                    self.grants += (grant,)
            case SessionOpened(options=options) | SessionConfigured(options=options):
                if options.permission != self.permission:
                    self.grants, self.permission = (), options.permission
            case GrantsRevoked() | EndSeed(inherited=True):
                self.grants = ()


def may_ask(options: Options) -> bool:
    """Full access is chosen for unattended runs, so there the default is `never`."""
    return options.approvals == "ask" if options.approvals else options.permission != "danger-full-access"
