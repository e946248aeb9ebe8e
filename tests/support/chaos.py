"""Agents that append numbered lines and are sent numbered steers, while their processes are killed.

One more agent is cancelled at random moments. Some of its commands end in no other way.
"""

import asyncio
import itertools
import json
import os
import random
import re
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress

import psutil
from temporalio.client import Client

from perdure.client.agents import AgentClient
from perdure.core import programs
from perdure.core.options import HistoryLimits, Options
from perdure.core.tools import ABORTED, ABORTED_BEFORE_DISPATCH
from perdure.store import open_store
from perdure.testing import ScriptedModel, call, calls, say
from support.invariants import check_log, fates
from support.postgres import Postgres
from support.processes import Server, WorkerProcess
from support.waiting import eventually

HISTORY = HistoryLimits(events=250)
FILES = ("appended.txt", "edited.txt")
LINE = r"line-\d+"
CANCELLED = "Work, and be cancelled."
VICTIMS = {
    False: [["worker"]] * 3 + [["server"], ["worker", "server"]],
    True: [[f"{role}-{name}"] for role in ("agents", "workspace") for name in "ab"]
    + [["server"], ["store"], ["agents-a", "workspace-b", "store"], ["agents-b", "workspace-a", "server"]],
}
"""By whether it is a fleet. Each round of kills takes all of these, in a random order."""


class Script:
    """Every side effect that it asks for has a number of its own, so a repeat shows in the files."""

    def __init__(self, seed, cancelled_cwd):
        self.random = random.Random(seed)
        self.cancelled_cwd, self.left_running = cancelled_cwd, set()
        self.steps = 0
        """Requests of the agents that nobody cancels."""
        self.numbers = itertools.count()
        self.met_the_cancelled = self.finishing = False

    def __call__(self, request):
        if any(CANCELLED in text for text in request.texts("user")):
            return self.for_the_cancelled(request)
        self.steps += 1
        if found := re.search(r"child (\d+)", request.texts("user")[0]):
            done = request.messages[-1]["role"] == "tool"
            return say(f"answer {found[1]}") if done else call("bash", command=self.command())
        if self.finishing or self.random.random() < 0.15:
            return say("resting")
        if "run_code" in request.tools:
            lines = [f"await bash(command={self.command()!r})" for _ in range(self.random.randint(1, 3))]
            return call("run_code", code="\n".join(lines))
        kinds = [self.append, self.append, self.edit] + [self.delegate] * ("subagent" in request.tools)
        return self.random.choice(kinds)().after(self.random.random() / 10)

    def for_the_cancelled(self, request):
        """Every call in a request has its answer, so none of their commands may be running."""
        self.met_the_cancelled = True
        running = re.findall(LINE, " ".join(_commands_in(self.cancelled_cwd)))
        self.left_running |= set(running) & set(re.findall(LINE, json.dumps(request.messages)))
        if self.finishing:
            return say("resting")
        return self.random.choice([self.append, self.edit, self.hang])().after(self.random.random() / 3)

    def hang(self):
        command = f"echo line-{next(self.numbers)} >> appended.txt; (sleep 600; true) & wait"
        return call("bash", command=command, timeout_ms=600_000)

    def command(self):
        pause = self.random.choice([0, 0, 0.1, 0.5, 1.5])
        return f"sleep {pause}; echo line-{next(self.numbers)} >> appended.txt; sleep {pause / 2}"

    def append(self):
        return calls(*(call("bash", command=self.command()) for _ in range(self.random.randint(1, 2))))

    def edit(self):
        change = {"old_string": "END", "new_string": f"line-{next(self.numbers)}\nEND"}
        return calls(
            call("read", file_path="edited.txt", limit=1), call("edit", file_path="edited.txt", **change)
        )

    def delegate(self):
        prompt, background = f"child {next(self.numbers)}", self.random.random() < 0.5
        return call("subagent", description="append", prompt=prompt, run_in_background=background)


