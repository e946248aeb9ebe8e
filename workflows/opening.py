"""Starting a run. A new session, a resumed one, a fork and a continuation all start from a log head."""

import asyncio
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from ..core import activity_types, refolding
from ..core import events as ev
from ..core.activity_types import Opened, Signal
from ..core.errors import PerdureError
from ..core.fold import Fold, Snapshot
from ..core.messages import Blob
from ..core.records import explain
from ..core.registry import INSTALLED
from ..core.segments import Head
from ..core.wire import AgentInput
from . import hooks, plugin
from .activities import Activities
from .agent import Agent
from .continuation import Carry
from .inbox import return_claimed
from .log import Log, now_ms
from .questions import withdraw_questions
from .scheduler import answer_open_calls
from .scope import Cancelled
from .signals import Signals
from .turn import run_turn
from .verbs import take_signals

_CLOSE_GRACE_SECONDS = 5
"""How long a session that is closed as it opens still waits for its workspace."""


def refusal(error: Exception, code: str | None = None) -> ApplicationError:
    """Fails the workflow, where any other exception would have Temporal try again for ever."""
    code = code or (error.code if isinstance(error, PerdureError) else "SETUP")
    return ApplicationError(explain(error), type=code, non_retryable=True)


async def take_over(carry: Carry, signals: Signals) -> Agent:
    """Go on where the last run stopped. Nothing is logged or repaired."""
    activities = Activities()
    fold, load = None, True
    if carry.snapshot:
        fold = _restored(Snapshot.unpack(carry.snapshot))
        # A run that restored it under older code ran no activity then, so its replay must run none either.
        load = fold is None and workflow.patched("stale-snapshot")
    if load:
        fold = _restored(await _load(activities, carry.head))
    refolded, fold = fold is None, fold or _refold(carry.head)
    agent = Agent(
        fold, carry.head, activities, signals, run_turn, once=carry.once, first_turn=carry.first_turn
    )
    agent.log.refolded = refolded
    plugin.install(agent, INSTALLED)
    if carry.progress:
        agent.driver.take_over(carry.progress)
    agent.driver.created = True
    plugin.start(agent)
    take_signals(agent, carry.signals)
    return agent


async def open_session(input: AgentInput, signals: Signals) -> Agent:
    activities = Activities()
    try:
        opened = await _resolve(activities, input, signals)
        fold = _restored(await _load(activities, opened.head)) if opened.head else Fold(INSTALLED)
        earlier = (
            activity_types.SIGNALS.validate_json(await _read(activities, opened.signals))
            if opened.signals
            else []
        )
    except PerdureError as error:
        raise refusal(error) from None
    refolded = fold is None
    if fold is None:
        assert opened.head is not None
        fold = _refold(opened.head)
    # A `once` agent that is reopened for a late signal has already done its work.
    first_turn = 0 if workflow.info().continued_run_id and not input.prompt else fold.session.turn + 1
    agent = Agent(fold, opened.head, activities, signals, run_turn, once=input.once, first_turn=first_turn)
    agent.log.refolded = refolded
    _log_opening(agent.log, opened)
    if input.prompt:
        earlier.append(Signal(name="followup", argument=input.prompt.to_data()))
    try:
        plugin.install(agent, INSTALLED)
        plugin.start(agent)
    except Exception as error:
        if workflow.unsafe.is_replaying():
            raise  # The session once opened, so this worker is at fault and another may do better.
        raise refusal(error) from None
    take_signals(agent, earlier)
    agent.tasks.start(_create(agent, resumed=opened.head is not None), hold=True, essential=True)
    return agent


async def _create(agent: Agent, *, resumed: bool) -> None:
    try:
        # A cancel is meant for the turn that waits, and is no reason to refuse the session.
        await agent.hooks.serial(hooks.CREATED, "resume" if resumed else "startup", despite=(Cancelled,))
    except Exception as error:
        await agent.log.flush()
        raise refusal(error) from None
    agent.driver.created = True


