"""The record of approvals, and what a person has allowed for the rest of a session."""

from typing import Literal

from ...core.errors import ToolError
from ...core.events import Body, EndSeed, Event, SessionConfigured, SessionOpened
from ...core.options import Options
from ...core.records import Record
from ...core.state import Folded
from ...core.tools import ToolOutput

NEEDS_APPROVAL = "NEEDS_APPROVAL"
APPROVED = "approved"
"""In a call's grants: those of its requests that a person has agreed to."""


class Request(Record):
    """What a tool finds that it needs only as it runs, before it has had any effect."""

    grant: str
    reason: str
    lasting: bool = False
    """Any yes holds for the rest of the session."""

    def as_output(self) -> ToolOutput:
        failed = ToolOutput.failed(
            f"this needs approval, and there is nobody to ask. {self.reason}", NEEDS_APPROVAL
        )
        return failed.replace(meta={"request": self.to_data()})

    @classmethod
    def of(cls, output: object) -> "Request | None":
        if isinstance(output, ToolOutput) and output.error and output.error.code == NEEDS_APPROVAL:
            return cls.model_validate((output.meta or {}).get("request"))
        return None


class NeedsApproval(ToolError):
    """Once a person agrees, the tool is called again with the grant in `ctx.approved`."""

    code = NEEDS_APPROVAL

    def __init__(self, request: Request) -> None:
        super().__init__(request.reason)
        self.request = request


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
            case _:
                pass


def may_ask(options: Options) -> bool:
    """Full access is chosen for unattended runs, so there the default is `never`."""
    return options.approvals == "ask" if options.approvals else options.permission != "danger-full-access"
