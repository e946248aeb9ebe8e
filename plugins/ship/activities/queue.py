"""What a queue sees and does. An issue has been taken if the store has, or ever had, its session."""

from contextlib import suppress

from temporalio import activity
from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from ....plugin import (
    Nothing,
    Services,
    SetupError,
    asking_temporal,
    explain,
    one_line,
    performs,
    start_workflow,
)
from .. import queue
from ..forge import Repo
from ..queue import Clone, Found, Jobs, Search, Start, Taken
from ..records import JOB_TYPE, job_of, session_of_issue
from .access import reach
from .beginning import clone_at, origin_of
from .session import read_session, state_of


@performs(queue.LOCATE)
async def locate(services: Services, request: Clone) -> Repo:
    repo = await origin_of(await clone_at(services, request.cwd))
    async with reach(repo) as forge:
        if not (await forge.repository()).can_push:
            raise SetupError(f"{await forge.me()} may not push to {repo.url}")
    return repo


@performs(queue.SEARCH)
async def search(services: Services, request: Search) -> Found:
    async with reach(request.repo) as forge:
        issues = await forge.labelled(request.label)
    known = set(request.known)
    fresh, unread, running = list[int](), list[int](), list[Taken]()
    for issue in issues:
        if issue.can_write and issue.number not in known:
            session = session_of_issue(request.repo, issue.number)
            if not await _was_taken(services, session):
                (unread if issue.unread else fresh).append(issue.number)
            elif await _is_running(session):
                running.append(await _as_stored(services, Taken(number=issue.number, session=session)))
    return Found(
        fresh=tuple(fresh[: request.wanted]),
        running=tuple(running),
        known=tuple(issue.number for issue in issues if issue.number in known),
        backlog=len(fresh),
        unread=tuple(unread[: queue.MAX_UNREAD_SHOWN]),
        ignored=sum(not issue.can_write for issue in issues),
    )


@performs(queue.START)
async def start(services: Services, request: Start) -> Nothing:
    """The job is no child of the queue, since it goes on when the queue is stopped."""
    if not await _was_taken(services, request.session):
        input = request.input
        await start_workflow(JOB_TYPE, job_of(request.session), input, static_summary=input.issue)
    return Nothing()


@performs(queue.FOLLOW)
async def follow(services: Services, request: Jobs) -> Jobs:
    still, ended, failed = list[Taken](), list[Taken](), list[Taken]()
    for job in request.open:
        if await _is_running(job.session):
            still.append(await _as_stored(services, job))
        elif await _was_taken(services, job.session):
            ended.append(await _as_stored(services, job))
        else:
            failed.append(job.replace(line=await _why_it_failed(job.session)))
    return Jobs(open=tuple(still), ended=tuple(ended), failed=tuple(failed))


async def _was_taken(services: Services, session: str) -> bool:
    """Unlike Temporal, the store never forgets."""
    return await services.store.session(session) is not None or await services.store.was_removed(session)


async def _as_stored(services: Services, job: Taken) -> Taken:
    if await services.store.session(job.session) is None:
        return job
    _, fold = await read_session(services, job.session)
    session, status = fold.session, state_of(fold).status
    allowed = session.options.max_cost
    job = job.replace(allowed=allowed, cost=(allowed or 0) if session.cost is None else session.cost)
    return job.as_in(status) if status else job


async def _is_running(session: str) -> bool:
    with asking_temporal():
        described = await activity.client().get_workflow_handle(job_of(session)).describe()
        return described.status == WorkflowExecutionStatus.RUNNING
    return False


async def _why_it_failed(session: str) -> str:
    with suppress(RPCError):
        try:
            await activity.client().get_workflow_handle(job_of(session)).result()
        except WorkflowFailureError as error:
            cause = error.cause
            return one_line(cause.message if isinstance(cause, ApplicationError) else explain(cause), 300)
    return "it ended before it began"