async def _resolve(activities: Activities, input: AgentInput, signals: Signals) -> Opened:
    request = activity_types.Open(input=input.replace(prompt=None), now=now_ms(), locate=True)
    opened = await activities.run(activity_types.OPEN_SESSION, request)
    if (place := opened.place()) is None:
        return opened
    cwd = opened.cwd or await _locate(activities, place, signals)
    return opened.replace(header=opened.header.replace(cwd=cwd), options=opened.options.replace(cwd=cwd))


async def _locate(activities: Activities, place: activity_types.Locate, signals: Signals) -> str:
    workspace = place.options.workspace
    locating = asyncio.create_task(
        activities.run(activity_types.LOCATE_WORKSPACE, place, workspace=workspace)
    )
    if workspace and await _abandoned(locating, signals):
        raise PerdureError(
            f"the session was closed before a worker of the workspace {workspace!r} had opened it",
            code="CLOSED",
        )
    return (await locating).cwd


async def _abandoned(locating: asyncio.Task[activity_types.Located], signals: Signals) -> bool:
    """Whether a `close` ends the wait for a workspace. Input that came after it is still owed a session."""

    def closed() -> bool:
        names = [signal.name for signal in signals.waiting if signal.name != "cancel"]
        return names[-1:] == ["close"] and not locating.done()

    while not locating.done():
        await workflow.wait_condition(lambda: locating.done() or closed())
        if closed():
            with suppress(TimeoutError):
                await workflow.wait_condition(locating.done, timeout=_CLOSE_GRACE_SECONDS)
        if closed():
            return True
    return False


async def _load(activities: Activities, head: Head) -> Snapshot:
    blob = await activities.run(activity_types.LOAD_STATE, activity_types.Load(head=head))
    return Snapshot.model_validate_json(await _read(activities, blob))


def _restored(snapshot: Snapshot) -> Fold | None:
    """None if the state has changed shape since, the loop's or a plugin's."""
    try:
        return Fold.restore(INSTALLED, snapshot)
    except ValueError:
        return None


def _refold(head: Head) -> Fold:
    if (snapshot := refolding.refolded(head, workflow.info().task_queue)) is None:
        raise RuntimeError("this run began from state of another shape, which only a worker can rebuild")
    return Fold.restore(INSTALLED, snapshot)


async def _read(activities: Activities, blob: Blob) -> str:
    """A blob may be larger than a payload can be, so it comes in pages."""
    pages, offset = [], 0
    while offset < blob.size:
        page = await activities.run(
            activity_types.READ_PAGE, activity_types.ReadPage(blob=blob, offset=offset)
        )
        pages.append(page.text)
        offset = page.next_offset
    return "".join(pages)


def _log_opening(log: Log, opened: Opened) -> None:
    state = log.fold.session
    _close_open_turn(log, ev.EndReason(kind="forked" if opened.forked else "interrupted"))
    kept = {entry.plugin for entry in opened.composition.entries}
    for name in dict.fromkeys(entry.plugin for entry in state.composition.entries):
        if name not in kept and state.session.delegation_depth == opened.header.delegation_depth:
            log.emit(ev.Notice(source=ev.RESUME, text=f"The session goes on without the plugin {name!r}."))
    if (state.session, state.options, state.composition) != (
        opened.header,
        opened.options,
        opened.composition,
    ):
        log.emit(
            ev.SessionOpened(header=opened.header, options=opened.options, composition=opened.composition)
        )
    if opened.head and state.last_type != ev.EndSeed.event_type:
        log.emit(ev.EndSeed(inherited=opened.forked or None))
    if opened.notice:
        log.emit(ev.Notice(source="preset", text=opened.notice))


def _close_open_turn(log: Log, reason: ev.EndReason) -> None:
    state = log.fold.session
    time = state.last_time
    withdraw_questions(log, time=time)
    answer_open_calls(log, time=time)
    if state.in_step:
        log.emit(ev.StepEnd(turn=state.turn, step=state.step), time=time)
    if state.in_turn:
        return_claimed(log, time=time)
        log.emit(ev.TurnEnd(turn=state.turn, reason=reason), time=time)
