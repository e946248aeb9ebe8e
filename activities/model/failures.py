"""What a provider's errors mean."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from ...core.errors import Failure, ModelError
from ...core.records import one_line
from .routes import Route

_OVERFLOW = re.compile(
    r"maximum context length|exceeds? the (available )?context|context[_ ](length|window)[_ ]exceeded"
    r"|exceed_context_size|input token count.{0,40}exceeds the maximum|greater than the context length"
    r"|prompt is too long|exceeds? context limit|context size has been exceeded|maximum prompt length"
    r"|reduce the length of the messages|exceeded model token limit|too much media|too many images",
    re.IGNORECASE,
)
_QUOTA = re.compile(r"insufficient[_ ](quota|balance|credits)|credit balance is too low", re.IGNORECASE)
_UNREADABLE_CALL = "Failed to parse tool call arguments"
"""llama.cpp reports this fault of the request with status 500."""

_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "model_not_found": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
}
_CODE_OF_STATUS = {
    401: "AUTH",
    402: "QUOTA",
    403: "AUTH",
    404: "NOT_FOUND",
    405: "NOT_FOUND",
    408: "TIMEOUT",
    409: "SERVER",
    429: "RATE_LIMIT",
    501: "NOT_FOUND",
}


def failed(code: str, message: str) -> ModelError:
    return ModelError(Failure(message=message, code=code))


def cut_short() -> ModelError:
    return failed("TRANSPORT", "The stream ended in the middle of the reply.")


def refused(route: Route, url: str, status: int, headers: Mapping[str, str], body: Any) -> ModelError:
    """An HTTP error. `body` is its JSON, or else its text."""
    message, kinds = _account(body)
    code = _code(status, f"{kinds} {message}")
    if code == "SERVER" and headers.get("x-should-retry") == "false":
        code = "INVALID_REQUEST"
    said = one_line(route.redact(message), 1000)
    return ModelError(
        Failure(
            message=f"{url} answered {status}{': ' if said else ''}{said}{_advice(route, code)}",
            code=code,
            status=status,
            provider_retry_after_ms=_retry_after_ms(headers),
            request_id=one_line(headers.get("x-request-id") or headers.get("request-id", ""), 200) or None,
        )
    )


def reported(route: Route, body: Any) -> ModelError:
    """An error inside a response whose status was 200."""
    message, kinds = _account(body)
    statuses = (int(kind) if re.fullmatch(r"[45]\d\d", kind) else _STATUS_OF_TYPE.get(kind) for kind in kinds)
    status = next(filter(None, statuses), None)
    code = _code(status or 500, f"{kinds} {message}")
    said = one_line(route.redact(message), 1000) or "The provider reported an error."
    return ModelError(Failure(message=said, code=code, status=status))


def _account(body: Any) -> tuple[str, list[str]]:
    """An error's message, and whatever it gives as its code or type."""
    match body:
        case [first, *_]:
            return _account(first)
        case {"error": error} if error:
            return _account(error)
        case dict():
            kinds = [str(body[key]) for key in ("code", "type") if body.get(key)]
            message = str(body.get("message") or body.get("detail") or body)
            # A router puts the words of the provider behind it here.
            upstream = body["metadata"].get("raw") if isinstance(body.get("metadata"), dict) else None
            return f"{message}: {upstream}" if upstream else message, kinds
        case _:
            return str(body or ""), []


def _code(status: int, text: str) -> str:
    if _QUOTA.search(text):
        return "QUOTA"
    if status != 429 and _OVERFLOW.search(text):
        return "CONTEXT_WINDOW_EXCEEDED"
    if status < 400:
        return "BAD_RESPONSE"
    passing = status >= 500 and _UNREADABLE_CALL not in text
    return _CODE_OF_STATUS.get(status, "SERVER" if passing else "INVALID_REQUEST")


def _advice(route: Route, code: str) -> str:
    match code:
        case "AUTH" if route.key:
            return f" (check {route.settings.key_env})"
        case "AUTH":
            return " (no key was sent: give this base_url a key_env under [providers.NAME] in config.toml)"
        case "NOT_FOUND":
            return " (check the model's name and the base URL, which often ends in /v1)"
        case _:
            return ""


def _retry_after_ms(headers: Mapping[str, str]) -> int | None:
    text = headers.get("retry-after", "")
    for read in (
        lambda: float(headers.get("retry-after-ms", "")),
        lambda: float(text) * 1000,
        lambda: (parsedate_to_datetime(text).timestamp() - time.time()) * 1000,
    ):
        try:
            return min(max(math.ceil(read()), 0), 2**40)
        except (ValueError, OverflowError):
            continue
    return None
