"""Agents that append numbered lines and are sent numbered messages, while their processes are killed.

Their provider fails now and then. One more agent is also cancelled, closed, refused by its provider and
pointed at a model that does not exist. Some of its commands end in no other way than by a cancel.
"""

import asyncio
import itertools
import json
import math
import os
import random
import re
import threading
import time
import traceback
from collections import Counter
from contextlib import AsyncExitStack, suppress

import psutil
from temporalio.client import Client

from perdure.client.agents import AgentClient
from perdure.client.display import Display
from perdure.client.errors import Unreachable
from perdure.client.export import markdown
from perdure.core import binaries
from perdure.core.errors import StoreUnavailable
from perdure.core.options import Adjustable, HistoryLimits, Options
from perdure.core.tools import ABORTED, ABORTED_BEFORE_DISPATCH
from perdure.core.wire import Prompt
from perdure.store import open_store
from perdure.testing import ScriptedModel, call, calls, error, hang_up, say
from support.invariants import check_log
from support.postgres import Postgres
from support.processes import ForkedWorker, Server
from support.waiting import eventually

HISTORY = HistoryLimits(events=100)
FILES = ("appended.txt", "edited.txt")
KILLS_A_STACK = 50
LINE = r"line-\d+"
MESSAGE = r"message-\d+"
CANCELLED = "cancelled"
"""The model of the agent that is cancelled, by which the script knows it."""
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
        self.lock = threading.Lock()
        self.steps = 0
        """Requests of the agents that nobody cancels."""
        self.numbers = itertools.count()
        self.finishing = False
        self.read, self.errors = Counter(), Counter()
        """`read` has, for each message, the most times that it stood in one request that was answered."""

    def __call__(self, request):
        if failure := self.failure(request):
            return failure
        found = Counter(re.findall(MESSAGE, " ".join(request.texts("user"))))
        with self.lock:
            self.read |= found
        if request["model"] == CANCELLED:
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

    def failure(self, request):
        if self.finishing:
            return None
        if request["model"] == CANCELLED and self.random.random() < 0.1:
            self.errors["provider errors that end a turn"] += 1
            return error(400)
        if self.random.random() < 0.05:
            self.errors["provider errors that pass"] += 1
            return self.random.choice([error(500), error(429), hang_up("Half a")])
        return None

    def for_the_cancelled(self, request):
        """Every call in a request has its answer, so none of their commands may be running."""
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
    def __init__(self, folder, *, seed, fleet=False, presets=("standard", "code")):
        folder.mkdir()
        self.folder, self.fleet, self.presets = folder, fleet, presets
        self.random, self.script = random.Random(seed), Script(seed, folder.resolve() / "work-cancelled")
        self.kills, self.done, self.wrong = Counter(), Counter(), Counter({"workers crashed": 0})
        self.sent, self.cwds = {}, {}
        self.begun, self.discardable = set(), set()
        """The messages whose sending has begun, and those that a cancel or a close may have met."""
        self.words = 0
        """How many cancels and closes were sent that discard."""
        self.stack = AsyncExitStack()

    async def run(self, kills):
        """Returns the counts of what was done, and of what went wrong."""
        async with self.stack, asyncio.TaskGroup() as tasks:
            await self._start()
            reviving = tasks.create_task(self._revive())
            pestering = [tasks.create_task(self._steer()), tasks.create_task(self._disturb())]
            round = []
            while self.kills.total() < kills:
                round = round or self.random.sample(VICTIMS[self.fleet], len(VICTIMS[self.fleet]))
                await self._kill(round.pop())
            await eventually(lambda: self.done["closes"], "a close", timeout=300)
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
        self.server = Server(await binaries.find("temporal"), self.folder)
        self.stack.callback(self.server.kill)
        await self.server.start()
        env = os.environ | {"TEMPORAL_ADDRESS": self.server.address}
        env["PERDURE_HEARTBEAT_MS"] = "500"
        env["PERDURE_STORE"] = str(self.folder / "store.db")
        roles = {"worker": []}
        if self.fleet:
            self.postgres = await self.stack.enter_async_context(Postgres())
            env["PERDURE_STORE"] = self.postgres.new_store()
            roles = {f"agents-{name}": ["--role", "agents"] for name in "ab"}
            roles |= {f"workspace-{name}": ["--role", "workspace", "--workspace", name] for name in "ab"}
        self.store = await open_store(env["PERDURE_STORE"])
        self.stack.push_async_callback(self.store.close)
        self.stack.callback(self._end_commands)
        self.workers = {}
        for name, arguments in roles.items():
            home, log = {"PERDURE_HOME": str(self.folder / name)}, self.folder / f"{name}.log"
            worker = self.workers[name] = ForkedWorker(env | home, log, *arguments)
            self.stack.callback(worker.kill)
            worker.start()
        self.client = AgentClient(await Client.connect(self.server.address), self.store)
        places = itertools.cycle("ab" if self.fleet else [None])
        for number, preset in enumerate(self.presets):
            await self._start_agent(f"work-{number}", "scripted", preset, next(places))
        self.cancelled = await self._start_agent("work-cancelled", CANCELLED, "standard", next(places))

    async def _start_agent(self, name, model, preset, workspace):
        (cwd := self.folder / name).mkdir()
        (cwd / "edited.txt").write_text("END\n")
        (cwd / "appended.txt").touch()
        options = Options(
            cwd=str(cwd),
            model=model,
            base_url=self.model.base_url,
            preset=preset,
            workspace=workspace,
            history=HISTORY,
        )
        id = await self.client.start(prompt := self._new_message(), options=options)
        self.sent[id], self.cwds[id] = [prompt], cwd
        return id

    def _end_commands(self):
        """After a failure, one that hangs would outlive the soak."""
        for process in _commands_in(self.script.cancelled_cwd).values():
            with suppress(psutil.Error):
                process.kill()

    def _new_message(self):
        self.begun.add(text := f"message-{next(self.script.numbers)}")
        return text

    async def _send(self, id, verb="steer"):
        """It goes on until Temporal accepts the message, which from then on must arrive."""
        text = self._new_message()
        await self._insist(verb, id, Prompt(id=text, text=text))
        self.sent[id].append(text)

    async def _insist(self, verb, *arguments, **options):
        """On a crowded machine a server can take longer to come back than the client waits.

        A closed session cannot be resumed while the store is down.
        """
        while True:
            self.words += verb in ("cancel", "close") and not options
            with suppress(Unreachable, StoreUnavailable):
                return await getattr(self.client, verb)(*arguments, **options)
            await asyncio.sleep(0.2)

    async def _pause(self, seconds):
        """Longer while nothing happens, so that a crowded machine is not buried in signals."""
        before = self.model.count, self.kills.total()
        await asyncio.sleep(seconds)
        for _ in range(20):
            if self.script.finishing or (self.model.count, self.kills.total()) != before:
                return
            await asyncio.sleep(0.4)

    async def _steer(self):
        pauses = random.Random(self.random.random())
        while not self.script.finishing:
            await self._send(pauses.choice(list(self.sent)))
            await self._pause(pauses.random() * 3)

    async def _disturb(self):
        choices, round = random.Random(self.random.random()), []
        ways = [self._stop] * 3 + [self._cancel, self._close, self._break_model]
        while not self.script.finishing:
            round = round or choices.sample(ways, len(ways))
            await self._pause(choices.random() ** 2 * 8)
            await self._send(self.cancelled, choices.choice(["followup", "steer", "inject"]))
            # Half of the time it aims between the message's claim and its request.
            await asyncio.sleep(choices.random() * choices.choice([0.15, 3]))
            await round.pop()()

    async def _stop(self):
        await self._insist("cancel", self.cancelled, keep_inbox=True)
        self.done["cancels that keep the inbox"] += 1

    async def _cancel(self):
        await self._insist("cancel", self.cancelled)
        self.discardable |= self.begun
        self.done["cancels that empty it"] += 1

    async def _close(self):
        await self._insist("close", self.cancelled)
        self.discardable |= self.begun
        self.done["closes"] += 1

    async def _break_model(self):
        """Turns then fail between their claim and their request."""
        await self._insist("configure", self.cancelled, Adjustable(model="no-such-model", base_url=None))
        await self._stop()
        await self._send(self.cancelled, "followup")
        await asyncio.sleep(1)
        mended = Adjustable(model=CANCELLED, base_url=self.model.base_url)
        await self._insist("configure", self.cancelled, mended)

    async def _revive(self):
        """A worker that starts while the server or the store is down gives up, as it should."""
        while True:
            await asyncio.sleep(0.3)
            if self.server.process.poll() is not None:
                self.server.spawn()  # On a starved machine it can give up after it has begun to answer.
            for worker in self.workers.values():
                if worker.process.poll() is not None:
                    self.wrong["workers crashed"] += "worker started" in worker.output()
                    worker.start()

    async def _kill(self, victims):
        # Most kills wait for work to be under way again; the rest land in the middle of a recovery.
        if self.random.random() < 0.7:
            before = self.script.steps
            await eventually(lambda: self.script.steps >= before + 2, "work to go on", timeout=900)
        await asyncio.sleep(self.random.random())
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
        self.done.update(self.script.errors, requests=self.model.count)
        self.wrong["invalid requests"] = len(self.model.violations)
        left = len(self.script.left_running) + len(_commands_in(self.script.cancelled_cwd))
        self.wrong["commands left running"] = left
        stored = await self.store.sessions()
        for id in self.sent:
            family = [each for each in stored if id in (each.header.id, each.header.parent_session)]
            logs = {each.header.id: [event async for event in self.store.read(each.head)] for each in family}
            everything = [event for log in logs.values() for event in log]
            self.wrong["broken logs"] += sum(not _sound(log) for log in logs.values())
            notices = [event.body.source for event in everything if event.type == "agent/notice"]
            self.wrong["replays or folds gone wrong"] += sum(each in ("replay", "fold") for each in notices)
            self._count_lines(id, everything)
            self._count_messages(id, logs[id])
            self._count_failures(id, everything)
        self.done.update({f"kills of {name}": count for name, count in self.kills.items()})
        return self.done, self.wrong

    def _count_lines(self, id, events):
        """A call that was cut short may have written its line. One that never started has not."""
        lines = Counter(word for name in FILES for word in (self.cwds[id] / name).read_text().split())
        cut_short, barred = _lines_of(events, ABORTED), _lines_of(events, ABORTED_BEFORE_DISPATCH)
        asked = _found(LINE, events, "tool/call").keys()
        self._compare("lines", asked - cut_short - barred, lines)
        self.wrong["lines unasked"] += len(lines.keys() - {"END"} - (asked - barred))
        self.done["calls cut short"] += len(cut_short)

    def _count_messages(self, id, log):
        """A message was read by the model, once, or else a user discarded it and its export shows that."""
        sent, discards = set(self.sent[id]), [event for event in log if event.type == "agent/inbox/discarded"]
        by_user = [event for event in discards if event.body.cause in ("user", "disposed")]
        shown = Counter(
            re.findall(MESSAGE, "".join(markdown(one) for e in by_user for one in Display().take(e)))
        )
        read = Counter({text: self.script.read[text] for text in sent})
        self._compare("messages", sent, read + shown)
        self.wrong["messages not logged as read"] += len(read - _found(MESSAGE, log, "user/message"))
        self.wrong["messages logged twice"] += len(_found(MESSAGE, log, "user/message") - read)
        allowed = self.discardable if id == self.cancelled else set()
        self.wrong["discarded unasked"] += len(shown.keys() - allowed) + max(len(discards) - self.words, 0)
        self.done["messages discarded and shown"] += len(shown)
        queued = [text for event in log if event.type == "agent/inbox/spliced" for text in _inserted(event)]
        self.done["messages put back after their claim"] += len(queued) - len(set(queued))
        children = {text.replace("child", "answer") for text in _found(r"child \d+", log, "tool/call")}
        self._compare("answers", children, _found(r"answer \d+", log, "user/message", "tool/result"))

    def _count_failures(self, id, events):
        cancelled = id == self.cancelled
        codes = [e.body.error.code for e in events if e.type == "tool/result" and e.body.error]
        failed = [code for code in codes if not (cancelled and code in (ABORTED, ABORTED_BEFORE_DISPATCH))]
        self.wrong.update({"failed calls": len(failed)} | Counter(f"calls with {code}" for code in failed))
        for reason in (event.body.reason for event in events if event.type == "turn/end"):
            code = reason.failure.code if reason.failure else reason.kind
            if cancelled and code in ("aborted", "INVALID_REQUEST", "NO_MODEL"):
                self.done[f"turns ended by {code}"] += 1
            elif code != "completed":
                self.wrong[f"turns ended by {code}"] += 1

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


