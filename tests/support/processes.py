"""Servers and workers as real processes."""

import asyncio
import os
import re
import signal
import subprocess
from pathlib import Path

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client

from perdure.host.local.server import free_port, server_command
from support import forking
from support.waiting import eventually


class Process:
    popen = staticmethod(subprocess.Popen)

    def __init__(self, command, log, env=None):
        self.command, self.log, self.env = command, log, env
        self.process = None

    def spawn(self):
        with self.log.open("ab") as log, Path(os.devnull).open() as nothing:
            self._logged_before = log.tell()
            self.process = self.popen(
                self.command, env=self.env, cwd=self.log.parent, stdin=nothing, stdout=log, stderr=log
            )

    def output(self):
        """What it has written since it was last started."""
        return self.log.read_bytes()[self._logged_before :].decode(errors="replace")

    def send(self, number):
        self.process.send_signal(number)

    def kill(self, number=signal.SIGKILL):
        if self.process:
            self.send(number)
            self.process.wait(60)


class Server(Process):
    """A Temporal server. A durable one comes back with its state when it is started again."""

    def __init__(self, program, folder, *, durable=True):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        database = folder / "temporal.db" if durable else None
        super().__init__(server_command(program, port=self.port, database=database), folder / "server.log")

    async def start(self):
        self.spawn()
        await eventually(self._serves, "the Temporal server to start")

    async def _serves(self):
        if self.process.poll() is not None:
            # The dev server picks its inner ports before it binds them, and another process can win.
            self.spawn()
        # It answers before all of its services have started, and exits if one of them then takes too long.
        if not re.search(rf"Server: +\S+:{self.port}\b", self.output()):
            return False
        try:
            client = await asyncio.wait_for(Client.connect(self.address), 5)
            return await client.workflow_service.describe_namespace(
                DescribeNamespaceRequest(namespace="default")
            )
        except Exception:
            return False


class WorkerProcess(Process):
    def __init__(self, env, log, *arguments):
        super().__init__([*forking.PERDURE, "worker", *arguments], log, env)

    def start(self):
        self.spawn()

    def restart(self, number=signal.SIGKILL):
        self.kill(number)
        self.start()


class ForkedWorker(WorkerProcess):
    """For tests. A benchmark takes a `WorkerProcess`, whose memory and timeouts are those of a user's."""

    popen = staticmethod(forking.popen)
