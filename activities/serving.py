"""Turning Perdure's functions into Temporal activities."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from structlog.contextvars import bind_contextvars
from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from ..core import activity_types
from ..core.activity_types import Activity, pack, unpack
from ..core.errors import PerdureError, SetupError, StoreUnavailable
from ..core.extension import Implements, Tool, output_of_error
from ..core.logs import warn
from ..core.records import Record, explain
from ..core.registry import Registry
from ..core.requests import Reply
from ..core.tools import ToolOutput
from ..core.wire import LOOK_TYPE, WORKFLOW_TYPE
from . import log, opening, tools
from .composition import ServerFit
from .context import Services
from .heartbeat import heartbeating
from .model import call, routes
from .telemetry import Telemetry

if TYPE_CHECKING:
    from .tracing import Tracing

Role = Literal["agents", "workspace", "all"]
Body = Callable[[Services, Any], Awaitable[Record]]

_NO_FILES = (
    "this worker has the role `agents` and holds no files. Name a workspace for the session (--workspace "
    'NAME, or "workspace" in its input), and serve it with: perdure worker --role workspace --workspace NAME'
)


class Serving:
    """The activities of one Temporal worker. They can be registered before the store is open."""

    def __init__(self, registry: Registry, role: Role) -> None:
        self._role = role
        self._server = ServerFit(registry)
        plugins = registry.plugins.values()
        effects = [mark.effect for plugin in plugins for mark, _ in plugin.marked(Implements)]
        self._operations = {each.name: (each, body) for each, body in registry.operations()}
        self._workflows = set(registry.workflows())
        placed = [*effects, *(mark for plugin in plugins for mark, _ in plugin.marked(Tool))]
        self.names = {each.name for each in (*placed, *self._bodies())} | self._operations.keys()
        """The activity types that it serves, apart from those of tools registered at run time."""
        placed += [each for each, _ in self._operations.values()]
        self._needs_no_files = {each.name for each in placed if each.place == "agent"}
        self._needs_no_files -= {each.name for each in placed if each.place != "agent"}

    def attach(self, services: Services, tracing: "Tracing | None" = None) -> None:
        """Call this before the worker runs."""
        self._services = services
        self._telemetry = Telemetry(services, tracing)

    def activities(self) -> list[Callable[..., Any]]:
        return [*(self._named(named, body) for named, body in self._bodies().items()), self._by_type()]

    def _bodies(self) -> dict[Activity[Any, Any], Body]:
        of_workspaces: dict[Activity[Any, Any], Body] = {
            activity_types.LOCATE_WORKSPACE: _beating(self._locate_workspace),
            activity_types.SETTLE_CALL: self._settle_call,
        }
        of_agents: dict[Activity[Any, Any], Body] = {
            activity_types.OPEN_SESSION: _beating(self._open_session),
            activity_types.LOAD_STATE: _beating(log.load_state),
            activity_types.READ_PAGE: _beating(log.read_page),
            activity_types.APPEND_LOG: self._append_log,
            activity_types.HAND_OVER: log.hand_over,
            activity_types.CHOOSE_MODEL: routes.choose_model,
            activity_types.BIND_MODEL: _beating(routes.bind_model),
            activity_types.CALL_MODEL: self._call_model,
        }
        return of_workspaces if self._role == "workspace" else of_workspaces | of_agents

    def _named(self, named: Activity[Any, Any], body: Body) -> Callable[..., Any]:
        @activity.defn(name=named.name)
        async def run(request: RawValue) -> RawValue:
            return await _serve(partial(body, self._services), named.takes, request)

        return run

    def _by_type(self) -> Callable[..., Any]:
        """A tool's activity type is its name, and some names are not known before a session runs."""

        @activity.defn(dynamic=True)
        async def run(arguments: Sequence[RawValue]) -> RawValue:
            info = activity.info()
            name = info.activity_type
            if info.workflow_type in self._workflows and name in self._operations:
                return await _serve(
                    partial(self._perform, name), self._operations[name][0].takes, arguments[0]
                )
            if info.workflow_type not in (WORKFLOW_TYPE, LOOK_TYPE, *self._workflows):
                # As the SDK does for a type that it lacks: another worker of the queue may have it.
                raise ApplicationError(f"Activity {name} is not registered here", type="NotFoundError")
            if self._services.registry.implements(name):
                return await _serve(partial(self._run_effect, name), activity_types.RunEffect, arguments[0])
            return await _serve(partial(self._append_and_run, name), activity_types.RunTool, arguments[0])

        return run

    async def _open_session(self, services: Services, request: activity_types.Open) -> activity_types.Opened:
        opened = await opening.open_session(services, request)
        if self._role == "agents" and opened.options.workspace is None:
            raise SetupError(_NO_FILES)
        opened = opened.replace(composition=await self._server.fit(opened.composition))
        if request.locate and opened.options.workspace is None and (place := opened.place()):
            return opened.replace(cwd=(await tools.locate_workspace(services, place)).cwd)
        return opened

    async def _append_log(
        self, services: Services, request: activity_types.Append
    ) -> activity_types.Appended:
        appended = await log.append_log(services, request)
        self._telemetry.appended(request, appended)
        return appended

    async def _call_model(self, services: Services, request: activity_types.CallModel) -> Reply:
        return await self._telemetry.model_call(request, lambda: call.call_model(services, request))

    async def _locate_workspace(
        self, services: Services, request: activity_types.Locate
    ) -> activity_types.Located:
        self._check_role(activity_types.LOCATE_WORKSPACE.name)
        return await tools.locate_workspace(services, request)

    async def _settle_call(self, services: Services, request: activity_types.Settle) -> ToolOutput:
        self._check_role(request.name)
        return await tools.settle_call(services, request)

    async def _run_effect(self, name: str, request: activity_types.RunEffect) -> Record:
        self._check_role(name)
        return await tools.run_effect(self._services, name, request)

    async def _perform(self, name: str, request: Record) -> Record:
        self._check_role(name)
        return await _beating(self._operations[name][1])(self._services, request)

    async def _append_and_run(self, name: str, request: activity_types.RunTool) -> Record:
        if request.append is None:
            return await self._run_tool(name, request)
        appended = await self._append_log(self._services, request.append)
        output = await self._run_tool(name, request.replace(head=appended.head, append=None))
        return activity_types.AppendedAndRun(appended=appended, output=output)

    async def _run_tool(self, name: str, request: activity_types.RunTool) -> ToolOutput:
        try:
            self._check_role(name)
        except SetupError as error:
            return output_of_error(error)
        run = partial(tools.run_tool, self._services, name, request)
        return await self._telemetry.tool_call(name, request, run)

    def _check_role(self, name: str) -> None:
        """A session that was opened elsewhere must not get at the host that holds the keys either."""
        if self._role == "agents" and name not in self._needs_no_files:
            raise SetupError(_NO_FILES)


def _beating(body: Body) -> Body:
    async def run(services: Services, request: Any) -> Record:
        async with heartbeating():
            return await body(services, request)

    return run


async def _serve(
    body: Callable[[Any], Awaitable[Record]], takes: type[Record], request: RawValue
) -> RawValue:
    """Temporal retries without limit, which only an unreachable store or a lost worker deserves."""
    info = activity.info()
    bind_contextvars(session=info.workflow_id)
    try:
        return pack(await body(unpack(takes, request)))
    except StoreUnavailable as error:
        raise ApplicationError(explain(error), type=error.code) from None
    except ApplicationError:
        raise
    except Exception as error:
        code = error.code if isinstance(error, PerdureError) else "UNKNOWN"
        warn("an activity failed", activity=info.activity_type, code=code, exc_info=code == "UNKNOWN")
        raise ApplicationError(explain(error), type=code, non_retryable=True) from None
