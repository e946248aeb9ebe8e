"""Offers an application's own activities and workflows to the model, as they are."""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, get_type_hints

from temporalio import activity, exceptions, workflow
from temporalio.common import RetryPolicy

from ..core.errors import SetupError, ToolError
from ..core.extension import tool
from ..core.records import explain
from ..core.tools import ToolOutput, outcome_unknown
from .call import Call
from .plugin import Plugin

Start = Callable[[Call, list[Any]], Awaitable[Any]]
_CALL = "perdure_call"


@dataclass(frozen=True)
class TemporalTool:
    name: str
    method: Callable[..., Any]


def activity_tool(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    description: str | None = None,
    parallel: bool = False,
    read_only: bool = False,
    **options: Any,
) -> TemporalTool:
    """Offer an `@activity.defn` function. `options` go to `workflow.start_activity`.

    It gets ten minutes and, unless it is `read_only`, one attempt, so that it is never done twice.
    """
    definition = activity._Definition.from_callable(function)
    if definition is None or definition.name is None:
        raise SetupError(f"{function!r} is not an activity with a name: mark it with @activity.defn")
    activity_type = definition.name
    defaults: dict[str, Any] = {"retry_policy": RetryPolicy(maximum_attempts=3 if read_only else 1)}
    if "schedule_to_close_timeout" not in options:
        defaults["start_to_close_timeout"] = timedelta(minutes=10)

    async def start(call: Call, arguments: list[Any]) -> Any:
        chosen: dict[str, Any] = defaults | {"summary": call.summary} | options
        return workflow.start_activity(activity_type, args=arguments, **chosen)

    description = description or inspect.getdoc(function)
    return _offer(function, start, name or activity_type, description, parallel, read_only)


def workflow_tool(
    workflow_class: type,
    *,
    name: str | None = None,
    description: str | None = None,
    parallel: bool = False,
    read_only: bool = False,
    **options: Any,
) -> TemporalTool:
    """Offer a `@workflow.defn` class, run as a child. `options` go to `workflow.start_child_workflow`."""
    definition = workflow._Definition.from_class(workflow_class) if inspect.isclass(workflow_class) else None
    if definition is None or definition.name is None:
        raise SetupError(
            f"{workflow_class!r} is not a workflow class with a name: mark it with @workflow.defn"
        )
    workflow_type, run = definition.name, definition.run_fn

    async def start(call: Call, arguments: list[Any]) -> Any:
        own = {"id": f"{workflow.info().workflow_id}-{call.key}", "static_summary": call.summary}
        chosen: dict[str, Any] = own | options
        return await workflow.start_child_workflow(workflow_type, args=arguments, **chosen)

    description = description or inspect.getdoc(run) or inspect.getdoc(workflow_class)
    return _offer(run, start, name or workflow_type, description, parallel, read_only)


def half_of(tools: Sequence[TemporalTool]) -> type[Plugin]:
    """A plugin's deterministic half that has these tools."""
    return type("TemporalTools", (Plugin,), {f"tool_{each.name}": each.method for each in tools})


def _offer(
    function: Callable[..., Any],
    start: Start,
    name: str,
    description: str | None,
    parallel: bool,
    read_only: bool,
) -> TemporalTool:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise SetupError(
            f"providers refuse the tool name {name!r}: give a `name` of letters, digits, _ and -"
        )
    if not description:
        raise SetupError(f"the model needs to know what {name} does: give a docstring or a `description`")
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]

    async def method(self: Plugin, /, **given: Any) -> object:
        call = given[_CALL]
        return await _await(call, await start(call, [given[each.name] for each in parameters]))

    named = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    method.__dict__["__signature__"] = inspect.Signature(
        [*named, inspect.Parameter(_CALL, inspect.Parameter.KEYWORD_ONLY)]
    )
    method.__annotations__ = get_type_hints(function, include_extras=True) | {_CALL: Call}
    method.__doc__ = description
    return TemporalTool(name, tool(name=name, parallel=parallel, read_only=read_only)(method))


async def _await(call: Call, handle: Any) -> object | ToolOutput:
    with call.scope.on_cancel(handle.cancel):
        try:
            return await handle
        except asyncio.CancelledError:
            if handle.cancelled():
                call.scope.check()  # It was cancelled before it had started.
            raise
        except (exceptions.ActivityError, exceptions.ChildWorkflowError) as error:
            call.scope.check()
            if isinstance(error.cause, exceptions.TimeoutError | exceptions.TerminatedError):
                return outcome_unknown()
            raise ToolError(explain(error.cause or error)) from None
