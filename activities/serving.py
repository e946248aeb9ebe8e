"""Turning Perdure's functions into Temporal activities."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from ..core import calls
from ..core.calls import Activity, pack, unpack
from ..core.errors import PerdureError, StoreUnavailable
from ..core.logs import warn
from ..core.records import Record, explain
from . import log, opening, tools
from .context import Services
from .heartbeat import heartbeating
from .model import call, routes

Body = Callable[[Services, Any], Awaitable[Record]]


def _beating(body: Body) -> Body:
    async def run(services: Services, request: Any) -> Record:
        async with heartbeating():
            return await body(services, request)

    return run


_AGENT: dict[Activity[Any, Any], Body] = {
    calls.OPEN_SESSION: _beating(opening.open_session),
    calls.LOAD_STATE: _beating(log.load_state),
    calls.READ_PAGE: _beating(log.read_page),
    calls.APPEND_LOG: log.append_log,
    calls.HAND_OVER: log.hand_over,
    calls.CHOOSE_MODEL: routes.choose_model,
    calls.BIND_MODEL: routes.bind_model,
    calls.CALL_MODEL: call.call_model,
}
_WORKSPACE: dict[Activity[Any, Any], Body] = {
    calls.LOCATE_WORKSPACE: _beating(tools.locate_workspace),
    calls.SETTLE_CALL: _beating(tools.settle_call),
}


def activities_for(services: Services, *, agents: bool = True) -> list[Callable[..., Any]]:
    """Everything that a worker registers. Without `agents`, only what a workspace needs."""
    bodies = (_AGENT if agents else {}) | _WORKSPACE
    return [*(_named(services, name, body) for name, body in bodies.items()), _by_type(services)]


def _named(services: Services, named: Activity[Any, Any], body: Body) -> Callable[..., Any]:
    @activity.defn(name=named.name)
    async def run(request: RawValue) -> RawValue:
        return await _serve(partial(body, services), named.takes, request)

    return run


def _by_type(services: Services) -> Callable[..., Any]:
    """A tool's activity type is its name, and some names are not known before a session runs."""

    @activity.defn(dynamic=True)
    async def run(arguments: Sequence[RawValue]) -> RawValue:
        name = activity.info().activity_type
        if services.registry.implements(name):
            return await _serve(partial(tools.run_effect, services, name), calls.RunEffect, arguments[0])
        return await _serve(partial(tools.run_tool, services, name), calls.RunTool, arguments[0])

    return run


async def _serve(
    body: Callable[[Any], Awaitable[Record]], takes: type[Record], request: RawValue
) -> RawValue:
    """Temporal retries without limit, which only an unreachable store or a lost worker deserves."""
    try:
        return pack(await body(unpack(takes, request)))
    except StoreUnavailable as error:
        raise ApplicationError(explain(error), type=error.code) from None
    except ApplicationError:
        raise
    except Exception as error:
        expected = isinstance(error, PerdureError)
        info = activity.info()
        warn(
            "an activity failed", session=info.workflow_id, activity=info.activity_type, exc_info=not expected
        )
        code = error.code if isinstance(error, PerdureError) else "UNKNOWN"
        raise ApplicationError(explain(error), type=code, non_retryable=True) from None
