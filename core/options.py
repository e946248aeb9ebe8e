"""What a person chooses for a session."""

from typing import Literal

from pydantic import Field, JsonValue

from .records import Typed

Permission = Literal["read-only", "workspace-write", "danger-full-access"]
"""How much a session's commands may change."""


class Adjustable(Typed):
    """The options that the `configure` signal can change later. The loop reads only the model's."""

    model: str | None = Field(default=None, max_length=500)
    """`provider/name`, or a name alone. With `base_url` it is taken as it is."""
    base_url: str | None = Field(default=None, pattern=r"^https?://\S+$", max_length=2048)
    context_window: int | None = Field(default=None, gt=0)
    effort: str | None = Field(default=None, max_length=32)
    permission: Permission | None = None
    add_dirs: tuple[str, ...] | None = None
    """More folders that the agent may write to."""
    allow_hosts: tuple[str, ...] | None = None
    """Hosts that commands may reach without asking."""
    approvals: Literal["ask", "never"] | None = None
    """With `never`, whatever would need a person's approval is rejected."""
    max_steps: int | None = Field(default=None, gt=0)
    max_tokens: int | None = Field(default=None, gt=0)
    """A budget for the whole session, not the cap on one reply."""
    max_cost: float | None = Field(default=None, gt=0)
    timeout: float | None = Field(default=None, gt=0)
    """A budget in seconds."""
    output_schema: dict[str, JsonValue] | None = None
    """A JSON Schema that the final answer must satisfy."""


class HistoryLimits(Typed):
    """When a run continues as new. Clients never see it happen."""

    events: int = Field(default=2000, ge=20, le=8000)
    bytes: int = Field(default=8_000_000, ge=10_000, le=30_000_000)
    idle_seconds: float = Field(default=3600, ge=1, le=1e8)


class Options(Adjustable):
    """What was chosen for one session."""

    cwd: str | None = None
    """The folder to work in. By default, the workspace worker's own."""
    workspace: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_.-]{1,100}$")
    """The workspace worker that holds the files. By default, the agent's own worker."""
    worktree: bool | None = None
    """Work in a git worktree and on a branch of the session's own."""
    preset: str | None = None
    profile: str | None = None
    patches: tuple[str, ...] | None = None
    """The digests of patch files kept in the worker's home."""
    environment: str | None = Field(default=None, pattern=r"^[0-9a-f]{32}$")
    """The digest of a shell environment kept in the worker's home."""
    history: HistoryLimits | None = None

    def would_lose_endpoint(self, changes: Adjustable) -> bool:
        """Whether `changes` names a model and no place for it, so that it means one at our `base_url`."""
        placed = "base_url" in changes.model_fields_set or "/" in (changes.model or "")
        return bool(self.base_url and changes.model and changes.model != self.model and not placed)

    def adjusted(self, changes: Adjustable) -> "Options":
        """Apply the fields that `changes` sets. A new model drops the old one's endpoint and window."""
        given = changes.model_dump(exclude_unset=True, include=set(Adjustable.model_fields))
        switched = given.get("model", self.model) != self.model
        return self.replace(**({"base_url": None, "context_window": None} if switched else {}) | given)
