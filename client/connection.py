"""Reaching Temporal: the server that its standard client config names, or else the local stack."""

import asyncio
import os
import time
from collections.abc import Collection
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from ..core import binaries, paths
from ..core.encryption import data_converter
from ..core.errors import SetupError
from ..core.records import explain, one_line
from ..core.wire import TASK_QUEUE
from ..host.gate import LOOPBACK
from ..host.local.ports import reserve
from ..host.local.private import is_private
from ..host.local.readiness import START_SECONDS, until_serving
from ..host.local.stack import Stack, StackDown, State

CONNECT_SECONDS = 10


class Connection:
    def __init__(self, client: Client, stack: Stack | None = None) -> None:
        self.client = client
        self.address = client.service_client.config.target_host
        self.task_queue = _task_queue()
        self.local = stack is not None
        self._stack = stack

    def ui_url(self, workflow_id: str | None = None) -> str | None:
        """The Temporal UI, or a workflow's page in it. For your own server, set PERDURE_UI_URL."""
        state = self._stack and self._stack.read()
        root = f"http://{LOOPBACK}:{state.ui_port}" if state else os.environ.get("PERDURE_UI_URL")
        if not root or workflow_id is None:
            return root or None
        namespace, id = quote(self.client.namespace, safe=""), quote(workflow_id, safe="")
        return f"{root.rstrip('/')}/namespaces/{namespace}/workflows/{id}"

    async def revive(self) -> None:
        """Restart any part of the local stack that died. Raises `StackDown` after `perdure down`."""
        if self._stack is None:
            return
        state = await until_serving(self._stack, self.task_queue)
        if state.address != self.address:
            raise SetupError(
                f"the local server has moved from {self.address} to {state.address}. "
                "Its agents go on: `perdure wait ID` follows one again."
            )

    def obeys(self) -> str | None:
        """Who can drive the local stack, in words."""
        state = self._stack and self._stack.read()
        return state.guard.describe() if state and state.guard else None

    def describe(self) -> dict[str, str | int | None]:
        state = self._stack and self._stack.read()
        server, worker = (state and state.running(name) for name in ("server", "worker"))
        pids = {"server_pid": server and server.pid, "worker_pid": worker and worker.pid}
        return {"address": self.address, "ui": self.ui_url(), **pids}


def is_local() -> bool:
    """Whether `connect` would use the local stack."""
    return _configured() is None


async def connect(*, start: bool = True) -> Connection:
    """With `start` false, a local stack that was stopped or never started raises `StackDown`."""
    if config := _configured():
        return Connection(await _reach(config))
    stack = Stack(paths.home())
    if not start and stack.read() is None:
        raise StackDown
    return await _connect_locally(stack, worker=True)


async def connect_configured(**options: Any) -> Connection:
    """For a worker: as `connect`, but it starts no other worker. `options` go to `Client.connect`."""
    if os.environ.get(paths.STACK_WORKER) and (address := os.environ.get("TEMPORAL_ADDRESS")):
        _reserve(Stack(paths.home()).read())
        return Connection(await _reach({"target_host": address, **options}, patience=START_SECONDS))
    if config := _configured():
        return Connection(await _reach(config | options))
    return await _connect_locally(Stack(paths.home()), worker=False, **options)


async def forget_variables(names: Collection[str]) -> bool:
    """Replace a local worker that has one of these variables by one without. It starts no stopped stack."""
    stack = Stack(paths.home())
    if replaced := await asyncio.to_thread(stack.forget, names):
        await until_serving(stack, _task_queue())
    return replaced


async def _connect_locally(stack: Stack, *, worker: bool, **options: Any) -> Connection:
    await asyncio.to_thread(stack.start, await binaries.find("temporal"), worker=worker)
    state = await until_serving(stack, _task_queue(), worker=worker)
    _reserve(state)
    client = await _reach({"target_host": state.address, **options}, patience=CONNECT_SECONDS)
    return Connection(client, stack)


def _reserve(state: State | None) -> None:
    if state and state.guard and state.guard.checks_users:
        reserve(state.port)


def _task_queue() -> str:
    return os.environ.get("PERDURE_TASK_QUEUE") or TASK_QUEUE


def _configured() -> dict[str, Any] | None:
    if is_private():
        return None
    try:
        config = ClientConfig.load_client_connect_config()
    except (RuntimeError, ValueError, OSError) as error:
        raise SetupError(f"Temporal's client config is not usable: {one_line(explain(error), 400)}") from None
    return dict(config) if config.get("target_host") else None


async def _reach(config: dict[str, Any], *, patience: float = 0) -> Client:
    """`patience` is for a server that may still be starting."""
    converter = data_converter()
    deadline = time.monotonic() + patience
    while True:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                client = await Client.connect(**{"data_converter": converter, **config})
                await _check_namespace(client)
                return client
        except (RuntimeError, ValueError, RPCError, TimeoutError) as error:
            if time.monotonic() >= deadline:
                raise SetupError(
                    f"cannot reach Temporal at {config['target_host']}: {_reason(error)}", code="UNREACHABLE"
                ) from None
        await asyncio.sleep(0.1)


async def _check_namespace(client: Client) -> None:
    request = DescribeNamespaceRequest(namespace=client.namespace)
    try:
        await client.workflow_service.describe_namespace(request, timeout=timedelta(seconds=CONNECT_SECONDS))
    except RPCError as error:
        # A role may be allowed to use a namespace and not to describe it.
        if error.status != RPCStatusCode.PERMISSION_DENIED:
            raise


def _reason(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer in {CONNECT_SECONDS} s"
    text = one_line(explain(error), 400)
    return "nothing is listening there" if "ConnectionRefused" in text else text
