"""Sleeping until a provider's quota resets, and asking a person first."""

from collections.abc import Callable
from contextlib import suppress

from temporalio import workflow

from ....plugin import Agent, Folded, Notice, Plugin, Question, hooks, new_id, now_ms
from ....plugin import events as ev
from ...approvals.records import may_ask
from ...budget.records import moment
from ..records import QuotaSleep, QuotaWake

MAX_SLEEP_MS = 32 * 86_400_000
"""Enough for a monthly quota."""
LATE_RESET_MS = 60_000
"""The least that each further sleep grows by, for a provider that still refuses when its time has come."""
_QUESTION = "quota-"
_NOBODY = (
    "The provider's quota resets at {}. To have unattended agents sleep until then, set "
    'on_quota = "sleep" in the config of the plugin retry.'
)


class Quota(Folded):
    agreed: bool = False
    """A person has agreed to sleep in this step."""
    always: bool = False
    """They have for the whole session."""
    declined: bool = False
    slept: int = 0
    """The sleeps of this step that ran to their end."""

    def apply(self, event: ev.Event) -> None:
        match event.body:
            case ev.StepStart():
                self.agreed, self.declined, self.slept = self.always, False, 0
            case ev.PersonAnswered(id=id, answer=ev.Answer(choice=choice)) if id.startswith(_QUESTION):
                self.agreed, self.declined = choice != "reject", choice == "reject"
                self.always = choice == "session"
            case QuotaWake(due=due):
                self.slept += due
            case ev.EndSeed(inherited=True):
                self.always = False


def is_worth_a_sleep(error: hooks.RequestError, quota: Quota) -> bool:
    code, delay_ms = error.failure.code, error.failure.provider_retry_after_ms
    if delay_ms is None or delay_ms > MAX_SLEEP_MS or quota.slept > error.policy.max_retries:
        return False
    return code == "QUOTA" or (code == "RATE_LIMIT" and delay_ms > error.policy.max_retry_after_ms)


async def sleep_until_reset(plugin: Plugin, error: hooks.RequestError, quota: Quota, *, agreed: bool) -> bool:
    """Whether to try again. A new message or another model is worth a try at once."""
    agent = plugin.agent
    until = now_ms() + max(error.failure.provider_retry_after_ms or 0, quota.slept * LATE_RESET_MS)
    model, queued = _model(agent), _from_people(agent)

    def has_news() -> bool:
        return _model(agent) != model or not _from_people(agent) <= queued

    if not (agreed or quota.agreed):
        if agent.once or not may_ask(agent.state.options):
            agent.log.emit(Notice(source=plugin.entry.id, text=_NOBODY.format(moment(until))))
            return False
        question = _question(error, until)
        agent.log.emit(ev.PersonAsked(**dict(question)))
        await _rest(agent, until, lambda: question.id not in agent.state.questions or has_news())
        if question.id in agent.state.questions:
            agent.log.emit(ev.PersonAnswered(id=question.id))
        if quota.declined or agent.scope.cancelled:
            return False
    agent.log.emit(QuotaSleep(provider=error.provider, until=until))
    await _rest(agent, until, has_news)
    agent.log.emit(QuotaWake(due=not (has_news() or agent.scope.cancelled)))
    return True


async def _rest(agent: Agent, until: int, condition: Callable[[], bool]) -> None:
    if (seconds := (until - now_ms()) / 1000) > 0 and not condition():
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: condition() or agent.scope.cancelled,
                timeout=seconds,
                timeout_summary="until the quota resets",
            )


def _question(error: hooks.RequestError, until: int) -> Question:
    """As an approval, which every front end knows how to ask, and to decline when nobody is there."""
    return Question(
        id=_QUESTION + new_id(),
        kind="approval",
        title=f"The provider's quota is used up until {moment(until)}. Sleep until then, and go on?",
        detail=f"{error.failure.message}\nWithout an answer, the agent goes on at that time.",
        choices=("once", "session", "reject"),
        form=ev.OFFER,
    )


def _model(agent: Agent) -> tuple[str | None, str | None]:
    return agent.state.options.model, agent.state.options.base_url


def _from_people(agent: Agent) -> set[str]:
    return {message.id for message in agent.state.pending if message.source.kind == "user"}
