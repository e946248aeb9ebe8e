"""Time and history for each step, beside the bare floor and other agents on Temporal: `make bench`.

Usage: speed.py [local] [defaults]. Prints Markdown, and plots the local stack's run.
"""

import asyncio
import json
import subprocess
import sys
from typing import Any

from rig import ENVIRONMENTS, HERE, Rig, rig

FLOOR = "Floor: two bare activities"
PLOT = HERE.parent / "docs" / "images" / "speed.png"
OURS = {
    "Perdure, `read`": "read",
    "Perdure, a full activity": "fetch",
    "Perdure, a full activity in the ledger": "change",
}
PEERS = {
    "actant": ("with_actant", "peers"),
    "pydantic-ai": ("with_pydantic_ai", "peers"),
    "OpenAI Agents": ("with_openai_agents", "openai-agents"),
}
Rows = dict[str, list[dict[str, Any]]]


def environment(name: str) -> str:
    """The Python of a virtual environment with a peer's own pinned dependencies."""
    python, ready = ENVIRONMENTS / name / "bin" / "python", ENVIRONMENTS / name / "ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENTS / name], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qr", HERE / "drivers" / f"{name}.txt"], check=True)
        ready.touch()
    return str(python)


async def side_by_side(bench: Rig, *, long: bool) -> Rows:
    """The peers stop at 100 steps: those that pass the transcript to each activity cannot reach 400."""
    cases = ["100", "400"] if long else ["100"]
    rows = {FLOOR: await bench.drive("floor", *cases)}
    for name, tool in OURS.items():
        rows[name] = await bench.drive("with_perdure", *cases[: 1 if tool == "change" else 2], TOOL=tool)
    for name, (driver, needs) in PEERS.items():
        rows[name] = await bench.drive(driver, "100", python=environment(needs))
    return rows


def show(rows: Rows) -> None:
    table = [
        ["", "Steps", "ms a step", "Times the floor", "Worker CPU, ms a step", "History, MB"],
        ["---"] * 6,
    ]
    for name, results in rows.items():
        for row, floor in zip(results, rows[FLOOR], strict=False):
            steps = row["steps"] if row["outcome"] == "done" else f"{row['done']} ({row['outcome']})"
            ratio, size = row["ms_a_step"] / floor["ms_a_step"], row["history_bytes"] / 1e6
            table.append(
                [name, steps, row["ms_a_step"], f"{ratio:.2f}", row["worker_cpu_ms_a_step"], f"{size:.2f}"]
            )
    print("\n".join(f"| {' | '.join(map(str, cells))} |" for cells in table), flush=True)


async def in_parallel(bench: Rig) -> None:
    (naps,) = await bench.drive("with_perdure", "5", TOOL="nap")
    times = naps["arrivals"]
    print(f"\nTen parallel calls of 1 s: {(times[-1] - times[0]) / 5:.2f} s a step")
    (floor,) = await bench.drive("floor", "100x10")
    print(f"100 agents of 10 steps, the floor: {1000 / floor['ms_a_step']:.1f} steps a second")
    for tool in ("read", "fetch"):
        (ours,) = await bench.drive("with_perdure", "100x10", TOOL=tool)
        rate, ratio = 1000 / ours["ms_a_step"], floor["ms_a_step"] / ours["ms_a_step"]
        print(f"The same, Perdure with {tool}: {rate:.1f} ({ratio:.2f} of the floor's; {ours['outcome']})")


async def main(settings: list[str]) -> None:
    for name in settings:
        print(f"\n## Server settings: {name}\n", flush=True)
        async with rig(tuned=name == "local") as bench:
            rows = await side_by_side(bench, long=name == "local")
            show(rows)
            if name == "local":
                await in_parallel(bench)
                command = [environment("peers"), HERE / "drivers" / "plot.py", PLOT]
                subprocess.run(command, input=json.dumps(rows), text=True, check=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or ["local", "defaults"]))
