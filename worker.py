"""The composition root: settings and plugins become Temporal workers. Also runs as `python worker.py`."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from typing import Any, Literal

import structlog
from temporalio.client import Client
from temporalio.worker import Worker

from perdure.activities.context import Services
from perdure.activities.serving import activities_for
from perdure.activities.views import Views
from perdure.activities.workspace.cleanup import sweep
from perdure.client.connection import connect_configured
from perdure.core.config import Settings, load_settings
from perdure.core.drafts import check_sections
from perdure.core.errors import PerdureError
from perdure.core.logs import note, warn
from perdure.core.wire import TASK_QUEUE, workspace_queue
from perdure.discovery import load_plugins
from perdure.store import open_store
from perdure.store.base import Store
from perdure.workflows.agent import AgentWorkflow
from perdure.workflows.preparing import build_validators, sandbox_for

Role = Literal["agents", "workspace", "all"]
CLEANUP_SECONDS = 6 * 3600

TUNING: dict[str, Any] = {
    # Another worker takes over a dead one's workflows after this long.
    "sticky_queue_schedule_to_start_timeout": timedelta(seconds=1),
    # A cancel reaches an activity with the answer to a heartbeat.
    "max_heartbeat_throttle_interval": timedelta(milliseconds=150),
    # Activities spend their time waiting on models and commands, so there can be many.
    "max_concurrent_activities": 2000,
    "max_concurrent_local_activities": 500,
    "max_eager_activity_reservations_per_workflow_task": 10,
    "max_cached_workflows": 300,
}


def services_for(store: Store, settings: Settings | None = None) -> Services:
    registry = load_plugins(settings=settings)
    settings = settings or load_settings()
    check_sections(settings, registry)
    build_validators(registry)
    return Services(settings, registry, store, Views(store, registry))


@asynccontextmanager
async def running(
    client: Client,
    services: Services,
    *,
    task_queue: str = TASK_QUEUE,
    role: Role = "all",
    workspace: str | None = None,
    **options: Any,
) -> AsyncGenerator[None]:
    """Run workers while the block does. `options` go to Temporal's `Worker`."""
    options = TUNING | options
    async with AsyncExitStack() as workers:
        if role != "workspace":
            await workers.enter_async_context(
                Worker(
                    client,
                    task_queue=task_queue,
                    workflows=[AgentWorkflow],
                    activities=activities_for(services),
                    workflow_runner=sandbox_for(services.registry),
                    **options,
                )
            )
        if workspace:
            queue, activities = workspace_queue(task_queue, workspace), activities_for(services, agents=False)
            await workers.enter_async_context(
                Worker(client, task_queue=queue, activities=activities, **options)
            )
        yield


async def serve(*, role: Role = "all", workspace: str | None = None) -> None:
    """Work until SIGTERM or SIGINT, and then hand everything over at once."""
    if role == "workspace" and not workspace:
        raise PerdureError("a workspace worker needs a name: --workspace NAME", code="SETUP")
    configure_logging()
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    store = await open_store()
    try:
        services = services_for(store)
        connection = await connect_configured()
        queue = connection.task_queue
        async with running(connection.client, services, task_queue=queue, role=role, workspace=workspace):
            note("worker started", address=connection.address, task_queue=queue, role=role, pid=os.getpid())
            cleaning = asyncio.create_task(_clean_up_regularly(services))
            await stopping.wait()
            cleaning.cancel()
    finally:
        await store.close()


async def _clean_up_regularly(services: Services) -> None:
    await asyncio.sleep(60)
    while True:
        try:
            await services.store.collect_garbage()
            await sweep(services.store)
        except Exception:
            warn("cleaning up failed", exc_info=True)
        await asyncio.sleep(CLEANUP_SECONDS)


def configure_logging() -> None:
    """Lines for a person on a terminal, and JSON lines anywhere else."""
    shared: list[Any] = [structlog.processors.add_log_level, structlog.processors.TimeStamper(fmt="iso")]
    plain = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    as_json = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    render: list[Any] = [plain] if sys.stderr.isatty() else as_json
    structlog.configure(
        processors=[*shared, *render], logger_factory=structlog.WriteLoggerFactory(sys.stderr)
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=shared,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],
        )
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler])


if __name__ == "__main__":
    try:
        asyncio.run(serve())
    except PerdureError as error:
        sys.exit(f"perdure: {error}")
