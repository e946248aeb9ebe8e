"""Retries a failed model request, waiting on durable timers, if need be until a quota resets."""

from typing import Literal

from temporalio import workflow

from ....plugin import PASSING_FAILURES, Failure, Folded, Plugin, Typed, hook, hooks, new_id
from ....plugin import events as ev
from ..records import RetryPlanned, RetryStarted
from .quota import Quota, is_worth_a_sleep, sleep_until_reset

JITTER = 0.1
UNREACHED_DELAY_MS = 1000
"""The longest wait for an endpoint that has never answered, which is more likely wrong than down."""


class Config(Typed):
    on_quota: Literal["ask", "sleep", "stop"] = "ask"
    """When a used-up quota has a known end. With nobody to ask, `ask` is as `stop`."""


class Retries(Folded):
    count: int = 0
    waited_ms: int = 0
    """In this step. Only planned waits count, so that a sleeping laptop uses up nothing."""
    endpoint: str = ""
    reached: bool = False
    quota: Quota = Quota()

    def apply(self, event: ev.Event) -> None:
        self.quota.apply(event)
        match event.body:
            case ev.StepStart():
                self.count = self.waited_ms = 0
            case RetryPlanned(retry=retry, delay_ms=delay_ms):
                self.count, self.waited_ms = retry, self.waited_ms + delay_ms
            case ev.RequestHeader(header=header):
                endpoint = header.config.base_url or header.config.provider
                self.endpoint, self.reached = endpoint, self.reached and endpoint == self.endpoint
            case ev.AssistantMessage() | ev.AssistantAttempt(failure=Failure(status=int())):
                self.reached = True


class Retry(Plugin):
    config: Config
    state: Retries

    @hook(hooks.REQUEST_ERROR)
    async def retry(
        self, error: hooks.RequestError, next: hooks.Next[Literal["retry"] | None]
    ) -> Literal["retry"] | None:
        if answer := await next():
            return answer
        if (delay_ms := self._delay_ms(error)) is None:
            return "retry" if await self._outlast_quota(error) else None
        number, id, bounded = self.state.count + 1, new_id(), self._bounded(error)
        self.agent.log.emit(
            RetryPlanned(
                turn=error.turn,
                step=error.step,
                retry_id=id,
                provider=error.provider,
                mode=error.policy.mode,
                policy_key=error.provider,
                retry=number,
                max_retries=error.policy.max_retries if bounded else None,
                delay_ms=delay_ms,
                failure=error.failure,
            )
        )
        await self.agent.scope.sleep(delay_ms / 1000, summary=f"retry {number} after {error.failure.code}")
        self.agent.log.emit(RetryStarted(turn=error.turn, step=error.step, retry_id=id, retry=number))
        return "retry"

    async def _outlast_quota(self, error: hooks.RequestError) -> bool:
        quota, choice = self.state.quota, self.config.on_quota
        if choice == "stop" or not is_worth_a_sleep(error, quota) or not workflow.patched("quota-sleep"):
            return False
        return await sleep_until_reset(self, error, quota, agreed=choice == "sleep")

    def _unreached(self, error: hooks.RequestError) -> bool:
        return error.policy.mode == "normal" and error.failure.code == "TRANSPORT" and not self.state.reached

    def _bounded(self, error: hooks.RequestError) -> bool:
        """Whether only the count of retries matters, and not the length of an outage."""
        return error.policy.mode == "normal" and (
            error.failure.code not in PASSING_FAILURES or self._unreached(error)
        )

    def _delay_ms(self, error: hooks.RequestError) -> int | None:
        policy, failure, state = error.policy, error.failure, self.state
        asked_ms = failure.provider_retry_after_ms
        if policy.mode == "normal":
            patient = not self._bounded(error) and state.waited_ms < policy.outage_ms
            if failure.code not in PASSING_FAILURES and failure.code != "EMPTY_RESPONSE":
                return None
            used_up = state.count >= policy.max_retries and not patient
            if used_up or (asked_ms or 0) > policy.max_retry_after_ms:
                return None
        if asked_ms:
            return min(asked_ms, policy.max_retry_after_ms)
        cap = min(policy.max_delay_ms, UNREACHED_DELAY_MS) if self._unreached(error) else policy.max_delay_ms
        delay = min(policy.initial_delay_ms * 2 ** min(state.count, 30), cap)
        return max(1, round(delay * workflow.random().uniform(1 - JITTER, 1 + JITTER)))
