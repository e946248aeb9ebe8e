"""The measurement that every driver shares. Usage: python DRIVER CASE...

A case is STEPS, or AGENTSxSTEPS for several agents at once. Each prints one JSON line.
"""

import asyncio
import json
import os
import random
import sys
import threading
import time
import urllib.request
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import Path

from temporalio.client import Client, WorkflowExecutionDescription

TEMPORAL = os.environ["TEMPORAL_ADDRESS"]
MOCK = os.environ["MOCK_URL"]
QUEUE = f"bench-{uuid.uuid4().hex[:8]}"
LIMIT_SECONDS = 300
THREADS = {"MainThread": "loop", "temporal_workflow": "workflow", "store": "store"}
CPU_KINDS = ("server", "worker", *THREADS.values())

Start = Callable[[str, list[str]], Awaitable[str]]
"""Runs one turn on a prompt as the workflow `ids[0]`, which it may replace, and returns the answer."""


def tool_text(step: int) -> str:
    return random.Random(step).randbytes(1024).hex()


def arrivals() -> list[float]:
    with urllib.request.urlopen(f"{MOCK}/log") as response:
        return json.load(response)


def cpu_seconds() -> Counter[str]:
    """So far, of the server and of each kind of thread here."""
    ticks = Path(f"/proc/{os.environ['SERVER_PID']}/stat").read_text().rpartition(")")[2].split()[11:13]
    used = Counter(server=sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), worker=time.process_time())
    for thread in threading.enumerate():
        kind = next((kind for start, kind in THREADS.items() if thread.name.startswith(start)), None)
        if kind and thread.ident:
            used[kind] += time.clock_gettime(time.pthread_getcpuclockid(thread.ident))
    return used


async def measure(client: Client, start: Start) -> None:
    await run_case(client, start, agents=1, steps=3)  # Warms up.
    for case in sys.argv[1:]:
        agents, _, steps = case.rpartition("x")
        print(json.dumps(await run_case(client, start, int(agents or 1), int(steps))), flush=True)


async def run_case(client: Client, start: Start, agents: int, steps: int) -> dict[str, object]:
    arrivals()
    ids = [[f"bench-{uuid.uuid4().hex[:12]}"] for _ in range(agents)]
    began, before = time.time(), cpu_seconds()
    try:
        turns = asyncio.gather(*(start(f"steps={steps}", id) for id in ids))
        outcome = ", ".join({answer.strip() for answer in await asyncio.wait_for(turns, LIMIT_SECONDS)})
    except Exception as error:
        outcome = f"{type(error.__cause__ or error).__name__}: {error.__cause__ or error}"[:200]
    seconds, cpu, times = time.time() - began, cpu_seconds() - before, arrivals()
    done = max(len(times) - agents, 1)
    runs = await _runs(client, ids[0][0])
    if runs[0].close_time is None:
        await client.get_workflow_handle(ids[0][0]).terminate()
    return {
        "agents": agents,
        "steps": steps,
        "outcome": outcome,
        "done": done,
        "ms_a_step": round(1000 * seconds / done, 1),
        "cpu_ms_a_step": {kind: round(1000 * cpu[kind] / done, 1) for kind in CPU_KINDS},
        "history_bytes": sum(run.raw_info.history_size_bytes for run in runs),
        "history_events": sum(run.history_length for run in runs),
        "runs": len(runs),
        "arrivals": [round(at - began, 4) for at in times] if agents == 1 else [],
    }


async def _runs(client: Client, id: str) -> list[WorkflowExecutionDescription]:
    """The latest run, and those that it continued."""
    runs, run_id = [], None
    while run_id != "":
        handle = client.get_workflow_handle(id, run_id=run_id)
        runs.append(await handle.describe())
        first = await anext(handle.fetch_history_events(page_size=1))
        run_id = first.workflow_execution_started_event_attributes.continued_execution_run_id
    return runs
