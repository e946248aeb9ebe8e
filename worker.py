"""The composition root: settings and plugins become Temporal workers. Also runs as `python worker.py`."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from importlib import metadata
from typing import TYPE_CHECKING, Any

from temporalio.client import Client
from temporalio.common import VersioningBehavior, WorkerDeploymentVersion
from temporalio.worker import Worker, WorkerDeploymentConfig

from perdure.activities.context import Services
from perdure.activities.heartbeat import QUICK_SECONDS, heartbeat_seconds
from perdure.activities.serving import Role, Serving
from perdure.activities.views import Views
from perdure.activities.workspace.cleanup import cleaning_up
from perdure.client.connection import connect_configured
from perdure.core import refolding
from perdure.core.config import Settings, load_settings
from perdure.core.drafts import check_sections
from perdure.core.errors import PerdureError, SetupError
from perdure.core.logs import note, warn
from perdure.core.options import Options
from perdure.core.wire import TASK_QUEUE, workspace_queue
from perdure.host.discovery import load_plugins
from perdure.host.observability import configure_logging, exported_traces, runtime
from perdure.store import open_store
from perdure.store.base import Store
from perdure.workflows.guard import watch_for_io
from perdure.workflows.looking import LookWorkflow
from perdure.workflows.preparing import build_validators
from perdure.workflows.workflow import AgentWorkflow

if TYPE_CHECKING:
    from perdure.activities.tracing import Tracing

STOP_SECONDS = 20
"""A worker that is still shutting down after this long is ended. That loses no more than any crash."""
TUNING: dict[str, Any] = {
    # Another worker takes over a dead one's workflows after this long.
    "sticky_queue_schedule_to_start_timeout": timedelta(seconds=1),
    # Activities spend their time waiting on models and commands, so there can be many.
    "max_concurrent_activities": 2000,
    "max_concurrent_local_activities": 500,
    "max_eager_activity_reservations_per_workflow_task": 10,
    "max_cached_workflows": 300,
    # Activities set their own pace.
    "max_heartbeat_throttle_interval": timedelta(seconds=QUICK_SECONDS),
}


def services_for(store: Store, settings: Settings | None = None) -> Services:
    registry = load_plugins(settings=settings)
    settings = settings or load_settings()
    check_sections(settings, registry)
    build_validators(registry)
    watch_for_io()
    return Services(settings, registry, store, Views(store, registry))


def tune_collector() -> None:
    """For a process that is only a worker. What it has loaded stays, and a step's objects die young."""
    gc.freeze()
    # An agent that leaves the cache is garbage in the oldest generation, so that must come round often.
    gc.set_threshold(10_000, 2, 2)


def run_process(main: Coroutine[Any, Any, None]) -> None:
    """As `asyncio.run`, but faster. On macOS uvloop's clock runs during sleep, and would use up deadlines."""
    if sys.platform == "linux":
        import uvloop

        uvloop.run(main)
    else:
        asyncio.run(main)


@asynccontextmanager
async def running(
    client: Client,
    services: Services,
    *,
    task_queue: str = TASK_QUEUE,
    role: Role = "all",
    workspace: str | None = None,
    version: WorkerDeploymentVersion | None = None,
    tracing: "Tracing | None" = None,
    **options: Any,
) -> AsyncGenerator[None]:
    """Run workers while the block does. `options` go to Temporal's `Worker`.

    `version` is for the agents' queue alone: a workspace's files serve agents of every version.
    """
    heartbeat_seconds()  # A wrong setting stops the worker, and not each of its activities.

    def worker(queue: str, role: Role, **more: Any) -> Worker:
        if not more.get("deployment_config"):
            more["build_id"] = f"perdure-{metadata.version('perdure')}"  # Or the SDK hashes every module.
        serving = Serving(services.registry, role)
        serving.attach(services, tracing)
        refolding.offer(services.views.refold, queue)
        return Worker(client, task_queue=queue, activities=serving.activities(), **TUNING | more | options)

    async with AsyncExitStack() as workers:
        if role != "workspace":
            pinned = version and WorkerDeploymentConfig(version, True, VersioningBehavior.PINNED)
            workflows = [AgentWorkflow, LookWorkflow, *services.registry.workflows().values()]
            agents = worker(task_queue, role, workflows=workflows, deployment_config=pinned)
            await workers.enter_async_context(agents)
        if workspace:
            await workers.enter_async_context(worker(workspace_queue(task_queue, workspace), "workspace"))
        yield


async def serve(
    *,
    role: Role = "all",
    workspace: str | None = None,
    deployment: str | None = None,
    build_id: str | None = None,
    metrics: str | None = None,
) -> None:
    """Work until SIGTERM or SIGINT, and then hand everything over at once. Arguments win over variables."""
    check_role(role, workspace)
    version = _version(deployment or _variable("DEPLOYMENT"), build_id or _variable("BUILD_ID"))
    configure_logging()
    _when_asked_to_stop(sys.exit)  # A worker that still waits for its server has nothing to hand over.
    async with AsyncExitStack() as stack:
        tracing = stack.enter_context(exported_traces())
        store = await open_store()
        stack.push_async_callback(store.close)
        services = services_for(store)
        tune_collector()
        connection = await connect_configured(runtime=runtime(metrics or _variable("METRICS")))
        _when_asked_to_stop((stopping := asyncio.Event()).set)
        serves: dict[str, Any] = {"task_queue": connection.task_queue, "role": role, "workspace": workspace}
        await stack.enter_async_context(
            running(connection.client, services, version=version, tracing=tracing, **serves)
        )
        build = version and version.to_canonical_string()
        note("worker started", address=connection.address, **serves, version=build, pid=os.getpid())
        if role != "all" and not _variable("STORE"):
            warn("PERDURE_STORE is not set, so only workers with this same home can share agents")
        await stack.enter_async_context(cleaning_up(store))
        await stopping.wait()
        signal.alarm(STOP_SECONDS)


def check_role(role: Role, workspace: str | None) -> None:
    if role == "workspace" and not workspace:
        raise SetupError("a workspace worker needs a name: --workspace NAME")
    if role == "agents" and workspace:
        raise SetupError("an `agents` worker holds no files: drop --workspace, or use --role all")
    try:
        Options(workspace=workspace)
    except ValueError:
        raise SetupError(
            "a workspace's name is 1 to 100 letters, digits, dots, dashes or underscores"
        ) from None


def _when_asked_to_stop(act: Callable[[], object]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, act)


def _variable(name: str) -> str | None:
    return os.environ.get(f"PERDURE_{name}", "").strip() or None


def _version(deployment: str | None, build_id: str | None) -> WorkerDeploymentVersion | None:
    if deployment and not build_id:
        raise SetupError("a deployment needs the version of this worker: --build-id ID")
    if deployment and ("." in deployment or ":" in deployment):
        raise SetupError("Temporal allows no dot or colon in a deployment's name")
    return WorkerDeploymentVersion(deployment or "perdure", build_id) if build_id else None


if __name__ == "__main__":
    try:
        run_process(serve())
    except PerdureError as error:
        sys.exit(f"perdure: {error}")
