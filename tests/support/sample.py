"""A sample of what a user has on disk: a home with config and store, and a project that agents changed."""

import os
import shutil
import tempfile
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from filelock import FileLock
from temporalio.client import Client

from perdure.client.agents import AgentClient
from perdure.store import open_store
from support.processes import ForkedWorker
from support.world import unique

SAMPLES = Path(__file__).parents[1] / "upgrades" / "samples"
PLACE = Path("/tmp/perdure-sample")
"""Logs name their folder, so a sample is recorded and opened in the same place."""
HOME, PROJECT = PLACE / "home", PLACE / "project"
KEY = "the key of the encrypted sample store"
SCHEMA = "sample"


@contextmanager
def empty_place():
    with FileLock(Path(tempfile.gettempdir(), "perdure-sample.lock")):
        shutil.rmtree(PLACE, ignore_errors=True)
        PLACE.mkdir()
        try:
            yield
        finally:
            shutil.rmtree(PLACE)


@asynccontextmanager
async def agents(address, model, log):
    """A client, and a worker process with the sample's home."""
    queue = unique("queue")
    own = {"PERDURE_HOME": str(HOME), "PERDURE_TASK_QUEUE": queue, "SAMPLE_URL": model.base_url}
    worker = ForkedWorker(os.environ | own | {"TEMPORAL_ADDRESS": address}, log)
    store = await open_store(str(HOME / "store.db"))
    worker.start()
    try:
        yield AgentClient(await Client.connect(address), store, task_queue=queue)
    finally:
        worker.kill()
        await store.close()


async def logs_in(store):
    """Every session's events, by its id."""
    return {
        stored.header.id: [event async for event in store.read(stored.head)]
        for stored in await store.sessions()
    }
