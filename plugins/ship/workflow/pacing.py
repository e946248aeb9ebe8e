"""How often a workflow looks at the forge, and when it continues as new."""

from contextlib import suppress

from temporalio import workflow

from ..records import ShipInput

BACKOFF = 1.5
LONGEST_POLLS = 20
"""The longest pause, in units of the shortest."""
RATE_LIMIT_SECONDS = 60
MAX_EVENTS, MAX_BYTES = 2000, 8_000_000


class Alarm:
    """A pause that a signal can end."""

    def __init__(self) -> None:
        self.woken = False

    async def pause(self, seconds: float, *, hold: float) -> None:
        """No signal cuts short the time that a forge has asked for."""
        if hold:
            await workflow.sleep(hold, summary="rate limit")
            return
        with suppress(TimeoutError):
            await workflow.wait_condition(lambda: self.woken, timeout=seconds, timeout_summary="poll")
        self.woken = False


def longer(pause: float, input: ShipInput) -> float:
    return min(max(pause * BACKOFF, input.poll_seconds), input.poll_seconds * LONGEST_POLLS)


def is_crowded(input: ShipInput) -> bool:
    info, limits = workflow.info(), input.history
    return (
        info.is_continue_as_new_suggested()
        or info.get_current_history_length() > (limits.events if limits else MAX_EVENTS)
        or info.get_current_history_size() > (limits.bytes if limits else MAX_BYTES)
    )
