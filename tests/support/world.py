"""Starting agents in tests, and looking at what they did, through a plain Temporal client."""

import asyncio
import inspect
import os
import uuid
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import tomli_w
from temporalio.client import WorkflowQueryFailedError
from temporalio.service import RPCError

from perdure.client.agents import AgentClient
from perdure.core.config import config_folder
from perdure.core.providers import ProviderConfig
from perdure.core.registry import PluginDefinition
from perdure.core.wire import Status
from support import forking
from support.histories import capture
from support.waiting import eventually


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


class World:
    def __init__(self, temporal, services, queue, model, cwd):
        self.temporal, self.services, self.queue, self.model, self.cwd = temporal, services, queue, model, cwd
        self.store = services.store
        self.client = AgentClient(temporal, self.store, task_queue=queue)
        self.env = os.environ | {
            "TEMPORAL_ADDRESS": temporal.service_client.config.target_host,
            "PERDURE_TASK_QUEUE": queue,
        }
        self._ids, self._began = [], datetime.now(UTC)
        cwd.mkdir(exist_ok=True)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        if folder := os.environ.get("CAPTURE_HISTORIES"):
            others = f"WorkflowType != 'Agent' AND StartTime >= '{self._began.isoformat()}'"
            with suppress(RPCError):
                capture(
                    [each async for each in self.temporal.list_workflows(others).map_histories()],
                    Path(folder),
                )
        for id in self._ids:
            with suppress(RPCError):
                if folder:
                    capture(await Session(self, id).histories(), Path(folder))
                await self.temporal.get_workflow_handle(id).terminate()

    @property
    def options(self):
        """The input that points an agent at this test's folder and model."""
        return {"cwd": str(self.cwd), "model": "scripted", "base_url": self.model.base_url}

    async def start(self, prompt=None, *, id=None, using=None, **input):
        """Start an agent. Other keywords are fields of its input.

        `using` makes it a preset of its own, from plugin names, entries such as {"plugin": ...,
        "config": ...} and, for the in-process worker only, `Plugin` classes and decorated functions.
        """
        id = id or unique("agent")
        if using is not None:
            input["preset"] = self.preset(*using)
        data = self.options | ({} if prompt is None else {"prompt": prompt}) | input
        await self.temporal.start_workflow(
            "Agent", data, id=id, task_queue=self.queue, task_timeout=timedelta(seconds=5)
        )
        return self.session(id)

    async def run(self, prompt="Go.", **input):
        """Start an agent and wait until it rests."""
        session = await self.start(prompt, **input)
        await session.rest()
        return session

    def session(self, id):
        self._ids.append(id)
        return Session(self, id)

    def preset(self, *parts, **fields):
        name, folder = unique("preset"), config_folder() / "presets"
        folder.mkdir(exist_ok=True)
        (folder / f"{name}.toml").write_text(
            tomli_w.dumps({"plugins": list(map(self._entry, parts)), **fields})
        )
        return name

    @contextmanager
    def provider(self, **config):
        """Configure a route to this test's model on the in-process worker. Yields the input that picks it."""
        providers = self.services.settings.providers
        providers["mock"] = ProviderConfig(base_url=self.model.base_url, **config)
        try:
            yield {"model": "mock/scripted", "base_url": None}
        finally:
            del providers["mock"]

    def _entry(self, part):
        if isinstance(part, str | dict):
            return part
        # Recorded histories may use the gates, so those have a name that does not change.
        name = "gates" if part.__module__ == "support.gates" else unique(part.__name__.lower())
        if inspect.isclass(part):
            config = {"config": part.Config} if part.Config else {}
            self.services.registry.add(PluginDefinition(name, half=part, **config))
        else:
            self.services.registry.add(PluginDefinition(name, functions=(part,)))
        return name

    async def cli(self, *arguments, input=""):
        """Run the real `perdure` command against this world."""
        command = forking.Command(
            [*forking.PERDURE, *map(str, arguments)], env=self.env, cwd=self.cwd, input=input
        )
        try:
            return await asyncio.to_thread(command.finish)
        finally:
            command.process.kill()


class Session:
    def __init__(self, world, id):
        self.world, self.id = world, id
        self.handle = world.temporal.get_workflow_handle(id)

    async def signal(self, name, *arguments):
        await self.handle.signal(name, args=arguments)

    async def status(self):
        async def query():
            try:
                return Status.model_validate(
                    await self.handle.query("status", rpc_timeout=timedelta(seconds=10))
                )
            except RPCError:
                return None
            except WorkflowQueryFailedError as error:
                # On a busy machine the SDK takes a slow step for a deadlock. A real one never answers.
                if "TMPRL1101" not in str(error):
                    raise

        return await eventually(query, "an answer to the status query")

    async def when(self, condition, what="a status"):
        """Wait for a status that satisfies `condition`."""

        async def check():
            status = await self.status()
            if status.phase == "starting" and (await self.handle.describe()).close_time:
                await self.handle.result()
            return status if condition(status) else None

        return await eventually(check, what)

    async def rest(self):
        return await self.when(lambda status: not status.busy, "the agent to rest")

    async def ask(self, text="Go on."):
        await self.signal("followup", text)
        return await self.rest()

    async def events(self, *types):
        stored = await self.world.store.session(self.id)
        events = [event async for event in self.world.store.read(stored.head)] if stored else []
        return [event for event in events if not types or event.type in types]

    async def types(self, *only):
        return [event.type for event in await self.events(*only)]

    async def until(self, type, count=1):
        """Wait until the stored log has `count` events of a type, and return the last of those."""

        async def check():
            return (await self.events(type))[count - 1 : count]

        return (await eventually(check, f"{count} of {type}"))[0]

    async def results(self):
        """The bodies of the `tool/result` events: each has `.name`, `.error`, `.meta` and `.message.text`."""
        return [event.body for event in await self.events("tool/result")]

    async def notices(self):
        return "\n".join(event.body.text for event in await self.events("agent/notice"))

    async def endings(self):
        return [event.body.reason.kind for event in await self.events("turn/end")]

    async def histories(self):
        """The history of each run that continued into the latest, oldest first."""
        histories, run = [], None
        while run != "":
            history = await self.world.temporal.get_workflow_handle(self.id, run_id=run).fetch_history()
            histories.insert(0, history)
            run = history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id
        return histories
