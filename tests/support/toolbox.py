"""Runs tools as their activities do, with a real store, files and processes, but no workflow.

An attempt can also run in another process, which a test can kill or pause.
"""

import asyncio
import multiprocessing
import os
import signal
import time
import uuid
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

from temporalio.activity import ActivityCancellationDetails
from temporalio.testing import ActivityEnvironment

from perdure.activities.context import Services
from perdure.activities.tools import run_tool, settle_call
from perdure.activities.views import Views
from perdure.activities.workspace.base import WrappedWorkspace
from perdure.activities.workspace.context import WORKSPACE, ToolContext
from perdure.core.activity_types import RunTool, Settle
from perdure.core.composition import Composition, Entry
from perdure.core.config import Settings
from perdure.core.events import Event, SessionHeader, SessionOpened
from perdure.core.extension import hook, tool
from perdure.core.options import Options
from perdure.core.registry import PluginDefinition, Registry
from perdure.core.segments import Segment, Writer
from perdure.core.wire import Status
from perdure.store import open_store

STANDARD = ("local", "spill", "files", "search", "shell", "outsider")

# Forked from a process that has done the imports, a worker starts at almost no cost.
WORKERS = multiprocessing.get_context("forkserver")
WORKERS.set_forkserver_preload(
    ["pytest", "temporalio.testing", "perdure.activities.tools", "perdure.plugins.search.activities"]
)


@tool
def post(ctx: ToolContext, line: str):
    """A third party's tool: it has an effect, and then waits for the file `go`."""
    with (ctx.workspace.root / "posted").open("a") as file:
        print(line, file=file)
    while not (ctx.workspace.root / "go").exists():
        if ctx.cancelled:
            return "gave up"
        time.sleep(0.01)
    return f"posted {line}"


class Interrupted(WrappedWorkspace):
    """Signals its own process at the moment that INTERRUPT names, such as `SIGKILL before rename`."""

    def _at(self, moment):
        name, _, when = os.environ.get("INTERRUPT", "").partition(" ")
        if when == moment:
            os.kill(os.getpid(), signal.Signals[name])

    async def create(self, path, data, **options):
        await super().create(path, data, **options)
        self._at("after create")

    async def rename(self, source, target):
        self._at("before rename")
        await super().rename(source, target)
        self._at("after rename")

    async def start(self, key, command):
        self._at("before start")
        return await super().start(key, command)


@hook(WORKSPACE)
async def interrupt(ctx, next):
    return Interrupted(await next())


def add_built_in(registry, names):
    for name in names:
        if name not in registry.plugins:
            registry.add(PluginDefinition.of(name, import_module(f"perdure.plugins.{name}.activities")))


def services_with(store, names=STANDARD):
    registry = Registry()
    registry.add(PluginDefinition("outsider", functions=(post, interrupt)))
    add_built_in(registry, names)
    return Services(Settings(), registry, store, Views(store, registry))


def environment(session, attempt=1):
    env = ActivityEnvironment()
    env.info = replace(env.info, workflow_id=session, attempt=attempt)
    return env


@dataclass
class Attempt:
    env: ActivityEnvironment
    task: asyncio.Task

    def __await__(self):
        return self.task.__await__()

    async def cancel(self):
        self.env.cancel(ActivityCancellationDetails(cancel_requested=True))
        return await self.task

    async def give_up(self):
        self.env.cancel(ActivityCancellationDetails(timed_out=True))
        await asyncio.wait([self.task])
        assert self.task.cancelled()


class Toolbox:
    def __init__(self, services, cwd):
        self.services, self.cwd, self.others = services, cwd, []

    async def open(self, *plugins, options=None, **configs):
        """Begin a new session with plugins by name, or made of one decorated function."""
        self.session, registry, names = uuid.uuid4().hex, self.services.registry, []
        for plugin in plugins or STANDARD:
            names.append(plugin if isinstance(plugin, str) else plugin.__name__)
            if callable(plugin):
                registry.add(PluginDefinition(plugin.__name__, functions=(plugin,)))
        self.named = [plugin for plugin in plugins or STANDARD if isinstance(plugin, str)]
        add_built_in(registry, self.named)
        composition = Composition(
            preset="test",
            entries=tuple(Entry(id=name, plugin=name, config=configs.get(name, {})) for name in names),
            tools=tuple(spec for name in names for spec in registry.plugins[name].tool_specs(name)),
        )
        header = SessionHeader(id=self.session, created_at=0, cwd=str(self.cwd))
        opened = SessionOpened(header=header, options=options or Options(), composition=composition)
        self.head = await self.services.store.append(
            header,
            Segment(events=(Event.of(opened, 0, 0),)),
            Writer(run_id=self.session, history_length=1, signals_applied=0),
            Status(id=self.session, busy=False),
            {},
        )
        return self

    def request(self, **arguments):
        return RunTool(arguments=arguments, key=uuid.uuid4().hex, call_id="call", head=self.head)

    def attempt(self, name, request, number=1):
        env = environment(self.session, number)
        return Attempt(env, asyncio.ensure_future(env.run(run_tool, self.services, name, request)))

    async def __call__(self, name, /, **arguments):
        return await self.attempt(name, self.request(**arguments))

    async def settle(self, name, request):
        return await environment(self.session).run(
            settle_call, self.services, Settle(name=name, call=request)
        )

    def elsewhere(self, name, request, interrupt=""):
        environ = os.environ | {"INTERRUPT": interrupt}
        self.others.append(Worker(environ, self.named, self.session, name, request))
        return self.others[-1]

    def put(self, name, data):
        path = Path(self.cwd, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    def text(self, name):
        path = Path(self.cwd, name)
        return path.read_text() if path.exists() else ""


class Worker:
    """Attempts one call in a process of its own."""

    def __init__(self, environ, plugins, session, name, request):
        self._answer, theirs = WORKERS.Pipe(duplex=False)
        arguments = (theirs, environ, plugins, session, name, request.to_data())
        self.process = WORKERS.Process(target=_work, args=arguments)
        self.process.start()
        theirs.close()

    def signal(self, number):
        if self.process.is_alive():
            os.kill(self.process.pid, number)

    async def answer(self):
        """The text of its result, or None if it died without one."""
        await asyncio.to_thread(self.process.join)
        return self._answer.recv() if self.process.exitcode == 0 else None


def _work(answer, environ, plugins, session, name, request):
    async def attempt():
        store = await open_store()
        services = services_with(store, plugins)
        output = await environment(session).run(run_tool, services, name, RunTool(**request))
        await store.close()
        return output.text

    os.environ.update(environ)
    answer.send(asyncio.run(attempt()))
