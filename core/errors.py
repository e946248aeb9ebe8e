"""Errors with stable codes."""

from .records import Record


class Failure(Record):
    """Why a request or a turn failed."""

    message: str
    code: str
    status: int | None = None
    provider_retry_after_ms: int | None = None
    request_id: str | None = None


class PerdureError(Exception):
    """An error whose text is meant for a person: it names the cause and, where it can, the remedy."""

    code = "UNKNOWN"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class SetupError(PerdureError):
    """The configuration, the arguments or the machine must change before this can work."""

    code = "SETUP"


class UnknownSession(PerdureError):
    code = "UNKNOWN_SESSION"


class TooLarge(PerdureError):
    """Something is over a stated limit of size."""

    code = "TOO_LARGE"


class StoreUnavailable(PerdureError):
    """The store is full, locked or out of reach. Trying again later may work."""

    code = "STORE_UNAVAILABLE"


class ToolError(PerdureError):
    """Raised by a tool. The model reads the message, so it should say what to do next."""

    code = "TOOL_ERROR"


class ModelError(Exception):
    """A failed model request, with the provider's own account of it."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


PASSING_FAILURES = frozenset({"RATE_LIMIT", "SERVER", "TIMEOUT", "TRANSPORT"})
"""The codes of a provider's failures that waiting may cure."""
