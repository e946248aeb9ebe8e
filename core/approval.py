"""How a tool that is already running asks for a person's approval."""

from .errors import ToolError
from .records import Record
from .tools import ToolOutput

NEEDS_APPROVAL = "NEEDS_APPROVAL"
APPROVED = "approved"
"""In a call's grants: those of its requests that a person has agreed to."""
REFUSED = "refused"
"""In a call's grants: those of its requests under way that were turned down, each with what was said."""


class ApprovalRequest(Record):
    """What a tool finds that it needs only as it runs: before it has had any effect, unless `underway`."""

    grant: str
    reason: str
    lasting: bool = False
    """Any yes holds for the rest of the session."""
    underway: bool = False
    """A resumable tool's work has begun, and waits. It is also called again after a no or a cancel."""

    def as_output(self) -> ToolOutput:
        failed = ToolOutput.failed(
            f"this needs approval, and there is nobody to ask. {self.reason}", NEEDS_APPROVAL
        )
        return failed.replace(meta={"request": self.to_data()})

    @classmethod
    def of(cls, output: object) -> "ApprovalRequest | None":
        if isinstance(output, ToolOutput) and output.error and output.error.code == NEEDS_APPROVAL:
            return cls.model_validate((output.meta or {}).get("request"))
        return None


class NeedsApproval(ToolError):
    """Once a person agrees, the tool is called again with the grant in `ctx.approved`."""

    code = NEEDS_APPROVAL

    def __init__(self, request: ApprovalRequest) -> None:
        super().__init__(request.reason)
        self.request = request