class Chaos:
    def __init__(self, folder, *, seed, fleet=False, presets=("standard", "standard", "code")):
        self.folder, self.fleet, self.presets = folder, fleet, presets
        self.random, self.script = random.Random(seed), Script(seed, folder.resolve() / "work-cancelled")
        self.kills, self.done, self.wrong = Counter(), Counter(), Counter({"workers crashed": 0})
        self.sent, self.cwds = {}, {}
        self.stack = AsyncExitStack()

    async def run(self, kills):
        """Returns the counts of what was done, and of what went wrong."""
        async with self.stack, asyncio.TaskGroup() as tasks:
            await self._start()
            reviving = tasks.create_task(self._revive())
            pestering = [tasks.create_task(self._steer()), tasks.create_task(self._cancel())]
            round = []
            while self.kills.total() < kills:
                round = round or self.random.sample(VICTIMS[self.fleet], len(VICTIMS[self.fleet]))
                await self._kill(round.pop())
            await eventually(lambda: self.done["cancels"], "a cancel", timeout=300)
            self.script.finishing = True
            await asyncio.gather(*pestering)
            # This ends a command that hangs, and the steer then wakes what the cancel left in the inbox.
            await self.client.cancel(self.cancelled, keep_inbox=True)
            await self._send(self.cancelled)
            for id in self.sent:
                await asyncio.wait_for(self.client.wait(id), 600)
            reviving.cancel()
            return await self._count()

    async def _start(self):
        self.model = self.stack.enter_context(ScriptedModel(self.script, keep_requests=False))
        self.server = Server(await programs.find("temporal"), self.folder)
        self.stack.callback(self.server.kill)
        await self.server.start()
        env = os.environ | {"TEMPORAL_ADDRESS": self.server.address}
        roles = {"worker": []}
        if self.fleet:
            self.postgres = await self.stack.enter_async_context(Postgres())
            env["PERDURE_STORE"] = self.postgres.new_store()
            roles = {f"agents-{name}": ["--role", "agents"] for name in "ab"}
            roles |= {f"workspace-{name}": ["--role", "workspace", "--workspace", name] for name in "ab"}
        self.store = await open_store(env.get("PERDURE_STORE"))
        self.stack.push_async_callback(self.store.close)
        self.stack.callback(self._end_commands)
        self.workers = {}
        for name, arguments in roles.items():
            home = {"PERDURE_HOME": str(self.folder / name)} if self.fleet else {}
            worker = self.workers[name] = WorkerProcess(env | home, self.folder / f"{name}.log", *arguments)
            self.stack.callback(worker.kill)
            worker.start()
        self.client = AgentClient(await Client.connect(self.server.address), self.store)
        places = itertools.cycle("ab" if self.fleet else [None])
        for number, preset in enumerate(self.presets):
            await self._start_agent(f"work-{number}", "Work.", preset, next(places))
        self.cancelled = await self._start_agent("work-cancelled", CANCELLED, "standard", next(places))

    async def _start_agent(self, name, prompt, preset, workspace):
        (cwd := self.folder / name).mkdir()
        (cwd / "edited.txt").write_text("END\n")
        (cwd / "appended.txt").touch()
        options = Options(
            cwd=str(cwd),
            model="scripted",
            base_url=self.model.base_url,
            preset=preset,
            workspace=workspace,
            history=HISTORY,
        )
        id = await self.client.start(prompt, options=options)
        self.sent[id], self.cwds[id] = [], cwd
        return id

    def _end_commands(self):
        """After a failure, one that hangs would outlive the soak."""
        for process in _commands_in(self.script.cancelled_cwd).values():
            with suppress(psutil.Error):
                process.kill()

    async def _send(self, id):
        """It goes on until Temporal accepts the message, which from then on must arrive."""
        text = f"steer-{next(self.script.numbers)}"
        await self.client.steer(id, text)
        self.sent[id].append(text)

    async def _steer(self):
        pauses = random.Random(self.random.random())
        while not self.script.finishing:
            await self._send(pauses.choice(list(self.sent)))
            await asyncio.sleep(pauses.random())

    async def _cancel(self):
        def a_command_runs():
            return self.script.finishing or _commands_in(self.script.cancelled_cwd)

        pauses = random.Random(self.random.random())
        # A cancel ahead of the first step would drop the prompt, by which the script knows this agent.
        await eventually(lambda: self.script.met_the_cancelled, "the first request", timeout=300)
        while not self.script.finishing:
            if pauses.random() < 0.7:
                await eventually(a_command_runs, "a command to cancel", timeout=600)
            await asyncio.sleep(pauses.random() ** 2 * 5)
            await self.client.cancel(self.cancelled, keep_inbox=True)
            self.done["cancels"] += 1

    async def _revive(self):
        """A worker that starts while the server or the store is down gives up, as it should."""
        while True:
            await asyncio.sleep(0.1)
            for worker in self.workers.values():
                if worker.process.poll() is not None:
                    self.wrong["workers crashed"] += "worker started" in worker.output()
                    worker.start()

    async def _kill(self, victims):
        # Most kills wait for work to be under way again; the rest land in the middle of a recovery.
        if self.random.random() < 0.8:
            before = self.script.steps
            await eventually(lambda: self.script.steps >= before + 3, "work to go on", timeout=300)
        await asyncio.sleep(self.random.random() * 1.5)
        self.kills.update(victims)
        for name in self.workers.keys() & set(victims):
            self.workers[name].restart()
        if "server" in victims:
            self.server.kill()
            await self.server.start()
        if "store" in victims:
            await self.postgres.stop(crash=True)
            await self.postgres.start()

    async def _count(self):
        self.done["requests"] = self.model.count
        self.wrong["invalid requests"] = len(self.model.violations)
        left = len(self.script.left_running) + len(_commands_in(self.script.cancelled_cwd))
        self.wrong["commands left running"] = left
        stored = await self.store.sessions()
        for id in self.sent:
            family = [each for each in stored if id in (each.header.id, each.header.parent_session)]
            logs = {each.header.id: [event async for event in self.store.read(each.head)] for each in family}
            everything = [event for log in logs.values() for event in log]
            self.wrong["broken logs"] += sum(not _sound(log) for log in logs.values())
            self._count_lines(id, everything)
            self._count_messages(id, logs[id])
            self._count_failures(id, everything)
        return {"kills": dict(sorted(self.kills.items())), **self.done}, dict(self.wrong)

    def _count_lines(self, id, events):
        """A call that was cut short may have written its line. One that never started has not."""
        lines = Counter(word for name in FILES for word in (self.cwds[id] / name).read_text().split())
        cut_short, barred = _lines_of(events, ABORTED), _lines_of(events, ABORTED_BEFORE_DISPATCH)
        asked = _found(LINE, events, "tool/call").keys()
        self._compare("lines", asked - cut_short - barred, lines)
        self.wrong["lines unasked"] += len(lines.keys() - {"END"} - (asked - barred))
        self.done["calls cut short"] += len(cut_short)

    def _count_messages(self, id, log):
        heard, sent = _found(r"steer-\d+", log, "user/message"), set(self.sent[id])
        # A cancel between a message's claim and its step drops it, even with `keep_inbox`.
        dropped = sent & fates(log)["claimed"].keys() - heard.keys() if id == self.cancelled else set()
        self.done["messages cancelled after their claim"] += len(dropped)
        self._compare("messages", sent - dropped, heard)
        children = {text.replace("child", "answer") for text in _found(r"child \d+", log, "tool/call")}
        self._compare("answers", children, _found(r"answer \d+", log, "user/message", "tool/result"))

    def _count_failures(self, id, events):
        cancelled = id == self.cancelled
        codes = [e.body.error.code for e in events if e.type == "tool/result" and e.body.error]
        failed = [code for code in codes if not (cancelled and code in (ABORTED, ABORTED_BEFORE_DISPATCH))]
        self.wrong.update({"failed calls": len(failed)} | Counter(f"calls with {code}" for code in failed))
        endings = Counter(event.body.reason.kind for event in events if event.type == "turn/end")
        self.done["turns cancelled"] += (aborted := endings["aborted"] * cancelled)
        self.wrong["failed turns"] += endings.total() - endings["completed"] - aborted

    def _compare(self, name, expected, seen):
        self.done[name] += len(expected)
        self.wrong[f"{name} lost"] += len(expected - seen.keys())
        self.wrong[f"{name} doubled"] += sum(count > 1 for count in seen.values())


