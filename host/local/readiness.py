"""Waiting until a stack serves, and saying why when it cannot."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError

from ...core.errors import SetupError
from .parts import Part, last_line
from .stack import Name, Stack, State

START_SECONDS = 120
SERVER_ATTEMPTS = 4
"""The server picks ports before it binds them, and another program can get there first."""


async def until_serving(stack: Stack, task_queue: str, *, worker: bool = True) -> State:
    async def polls(state: State, part: Part) -> bool:
        return any(each.startswith(f"{part.pid}@") for each in await _pollers(state, task_queue) or ())

    async def answers(state: State, part: Part) -> bool:
        return await _pollers(state, task_queue) is not None and part.alive

    state = await _until_ready(stack, "server", answers, SERVER_ATTEMPTS)
    return await _until_ready(stack, "worker", polls, 1) if worker and state.fingerprint else state


async def _until_ready(
    stack: Stack, name: Name, serves: Callable[[State, Part], Awaitable[bool]], attempts: int
) -> State:
    deadline = time.monotonic() + START_SECONDS
    failed: set[int] = set()
    state = stack.read()
    while time.monotonic() < deadline:
        if state and name in state.parts and state.parts[name].gave_up and not state.parts[name].ready:
            failed.add(state.parts[name].pid)
        if len(failed) >= attempts:
            raise SetupError(f"the local {name} cannot start: {last_line(stack.log(name))}")
        if state is None or state.dead():
            state = await asyncio.to_thread(stack.mend)
        if (part := state.parts[name]).ready:
            return state
        if await serves(state, part):
            await asyncio.to_thread(stack.mark_ready, name, part)
            if name == "server" and state.guard and not (state.guard.checks_users or state.guard.trusting):
                logging.getLogger("perdure").warning("The local stack obeys %s.", state.guard.describe())
            return state
        await asyncio.sleep(0.05)
        # The keeper may have replaced the part already, and then its failure would go unseen.
        state = state if part.gave_up else stack.read()
    raise SetupError(f"the local {name} did not start in {START_SECONDS} s: see {stack.log(name)}")


async def _pollers(state: State, task_queue: str) -> list[str] | None:
    """Who polls for workflow tasks. None if the server does not answer yet."""
    request = DescribeTaskQueueRequest(
        namespace="default",
        task_queue=TaskQueue(name=task_queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    try:
        client = await asyncio.wait_for(Client.connect(state.address), 5)
        found = await client.workflow_service.describe_task_queue(request, timeout=timedelta(seconds=5))
    except (RuntimeError, RPCError, TimeoutError):
        return None
    return [poller.identity for poller in found.pollers]
