"""What a provider's errors mean."""

import re
from collections.abc import Mapping
from typing import Any

from ...core.errors import Failure, ModelError
from ...core.json_values import as_object
from ...core.records import one_line
from .resets import retry_after_ms
from .routes import Route

_OVERFLOW = re.compile(
    r"maximum context length|exceeds? the (available )?context|context[_ ](length|window)[_ ]exceeded"
    r"|exceed_context_size|input token count.{0,40}exceeds the maximum|greater than the context length"
    r"|prompt is too long|exceeds? context limit|context size has been exceeded|maximum prompt length"
    r"|reduce the length of the messages|exceeded model token limit|too much media|too many images"
    r"|longer than the (maximum model|model's context|context) length|exceeds the maximum allowed length",
    re.IGNORECASE,
)
_OVER_A_MINUTE = re.compile(r"request too large for .{0,200} tokens per min", re.IGNORECASE)
"""One request is more than a minute's allowance, so waiting never helps."""
_QUOTA = re.compile(
    r"insufficient[_ ](quota|balance|credits)|credit[_ ]balance([_ ]exhausted| is too low)"
    r"|spend_limit_(exceeded|reached)|organization_usage_limit_exceeded|usage_limit_reached"
    r"|reached your [a-z ]{0,30}API usage limits",
    re.IGNORECASE,
)
_FILTERED = re.compile(r"(cyber|bio)_policy|(image_)?content_policy_violation|content_filter|flagged_input")
_FLAGGED = re.compile(r"(input|prompt) was flagged", re.IGNORECASE)
_BAD_IMAGE = re.compile(r"(\w+_)?image(_\w+)?")
"""OpenAI has a dozen codes for an image that it cannot use."""
_CREDIT_ON_HOLD = "in_flight_budget_exhausted"
"""OpenRouter holds credit for requests that are under way, and frees it when they end."""
NO_IMAGES = re.compile(
    r"image input is not supported|does not support (multimodal|image|vision)|that support image input"
    r"|not a multimodal model|image_url is only supported|unknown variant .image_url"
    r"|required for image input",
    re.IGNORECASE,
)
_LIMITS = ("RATE_LIMIT", "QUOTA")
SHOWN_KEY_CHARS = 4
_UNREADABLE_CALL = "Failed to parse tool call arguments"
"""llama.cpp reports this fault of the request with status 500."""

_STATUS_OF_TYPE = {
    "invalid_request": 400,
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


def model_error(code: str, message: str) -> ModelError:
    """The error that an adapter raises for a failed request."""
    return ModelError(Failure(message=message, code=code))


def cut_short() -> ModelError:
    """The error for a stream that ended in the middle of a reply."""
    return model_error("TRANSPORT", "The stream ended in the middle of the reply.")


def refused(route: Route, url: str, status: int, headers: Mapping[str, str], body: Any) -> ModelError:
    """An HTTP error. `body` is its JSON, or else its text."""
    message, kinds = _account(body)
    code = _code(status, kinds, message)
    if code == "SERVER" and headers.get("x-should-retry") == "false":
        code = "INVALID_REQUEST"
    said = one_line(route.redact(message), 1000)
    return ModelError(
        Failure(
            message=f"{url} answered {status}{': ' if said else ''}{said}{_advice(route, code)}",
            code=code,
            status=status,
            provider_retry_after_ms=retry_after_ms(headers, body if code in _LIMITS else None),
            request_id=one_line(headers.get("x-request-id") or headers.get("request-id", ""), 200) or None,
        )
    )


def error_in_reply(route: Route, body: Any) -> ModelError:
    """An error inside a response whose status was 200."""
    message, kinds = _account(body)
    statuses = (int(kind) if re.fullmatch(r"[45]\d\d", kind) else _STATUS_OF_TYPE.get(kind) for kind in kinds)
    status = next(filter(None, statuses), None)
    code = _code(status or 500, kinds, message)
    said = one_line(route.redact(message), 1000) or "The provider reported an error."
    return ModelError(
        Failure(
            message=said + (_advice(route, code) if code == "AUTH" else ""),
            code=code,
            status=status,
            provider_retry_after_ms=retry_after_ms({}, body) if code in _LIMITS else None,
        )
    )


def _account(body: Any) -> tuple[str, list[str]]:
    """An error's message, and whatever it gives as its code or type."""
    match body:
        case [first, *_]:
            return _account(first)
        case {"error": error} if error:
            return _account(error)
        case dict():
            metadata, details = as_object(body.get("metadata")), as_object(body.get("details"))
            labels = (body.get("code"), body.get("type"), details.get("error_code"), metadata.get("reason"))
            kinds = [
                str(label) for label in (*labels, "flagged_input" in metadata and "flagged_input") if label
            ]
            message = str(body.get("message") or body.get("detail") or body)
            # A router puts the words of the provider behind it here.
            upstream = metadata.get("raw")
            return f"{message}: {upstream}" if upstream else message, kinds
        case _:
            return str(body or ""), []


def _code(status: int, kinds: list[str], message: str) -> str:
    text = f"{kinds} {message}"
    if _CREDIT_ON_HOLD in kinds:
        return "RATE_LIMIT"
    if any(map(_FILTERED.fullmatch, kinds)) or _FLAGGED.search(message):
        return "CONTENT_FILTER"
    if _QUOTA.search(text):
        return "QUOTA"
    if _OVER_A_MINUTE.search(text) or (status != 429 and _OVERFLOW.search(text)):
        return "CONTEXT_WINDOW_EXCEEDED"
    if NO_IMAGES.search(message) or any(map(_BAD_IMAGE.fullmatch, kinds)):
        return "INVALID_REQUEST"
    if "API key not valid" in message:  # Gemini says so with status 400.
        return "AUTH"
    if status < 400:
        return "BAD_RESPONSE"
    passing = status >= 500 and _UNREADABLE_CALL not in text
    return _CODE_OF_STATUS.get(status, "SERVER" if passing else "INVALID_REQUEST")


def _advice(route: Route, code: str) -> str:
    match code:
        case "AUTH" if route.key:
            long_enough = len(route.key) >= SHOWN_KEY_CHARS * 5
            ending = f" that ends in {route.key[-SHOWN_KEY_CHARS:]}" if long_enough else ""
            return f" (check the {route.provider} key{ending}, which came from {route.key_source})"
        case "AUTH":
            return " (no key was sent: give it one with `perdure login NAME --base-url URL`)"
        case "NOT_FOUND":
            return " (check the model's name and the base URL, which often ends in /v1)"
        case _:
            return ""
