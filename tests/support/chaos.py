"""Agents that append numbered lines and are sent numbered steers, while their processes are killed."""

import asyncio
import itertools
import os
import random
import re
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress

from temporalio.client import Client

from perdure.client.agents import AgentClient
from perdure.core import programs
from perdure.core.options import HistoryLimits, Options
from perdure.store import open_store
from perdure.testing import ScriptedModel, call, calls, say
from support.invariants import check_log
from support.postgres import Postgres
from support.processes import Server, WorkerProcess
from support.waiting import eventually

HISTORY = HistoryLimits(events=250)
FILES = ("appended.txt", "edited.txt")


class Script:
    """Every side effect that it asks for has a number of its own, so a repeat shows in the files."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        self.finishing = False

    def __call__(self, request):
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
        self.random, self.script = random.Random(seed), Script(seed)
        self.kills, self.sent = Counter(), {}
        self.stack = AsyncExitStack()

    async def run(self, kills):
        """Returns the counts of what was done, and of what went wrong."""
        async with self.stack:
            await self._start()
            steering = asyncio.create_task(self._steer())
            while self.kills.total() < kills:
                await self._kill_something()
            self.script.finishing = True
            await steering
            for id in self.sent:
                await asyncio.wait_for(self.client.wait(id), 600)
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
        self.workers = []
        for name, arguments in roles.items():
            home = {"PERDURE_HOME": str(self.folder / name)} if self.fleet else {}
            self.workers.append(WorkerProcess(env | home, self.folder / f"{name}.log", *arguments))
            self.stack.callback(self.workers[-1].kill)
            self.workers[-1].start()
        self.client = AgentClient(await Client.connect(self.server.address), self.store)
        for number, preset in enumerate(self.presets):
            (cwd := self.folder / f"work-{number}").mkdir()
            (cwd / "edited.txt").write_text("END\n")
            (cwd / "appended.txt").touch()
            options = Options(
                cwd=str(cwd),
                model="scripted",
                base_url=self.model.base_url,
                preset=preset,
                workspace="ab"[number % 2] if self.fleet else None,
                history=HISTORY,
            )
            self.sent[await self.client.start("Work.", options=options)] = []

    async def _steer(self):
        """Each send goes on until Temporal accepts it, and from then on the message must arrive."""
        pauses = random.Random(self.random.random())
        for number in itertools.count():
            if self.script.finishing:
                return
            id = pauses.choice(list(self.sent))
            await self.client.steer(id, f"steer-{number}")
            self.sent[id].append(f"steer-{number}")
            await asyncio.sleep(pauses.random())

    async def _kill_something(self):
        # Most kills wait for work to be under way again; the rest land in the middle of a recovery.
        if self.random.random() < 0.8:
            before = self.model.count
            await eventually(lambda: self.model.count >= before + 3, "work to go on", timeout=300)
        await asyncio.sleep(self.random.random() * 1.5)
        victims = self.random.choice(
            [["worker"]] * 3 + [["server"], ["worker", "server"]] + [["store"]] * self.fleet
        )
        worker = self.random.choice(self.workers)
        self.kills.update(victims)
        if "worker" in victims:
            worker.kill()
        if "server" in victims:
            self.server.kill()
            await self.server.start()
        if "store" in victims:
            await self.postgres.stop(crash=True)
            await self.postgres.start()
        for each in self.workers:
            # A worker that started while the server was down has given up, as it should.
            if each.process.poll() is not None:
                each.start()

    async def _count(self):
        done = Counter(
            requests=self.model.count, **{f"{name} kills": count for name, count in self.kills.items()}
        )
        wrong = dict.fromkeys(
            [
                "lines twice",
                "lines missing",
                "messages lost",
                "messages doubled",
                "answers lost",
                "answers doubled",
            ],
            0,
        )
        wrong |= {"unknown outcomes": 0, "failed calls": 0, "failed turns": 0, "broken logs": 0}
        wrong["invalid requests"] = len(self.model.violations)
        stored = await self.store.sessions()
        for number, (id, sent) in enumerate(self.sent.items()):
            family = [
                session for session in stored if id in (session.header.id, session.header.parent_session)
            ]
            logs = {s.header.id: [event async for event in self.store.read(s.head)] for s in family}
            everything = [event for log in logs.values() for event in log]
            for log in logs.values():
                wrong["broken logs"] += not _sound(log)
            asked = set(_found(r"line-\d+", everything, "tool/call"))
            lines = Counter(
                word for name in FILES for word in (self.folder / f"work-{number}" / name).read_text().split()
            )
            heard = _found(r"steer-\d+", logs[id], "user/message")
            children = {
                text.replace("child", "answer") for text in _found(r"child \d+", logs[id], "tool/call")
            }
            answers = _found(r"answer \d+", logs[id], "user/message", "tool/result")
            for name, expected, seen in [
                ("lines", asked, lines),
                ("messages", sent, heard),
                ("answers", children, answers),
            ]:
                missing, repeated = ("missing", "twice") if name == "lines" else ("lost", "doubled")
                wrong[f"{name} {missing}"] += sum(item not in seen for item in expected)
                wrong[f"{name} {repeated}"] += sum(count > 1 for count in seen.values())
                done[name] += len(expected)
            codes = [
                event.data.get("error", {}).get("code") for event in everything if event.type == "tool/result"
            ]
            wrong["unknown outcomes"] += codes.count("TOOL_OUTCOME_UNKNOWN")
            wrong["failed calls"] += sum(code is not None for code in codes)
            wrong["failed turns"] += sum(
                e.data["reason"]["kind"] != "completed" for e in everything if e.type == "turn/end"
            )
        return dict(done), wrong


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
