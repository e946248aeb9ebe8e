"""Perdure's standard preset, and a few more tools. TOOL picks the one that the model calls."""

import asyncio
import os
import sys
from pathlib import Path

import common
from temporalio.client import Client

from perdure import worker
from perdure.core.config import Settings
from perdure.core.registry import INSTALLED, PluginDefinition
from perdure.plugin import tool
from perdure.store import open_store


@tool(read_only=True)
async def fetch(step: int) -> str:
    """Return a page of text."""
    return common.tool_text(step)


@tool
async def change(step: int) -> str:
    """The same, as a tool with side effects, which goes through the call ledger."""
    return common.tool_text(step)


@tool(read_only=True, parallel=True)
async def nap() -> str:
    """Take a second."""
    await asyncio.sleep(1)
    return "rested"


async def main() -> None:
    Path("page.txt").write_text("\n".join(common.tool_text(0)[at : at + 125] for at in range(0, 2000, 125)))
    worker.configure_logging()
    INSTALLED.add(PluginDefinition.of("bench", sys.modules[__name__]))
    client, store = await Client.connect(common.TEMPORAL), await open_store()
    services = worker.services_for(store, Settings.model_validate({"plugins": ["bench"]}))
    worker.tune_collector()
    options = {
        "cwd": str(Path.cwd()),
        "model": os.environ["TOOL"],
        "base_url": f"{common.MOCK}/v1",
        "context_window": 1_000_000,
        "once": True,
    }

    async def start(prompt: str, ids: list[str]) -> str:
        input = options | {"prompt": prompt}
        return (await client.execute_workflow("Agent", input, id=ids[0], task_queue=common.QUEUE))["answer"]

    async with worker.running(client, services, task_queue=common.QUEUE):
        await common.measure(client, start)
    await store.close()


if __name__ == "__main__":
    worker.run_process(main())