def _inserted(splice):
    return [text for message in splice.body.inserted for text in re.findall(MESSAGE, message.text)]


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


async def soak(folder, kills, *, seed, lanes=1, **options):
    """Stacks share the kills, each with a seed of its own. `lanes` of them run at once."""
    began, done, wrong, room = time.monotonic(), Counter(), Counter(), asyncio.Semaphore(lanes)
    seeds = range(seed, seed + math.ceil(kills / KILLS_A_STACK))

    async def run(seed):
        async with room:
            stack = Chaos(folder / f"seed-{seed}", seed=seed, **options)
            try:
                counts, faults = await stack.run(math.ceil(kills / len(seeds)))
            except Exception:
                traceback.print_exc()
                counts, faults = {}, {"stacks that did not finish": 1}
        done.update(counts)
        wrong.update(faults)
        print(f"\nseed {seed}: {dict(counts)}, wrong: {dict(+Counter(faults))}", flush=True)

    await asyncio.gather(*map(run, seeds))
    print(f"\nseeds {seeds[0]} to {seeds[-1]}, {options}, {time.monotonic() - began:.0f} s")
    print(f"done: {dict(sorted(done.items()))}\nwrong: {dict(wrong)}")
    assert dict(wrong) == dict.fromkeys(wrong, 0)
    assert done["lines"] and done["messages"]
