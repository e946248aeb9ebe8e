"""When a provider that refused a request will take the next one. Each says so in its own way."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any
from zoneinfo import ZoneInfo

from ...core.json_values import as_object

_REGAIN = re.compile(r"regain access on (\d{4}-\d\d-\d\d)(?: at (\d\d:\d\d) UTC)?")
_TRY_AGAIN = re.compile(r"(?:try again|retry) in ((?:[\d.]{1,20}(?:ms|[dhms])){1,4})\b", re.IGNORECASE)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}


def retry_after_ms(headers: Mapping[str, str], body: Any) -> int | None:
    """`body` is the error's JSON or text, if it is about a limit."""
    first = body[0] if isinstance(body, list) and body else body
    error = as_object(as_object(first).get("error") or first)
    text, after, now = str(error.get("message") or body), headers.get("retry-after", ""), time.time()
    for seconds in (
        lambda: _gemini_day(error) - now,  # First, since the delay that comes with it is a minute's.
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(after),
        lambda: parsedate_to_datetime(after).timestamp() - now,
        lambda: float(error["resets_in_seconds"]),
        lambda: float(error["resets_at"]) - now,
        lambda: float(error["metadata"]["headers"]["X-RateLimit-Reset"]) / 1000 - now,  # OpenRouter
        lambda: _anthropic_month(text) - now,
        lambda: _duration(_TRY_AGAIN.findall(text)[0]),  # OpenAI, Groq and Gemini
    ):
        with suppress(LookupError, TypeError, ValueError, OverflowError):
            return min(max(math.ceil(round(seconds() * 1000, 3)), 0), 2**40)
    return None


def _gemini_day(error: Mapping[str, Any]) -> float:
    """Its daily quotas reset at midnight in California."""
    if not re.search(r"'quotaId': '\w{0,100}PerDay", str(error["details"])):
        raise LookupError
    tomorrow = datetime.now(ZoneInfo("America/Los_Angeles")) + timedelta(days=1)
    return tomorrow.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()


def _anthropic_month(text: str) -> float:
    day, clock = _REGAIN.findall(text)[0]
    return datetime.fromisoformat(f"{day} {clock or '00:00'}").replace(tzinfo=UTC).timestamp()


def _duration(text: str) -> float:
    return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(r"([\d.]+)(ms|[dhms])", text))
