"""One parent fans out children while its worker is killed. Run it with `make soak-fanout`.

Every other child is in the background, where it reports before it answers. The rest are foreground
calls of the same step. The answers come in waves, and each kill lands in the middle of one.
"""

import argparse
import asyncio
import os
import random
import re
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from temporalio.client import Client

from perdure import worker
from perdure.core import binaries
from perdure.core.providers import key_variables
from perdure.store import open_store
from perdure.testing import Gate, ScriptedModel, call, calls, say
from support.invariants import check_log
from support.processes import Server, WorkerProcess
from support.team import PLUGINS, Cast, closed
from support.waiting import eventually
from support.world import Session, World

TOKENS_PER_REPLY = 11
PATIENCE_SECONDS = 900


@dataclass
class Outcome:
    faults: dict[str, int]
    kills: int
    """Those that came while answers were still missing."""
    seconds: float
    history_events: list[int]
    """Of each of the parent's runs."""


def script(children: int, waves: list[Gate]) -> tuple[Cast, list[str]]:
    """The model, and all that the parent should be told."""
    cast, expected, usage = Cast(), [], (TOKENS_PER_REPLY - 1, 1)
    cast["parent"] = [
        calls(*(call("subagent", prompt=f"@child{n}", run_in_background=n % 2 == 0) for n in range(children)))
    ]
    for n in range(children):
        report = [calls(call("report", output=f"report-{n}"), usage=usage)] if n % 2 == 0 else []
        answer = say(f"answer-{n}", usage=usage).after(waves[n * len(waves) // children])
        cast[f"child{n}"] = [*report, answer]
        expected += [f"report-{n}"] * len(report) + [f"answer-{n}"]
    return cast, expected


async def endings_heard(parent: Session) -> int:
    return sum("ending" in event.data for event in await parent.events("subagent/heard"))


async def kill_during_waves(parent: Session, waves: list[Gate], children: int) -> int:
    pauses, kills = random.Random(0), 0
    for number, wave in enumerate(waves[:-1]):
        await wave.wait(PATIENCE_SECONDS)
        wave.release()

        async def under_way(earlier: int = number * children // len(waves)) -> bool:
            return await endings_heard(parent) > earlier

        await eventually(under_way, "answers of this wave", PATIENCE_SECONDS)
        await asyncio.sleep(pauses.uniform(0, 0.1))
        parent.world.worker.restart()
        kills += await endings_heard(parent) < children
    waves[-1].release()
    return kills


async def left_open(parent: Session) -> int:
    ids = [event.data["id"] for event in await parent.events("subagent/started")]
    closings = [asyncio.create_task(closed(parent.world.session(id))) for id in ids]
    _, pending = await asyncio.wait(closings, timeout=100)
    return len(pending)


async def fan_out(world: World, *, children: int, kills: int, **input: Any) -> Outcome:
    waves, began = [Gate() for _ in range(kills + 1)], time.monotonic()
    world.model.otherwise, expected = script(children, waves)
    parent = await world.start("@parent", once=True, **input)
    killed = await kill_during_waves(parent, waves, children)
    result = await asyncio.wait_for(parent.handle.result(), PATIENCE_SECONDS)
    seconds = time.monotonic() - began

    check_log(await parent.events())
    seen = Counter(re.findall(r"(?:report|answer)-\d+", world.model.otherwise.requests["parent"][-1].text))
    faults = {
        "lost": sum(seen[text] == 0 for text in expected),
        "repeated": sum(count - 1 for count in seen.values()),
        "miscounted tokens": abs(sum(result["usage"].values()) - TOKENS_PER_REPLY * len(expected)),
        "left open": await left_open(parent),
    }
    return Outcome(faults, killed, seconds, [len(history.events) for history in await parent.histories()])


async def soak(folder: Path, children: int, kills: int, *, bare: bool) -> Outcome:
    for name in [*key_variables({}), *(n for n in os.environ if n.startswith(("PERDURE_", "TEMPORAL_")))]:
        os.environ.pop(name, None)
    os.environ |= {"PERDURE_HOME": str(folder / "home"), "TEMPORAL_CONFIG_FILE": str(folder / "none.toml")}
    (folder / "home").mkdir()
    server, store = Server(await binaries.find("temporal"), folder), await open_store()
    process = None
    try:
        await server.start()
        with ScriptedModel(keep_requests=False) as model:
            client = await Client.connect(server.address)
            world = World(client, worker.services_for(store), "fanout", model, folder / "work")
            process = world.worker = WorkerProcess(world.env, folder / "worker.log")
            process.start()
            return await fan_out(world, children=children, kills=kills, using=PLUGINS if bare else None)
    finally:
        if process:
            process.kill()
        server.kill()
        await store.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--children", type=int, default=200)
    parser.add_argument("--kills", type=int, default=5)
    parser.add_argument("--bare", action="store_true", help="only the plugins retry and subagents")
    arguments = parser.parse_args()
    if not 0 <= arguments.kills < arguments.children <= 400:
        parser.error("there must be fewer kills than children, and at most 400 children")
    with tempfile.TemporaryDirectory(prefix="perdure-fanout-") as folder:
        outcome = asyncio.run(soak(Path(folder), arguments.children, arguments.kills, bare=arguments.bare))
    print(f"{arguments.children} children, {outcome.kills} kills, {outcome.seconds:.0f} s")
    print(f"history events in the parent's runs: {outcome.history_events}")
    for name, count in outcome.faults.items():
        print(f"{name}: {count}")
    sys.exit(any(outcome.faults.values()))


if __name__ == "__main__":
    main()
