"""What the local stack's gate costs a step. Usage: PYTHONPATH=tests python benchmarks/gate.py [ROUNDS]"""

import asyncio
import os
import statistics
import sys
from contextlib import ExitStack
from unittest import mock

import psutil
from rig import rig

from perdure.core import binaries
from perdure.host.local import guard
from perdure.host.local.readiness import until_serving
from perdure.host.local.stack import Stack

STEPS, WARM_UP_STEPS = 100, 3


async def main(rounds: int) -> None:
    os.environ.update(PERDURE_PORT="0", PERDURE_UI_PORT="0")
    async with rig() as bench:
        with ExitStack() as stacks:
            ways = {"no gate": ({}, None)}
            for enclosure in filter(guard.works, ("namespace", "signed")):
                stacks.callback((stack := Stack(bench.folder / enclosure)).stop)
                with mock.patch.object(guard, "works", enclosure.__eq__):
                    stack.start(await binaries.find("temporal"), worker=False)
                state = await until_serving(stack, "perdure", worker=False)
                gate = psutil.Process(state.parts["server"].pid)
                server = next(child for child in gate.children() if "start-dev" in child.cmdline())
                ways[enclosure] = ({"TEMPORAL_ADDRESS": state.address, "SERVER_PID": str(server.pid)}, gate)
            found = {name: [] for name in ways}
            for _ in range(rounds):
                for name, (env, gate) in ways.items():
                    before = cpu_ms(gate)
                    (row,) = await bench.drive("with_perdure", str(STEPS), TOOL="fetch", **env)
                    cpu, own = row["cpu_ms_a_step"], (cpu_ms(gate) - before) / (STEPS + WARM_UP_STEPS)
                    found[name].append((row["ms_a_step"], own, cpu["server"], cpu["worker"]))
    print(f"Median (least to most) of {rounds} rounds, in ms a step. Load average {os.getloadavg()[1]:.1f}.")
    print("| | Wall | Gate's CPU | Server's CPU | Worker's CPU |")
    for name, rows in found.items():
        cells = [
            f"{statistics.median(c):.1f} ({min(c):.1f} to {max(c):.1f})" for c in zip(*rows, strict=True)
        ]
        print("|", " | ".join([name, *cells]), "|")


def cpu_ms(process: psutil.Process | None) -> float:
    return 1000 * sum(process.cpu_times()[:2]) if process else 0


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 5))
