"""The scenario of `support.shipping`, while the worker, the Temporal server and Gitea are killed."""

import asyncio
import os
import random
import re
import time
import traceback
from collections import Counter
from contextlib import AsyncExitStack

from temporalio.client import Client
from temporalio.service import RPCError

from perdure.activities.workspace.cleanup import discard_all
from perdure.client.runs import TASK_TIMEOUT
from perdure.core import binaries
from perdure.testing import ScriptedModel
from support import shipping
from support.forge_proxy import ForgeProxy
from support.gitea import Gitea
from support.processes import ForkedWorker, Server

VICTIMS = ("worker", "server", "gitea")
ACTS = {
    "push": "git-receive-pack",
    "pull request": "/pulls",
    "reply": "/(comments|reviews)",
    "merge": "/merge",
    "deletion": r"/(branches/.*|reviews/\d+)",
}
PATIENCE = 300
"""Seconds for each stage of the scenario."""


class ShipChaos:
    def __init__(self, folder, seed):
        folder.mkdir()
        self.folder, self.random = folder, random.Random(seed)
        self.done, self.wrong = Counter(), Counter()
        self.stack, self.reviving = AsyncExitStack(), {name: asyncio.Lock() for name in VICTIMS}
        self.spared = None
        """The last request that met a fault. Its repeat goes through, so that the job gets on."""

    async def run(self):
        async with self.stack:
            await self._start()
            project, issue = await shipping.prepare(self.gitea)
            given = {"cwd": str(project.clone(self.folder / "app")), "issue": project.issue_url(issue)}
            given |= {"model": "scripted", "base_url": self.model.base_url, "history": {"events": 150}}
            client = await Client.connect(self.server.address)
            job = await client.start_workflow(
                "AgentShip", shipping.TERMS | given, id="job", task_queue="perdure", task_timeout=TASK_TIMEOUT
            )
            try:
                async with asyncio.TaskGroup() as tasks:
                    killing = tasks.create_task(self._kill_at_random())
                    await shipping.play(project, PATIENCE)
                    result = await asyncio.wait_for(self._result(job), PATIENCE)
                    killing.cancel()
            except Exception:
                print(f"{self.folder}: {await job.query('status')}")
                print((self.gitea.folder / "server.log").read_text()[-3000:])
                raise
            await self._count(project, result)
            if not +self.wrong:
                await shipping.verify(project, issue)

    async def _start(self):
        self.model = self.stack.enter_context(ScriptedModel(shipping.agent, keep_requests=False))
        self.proxy = ForgeProxy(self._meddle)
        self.gitea = await self.stack.enter_async_context(Gitea(site=self.proxy.url))
        await self.proxy.start(self.gitea.port)
        self.server = Server(await binaries.find("temporal"), self.folder)
        self.stack.callback(self.server.kill)
        await self.server.start()
        home = self.folder / "home"
        env = {
            "TEMPORAL_ADDRESS": self.server.address,
            "PERDURE_HOME": str(home),
            "PERDURE_HEARTBEAT_MS": "500",
        }
        self.worker = ForkedWorker(os.environ | env | self.gitea.environment, self.folder / "worker.log")
        self.stack.push_async_callback(discard_all, home)
        self.stack.callback(self.worker.kill)
        self.stack.callback(self.proxy.close)
        self.worker.start()

    async def _result(self, job):
        while True:
            try:
                return await job.result()
            except RPCError:
                await asyncio.sleep(0.5)

    async def _meddle(self, line, reply):
        """Two writes in three lose their reply: most once Gitea has acted, and some while it is acting."""
        if line == self.spared or self.random.random() < 1 / 3:
            self.spared = None
            return True
        self.spared = line
        act = next(name for name, end in ACTS.items() if re.search(f"{end}$", line))
        victim = self.random.choice(VICTIMS)
        await asyncio.wait(
            [reply], timeout=None if self.random.random() < 0.7 else self.random.uniform(0, 0.5)
        )
        moment = "after" if reply.done() else "during"
        self.done[f"replies lost: {act}"] += 1
        await self._kill(victim, f"{moment} a write")
        return False

    async def _kill_at_random(self):
        while True:
            await asyncio.sleep(self.random.uniform(5, 35))
            await asyncio.shield(self._kill(self.random.choice(VICTIMS), "at a random moment"))

    async def _kill(self, victim, moment):
        async with self.reviving[victim]:
            self.done[f"kills of the {victim}"] += 1
            self.done[f"kills {moment}"] += 1
            with (self.folder / "kills.log").open("a") as log:
                print(time.strftime("%X"), victim, moment, self.spared, file=log)
            if victim == "worker":
                self.worker.restart()
            elif victim == "server":
                self.server.kill()
                await self.server.start()
            else:
                await self.gitea.restart()

    async def _count(self, project, result):
        """From Gitea's own records, and from every push that passed the proxy."""
        for lock in self.reviving.values():
            await lock.acquire()
        pulls = await project.pulls()
        answers = await shipping.replies(project, pulls[0]["number"])
        asked = Counter(re.match(r"(Answer to \S+)?", each["body"])[0] for each in answers)
        commits = await project.owner.every("commits?sha=main&stat=false&files=false")
        self.done["empty commits"] += sum(
            "test the merge again" in each["commit"]["message"] for each in commits
        )
        found = {
            "branches": (len({ref for *_, ref in self.proxy.pushes}), 1),
            "pull requests": (len(pulls), 1),
            "replies": (len(answers), 3),
            "comments answered": (len(asked), 3),
            "merges": (
                sum(each["commit"]["message"].startswith("Merge pull request") for each in commits),
                1,
            ),
            "branches left": (len(await project.branches()) - 1, 0),
            "jobs that ended as merged": (int(result["stage"] == "merged"), 1),
        }
        for name, (count, wanted) in found.items():
            self.done[name] += count
            self.wrong[name] += abs(count - wanted)


async def soak(folder, seeds, lanes):
    """Each run has a seed, a Gitea, a server and a worker of its own. `lanes` of them run at once."""
    began, done, wrong, room = time.monotonic(), Counter(), Counter(), asyncio.Semaphore(lanes)

    async def run(seed):
        async with room:
            chaos = ShipChaos(folder / f"seed-{seed}", seed)
            try:
                await chaos.run()
            except Exception:
                traceback.print_exc()
                chaos.wrong["runs that did not finish"] += 1
        done.update(chaos.done)
        wrong.update(chaos.wrong)
        print(f"\nseed {seed}: {dict(+chaos.done)}, wrong: {dict(+chaos.wrong)}", flush=True)

    await asyncio.gather(*map(run, seeds))
    print(f"\nseeds {seeds[0]} to {seeds[-1]}, {time.monotonic() - began:.0f} s")
    print(f"done: {dict(sorted(done.items()))}\nwrong: {dict(wrong)}")
    assert not +wrong and done["merges"] == len(seeds)
