"""The events of a retry, and of a sleep until a quota resets."""

from ...plugin import Description, Failure, one_line
from ...plugin import events as ev
from ..budget.records import Pausing, Unpausing, moment


class RetryPlanned(ev.InStep, type="llm/retry"):
    retry_id: str
    provider: str
    mode: str
    policy_key: str
    retry: int
    max_retries: int | None = None
    delay_ms: int
    failure: Failure

    def describe(self) -> Description | None:
        text = f"Retry {self.retry} in {self.delay_ms / 1000:.1f} s: {one_line(self.failure.message, 200)}"
        return Description(text=text, tone="warning", begins="retry")


class RetryStarted(ev.InStep, type="llm/retry-started"):
    retry_id: str
    retry: int

    def describe(self) -> Description | None:
        return Description(ends="retry")


class QuotaSleep(Pausing, type="llm/quota-sleep"):
    provider: str

    def describe(self) -> Description | None:
        text = f"Sleeping until the provider's quota resets at {moment(self.until)}. A message tries sooner."
        return Description(text=text, tone="warning", begins="quota")


class QuotaWake(Unpausing, type="llm/quota-wake"):
    due: bool
    """The sleep ran to its end."""

    def describe(self) -> Description | None:
        return Description(ends="quota")
