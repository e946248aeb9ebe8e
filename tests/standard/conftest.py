from contextlib import AsyncExitStack

import pytest

from perdure import worker
from perdure.core.config import Settings
from support.world import World, unique


@pytest.fixture
async def configured(temporal, services, model, tmp_path):
    """Makes a world whose worker has these settings."""
    async with AsyncExitStack() as stack:

        async def make(**settings):
            own, queue = worker.services_for(services.store, Settings(**settings)), unique("queue")
            await stack.enter_async_context(worker.running(temporal, own, task_queue=queue))
            return await stack.enter_async_context(World(temporal, own, queue, model, tmp_path / "work"))

        yield make