def _commands_in(folder):
    """The processes that work in a folder, by their command lines."""
    found = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd() == str(folder):
                found[f"{process.pid} {' '.join(process.cmdline())}"] = process
    return found


def _lines_of(events, code):
    """The lines of the calls that ended with this error."""
    arguments, lines = {}, set()
    for event in events:
        if event.type == "tool/call":
            arguments[event.body.call_id] = event.body.arguments
        elif event.type == "tool/result" and event.body.error and event.body.error.code == code:
            lines.update(re.findall(LINE, arguments.get(event.message.content[0].call_id, "")))
    return lines


def _found(pattern, events, *types):
    texts = [
        event.message.text if event.message else event.data["arguments"]
        for event in events
        if event.type in types and event.surface_op in (None, "append")
    ]
    return Counter(match for text in texts for match in re.findall(pattern, text))


def _sound(log):
    """Among other things, that no call is left unanswered."""
    with suppress(AssertionError, IndexError):
        check_log(log)
        return True
    return False


async def soak(folder, kills, **options):
    began = time.monotonic()
    done, wrong = await Chaos(folder, **options).run(kills)
    print(f"\n{options}, {time.monotonic() - began:.0f} s\ndone: {done}\nwrong: {wrong}")
    assert done["lines"] and done["messages"]
    assert wrong == dict.fromkeys(wrong, 0)
