"""One poll: how the agent and the pull request stand."""

from ....plugin import Services, explain, one_line, performs
from ..forge import Comment, ForgeUnavailable, RateLimited
from ..job import LOOK, MAX_COMMENTS, Seen, SessionSeen, Where
from .access import reach
from .session import read_session, state_of


@performs(LOOK)
async def look(services: Services, where: Where) -> Seen:
    """The agent is read last, so that a turn which began meanwhile is not missed."""
    found: dict[str, object] = {}
    try:
        if where.pull:
            async with reach(where.plan.repo) as forge:
                look = await forge.look(where.pull)
            checks = tuple(check.replace(summary=one_line(check.summary, 300)) for check in look.checks)
            base = tuple(check.replace(summary="", url=None, log=None) for check in look.base_checks)
            found["look"] = look.replace(comments=(), checks=checks, base_checks=base)
            found["comments"] = unanswered(where, look.comments)[: 2 * MAX_COMMENTS]
    except Exception as error:  # Whatever a forge answers, the agent's stage is still shown.
        found = {"trouble": one_line(explain(error), 500), "passing": isinstance(error, ForgeUnavailable)}
        found["hold_seconds"] = error.seconds if isinstance(error, RateLimited) else 0
    head, fold = await read_session(services, where.plan.session)
    session, state = fold.session, state_of(fold)
    seen = SessionSeen(
        head=head,
        resting=state.resting,
        turn=session.turn,
        reason=session.last_reason,
        order=state.order,
        read=state.read,
        answer=state.answer,
        may_ask=session.options.approvals != "never",
        cost=session.cost,
    )
    return Seen.model_validate({"session": seen, **found})


def unanswered(where: Where, comments: tuple[Comment, ...]) -> tuple[str, ...]:
    """Ours are known by their marks and not by their author, who is usually the job's user too."""
    marks, answered = {comment.mark for comment in comments}, set(where.answered)
    return tuple(
        comment.id
        for comment in comments
        if comment.can_write
        and comment.mark is None
        and comment.id not in answered
        and where.plan.mark("reply", comment.id) not in marks
    )
