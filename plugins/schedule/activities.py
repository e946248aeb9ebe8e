"""What schedules need from a worker's files, which the workflow cannot read: time zones, and the service."""

import os
import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from ...plugin import INVALID_ARGS, Context, Nothing, ToolError, implements, paths
from .records import CHECK_REBOOT, RESOLVE_TIME, Instant, Reboot, Written

_ZONED = re.compile(r"(?P<time>\S+(?: \d\S*)?)(?:\[| )(?P<zone>[A-Za-z][\w/+-]*)\]?")


@implements(RESOLVE_TIME)
async def resolve_time(_: Context, request: Written) -> Instant:
    return Instant(ms=read_time(request.text))


@implements(CHECK_REBOOT)
async def check_reboot(_: Context, request: Nothing) -> Reboot:
    return Reboot(stops_agents=paths.STACK_WORKER in os.environ and not paths.service_file().exists())


def read_time(text: str) -> int:
    """An ISO 8601 time with an offset or an IANA zone, in milliseconds since the epoch."""
    zoned = _ZONED.fullmatch(text := text.strip())
    try:
        moment = datetime.fromisoformat(zoned["time"] if zoned else text)
    except ValueError:
        raise _refusal(f"{text!r} is not a date and time") from None
    if moment.tzinfo is None:
        if zoned is None:
            raise _refusal(f"{text!r} has no offset or time zone")
        moment = _in_zone(moment, zoned["zone"])
    return round(moment.timestamp() * 1000)


def _in_zone(local: datetime, name: str) -> datetime:
    """Of a time that the clocks pass twice, the first."""
    try:
        zone = ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise _refusal(f"{name!r} is not an IANA time zone") from None
    moment = local.replace(tzinfo=zone)
    if moment.astimezone(UTC).astimezone(zone).replace(tzinfo=None) != local:
        raise ToolError(f"the clocks in {name} skip {local}. Choose another time.", code=INVALID_ARGS)
    return moment


def _refusal(problem: str) -> ToolError:
    example = "2030-01-31T09:00:00+01:00 or 2030-01-31T09:00[Europe/Paris]"
    return ToolError(f"{problem}. Write it as {example}.", code=INVALID_ARGS)
