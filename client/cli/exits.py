"""Exit codes."""

from enum import IntEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...core.events import EndReason


class ExitCode(IntEnum):
    OK = 0
    OTHER = 1
    USAGE = 2
    SETUP = 3
    PROVIDER = 4
    BUDGET = 5
    CANCELLED = 130
    CLOSED_PIPE = 141


_SETUP_CODES = {
    "SETUP",
    "NO_MODEL",
    "MISSING_KEY",
    "NO_ADAPTER",
    "NO_SANDBOX",
    "BAD_PROXY",
    "WINDOW_TOO_SMALL",
}
_PROVIDER_CODES = {
    *("RATE_LIMIT", "SERVER", "TIMEOUT", "TRANSPORT", "EMPTY_RESPONSE", "AUTH", "QUOTA", "NOT_FOUND"),
    *("INVALID_REQUEST", "CONTEXT_WINDOW_EXCEEDED", "CONTENT_FILTER", "BAD_RESPONSE", "TOO_LARGE"),
    "TOOL_CALL_AS_TEXT",
}


def code_of(reason: "EndReason") -> ExitCode:
    failure = reason.failure
    code = failure.code if failure else reason.code
    if reason.kind == "completed":
        return ExitCode.OK
    if code == "BUDGET":
        return ExitCode.BUDGET
    if reason.kind == "aborted":
        return ExitCode.CANCELLED
    if code in _SETUP_CODES:
        return ExitCode.SETUP
    if failure and (failure.status or code in _PROVIDER_CODES):
        return ExitCode.PROVIDER
    return ExitCode.OTHER


def explain_error(error: Exception) -> tuple[str, ExitCode] | None:
    """The line and the code for an error that is to be expected. None for a bug."""
    from pydantic import ValidationError

    from ...core.errors import PerdureError, SetupError, TooLarge, UnknownSession
    from ...core.records import explain

    match error:
        case SetupError() | UnknownSession() | TooLarge():
            return str(error), ExitCode.SETUP
        case PerdureError(code=code):
            return str(error), ExitCode.CANCELLED if code == "DISCARDED" else ExitCode.OTHER
        case ValidationError():
            return explain(error), ExitCode.USAGE
        case OSError(filename=name, strerror=str(cause)):
            return f"{name}: {cause}" if name else cause, ExitCode.SETUP if name else ExitCode.OTHER
        case _:
            return None
