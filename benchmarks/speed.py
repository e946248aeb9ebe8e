"""Time and history for each step, beside the bare floor and other agents on Temporal: `make bench-peers`.

Usage: speed.py [local] [defaults] [crowd]. Prints Markdown, and plots the run on the local settings.
"""

import asyncio
import json
import os
import sqlite3
import subprocess
import sys
from collections.abc import Iterable
from contextlib import closing
from typing import Any

from quick_model import SLOW_SECONDS
from rig import ENVIRONMENTS, HERE, Rig, rig

ROUNDS = int(os.environ.get("ROUNDS", 3))
PLOT = HERE.parent / "docs" / "images" / "speed.png"
FLOOR = "Floor: two bare activities"
READ, FULL = "Perdure, `read`", "Perdure, a full activity"
OURS = {READ: "read", FULL: "fetch", "Perdure, a full activity in the ledger": "change"}
PEERS = {
    "actant": ("with_actant", "peers"),
    "pydantic-ai": ("with_pydantic_ai", "peers"),
    "OpenAI Agents": ("with_openai_agents", "openai-agents"),
}
CROWD, CROWD_STEPS, STREAMS = 100, 20, 50
Row = dict[str, Any]
Rows = dict[str, list[Row]]


def environment(name: str) -> str:
    """The Python of a virtual environment with a peer's own pinned dependencies."""
    python, ready = ENVIRONMENTS / name / "bin" / "python", ENVIRONMENTS / name / "ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENTS / name], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qr", HERE / "drivers" / f"{name}.txt"], check=True)
        ready.touch()
    return str(python)


def show(titles: list[str], rows: Iterable[list[object]]) -> None:
    table = [titles, ["---"] * len(titles), *rows]
    print("\n".join(f"| {' | '.join(map(str, cells))} |" for cells in table), end="\n\n", flush=True)


async def one_round(*, tuned: bool) -> Rows:
    """The peers stop at 100 steps: those that pass the transcript to each activity cannot reach 400."""
    cases = ["100", "400"] if tuned else ["100"]
    async with rig(tuned=tuned) as bench:
        rows = {FLOOR: await bench.drive("floor", *cases)}
        for name, tool in OURS.items():
            rows[name] = await bench.drive("with_perdure", *cases[: 1 if tool == "change" else 2], TOOL=tool)
        for name, (driver, needs) in PEERS.items():
            rows[name] = await bench.drive(driver, "100", python=environment(needs))
    return rows


async def side_by_side(*, tuned: bool, rounds: int) -> Rows:
    """Every round runs them all, so that a slow minute hits each alike. Returns each one's median run."""
    done = [await one_round(tuned=tuned) for _ in range(rounds)]
    medians: Rows = {name: [] for name in done[0]}
    table: list[list[object]] = []
    for name, kept in medians.items():
        for case, runs in enumerate(zip(*(rows[name] for rows in done), strict=True)):
            ordered = sorted(runs, key=lambda run: run["ms_a_step"])
            kept.append(row := ordered[len(runs) // 2])
            spread = f"{ordered[0]['ms_a_step']:.0f} to {ordered[-1]['ms_a_step']:.0f}"
            ratio = row["ms_a_step"] / medians[FLOOR][case]["ms_a_step"]
            size = row["history_bytes"] / 1e6
            table.append(
                [name, row["steps"], f"{row['ms_a_step']:.0f}", spread, f"{ratio:.2f}", f"{size:.2f}"]
            )
    show(["", "Steps", "ms a step", "Range", "Times the floor", "History, MB"], table)
    return medians


def show_cpu(rows: dict[str, Row]) -> None:
    def cells(cpu: dict[str, float]) -> list[str]:
        core = cpu["worker"] - cpu["loop"] - cpu["workflow"] - cpu["store"]
        parts = (cpu["server"], core, cpu["loop"], cpu["workflow"], cpu["store"], cpu["worker"])
        return [f"{part:.1f}" for part in parts]

    titles = ["CPU, ms a step", "Server", "SDK core", "Event loop", "Workflow", "Store", "Worker in all"]
    show(titles, ([name, *cells(row["cpu_ms_a_step"])] for name, row in rows.items()))


async def local() -> None:
    rows = await side_by_side(tuned=True, rounds=ROUNDS)
    show_cpu({name: rows[name][-1] for name in (FLOOR, READ, FULL)})
    command = [environment("peers"), HERE / "drivers" / "plot.py", PLOT]
    subprocess.run(command, input=json.dumps(rows), text=True, check=True)


async def defaults() -> None:
    await side_by_side(tuned=False, rounds=1)


def stored_bytes(bench: Rig) -> int:
    with closing(sqlite3.connect(bench.folder / "home" / "store.db")) as store:
        pages, size = (store.execute(f"PRAGMA page_{what}").fetchone()[0] for what in ("count", "size"))
    return pages * size


async def crowd() -> None:
    """Many calls or agents at once, and what a step costs."""
    case = f"{CROWD}x{CROWD_STEPS}"
    async with rig() as bench:
        (naps,) = await bench.drive("with_perdure", "5", TOOL="nap")
        print(f"Ten parallel calls of 1 s: {(naps['arrivals'][-1] - naps['arrivals'][0]) / 5:.2f} s a step\n")
        rows = {FLOOR: (await bench.drive("floor", case))[0]}
        for name in (READ, FULL):
            before = stored_bytes(bench)
            (rows[name],) = await bench.drive("with_perdure", case, TOOL=OURS[name])
        growth = (stored_bytes(bench) - before) / CROWD / CROWD_STEPS
        rates = {name: 1000 / row["ms_a_step"] for name, row in rows.items()}
        table = ([name, f"{rate:.1f}", f"{rate / rates[FLOOR]:.2f}"] for name, rate in rates.items())
        show([f"{CROWD} agents of {CROWD_STEPS} steps", "Steps a second", "Times the floor's"], table)
        show_cpu(rows)
        events, size = (rows[FULL][f"history_{what}"] / CROWD_STEPS for what in ("events", "bytes"))
        print(f"With a full activity: {events:.0f} events, {size:,.0f} B of history, {growth:,.0f} B stored")
        await streaming(bench)


async def streaming(bench: Rig) -> None:
    """What a reply costs for each second that it takes, beyond one that comes at once."""
    case = f"{STREAMS}x0"
    runs = [(await bench.drive("with_perdure", case, TOOL=model))[0] for model in ("fetch", "stream")]
    for kind in ("worker", "server"):
        more = runs[1]["cpu_ms_a_step"][kind] - runs[0]["cpu_ms_a_step"][kind]
        print(f"A second of streaming: {more / STREAMS / SLOW_SECONDS:.1f} ms of the {kind}'s CPU")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (local, defaults, crowd)}
    for name in sys.argv[1:] or parts:
        print(f"\n## {name}\n", flush=True)
        asyncio.run(parts[name]())
